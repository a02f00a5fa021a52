"""Held-out rows, and what was predicted for them."""

from typing import NamedTuple

import numpy as np

from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import fingerprints
from hbfast.data.scaling import with_medians
from hbfast.losses import Loss
from hbfast.validation.splits import Split

SEEN_ROWS = 4096  # of the training rows, at which a network's errors are measured


class HeldOut(NamedTuple):
    """Rows, and what fits that had not seen them predict. All is in the user's units."""

    rows: Batch
    predictions: np.ndarray
    turns: np.ndarray  # shared by rows that were held out together
    places: np.ndarray  # of the training rows, or a sample of them
    place_turns: np.ndarray  # in which each was held out, or -1
    groups: np.ndarray | None = None  # shared by rows that give each other away; None for exact copies alone
    trained: Batch | None = None  # some of the final network's training rows, if known

    @classmethod
    def in_folds(cls, split: Split, predictions: np.ndarray) -> "HeldOut":
        """From the predictions of a fit on each fold."""
        judged = [held_out for _, held_out in split.folds]
        rows, turns = Batch.join(judged), np.repeat(range(len(judged)), [len(each.X) for each in judged])
        places, place_turns = np.vstack([rows.X, split.rest.X]), np.r_[turns, np.full(len(split.rest.X), -1)]
        return cls(rows, predictions, turns, places, place_turns, split.grouping.numbers, rows)

    @classmethod
    def beside(cls, trained: Batch, rows: Batch, predictions: np.ndarray) -> "HeldOut":
        """Rows that were never among the `trained`."""
        turns, some = np.zeros(len(rows.X), int), trained.spaced(SEEN_ROWS)
        return cls(rows, predictions, turns, trained.X, np.full(len(trained.X), -1), trained=some)

    @classmethod
    def from_each_other(cls, rows: Batch) -> "HeldOut | None":
        """Each place's targets, as the mean of the others' predicts them. For rows too few to fit twice."""
        turns = np.unique(fingerprints(rows.X), return_inverse=True)[1]
        if not turns.any():
            return None
        Y = with_medians(rows.Y)
        means = np.array([Y[turns != turn].mean(axis=0, dtype=np.float64) for turn in range(turns.max() + 1)])
        return cls(rows, means[turns], turns, rows.X, turns, trained=rows)

    def error(self, loss: Loss) -> float:
        """What the user is told."""
        weights = self.rows.validation_weights
        return loss.error(self.predictions, self.rows.Y.astype(np.float64), weights)

    def up_to(self, count: int) -> "HeldOut":
        some = slice(None, None, (len(self.turns) - 1) // count + 1)
        rows, groups = self.rows.take(some), None if self.groups is None else self.groups[some]
        return self._replace(rows=rows, predictions=self.predictions[some], turns=self.turns[some], groups=groups)


def targets_at(rows: Dataset, X: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """Those of rows in these places. Where several share one, the nearest to the `rough` targets."""
    marks, found, misses = fingerprints(X), rough.copy(), np.full(len(X), np.inf)
    for batch in rows.chunks():
        own = fingerprints(batch.X)
        for place in np.flatnonzero(np.isin(marks, own)):
            others = batch.Y[own == marks[place]]
            if (sizes := np.abs(others - rough[place]).sum(axis=1)).min() < misses[place]:
                found[place], misses[place] = others[sizes.argmin()], sizes.min()
    all_found, all_misses = map(np.array, zip(*rows.from_all_parts((found, misses)), strict=True))
    return all_found[all_misses.argmin(axis=0), np.arange(len(X))]
