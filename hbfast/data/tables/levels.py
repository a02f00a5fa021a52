"""Which levels of its categories a model keeps.

Only those that it has trained on and tells apart: any other must count as unseen, and may be somebody's address.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.tables.columns import UNUSED, Column
from hbfast.data.tables.encoder import Encoder
from hbfast.data.tables.inputs import Effect, Indicators, Inputs

COMMON_SHARE = 0.02  # of the rows, for an indicator where the average level has less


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
        least = max(tuning.COMMON_LEVEL_ROWS, COMMON_SHARE * counts.sum())
    else:
        least = min(tuning.COMMON_LEVEL_ROWS, counts[counts > 0].mean() / 4) if counts.any() else 1
    return np.flatnonzero(counts >= least)


def for_levels(planned: Inputs, column: Column, counts: np.ndarray | None) -> Inputs:
    """The commonest levels that a plan does not know take over the indicators of those that its new rows lack."""
    if counts is None or not isinstance(planned, Indicators):
        return planned
    places = [column.place_of(level) for level in planned.levels]
    new = iter(sorted(set(common_levels(counts)) - set(places), key=lambda place: (-counts[place], place)))
    taken = [place if place >= 0 and counts[int(place)] else next(new, None) for place in places]
    pairs = zip(planned.levels, taken, strict=True)
    return replace(planned, levels=tuple(old if at is None else column.levels[int(at)] for old, at in pairs))


def without_unused(encoder: Encoder, counts: dict[int, np.ndarray]) -> tuple[Encoder, list[str]]:
    """Without the columns that give no input and the levels that none tells apart; and a note on each such column."""
    by_column: dict[int, list[Inputs]] = defaultdict(list)
    for each in encoder.inputs:
        for place in each.signs:
            by_column[place].append(each)
    kept = {place: _told_apart(own, by_column[place]) for place, own in counts.items()}
    columns, with_gaps, notes = list(encoder.columns), set(encoder.with_gaps), []
    for place in encoder.used:
        column, n_levels = columns[place], int(np.count_nonzero(counts.get(place, 0)))
        if n_levels > len(kept.get(place, ())):
            with_gaps.add(place)  # the levels that it forgets are no surprise
            notes.append(_note_on_rare_levels(column.name, n_levels, len(kept[place])))
        elif not by_column[place]:
            reason = "it has one value in all the training rows" if n_levels == 1 else "the plan has no input for it"
            notes.append(f"Column {column.name!r} is left out, since {reason}.")
        elif place in counts and len(alike := _confused(counts[place], by_column[place])) > 1:
            shown = ", ".join(repr(column.levels[level]) for level in alike[:10])
            notes.append(f"The plan has no inputs to tell {shown} of column {column.name!r} apart. Fit without it.")
        levels = tuple(column.levels[level] for level in kept.get(place, ()))
        columns[place] = replace(column, levels=levels) if by_column[place] else Column(column.name, UNUSED)
    inputs = (each.recoded(kept[each.column]) if each.column in kept else each for each in encoder.inputs)
    return Encoder(tuple(columns), tuple(inputs), tuple(sorted(with_gaps))), notes


def _are_many(counts: np.ndarray) -> bool:
    """Whether the average level is too rare for an indicator."""
    return bool(np.count_nonzero(counts) * COMMON_SHARE > 1)


def _told_apart(counts: np.ndarray, inputs: Sequence[Inputs]) -> np.ndarray:
    """The places of the levels to keep."""
    present = np.flatnonzero(counts)
    if not _are_many(counts) or any(isinstance(each, Effect) for each in inputs):
        return present
    return present[np.isin(present, _indicated(inputs))]


def _confused(counts: np.ndarray, inputs: Sequence[Inputs]) -> np.ndarray:
    """The common levels that have no input of their own, as under a plan that was made for fewer."""
    common = common_levels(counts)
    return common[:0] if any(isinstance(each, Effect) for each in inputs) else np.setdiff1d(common, _indicated(inputs))


def _indicated(inputs: Sequence[Inputs]) -> list[float]:
    return [place for each in inputs if isinstance(each, Indicators) for place in each.places]


def _note_on_rare_levels(name: str, n_levels: int, n_kept: int) -> str:
    fate = f"is used only for the commonest {n_kept}" if n_kept else "is left out"
    return (
        f"Column {name!r} {fate}, since its {n_levels:,} levels are too many for an input each, and change neither the "
        "mean of y, nor its slopes, nor its noise."
    )
