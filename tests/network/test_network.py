import copy
import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
from oracle import assert_close, random_network

from hbfast import Network
from hbfast.kernels.bases import half_height
from hbfast.network import inputs


@pytest.fixture
def net():
    return random_network(np.random.default_rng(0), 9, 3, 2, "full", feature_names=["a", "b", "c"])


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def misaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "misaligned": misaligned,
    "list": np.ndarray.tolist,
    "DataFrame": lambda X: pd.DataFrame(X, columns=list("abc")),
    "nullable": lambda X: pd.DataFrame(X, columns=list("abc")).astype("Int64"),
    **{dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in (">f8", ">f4", "f4", "f2", "g", "i1", "i8", "O")},
}


@pytest.mark.parametrize("n_rows", [1, 100])
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array_gives_the_same_result(net, form, n_rows):
    X = np.random.default_rng(0).integers(-2, 3, (n_rows, 3)).astype(float)
    assert_close(net.predict(FORMS[form](X)), oracle.predict(net, X), 1e-13)
    assert_close(net.jacobian(FORMS[form](X)), oracle.jacobian(net, X), 1e-13)
    assert_close(net.transform(FORMS[form](X)), oracle.transform(net, X), 1e-13)
    assert net.loss_and_gradient(FORMS[form](X), X[:, :2])[0] == net.loss_and_gradient(X, X[:, :2])[0]


def test_no_rows_give_empty_results(net):
    X = np.empty((0, 3))
    assert [net.predict(X).shape, net.hessian(X).shape, net.activations(X).shape] == [(0, 2), (0, 2, 3, 3), (0, 9)]
    assert net.loss_and_gradient(X, np.empty((0, 2)))[0] == 0


def test_chunks_do_not_change_the_result(net, monkeypatch):
    X = np.random.default_rng(0).normal(size=(500, 3))
    whole, (loss, gradient) = net.predict(X), net.loss_and_gradient(X, X[:, :2], X[:, 2] ** 2)
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 1)
    out = np.empty((500, 2), "f4", order="F")
    assert net.predict(X, out=out) is out
    np.testing.assert_array_equal(out, whole.astype("f4"))
    chunked_loss, chunked = net.loss_and_gradient(X, X[:, :2], X[:, 2] ** 2)
    assert_close(chunked_loss, loss, 1e-13)
    assert_close(chunked.factors, gradient.factors, 1e-13)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.predict(np.array([[0, np.nan, 0]])), r"NaN in column 'b' \(first at row 0\)"),
        (
            lambda net: net.activations(pd.DataFrame({"a": [0, 0], "b": 0, "c": [0, np.inf]})),
            "infinity in column 'c'.*row 1",
        ),
        (lambda net: net.predict(np.zeros((1, 4))), r"shape \(n_samples, 3\)"),
        (lambda net: net.predict(np.zeros(3)), "single point"),
        (lambda net: net.predict(pd.DataFrame(np.zeros((1, 3)), columns=list("bac"))), "in that order"),
        (lambda net: net.predict(np.zeros((1, 3), complex)), "Complex"),
        (lambda net: net.predict(np.ma.masked_all((1, 3))), "masked"),
        (lambda net: net.predict([["a", "b", "c"]]), "array of numbers"),
        (lambda net: net.predict(np.zeros((2, 3)), out=np.zeros((1, 2))), "out must have shape"),
        (lambda net: net.predict(X := np.zeros((2, 3)), out=X[:, :2]), "share memory"),
        (lambda net: net.predict(np.zeros((1, 3)), backend="gpu"), "backend"),
        (lambda net: net.predict(np.zeros((1, 3)), n_threads=0), "n_threads"),
        (lambda net: net.loss_and_gradient(np.zeros((2, 3)), np.zeros((3, 2))), "Y must have shape"),
        (lambda net: net.loss_and_gradient(np.zeros((1, 3)), [[0, np.nan]]), "Y has NaN"),
        (lambda net: net.loss_and_gradient(np.zeros((2, 3)), np.zeros((2, 2)), [1, -1]), "negative at row 1"),
        (lambda net: net.loss_and_gradient(np.zeros((2, 3)), np.zeros((2, 2)), [0, 0]), "all zero"),
        (lambda net: net.loss_and_gradient(np.zeros((2, 3)), np.zeros((2, 2)), [1]), "one per row"),
    ],
)
def test_bad_input_is_refused_with_its_cause(net, call, message):
    with pytest.raises(ValueError, match=message):
        call(net)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"centers": np.zeros((0, 3))}, "centers must have shape"),
        ({"centers": np.full((9, 3), np.nan)}, "centers has NaN"),
        ({"factors": np.ones((9, 3, 3))}, "lower triangular"),
        ({"metric": "diag"}, r"must have shape \(9, 3\)"),
        ({"metric": "round"}, "metric must be one of"),
        ({"basis": "quintic"}, "basis must be one of"),
        ({"weights": np.ones((8, 2))}, "weights must have shape"),
        ({"bias": [0]}, "bias must have shape"),
        ({"linear": np.ones((2, 3))}, "linear must have shape"),
        ({"input_offset": [0]}, "input_offset must have shape"),
        ({"input_transform": np.ones((3, 2))}, "input_transform must have shape"),
        ({"dtype": np.float16}, "float32 or float64"),
        ({"dtype": "float32", "weights": np.full((9, 2), 1e40)}, "beyond what float32"),
        ({"feature_names": ["a"]}, "3 strings"),
    ],
)
def test_inconsistent_parameters_are_refused(net, change, message):
    with pytest.raises(ValueError, match=message):
        oracle.rebuilt(net, **change)


def test_a_network_cannot_be_changed(net):
    centers = net.centers.copy()
    own = oracle.rebuilt(net, centers=centers)
    centers[:] = 0
    for each in (own, copy.deepcopy(own), pickle.loads(pickle.dumps(own))):
        np.testing.assert_array_equal(each.predict(np.eye(3)), net.predict(np.eye(3)))
        with pytest.raises(ValueError, match="WRITEABLE"):
            each.centers.flags.writeable = True
        with pytest.raises(AttributeError, match="immutable"):
            each.metric = "diag"


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_metric_matrices_rebuild_the_same_distances(metric):
    rng = np.random.default_rng(0)
    net, X = random_network(rng, 6, 4, 1, metric, transform="none"), rng.normal(size=(20, 4))
    again = Network.from_metric_matrices(net.centers, net.metric_matrices, net.weights)
    assert_close(again.squared_distances(X), oracle.distances(net, X), 1e-12)


def test_metric_matrices_may_be_singular_and_of_any_scale_but_not_indefinite():
    direction = np.array([1e-8, 1, 1e8, 0])
    matrices = np.array([np.outer(direction, direction), np.diag(direction**2), np.zeros((4, 4))])
    net = Network.from_metric_matrices(np.zeros((3, 4)), matrices, np.ones(3))
    np.testing.assert_allclose(net.metric_matrices, matrices, rtol=1e-12)
    for matrix, fault in (([[1, 2], [2, 1]], "semi-definite"), ([[1, 1], [0, 1]], "symmetric")):
        with pytest.raises(ValueError, match=fault):
            Network.from_metric_matrices([[0, 0]], [matrix], [1])


@pytest.mark.parametrize("basis", [basis for basis in oracle.BASES if basis not in oracle.SPLINES])
def test_half_heights_are_where_the_basis_is_one_half(basis):
    assert oracle.BASES[basis](np.float64(half_height(basis))) == pytest.approx(
        2 if basis in oracle.GROWING else 0.5, abs=1e-3
    )


def test_offsets_beyond_two_to_the_31_elements_are_right(net, tmp_path):
    n_rows = 2**31 // 3 + 1000
    X = np.memmap(tmp_path / "sparse", "f4", "w+", shape=(n_rows, 3))
    far_apart = X[:: n_rows - 1]
    far_apart[:] = [[1, 0, 1], [0.5, -1, 2]]
    assert_close(net.predict(far_apart), oracle.predict(net, np.array(far_apart)), 1e-13)


def test_evaluating_a_saved_network_imports_no_heavy_library(python, net, tmp_path):
    net.save(tmp_path / "net.npz")
    code = """
import sys, numpy as np, hbfast
net, X = hbfast.Network.load("net.npz"), np.ones((100, 3))
net.predict(X), net.jacobian(X), net.hessian(X), net.loss_and_gradient(X, X[:, :2]), hbfast.export_c(net, ".")
print({"sklearn", "scipy", "numba"} & set(sys.modules))
"""
    assert python(code) == "set()"


def test_a_network_prints_its_sizes():
    network = Network(np.zeros((2, 1)), np.ones((2, 1)), np.ones((2, 1)), metric="diag")
    assert repr(network) == "<Network: 1 feature -> 2 diag units -> 1 output, basis 'gaussian', float64>"
