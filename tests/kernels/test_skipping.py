import numpy as np
import oracle
import pytest
from oracle import assert_close

from hbfast import HyperBFRegressor
from hbfast.kernels.curve import hilbert_order


def narrow_network(rng, metric, n_dims, **options):
    net = oracle.random_network(rng, 3000, n_dims, 2, metric, transform="matrix", **options)
    factors = net.factors * {1: 600, 2: 60, 3: 30}[n_dims]
    if metric in ("diag", "full"):
        factors[0] = 0  # a unit that reaches everywhere
        factors[1, ..., -1] = 0  # and a ridge without end
    return oracle.rebuilt(net, factors=factors)


@pytest.mark.parametrize(
    ("metric", "n_dims", "basis", "dtype", "backend"),
    [
        *((metric, 2, "gaussian", "float64", "cython") for metric in oracle.METRICS),
        ("full", 3, "wendland", "float64", "cython"),
        ("full", 3, "gaussian", "float32", "cython"),
        ("diag", 1, "gaussian", "float64", "numba"),
    ],
)
def test_skipping_stays_within_rounding_of_the_dense_result(monkeypatch, metric, n_dims, basis, dtype, backend):
    rng = np.random.default_rng(0)
    net = narrow_network(rng, metric, n_dims, basis=basis, dtype=dtype)
    X, Y = rng.normal(size=(8000, net.n_features)), rng.normal(size=(8000, 2))
    X[0] = 1e4
    assert net._evaluator.skips(len(X))
    monkeypatch.setenv("HBFAST_SKIP", "off")
    dense = oracle.rebuilt(net)
    assert not dense._evaluator.skips(len(X))
    tolerance = 100 * np.finfo(dtype).eps
    assert_close(net.predict(X, backend=backend)[1:], dense.predict(X)[1:], tolerance)
    skipped, whole = (each.loss_and_gradient(X[1:], Y[1:], backend=backend) for each in (net, dense))
    for actual, expected in zip([skipped[0], *skipped[1]], [whole[0], *whole[1]], strict=True):
        assert_close(actual, expected, 100 * tolerance)


def test_wide_units_and_heavy_tails_are_not_skipped():
    rng = np.random.default_rng(0)
    assert not oracle.random_network(rng, 3000, 2, 1, "full")._evaluator.skips(10**6)
    assert not narrow_network(rng, "full", 2, basis="matern52")._evaluator.skips(10**6)


def test_training_with_skipping_matches_dense_training_and_any_thread_count(monkeypatch):
    X = np.random.default_rng(0).uniform(0, 1, (8000, 2))
    y = np.sin(25 * X[:, 0]) * np.cos(20 * X[:, 1]) + np.random.default_rng(1).normal(0, 0.05, 8000)

    def fit(n_threads):
        model = HyperBFRegressor(600, metric="full", max_iter=30, random_state=0, n_threads=n_threads)
        return model.fit(X[:6000], y[:6000]).predict(X[6000:]) - y[6000:]

    errors = fit(1)
    np.testing.assert_array_equal(errors, fit(3))
    monkeypatch.setenv("HBFAST_SKIP", "off")
    assert errors.std() < 0.07
    assert errors.std() == pytest.approx(fit(2).std(), rel=0.03)


@pytest.mark.parametrize("n_dims", [1, 2, 3, 4])
def test_the_curve_steps_from_each_cell_to_a_neighbour(n_dims):
    cells = np.indices((8,) * n_dims).reshape(n_dims, -1).T
    order = hilbert_order((cells + 0.5) / 8, np.zeros(n_dims), np.eye(n_dims), np.zeros(n_dims))
    assert (np.abs(np.diff(cells[order], axis=0)).sum(axis=1) == 1).all()
