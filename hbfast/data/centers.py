"""Placing centres among the rows."""

import numpy as np
from scipy.spatial import KDTree

from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.evaluation import Evaluator
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters

LLOYD_ITERATIONS = 15  # later ones barely change a fit
POOLED_ROWS = 3  # with two, each of them could read the other off their mean


def distinct_rows(u: np.ndarray) -> np.ndarray:
    """The number of each distinct row's first copy, ascending."""
    as_bytes = np.ascontiguousarray(u + 0.0).view(f"V{u.itemsize * u.shape[1]}")
    return np.sort(np.unique(as_bytes, return_index=True)[1])


def random_centers(u: np.ndarray, n_units: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct rows at random; once they run out, points scattered around them."""
    drawn = u[rng.permutation(len(u))]
    centers = drawn[distinct_rows(drawn[: 2 * n_units])]
    if len(centers) < n_units:
        centers = drawn[distinct_rows(drawn)]
    if len(centers) < n_units:
        around = rng.integers(len(centers), size=n_units - len(centers))
        jitter = spacing(centers)[around, None] * rng.normal(size=(len(around), u.shape[1])) / np.sqrt(u.shape[1])
        centers = np.vstack([centers, centers[around] + jitter])
    return centers[:n_units]


def k_means(
    u: np.ndarray, weights: np.ndarray | None, n_units: int, rng: np.random.Generator, n_threads: int
) -> np.ndarray:
    """Lloyd's algorithm on hbfast's own kernels, which unlike scikit-learn's survive a fork."""
    centers = random_centers(u, n_units, rng)
    weights = np.ones(len(u)) if weights is None else weights
    weighted_columns, nearest = weights * u.T, np.empty(0)
    for _ in range(LLOYD_ITERATIONS):
        earlier, nearest = nearest, nearest_centers(u, centers, n_threads)
        if np.array_equal(earlier, nearest):
            break
        masses = np.bincount(nearest, weights, n_units)
        sums = np.transpose([np.bincount(nearest, column, n_units) for column in weighted_columns])
        np.divide(sums, masses[:, None], out=centers, where=masses[:, None] > 0)
    return centers


def pooled(centers: np.ndarray, u: np.ndarray) -> np.ndarray:
    """k-means centres, where each that stands for too few distinct rows has moved to the mean of the nearest ones."""
    u = u[distinct_rows(u)]
    is_bare = np.bincount(nearest_centers(u, centers, 1), minlength=len(centers)) < POOLED_ROWS
    nearest = KDTree(u).query(centers[is_bare], list(range(1, min(POOLED_ROWS, len(u)) + 1)))[1]
    centers = centers.copy()
    centers[is_bare] = u[nearest].mean(axis=1)
    return centers


def nearest_centers(u: np.ndarray, centers: np.ndarray, n_threads: int) -> np.ndarray:
    # A size at which float32 holds the squares, whatever the units.
    size = float(np.median(np.abs(centers - centers[0]).max(axis=1))) or 1.0
    to_unit_size = ColumnMap.of(np.zeros(u.shape[1]), np.full(u.shape[1], 1 / size))
    units = Parameters.at((centers / size).clip(-1e15, 1e15))
    evaluator = Evaluator(units, METRICS["global"], "gaussian", "float32", to_unit_size)
    return evaluator.evaluate(Quantity.NEAREST, u, "cython", n_threads)[:, 0].astype(np.intp)


def spacing(centers: np.ndarray) -> np.ndarray:
    """Each centre's root mean square distance to its two nearest others; never zero."""
    n_neighbours = min(2, len(centers) - 1)
    if n_neighbours == 0:
        return np.full(1, np.sqrt(centers.shape[1]))
    distances = KDTree(centers).query(centers, list(range(2, n_neighbours + 2)))[0]
    spacings = np.sqrt((distances**2).mean(axis=1))
    return np.where(spacings > 0, spacings, np.median(spacings[spacings > 0]) if spacings.any() else 1.0)
