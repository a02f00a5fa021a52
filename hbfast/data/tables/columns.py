"""Columns of known kinds, and their cells coded as one float each: a number, a level's place, or a time in days."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from hbfast.data.tables.cells import Cells, Chunk, as_days, as_numbers, distinct
from hbfast.data.tables.spelling import Spelling, gist, is_gap, time_of

NUMBER, CATEGORY, TIME, UNUSED = "number", "category", "time", "unused"
EPOCH, DAY = datetime(1970, 1, 1), timedelta(1)
ZONE_STEPS = 96  # in a day; clocks change on the quarter hour


class Unreadable(NamedTuple):
    place: int
    fault: str
    advice: str


@dataclass(frozen=True)
class Column:
    """NaN stands for a gap, and for a level that is not known. In a category, a gap may be a level too."""

    name: str
    kind: str = NUMBER
    levels: tuple[str, ...] = ()
    zone: str | None = None  # whose clock times are read on; None is UTC
    day_first: bool | None = None  # in dates such as 01/02/2024

    def coded(self, cells: Cells, spelling: Spelling) -> np.ndarray | Unreadable:
        if self.kind == CATEGORY:
            texts, which = distinct(cells)
            return np.array([self.place_of(text) for text in texts])[which]
        return self._days(cells, spelling) if self.kind == TIME else _numbers(cells, spelling)

    def place_of(self, level: str) -> float:
        return self._places[level] if level in self._places else self._places_by_gist.get(gist(level), np.nan)

    @cached_property
    def _places(self) -> dict[str, float]:
        return {level: float(place) for place, level in enumerate(self.levels)}

    @cached_property
    def _places_by_gist(self) -> dict[str, float]:
        return {gist(level): place for level, place in reversed(self._places.items())}

    @cached_property
    def _clock(self) -> tzinfo:
        if self.zone is None:
            return UTC
        return (datetime.strptime(self.zone, "%z").tzinfo or UTC) if self.zone[0] in "+-" else ZoneInfo(self.zone)

    def _days(self, cells: Cells, spelling: Spelling) -> np.ndarray | Unreadable:
        if found := as_days(cells):
            days, zone = found
            return days if zone is None or self._clock is UTC else days + self._offsets(days)
        texts, which = distinct(cells)
        order = self.day_first if spelling.day_first is None else spelling.day_first
        readings = [
            [self._day(text, first) for text in texts] for first in ([True, False] if order is None else [order])
        ]
        best, *others = sorted(readings, key=lambda days: days.count(None))
        if None in best:
            return _first([day is None for day in best], which, "is not a date", spelling.date_advice)
        if others and None not in others[0] and others[0] != best:
            differ = [one is not other and one != other for one, other in zip(best, others[0], strict=True)]
            return _first(differ, which, "may have the day or the month first", spelling.date_advice)
        return np.array(best)[which]

    def _day(self, text: str, day_first: bool) -> float | None:
        if (time := time_of(text, day_first)) is None:
            return np.nan if is_gap(text) else None
        return ((time.astimezone(self._clock) if time.tzinfo else time).replace(tzinfo=None) - EPOCH) / DAY

    def _offsets(self, days: np.ndarray) -> np.ndarray:
        steps, which = np.unique(np.floor(np.nan_to_num(days) * ZONE_STEPS + 1e-6), return_inverse=True)
        times = (EPOCH.replace(tzinfo=UTC) + DAY / ZONE_STEPS * step for step in steps)
        return np.array([(time.astimezone(self._clock).utcoffset() or 0 * DAY) / DAY for time in times])[which]


class Coded(NamedTuple):
    """A table that has been read already. `values` may be on disk."""

    values: Any
    columns: tuple[Column, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), len(self.columns)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)


def coded_chunks(chunks: Iterable[Chunk], columns: Sequence[Column], spelling: Spelling) -> Iterator[np.ndarray]:
    """The chunks have the columns that are used, and the others are coded as 0. After a fault the rest is still
    read, so that all columns with faults are named at once."""
    used = [place for place, column in enumerate(columns) if column.kind != UNUSED]
    faults, advice = dict[int, str](), dict[str, None]()
    for chunk in chunks:
        values = np.zeros((len(chunk.rows), len(columns)))
        for place, cells in zip(used, chunk.columns, strict=True):
            if place in faults:
                continue
            found = columns[place].coded(cells, spelling)
            if isinstance(found, Unreadable):
                text, row = distinct(cells[found.place : found.place + 1])[0][0][:60], chunk.rows[found.place]
                faults[place] = (
                    f"Column {columns[place].name!r} has {text!r} in {spelling.row} {row}, which {found.fault}."
                )
                advice[found.advice] = None
            else:
                values[:, place] = found
        if not faults:
            yield values
    if faults:
        raise ValueError(" ".join([*(faults[place] for place in sorted(faults)), *advice]))


def _numbers(cells: Cells, spelling: Spelling) -> np.ndarray | Unreadable:
    numbers = as_numbers(cells, spelling.decimal_comma)
    if numbers is None:
        texts, which = distinct(cells)
        found = list(map(spelling.number, texts))
        if None in found:
            return _first([number is None for number in found], which, "is not a number", spelling.number_advice)
        numbers = np.array(found, float)[which]
    if (infinite := np.isinf(numbers)).any():
        return Unreadable(int(infinite.argmax()), "is infinity", "Replace infinity, or mark it missing with NaN.")
    return numbers


def _first(faulty: list[bool], which: np.ndarray, fault: str, advice: str) -> Unreadable:
    return Unreadable(int(np.array(faulty)[which].argmax()), fault, advice)
