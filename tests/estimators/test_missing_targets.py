"""NaN in some of several targets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from hbfast import HyperBFRegressor, RBFRegressor

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (1500, 3))
TRUTH = np.c_[3 + np.sin(3 * X[:, 0]), 200 + 100 * X[:, 1] * X[:, 2]]
Y = TRUTH + [0.05, 5] * RNG.normal(size=TRUTH.shape)
# Low values are missing more often, so any one stand-in would bias the fit.
HOLED = np.where(RNG.random(Y.shape) < np.where(TRUTH.mean(axis=0) > TRUTH, 0.6, 0.2), np.nan, Y)


def errors(model, table=X):
    return np.sqrt(np.mean((model.predict(table[1000:]) - TRUTH[1000:]) ** 2, axis=0)) / TRUTH.std(axis=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "huber"},
        {"loss": "poisson"},
        {"loss": "quantile"},
        {"solver": "lm", "max_iter": 30},
        {"solver": "lbfgs", "max_iter": 200},
        {"linear": True, "early_stopping": True},
    ],
    ids=str,
)
def test_every_loss_and_solver_leaves_them_out(options):
    model = HyperBFRegressor(16, metric="full", random_state=0, **options)
    assert (errors(model.fit(X[:1000], HOLED[:1000], np.linspace(1, 2, 1000))) < 0.15).all()


@pytest.mark.parametrize(
    "table",
    [X, pd.DataFrame(X, columns=list("abc")).assign(d=RNG.choice(list("abcdefghij"), 1500))],
    ids=["array", "table"],
)
def test_the_search_and_its_errors_speak_of_the_known_ones(table):
    model = HyperBFRegressor(effort=0.3, random_state=0).fit(table[:1000], HOLED[:1000])
    predictions, ends = model.predict(table[1000:]), model.predict_interval(table[1000:])
    assert (errors(model, table) < 0.15).all()
    assert model.validation_error_ == pytest.approx(np.sqrt(np.mean((predictions - Y[1000:]) ** 2)), rel=0.25)
    np.testing.assert_allclose(np.mean((ends[..., 0] < Y[1000:]) & (ends[..., 1] > Y[1000:]), axis=0), 0.9, atol=0.07)
    scores = [r2_score(y[y == y], own[y == y]) for y, own in zip(HOLED[1000:].T, predictions.T, strict=True)]
    assert model.score(table[1000:], HOLED[1000:]) == pytest.approx(np.mean(scores))


def test_they_are_refused_where_they_cannot_be_left_out():
    for call in (
        lambda: HyperBFRegressor().fit(X, HOLED[:, :1]),
        lambda: HyperBFRegressor(max_error=1).fit(X, HOLED),
        lambda: HyperBFRegressor().partial_fit(X, HOLED),
        lambda: RBFRegressor().fit(X, HOLED),
    ):
        with pytest.raises(ValueError, match="y has NaN in column"):
            call()
    with pytest.raises(ValueError, match="Column 1 of y is NaN in nearly all rows"):
        HyperBFRegressor().fit(X, Y * [1, np.nan])
