"""Error bars for what the encoder hides from the network."""

import numpy as np
import pandas as pd
import pytest

from hbfast import HyperBFRegressor, RBFRegressor
from hbfast.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore:Unlike in training")
MODELS = pytest.mark.parametrize("model", [HyperBFRegressor(effort=0.15), RBFRegressor(32)], ids=str)


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@MODELS
@pytest.mark.parametrize("n_levels", [6, 80])
def test_an_unseen_level_is_as_uncertain_as_levels_differ(model, n_levels):
    rng = np.random.default_rng(0)
    level, x, worth = rng.integers(n_levels, size=1000), rng.random(1000), np.linspace(-1.7, 1.7, n_levels)
    X = pd.DataFrame({"school": pd.Categorical(level), "x": x})
    model.set_params(random_state=0).fit(X, y := 2 * x + worth[level] + 0.2 * rng.normal(size=1000))
    known, new = (np.median(model.predict(each, return_std=True)[1]) for each in (X, X.assign(school="new")))
    assert known < 0.3 and new == pytest.approx(np.hypot(worth.std(), 0.2), rel=0.3)
    assert covered(model, X.assign(school="new"), y) > 0.8


@pytest.mark.parametrize("n_gaps", [0, 1, 30, 300])
def test_a_missing_value_is_as_uncertain_as_its_column_matters(n_gaps):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1500, 3))
    y = 3 * X[:, 0] + X[:, 1] ** 2 + 0.1 * rng.normal(size=1500)
    X[:n_gaps, 0] = X[1000:1400, 0] = X[1400:, 2] = np.nan
    model = HyperBFRegressor(effort=0.15, random_state=0).fit(X[:1000], y[:1000])
    assert covered(model, X[1000:1400], y[1000:1400]) > 0.78
    of_first, of_idle = (model.predict(rows, return_std=True)[1] for rows in (X[1000:1400], X[1400:]))
    assert np.median(of_first) < 2.6 and np.median(of_idle) < 0.4


@MODELS
@pytest.mark.parametrize("drift", [0, 0.02])
def test_a_later_date_is_as_uncertain_as_time_has_mattered(model, drift):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=900), "x": rng.random(900)})
    y = drift * np.arange(900) + 3 * X.x + 0.3 * rng.normal(size=900)
    model.set_params(random_state=0).fit(X[:700], y[:700])
    soon, late = np.median(model.predict(X[700:], return_std=True)[1].reshape(10, -1), axis=1)[[0, -1]]
    assert covered(model, X[700:], y[700:]) > 0.8
    assert soon < 0.6 and (late > 1.5 * soon if drift else late < 0.5)


def test_noise_that_differs_between_many_levels_is_followed():
    rng = np.random.default_rng(0)
    level, x = rng.integers(100, size=6000), rng.random(6000)
    X, is_noisy = pd.DataFrame({"lab": pd.Categorical(level), "x": x}), level % 4 == 0
    y = np.sin(3 * x) + np.where(is_noisy, 0.5, 0.1) * rng.normal(size=6000)
    model = HyperBFRegressor(effort=0.15, random_state=0).fit(X[:4000], y[:4000])
    for rows in is_noisy, ~is_noisy:
        assert 0.75 < covered(model, X[4000:][rows[4000:]], y[4000:][rows[4000:]]) < 0.97


def test_the_command_line_gives_the_same_intervals(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(list("abc"), 200), "x": rng.random(200)})
    model = RBFRegressor(8, random_state=0).fit(X, 5 * (X.kind == "a") + X.x + 0.1 * rng.normal(size=200))
    paths, new = [str(tmp_path / name) for name in ("model.npz", "new.csv", "out.csv")], X[:3].assign(kind=list("abz"))
    model.save(paths[0]), new.to_csv(paths[1], index=False)
    main(["predict", *paths[:2], "-o", paths[2], "--interval", "0.9"])
    np.testing.assert_allclose(pd.read_csv(paths[2]).iloc[:, 1:], model.predict_interval(new))


@pytest.mark.parametrize("how", ["calibrate", "X_val"])
def test_new_levels_among_the_calibrating_rows_are_not_counted_twice(how):
    rng = np.random.default_rng(0)
    level, x = np.r_[rng.integers(40, size=600), rng.integers(40, 400, 600)], rng.random(1200)
    X, y = pd.DataFrame({"school": pd.Categorical(level), "x": x}), 3 * x + rng.normal(size=400)[level]
    model = RBFRegressor(32, random_state=0)
    model.fit(X[:600], y[:600], **{"X_val": X[600:], "y_val": y[600:]} if how == "X_val" else {})
    mean, std = (model.calibrate(X[600:], y[600:]) if how == "calibrate" else model).predict(X[600:], return_std=True)
    assert np.median(std) == pytest.approx(np.sqrt(np.mean((mean - y[600:]) ** 2)), rel=0.15)
