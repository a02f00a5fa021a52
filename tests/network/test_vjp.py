"""The vector-Jacobian product. `tests/kernels` has it against the formulas, for every metric and basis."""

import numpy as np
import oracle
import pytest
from oracle import LEARNED, assert_close, random_network

from hbfast import Basis, Network


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    net = random_network(rng, 20, 5, 3, "lowrank", transform="matrix")
    return net, rng.normal(size=(300, 7)), rng.normal(size=(300, 3))


def test_it_carries_a_loss_of_your_own_through_two_networks(case):
    (first, X, _), rng = case, np.random.default_rng(1)
    second = random_network(rng, 9, 3, 1, "full", basis="multiquadric")

    def loss(net, X):
        return np.log(np.cosh(second.predict(net.predict(X)))).sum()

    _, by_middle = second.vjp(first.predict(X), np.tanh(second.predict(first.predict(X)))[:, 0])
    gradient, by_x = first.vjp(X, by_middle)
    step = 1e-6 * rng.normal(size=X.shape)
    assert np.sum(by_x * step) == pytest.approx((loss(first, X + step) - loss(first, X - step)) / 2, rel=1e-5)
    for name in LEARNED:
        step = 1e-6 * rng.normal(size=getattr(first, name).shape)
        up, down = (loss(oracle.rebuilt(first, **{name: getattr(first, name) + h}), X) for h in (step, -step))
        assert np.sum(getattr(gradient, name) * step) == pytest.approx((up - down) / 2, rel=1e-5)


def test_thread_count_and_layout_do_not_change_the_bits(case):
    net, rng = case[0], np.random.default_rng(1)
    X, cotangent = rng.normal(size=(50_000, 7)), rng.normal(size=(50_000, 3))
    gradient, by_x = net.vjp(X, cotangent, n_threads=1)
    other, other_by_x = net.vjp(np.asfortranarray(X), np.asfortranarray(cotangent), n_threads=3)
    for found, expected in zip((*other, other_by_x), (*gradient, by_x), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_rows_and_units_keep_their_order_when_far_units_are_skipped():
    rng = np.random.default_rng(0)
    net = Network(rng.random((2000, 2)), rng.uniform(100, 200, (2000, 2)), rng.normal(size=(2000, 1)), metric="diag")
    X, cotangent = rng.random((20_000, 2)), rng.normal(size=(20_000, 1))
    assert net._evaluator.skips(len(X))
    gradient, by_x = net.vjp(X, cotangent)
    assert_close(by_x, cotangent * net.jacobian(X)[:, 0], 1e-10)
    assert_close(gradient.weights[:50], net.activations(X)[:, :50].T @ cotangent, 1e-10)


@pytest.mark.parametrize("size", [0, 1e-200, 1e200])
def test_float32_takes_cotangents_of_any_size(case, size):
    net, X, cotangent = case
    gradient, by_x = oracle.rebuilt(net, dtype="float32").vjp(X, size * cotangent)
    expected, expected_by_x = net.vjp(X, cotangent * bool(size))
    assert_close(by_x / (size or 1), expected_by_x, 1e-4)
    assert_close(gradient.factors / (size or 1), expected.factors, 1e-4)


def test_it_works_with_a_basis_of_your_own():
    rng = np.random.default_rng(0)
    built_in = random_network(rng, 11, 1, 1, "diag", basis="inverse_multiquadric")
    own = oracle.rebuilt(built_in, basis=Basis(lambda q: (1 + q) ** -0.5, lambda q: -0.5 * (1 + q) ** -1.5))
    X = rng.normal(size=(70, 1))
    assert_close(own.vjp(X, np.ones(70))[1], oracle.jacobian(built_in, X)[:, 0], 1e-12)


def test_no_rows_give_zeros_and_bad_input_is_named(case):
    net, X, cotangent = case
    gradient, by_x = net.vjp(X[:0], cotangent[:0])
    assert by_x.shape == (0, 7)
    assert not gradient.centers.any()
    with pytest.raises(ValueError, match=r"cotangent must have shape \(300, 3\), not \(300,\)"):
        net.vjp(X, cotangent[:, 0])
    for bad, name in ((np.nan, "NaN"), (np.inf, "infinity")):
        cotangent[5, 1] = bad
        with pytest.raises(ValueError, match=f"cotangent has {name} in column 1 .first at row 5"):
            net.vjp(X, cotangent)
