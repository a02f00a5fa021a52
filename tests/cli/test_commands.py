import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import cbook
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance, roc_auc_score

import hbfast
from hbfast.cli.main import main

QUICK = ["--n-units", "8", "--metric", "diag", "--max-iter", "100"]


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
    assert len(hbfast_command("predict", "m.npz", "data.csv").split()) == 3
    write("Größe,flow rate,kind\n0,0,k1\n0,high,k1\n")
    assert "'high' in data row 2" in hbfast_command("predict", "m.npz", "data.csv", "-o", "out.csv", status=1)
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


@pytest.mark.filterwarnings("error")  # a note does not depend on PYTHONWARNINGS
def test_a_model_no_better_than_a_constant_gets_a_note(frame, capsys):
    frame.assign(y=frame["y"].sample(frac=1, random_state=1).to_numpy()).to_csv("data.csv", index=False)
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


def test_a_rank_that_fails_alone_in_training_ends_the_job_with_the_cause(frame, mpiexec):
    code = """
import sys
from mpi4py import MPI
from hbfast.cli.main import main
from hbfast.data.passes import Passes
from hbfast.runtime import ranks
ranks.PATIENCE = 0.5
def fail(*_):
    raise OSError("the disk has gone")
if MPI.COMM_WORLD.rank == 1:
    Passes.window_at = fail
sys.exit(main(sys.argv[1:]))
"""
    arguments = ["fit", "clean.csv", "--target", "y", "-o", "m.npz", *QUICK, "--solver", "adam", "--mpi"]
    failed = mpiexec(2, "-c", code, *arguments)
    assert (failed.returncode > 0, "On rank 1: OSError('the disk has gone')" in failed.stderr) == (True, True)


def test_compare_prints_a_table_and_draws(hbfast_command, frame, tmp_path):
    report = json.loads(hbfast_command("compare", "clean.csv", "--target", "y", "--json", "--plot", "p.png"))
    assert {model["model"] for model in report["models"]} >= {"plain RBF", "HyperBF full", "HyperBF auto"}
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_finds_hyperbf_ahead_and_saves_a_picture(hbfast_command, tmp_path, monkeypatch):
    monkeypatch.setattr("hbfast.inspection.comparison.MAX_PLAIN_UNITS", 256)  # `make check-dist` runs the rest
    heights = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"]
    monkeypatch.setattr(cbook, "get_sample_data", lambda _: {"elevation": heights[:170, :200]})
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


def test_layers_reach_the_estimator_and_the_reports(hbfast_command, frame):
    options = ["--hidden", "6", "5", "--n-components", "1", "--rank", "2", "--effort", "0.2"]
    fitted = json.loads(hbfast_command("fit", "clean.csv", "--target", "y", "-o", "m.npz", "--json", *options))
    assert (fitted["components"], fitted["hidden_units"]) == (1, [6, 5])
    assert "6, 5" in hbfast_command("info", "m.npz")
    assert [layer.factors.shape for layer in hbfast.load("m.npz").network_.hidden] == [(6, 2, 1), (5, 2, 6)]


def test_effort_reaches_the_estimator(hbfast_command, frame):
    hbfast_command("fit", "clean.csv", "--target", "y", "--effort", "0.1", "-o", "m.npz")
    assert hbfast.load("m.npz").effort == 0.1
    assert "effort" in hbfast_command("fit", "clean.csv", "--target", "y", "--effort", "0", "-o", "m.npz", status=1)


@pytest.fixture
def mixed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"={row:04}" for row in range(400)],
            "size": rng.random(400).round(3),
            "colour": rng.choice(["red", "blue", "NA"], 400),
            "open": rng.random(400) < 0.5,
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9000, size=400), "h"),
        }
    )
    table["y"] = table["size"] + (table.colour == "red") + table["open"] + (table["when"].dt.day_of_week > 4)
    table.loc[::9, "size"] = np.nan
    table.to_csv("mixed.csv", index=False)
    return table


def test_a_raw_table_gets_the_same_predictions_from_python_and_the_command(hbfast_command, mixed):
    hbfast_command("fit", "mixed.csv", "--target", "y", "-o", "command.npz", *QUICK)
    with pytest.warns(UserWarning, match="'id' is left out"):
        hbfast.HyperBFRegressor(8, metric="diag").fit(mixed.drop(columns="y"), mixed.y).save("python.npz")
    mixed.to_parquet("mixed.parquet")
    for name in ("command.npz", "python.npz"):
        expected = hbfast.load(name).predict(mixed)
        assert np.std(expected - mixed.y) < 0.3
        with pytest.warns(UserWarning, match="taken as its level 'NA'"):
            np.testing.assert_allclose(hbfast.load(name).predict(pd.read_csv("mixed.csv")), expected, rtol=1e-9)
        for data in ("mixed.csv", "mixed.parquet"):
            found = json.loads(hbfast_command("predict", name, data, "--json"))["rows"]
            np.testing.assert_allclose(np.ravel(found), expected, rtol=1e-9)
    assert json.loads(hbfast_command("info", "command.npz", "--json"))["importances"].keys() == {*mixed} - {"id", "y"}
    hbfast_command("export", "command.npz", "source")
    header = Path("source/model.h").read_text()
    assert [word for word in ("colour=red", "size is missing", "days since 1970) / 7") if word not in header] == []
    report = json.loads(hbfast_command("compare", "mixed.csv", "--target", "y", "--json", "--units", "8"))
    assert min(model["test_error"] for model in report["models"]) < 0.3


def test_a_blank_that_is_taken_for_the_level_na_gets_a_note(hbfast_command, mixed, capsys):
    hbfast_command("fit", "mixed.csv", "--target", "y", "-o", "m.npz", *QUICK)
    mixed.replace({"NA": ""}).to_csv("new.csv", index=False)
    assert main(["predict", "m.npz", "new.csv"]) == 0
    assert capsys.readouterr().err.startswith("hbfast: Column 'colour' has missing values, which are taken as")


def test_kept_columns_stay_text_and_surprises_get_one_note(hbfast_command, mixed, capsys):
    hbfast_command("fit", "mixed.csv", "--target", "y", "-o", "m.npz", *QUICK)
    mixed.assign(colour=["pink", "red"] * 200).to_csv("new.csv", index=False)
    assert main(["predict", "m.npz", "new.csv", "--keep", "id", "y"]) == 0
    out, err = capsys.readouterr()
    assert out.startswith(f"id,y,predicted y\n'=0000,{mixed.y[0]},")
    assert (out.count("\n"), err.count("\n"), "'colour' has an unseen category in 200 rows" in err) == (401, 1, True)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["good", "None", "nan", ""], ["None", "good"]),
        (["EU", "NA", "AS", "NaN"], ["AS", "EU", "NA"]),
        (["True", "false", "FALSE", "N/A"], ["True", "false"]),
        ([1.5, 2.5, "NA", "-"], None),
    ],
)
def test_rows_without_a_target_are_left_out_and_counted(hbfast_command, frame, labels, classes):
    report = reported(hbfast_command, frame.assign(y=labels * 50), "--holdout", "0", *QUICK)
    n_lost = 50 if len(classes or ()) == 3 or "True" in labels else 100
    assert (report["rows_without_target"], report["training_rows"]) == (n_lost, 200 - n_lost)
    assert list(getattr(hbfast.load("m.npz"), "classes_", ())) == (classes or [])


def test_the_report_on_classes_agrees_with_scikit_learn(hbfast_command, frame):
    table = frame.assign(y=np.where(frame.y + np.random.default_rng(0).normal(size=200) > 1, "bad", "good"))
    table[120:].to_csv("later.csv", index=False)
    report = reported(hbfast_command, table[:120], "--validation", "later.csv", "--class-weight", "bad=2", *QUICK)
    model, truth, share = hbfast.load("m.npz"), table.y[120:] == "good", np.mean(table.y[:120] == "good")
    chances = model.predict_proba(table[120:])[:, 1]
    assert model.class_weight == {"bad": 2}
    assert [report[f"held_out_{name}"] for name in ("log_loss", "auc", "error_rate")] == pytest.approx(
        [log_loss(truth, chances), roc_auc_score(truth, chances), np.mean((chances > 0.5) != truth)]
    )
    assert report["constant_log_loss"] == pytest.approx(log_loss(truth, np.full(80, share)))
    assert report["constant_error_rate"] == pytest.approx(1 - truth.mean())
    arguments = ["fit", "data.csv", "--target", "y", "-o", "m.npz"]
    assert "['bad', 'good']" in hbfast_command(*arguments, "--class-weight", "ugly=2", status=1)
    assert "does not apply to a classifier" in hbfast_command(*arguments, "--loss", "huber", status=1)
    table.assign(y="ugly").to_csv("later.csv", index=False)
    assert "class that training lacks" in hbfast_command(*arguments, "--validation", "later.csv", status=1)


def test_the_report_gives_the_loss_that_was_fitted(hbfast_command, frame):
    table = frame.assign(y=np.random.default_rng(0).poisson(5 * np.exp(frame.y)))
    (later := table[120:]).to_csv("later.csv", index=False)
    report = reported(hbfast_command, table[:120], "--validation", "later.csv", "--loss", "poisson", *QUICK)
    predicted = np.array(hbfast_command("predict", "m.npz", "later.csv").split()[1:], float)
    assert report["held_out_deviance"] == pytest.approx(mean_poisson_deviance(later.y, predicted))
    assert report["constant_rmse"] == pytest.approx(np.sqrt(np.mean((later.y - table.y[:120].mean()) ** 2)))
    report = reported(hbfast_command, table[:120], "--validation", "later.csv", "--quantile", "0.9", *QUICK)
    predicted = hbfast.load("m.npz").predict(later)
    assert report["held_out_quantile_loss"] == pytest.approx(mean_pinball_loss(later.y, predicted, alpha=0.9))


def test_a_refit_in_python_forgets_the_file(hbfast_command, frame):
    model = hbfast.load(Path(__file__).parents[1] / "network" / "format_1" / "table_regressor.npz")
    raw = pd.DataFrame({"colour": ["red"], "size": [0.25]})
    assert model.predict(raw) == model.network_.predict(model.encode(raw))[0] == pytest.approx(3.4959443568533395)
    model.set_params(max_iter=5).fit(frame[["flow rate", "Größe"]], frame.y).save("m.npz")
    header, *rows = hbfast_command("predict", "m.npz", "clean.csv").split()
    assert header == "prediction"
    np.testing.assert_allclose(np.array(rows, float), model.predict(frame[["flow rate", "Größe"]]))


def test_standard_output_by_name_is_appended_to_and_never_replaced(frame):
    hbfast.RBFRegressor(8).fit(frame[["Größe"]], frame.y).save("m.npz")
    write("earlier\n", "all.csv")
    with open("all.csv", "a") as stream:
        command = [sys.executable, "-m", "hbfast", "predict", "m.npz", "clean.csv", "-o", "/dev/stdout"]
        subprocess.run(command, stdout=stream, check=True, timeout=100)
        with pytest.raises(OSError, match="open stream"):
            hbfast.load("m.npz").save(f"/dev/fd/{stream.fileno()}")
    assert Path("all.csv").read_text().startswith("earlier\nprediction\n")


@pytest.mark.parametrize(
    ("sent", "command"),
    [(signal.SIGINT, ["fit", "clean.csv", "--target", "y"]), (signal.SIGTERM, ["predict", "m.npz", "clean.csv"])],
)
def test_a_signal_during_a_read_leaves_nothing_behind(frame, tmp_path, sent, command):
    hbfast.RBFRegressor(8).fit(frame[["Größe"]], frame.y).save("m.npz")
    program = f"""
import signal, sys
from hbfast.cli import main, text
signal.signal(signal.SIGINT, signal.default_int_handler)
def cells(*arguments, read=text.Delimited.cells):
    yield from read(*arguments)
    signal.raise_signal({int(sent)})
text.Delimited.cells = cells
sys.exit(main.main())
"""
    arguments, environment = [sys.executable, "-c", program, *command, "-o", "out"], os.environ | {"TMPDIR": "."}
    done = subprocess.run(arguments, env=environment, text=True, capture_output=True, timeout=100)
    assert (done.returncode, "Traceback" in done.stderr) == (128 + sent, False)
    assert sorted(os.listdir(tmp_path)) == ["clean.csv", "m.npz"]


@pytest.mark.parametrize("options", [["--plain"], ["--units", "8", "--metric", "full"]])
def test_predict_writes_the_models_intervals(hbfast_command, frame, options):
    hbfast_command("fit", "clean.csv", "--target", "y", "-o", "model.npz", *options)
    hbfast_command("predict", "model.npz", "clean.csv", "--interval", "0.8", "-o", "out.csv")
    written = pd.read_csv("out.csv")
    assert list(written) == ["y", "y_lower", "y_upper"]
    np.testing.assert_allclose(written.iloc[:, 1:], hbfast.load("model.npz").predict_interval(frame, 0.8))


def test_intervals_that_a_model_lacks_are_refused(hbfast_command, frame):
    fit, predict = ["fit", "clean.csv", "--target", "y", "-o", "model.npz"], ["predict", "model.npz", "clean.csv"]
    hbfast_command(*fit, "--units", "4", "--metric", "diag", "--holdout", "0")
    assert "no error bars" in hbfast_command(*predict, "--interval", "0.9", status=1)
    assert "from 0 to under 1" in hbfast_command(*predict, "--interval", "90", status=2)


@pytest.mark.filterwarnings("ignore")  # as PYTHONWARNINGS does in many job scripts
def test_max_error_holds_on_every_row_of_the_file_or_the_command_fails(hbfast_command, frame):
    fit = ["fit", "clean.csv", "--target", "y", "-o", "model.npz", "--json", "--max-error"]
    facts = json.loads(hbfast_command(*fit, "0.02"))
    assert np.abs(hbfast.load("model.npz").predict(frame) - frame.y).max() == pytest.approx(facts["worst_error"])
    assert (facts["worst_error"] <= 0.02, facts["held_out_rows"]) == (True, 0)
    assert "the worst error is" in hbfast_command(*fit, "1e-6", "--effort", "0.2", status=1)
    assert hbfast.load("model.npz").max_error == 1e-6
