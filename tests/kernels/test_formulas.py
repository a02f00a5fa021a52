"""Both back ends against plain NumPy, over ragged sizes."""

import numpy as np
import oracle
import pytest
from oracle import BASES, LEARNED, METRICS, assert_close, random_network

from hbfast import Basis
from hbfast.kernels import isa

TOLERANCE = {"float32": 5e-5, "float64": 1e-12}


def check_everything(net, rng, n_rows, backend):
    X = rng.normal(size=(n_rows, net.n_features))
    Y, weights = rng.normal(size=(n_rows, net.n_outputs)), rng.uniform(0, 2, n_rows)
    tolerance = TOLERANCE[net.dtype.name]
    q = oracle.distances(net, X)
    assert_close(net.squared_distances(X, backend=backend), q, tolerance)
    values = BASES[net.basis](q)
    np.testing.assert_allclose(net.activations(X, backend=backend), values, 0, tolerance * max(values.max(), 1))
    assert_close(net.predict(X, backend=backend), oracle.predict(net, X), tolerance)
    loss, gradient = net.loss_and_gradient(X, Y, weights, backend=backend)
    expected_loss, expected = oracle.loss_and_gradient(net, X, Y, weights)
    assert_close(loss, expected_loss, tolerance)
    assert (gradient.linear is None) == (net.linear is None)
    for name in LEARNED[: 4 + (net.linear is not None)]:
        assert_close(getattr(gradient, name), expected[name], 10 * tolerance)
    (gradient, by_x), expected = net.vjp(X, Y, backend=backend), oracle.gradient(net, X, Y)
    assert_close(by_x[-9:], np.einsum("nm,nmd->nd", Y[-9:], oracle.jacobian(net, X[-9:])), 10 * tolerance)
    assert_close(by_x, np.einsum("nm,nmd->nd", Y, net.jacobian(X)), 10 * tolerance)
    for name in LEARNED[: 4 + (net.linear is not None)]:
        assert_close(getattr(gradient, name), expected[name], 10 * tolerance)


def check_derivatives(net, rng, backend):
    X = rng.normal(size=(5, net.n_features))
    tolerance = TOLERANCE[net.dtype.name]
    assert_close(net.jacobian(X, backend=backend), oracle.jacobian(net, X), tolerance)
    assert_close(net.hessian(X, backend=backend), oracle.hessian(net, X), max(tolerance, 1e-6))


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("metric", METRICS)
def test_cython_kernels_match_the_formulas(monkeypatch, instruction_set, dtype, metric):
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    rng = np.random.default_rng(METRICS.index(metric))
    for case, n_dims in enumerate([1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 14]):
        n_rows, n_units = (rng.choice([1, 7, 63, 64, 65, 150]), rng.choice([1, 3, 16, 17, 141])) if case else (1, 1)
        net = random_network(
            rng,
            n_units,
            n_dims,
            1 + case % 7,
            metric,
            linear=case % 3 > 0,
            transform=rng.choice(["none", "diagonal", "matrix"]),
            rank=case % 8,
            basis=list(BASES)[(case + METRICS.index(metric)) % len(BASES)],
            dtype=dtype,
        )
        check_everything(net, rng, n_rows, "cython")
        check_derivatives(net, rng, "cython")


# Each new shape costs seconds to compile, so these few cover every metric, basis, type and panel height.
@pytest.mark.parametrize(
    ("metric", "n_dims", "n_outputs", "basis", "dtype", "instruction_set"),
    [
        ("spherical", 1, 1, "wendland", "float64", -1),
        ("diag", 7, 6, "inverse_multiquadric", "float32", -1),
        ("full", 10, 3, "gaussian", "float32", -1),
        ("tied", 10, 3, "matern52", "float32", -1),
        ("lowrank", 6, 2, "matern52", "float64", -1),
        ("global", 1, 1, "thin_plate", "float32", -1),
        ("spherical", 1, 1, "cubic", "float64", -1),
        ("spherical", 1, 1, "multiquadric", "float64", -1),
        ("full", 5, 1, "gaussian", "float64", 0),
        ("full", 7, 4, "wendland", "float32", len(isa.SUPPORTED) // 2),
    ],
)
def test_numba_kernels_match_the_formulas(monkeypatch, metric, n_dims, n_outputs, basis, dtype, instruction_set):
    monkeypatch.setattr(isa, "ACTIVE", isa.SUPPORTED[instruction_set])
    rng = np.random.default_rng(n_dims)
    for n_rows, n_units in [(1, 1), (65, 17), (150, 141)]:
        net = random_network(rng, n_units, n_dims, n_outputs, metric, rank=5, basis=basis, dtype=dtype)
        check_everything(net, rng, n_rows, "numba")
        check_derivatives(net, rng, "numba")


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("metric", METRICS)
def test_gradients_match_finite_differences(metric, basis):
    rng = np.random.default_rng(0)
    net = random_network(rng, 5, 3, 2, metric, basis=basis)
    X, Y, weights = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), rng.uniform(0, 2, 40)
    _, gradient = net.loss_and_gradient(X, Y, weights)
    for name in LEARNED:
        value = getattr(net, name)
        step = 1e-6 * rng.normal(size=value.shape) * (value != 0)
        up, down = (oracle.rebuilt(net, **{name: value + h}).loss_and_gradient(X, Y, weights)[0] for h in (step, -step))
        assert np.sum(getattr(gradient, name) * step) == pytest.approx((up - down) / 2, rel=1e-5)


@pytest.mark.parametrize("backend", ["cython", "numba"])
@pytest.mark.parametrize("basis", BASES)
def test_a_row_at_a_centre_or_far_from_all_gives_finite_results(backend, basis):
    rng = np.random.default_rng(0)
    net = random_network(rng, 3, 1, 1, "diag", basis=basis, linear=False, transform="none")
    X = np.vstack([net.centers, [[1e30], [-1e308]]])
    squarable = X[: 4 if basis in oracle.GROWING else 5]
    _, gradient = net.loss_and_gradient(squarable, np.ones(len(squarable)), backend=backend)
    assert all(np.isfinite(part).all() for part in (*gradient[:4], net.jacobian(X), net.hessian(X)))
    assert_close(net.activations(X, backend=backend).diagonal(), BASES[basis](np.zeros(3)), 1e-14)
    if basis in oracle.GROWING:
        assert np.isfinite(net.predict(X, backend=backend)).all()
    else:
        assert_close(net.predict(X, backend=backend)[3:, 0], np.repeat(net.bias, 2), 1e-14)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_the_exponential_is_accurate_and_then_exactly_zero(dtype):
    net = oracle.Network([[0.0]], 1.0, [[1.0]], metric="global", dtype=dtype)
    X = np.linspace(0, 40, 20001)[:, None]
    q, values = net.squared_distances(X), net.activations(X)
    near = q < 40
    assert (np.abs(values / np.exp(-q.clip(max=40)) - 1) < (4 + q) * np.finfo(dtype).eps)[near].all()
    assert ((values == 0) | (values > 1e10 * np.finfo(dtype).tiny)).all()
    assert values[-1] == 0


@pytest.mark.parametrize("backend", ["cython", "numba"])
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_the_logarithm_is_accurate_at_all_sizes(dtype, backend):
    net = oracle.Network([[0.0]], 1.0, [[1.0]], metric="global", basis="thin_plate", dtype=dtype)
    X = np.r_[np.geomspace(1e-8, 1e8, 5001), np.linspace(0.8, 1.25, 5001)][:, None]
    q = net.squared_distances(X)
    np.testing.assert_allclose(net.activations(X, backend=backend), q * np.log(q) / 2, 4 * np.finfo(dtype).eps)


def test_float32_keeps_its_accuracy_for_narrow_units_far_from_the_origin():
    rng = np.random.default_rng(0)
    centers = 1.7e9 + rng.uniform(0, 1, (50, 2))
    net = oracle.Network(centers, np.full(50, 30.0), rng.normal(size=(50, 1)), metric="spherical", dtype="float32")
    X = centers + rng.normal(size=(50, 2)) / 30
    assert_close(net.predict(X), oracle.predict(net, X), 1e-5)


def test_a_users_basis_runs_in_the_numba_kernels():
    rng = np.random.default_rng(0)
    built_in = random_network(rng, 11, 1, 1, "diag", basis="inverse_multiquadric")
    own = oracle.rebuilt(built_in, basis=Basis(lambda q: (1 + q) ** -0.5, lambda q: -0.5 * (1 + q) ** -1.5))
    X, Y = rng.normal(size=(70, 1)), rng.normal(size=70)
    assert_close(own.predict(X), built_in.predict(X), 1e-13)
    assert_close(own.jacobian(X[:1]), built_in.jacobian(X[:1]), 1e-13)
    for mine, theirs in zip(own.loss_and_gradient(X, Y)[1], built_in.loss_and_gradient(X, Y)[1], strict=True):
        assert_close(mine, theirs, 1e-12)
    for refused in (lambda: own.predict(X, backend="cython"), lambda: own.hessian(X), lambda: own.save("unused")):
        with pytest.raises(ValueError, match=r"hbfast\.Basis"):
            refused()


def test_a_basis_that_numba_cannot_compile_is_named_as_the_cause():
    with pytest.raises(ValueError, match=r"numba\.njit"):
        oracle.Network([[0.0]], 1.0, [[1.0]], metric="global", basis=Basis(lambda q: object(), lambda q: q))
