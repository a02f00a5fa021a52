"""Labels of classes and of groups: finding them, numbering rows by them, and weighting classes."""

from typing import Any

import numpy as np

from hbfast.data.dataset import Derived
from hbfast.data.tables.spelling import text_of
from hbfast.network.inputs import as_array, row_chunks
from hbfast.runtime.ranks import Ranks

MAX_SPARSE_CLASSES = 30  # with more, and under two rows to each, they are identifiers


def as_labels(given: Any, name: str) -> np.ndarray:
    """An array of the labels of classes or groups, of which none may be missing."""
    labels = cells = as_array(given)
    if isinstance(given, list | tuple) and labels.dtype.kind in "fSU":
        cells = np.array(given, object)  # NumPy spells NaN out beside text, and rounds integers beyond 2^63
        labels = cells if all(isinstance(cell, int) for cell in cells.flat) else labels
    for rows in row_chunks(len(cells), 8) if cells.ndim else ():
        missing = np.ma.getmaskarray(given[rows]) if np.ma.isMaskedArray(given) else False
        if len(places := np.argwhere(missing | _are_missing(cells[rows]))):
            row = rows.start + places[0, 0]
            raise ValueError(f"{name} has NaN or another missing label at row {row}. Drop that row, or label it.")
    return labels


def count_labels(y: np.ndarray, weights: np.ndarray | None, ranks: Ranks) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels of all ranks in order, and the summed weight of each, which may be zero."""
    labels = y[:0]
    counts: np.ndarray = np.zeros(0)
    with ranks.failing_together():
        for rows in row_chunks(len(y), 8):
            more = np.ones(rows.stop - rows.start) if weights is None else weights[rows]
            labels, counts = _merged([(labels, counts), (y[rows], more)])
    found = [pair for pair in ranks.gather((labels, counts)) if len(pair[0])]
    if len({isinstance(labels[0], str) for labels, _ in found}) > 1:
        raise ValueError("Ranks must agree on the type of the labels, but some have text and some do not.")
    return _merged(found)


def require_classes(n_labels: int, n_rows: int, name: str) -> None:
    if n_labels > max(n_rows / 2, MAX_SPARSE_CLASSES):
        raise ValueError(
            f"{name} has {n_labels:,} different labels in {n_rows:,} rows, as an identifier or an amount would. "
            "Is it the right column? For amounts, use regression."
        )


def counts_by_class(labels: np.ndarray, counts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    by_label, known = dict(zip(labels.tolist(), counts, strict=True)), classes.tolist()
    if strangers := [label for label, count in by_label.items() if count > 0 and label not in known]:
        raise ValueError(f"y has the labels {strangers}, which are not among the classes {known}.")
    return np.array([by_label.get(label, 0.0) for label in known])


def class_factors(class_weight: dict[Any, float] | str, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """What multiplies the weight of each class's rows."""
    if isinstance(class_weight, str):
        shares = np.count_nonzero(counts) * counts / (counts.sum() or 1.0)
        return np.divide(1, shares, out=np.ones(len(classes)), where=shares > 0)
    factors = np.array([class_weight.get(label, 1.0) for label in classes.tolist()], float)
    strangers = [label for label in class_weight if label not in classes.tolist()]
    if strangers and len(class_weight) - len(strangers) < len(classes):
        raise ValueError(f"class_weight names {strangers}, which are not among the classes {classes.tolist()}.")
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError(f"class_weight must be finite and zero or more, not {class_weight}.")
    return factors


def numbered(y: np.ndarray, classes: np.ndarray) -> Derived:
    """One column of class numbers."""
    return Derived(lambda labels: _numbers(labels, classes).astype(np.float32)[:, None], (y,))


def weighted(y: np.ndarray, weights: np.ndarray | None, classes: np.ndarray, factors: np.ndarray) -> Derived:
    given = np.broadcast_to(1.0, len(y)) if weights is None else weights
    return Derived(lambda labels, weights: factors[_numbers(labels, classes)] * weights, (y, given))


def as_groups(groups: Any, n_rows: int) -> np.ndarray:
    labels = as_labels(groups, "groups")
    if labels.shape != (n_rows,):
        raise ValueError(f"groups must have shape ({n_rows},), one label for each row, not {labels.shape}.")
    return labels.astype(str) if labels.dtype.hasobject else labels


def numbered_groups(labels: np.ndarray, ranks: Ranks) -> Derived:
    known = count_labels(labels, None, ranks)[0]
    if len(known) < 2:
        raise ValueError("All rows are in one group, so none can be held out. Give two groups or more, or none.")
    return Derived(lambda some: _numbers(some, known), (labels,))


def _are_missing(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "OT":
        return labels != labels
    found = [not (isinstance(label, str | bytes) or text_of(label)) for label in labels.ravel().tolist()]
    return np.reshape(found, labels.shape)


def _numbers(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    # Only rows of zero weight can have a label that is not a class.
    return np.searchsorted(classes, labels).clip(max=len(classes) - 1)


def _merged(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    labels, counts = map(np.concatenate, zip(*parts, strict=True))
    try:
        labels, numbers = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"y mixes types of label: {error}.") from None
    return labels, np.bincount(numbers, counts.astype(np.float64))
