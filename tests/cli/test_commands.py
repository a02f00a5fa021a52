import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hbfast
from hbfast.cli.main import main

QUICK = ["--n-units", "8", "--metric", "diag", "--max-iter", "100"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hbfast_command(capsys):
    def run(*arguments, status=0):
        try:
            code = main(list(arguments))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        if status:
            assert (out, err.count("\n")) == ("", 1)
        return err if status else out

    return run


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (200, 2)).round(3), columns=["Größe", "flow rate"])
    frame["y"] = (np.sin(2 * frame["Größe"]) + frame["flow rate"]).round(3)
    frame.to_csv("clean.csv", index=False)
    return frame


def write(text, name="data.csv", encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="") as stream:
        stream.write(text)


def test_fit_predict_info_and_export_agree_with_python(hbfast_command, frame):
    report = json.loads(hbfast_command("fit", "clean.csv", "--target", "y", "-o", "m.npz", "--json"))
    assert report["training_rows"] + report["held_out_rows"] == 200
    assert report["held_out_rmse"] < 0.02
    frame.assign(note="a, b")[["note", "flow rate", "Größe"]].to_csv("new.csv", index=False)
    hbfast_command("predict", "m.npz", "new.csv", "-o", "out.csv")
    expected = hbfast.load("m.npz").predict(frame.drop(columns="y"))
    np.testing.assert_allclose(pd.read_csv("out.csv")["y"], expected, rtol=1e-12)
    assert json.loads(hbfast_command("predict", "m.npz", "new.csv", "--json")) == {
        "columns": ["y"],
        "rows": expected[:, None].tolist(),
    }
    assert json.loads(hbfast_command("info", "m.npz", "--json"))["features"] == ["Größe", "flow rate"]
    assert "pump.f90" in hbfast_command("export", "m.npz", "source", "--name", "pump")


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
    import duckdb

    duckdb.sql("COPY (FROM 'clean.csv') TO 'data.parquet'")
    np.save("data.npy", frame.to_numpy())
    write(frame.to_csv(index=False, sep=";", decimal=","), "comma [1].csv")
    write(frame.to_csv(index=False), "latin.csv", "latin-1")
    models = set()
    for arguments in (
        ["clean.csv", "--target", "y"],
        ["data.parquet", "--target", "y"],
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
        ("a,b,y\n1,red,3\n4,blue,6\n", ["'b'", "'red'", "--categorical", "--drop"]),
        ("a,b,y\n1,2024-01-02,3\n4,2024-01-03,6\n", ["'b'", "'2024-01-02'", "--categorical"]),
        ("a,b,y\n1,2,3\n4,,6\n", ["'b'", "empty cell", "row 2"]),
        ("a,b,y\n1,2,3\n4,inf,6\n", ["'b'", "'inf'", "row 2"]),
        ("a;b;y\n1;2;3,5\n4;5;6,5\n", ["'y'", "'3,5'", "--decimal-comma"]),
        ("a;b;y\n" + "1,5;2,5;3,5\n" * 9, ["'y'", "3,5", "--decimal-comma"]),
        ("a,y\n1,3\n4,5\n6,n/a\n", ["'y'", "'n/a'", "--task classification"]),
        ("a,y\n1,NA\n2,NA\n3,NA\n4,5.5\n", ["'y'", "'NA'"]),
        ("a,y\n1,$3\n4,$5\n", ["'y'", "'$3'"]),
        ("a,y\n1,cat\n4,\n", ["'y'", "empty cell"]),
        ("a,a,y\n1,2,3\n", ["2 columns named 'a'"]),
        (",a,y\n0,2,3\n", ["no name", "--drop ''"]),
        ("a,b\n1,2\n", ["no column 'y'", "'a', 'b'"]),
        ("a,y\n", ["no rows"]),
        ("", ["empty"]),
        ("a,b,y\n" + "1,2,3\n" * 30_000 + "1,2\n", ["30001"]),
        ("a,b,y\n1,2,3\n4,5,6,7\n7,8,9\n", ["row 2", "3 cells"]),
        ("a,b,y\n1,2,3\n4,5\n7,8,9\n", ["row 2", "3 cells"]),
    ],
    ids=range(18),
)
def test_bad_tables_get_one_clear_line_and_leave_the_earlier_model(hbfast_command, tmp_path, text, words):
    write(text), write("earlier", "m.npz")
    message = hbfast_command("fit", "data.csv", "--target", "y", "-o", "m.npz", status=1)
    assert [word for word in words if word not in message] == [], message
    assert (tmp_path / "m.npz").read_text() == "earlier"


def test_bad_requests_get_one_clear_line(hbfast_command, frame):
    assert "--target" in hbfast_command("fit", "clean.csv", "-o", "m.npz", status=2)
    assert "no file" in hbfast_command("fit", "missing.csv", "--target", "y", "-o", "m.npz", status=1)
    assert "also an input" in hbfast_command("fit", "clean.csv", "--target", "y", "-o", "clean.csv", status=1)
    assert "does not exist" in hbfast_command("fit", "clean.csv", "--target", "y", "-o", "no/m.npz", status=1)
    assert "as an hbfast model" in hbfast_command("info", "clean.csv", status=1)


def test_categories_and_labels_stay_text_and_cannot_become_formulas(hbfast_command, frame, tmp_path):
    labels = np.array(["=1+1", "@cmd", "007", "-3", "a;=2"])
    kinds = np.arange(200) % 5
    frame.assign(kind=[f"k{kind}" for kind in kinds], y=labels[kinds], day="2024-01-01").to_csv("data.csv", index=False)
    hbfast_command("fit", "data.csv", "--target", "y", "--categorical", "kind", "--drop", "day", "-o", "m.npz", *QUICK)
    header, *rows = csv.reader(io.StringIO(hbfast_command("predict", "m.npz", "data.csv", "--probabilities")))
    assert [row[0] for row in rows] == ["'=1+1", "'@cmd", "007", "-3", "a;'=2"] * 40
    assert header[:2] == ["y", "p(-3)"]
    assert sum(map(float, rows[0][1:])) == pytest.approx(1)

    write("Größe,flow rate,kind\n0,0,k1\n0,0,new\n"), write("earlier", "out.csv")
    assert "'new' in data row 2" in hbfast_command("predict", "m.npz", "data.csv", "-o", "out.csv", status=1)
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_levels_that_differ_only_in_case_are_pointed_out(frame, capsys):
    frame.assign(site=["Oslo", "OSLO"] * 100).to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", "--target", "y", "--categorical", "site", "-o", "m.npz", *QUICK]) == 0
    assert "both 'OSLO' and 'Oslo'" in capsys.readouterr().err


def test_task_settles_a_numeric_target_and_targets_may_be_several(hbfast_command, frame):
    frame.assign(grade=(frame.y > 0) + 1).to_csv("data.csv", index=False)
    hbfast_command("fit", "data.csv", "--target", "grade", "--task", "classification", "--plain", "-o", "m.npz")
    assert set(hbfast_command("predict", "m.npz", "data.csv").split()) == {"grade", "1", "2"}
    hbfast_command("fit", "data.csv", "--target", "y", "--target", "grade", "-o", "m.npz", *QUICK)
    assert hbfast_command("predict", "m.npz", "data.csv").startswith("y,grade\n")


def test_a_model_from_python_is_matched_by_name_or_by_position(hbfast_command, frame):
    X = frame[["flow rate", "Größe"]]
    hbfast.RBFRegressor(8).fit(X, frame.y).save("named.npz")
    predicted = np.array(hbfast_command("predict", "named.npz", "clean.csv").split()[1:], float)
    np.testing.assert_allclose(predicted, hbfast.load("named.npz").predict(X), rtol=1e-12)
    hbfast.RBFRegressor(8).fit(X.to_numpy(), frame.y).network_.save("bare.npz")
    write("0.5,0.25\n0.1,0.2\n")
    assert "not a header" in hbfast_command("predict", "bare.npz", "data.csv", status=1)
    assert "exactly its 2 columns" in hbfast_command("predict", "bare.npz", "clean.csv", status=1)


def reported(hbfast_command, frame, *options):
    frame.to_csv("data.csv", index=False)
    return json.loads(hbfast_command("fit", "data.csv", "--target", "y", "-o", "m.npz", "--json", *options))


def test_the_reported_error_is_not_flattered_by_copies(hbfast_command, frame):
    noisy = frame.assign(y=frame["y"] + np.random.default_rng(1).normal(size=200))
    report = reported(hbfast_command, pd.concat([noisy] * 4), "--n-units", "64", "--metric", "full", "--solver", "lm")
    assert (report["training_rows"], report["held_out_rows"]) == (720, 80)
    assert report["held_out_rmse"] > 0.7


def test_groups_are_held_out_whole_and_are_no_feature(hbfast_command, frame):
    sites = frame.assign(site=np.resize(["Zürich", "Oslo", "Lima", "Pune"], 200))
    assert reported(hbfast_command, sites, "--groups", "Site", *QUICK)["held_out_rows"] == 50
    assert hbfast.load("m.npz").feature_names_in_.tolist() == ["Größe", "flow rate"]
    assert reported(hbfast_command, sites[::2], "--groups", "site", *QUICK)["held_out_rows"] == 50
    sites.loc[6, "site"] = ""
    sites.to_csv("data.csv", index=False)
    arguments = ["fit", "data.csv", "--target", "y", "-o", "m.npz", "--groups"]
    assert "empty cell in data row 7" in hbfast_command(*arguments, "site", status=1)
    assert "only once" in hbfast_command(*arguments, "y", status=1)


@pytest.mark.parametrize("options", [QUICK, ["--plain"]])
def test_a_validation_file_gives_the_error_and_all_rows_train(hbfast_command, frame, options):
    later = frame[150:].assign(y=frame["y"] + 0.3)
    later[["y", "flow rate", "Größe"]].to_csv("later.csv", index=False)
    report = reported(hbfast_command, frame[:150], "--validation", "later.csv", *options)
    errors = hbfast.load("m.npz").predict(later.drop(columns="y")) - later["y"]
    assert (report["training_rows"], report["held_out_rows"]) == (150, 50)
    assert report["held_out_rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert report["held_out_r2"] == pytest.approx(1 - np.mean(errors**2) / later["y"].var(ddof=0))
    arguments = ["fit", "data.csv", "--target", "y", "--validation", "later.csv", "-o"]
    assert "not allowed with" in hbfast_command(*arguments, "m.npz", "--holdout", "0.2", status=2)
    hbfast_command(*arguments, "later.csv", status=1)
    assert len(pd.read_csv("later.csv")) == 50


def test_a_model_no_better_than_a_constant_gets_a_note(frame, capsys):
    frame.assign(y=frame["y"].sample(frac=1, random_state=0).to_numpy()).to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", "--target", "y", "-o", "m.npz"]) == 0
    assert "no better than a constant" in capsys.readouterr().err


def test_fit_reaches_checkpoints_and_mpi(hbfast_command, frame, mpiexec):
    arguments = ["fit", "clean.csv", "--target", "y", "-o", "m.npz", "--json", *QUICK]
    hbfast_command(*arguments, "--checkpoint", "c")
    assert "random_state was" in hbfast_command(*arguments, "--checkpoint", "c", "--seed", "1", status=1)
    report = json.loads(mpiexec(2, "-m", "hbfast", *arguments, "--mpi").stdout)
    assert (report["training_rows"] + report["held_out_rows"], report["held_out_r2"] > 0.95) == (200, True)
    failed = mpiexec(2, "-m", "hbfast", *arguments, "--mpi", "--drop", "nothing")
    assert (failed.returncode, "Traceback" in failed.stderr, "no column 'nothing'" in failed.stderr) == (1, False, True)


def test_compare_prints_a_table_and_draws(hbfast_command, frame, tmp_path):
    report = json.loads(hbfast_command("compare", "clean.csv", "--target", "y", "--json", "--plot", "p.png"))
    assert {model["model"] for model in report["models"]} >= {"plain RBF", "HyperBF full", "HyperBF auto"}
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_finds_hyperbf_ahead_and_saves_a_picture(hbfast_command, tmp_path):
    assert "HyperBF beats plain RBF" in hbfast_command("demo")
    assert (tmp_path / "hbfast-demo.png").stat().st_size > 50_000


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("table_regressor", pytest.approx([3.4959443568533395, 0.22059644937265555, 1.801261501284469], rel=1e-9)),
        ("table_classifier", ["dear", "cheap", "dear"]),
        ("table_plain", ["dear", "cheap", "dear"]),
    ],
)
def test_a_categorical_model_of_format_1_predicts_as_it_did_and_again_once_saved_anew(hbfast_command, name, expected):
    old = Path(__file__).parents[1] / "network" / "format_1" / f"{name}.npz"
    hbfast.load(old).save("new.npz")
    write("colour,size\nred,0.25\nblue,0.1\ngreen,0.9\n")
    for path in (str(old), "new.npz"):
        predicted = pd.read_csv(io.StringIO(hbfast_command("predict", path, "data.csv")))
        assert predicted.iloc[:, 0].tolist() == expected


def test_effort_reaches_the_estimator(hbfast_command, frame):
    hbfast_command("fit", "clean.csv", "--target", "y", "--effort", "0.1", "-o", "m.npz")
    assert hbfast.load("m.npz").effort == 0.1
    assert "effort" in hbfast_command("fit", "clean.csv", "--target", "y", "--effort", "0", "-o", "m.npz", status=1)
