"""`Network`: a trained model, with nothing of how it was trained."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hbfast.kernels.backends import resolve_backend
from hbfast.kernels.bases import BASES, Basis, require_built_in, traits_of
from hbfast.kernels.driver import Engine, NonFiniteInput, Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network import file, inputs
from hbfast.network.evaluation import Evaluator
from hbfast.network.layers import Layer, hessians_through, through
from hbfast.network.metrics import lower_factors, metric_named
from hbfast.network.parameters import Gradient, LayeredGradient
from hbfast.network.records import require_known
from hbfast.network.validation import check_range, checked_arrays, checked_dtype, checked_names, checked_ranges, frozen
from hbfast.runtime.affinity import unbound
from hbfast.runtime.threads import resolve_threads
from hbfast.wording import counted

ARRAYS = ("centers", "factors", "weights", "bias", "linear", "input_offset", "input_transform", "input_ranges")
OPTIONAL = ("linear", "input_ranges")
SETTINGS = ("metric", "basis", "dtype", "feature_names", "centers_are_rows")


class Network:
    """A trained model: f(x) = bias + u @ linear + sum_j weights[j] G(|W_j (u - centers[j])|^2).

    Here u is (x - input_offset) @ input_transform, passed through any hidden layers. It has d dimensions, and there
    are K units and m outputs. A network is immutable, and each argument is also an attribute. Methods take and return
    float64 in your own units.

    Parameters
    ----------
    centers : array-like of shape (K, d)
        In the space of u.
    factors : array-like
        The W_j, shaped as `metric` requires: "global" (), "spherical" (K,), "diag" (K, d), "full" (K, d, d) and
        "tied" (d, d), both lower triangular, or "lowrank" (K, 1 + rank, d).
    weights : array-like of shape (K, m)
        Of each unit in each output.
    bias : array-like of shape (m,), default=None
        None is zero.
    linear : array-like of shape (d, m), default=None
        None is no linear term.
    metric : {"global", "spherical", "diag", "full", "tied", "lowrank"}, default="full"
        The form of the factors.
    basis : {"gaussian", "inverse_multiquadric", "matern52", "wendland"} or Basis, default="gaussian"
        The function G. It may also be "multiquadric", "thin_plate" or "cubic", which grow with distance.
    input_offset : array-like of shape (n_features,), default=None
        None is zero.
    input_transform : array-like of shape (n_features,) or (n_features, n_components), default=None
        A diagonal or a matrix. None is the identity.
    hidden : sequence of (factors, shifts), default=()
        The hidden layers, from the inputs up. For inputs h, a layer's unit j gives
        sqrt(1 + |factors[j] @ h + shifts[j]|^2) - sqrt(1 + rank). `factors` has the shape (units, rank, inputs), and
        `shifts` has (units, rank). A third item, `n_groups`, cuts the units and the inputs into so many equal runs,
        each of which sees only its own; `factors` then has the inputs of one run. With a fourth, `limit`, inputs
        beyond plus or minus that are first squeezed, smoothly, to within twice it.
    dtype : {float64, float32}, default=float64
        The kernels' arithmetic.
    feature_names : sequence of str, default=None
        If given, a DataFrame must have these columns, in this order.
    input_ranges : array-like of shape (n_features, 2), default=None
        The least and greatest value of each feature in training, for exported code to check points against.
    centers_are_rows : bool, default=False
        Whether units stand on training rows, which can then be read back. Exported code says so.

    Examples
    --------
    >>> import hbfast
    >>> net = hbfast.Network([[0.0, 0.0], [1.0, 1.0]], [0.5, 2.0], [[1.0], [-1.0]], metric="spherical", bias=[3.0])
    >>> net.predict([[0.0, 0.0]]).round(3)
    array([[4.]])
    """

    centers: np.ndarray
    factors: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    linear: np.ndarray | None
    input_offset: np.ndarray
    input_transform: np.ndarray
    input_ranges: np.ndarray | None
    hidden: tuple[Layer, ...]
    metric: str
    basis: str | Basis
    dtype: np.dtype
    feature_names: tuple[str, ...] | None
    centers_are_rows: bool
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
        hidden: Sequence[Sequence[Any]] = (),
        dtype: DTypeLike = np.float64,
        feature_names: Sequence[str] | None = None,
        input_ranges: ArrayLike | None = None,
        centers_are_rows: bool = False,
    ) -> None:
        traits_of(basis)
        kind, dtype = metric_named(metric), checked_dtype(dtype)
        parameters, input_map = checked_arrays(
            kind, centers, factors, weights, bias, linear, input_offset, input_transform, hidden
        )
        evaluator = Evaluator(parameters, kind, basis, dtype.name, input_map)
        check_range(evaluator.parameters, dtype)
        vars(self).update(
            parameters.last_layer._asdict(),
            hidden=parameters.layers,
            input_offset=input_map.offset,
            input_transform=input_map.transform,
            input_ranges=checked_ranges(input_ranges, len(input_map.offset)),
            metric=metric,
            basis=basis,
            dtype=dtype,
            feature_names=checked_names(feature_names, len(input_map.offset)),
            centers_are_rows=bool(centers_are_rows),
            _evaluator=evaluator,
            _point_engine=evaluator.engine("cython", ()) if isinstance(basis, str) else None,
        )

    @classmethod
    def from_metric_matrices(
        cls, centers: ArrayLike, matrices: ArrayLike, weights: ArrayLike, **options: Any
    ) -> "Network":
        """Build a full-metric network from the R_j = W_j^T W_j themselves.

        Parameters
        ----------
        centers : array-like of shape (K, d)
            In the space of u.
        matrices : array-like of shape (K, d, d)
            Symmetric and positive semi-definite.
        weights : array-like of shape (K, m)
            Of each unit in each output.
        **options
            The other arguments of `Network`, but for `metric`.

        Returns
        -------
        Network
            With lower triangular factors.

        Examples
        --------
        >>> hbfast.Network.from_metric_matrices([[0.0]], [[[4.0]]], [[1.0]]).factors
        array([[[2.]]])
        """
        n_units, n_dims = frozen(centers, "centers", ("K", "d")).shape
        factors = lower_factors(frozen(matrices, "matrices", (n_units, n_dims, n_dims)))
        return cls(centers, factors, weights, metric="full", **options)

    @property
    def n_units(self) -> int:
        """K, which counts the last layer alone."""
        return len(self.centers)

    @property
    def n_features(self) -> int:
        """The columns of X."""
        return len(self.input_offset)

    @property
    def n_components(self) -> int:
        """What `input_transform` makes of them."""
        return self.input_transform.shape[-1]

    @property
    def n_outputs(self) -> int:
        """m."""
        return len(self.bias)

    @property
    def n_parameters(self) -> int:
        """The free numbers among centres, factors, weights, bias, linear term and hidden layers."""
        n_dims, n_factors = self.centers.shape[1], self.factors.size
        if self._evaluator.metric.triangular:
            n_factors = n_factors // n_dims * (n_dims + 1) // 2
        n_hidden = sum(layer.factors.size + layer.shifts.size for layer in self.hidden)
        return n_hidden + self.centers.size + n_factors + self.weights.size + self._evaluator.layout.affine_size

    @property
    def metric_matrices(self) -> np.ndarray:
        """The R_j, (K, d, d)."""
        return self._evaluator.matrices()

    def transform(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """Map rows to u, as the last layer sees them: the space in which centres and factors live.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers, in your own units.
        backend : {"auto", "cython", "numba"}, default="auto"
            Checked as in the other methods, but not used.
        n_threads : int, default=None
            Likewise.

        Returns
        -------
        ndarray of shape (n_samples, d)
            u for each row.

        Examples
        --------
        >>> hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global", input_offset=[5.0]).transform([[7.0]])
        array([[2.]])
        """
        resolve_backend(backend, self.basis), resolve_threads(n_threads)
        rows = inputs.as_rows(X, self.n_features, self.feature_names)
        inputs.require_finite(rows, "X", inputs.column_names(X))
        input_map = ColumnMap.of(self.input_offset, self.input_transform)
        u = np.empty((len(rows), self.centers.shape[1]))
        for chunk in inputs.row_chunks(len(rows), self._row_size):
            u[chunk] = through(self.hidden, input_map.apply(rows[chunk]))
        return u

    def predict(
        self, X: ArrayLike, *, out: np.ndarray | None = None, backend: str = "auto", n_threads: int | None = None
    ) -> np.ndarray:
        """Compute the outputs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers, in your own units.
        out : ndarray of shape (n_samples, m), default=None
            Where to write them: any float array, a memory map included, that does not overlap X.
        backend : {"auto", "cython", "numba"}, default="auto"
            Whose kernels run. "auto" is Cython, but for a `Basis` of your own.
        n_threads : int, default=None
            None uses the cores that this process may use.

        Returns
        -------
        ndarray of shape (n_samples, m)
            f(x) for each row.

        Examples
        --------
        >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
        >>> net.predict([[0.0]])
        array([[2.]])
        """
        if out is None and n_threads is None and backend == "auto" and self._point_engine is not None:
            result = self._point_engine.at_point(X)
            if result is not None:
                return result
        return self._evaluate(Quantity.OUTPUTS, X, backend, n_threads, out)

    def jacobian(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """Compute the exact first derivatives by the features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers, in your own units.
        backend : {"auto", "cython", "numba"}, default="auto"
            Whose kernels run. "auto" is Cython, but for a `Basis` of your own.
        n_threads : int, default=None
            None uses the cores that this process may use.

        Returns
        -------
        ndarray of shape (n_samples, m, n_features)
            df/dx for each row.

        Examples
        --------
        >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
        >>> net.jacobian([[1.0]]).round(3)
        array([[[-1.472]]])
        """
        if n_threads is None and backend == "auto" and self._point_engine is not None:
            result = self._point_engine.at_point(X, True)
            if result is not None:
                return result
        return self._evaluate(Quantity.JACOBIANS, X, backend, n_threads).reshape(-1, self.n_outputs, self.n_features)

    def hessian(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """Compute the exact second derivatives by the features. The basis must be a built-in one.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers, in your own units.
        backend : {"auto", "cython", "numba"}, default="auto"
            Whose kernels run. "auto" is Cython, but for a `Basis` of your own.
        n_threads : int, default=None
            None uses the cores that this process may use.

        Returns
        -------
        ndarray of shape (n_samples, m, n_features, n_features)
            d2f/dx2 for each row.

        Examples
        --------
        >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
        >>> net.hessian([[0.0]])
        array([[[[-4.]]]])
        """
        if isinstance(self.basis, Basis):
            raise ValueError("A Hessian needs the second derivative of the basis, which a hbfast.Basis lacks.")
        n_dims, transform = self.centers.shape[1], self.input_transform
        if self.hidden:
            by_u = self._hessians_through_layers(X, backend, n_threads)
        else:
            by_u = self._evaluate(Quantity.HESSIANS, X, backend, n_threads).reshape(-1, self.n_outputs, n_dims, n_dims)
        if transform.ndim == 2:
            return transform @ by_u @ transform.T
        by_u *= np.outer(transform, transform)
        return by_u

    def squared_distances(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """Compute each row's squared distance from each unit, in that unit's metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers, in your own units.
        backend : {"auto", "cython", "numba"}, default="auto"
            Whose kernels run. "auto" is Cython, but for a `Basis` of your own.
        n_threads : int, default=None
            None uses the cores that this process may use.

        Returns
        -------
        ndarray of shape (n_samples, K)
            q_j(x).

        Examples
        --------
        >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
        >>> net.squared_distances([[3.0]])
        array([[9.]])
        """
        return self._evaluate(Quantity.DISTANCES, X, backend, n_threads)

    def activations(self, X: ArrayLike, *, backend: str = "auto", n_threads: int | None = None) -> np.ndarray:
        """Compute each unit's value at each row, before its weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers, in your own units.
        backend : {"auto", "cython", "numba"}, default="auto"
            Whose kernels run. "auto" is Cython, but for a `Basis` of your own.
        n_threads : int, default=None
            None uses the cores that this process may use.

        Returns
        -------
        ndarray of shape (n_samples, K)
            G(q_j(x)).

        Examples
        --------
        >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
        >>> net.activations([[1.0]]).round(3)
        array([[0.368]])
        """
        return self._evaluate(Quantity.ACTIVATIONS, X, backend, n_threads)

    def loss_and_gradient(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        backend: str = "auto",
        n_threads: int | None = None,
    ) -> tuple[float, Gradient | LayeredGradient]:
        """Compute H = sum_i s_i |y_i - f(x_i)|^2 and its gradient by the parameters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers, in your own units.
        Y : array-like of shape (n_samples, m)
            The targets; for one output, also of shape (n_samples,).
        sample_weight : array-like of shape (n_samples,), default=None
            The s_i. None is 1 for each row.
        backend : {"auto", "cython", "numba"}, default="auto"
            Whose kernels run. "auto" is Cython, but for a `Basis` of your own.
        n_threads : int, default=None
            None uses the cores that this process may use.

        Returns
        -------
        loss : float
            H.
        gradient : named tuple
            `centers`, `factors`, `weights`, `bias` and `linear`, and `hidden` if the network has such layers.
            Each is shaped as the network's own.

        Examples
        --------
        >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
        >>> loss, gradient = net.loss_and_gradient([[0.0]], [5.0])
        >>> float(loss), gradient.weights
        (9.0, array([[-6.]]))
        """
        rows = inputs.as_rows(X, self.n_features, self.feature_names)
        targets = self._by_output(Y, "Y", len(rows))
        weights = None if sample_weight is None else inputs.as_sample_weight(sample_weight, len(rows))
        if weights is not None and len(weights):
            inputs.require_some_weight(weights.max())
        backend = resolve_backend(backend, self.basis)
        with unbound(), _naming_non_finite(self.feature_names or inputs.column_names(X), rows):
            loss, gradient = self._evaluator.loss_and_gradient(
                rows, targets, weights, backend, resolve_threads(n_threads)
            )
        return loss, gradient.as_gradient()

    def vjp(
        self, X: ArrayLike, cotangent: ArrayLike, *, backend: str = "auto", n_threads: int | None = None
    ) -> tuple[Gradient | LayeredGradient, np.ndarray]:
        """Compute the vector-Jacobian product: the gradient of sum(cotangent * f(X)) by the parameters and by X.

        With the gradient of your own loss by the outputs as the cotangent, these are the gradients of that loss.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers, in your own units.
        cotangent : array-like of shape (n_samples, m)
            A factor for each output at each row; for one output, also of shape (n_samples,).
        backend : {"auto", "cython", "numba"}, default="auto"
            Whose kernels run. "auto" is Cython, but for a `Basis` of your own.
        n_threads : int, default=None
            None uses the cores that this process may use.

        Returns
        -------
        gradient : named tuple
            `centers`, `factors`, `weights`, `bias` and `linear`, and `hidden` if the network has such layers.
            Each is shaped as the network's own.
        by_x : ndarray of shape (n_samples, n_features)
            The gradient by each entry of X.

        Examples
        --------
        >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
        >>> gradient, by_x = net.vjp([[1.0]], [10.0])
        >>> gradient.bias, by_x.round(2)
        (array([10.]), array([[-14.72]]))
        """
        rows = inputs.as_rows(X, self.n_features, self.feature_names)
        cotangents, backend = self._by_output(cotangent, "cotangent", len(rows)), resolve_backend(backend, self.basis)
        with unbound(), _naming_non_finite(self.feature_names or inputs.column_names(X), rows):
            gradient, by_x = self._evaluator.vjp(rows, cotangents, backend, resolve_threads(n_threads))
        return gradient.as_gradient(), by_x

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the network to one `.npz` file.

        Parameters
        ----------
        path : str or path-like
            Used exactly as given. An existing file is replaced only once the new one is whole.

        Examples
        --------
        >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
        >>> net.save("network.npz")
        """
        file.write_model(path, *self._contents())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Network":
        """Read the network of any saved model, without importing scikit-learn.

        Parameters
        ----------
        path : str or path-like
            A file from an estimator's or a network's `save`, or from `hbfast fit`.

        Returns
        -------
        Network
            As it was saved.

        Examples
        --------
        >>> hbfast.RBFRegressor(8).fit(X, y).save("model.npz")
        >>> hbfast.Network.load("model.npz").n_units
        8
        """
        with file.read_model(path) as (header, arrays):
            return cls._from_contents(header, arrays)

    def _contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        require_built_in(self.basis, "saved")
        settings = {name: getattr(self, name) for name in SETTINGS}
        arrays = {name: getattr(self, name) for name in ARRAYS if getattr(self, name) is not None}
        for number, layer in enumerate(self.hidden):
            settings.setdefault("hidden", []).append({"n_groups": layer.n_groups, "limit": layer.limit})
            arrays |= {f"hidden_factors_{number}": layer.factors, f"hidden_shifts_{number}": layer.shifts}
        return {"network": settings | {"dtype": self.dtype.name}}, arrays

    @classmethod
    def _from_contents(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Network":
        require_known("a setting", header["network"], (*SETTINGS, "hidden"))
        require_known("a basis", [header["network"]["basis"]], BASES)
        given: dict[str, Any] = {name: arrays[name] for name in ARRAYS if name in arrays or name not in OPTIONAL}
        given["hidden"], defaults = [], {"centers_are_rows": False}
        for number, settings in enumerate(header["network"].get("hidden", ())):
            require_known("a setting of a layer", settings, Layer._fields)
            given["hidden"].append(
                Layer(arrays[f"hidden_factors_{number}"], arrays[f"hidden_shifts_{number}"], **settings)
            )
        return cls(**given, **{name: (defaults | header["network"])[name] for name in SETTINGS})

    @property
    def _row_size(self) -> int:
        """The most numbers that a row comes to on its way to u."""
        return max([self.n_features, *(layer.shifts.size for layer in self.hidden)])

    def _hessians_through_layers(self, X: ArrayLike, backend: str, n_threads: int | None) -> np.ndarray:
        """By the transformed features."""
        rows = inputs.as_rows(X, self.n_features, self.feature_names)
        inputs.require_finite(rows, "X", self.feature_names or inputs.column_names(X))
        last = Network(**{name: getattr(self, name) for name in (*Gradient._fields, "metric", "basis", "dtype")})

        def derivatives(u: np.ndarray) -> list[np.ndarray]:
            return [by_u(u, backend=backend, n_threads=n_threads) for by_u in (last.jacobian, last.hessian)]

        input_map, n_inputs = ColumnMap.of(self.input_offset, self.input_transform), self.n_components
        found = np.empty((len(rows), self.n_outputs, n_inputs, n_inputs))
        size = self.n_outputs * (len(self.hidden) * self._row_size * n_inputs + last.n_features**2)
        for chunk in inputs.row_chunks(len(rows), 4 * size, least=1):
            found[chunk] = hessians_through(self.hidden, input_map.apply(rows[chunk]), derivatives)
        return found

    def _by_output(self, values: ArrayLike, name: str, n_rows: int) -> np.ndarray:
        table = inputs.as_numbers(values, name)
        if table.ndim == 1 and self.n_outputs == 1:
            table = table[:, None]
        if table.shape != (n_rows, self.n_outputs):
            raise ValueError(f"{name} must have shape {(n_rows, self.n_outputs)}, not {np.shape(values)}.")
        inputs.require_finite(table, name)
        return table

    def _evaluate(
        self, quantity: Quantity, X: ArrayLike, backend: str, n_threads: int | None, out: np.ndarray | None = None
    ) -> np.ndarray:
        rows = inputs.as_rows(X, self.n_features, self.feature_names)
        if out is not None:
            inputs.check_out(out, (len(rows), self.n_outputs), rows)
        backend = resolve_backend(backend, self.basis)
        with unbound(), _naming_non_finite(self.feature_names or inputs.column_names(X), rows):
            return self._evaluator.evaluate(quantity, rows, backend, resolve_threads(n_threads), out)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Network is immutable. Build a new one to change {name}.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*ARRAYS, *SETTINGS, "hidden")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Network.__init__(self, **state)

    def __repr__(self) -> str:
        sizes = [
            counted(self.n_features, "feature"),
            *([counted(self.n_components, "component")] if self.n_components < self.n_features else []),
            *(counted(len(layer.factors), "hidden unit") for layer in self.hidden),
            counted(self.n_units, f"{self.metric} unit"),
            counted(self.n_outputs, "output"),
        ]
        return f"<Network: {' -> '.join(sizes)}, basis {self.basis!r}, {self.dtype}>"


@contextmanager
def _naming_non_finite(feature_names: Sequence[str] | None, X: np.ndarray) -> Iterator[None]:
    """The kernels notice NaN as they read, which saves a pass; only then is it looked for."""
    try:
        yield
    except NonFiniteInput:
        inputs.require_finite(X, "X", feature_names)
        raise
