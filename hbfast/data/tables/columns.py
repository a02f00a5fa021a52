"""Columns of known kinds, and their cells coded as one float each: a number, a level's place, or a time in days."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from hbfast.data.tables.cells import Cells, Chunk, as_days, as_floats, distinct
from hbfast.data.tables.spelling import Spelling, gist, is_gap, is_null, loosely, readings

NUMBER, CATEGORY, TIME, UNUSED = "number", "category", "time", "unused"
EPOCH, DAY = datetime(1970, 1, 1), timedelta(1)
ZONED_DAYS = (-700_000, 2_900_000)  # well within the years that Python has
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
    order: str | None = None  # in dates such as 01/02/2024
    points_mean_dmy: bool = True  # as in models of release 0.2.0, which recorded no order for dates such as 01.02.24
    may_be_amounts: bool = False  # of a category whose levels are whole numbers, until the targets tell

    def coded(self, cells: Cells, spelling: Spelling) -> np.ndarray | Unreadable:
        if self.kind == CATEGORY:
            texts, which = distinct(cells)
            places = [self.place_of(text) for text in texts]
            if self._null_place == self._places.get("NA") and places.count(self._null_place) > texts.count("NA"):
                warnings.warn(
                    f"Column {self.name!r} has missing values, which are taken as its level 'NA'. "
                    "If that is a real value, such as North America, rename it and fit again.",
                    stacklevel=2,
                )
            return np.array(places)[which]
        return self._days(cells, spelling) if self.kind == TIME else _numbers(cells, spelling)

    def place_of(self, level: str) -> float:
        if level in self._places:
            return self._places[level]
        if is_null(level):
            return self._null_place
        return self._places_by_gist.get(gist(level) or loosely(level), self._null_place if is_gap(level) else np.nan)

    @cached_property
    def amounts(self) -> np.ndarray:
        """That its levels spell."""
        return np.array([Spelling().number(level) for level in self.levels], float)

    @cached_property
    def _places(self) -> dict[str, float]:
        return {level: float(place) for place, level in enumerate(self.levels)}

    @cached_property
    def _places_by_gist(self) -> dict[str, float]:
        return {gist(level) or loosely(level): place for level, place in reversed(self._places.items())}

    @cached_property
    def _null_place(self) -> float:
        """Of a level that can only stand for missing values. Beside others in capitals, "NA" may be a code too."""
        has_codes = any(level.isupper() and not is_gap(level) for level in self.levels)
        nulls = [level for level in self.levels if is_null(level) and not (level == "NA" and has_codes)]
        return self._places[min(nulls)] if nulls else np.nan

    @cached_property
    def _clock(self) -> tzinfo:
        if self.zone is None:
            return UTC
        return (datetime.strptime(self.zone, "%z").tzinfo or UTC) if self.zone[0] in "+-" else ZoneInfo(self.zone)

    def _days(self, cells: Cells, spelling: Spelling) -> np.ndarray | Unreadable:
        if found := as_days(cells):
            days, zone = found
            return days if zone is None else days + self._offsets(days)
        texts, which = distinct(cells)
        implied = "dmy" if self.points_mean_dmy and any(text[2:6:3] == ".." for text in texts) else None
        times, *others = readings(texts, spelling.order or self.order or implied).values()
        if any(faulty := [not (time or is_gap(text)) for time, text in zip(times, texts, strict=True)]):
            return _first(faulty, which, "is not a date", spelling.date_advice)
        if any(faulty := [len(set(each)) > 1 for each in zip(times, *others, strict=True)]):
            return _first(faulty, which, "has day, month and year in an unknown order", spelling.date_advice)
        days = np.array([(time.replace(tzinfo=None) - EPOCH) / DAY if time else np.nan for time in times])
        zoned = np.array([bool(time and time.tzinfo) for time in times])
        days[zoned] -= [(time.utcoffset() or 0 * DAY) / DAY for time in times if time and time.tzinfo]
        days[zoned] += self._offsets(days[zoned])
        return days[which]

    def _offsets(self, days: np.ndarray) -> np.ndarray:
        if self._clock is UTC:
            return np.zeros(len(days))
        steps, which = np.unique(
            np.floor(np.nan_to_num(days).clip(*ZONED_DAYS) * ZONE_STEPS + 1e-6), return_inverse=True
        )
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


def coded_chunks(
    chunks: Iterable[Chunk], columns: Sequence[Column], spelling: Spelling
) -> Iterator[tuple[np.ndarray, Chunk]]:
    """Each chunk begins with the columns that are used, and the others are coded as 0. After a fault the rest is still
    read, so that all columns with faults are named at once."""
    used = [place for place, column in enumerate(columns) if column.kind != UNUSED]
    faults, advice = dict[int, str](), dict[str, None]()
    for chunk in chunks:
        values = np.zeros((len(chunk.rows), len(columns)))
        for place, cells in zip(used, chunk.columns, strict=False):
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
            yield values, chunk
    if faults:
        raise ValueError(" ".join([*(faults[place] for place in sorted(faults)), *advice]))


def _numbers(cells: Cells, spelling: Spelling) -> np.ndarray | Unreadable:
    numbers = as_floats(cells, spelling.decimal_comma)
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
