"""A sparse matrix as a few dense columns: its commonest ones, and a linear model's scores from all of them.

Time and memory follow the non-zero entries. Each fold of the rows gets the scores of a fit to the other folds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import fingerprints
from hbfast.data.scaling import reciprocal, with_medians
from hbfast.data.tables.columns import Column
from hbfast.runtime.ranks import Ranks

DENSE_SHARE = 0.02  # of its cells filled, from which a matrix is as well made dense
DENSE_COLUMNS, DENSE_CELLS = 1000, 1 << 25  # and so is one within both of these, whose columns can then all interact
OWN_SHARE, MAX_OWN = 0.05, 64  # of the rows, for a column to be an input of its own; and how many may be
MAX_SCORES = 256  # more classes or outputs are projected to so many
PRIOR_ROWS = 30  # from about so many, a column's weight is trusted as much as a common one's
MAX_ITERATIONS, LEAST_GAIN = 100, 1e-3  # of conjugate gradients, and the share of the held-out error that one must gain


@dataclass(frozen=True, eq=False)
class Projection:
    n_columns: int
    filled: np.ndarray  # the columns that had any entry in training, in order
    own: np.ndarray  # the places among those of the commonest
    weights: np.ndarray  # (filled, scores)
    sizes: np.ndarray  # about the root mean square of each that is filled

    @property
    def columns(self) -> tuple[Column, ...]:
        scores = (f"score {number + 1} of all columns, from encode()" for number in range(self.weights.shape[1]))
        return tuple(map(Column, [*(f"x{place}" for place in self.filled[self.own]), *scores]))

    def __call__(self, matrix: csr_array) -> np.ndarray:
        matrix = _only(matrix, self.filled)
        return np.hstack([matrix[:, self.own].toarray(), matrix @ self.weights], dtype=np.float64)

    def by_columns(self, by_dense: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """By the chain rule, on the last axis."""
        found, (by_own, by_scores) = (
            np.zeros((*by_dense.shape[:-1], self.n_columns)),
            np.split(by_dense, [len(self.own)], -1),
        )
        found[..., self.filled] = by_scores @ (self.weights if weights is None else weights).T
        found[..., self.filled[self.own]] += by_own
        return found

    def importances(self, of_dense: np.ndarray) -> np.ndarray:
        """Each score's is shared out by what the columns add to its variance."""
        squares = (self.weights * self.sizes[:, None]).astype(np.float64) ** 2
        return self.by_columns(of_dense, squares / squares.sum(axis=0).clip(min=1e-300))


def is_thin(matrix: csr_array, ranks: Ranks) -> bool:
    """Whether all ranks' rows together are too sparse to be made dense. Missing values need a dense table."""
    n_entries, n_rows, n_gaps = ranks.sum(np.array([matrix.nnz, matrix.shape[0], np.isnan(matrix.data).sum()]))
    n_cells = int(n_rows) * matrix.shape[1]
    is_large = matrix.shape[1] > DENSE_COLUMNS or n_cells > DENSE_CELLS
    return bool(is_large and 0 < n_entries < DENSE_SHARE * n_cells and not n_gaps)


def fit_projection(matrix: csr_array, rows: Dataset, width: int | None) -> tuple[Projection, np.ndarray]:
    """And the dense columns to train on, whose number a plan may set. The `rows` have their own numbers for X."""
    batch, ranks = rows.take(slice(None)), rows.ranks
    numbers = batch.X[:, 0].astype(np.intp)
    filled = np.unique(np.concatenate(ranks.gather(np.unique(matrix[numbers].indices))))
    if not len(filled):
        raise ValueError("X is all zeros in the rows that have any weight, so there is nothing to learn from.")
    X, targets = _only(matrix[numbers], filled), _targets(batch, rows)
    counts = rows.total(np.bincount(X.indices, minlength=len(filled)))
    sizes = rows.total(np.bincount(X.indices, np.abs(X.data), len(filled)).astype(float)) / counts
    n_own = min(np.count_nonzero(counts >= OWN_SHARE * rows.n_rows), MAX_OWN)
    own = np.sort(np.argsort(-counts, kind="stable")[: n_own if width is None else max(width - targets.shape[1], 0)])
    X = csr_array((X.data / sizes[X.indices], X.indices, X.indptr), X.shape, dtype=np.float32)
    weights, scores = _cross_fit(X, targets, batch.masses, _folds(X, rows), rows)
    root_mean_squares = sizes * np.sqrt(counts / rows.n_rows)
    projection = Projection(matrix.shape[1], filled, own, weights / sizes[:, None], root_mean_squares)
    dense = projection(matrix)
    dense[numbers, len(own) :] = scores
    return projection, dense


def _folds(X: csr_array, rows: Dataset) -> np.ndarray:
    """Copies share one, and so does a group. But a row of one entry is just a level, which new rows will repeat."""
    if rows.has_groups:
        return rows.groups_at(slice(None)) % tuning.EFFECT_FOLDS
    marks = np.c_[X @ np.random.default_rng(0).random(X.shape[1]), np.arange(X.shape[0]) * (np.diff(X.indptr) == 1)]
    return (fingerprints(marks) >> 32) % tuning.EFFECT_FOLDS


def _only(matrix: csr_array, columns: np.ndarray) -> csr_array:
    """SciPy's indexing would take time and memory for each of the others."""
    if np.isnan(matrix.data).any():
        raise ValueError("X has NaN, which a model of a sparse matrix cannot take. Replace it with a number.")
    places = np.searchsorted(columns, matrix.indices).clip(max=len(columns) - 1)
    kept = columns[places] == matrix.indices
    starts = np.r_[0, kept.cumsum()][matrix.indptr]
    return csr_array((matrix.data[kept], places[kept], starts), (matrix.shape[0], len(columns)))


def _targets(batch: Batch, rows: Dataset) -> np.ndarray:
    """Centred, and of unit size."""
    width = rows.n_outputs
    if width > MAX_SCORES:
        mix = np.random.default_rng(0).normal(size=(width, MAX_SCORES))
    else:
        mix = np.eye(width)[:, int(rows.has_classes and width == 2) :]
    if rows.has_classes:
        table = mix[batch.Y[:, 0].astype(np.intp)]
    else:  # a wild target would be all the variance
        ends = np.nanquantile(rows.summary.Y.astype(np.float64), [0.001, 0.999], axis=0)
        table = ((with_medians(batch.Y) - ends[0]) * reciprocal(ends[1] - ends[0])).clip(-1, 2) @ mix
    return (table - rows.total(batch.masses @ table) / rows.n_rows).astype(np.float32)


def _cross_fit(
    X: csr_array, targets: np.ndarray, masses: np.ndarray, folds: np.ndarray, rows: Dataset
) -> tuple[np.ndarray, np.ndarray]:
    """The mean weights, and each row's scores by those that have not seen it. Stopping early takes the place of a
    ridge, and the first fold tells when."""
    total, scores, n_iterations = np.zeros((X.shape[1], targets.shape[1])), np.zeros_like(targets), MAX_ITERATIONS
    for fold in range(tuning.EFFECT_FOLDS):
        held_out, least = X[is_out := folds == fold], np.inf
        steps = _conjugate_gradients(X[~is_out], targets[~is_out], masses[~is_out], rows)
        for count, tried in enumerate(islice(steps, n_iterations)):
            if not fold:
                error = rows.total(masses[is_out] @ (held_out @ tried - targets[is_out]) ** 2).sum()
                if error >= (1 - LEAST_GAIN) * least:
                    n_iterations = count
                    break
                least = error
            weights = tried
        total += weights
        scores[is_out] = held_out @ weights
    return total / tuning.EFFECT_FOLDS, scores


def _conjugate_gradients(X: csr_array, targets: np.ndarray, masses: np.ndarray, rows: Dataset) -> Iterator[np.ndarray]:
    """Towards least squares, for each output. Each column is preconditioned as a random effect would be shrunk."""
    masses, transposed = masses.astype(np.float32)[:, None], X.T
    compliances = 1 / (rows.total(transposed.power(2) @ masses) + PRIOR_ROWS)
    residuals, weights = targets.copy(), np.zeros((X.shape[1], targets.shape[1]), np.float32)
    direction, last = 0 * weights, np.ones(targets.shape[1], np.float32)
    while True:
        gradient = rows.total(transposed @ (masses * residuals))
        size = np.sum(compliances * gradient**2, axis=0)
        direction, last = compliances * gradient + size / last * direction, size + 1e-30
        change = X @ direction
        step = size / (rows.total(np.sum(masses * change**2, axis=0)) + 1e-30)
        residuals -= step * change
        yield (weights := weights + step * direction)
