"""Rows that coincide, or nearly: telling copies from replicates, and merging them."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.network.inputs import row_chunks

OUTCOMES_PER_PLACE = 1.5  # on average, where rows in one place are observations of their own
TWIN_RATIO = 1e-3  # of the distance to other rows; by chance in a plane, about one row in 1e6
FEW_TWINS, CROWD_RATIO = 3, 1e-5  # more in one place may be a borehole or a fine patch, and must be far closer
MAX_TWINS, TWIN_DIMS = 32, 6  # in one place; and the dimensions to which a search for them projects


def fingerprints(table: np.ndarray) -> np.ndarray:
    """64 well-mixed bits for each row, the same for its copies."""
    found, shift = np.empty(len(table), np.uint64), np.uint64(32)
    factors = np.random.default_rng(0).integers(1 << 64, size=table.shape[1], dtype=np.uint64) | np.uint64(1)
    for rows in row_chunks(len(table), 8 * table.shape[1]):
        bits = np.add(table[rows], 0.0, dtype=np.float64).view(np.uint64)  # and -0.0 becomes 0.0
        bits = (bits ^ bits >> shift) * factors
        found[rows] = (bits ^ bits >> shift) @ factors
    return found


def count_distinct(rows: Batch) -> tuple[int, int]:
    """The places that the rows are in, and the rows that differ in place or target."""
    places = fingerprints(rows.X)
    if (n_places := len(np.unique(places))) == len(places):
        return n_places, n_places
    return n_places, len(np.unique(places * np.uint64(3) + fingerprints(rows.Y)))


def are_replicates(rows: Batch) -> bool:
    """Whether rows in one place are observations of their own, and no mere copies. New rows will lie there too."""
    n_places, n_distinct = count_distinct(rows)
    if n_distinct >= OUTCOMES_PER_PLACE * n_places:
        return True
    if len(rows.X) < tuning.REPEATS_PER_PLACE * n_places:
        return False
    # No new row would hit a scattered point again, but on a lattice it must.
    on_levels = (len(np.unique(column)) <= n_places / 2 or _is_even(column) for column in rows.X.T)
    return n_places < tuning.MIN_BLOCKS or all(on_levels)


def _is_even(column: np.ndarray) -> bool:
    """Whether its distinct values are whole steps apart."""
    steps = np.diff(np.unique(column).astype(np.float64))
    return bool(len(steps) == 0 or np.allclose(steps / steps.min(), np.round(steps / steps.min()), rtol=0, atol=0.01))


def merged(rows: Batch, u: np.ndarray) -> Batch:
    """One row for each place in `u`, with the mean features and targets of the rows there and their summed weight."""
    groups = places(u)
    firsts, weights = np.unique(groups, return_index=True)[1], rows.masses
    masses = np.bincount(groups, weights)
    # Weights that have underflowed are all alike.
    shares = (weights + 1e-300) / np.bincount(groups, weights + 1e-300)[groups]
    means = coo_array((shares, (groups, np.arange(len(u))))).tocsr()
    # As offsets from the first, so that a row without twins keeps every bit.
    X, Y = (part[firsts] + means @ (part.astype(np.float64) - part[firsts][groups]) for part in rows[:2])
    jacobians = None
    if rows.jacobians is not None:
        with np.errstate(invalid="ignore"):
            jacobians = means @ np.nan_to_num(rows.jacobians) / (means @ np.isfinite(rows.jacobians))
    return Batch(X, Y, masses.clip(min=1e-30), jacobians).take(np.argsort(firsts))


def places(u: np.ndarray) -> np.ndarray:
    """A number for each row, shared by rows that are far nearer to each other than to any other.

    No fixed distance would do: a graded mesh has distinct points that are closer than another table's copies.
    """
    u, copies = np.unique(u, axis=0, return_inverse=True)
    if len(u) < 3:
        return copies
    if u.shape[1] > TWIN_DIMS:
        u = u @ np.random.default_rng(0).normal(size=(u.shape[1], TWIN_DIMS))
    u = (u / (np.median(np.abs(u - np.median(u, axis=0)).max(axis=1)) or 1.0)).clip(-1e100, 1e100)
    distances, near = KDTree(u).query(u, min(len(u), MAX_TWINS + 1))
    # One wild row makes all the others look like twins, so most of the rows cannot be.
    ratios = (distances[:, :-1] / distances[:, 1:].clip(min=1e-300))[:, : len(u) // 2 + 1]
    ratios[:, 0] = 1
    jumps = ratios < np.where(np.arange(ratios.shape[1]) < FEW_TWINS, TWIN_RATIO, CROWD_RATIO)
    rows, ranks = np.nonzero(np.arange(near.shape[1]) <= jumps.argmax(axis=1)[:, None])
    links = coo_array((np.ones(len(rows)), (rows, near[rows, ranks])), (len(u), len(u)))
    return connected_components(links, directed=False)[1][copies]
