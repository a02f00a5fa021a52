"""Holding a share out of any number of rows, in whole groups."""

import numpy as np

from hbfast.data.dataset import Batch, Dataset
from hbfast.data.groups import are_replicates, fingerprints, grouping_of
from hbfast.data.scaling import standardise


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
    singly, salt = are_replicates(rows.summary), rng.random()
    chosen = (
        rng.random(len(X)) < share if singly else (fingerprints(X) / 2.0**64 + salt) % 1 < share
        for X, _, _ in rows.chunks()
    )
    return np.flatnonzero(np.concatenate([np.zeros(0, bool), *chosen]))


def _turns(rows: Dataset, batch: Batch, rng: np.random.Generator) -> np.ndarray:
    if (gaps := np.isnan(batch.X)).any():
        batch = batch._replace(
            X=np.where(gaps, np.ma.median(np.ma.array(batch.X, mask=gaps), axis=0).filled(0), batch.X)
        )
    return grouping_of(batch, standardise(rows.of(batch)).apply(batch.X), rows.has_classes, rng).turns(batch.Y, rng)
