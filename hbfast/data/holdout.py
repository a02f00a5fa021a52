"""Holding a share out of any number of rows, in whole groups; and what was predicted for them."""

from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.groups import are_replicates, fingerprints, grouping_of
from hbfast.data.scaling import standardise


class HeldOut(NamedTuple):
    """Rows, and what fits that had not seen them predict. All is in the user's units."""

    rows: Batch
    predictions: np.ndarray
    turns: np.ndarray  # shared by rows that were held out together
    places: np.ndarray  # of the training rows, or a sample of them
    place_turns: np.ndarray  # in which each was held out, or -1
    groups: np.ndarray | None = None  # shared by rows that give each other away; None for exact copies alone
    trained: Batch | None = None  # some of the final network's training rows, if known
    seen: Batch | None = None  # some training rows of those fits, if they were smaller than the final one
    seen_predictions: np.ndarray | None = None

    @classmethod
    def beside(cls, trained: Batch, rows: Batch, predictions: np.ndarray) -> "HeldOut":
        """Rows that were never among the `trained`."""
        turns, some = np.zeros(len(rows.X), int), trained.spaced(tuning.SEEN_ROWS)
        return cls(rows, predictions, turns, trained.X, np.full(len(trained.X), -1), trained=some)

    @classmethod
    def from_each_other(cls, rows: Batch) -> "HeldOut | None":
        """Each place's targets, as the mean of the others' predicts them. For rows too few to fit twice."""
        turns = np.unique(fingerprints(rows.X), return_inverse=True)[1]
        if not turns.any():
            return None
        means = np.array([rows.Y[turns != turn].mean(axis=0, dtype=np.float64) for turn in range(turns.max() + 1)])
        return cls(rows, means[turns], turns, rows.X, turns, trained=rows)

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


def rows_to_hold_out(rows: Dataset, share: float, rng: np.random.Generator) -> np.ndarray:
    """The numbers of this rank's. Among more rows than a search would take, only exact copies are found."""
    if rows.has_groups:
        groups = rows.groups_at(slice(None))
        present = np.unique(np.concatenate(rows.ranks.gather(np.unique(groups))))
        count = min(max(round(share * len(present)), 1), len(present) - 1)
        return np.flatnonzero(np.isin(groups, rng.choice(present, count, replace=False)))
    if rows.n_rows <= rows.search_size:
        everything = rows.sample(rows.n_rows, rng)
        turns = rows.decide(lambda: _turns(rows, everything, rng))
        return rows.own(np.flatnonzero(turns < min(share, turns.max())))
    return places_to_hold_out(rows, share, rng, singly=are_replicates(rows.summary))


def places_to_hold_out(rows: Dataset, share: float, rng: np.random.Generator, singly: bool = False) -> np.ndarray:
    """The numbers of this rank's rows, with their exact copies unless they go `singly`."""
    salt = rng.random()

    def turns(X: np.ndarray) -> np.ndarray:
        return rng.random(len(X)) if singly else (fingerprints(X) / 2.0**64 + salt) % 1

    # Among few rows, chance would often give none.
    limit = share if singly or rows.n_rows > len(rows.summary.X) else np.quantile(turns(rows.summary.X), share)
    chosen = (turns(batch.X) < limit for batch in rows.chunks())
    return np.flatnonzero(np.concatenate([np.zeros(0, bool), *chosen]))


def _turns(rows: Dataset, batch: Batch, rng: np.random.Generator) -> np.ndarray:
    if (gaps := np.isnan(batch.X)).any():
        batch = batch._replace(
            X=np.where(gaps, np.ma.median(np.ma.array(batch.X, mask=gaps), axis=0).filled(0), batch.X)
        )
    return grouping_of(batch, standardise(rows.of(batch)).apply(batch.X), rows.has_classes, rng).turns(batch.Y, rng)
