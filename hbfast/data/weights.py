"""What rows count for: beside each other, and as evidence."""

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.groups import are_replicates, count_distinct


def weighed(dataset: Dataset) -> Dataset:
    """For training by steps, and under penalties that follow the amount of evidence."""
    capped = dataset.with_weights_up_to(_heaviest_allowed(dataset))
    capped.observations_per_row = _observations_per_row(capped)
    return capped


def _heaviest_allowed(dataset: Dataset) -> float:
    """A row that outweighs all the ordinary ones is met already, and more weight would only drown their steps.
    Not so among replicates, whose weights set the odds in each place."""
    if dataset.summary.weights is None or are_replicates(dataset.summary):
        return np.inf
    n_heavy, heaviest, rest = min(tuning.HEAVIEST_ROWS, dataset.n_rows // 4), np.zeros(0), 0.0
    for weights in dataset.given_weights():
        heaviest, rest = _split_off(np.r_[heaviest, weights], n_heavy, rest)
    heaviests, rests = zip(*dataset.ranks.gather((heaviest, rest)), strict=True)
    heaviest, rest = _split_off(np.concatenate(heaviests), n_heavy, sum(rests))
    return rest if heaviest.max(initial=0) > rest else np.inf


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
