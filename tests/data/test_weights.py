"""Weights mean what scikit-learn's mean."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import Ridge

from hbfast import HyperBFClassifier, HyperBFRegressor, RBFRegressor


def test_a_given_ridge_stands_beside_the_weights_as_they_are(wave):
    X, y, *_ = wave
    weights, features = np.linspace(1, 40, 500), np.exp(-cdist(X, X[:20], "sqeuclidean") / 2)
    model = RBFRegressor(centers=X[:20], width=1, alpha=30, scale=False, linear=False).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), Ridge(30).fit(features, y, weights).predict(features), atol=1e-5)
    assert model.alpha_ == pytest.approx(30)


@pytest.mark.parametrize("alpha", [20.0, "auto"])
def test_counts_fit_as_repeated_rows_do(wave, alpha):
    X, y, queries, _ = (each[:150] for each in wave)
    counts = np.random.default_rng(0).integers(1, 12, 150)
    model = HyperBFRegressor(
        centers=X[:12], metric="diag", fixed=("centers", "metrics"), scale=False, solver="lbfgs", alpha=alpha
    )
    counted, repeated = clone(model).fit(X, y, counts), model.fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(counted.predict(queries), repeated.predict(queries), atol=1e-3)
    assert counted.alpha_ == pytest.approx(repeated.alpha_, rel=1e-3)


@pytest.mark.parametrize("model", [HyperBFClassifier(), HyperBFClassifier(8, metric="diag")], ids=str)
def test_counts_of_trials_are_evidence(model):
    dose = np.linspace(-2, 2, 15)[:, None]
    chance = expit(2 - 1.5 * dose[:, 0] ** 2)
    hits = np.random.default_rng(0).binomial(400, chance)
    model.set_params(random_state=0).fit(np.vstack([dose, dose]), np.arange(30) < 15, np.r_[hits, 400 - hits])
    np.testing.assert_allclose(model.predict_proba(dose)[:, 1], chance, atol=0.06)


@pytest.mark.parametrize("model", [HyperBFRegressor(), HyperBFRegressor(24, metric="full"), RBFRegressor()], ids=str)
class TestExtremeWeights:
    def test_rows_of_negligible_weight_steer_nothing(self, model, wave):
        X, y, queries, truth = wave
        junk = 300 * np.random.default_rng(1).normal(size=(1500, 4))
        weights = np.r_[np.ones(500), np.full(1500, 1e-14)]
        model.set_params(random_state=0).fit(np.vstack([X, junk[:, 1:]]), np.r_[y, junk[:, 0]], weights)
        assert model.score(queries, truth) > 0.99

    @pytest.mark.parametrize("heavy", [1e4, 1e12])
    def test_one_huge_weight_is_met_and_does_not_wreck_the_rest(self, model, wave, heavy):
        X, y, queries, truth = wave
        model.set_params(random_state=0).fit(X, y, np.r_[heavy, np.ones(499)])
        assert model.score(queries, truth) > 0.98
        assert model.predict(X[:1]) == pytest.approx(y[0], abs=0.02)


def test_one_huge_tally_keeps_its_odds():
    dose, hits, misses = np.arange(8.0)[:, None], np.r_[9000, np.full(7, 9)], np.r_[1000, np.ones(7)]
    model = HyperBFClassifier(4, metric="diag", random_state=0)
    model.fit(np.vstack([dose, dose]), np.arange(16) < 8, np.r_[hits, misses])
    assert model.predict_proba(dose[:1])[0, 1] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("model", [HyperBFRegressor(effort=0.25), RBFRegressor()], ids=str)
@pytest.mark.parametrize("kinds", [["small", "large"], [0, 1]], ids=str)
def test_weights_for_relative_errors_lose_neither_rows_nor_a_category(model, kinds):
    rng = np.random.default_rng(0)
    is_large, x = rng.integers(2, size=400), rng.random(400)
    X, y = pd.DataFrame({"kind": np.array(kinds)[is_large], "x": x}), np.where(is_large, 300, 1) * (2 + x)
    predicted = model.set_params(random_state=0).fit(X, y, 1 / y**2).predict(X)
    assert np.median(np.abs(predicted / y - 1)[is_large == 1]) < 0.1


@pytest.mark.parametrize(
    ("counts", "apart"), [((9000, 1000), 0), ((9000, 1000), 1e-7), ((1e9, 3e9), 0), ((900, 30), 0)]
)
@pytest.mark.parametrize("options", [{}, {"n_units": 16, "metric": "full"}], ids=str)
def test_heavy_rows_in_one_place_keep_their_weighted_mean(counts, apart, options):
    X = np.random.default_rng(0).random((80, 2))
    X[1], y, weights = X[0] + apart, np.r_[0, 1, np.full(78, 0.2)], np.r_[counts, np.ones(78)]
    model = HyperBFRegressor(random_state=0, **options).fit(X, y, weights)
    assert model.predict(X[:1])[0] == pytest.approx(counts[1] / sum(counts), abs=0.015)
