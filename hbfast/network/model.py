"""`Network`: a trained model, with nothing of how it was trained."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hbfast.kernels.backends import resolve_backend
from hbfast.kernels.driver import Engine, NonFiniteInput, Quantity
from hbfast.kernels.layout import Basis, ColumnMap
from hbfast.kernels.threads import resolve_threads
from hbfast.network import file, inputs
from hbfast.network.bases import check_basis, require_built_in
from hbfast.network.evaluation import Evaluator
from hbfast.network.metrics import lower_factors, metric_named
from hbfast.network.parameters import Parameters
from hbfast.network.validation import check_range, checked_arrays, checked_dtype, checked_names, frozen

ARRAYS = ("centers", "factors", "weights", "bias", "linear", "input_offset", "input_transform")
SETTINGS = ("metric", "basis", "dtype", "feature_names")


class Network:
    """f(x) = bias + u @ linear + sum_j weights[j] G(|W_j (u - centers[j])|^2), u = (x - offset) @ transform.

    A network is immutable, and each argument is also an attribute. Methods take and return float64 in
    your own units; those that compute take `backend` ("auto", "cython" or "numba") and `n_threads`.

    Parameters
    ----------
    centers : (K, d)
    factors : the W_j, shaped as `metric` requires: "global" (), "spherical" (K,), "diag" (K, d),
        "full" (K, d, d) and "tied" (d, d), both lower triangular, "lowrank" (K, 1 + rank, d).
    weights : (K, m)
    bias : (m,), zero by default
    linear : (d, m) or None
    basis : "gaussian", "inverse_multiquadric", "matern52", "wendland" or a `Basis`
    input_offset : (n_features,), zero by default
    input_transform : (n_features,) for a diagonal, or (n_features, d); ones by default
    dtype : float64 or float32, the kernels' arithmetic
    feature_names : if given, a DataFrame must have these columns, in this order
    """

    centers: np.ndarray
    factors: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    linear: np.ndarray | None
    input_offset: np.ndarray
    input_transform: np.ndarray
    metric: str
    basis: str | Basis
    dtype: np.dtype
    feature_names: tuple[str, ...] | None
    _evaluator: Evaluator
    _point_engine: Engine | None

    def __init__(
        self,
        centers: ArrayLike,
        factors: ArrayLike,
        weights: ArrayLike,
        *,
        bias: ArrayLike | None = None,
        linear: ArrayLike | None = None,
        metric: str = "full",
        basis: str | Basis = "gaussian",
        input_offset: ArrayLike | None = None,
        input_transform: ArrayLike | None = None,
        dtype: DTypeLike = np.float64,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        check_basis(basis)
        kind, dtype = metric_named(metric), checked_dtype(dtype)
        parameters, input_map = checked_arrays(
            kind, centers, factors, weights, bias, linear, input_offset, input_transform
        )
        evaluator = Evaluator(parameters, kind, basis, dtype.name, input_map)
        check_range(evaluator.parameters, dtype)
        vars(self).update(
            parameters._asdict(),
            input_offset=input_map.offset,
            input_transform=input_map.transform,
            metric=metric,
            basis=basis,
            dtype=dtype,
            feature_names=checked_names(feature_names, len(input_map.offset)),
            _evaluator=evaluator,
            _point_engine=evaluator.engine("cython", ()) if isinstance(basis, str) else None,
        )

    @classmethod
    def from_metric_matrices(
        cls, centers: ArrayLike, matrices: ArrayLike, weights: ArrayLike, **options: Any
    ) -> "Network":
        """A full-metric network from the R_j themselves: (K, d, d), symmetric and positive semi-definite."""
        n_units, n_dims = frozen(centers, "centers", ("K", "d")).shape
        factors = lower_factors(frozen(matrices, "matrices", (n_units, n_dims, n_dims)))
        return cls(centers, factors, weights, metric="full", **options)

    @property
    def n_units(self) -> int:
        return len(self.centers)

    @property
    def n_features(self) -> int:
        return len(self.input_offset)

    @property
    def n_outputs(self) -> int:
        return len(self.bias)

    @property
    def n_parameters(self) -> int:
        """The free numbers among centres, factors, weights, bias and linear term."""
        n_dims, n_factors = self.centers.shape[1], self.factors.size
        if self._evaluator.metric.triangular:
            n_factors = n_factors // n_dims * (n_dims + 1) // 2
        return self.centers.size + n_factors + self.weights.size + self._evaluator.layout.affine_size

    @property
    def metric_matrices(self) -> np.ndarray:
        """The R_j, (K, d, d)."""
        return self._evaluator.matrices()

    def transform(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """u, (n, d): the space in which centres and factors live. No kernel is involved."""
        resolve_backend(backend, self.basis), resolve_threads(n_threads)
        rows = inputs.as_rows(X, self.n_features, self.feature_names)
        inputs.require_finite(rows, "X", inputs.column_names(X))
        input_map = ColumnMap.of(self.input_offset, self.input_transform)
        u = np.empty((len(rows), self.centers.shape[1]))
        for chunk in inputs.row_chunks(*rows.shape):
            u[chunk] = input_map.apply(rows[chunk])
        return u

    def predict(
        self, X: ArrayLike, *, out: np.ndarray | None = None, backend: str = "auto", n_threads: int | None = None
    ) -> np.ndarray:
        """f(x), (n, m). `out` may be any writeable float array of that shape, a memory map included."""
        if out is None and n_threads is None and backend == "auto" and self._point_engine is not None:
            result = self._point_engine.at_point(X)
            if result is not None:
                return result
        return self._evaluate(Quantity.OUTPUTS, X, backend, n_threads, out)

    def jacobian(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """df/dx, (n, m, n_features)."""
        if n_threads is None and backend == "auto" and self._point_engine is not None:
            result = self._point_engine.at_point(X, True)
            if result is not None:
                return result
        return self._evaluate(Quantity.JACOBIANS, X, backend, n_threads).reshape(-1, self.n_outputs, self.n_features)

    def hessian(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """d2f/dx2, (n, m, n_features, n_features)."""
        if isinstance(self.basis, Basis):
            raise ValueError("A Hessian needs the second derivative of the basis, which a hbfast.Basis lacks.")
        n_dims, transform = self.centers.shape[1], self.input_transform
        by_u = self._evaluate(Quantity.HESSIANS, X, backend, n_threads).reshape(-1, self.n_outputs, n_dims, n_dims)
        if transform.ndim == 2:
            return transform @ by_u @ transform.T
        by_u *= np.outer(transform, transform)
        return by_u

    def squared_distances(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """q_j(x), (n, K)."""
        return self._evaluate(Quantity.DISTANCES, X, backend, n_threads)

    def activations(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """G(q_j(x)), (n, K)."""
        return self._evaluate(Quantity.ACTIVATIONS, X, backend, n_threads)

    def loss_and_gradient(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        backend: str = "auto",
        n_threads: int | None = None,
    ) -> tuple[float, Parameters]:
        """H = sum_i s_i |y_i - f(x_i)|^2, and its gradient as `.centers`, `.factors`, `.weights` and so on."""
        rows = inputs.as_rows(X, self.n_features, self.feature_names)
        targets = inputs.as_numbers(Y, "Y")
        if targets.ndim == 1 and self.n_outputs == 1:
            targets = targets[:, None]
        if targets.shape != (len(rows), self.n_outputs):
            raise ValueError(f"Y must have shape {(len(rows), self.n_outputs)}, not {np.shape(Y)}.")
        weights = None if sample_weight is None else inputs.as_sample_weight(sample_weight, len(rows))
        if weights is not None and len(weights):
            inputs.require_some_weight(weights.max())
        backend = resolve_backend(backend, self.basis)
        with _naming_non_finite(self.feature_names or inputs.column_names(X), X=rows, Y=targets):
            return self._evaluator.loss_and_gradient(rows, targets, weights, backend, resolve_threads(n_threads))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one `.npz` file, atomically, at exactly this path."""
        file.write_model(path, *self._contents())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Network":
        """The network of any saved model."""
        with file.read_model(path) as (header, arrays):
            return cls._from_contents(header, arrays)

    def _contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        require_built_in(self.basis, "saved")
        settings = {name: getattr(self, name) for name in SETTINGS}
        arrays = {name: getattr(self, name) for name in ARRAYS if getattr(self, name) is not None}
        return {"network": settings | {"dtype": self.dtype.name}}, arrays

    @classmethod
    def _from_contents(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Network":
        given: dict[str, Any] = {name: arrays[name] for name in ARRAYS if name in arrays or name != "linear"}
        return cls(**given, **{name: header["network"][name] for name in SETTINGS})

    def _evaluate(
        self, quantity: Quantity, X: ArrayLike, backend: str, n_threads: int | None, out: np.ndarray | None = None
    ) -> np.ndarray:
        rows = inputs.as_rows(X, self.n_features, self.feature_names)
        if out is not None:
            inputs.check_out(out, (len(rows), self.n_outputs), rows)
        backend = resolve_backend(backend, self.basis)
        with _naming_non_finite(self.feature_names or inputs.column_names(X), X=rows):
            return self._evaluator.evaluate(quantity, rows, backend, resolve_threads(n_threads), out)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Network is immutable. Build a new one to change {name}.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ARRAYS + SETTINGS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Network.__init__(self, **state)

    def __repr__(self) -> str:
        return (
            f"<Network: {self.n_features} features -> {self.n_units} {self.metric} units -> "
            f"{self.n_outputs} outputs, basis {self.basis!r}, {self.dtype}>"
        )


@contextmanager
def _naming_non_finite(feature_names: Sequence[str] | None, **tables: np.ndarray) -> Iterator[None]:
    """The kernels notice NaN as they read, which saves a pass; only then is it looked for."""
    try:
        yield
    except NonFiniteInput:
        for name, table in tables.items():
            inputs.require_finite(table, name, feature_names if name == "X" else None)
        raise
