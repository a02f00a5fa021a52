"""Which levels of a category a model tells apart, and keeps."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hbfast
from hbfast import HyperBFRegressor, RBFRegressor
from hbfast.cli.main import main
from hbfast.estimators.features import read_table

pytestmark = pytest.mark.filterwarnings("error")


def quick():
    return HyperBFRegressor(16, metric="diag", random_state=0)


def gains(n_levels, n_rows):
    """Each machine has a slope of its own, and all have the same mean."""
    rng = np.random.default_rng(0)
    machine, x = rng.integers(n_levels, size=n_rows), rng.uniform(-1, 1, n_rows)
    X = pd.DataFrame({"machine": [f"m{each}@example.com" for each in machine], "x": x})
    return X, np.linspace(1, 5, n_levels)[machine] * x + 0.3 * rng.normal(size=n_rows)


@pytest.mark.parametrize("n_levels", [7, 8, 50, 51, 150])
def test_levels_that_set_only_a_slope_are_told_apart(n_levels):
    X, y = gains(n_levels, 3000)
    errors = quick().fit(X[:2600], y[:2600]).predict(X[2600:]) - y[2600:]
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
        model = quick().fit(X, X.x + 0.1 * np.random.default_rng(1).normal(size=1000))
    model.save(tmp_path / "model.npz")
    assert b"example.com" not in (tmp_path / "model.npz").read_bytes()
    assert model.network_.feature_names == ("machine=shared", "x")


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


@pytest.mark.parametrize("task", ["amounts", "two outputs", "classes"])
def test_each_of_many_levels_learns_a_curve_of_its_own(task):
    rng = np.random.default_rng(0)
    level, x, (a, b) = rng.integers(120, size=7000), rng.uniform(-1, 1, (7000, 2)), rng.normal(size=(2, 120))
    X = pd.DataFrame(x, columns=["u", "v"]).assign(level=pd.Categorical(level))
    Y = np.c_[a[level] * x[:, 0], b[level] * np.cos(3 * x[:, 1])] + 0.1 * rng.normal(size=(7000, 2))
    y = {"amounts": Y.sum(axis=1), "two outputs": Y, "classes": Y.sum(axis=1) > 0}[task]
    kind = hbfast.HyperBFClassifier if task == "classes" else HyperBFRegressor
    assert kind(24, metric="full", random_state=0).fit(X[:6000], y[:6000]).score(X[6000:], y[6000:]) > 0.82


@pytest.mark.parametrize("seed", range(3))
def test_small_levels_that_only_shift_the_mean_get_one_number(seed):
    """Slopes or spreads would be read off their rows' own noise."""
    rng = np.random.default_rng(seed)
    level, x = rng.integers(1500, size=6000), rng.normal(size=6000)
    X = pd.DataFrame({"pupil": pd.Categorical(level), "school": pd.Categorical(level // 30), "x": x})
    y = x + rng.normal(size=1500)[level] + rng.normal(size=6000)
    names = RBFRegressor(4, basis="cubic", alpha=1.0).fit(X, y).network_.feature_names
    assert [name for name in names if "pupil" in name] == ["effect of pupil, from encode()"]


def test_a_plan_hands_its_indicators_on_to_new_levels_and_names_any_left_over():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice(list("xyz"), 400), "u": rng.random(400)})
    plan = quick().fit(X, y := 2 * (X.a == "x") + X.u).plan_
    renamed = X.replace({"a": {"x": "v", "y": "w"}})
    assert HyperBFRegressor(plan=plan).fit(renamed, y).score(renamed, y) > 0.99
    with pytest.warns(UserWarning, match="no inputs to tell 'p', 'q' of column 'a' apart"):
        HyperBFRegressor(plan=plan).fit(X.assign(a=np.r_[["p", "q"] * 50, X.a[100:]]), y)


class TestWholeNumbersAsText:
    CODES, AMOUNTS = (1000 + np.arange(200) % 30).astype(str), np.linspace(0, 1, 200)

    @staticmethod
    def kinds(X):
        return [column.kind for column in read_table(X).columns]

    @pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
    def test_they_are_categories_if_they_repeat(self, form):
        X = {"shop": list(self.CODES), "count": np.arange(200) % 30, "step": list(map(str, range(200)))}
        assert self.kinds(form(X)) == ["category", "number", "number"]
        assert self.kinds(form({"shop": list(self.CODES)})) == ["category"]

    def test_they_are_numbers_where_all_numbers_are_text_or_a_mark_kept_them_from_being_read(self):
        assert self.kinds(pd.DataFrame({"age": self.CODES, "x": self.AMOUNTS.astype(str)})) == ["number"] * 2
        assert self.kinds(pd.DataFrame({"power": ["?", *self.CODES[1:]], "x": self.AMOUNTS})) == ["number"] * 2
        assert self.kinds(self.CODES[:, None]) == ["number"]

    @pytest.mark.parametrize("is_amount", [True, False])
    def test_they_are_amounts_after_all_if_their_order_matters(self, is_amount):
        rng = np.random.default_rng(0)
        code, x = 2 * rng.integers(100, size=900), rng.random(900)
        X = pd.DataFrame({"code": code.astype(str), "x": x})
        worth = np.arange(200) / 50 if is_amount else rng.normal(size=200)
        model = quick().fit(X, y := worth[code] + 9 * x + 0.1 * rng.normal(size=900))
        for each in model, HyperBFRegressor(plan=model.plan_).fit(X, y):
            assert each.encoder_.columns[0].kind == ("number" if is_amount else "category")
            assert each.score(X, y) > 0.99
        if is_amount:
            assert model.predict(pd.DataFrame({"code": ["25.5"], "x": 0.5})) == pytest.approx(5.01, abs=0.1)
