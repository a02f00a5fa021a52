"""Parting rows into those to fit and those to judge by, with each group on one side."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import are_replicates, fingerprints
from hbfast.data.scaling import compose, standardise, with_medians
from hbfast.kernels.layout import ColumnMap
from hbfast.network.inputs import row_chunks
from hbfast.validation.groups import (
    ENOUGH_GROUPS,
    ENOUGH_LINES,
    N_NEIGHBOURS,
    Grouping,
    block_length,
    grouping_of,
    neighbourhood,
    tree_axes,
    with_holes,
)

N_FOLDS = 5
ENOUGH_HELD_OUT, MAX_HELD_OUT = 700, 8192  # rows: to tell a few percent, and past which more tell nothing
HOLDOUT_ROWS, MAX_HOLDOUT_SHARE = 2000, 0.05  # that a final fit leaves out, if its error is to be measured
MIN_GIVEN_ROWS = 20  # of the user's own, to choose by; fewer would choose at random


class Split(NamedTuple):
    """Folds, each a pair of rows to fit and rows to judge by. `grouping` is of the latter, in all folds together."""

    folds: list[tuple[Batch, Batch]]
    grouping: Grouping
    n_observations: float  # that those stand for
    rest: Batch  # the rows that no fold holds out


def given_rows(dataset: Dataset) -> Batch | None:
    """The user's own rows to judge by, if they are enough to choose by."""
    given = dataset.validation
    return given if given is not None and len(given.X) >= MIN_GIVEN_ROWS else None


def split_of(
    dataset: Dataset,
    rows: Batch,
    groups: np.ndarray | None,
    inputs: ColumnMap,
    rng: np.random.Generator,
    holes: bool = False,
) -> Split | None:
    """Of some `rows` of the dataset: one fold of a fifth, or more where that says too little. The user's own rows to
    judge by take their place. None if the rows are too few to hold any out. `inputs` standardises.

    With `holes`, the folds also show how well any large hole among the rows would be filled.
    """
    if (given := given_rows(dataset)) is not None:
        if rows.jacobians is not None:
            given = given._replace(jacobians=np.broadcast_to(np.nan, (len(given.X), rows.jacobians.shape[1])))
        return Split([(rows, given)], Grouping.by(np.arange(len(given.X))), len(given.X), rows)
    if groups is None and dataset.observations_per_row >= tuning.REPEATS_PER_PLACE:
        return _sharing_counts(rows, dataset.observations_per_row, rng)
    u = _for_grouping(rows.X, inputs, rng)
    grouping = grouping_of(rows, u, dataset.has_classes, rng) if groups is None else Grouping.by(groups)
    grouping = with_holes(grouping, u, rng) if holes and groups is None else grouping
    if grouping.n_groups < (N_FOLDS if groups is None else 2):
        return None
    most = min(MAX_HELD_OUT, max(tuning.SAMPLE_VALUES // dataset.n_outputs, ENOUGH_HELD_OUT))
    n_parts = min(max(N_FOLDS, len(u) // most), grouping.n_groups)
    # A wild row's error would be all that counts.
    is_tame = np.abs(u).max(axis=1) <= tuning.WILD_FEATURE
    parts = np.where(is_tame | ~is_tame.any(), (grouping.turns(rows.Y, rng) * n_parts + 1e-9).astype(int), -1)
    n_folds = min(math.ceil(n_parts * _share_needed(rows, dataset.has_classes, grouping) - 0.25), N_FOLDS, n_parts)
    folds = [parts == part for part in range(max(n_folds, 1)) if part in parts]
    held_out = [np.sort(rng.permutation(np.flatnonzero(fold))[: 2 * most]) for fold in folds]
    judged = np.concatenate(held_out)
    pairs = [(rows.take(~fold), rows.take(some)) for fold, some in zip(folds, held_out, strict=True)]
    return Split(
        pairs,
        Grouping.by(grouping.numbers[judged])._replace(in_lines=grouping.in_lines[judged]),
        len(judged) * dataset.observations_per_row,
        pairs[0][0] if len(pairs) == 1 else rows.take(~np.any(folds, axis=0)),
    )


def weighty_sample(dataset: Dataset, size: int, rng: np.random.Generator) -> tuple[Batch, np.ndarray | None]:
    """Rows to split, on every rank, and any groups that the user gave them."""
    rows, groups = dataset.sample_with_groups(size, rng)
    if (weighty := rows.is_weighty()).all():
        return rows, groups
    return rows.take(weighty), None if groups is None else groups[weighty]


def with_rows_held_out(dataset: Dataset, share: float, rng: np.random.Generator, lines: bool = True) -> Dataset:
    """Without about this share of its rows, which become its `validation`; unless it has that, or has too few."""
    if dataset.validation is not None or dataset.n_rows < tuning.MIN_ROWS_TO_JUDGE:
        return dataset
    numbers = rows_to_hold_out(dataset, min(share, MAX_HELD_OUT / dataset.n_rows), rng, lines)
    rest, held_out = dataset.split(numbers, MAX_HELD_OUT)
    if not (rest.n_rows and len(held_out.X)):
        return dataset
    rest.validation = held_out
    return rest


def rows_to_hold_out(rows: Dataset, share: float, rng: np.random.Generator, lines: bool = True) -> np.ndarray:
    """The numbers of this rank's. Whole `lines` are for measuring errors between them, and cost a fit more."""
    if rows.has_groups:
        groups = rows.groups_at(slice(None))
        present = np.unique(np.concatenate(rows.ranks.gather(np.unique(groups))))
        count = min(max(round(share * len(present)), 1), len(present) - 1)
        return np.flatnonzero(np.isin(groups, rng.choice(present, count, replace=False)))
    if rows.n_rows <= (rows.search_size if lines else len(rows.summary.X)):
        everything = _filled(rows.sample(rows.n_rows, rng))
        turns = rows.decide(lambda: _turns(rows.of(everything), lines, rng))
        return rows.own(np.flatnonzero(turns < min(share, turns.max())))
    label, salt = _labeller(rows, rng), rng.random()
    chosen, start = [np.zeros(0, bool)], 0
    for batch in rows.chunks(2 * rows.n_features):
        labels = label(batch.X, np.arange(start, start := start + len(batch.X)))
        chosen.append((labels / 2.0**64 + salt) % 1 < share)
    return np.flatnonzero(np.concatenate(chosen))


def _for_grouping(X: np.ndarray, standard: ColumnMap, rng: np.random.Generator) -> np.ndarray:
    """The standardised features, or if they would take much memory, those that a tree would see."""
    if X.size <= tuning.SAMPLE_VALUES:
        return standard.apply(X)
    to_points = ColumnMap.of(standard.offset, compose(standard.transform, tree_axes(X.shape[1], rng)))
    return np.concatenate([to_points.apply(X[some]) for some in row_chunks(*X.shape)])


def _turns(rows: Dataset, lines: bool, rng: np.random.Generator) -> np.ndarray:
    batch = rows.take(slice(None))
    grouping = grouping_of(batch, _for_grouping(batch.X, standardise(rows), rng), rows.has_classes, rng)
    if not lines:
        grouping = Grouping.by(np.where(grouping.in_lines, -1 - np.arange(len(batch.X)), grouping.numbers))
    return grouping.turns(batch.Y, rng)


def _labeller(rows: Dataset, rng: np.random.Generator) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """For more rows than a tree could link: 64 random bits from a row's features and number, which its group shares.

    Those are of its block in a log. Elsewhere they are of its cell in a grid, which is so fine that few rows share one
    unless they are near-duplicates.
    """
    sample = _filled(rows.summary)
    standard = standardise(rows if sample is rows.summary else rows.of(sample))
    stretch = np.nan_to_num(standard.apply(rows.take(slice(len(sample.X))).X))
    length = rows.agreed(block_length(stretch))
    if length > 1 or are_replicates(sample):
        return lambda _, numbers: fingerprints(np.c_[numbers // length, np.full(len(numbers), rows.ranks.rank)])

    to_points = ColumnMap.of(standard.offset, compose(standard.transform, tree_axes(rows.n_features, rng)))
    points = np.unique(to_points.apply(sample.X).clip(-1e100, 1e100), axis=0)
    distance, n_dims = neighbourhood(KDTree(points, balanced_tree=False))
    side = rows.agreed(distance * (len(sample.X) / rows.n_rows / N_NEIGHBOURS) ** (1 / max(n_dims, 1))) or 1.0
    shift = rng.random(points.shape[1])  # since round numbers would lie on the grid's lines

    def cells(points: np.ndarray) -> np.ndarray:
        return fingerprints(np.floor(np.nan_to_num(points) / side + shift))

    found, counts = np.unique(cells(points), return_counts=True)
    crowded = found[counts >= N_NEIGHBOURS]

    def label(X: np.ndarray, _: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            labels = cells(to_points.apply(X if sample is rows.summary else np.where(np.isnan(X), standard.offset, X)))
        is_crowded = np.isin(labels, crowded)
        labels[is_crowded] = fingerprints(X[is_crowded])
        return labels

    return label


def _filled(rows: Batch) -> Batch:
    """With each feature's median for its missing values."""
    return rows if (X := with_medians(rows.X)) is rows.X else rows._replace(X=X)


def _sharing_counts(rows: Batch, observations_per_row: float, rng: np.random.Generator) -> Split:
    """Rows that count trials are on both sides, with their trials dealt out as if each were a row."""
    counts = np.round(rows.masses / rows.masses.mean() * observations_per_row).clip(1, 1e15)
    dealt = rng.multinomial(counts.astype(np.int64), [1 / N_FOLDS] * N_FOLDS).T
    n_folds = math.ceil(N_FOLDS * ENOUGH_HELD_OUT / len(counts))
    sides = [(counts - some, 1.0 * some) for some in dealt[:n_folds] if 0 < some.sum() < counts.sum()]
    folds = [(_counted(rows, train), _counted(rows, held_out)) for train, held_out in sides]
    places = Grouping.by(fingerprints(np.concatenate([held_out.X for _, held_out in folds])))
    judged = np.sum([held_out for _, held_out in sides], axis=0)
    return Split(folds, places, judged.sum(), _counted(rows, counts - judged))


def _counted(rows: Batch, counts: np.ndarray) -> Batch:
    return rows._replace(weights=counts).take(counts > 0)


def _share_needed(rows: Batch, are_classes: bool, grouping: Grouping) -> float:
    """For enough groups, enough lines, and enough rows outside the commonest class."""
    shares = [ENOUGH_HELD_OUT / len(rows.X), ENOUGH_GROUPS / grouping.n_groups]
    if grouping.in_lines.any():
        shares.append(ENOUGH_LINES / len(np.unique(grouping.numbers[grouping.in_lines])))
    if are_classes:
        shares.append(ENOUGH_GROUPS / max(len(rows.X) - np.bincount(rows.Y[:, 0].astype(int)).max(), 1))
    return max(shares)
