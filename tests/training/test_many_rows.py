from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from hbfast import RBFClassifier, RBFRegressor, tuning
from hbfast.training.plain.linear import Design

N_ROWS = 20_000


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (N_ROWS, 2))
    return X, np.c_[np.sin(4 * X[:, 0]) * X[:, 1], np.abs(X[:, 0]) + 0.3 * rng.normal(size=N_ROWS)]


@pytest.fixture
def summed(monkeypatch):
    """The number of rows in each sum of normal equations."""
    counts, sums = [], Design.sums
    monkeypatch.setattr(Design, "sums", lambda self, rows, *rest: counts.append(rows.n_rows) or sums(self, rows, *rest))
    return counts


@pytest.mark.parametrize("heaviest", [1, 1e5])
def test_summing_a_sample_gives_the_ridge_solution_on_all_rows(rows, summed, heaviest):
    X, Y = rows
    weights = np.resize([0.5, 1.5], N_ROWS)
    weights[:5] *= heaviest
    weights /= weights.mean()
    model = RBFRegressor(centers=X[:150], width=0.2, alpha=1e-4, scale=False, basis="gaussian", linear=False)
    features = np.exp(-cdist(X, X[:150], "sqeuclidean") / (2 * 0.2**2))
    exact = Ridge(1e-4).fit(features, Y[:, 0], weights).predict(features)
    difference = model.fit(X, Y[:, 0], weights).predict(X) - exact
    assert summed == [tuning.SUMMARY_ROWS]
    assert weights @ difference**2 < 3e-3 * weights @ (exact - Y[:, 0]) ** 2


@pytest.mark.parametrize("basis", ["gaussian", "thin_plate"])
def test_each_output_is_fitted_as_well_as_by_summing_every_row(rows, summed, monkeypatch, basis):
    X, Y = rows
    model = RBFRegressor(150, basis=basis, linear=True, random_state=0).fit(X, Y)
    monkeypatch.setattr("hbfast.training.plain.many_rows.MIN_ROWS_PER_SUMMED", np.inf)
    exact = RBFRegressor(plan=replace(model.plan_, validation=None), random_state=0).fit(X, Y).predict(X)
    assert summed == [tuning.SUMMARY_ROWS, N_ROWS]
    assert (np.mean((model.predict(X) - Y) ** 2, axis=0) < 1.003 * np.mean((exact - Y) ** 2, axis=0)).all()


def test_a_sample_is_summed_for_classes_too(rows, summed):
    X, Y = rows
    model = RBFClassifier(150, basis="gaussian", width=0.3, alpha=1e-2, linear=False).fit(X, Y[:, 0] > 0.2)
    assert summed == [tuning.SUMMARY_ROWS]
    assert model.score(X, Y[:, 0] > 0.2) > 0.99


def test_thread_count_does_not_change_the_weights(rows):
    one, many = (RBFRegressor(150, basis="gaussian", n_threads=n, random_state=0).fit(*rows) for n in (1, 3))
    np.testing.assert_array_equal(one.network_.weights, many.network_.weights)
