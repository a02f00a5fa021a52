"""What rows count for: beside each other, and as evidence."""

from itertools import chain

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import are_replicates, count_distinct, fingerprints, places
from hbfast.data.scaling import standardise

OUTWEIGHING = 20  # times all ordinary rows, which can then pull it by at most 5% of the way; at 200 Adam loses them


def weighed(dataset: Dataset) -> Dataset:
    """For training by steps, and under penalties that follow the amount of evidence."""
    limit = _heaviest_allowed(dataset)
    capped = dataset if limit == np.inf else _scaled_down(dataset, limit)
    capped.observations_per_row = _observations_per_row(capped)
    return capped


def _heaviest_allowed(dataset: Dataset) -> float:
    """A row that far outweighs all the ordinary ones is met already, and more weight would only drown their steps.
    Not so among replicates, whose weights are also their evidence."""
    if dataset.summary.weights is None or are_replicates(dataset.summary):
        return np.inf
    n_heavy, heaviest, rest = min(tuning.HEAVIEST_ROWS, dataset.n_rows // 4), np.zeros(0), 0.0
    for weights in dataset.given_weights():
        heaviest, rest = _split_off(np.r_[heaviest, weights], n_heavy, rest)
    heaviests, rests = zip(*dataset.ranks.gather((heaviest, rest)), strict=True)
    heaviest, rest = _split_off(np.concatenate(heaviests), n_heavy, sum(rests))
    limit = OUTWEIGHING * rest
    return limit if heaviest.max(initial=0) > limit else np.inf


def _scaled_down(dataset: Dataset, limit: float) -> Dataset:
    """All the rows in the place of one that is too heavy shrink by one factor, so their weighted mean stays."""
    found = [batch.take(batch.masses * dataset.mean_weight > limit / OUTWEIGHING) for batch in dataset.chunks()]
    rows = Batch.join([dataset.summary, *chain(*dataset.from_all_parts(found))])
    labels, by_place = dataset.agreed(places(standardise(dataset).apply(rows.X))), np.zeros(len(rows.X))
    np.maximum.at(by_place, labels, rows.masses * dataset.mean_weight)
    too_heavy = by_place[labels] > limit
    marks, firsts = np.unique(fingerprints(rows.X[too_heavy]), return_index=True)
    heaviest = by_place[labels[too_heavy][firsts]]

    def scaled(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * (limit / (heaviest * (fingerprints(X)[:, None] == marks)).max(axis=1, initial=limit))

    return dataset.reweighted(scaled)


def _split_off(weights: np.ndarray, count: int, rest: float) -> tuple[np.ndarray, float]:
    """The `count` largest, and `rest` plus the others."""
    light, heavy = np.split(np.sort(weights), [max(len(weights) - count, 0)])
    with np.errstate(over="ignore"):
        return heavy, rest + float(light.sum())


def _observations_per_row(dataset: Dataset) -> float:
    """Copies of a row add weight but no evidence, and so does its count. Replicates add both, as do their counts."""
    sample = dataset.summary
    if not are_replicates(sample):
        return count_distinct(sample)[1] / len(sample.X)
    counts = sample.weighted(np.full(len(sample.X), dataset.mean_weight))
    return dataset.mean_weight if np.allclose(counts, np.round(counts), rtol=1e-5, atol=0) else 1.0
