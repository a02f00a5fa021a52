"""Which levels of its categories a model keeps.

Only those that it has trained on and tells apart: any other must count as unseen, and may be somebody's address.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.tables.columns import CATEGORY, UNUSED, Column
from hbfast.data.tables.encoder import Encoder
from hbfast.data.tables.inputs import Effect, Indicators, Inputs


def count_levels(rows: Dataset, columns: Sequence[Column]) -> dict[int, np.ndarray]:
    """For each category, the training rows of each level on all ranks."""
    counts = {place: np.zeros(len(each.levels), np.int64) for place, each in enumerate(columns) if each.levels}
    for batch in rows.chunks() if counts else ():
        for place, own in counts.items():
            codes = batch.X[:, place]
            own += np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(own))
    return {place: rows.total(own) for place, own in counts.items()}


def common_levels(counts: np.ndarray) -> np.ndarray:
    """The places of those that have rows enough for an indicator."""
    if _are_many(counts):
        least = max(tuning.COMMON_LEVEL_ROWS, tuning.COMMON_SHARE * counts.sum())
    else:
        least = min(tuning.COMMON_LEVEL_ROWS, max(counts.sum(), 1) / max(np.count_nonzero(counts), 1) / 4)
    return np.flatnonzero(counts >= least)


def without_unused(encoder: Encoder, counts: dict[int, np.ndarray]) -> tuple[Encoder, list[str]]:
    """Without the columns that give no input and the levels that none tells apart, and a note on each such column."""
    columns, with_gaps, notes = list(encoder.columns), set(encoder.with_gaps), []
    by_column: dict[int, list[Inputs]] = {place: [] for place in encoder.used}
    for each in encoder.inputs:
        by_column.setdefault(each.column, []).append(each)
    kept = {}
    for place in encoder.used:
        column, own = columns[place], by_column[place]
        if column.kind == CATEGORY and _are_many(counts[place]) and not any(isinstance(each, Effect) for each in own):
            kept[place] = np.flatnonzero(np.isin(np.arange(len(counts[place])), _indicated(own)) & (counts[place] > 0))
            with_gaps.add(place)  # the other levels are no surprise
            notes.append(_note_on_rare_levels(column.name, np.count_nonzero(counts[place]), len(kept[place])))
        elif not own:
            constant = column.kind == CATEGORY and np.count_nonzero(counts[place]) == 1
            reason = "it has one value in all the training rows" if constant else "the plan has no input for it"
            notes.append(f"Column {column.name!r} is left out, since {reason}.")
        elif column.kind == CATEGORY:
            kept[place] = np.flatnonzero(counts[place])
        if not own:
            columns[place] = Column(column.name, UNUSED)
        elif place in kept:
            columns[place] = replace(column, levels=tuple(column.levels[level] for level in kept[place]))
    inputs = [each.recoded(kept[each.column]) if each.column in kept else each for each in encoder.inputs]
    return Encoder(tuple(columns), tuple(inputs), tuple(sorted(with_gaps))), notes


def _are_many(counts: np.ndarray) -> bool:
    """Whether the average level is too rare for an indicator."""
    return bool(np.count_nonzero(counts) * tuning.COMMON_SHARE > 1)


def _indicated(inputs: Sequence[Inputs]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(each.places for each in inputs if isinstance(each, Indicators))])


def _note_on_rare_levels(name: str, n_levels: int, n_kept: int) -> str:
    fate = f"is used only for the commonest {n_kept}" if n_kept else "is left out"
    return (
        f"Column {name!r} {fate}, since its {n_levels:,} levels are too many for an input each, and do not shift the "
        "mean of y. If they matter in another way, as by a slope of their own, pass them as columns of 0 and 1."
    )
