"""Which levels of a category a model tells apart, and keeps."""

import json

import numpy as np
import pandas as pd
import pytest

import hbfast
from hbfast import HyperBFRegressor, RBFRegressor
from hbfast.cli.main import main

pytestmark = pytest.mark.filterwarnings("error")


def quick():
    return HyperBFRegressor(16, metric="diag", random_state=0)


def gains(n_levels, n_rows):
    """Each machine has a slope of its own, and all have the same mean."""
    rng = np.random.default_rng(0)
    machine, x = rng.integers(n_levels, size=n_rows), rng.uniform(-1, 1, n_rows)
    X = pd.DataFrame({"machine": [f"m{each}@example.com" for each in machine], "x": x})
    return X, np.linspace(1, 5, n_levels)[machine] * x + 0.3 * rng.normal(size=n_rows)


@pytest.mark.parametrize("n_levels", [12, 13, 40])
def test_levels_that_set_only_a_slope_are_told_apart(n_levels):
    X, y = gains(n_levels, 2000)
    errors = quick().fit(X[:1600], y[:1600]).predict(X[1600:]) - y[1600:]
    assert errors.std() < 0.4  # 0.75 without the machine


def test_a_column_that_gives_no_input_is_named_and_not_saved(tmp_path):
    X, _ = gains(200, 1000)
    X["sender"] = "me@example.com"
    with pytest.warns(UserWarning, match="'machine' is left out, since its 1.. levels.*'sender' is left out"):
        model = quick().fit(X, np.sin(3 * X.x))
    model.save(tmp_path / "model.npz")
    assert b"example.com" not in (tmp_path / "model.npz").read_bytes()
    np.testing.assert_array_equal(hbfast.load(tmp_path / "model.npz").predict(X[["x"]]), model.predict(X))


def test_only_the_levels_that_have_an_input_are_saved(tmp_path):
    X, _ = gains(200, 1000)
    X.loc[::10, "machine"] = "shared"
    with pytest.warns(UserWarning, match="'machine' is used only for the commonest 1"):
        model = quick().fit(X, y := X.x * np.where(X.machine == "shared", 1.3, 1))
    model.save(tmp_path / "model.npz")
    assert b"example.com" not in (tmp_path / "model.npz").read_bytes()
    assert np.std(model.predict(X) - y) < 0.02  # 0.05 without the level


@pytest.mark.parametrize("n_levels", [2, 30, 80])
def test_a_level_only_in_rows_of_no_weight_is_unseen(n_levels):
    rng = np.random.default_rng(0)
    levels, worth = rng.integers(n_levels, size=900), 3 * rng.normal(size=n_levels)
    X = pd.DataFrame({"shop": ["m" + str(2 * level) for level in levels], "x": rng.random(900)})
    X.loc[:9, "shop"], y = "m1", worth[levels] + X.x
    model = RBFRegressor(linear=True, random_state=0).fit(X, y, np.arange(900) >= 10)
    assert model.score(X[10:], y[10:]) > 0.98
    with pytest.warns(UserWarning, match="unseen category in 10 rows"):
        np.testing.assert_array_equal(model.predict(X[:10]), model.predict(X[:10].assign(shop="new")))


def test_a_level_only_in_rows_of_a_file_without_a_target_is_unseen(tmp_path, capsys):
    table = pd.DataFrame({"c": ["b", "c"] * 100 + ["a"], "x": np.linspace(0, 1, 201)})
    table.assign(y=np.r_[[0, 10] * 100, np.nan]).to_csv(data := str(tmp_path / "data.csv"), index=False)
    main(["fit", data, "--target", "y", "-o", model := str(tmp_path / "model.npz"), "--plain", "--json"])
    assert json.loads(capsys.readouterr().out)["held_out_r2"] > 0.99
    main(["predict", model, data])
    out, err = capsys.readouterr()
    assert "unseen category in 1 row" in err
    assert 2 < float(out.split()[-1]) < 8
