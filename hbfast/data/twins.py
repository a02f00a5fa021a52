"""Rows that nearly coincide, and are to count as one."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.dataset import Batch


def merged(rows: Batch, u: np.ndarray) -> Batch:
    """One row for each place in `u`, at the mean features and targets of its twins, and with their summed weight."""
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
    if u.shape[1] > tuning.TWIN_DIMS:
        u = u @ np.random.default_rng(0).normal(size=(u.shape[1], tuning.TWIN_DIMS))
    u = (u / (np.median(np.abs(u - np.median(u, axis=0)).max(axis=1)) or 1.0)).clip(-1e100, 1e100)
    distances, near = KDTree(u).query(u, min(len(u), tuning.MAX_TWINS + 1))
    # One wild row makes all the others look like twins, so most of the rows cannot be.
    ratios = (distances[:, :-1] / distances[:, 1:].clip(min=1e-300))[:, : len(u) // 2 + 1]
    ratios[:, 0] = 1
    on_a_line = np.count_nonzero(np.ptp(u, axis=0)) == 1
    few, crowded = np.arange(ratios.shape[1]) < tuning.FEW_TWINS, ratios < tuning.CROWD_RATIO
    jumps = crowded | few & (ratios < (tuning.LINE_TWIN_RATIO if on_a_line else tuning.TWIN_RATIO))
    if jumps.any(axis=1).mean() > tuning.TWIN_HABIT:
        jumps = crowded | few & (ratios < tuning.HABITUAL_TWIN_RATIO)
    rows, ranks = np.nonzero(np.arange(near.shape[1]) <= jumps.argmax(axis=1)[:, None])
    links = coo_array((np.ones(len(rows)), (rows, near[rows, ranks])), (len(u), len(u)))
    return connected_components(links, directed=False)[1][copies]
