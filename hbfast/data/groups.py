"""Which rows give each other away, and so must be held out together if held-out rows are to stand for new points."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.dataset import Batch

GOLDEN_RATIO = (1 + 5**0.5) / 2


class Grouping(NamedTuple):
    """A number for each row, from 0 up, that it shares with the rest of its group."""

    numbers: np.ndarray
    in_lines: np.ndarray  # whether that group is a whole line, in data whose other rows are held out singly

    @classmethod
    def by(cls, labels: np.ndarray) -> "Grouping":
        return cls(_numbered(labels), np.zeros(len(labels), bool))

    @property
    def n_groups(self) -> int:
        return int(self.numbers.max()) + 1

    def turns(self, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each row a number in [0, 1), such that any span of them holds whole groups, and targets of all sizes."""
        firsts, turns = np.unique(self.numbers, return_index=True)[1], np.empty(self.n_groups)
        for kind in (True, False):
            groups = rng.permutation(np.flatnonzero(self.in_lines[firsts] == kind))
            groups = groups[np.argsort(targets[firsts[groups], 0], kind="stable")]
            spread = np.argsort((rng.random() + GOLDEN_RATIO * np.arange(len(groups))) % 1)
            turns[groups[spread]] = np.arange(len(groups)) / max(len(groups), 1)
        return turns[self.numbers]


def fingerprints(table: np.ndarray) -> np.ndarray:
    """64 well-mixed bits for each row, the same for its copies."""
    mixed = np.zeros(len(table), np.uint64)
    for column in table.T:
        mixed ^= (column.astype(np.float64) + 0.0).view(np.uint64)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed


def count_distinct(rows: Batch) -> tuple[int, int]:
    """The places that the rows are in, and the rows that differ in place or target."""
    places = fingerprints(rows.X)
    if (n_places := len(np.unique(places))) == len(places):
        return n_places, n_places
    return n_places, len(np.unique(places * np.uint64(3) + fingerprints(rows.Y)))


def are_replicates(rows: Batch) -> bool:
    """Whether rows in one place are observations of their own, and no mere copies. New rows will lie there too."""
    n_places, n_distinct = count_distinct(rows)
    if n_distinct >= tuning.OUTCOMES_PER_PLACE * n_places:
        return True
    if len(rows.X) < tuning.REPEATS_PER_PLACE * n_places:
        return False
    # No new row would hit a scattered point again, but on a lattice it must.
    on_levels = (len(np.unique(column)) <= n_places / 2 or _is_even(column) for column in rows.X.T)
    return n_places < tuning.MIN_BLOCKS or all(on_levels)


def grouping_of(rows: Batch, u: np.ndarray, are_classes: bool, rng: np.random.Generator) -> Grouping:
    """Copies and small clusters are groups. So are half of any lines or large clusters, since new points may lie
    within those as well as between them. `u` is the rows' scaled features."""
    _, firsts, places = np.unique(fingerprints(rows.X), return_index=True, return_inverse=True)
    singles = np.arange(len(u))
    # A weighted row may hold all the like outcomes of its place, and then the others there would mislead.
    is_tally = rows.weights is not None and count_distinct(rows)[1] == len(u) and len(firsts) >= tuning.MIN_LINES
    if are_replicates(rows) and not is_tally:
        numbers, lines = singles, places if len(firsts) >= tuning.MIN_LINES else None
    elif len(firsts) < tuning.MIN_BLOCKS:
        numbers, lines = places, None
    else:
        numbers, lines = _clusters_and_lines(u[firsts], None if are_classes else rows.Y[firsts], rng)
        numbers, lines = numbers[places], None if lines is None else lines[places]
    whole = np.zeros(len(u), bool) if lines is None else (rng.permutation(lines.max() + 1) % 2 == 0)[lines]
    numbers = _numbered(numbers if lines is None else np.where(whole, -1 - lines, numbers))
    if are_classes:  # a class that is held out whole could not be learned
        labels = rows.Y[:, 0].astype(np.intp)
        together = _numbered(numbers * (labels.max() + 1) + labels)
        is_most = 2 * np.bincount(together)[together] > np.bincount(labels)[labels]
        kept = np.bincount(numbers, is_most)[numbers] == 0
        numbers, whole = _numbered(np.where(kept, numbers, -1 - singles)), whole & kept
    return Grouping(numbers, whole)


def _clusters_and_lines(
    u: np.ndarray, amounts: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Of distinct points. A cluster with just one value of the `amounts` is near copies, however large."""
    points, between = _with_points_between(u.clip(-tuning.WILD_FEATURE, tuning.WILD_FEATURE), rng)
    linked, gap = _linked(points, between, rng)
    sizes = np.bincount(linked)
    middles = np.stack([np.bincount(linked, column) / sizes for column in points.T], axis=1)
    radii = np.sqrt(np.bincount(linked, ((points - middles[linked]) ** 2).sum(axis=1)) / sizes)
    is_full, too_large = sizes > tuning.MAX_CLUSTER_ROWS, sizes > len(points) / tuning.MIN_LINES
    if amounts is not None:
        firsts = np.unique(linked, return_index=True)[1]
        is_full &= np.bincount(linked, (amounts != amounts[firsts][linked]).any(axis=1)) > 0
    extended = (is_full | too_large | (radii > tuning.CLUSTER_RADIUS * gap))[linked]
    alone = len(sizes) + np.arange(len(points))
    if extended.mean() < 0.5:
        return np.where(too_large[linked], alone, linked), None
    pieces = KDTree(points[rng.choice(len(points), tuning.MIN_BLOCKS, replace=False)]).query(points)[1]
    return np.where(extended, alone, linked), _numbered(linked * tuning.MIN_BLOCKS + pieces * too_large[linked])


def _is_even(column: np.ndarray) -> bool:
    """Whether its distinct values are whole steps apart."""
    steps = np.diff(np.unique(column).astype(np.float64))
    return bool(len(steps) == 0 or np.allclose(steps / steps.min(), np.round(steps / steps.min()), rtol=0, atol=0.01))


def _with_points_between(u: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and points such as may be asked for, in few enough dimensions for a tree."""
    one, other = u[rng.integers(len(u), size=(2, tuning.NEW_POINTS))]
    is_flag = ((u == u.min(axis=0)) | (u == u.max(axis=0))).all(axis=0)
    between = one + rng.random((len(one), 1)) * (other - one) * ~is_flag
    if u.shape[1] <= tuning.LINKING_DIMS:
        return u, between
    axes = np.linalg.qr(rng.normal(size=(u.shape[1], tuning.LINKING_DIMS))).Q
    return u @ axes, between @ axes


def _linked(points: np.ndarray, between: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Numbers shared by points that are joined by steps shorter than new points' distances from any, and the
    size of those distances. Among evenly scattered points there are no more such steps than chance makes."""
    tree, alone = KDTree(points, balanced_tree=False), np.arange(len(points))
    from_new = tree.query(between)[0]
    from_own = tree.query(points[rng.integers(len(points), size=len(between))], 2)[0][:, 1]
    gap = float(np.quantile(from_new, tuning.GAP_QUANTILE))
    for reach, excess in tuning.LINKS:
        if np.mean(from_own < reach * gap) - np.mean(from_new < reach * gap) > excess:
            near = tree.query(points, 1 + tuning.LINKS_PER_ROW, distance_upper_bound=reach * gap)[1]
            rows, ranks = np.nonzero(near < len(points))
            links = coo_array((np.ones(len(rows)), (rows, near[rows, ranks])), (len(points), len(points)))
            return connected_components(links, directed=False)[1], gap
    return alone, gap


def _numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]
