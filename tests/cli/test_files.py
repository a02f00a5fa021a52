"""Files as people save them."""

import json
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hbfast
from hbfast.cli import sources
from hbfast.cli.main import main

QUICK = ["--n-units", "8", "--metric", "diag", "--max-iter", "100"]


def write(text, name="data.csv", encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="") as stream:
        stream.write(text)


SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n", 5) + "\n\n",
    "rows of separators": lambda text: text.replace("\n", "\n,,\n", 3) + ",,\n",
    "a title": lambda text: "Pump trials, März\n\n" + text,
    "a title padded by a spreadsheet": lambda text: "Pump trials,,\n,,\n" + text,
    "stray spaces": lambda text: text.replace(",", " , ").replace("\n", " \n"),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "a late trailing separator": lambda text: text[:-1] + ",\n",
    "a repeated header": lambda text: text + text.splitlines()[0],
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 50).replace("\r\n", "\r", 20),
    "a title that names the target": lambda text: "y\ntarget,y\n" + text,
    "spaces after quotes": lambda text: "".join(
        '"' + line.replace(",", '" , "') + '" \n' for line in text.splitlines()
    ),
    "a pandas index": lambda text: "".join(f"{row or ''},{line}\n" for row, line in enumerate(text.splitlines())),
    "true minus signs": lambda text: text.replace("-", "\N{MINUS SIGN}"),
    "another case": lambda text: text.replace("flow rate,y", "FLOW Rate,Y"),
    "decomposed accents": lambda text: text.replace("ö", "o\u0308"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_same_model(hbfast_command, frame, way):
    write(SAVED_AS[way](frame.to_csv(index=False)))
    for name in ("clean", "data"):
        hbfast_command("fit", f"{name}.csv", "--target", "y", "-o", f"{name}.npz", *QUICK)
    outputs = {
        hbfast_command("predict", f"{a}.npz", f"{b}.csv").lower() for a in ("clean", "data") for b in ("clean", "data")
    }
    assert [len(text.splitlines()) for text in outputs] == [201]


def test_other_formats_and_dialects_give_the_same_model(hbfast_command, frame):
    frame.to_parquet("data.parquet")
    frame.to_csv("data.csv.gz", index=False)
    write(frame.to_csv(index=False), "wide.csv", "utf-16")
    write("€ report\n" + frame.to_csv(index=False).replace(",", "::"), "windows.csv", "cp1252")
    np.save("data.npy", frame.to_numpy())
    write(frame.to_csv(index=False, sep=";", decimal=","), "comma [1].csv")
    write(frame.to_csv(index=False), "latin.csv", "latin-1")
    models = set()
    for arguments in (
        ["clean.csv", "--target", "y"],
        ["data.parquet", "--target", "y"],
        ["data.csv.gz", "--target", "y"],
        ["wide.csv", "--target", "y", "--encoding", "utf-16"],
        ["windows.csv", "--target", "y", "--encoding", "cp1252", "--separator", "::"],
        ["data.npy", "--target", "2"],
        ["comma [1].csv", "--target", "y", "--decimal-comma"],
        ["latin.csv", "--target", "y", "--encoding", "latin-1"],
    ):
        hbfast_command("fit", *arguments, "-o", "m.npz", *QUICK)
        models.add(hbfast.Network.load("m.npz").weights.tobytes())
    assert len(models) == 1
    assert "--encoding" in hbfast_command("fit", "latin.csv", "--target", "y", "-o", "m.npz", status=1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b,y\n1,2,3\n2,x,3\n$4,6,6\n", ["'a' has '$4' in data row 3", "'b' has 'x' in data row 2", "--drop"]),
        ("a,y\n01/02/2024,3\n03/04/2024,6\n", ["'a'", "'01/02/2024'", "--dates dmy"]),
        ("a,y\n2024-01-02,3\n2024-02-30,6\n2024-03-01,1\n", ["'2024-02-30' in data row 2", "not a date"]),
        ('a,b,y\n1,ok,2\n1,"Big Joe,2\n2,ok,3\n', ["line 3", "stray quote"]),
        ('a,b,y\n1,"Big Joe,2\n2,ok,3\n3,"fine",4\n', ["line 2", "stray quote"]),
        ('a,b,y\n1,"Big Joe,2\n2,ok,3\n3,pipe 6",4\n', ["line 2", "stray quote"]),
        ("a,y\n" + "".join(f"{row % 3},id{row}\n" for row in range(50)), ["'y' has 50 different labels in 50 rows"]),
        ("kind,y\n" + "a,1.5\nb,2\n" * 5 + "Total,17.5\n", ["last row", "total"]),
        ('a;b;y\np;"q;r\ns;t;u;\n;;v\np;q";r\n', ["line 2", "stray quote"]),
        ("a,b\n1,2\n3,y\n", ["no column 'y'"]),
        ("a,b,y\n1,2,3\n4,inf,6\n", ["'b'", "'inf'", "row 2"]),
        ("a;b;y\n1;2;3,5\n4;5;6,5\n", ["'y'", "'3,5'", "--decimal-comma"]),
        ("a;b;y\n" + "1,5;2,5;3,5\n" * 9, ["'y'", "3,5", "--decimal-comma"]),
        ("a,y\n1,3\n4,5\n6,high\n", ["'y'", "'high'", "--task classification"]),
        ("a,y\n1,NA\n2,\n", ["no rows with a target"]),
        ("a,y\n1,$3\n4,$5\n", ["'y'", "'$3'"]),
        ("a,a,y\n1,2,3\n", ["2 columns named 'a'"]),
        ("a,b\n1,2\n", ["no column 'y'", "'a', 'b'"]),
        ("a,y\n", ["no rows"]),
        ("", ["empty"]),
        ("a,b,y\n" + "1,2,3\n" * 30_000 + "1,2\n", ["30001"]),
        ("a,b,y\n1,2,3\n4,5,6,7\n7,8,9\n", ["row 2", "3 cells"]),
        ("a,b,y\n1,2,3\n4,5\n7,8,9\n", ["row 2", "3 cells"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_bad_tables_get_one_clear_line_and_leave_the_earlier_model(hbfast_command, tmp_path, text, words):
    write(text), write("earlier", "m.npz")
    message = hbfast_command("fit", "data.csv", "--target", "y", "-o", "m.npz", status=1)
    assert [word for word in words if word not in message] == [], message
    assert (tmp_path / "m.npz").read_text() == "earlier"


def fitted(hbfast_command, name, *options, target="y"):
    hbfast_command("fit", name, "--target", target, "-o", "m.npz", *options, *QUICK)
    return hbfast.load("m.npz")


@pytest.mark.parametrize("suffix", ["gz", "zst", "bz2"])
def test_a_truncated_archive_is_refused(hbfast_command, frame, suffix):
    with pa.output_stream(name := f"data.csv.{suffix}") as stream:
        stream.write(pd.concat([frame] * 60).sample(frac=1, random_state=0).to_csv(index=False).encode())
    Path(name).write_bytes(Path(name).read_bytes()[:-9])
    assert "runcated" in hbfast_command("fit", name, "--target", "y", "-o", "m.npz", status=1)


def test_names_that_differ_in_case_are_different_columns(hbfast_command, frame):
    table = frame.set_axis(["t", "T", "y"], axis=1)
    table.sample(frac=1, random_state=0).to_parquet("data.parquet")
    model = fitted(hbfast_command, "data.parquet")
    assert (model.feature_names_in_.tolist(), model.score(table, table.y) > 0.9) == (["t", "T"], True)
    table[["t"]].to_csv("data.csv", index=False)
    assert "no column 'T'" in hbfast_command("predict", "m.npz", "data.csv", status=1)


def test_a_row_that_holds_the_name_of_the_target_is_no_header(hbfast_command, frame):
    frame.drop(columns="y").assign(fraud=np.where(frame.y > 0.5, "fraud", "ok")).to_csv("data.csv")
    model = fitted(hbfast_command, "data.csv", "--holdout", "0", target="fraud")
    assert (model.feature_names_in_.tolist(), model.n_samples_seen_) == (["Größe", "flow rate"], 200)


def test_quoted_text_may_hold_separators_and_lines(hbfast_command, frame):
    frame.assign(note=['one, two, "3"\nfour, 5', "six"] * 100).to_csv("data.csv", index=False)
    assert fitted(hbfast_command, "data.csv", "--holdout", "0").n_samples_seen_ == 200


def test_wide_decimals_keep_their_value(hbfast_command):
    amounts = [Decimal(f"123456789012345678.{row:03}") * row for row in range(40)]
    pq.write_table(pa.table({"a": pa.array(amounts, pa.decimal256(60, 20)), "y": range(40)}), "data.parquet")
    model = fitted(hbfast_command, "data.parquet", "--holdout", "0")
    assert model.encode(pq.read_table("data.parquet")).ravel().tolist() == list(map(float, amounts))


def test_the_size_of_a_chunk_changes_nothing(hbfast_command, frame, monkeypatch):
    table = frame.assign(late=[""] * 150 + ["a", "b"] * 25, rooms=["1", "2"] * 80 + ["3+"] * 40)
    table.to_csv("data.csv", index=False)
    whole = fitted(hbfast_command, "data.csv").predict(table)
    monkeypatch.setattr(sources, "CHUNK_CELLS", 35)
    np.testing.assert_array_equal(fitted(hbfast_command, "data.csv").predict(table), whole)


def test_times_do_not_follow_the_zone_of_the_machine(hbfast_command, frame, python):
    table = frame.assign(when=pd.date_range("2024-03-28", periods=200, freq="h", tz="Europe/Oslo"))
    table.to_parquet("data.parquet"), table.to_csv("data.csv", index=False)
    expected = fitted(hbfast_command, "data.parquet").predict(table)
    program = "from hbfast.cli.main import main; main(['predict', 'm.npz', 'data.csv', '--json'])"
    np.testing.assert_allclose(np.ravel(json.loads(python(program, TZ="Asia/Tokyo"))["rows"]), expected, rtol=1e-7)


def test_a_file_of_features_alone_may_have_a_row_of_gaps(hbfast_command, frame):
    fitted(hbfast_command, "clean.csv")
    write("Größe,flow rate\n1,1\n,\n\n0,0\n")
    assert len(hbfast_command("predict", "m.npz", "data.csv").split()) == 1 + 3


@pytest.mark.parametrize("labels", [[2, 10], [False, True]])
def test_the_model_takes_the_file_as_pandas_reads_it(hbfast_command, frame, labels):
    write(frame.assign(y=np.where(frame.y > 0, *labels)).to_csv(index=False).replace(",flow", ", flow"))
    model, table = fitted(hbfast_command, "data.csv", "--task", "classification"), pd.read_csv("data.csv")
    assert (model.classes_.tolist(), model.score(table, table.y) > 0.9) == (labels, True)
    assert set(hbfast_command("predict", "m.npz", "data.csv").split()) == {"y", *map(str, labels)}


def test_categories_in_parquet_stay_so_and_do_not_skew_the_rows_held_out(hbfast_command):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=2000), "c": pd.Categorical(rng.choice(list("012"), 2000))})
    table.assign(y=table.x + rng.normal(size=2000)).to_parquet("data.parquet")
    model = fitted(hbfast_command, "data.parquet")
    assert (model.network_.feature_names, model.n_samples_seen_) == (("x", "c=0", "c=1", "c=2"), 1800)


def test_a_negative_count_is_placed(hbfast_command):
    write("a,y\n1,\n2,3\n3,-1\n")
    assert "data row 3" in hbfast_command("fit", "data.csv", "--target", "y", "--loss", "poisson", "-o", "m", status=1)


@pytest.mark.parametrize("writer", ["pandas", "Arrow"])
def test_integer_categories_in_parquet_are_levels_classes_and_groups(hbfast_command, writer):
    codes, big = np.arange(80) % 4 - 1, 2**55 + np.arange(3)
    keys = pd.Categorical.from_codes(codes, big)
    table = pa.table(pd.DataFrame({"key": keys, "y": keys, "group": pd.Categorical(big[np.arange(80) % 3])}))
    pq.write_table(table if writer == "pandas" else table.replace_schema_metadata(), "data.parquet")
    model = fitted(hbfast_command, "data.parquet", "--groups", "group")
    assert model.classes_.tolist() == big.tolist()
    assert model.predict(pd.DataFrame({"key": big})).tolist() == big.tolist()
    assert "data row 1" in hbfast_command(
        "fit", "data.parquet", "--target", "y", "--groups", "key", "-o", "m", status=1
    )


def test_the_timestamps_of_spark_keep_their_year(hbfast_command):
    ends = [datetime(1500, 1, 1), datetime(2024, 1, 1), datetime(9999, 12, 31)] * 10
    pq.write_table(pa.table({"end": ends, "y": [0.5, 1, 9] * 10}), "data.parquet", flavor="spark", store_schema=False)
    assert fitted(hbfast_command, "data.parquet").predict(pa.table({"end": ends[:3]})) == pytest.approx(
        [0.5, 1, 9], abs=0.4
    )
    rows = json.loads(hbfast_command("predict", "m.npz", "data.parquet", "--keep", "end", "--json"))["rows"]
    assert [row[0] for row in rows] == list(map(str, ends))


@pytest.mark.parametrize("separator", [";", "\t"])
def test_points_that_could_stand_between_thousands_must_be_explained(hbfast_command, monkeypatch, separator):
    monkeypatch.setattr(sources, "CHUNK_CELLS", 10)
    write(
        "x;y\n".replace(";", separator)
        + "".join(f"{x / 1000:.3f}{separator}{x // 100}\n".removeprefix("0.") for x in range(100, 5000, 50))
    )
    words = "'x' has '1.000' in data row 19, whose point could stand between thousands"
    assert words in hbfast_command("fit", "data.csv", "--target", "y", "-o", "m.npz", status=1)
    for option, ends in {"--decimal-comma": [100, 4950], "--decimal-point": [1, 950]}.items():
        assert fitted(hbfast_command, "data.csv", "--holdout", "0", option).network_.input_ranges.tolist() == [ends]
        assert len(hbfast_command("predict", "m.npz", "data.csv", option).split()) == 1 + 98
    assert words in hbfast_command("predict", "m.npz", "data.csv", status=1)


@pytest.mark.parametrize(
    ("rows", "has_note"),
    [("950;1\n4.950;0.125", False), ("950;1\n4.950;2\n4.95;3", False), ("1.250;1\n4.950;2", True)],
)
def test_decimal_points_are_read_between_semicolons(capsys, rows, has_note):
    write(f"x;z\n{rows}\n")
    hbfast.Network([[0.0, 0.0]], 1.0, [[0.0]], linear=[[1.0], [0.0]], metric="global").save("m.npz")
    assert main(["predict", "m.npz", "data.csv"]) == 0
    out, err = capsys.readouterr()
    assert (float(out.split()[2]), "between thousands" in err) == (pytest.approx(4.95), has_note)
