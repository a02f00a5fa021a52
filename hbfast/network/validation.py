"""Checks on what a `Network` is built from."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from hbfast.kernels.layout import ColumnMap
from hbfast.network.inputs import as_numbers
from hbfast.network.layers import Layer
from hbfast.network.metrics import Metric
from hbfast.network.parameters import Parameters

# Kernels clamp coordinates at 1e15 (float32) or 1e100; within this range of sizes that changes no result.
SAFE_SIZE = {"float32": 1e11, "float64": 1e90}


def frozen(values: Any, name: str, shape: tuple[int | str, ...]) -> np.ndarray:
    """A finite float64 copy that cannot be made writeable. A letter in `shape` is any size but zero."""
    array = as_numbers(values, name)
    if array.ndim != len(shape) or not all(
        size > 0 if isinstance(wanted, str) else size == wanted for size, wanted in zip(array.shape, shape, strict=True)
    ):
        raise ValueError(f"{name} must have shape ({', '.join(map(str, shape))}), not {array.shape}.")
    array = np.frombuffer(array.astype(np.float64).tobytes()).reshape(array.shape)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has NaN or infinity.")
    return array


def checked_arrays(
    metric: Metric,
    centers: Any,
    factors: Any,
    weights: Any,
    bias: Any,
    linear: Any,
    offset: Any,
    transform: Any,
    hidden: Any,
) -> tuple[Parameters, ColumnMap]:
    centers = frozen(centers, "centers", ("K", "d"))
    n_units, n_dims = centers.shape
    wanted = (n_units, "1 + rank", n_dims) if metric.has_rank else metric.factor_shape(n_units, n_dims)
    factors = frozen(factors, f"factors for metric={metric.name!r}", wanted)
    if metric.triangular and np.triu(factors, 1).any():
        raise ValueError(
            f"factors for metric={metric.name!r} must be lower triangular. "
            "For any other W, pass W.T @ W to Network.from_metric_matrices."
        )
    weights = as_numbers(weights, "weights")
    weights = frozen(weights[:, None] if weights.ndim == 1 else weights, "weights", (n_units, "m"))
    n_outputs = weights.shape[1]
    bias = frozen(np.zeros(n_outputs) if bias is None else np.atleast_1d(bias), "bias", (n_outputs,))
    linear = None if linear is None else frozen(linear, "linear", (n_dims, n_outputs))
    layers = checked_layers(hidden, n_dims)
    n_dims = layers[0].n_groups * layers[0].shape.n_inputs if layers else n_dims
    transform = np.ones(n_dims) if transform is None else as_numbers(transform, "input_transform")
    transform = frozen(transform, "input_transform", ("n_features", n_dims) if transform.ndim == 2 else (n_dims,))
    offset = frozen(np.zeros(len(transform)) if offset is None else offset, "input_offset", (len(transform),))
    return Parameters(centers, factors, weights, bias, linear, layers), ColumnMap.of(offset, transform)


def checked_layers(hidden: Any, n_values: int) -> tuple[Layer, ...]:
    """From the top down, since each must have a unit for each of the `n_values` that the layer above it takes."""
    if not isinstance(hidden, list | tuple) or not all(
        isinstance(each, list | tuple) and 2 <= len(each) <= len(Layer._fields) for each in hidden
    ):
        raise ValueError("hidden must be a sequence with (factors, shifts) for each layer.")
    layers: list[Layer] = []
    for number in reversed(range(len(hidden))):
        factors, shifts, n_groups, limit = Layer(*hidden[number])
        factors = frozen(factors, f"hidden[{number}].factors", (n_values, "rank", "n_inputs"))
        shifts = frozen(shifts, f"hidden[{number}].shifts", factors.shape[:2])
        if not isinstance(n_groups, int | np.integer) or n_groups < 1 or n_values % n_groups:
            raise ValueError(f"hidden[{number}].n_groups must divide its {n_values} units, and {n_groups!r} does not.")
        if limit is not None and not (
            isinstance(limit, Real) and 1 / SAFE_SIZE["float64"] < limit < SAFE_SIZE["float64"]
        ):
            raise ValueError(f"hidden[{number}].limit must be None or a number above 0, not {limit!r}.")
        layers.insert(0, Layer(factors, shifts, int(n_groups), limit and float(limit)))
        n_values = int(n_groups) * factors.shape[2]
    return tuple(layers)


def checked_dtype(dtype: Any) -> np.dtype:
    if not any(choice == dtype for choice in map(np.dtype, SAFE_SIZE) if isinstance(dtype, str | type | np.dtype)):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    return np.dtype(dtype)


def checked_names(names: Sequence[str] | None, n_features: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    if isinstance(names, str) or len(names) != n_features or not all(isinstance(name, str) for name in names):
        raise ValueError(f"feature_names must be {n_features} strings, one per feature.")
    return tuple(map(str, names))


def checked_ranges(ranges: Any, n_features: int) -> np.ndarray | None:
    if ranges is None:
        return None
    ranges = frozen(ranges, "input_ranges", (n_features, 2))
    if (ranges[:, 0] > ranges[:, 1]).any():
        raise ValueError("input_ranges must have each feature's least value first, and then its greatest.")
    return ranges


def check_range(centred: Parameters, dtype: np.dtype) -> None:
    safe = SAFE_SIZE[dtype.name]
    for name, values, lowest, highest in (
        ("centers", centred.centers, 0, safe),
        ("factors", centred.factors, 1 / safe, safe),
        ("weights", centred.weights, safe**-2.5, safe**2.5),
        *(("hidden layers' factors and shifts", layer.matrix(), 0, safe) for layer in centred.layers),
        *(("limits", np.array(layer.limit), 1 / safe, safe) for layer in centred.layers if layer.limit),
    ):
        size = np.abs(values).max()
        if size and not lowest <= size <= highest:
            raise ValueError(
                f"{name} of size {size:.0e} are beyond what {dtype} kernels hold ({lowest:.0e} to {highest:.0e}). "
                "Rescale the data, with input_transform for features, or use dtype=float64."
            )
