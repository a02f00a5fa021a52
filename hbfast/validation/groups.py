"""Which rows give each other away, and so must be held out together if held-out rows are to stand for new points."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.duplicates import are_replicates, fingerprints

GOLDEN_RATIO = (1 + 5**0.5) / 2
N_PROBES, TREE_DIMS = 512, 8  # points at which distances are measured, and the most dimensions that a tree copes with
LINKS = ((0.5, 0.4), (0.2, 0.05))  # a step, in fill distances, and the share of rows beyond chance that must have one
N_NEIGHBOURS = 8  # enough to follow a line whose rows scatter more widely than they are spaced
CLUSTER_RADIUS = 0.3  # in fill distances; a wider group has a shape of its own to learn
MIN_LINES, ENOUGH_GROUPS = 8, 40  # with fewer lines, to hold one out is to extrapolate; and groups to judge by
ENOUGH_LINES, RIM_ROWS = 3, 64  # to hold out; and rows just around a void, several times what chance would leave
MAX_SURVEY_DIMS = 3  # in so few dimensions, rows in order are a mesh or a survey and not a log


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


def grouping_of(rows: Batch, u: np.ndarray, are_classes: bool, rng: np.random.Generator) -> Grouping:
    """Duplicates, small clusters and blocks of a log are groups. So are half of any lines or large clusters, since new
    points may lie within those as well as between them. `u` is the rows' scaled features."""
    _, firsts, places = np.unique(fingerprints(rows.X), return_index=True, return_inverse=True)
    singles, u = np.arange(len(u)), u.clip(-tuning.WILD_FEATURE, tuning.WILD_FEATURE)
    if are_replicates(rows):
        numbers, lines = singles, places if len(firsts) >= MIN_LINES else None
    elif len(firsts) < tuning.MIN_BLOCKS:
        numbers, lines = places, None
    else:
        numbers, lines = _clusters_and_lines(u[firsts], None if are_classes else rows.Y[firsts], rng)
        numbers, lines = _numbered(numbers)[places], None if lines is None else lines[places]
        if lines is None:  # groups follow each other as their first rows do
            starts = np.unique(numbers, return_index=True)[1]
            numbers = _numbered(starts)[numbers] // block_length(u[np.sort(starts)])
    whole = np.zeros(len(u), bool) if lines is None else (rng.permutation(lines.max() + 1) % 2 == 0)[lines]
    numbers = _numbered(numbers if lines is None else np.where(whole, -1 - lines, numbers))
    if are_classes:  # a class that is held out whole could not be learned
        labels = rows.Y[:, 0].astype(np.intp)
        together = _numbered(numbers * (labels.max() + 1) + labels)
        is_most = 2 * np.bincount(together)[together] > np.bincount(labels)[labels]
        kept = np.bincount(numbers, is_most)[numbers] == 0
        numbers, whole = _numbered(np.where(kept, numbers, -1 - singles)), whole & kept
    return Grouping(numbers, whole)


def block_length(u: np.ndarray) -> int:
    """How many rows of a log it takes for the features to forget where they were, or 1 if these rows are no log.

    In a log, rows drift apart as the lag between them grows. They do in a grid too, but along one feature at a time.
    """
    starts = np.arange(0, len(u) // 2, len(u) // (4 * N_PROBES) + 1)

    def drift(lag: int) -> float:
        return float(np.abs(u[starts + lag] - u[starts]).clip(max=tuning.OUTLIER).mean())

    if u.shape[1] <= MAX_SURVEY_DIMS or len(u) < 8 * ENOUGH_GROUPS:
        return 1
    if np.median(np.count_nonzero(u[starts + 1] != u[starts], axis=1)) < 2:
        return 1
    lag = 1
    while 8 * lag * ENOUGH_GROUPS <= len(u) and drift(lag) < 0.8 * drift(4 * lag):
        lag *= 2
    return 4 * lag if lag > 1 else 1


def with_holes(grouping: Grouping, u: np.ndarray, rng: np.random.Generator) -> Grouping:
    """If the rows surround a hole, a few patches of its size are held out whole, as lines are."""
    if grouping.in_lines.any() or u.shape[1] > MAX_SURVEY_DIMS:
        return grouping
    tree = KDTree(u := u.clip(-tuning.WILD_FEATURE, tuning.WILD_FEATURE))
    distances = tree.query(between := _points_between(u, rng))[0]
    middle, radius = between[distances.argmax()], distances.max()
    if tree.query_ball_point(middle, 1.5 * radius, return_length=True) < RIM_ROWS:
        return grouping
    patches = np.zeros(len(u), int)
    for number, place in enumerate(rng.choice(u, ENOUGH_LINES), 1):
        near = tree.query(place, len(u) // (2 * ENOUGH_LINES), distance_upper_bound=radius)[1]
        patches[near[near < len(u)]] = number
    return Grouping(_numbered(np.where(patches > 0, -patches, grouping.numbers)), patches > 0)


def tree_axes(n_dims: int, rng: np.random.Generator) -> np.ndarray:
    """Random directions, few enough for a tree, along which near rows stay near."""
    return np.eye(n_dims) if n_dims <= TREE_DIMS else np.linalg.qr(rng.normal(size=(n_dims, TREE_DIMS))).Q


def neighbourhood(tree: KDTree) -> tuple[float, float]:
    """The typical distance within which a point has `N_NEIGHBOURS` others, and the dimension that the points fill."""
    probes = tree.data[:: tree.n // N_PROBES + 1]
    near, far = np.median(tree.query(probes, [min(1 + k * N_NEIGHBOURS, tree.n) for k in (1, 2)])[0], axis=0)
    return float(near), math.log(2) / math.log(far / near) if far > near > 0 else tree.m


def _clusters_and_lines(
    u: np.ndarray, amounts: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Of distinct points. A cluster with just one value of the `amounts` is near-duplicates, however large."""
    axes = tree_axes(u.shape[1], rng)
    tree = KDTree(points := u @ axes, balanced_tree=False)
    linked, fill_distance = _linked(tree, _points_between(u, rng) @ axes, rng)
    sizes = np.bincount(linked)
    middles = np.stack([np.bincount(linked, column) / sizes for column in points.T], axis=1)
    radii = np.sqrt(np.bincount(linked, ((points - middles[linked]) ** 2).sum(axis=1)) / sizes)
    is_full, too_large = sizes >= N_NEIGHBOURS, (sizes > len(points) / MIN_LINES)[linked]
    if amounts is not None:
        firsts = np.unique(linked, return_index=True)[1]
        is_full &= np.bincount(linked, (amounts != amounts[firsts][linked]).any(axis=1)) > 0
    extended = (is_full | (radii > CLUSTER_RADIUS * fill_distance))[linked] | too_large
    alone = len(sizes) + np.arange(len(points))
    # New points lie on the same surface as the rows, such as a globe, but between lines that are joined at their ends.
    on_surface = too_large & (too_large.any() and neighbourhood(tree)[1] > 1.5)
    if np.mean(extended & ~on_surface) < 0.5:
        return np.where(too_large, alone, linked), None
    pieces = KDTree(points[rng.choice(len(points), tuning.MIN_BLOCKS, replace=False)]).query(points)[1]
    return np.where(extended, alone, linked), _numbered(linked * tuning.MIN_BLOCKS + pieces * too_large)


def _points_between(u: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Such as may be asked for."""
    one, other = u[rng.integers(len(u), size=(2, N_PROBES))]
    is_flag = ((u == u.min(axis=0)) | (u == u.max(axis=0))).all(axis=0)
    return one + rng.random((len(one), 1)) * (other - one) * ~is_flag


def _linked(tree: KDTree, between: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Numbers shared by points that are joined by steps shorter than new points' distances from any, and the
    size of those distances. Among evenly scattered points there are no more such steps than chance makes."""
    from_new = tree.query(between)[0]
    from_own = tree.query(tree.data[rng.integers(tree.n, size=len(between))], 2)[0][:, 1]
    fill_distance = float(np.quantile(from_new, tuning.GAP_QUANTILE))
    for reach, excess in LINKS:
        if np.mean(from_own < reach * fill_distance) - np.mean(from_new < reach * fill_distance) > excess:
            near = tree.query(tree.data, 1 + N_NEIGHBOURS, distance_upper_bound=reach * fill_distance)[1]
            rows, ranks = np.nonzero(near < tree.n)
            links = coo_array((np.ones(len(rows)), (rows, near[rows, ranks])), (tree.n, tree.n))
            return connected_components(links, directed=False)[1], fill_distance
    return np.arange(tree.n), fill_distance


def _numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]
