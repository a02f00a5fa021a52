"""Networks with hidden layers, against the NumPy formula."""

import pickle

import numpy as np
import oracle
import pytest
from oracle import LEARNED, assert_close, random_network, with_hidden

from hbfast import Basis, Network
from hbfast.kernels import isa


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    net = with_hidden(rng, random_network(rng, 9, 6, 2, "full"), 7, [10], n_groups=2, limit=1.5, transform="matrix")
    return net, rng.normal(size=(200, 7)), rng.normal(size=(200, 2))


def along(net, X, cotangent, directions):
    """The slope of sum(cotangent * outputs) along a change of the hidden layers, exactly, by a complex step."""
    moved = [
        (factors + 1e-30j * by_factors, shifts + 1e-30j * by_shifts, *rest)
        for (factors, shifts, *rest), (by_factors, by_shifts) in zip(net.hidden, directions, strict=True)
    ]
    return np.sum(cotangent * oracle.predict(net, X, hidden=moved)).imag / 1e-30


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-11)])
def test_values_and_every_gradient_match_the_formula_over_ragged_sizes(monkeypatch, instruction_set, dtype, tolerance):
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    rng = np.random.default_rng(0)
    for case in range(24):
        n_groups, n_rows, n_outputs = [1, 1, 2, 3][case % 4], rng.choice([1, 7, 64, 65, 150]), 1 + case % 5
        *widths, n_dims = n_groups * rng.choice([1, 2, 3, 7, 8, 9, 17, 33], 1 + case % 3)
        options = {"basis": ["multiquadric", "inverse_multiquadric"][case % 2], "linear": case % 3 > 0, "dtype": dtype}
        top = random_network(rng, rng.choice([1, 5, 19]), n_dims, n_outputs, oracle.METRICS[case % 6], **options)
        below = {"rank": 1 + case % 7, "n_groups": n_groups, "transform": ["diagonal", "matrix"][case % 5 % 2]}
        net = with_hidden(rng, top, rng.choice([1, 3, 8, 37]), widths, limit=[None, 0.8][case % 7 % 2], **below)
        X, cotangent = rng.normal(size=(n_rows, net.n_features)), rng.normal(size=(n_rows, n_outputs))
        assert_close(net.transform(X), oracle.transform(net, X), 1e-12)
        assert_close(net.squared_distances(X), oracle.distances(net, X), tolerance)
        assert_close(net.predict(X), oracle.predict(net, X), tolerance)
        jacobian = oracle.jacobian(net, X[-3:])
        assert_close(net.jacobian(X)[-3:], jacobian, tolerance)
        assert_close(net.jacobian(X[-1:]), jacobian[-1:], tolerance)
        (gradient, by_x), expected = net.vjp(X, cotangent), oracle.gradient(net, X, cotangent)
        assert_close(by_x[-3:], np.einsum("nm,nmd->nd", cotangent[-3:], jacobian), tolerance)
        for name in LEARNED[: 4 + (net.linear is not None)]:
            assert_close(getattr(gradient, name), expected[name], tolerance)
        directions = [[rng.normal(size=part.shape) for part in layer[:2]] for layer in net.hidden]
        terms = np.concatenate(
            [
                part * step
                for each in zip(gradient.hidden, directions, strict=True)
                for part, step in zip(*each, strict=False)
            ],
            axis=None,
        )
        assert terms.sum() == pytest.approx(along(net, X, cotangent, directions), abs=tolerance * np.abs(terms).sum())
        if net.n_features < 10:
            assert_close(net.hessian(X[:2]), oracle.hessian(net, X[:2]), max(tolerance, 1e-6))


def test_the_gradient_of_the_loss_matches_finite_differences(case):
    (net, X, Y), rng = case, np.random.default_rng(1)
    X, Y, weights = np.tile(X, (50, 1)), np.tile(Y, (50, 1)), rng.random(10_000)  # several tiles to a piece
    loss, gradient = net.loss_and_gradient(X, Y, weights)
    assert loss == pytest.approx(weights @ ((oracle.predict(net, X) - Y) ** 2).sum(axis=1))
    for number, layer in enumerate(net.hidden):
        for name in ("factors", "shifts"):
            step, losses = 1e-6 * rng.normal(size=getattr(layer, name).shape), []
            for sign in (1, -1):
                hidden = list(net.hidden)
                hidden[number] = layer._replace(**{name: getattr(layer, name) + sign * step})
                losses.append(oracle.rebuilt(net, hidden=hidden).loss_and_gradient(X, Y, weights)[0])
            assert np.sum(getattr(gradient.hidden[number], name) * step) == pytest.approx(
                -np.diff(losses)[0] / 2, rel=1e-5
            )


def test_a_classic_gradient_keeps_its_five_parts():
    assert Network([[0.0]], 1.0, [[2.0]], metric="global").vjp([[1.0]], [1.0])[0]._fields == tuple(LEARNED)


def test_thread_count_and_layout_do_not_change_the_bits(case):
    net, X, cotangent = case[0], *(np.tile(each, (100, 1)).astype("f4") for each in case[1:])
    expected = net.vjp(X, cotangent, n_threads=1), net.predict(X, n_threads=1)
    for other in (np.asfortranarray(X), X.astype("f8")):
        np.testing.assert_equal((net.vjp(other, cotangent, n_threads=3), net.predict(other, n_threads=3)), expected)


def test_the_last_layer_may_have_a_basis_of_your_own():
    rng = np.random.default_rng(0)
    built_in = with_hidden(rng, random_network(rng, 11, 1, 1, "diag", basis="inverse_multiquadric"), 3, [4])
    own = oracle.rebuilt(built_in, basis=Basis(lambda q: (1 + q) ** -0.5, lambda q: -0.5 * (1 + q) ** -1.5))
    X = rng.normal(size=(70, 3))
    assert_close(own.vjp(X, np.ones(70))[1], oracle.jacobian(built_in, X)[:, 0], 1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_far_rows_stay_finite_and_bad_ones_are_named(case, dtype):
    net, X = oracle.rebuilt(case[0], dtype=dtype), case[1]
    X[:3, 2] = 1e20, -1e160, 1e300
    for call in (net.predict, net.jacobian, net.hessian, net.transform):
        assert np.isfinite(call(X[:4])).all()
        assert len(call(X[:0])) == 0
        with pytest.raises(ValueError, match=r"X has NaN in column 4 \(first at row 1\)"):
            call(np.where(np.arange(14).reshape(2, 7) == 11, np.nan, X[5:7]))


def test_it_comes_back_whole_from_a_file_and_from_a_pickle(case, tmp_path):
    net, X, _ = case
    net.save(tmp_path / "net.npz")
    for again in (Network.load(tmp_path / "net.npz"), pickle.loads(pickle.dumps(net))):
        np.testing.assert_equal(again.__getstate__(), net.__getstate__())
        np.testing.assert_array_equal(again.predict(X), net.predict(X))
    assert not net.hidden[0].factors.flags.writeable
    assert "7 features -> 5 components -> 10 hidden units -> 6 hidden units -> 9 full units" in repr(net)
    assert net.n_parameters == 10 * 3 * 6 + 6 * 3 * 6 + 9 * (6 + 21 + 2) + 7 * 2


@pytest.mark.parametrize(
    ("hidden", "message"),
    [
        ((28, 28), r"hidden must be a sequence with \(factors, shifts\)"),
        ([(np.ones((3, 2, 4)), np.ones((3, 2)))], r"hidden\[0\].factors must have shape \(2, rank, n_inputs\)"),
        ([(np.ones((2, 2, 4)), np.ones(2))], r"hidden\[0\].shifts must have shape \(2, 2\)"),
        ([(np.ones((2, 2, 4)), np.ones((2, 2)), 3)], "n_groups must divide its 2 units"),
        ([(np.ones((2, 2, 4)), np.ones((2, 2)), 1, 0)], "limit must be None or a number above 0"),
        ([(np.full((2, 2, 4), np.nan), np.ones((2, 2)))], "has NaN"),
        ([(np.full((2, 2, 4), 1e95), np.ones((2, 2)))], "beyond what float64 kernels hold"),
    ],
)
def test_layers_that_do_not_fit_are_refused(hidden, message):
    with pytest.raises(ValueError, match=message):
        Network([[0.0, 0.0]], 1.0, [[2.0]], metric="global", hidden=hidden)


@pytest.mark.parametrize(("metric", "linear"), [("full", True), ("tied", False)])
def test_a_wide_transform_gives_the_same_as_a_layer(metric, linear):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(50, 6)) * np.geomspace(1e-9, 1e9, 50)[:, None] / 7
    net = random_network(rng, 9, 6, 2, metric, linear=linear)
    net = oracle.rebuilt(net, input_transform=matrix, input_offset=np.zeros(50), centers=net.centers + 1)
    X, cotangent = rng.normal(size=(70, 50)) / np.geomspace(1e-9, 1e9, 50), rng.normal(size=(70, 2))
    assert_close(net.predict(X), oracle.predict(net, X), 1e-12)
    assert_close(net.jacobian(X[:1]) * X[0], oracle.jacobian(net, X[:1]) * X[0], 1e-12)
    (gradient, by_x), expected = net.vjp(X, cotangent), oracle.gradient(net, X, cotangent)
    assert_close(by_x * X, np.einsum("nm,nmd->nd", cotangent, oracle.jacobian(net, X)) * X, 1e-12)
    assert gradient._fields == tuple(LEARNED)
    for name in LEARNED[: 4 + linear]:
        assert_close(getattr(gradient, name), expected[name], 1e-12)
