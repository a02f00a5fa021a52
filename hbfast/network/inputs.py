"""Checking callers' arrays and reading them in chunks. No array is copied or converted whole."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hbfast.kernels.driver import is_table

CHUNK_BYTES = 1 << 24


def require_numbers(values: Any, name: str) -> None:
    """Refuse what a conversion to floats would misread, or fail on without saying where."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop or impute missing values first.")
    if hasattr(values, "get_columns") and any(kind.is_temporal() for kind in values.dtypes):
        raise ValueError(f"{name} holds dates or times, which are not numbers. Encode them or drop them.")
    for label, column in values.items() if hasattr(values, "columns") and hasattr(values, "iloc") else ():
        try:
            if column.dtype.kind in "mM":
                raise ValueError("it holds dates or times")
            if column.dtype.kind == "O":
                column.astype(float)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{name}'s column {label!r} is not numeric: {error}. Encode it or drop it.") from None


def as_array(values: Any) -> np.ndarray:
    """`np.asarray`, except that it would give the nulls of an Arrow dictionary the value of another row."""
    if hasattr(type(values), "itercolumns") and any(column.null_count for column in values.columns):
        return np.column_stack([as_array(column) for column in values.columns])
    if hasattr(getattr(values, "type", None), "index_type") and values.null_count:
        return np.array(values.to_pylist(), object)
    return np.asarray(values)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """`values` as an array of real numbers, of the type it has."""
    if hasattr(values, "tocsr"):
        raise TypeError(f"{name} is sparse, but dense data is required. Convert it with {name}.toarray().")
    require_numbers(values, name)
    try:
        array = as_array(values)
        if array.dtype.kind in "OUS":
            # A DataFrame knows how to turn its own missing values into NaN.
            array = values.to_numpy(float, na_value=np.nan) if hasattr(values, "iloc") else array.astype(float)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}. Convert it first.")
    return array


def column_names(X: Any, name: str = "X") -> tuple[str, ...] | None:
    """None unless they are text. As in scikit-learn, a mixture is refused, since it would be taken by position."""
    columns = list(X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ()))
    others = [column for column in columns if not isinstance(column, str)]
    if 0 < len(others) < len(columns):
        raise TypeError(
            f"{name} has column names that are text, and others that are not, such as {others[0]!r}. "
            f"Make them all text, with {name}.columns = {name}.columns.astype(str)."
        )
    return tuple(columns) if columns and not others else None


def as_rows(X: Any, n_features: int, feature_names: Sequence[str] | None = None) -> np.ndarray:
    """The rows at which to evaluate a network."""
    given = column_names(X)
    if given and feature_names and given != tuple(feature_names):
        raise ValueError(f"X has the columns {list(given)}, but must have {list(feature_names)}, in that order.")
    rows = as_numbers(X, "X")
    if rows.ndim != 2 or rows.shape[1] != n_features:
        raise ValueError(
            f"X must have shape (n_samples, {n_features}), not {rows.shape}. Pass a single point x as x[None]."
        )
    return rows


def as_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.broadcast_to(weights, n_rows)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), one per row, not {weights.shape}.")
    require_finite(weights, "sample_weight")
    if n_rows and weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}. Weights must be zero or more.")
    return weights


def require_some_weight(largest: float) -> None:
    if largest == 0:
        raise ValueError("sample_weight is all zero. At least one row needs a weight above zero.")


def row_chunks(n_rows: int, n_columns: int, least: int = 64) -> Iterator[slice]:
    """Slices that each span about CHUNK_BYTES of float64."""
    step = max(least, CHUNK_BYTES // (8 * max(1, n_columns)))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def as_table(chunk: np.ndarray) -> np.ndarray:
    """A chunk in a form that the kernels read."""
    return chunk if is_table(chunk) else chunk.astype(np.float64)


def require_finite(array: Any, name: str, names: Sequence[str] | None = None) -> None:
    for start, chunk in _chunks_with_non_finite(array):
        row, column = np.unravel_index(np.isfinite(chunk).argmin(), chunk.shape)
        fault = "NaN" if np.isnan(chunk[row, column]) else "infinity"
        place = f" in column {names[column] if names else int(column)!r}" if array.ndim == 2 else ""
        raise ValueError(f"{name} has {fault}{place} (first at row {start + row}). Drop or impute such values.")


def count_gaps(table: Any, name: str, names: Sequence[str] | None = None) -> np.ndarray:
    """The NaN in each column. Infinity is refused."""
    counts, first_rows = np.zeros(table.shape[1], np.int64), dict[int, int]()
    for start, chunk in _chunks_with_non_finite(table):
        counts += np.isnan(chunk).sum(axis=0)
        infinite = np.isinf(chunk)
        for column in np.flatnonzero(infinite.any(axis=0)).tolist():
            first_rows.setdefault(column, start + int(infinite[:, column].argmax()))
    if places := [f"column {names[at] if names else at!r} (first at row {row})" for at, row in first_rows.items()]:
        raise ValueError(f"{name} has infinity in {', '.join(places[:20])}. Replace it, or mark it missing with NaN.")
    return counts


def has_missing_targets(targets: Any, name: str, is_allowed: bool = True) -> bool:
    """Infinity is refused, and so is NaN unless it is allowed and there are several targets."""
    if is_allowed and targets.ndim == 2 and targets.shape[1] > 1:
        return bool(count_gaps(targets, name).any())
    require_finite(targets, name)
    return False


def as_columns(array: Any) -> Any:
    return array if array.ndim == 2 else array.reshape(len(array), 1)


def _chunks_with_non_finite(array: Any) -> Iterator[tuple[int, np.ndarray]]:
    if array.dtype.kind == "f":
        table = as_columns(array)
        for rows in row_chunks(*table.shape):
            if not np.isfinite(chunk := as_table(table[rows])).all():
                yield rows.start, chunk


def check_out(out: Any, shape: tuple[int, ...], rows: np.ndarray) -> None:
    if not isinstance(out, np.ndarray) or out.dtype.kind != "f" or not out.flags.writeable:
        raise ValueError("out must be a writeable NumPy array of floats.")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}.")
    require_apart(out, rows)


def require_apart(out: np.ndarray, rows: np.ndarray) -> None:
    if isinstance(rows, np.ndarray) and np.may_share_memory(out, rows) and np.shares_memory(out, rows):
        raise ValueError("out must not share memory with X.")
