"""Which rows to hold out together, so that held-out rows stand for new points, and where else to look."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hbfast import tuning
from hbfast.data.centers import nearest_centers
from hbfast.data.scaling import principal_axes, tame_rows
from hbfast.kernels.bases import grows, half_height
from hbfast.network.parameters import Parameters
from hbfast.training.plan import RBFPlan


class Groups(NamedTuple):
    """A number for each row."""

    copies: np.ndarray  # shared by rows so near that one gives the other away
    blocks: np.ndarray | None  # shared within cells as wide as the gaps, where rows lie along lines or in clusters


def gap_in(u: np.ndarray) -> float:
    """How far points between the rows are from any. Evenly scattered rows are as far from each other."""
    midpoints = u[np.random.default_rng(0).integers(len(u), size=(2, tuning.GAP_PLACES))].mean(axis=0)
    return float(np.quantile(_nearest(midpoints, u), tuning.GAP_QUANTILE))


def groups_of(u: np.ndarray, rng: np.random.Generator) -> Groups:
    gap = gap_in(u)
    cell = tuning.COPY_RADIUS * gap / np.sqrt(u.shape[1])
    # The grid is shifted, since round numbers would lie on its lines.
    cells = np.floor(u / cell + rng.random(u.shape[1])) if cell > 1e-150 else u + 0.0
    rows = np.ascontiguousarray(cells).view(f"V{8 * u.shape[1]}")[:, 0]
    _, firsts, copies = np.unique(rows, return_index=True, return_inverse=True)
    places = u[firsts]
    if len(u) >= len(places) * tuning.ROWS_PER_PLACE[len(places) >= tuning.MIN_BLOCKS]:
        return Groups(np.arange(len(u)), None)  # new rows will lie in these same places
    n_within = np.median(
        [np.sum(row <= gap) for row in _distances(u[rng.integers(len(u), size=tuning.GAP_PLACES)], places)]
    )
    n_blocks = max(round(len(places) / max(n_within, 1)), tuning.MIN_BLOCKS)
    if n_within < tuning.MIN_BLOCK_ROWS or 2 * n_blocks > len(places):
        return Groups(copies, None)
    cells = nearest_centers(places, places[rng.choice(len(places), n_blocks, replace=False)], 1)
    return Groups(copies, np.unique(cells, return_inverse=True)[1][copies])


def inner_levels(u: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows at some inner values of features that take few. In a table, a row's neighbours along the other axes
    give it away, and say nothing of what lies between the levels of this one."""
    found = []
    for column in u.T:
        _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
        if 3 < len(counts) <= len(u) / tuning.MIN_BLOCK_ROWS:
            found.append([np.flatnonzero(level == each) for each in 1 + rng.permutation(len(counts) - 2)[:2]])
    levels = [rows for turn in zip(*found, strict=True) for rows in turn if len(rows) <= tuning.MAX_LEVEL_ROWS]
    return levels[: np.searchsorted(np.cumsum([len(rows) for rows in levels]), tuning.MAX_LEVEL_ROWS) + 1]


def shortfall(plan: RBFPlan, units: Parameters, u: np.ndarray) -> float:
    """From 0 for units that reach across the gaps, to 1. Others sag there, however well they follow each line."""
    if grows(plan.basis):
        return 0.0
    radius = np.sqrt(half_height(plan.basis)) / np.median(units.factors)
    return float(max(1 - radius / (tuning.GAP_REACH * gap_in(u) + 1e-300), 0))


def probes_among(X: np.ndarray, u: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points that may well be asked for, however few rows are near: between rows, and in their box as far as
    correlations allow. `u` is `X`, scaled."""
    X, u = X[tame := tame_rows(u)], u[tame]
    count, low, high = tuning.N_PROBES // 2, X.min(axis=0), X.max(axis=0)
    variances, directions = principal_axes(u)
    whitener = directions / np.sqrt(variances)
    remoteness = np.linalg.norm((u - u.mean(axis=0)) @ whitener, axis=1)
    outer = rng.choice(np.argsort(remoteness)[-max(2, int(tuning.OUTER_SHARE * len(u))) :], count)
    shares = rng.random((count, 1))
    between = shares * X[outer] + (1 - shares) * X[rng.integers(len(X), size=count)]
    shares = rng.random((count, X.shape[1]))
    offsets = shares * u.max(axis=0) + (1 - shares) * u.min(axis=0) - u.mean(axis=0)
    plausible = np.linalg.norm(offsets @ whitener, axis=1) <= tuning.PROBE_REACH * remoteness.max()
    plausible &= len(variances) == np.count_nonzero(high > low)
    # Beside the rows a true function may well go on rising, and held-out errors speak for that.
    plausible &= _nearest(offsets + u.mean(axis=0), u) > tuning.PROBE_GAPS * gap_in(u)
    return np.vstack([between, (shares * high + (1 - shares) * low)[plausible]])


def _nearest(points: np.ndarray, u: np.ndarray) -> np.ndarray:
    return np.concatenate([cdist(some, u).min(axis=1) for some in np.array_split(points, 8)])


def _distances(points: np.ndarray, u: np.ndarray) -> Iterator[np.ndarray]:
    """From each point in turn, with few in memory at once."""
    return (row for some in np.array_split(points, 8) for row in cdist(some, u))
