"""Finding what each column holds, from all of its cells on all ranks."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hbfast import tuning
from hbfast.data.tables.cells import Cells, Chunk, are_booleans, as_days, as_floats, distinct
from hbfast.data.tables.columns import CATEGORY, NUMBER, TIME, UNUSED, Column
from hbfast.data.tables.spelling import (
    ANY_ORDER,
    BOOLEANS,
    DRESSED_NUMBER,
    NUMBER_WITH_UNIT,
    ORDERS,
    Spelling,
    gist,
    is_gap,
    readings,
    time_of,
)
from hbfast.runtime.ranks import Ranks

MAX_LEVELS = 200_000  # so many take some tens of megabytes
STRAY_SHARE, STRAY_CELLS = 0.05, 2  # so little text among numbers is a slip, not a sign of categories
STRAY_WORDS = 5  # and so are so few different words, however often they come, among many different numbers
# Only a name tells a row's number from a time step or a year.
IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|no\.?|row(names?)?|unnamed: \d+)|.*[a-z](Id|ID)")

Reader = Callable[[Sequence[int]], Iterable[Chunk]]


@dataclass
class Tally:
    """The cells of one column by what they spell: "number", "boolean", "time", "dressed", "unit", "word" or "gap"."""

    counts: Counter[str] = field(default_factory=Counter)
    texts: Counter[str] = field(default_factory=Counter)  # of all but numbers and times, until there are too many
    numbers: set[float] = field(default_factory=set)  # a few of the different ones
    dates: set[str] = field(default_factory=set)  # those whose form leaves the order of day, month and year open
    zones: set[str] = field(default_factory=set)
    repeats: bool = False  # whether some numbers are equal
    has_fractions: bool = False

    @property
    def overflows(self) -> bool:
        return len(self.texts) > MAX_LEVELS

    @property
    def n_filled(self) -> int:
        return self.counts.total() - self.counts["gap"]

    @property
    def n_numeric(self) -> int:
        return self.counts["number"] + self.counts["boolean"] + self.counts["dressed"]

    def add(self, cells: Cells, spelling: Spelling, as_levels: bool) -> None:
        if not as_levels and (numbers := as_floats(cells, spelling.decimal_comma)) is not None:
            self._add_typed("boolean" if are_booleans(cells) else "number", numbers)
            self._add_numbers(numbers[~np.isnan(numbers)])
        elif not as_levels and (times := as_days(cells)):
            self._add_typed("time", times[0])
            self.zones.update({times[1] or "UTC"} - {"UTC"})
        elif not self.overflows:
            self._add_texts(*distinct(cells), spelling, as_levels)

    def absorb(self, other: "Tally") -> None:
        for name in ("counts", "texts", "numbers", "dates", "zones"):
            getattr(self, name).update(getattr(other, name))
        self.repeats |= other.repeats
        self.has_fractions |= other.has_fractions

    def _add_typed(self, kind: str, values: np.ndarray) -> None:
        n_gaps = int(np.isnan(values).sum())
        self.counts.update({kind: len(values) - n_gaps, "gap": n_gaps})

    def _add_numbers(self, numbers: np.ndarray) -> None:
        self.has_fractions = self.has_fractions or bool((numbers != numbers.round()).any())
        if len(self.numbers) <= tuning.FEW_LEVELS or not (self.repeats or self.has_fractions):
            different = np.unique(numbers)
            self.numbers.update(different[: tuning.FEW_LEVELS + 1].tolist())
            self.repeats |= len(different) < len(numbers)

    def _add_texts(self, texts: list[str], which: np.ndarray, spelling: Spelling, as_levels: bool) -> None:
        numbers = np.full(len(texts), np.nan)
        for place, (text, count) in enumerate(zip(texts, np.bincount(which).tolist(), strict=True)):
            kind = "gap" if is_gap(text) else "word" if as_levels else _kind_of(text, spelling)
            self.counts[kind] += count
            if kind == "number":
                numbers[place] = spelling.number(text)
            elif kind == "time":
                self.dates.update([date[0]] if (date := ANY_ORDER.match(text)) else [])
            else:
                self.texts[text] += count
        self._add_numbers(numbers[which][~np.isnan(numbers)[which]])

    def order(self) -> str | None:
        """If just one suits the whole column best."""
        best, *others = readings(list(self.dates), None)
        return None if others else best or None


def tallies(
    read: Reader, places: Sequence[int], as_levels: Collection[int], spelling: Spelling, ranks: Ranks
) -> list[Tally]:
    own = [Tally() for _ in places]
    with ranks.failing_together():
        for chunk in read(places) if places else ():
            for place, tally, cells in zip(places, own, chunk.columns, strict=True):
                try:
                    tally.add(cells, spelling, place in as_levels)
                except TypeError as error:
                    advice = f"Leave out column number {place + 1}, or give each of its entries a column of its own."
                    raise TypeError(f"{error} {advice}") from None
    first, *others = ranks.gather(own)
    for theirs in others:
        for tally, other in zip(first, theirs, strict=True):
            tally.absorb(other)
    return first


def find_columns(
    read: Reader,
    names: Sequence[str],
    declared: Collection[int],
    spelling: Spelling,
    ranks: Ranks,
    texts: Collection[int] = (),
) -> tuple[tuple[Column, ...], list[str]]:
    """The columns, of which the `declared` ones are categories, and notes on what the user may not expect.

    `texts` are the columns whose type is text, in a table whose columns have types.
    """
    found = tallies(read, range(len(names)), declared, spelling, ranks)
    kinds = [CATEGORY if place in declared else _kind(tally) for place, tally in enumerate(found)]
    for place in (codes := _codes(read, found, kinds, texts, spelling, ranks)):
        kinds[place] = CATEGORY
    # Cells that passed for numbers, times or a run of gaps left no texts, and are read again as levels.
    mixed = [place for place, tally in enumerate(found) if tally.texts.total() < tally.counts.total()]
    mixed = [place for place in mixed if kinds[place] == CATEGORY]
    with_levels = dict(zip(mixed, tallies(read, mixed, mixed, spelling, ranks), strict=True))
    columns, notes = [], []
    for place, (name, kind, tally) in enumerate(zip(names, kinds, found, strict=True)):
        if reason := _why_unused(name, kind, with_levels.get(place, tally)):
            columns.append(Column(name, UNUSED))
            notes.append(f"Column {name!r} is left out, since it {reason}.")
        elif kind == CATEGORY:
            columns.append(replace(category(name, with_levels.get(place, tally).texts), may_be_amounts=place in codes))
            notes += alike_levels(columns[-1])
            if tally.n_filled < 2 * tally.n_numeric < 2 * tally.n_filled:
                word = next(text for text in sorted(tally.texts) if not is_gap(text))
                notes.append(
                    f"Column {name!r} has numbers beside text such as {word!r}, so all are taken as categories."
                )
        else:
            order = (spelling.order or tally.order()) if kind == TIME else None
            columns.append(Column(name, kind, (), min(tally.zones, default=None), order, points_mean_dmy=False))
    return tuple(columns), notes


def _codes(
    read: Reader, found: list[Tally], kinds: list[str], texts: Collection[int], spelling: Spelling, ranks: Ranks
) -> list[int]:
    """The columns of whole numbers that were made text, and repeat as levels do. That says nothing where all the
    numbers are text, amounts too, or where a mark such as "?" has kept a reader from converting them."""
    numeric = [place for place, kind in enumerate(kinds) if kind == NUMBER and not found[place].counts["boolean"]]
    whole = [place for place in numeric if place in texts and not found[place].has_fractions]
    if len(whole) < len(numeric) and set(numeric) <= set(texts):
        return []
    unmarked = [place for place in whole if found[place].texts.keys() <= {""}]
    as_levels = zip(unmarked, tallies(read, unmarked, unmarked, spelling, ranks), strict=True)
    return [place for place, tally in as_levels if not _why_unused("", CATEGORY, tally)]


def category(name: str, levels: Iterable[str]) -> Column:
    """In an order that does not depend on how they are spelt."""
    return Column(name, CATEGORY, tuple(sorted(levels, key=lambda level: (gist(level), level))))


def alike_levels(column: Column) -> list[str]:
    pairs = (pair for pair in itertools.pairwise(column.levels) if gist(pair[0]) == gist(pair[1]) != "")
    return [
        f"Column {column.name!r} has both {one!r} and {other!r}, taken as different values."
        for one, other in itertools.islice(pairs, 1)
    ]


def _kind_of(text: str, spelling: Spelling) -> str:
    if spelling.number(text) is not None:
        return "boolean" if text.lower() in BOOLEANS else "number"
    if any(time_of(text, order) for order in ORDERS[: 3 if ANY_ORDER.match(text) else 1]):
        return "time"
    return "dressed" if DRESSED_NUMBER.fullmatch(text) else "unit" if NUMBER_WITH_UNIT.fullmatch(text) else "word"


def _kind(tally: Tally) -> str:
    """Numbers or times with a few other cells among them stay what they are, so that those cells are refused."""
    counts, n_filled = tally.counts, tally.n_filled
    words = [text for text in tally.texts if not (is_gap(text) or DRESSED_NUMBER.fullmatch(text))]
    few = max(STRAY_SHARE * n_filled, min(STRAY_CELLS, (n_filled - 1) // 2))
    few_words = len(words) <= STRAY_WORDS
    if counts["time"] and (n_filled - counts["time"] <= few or (few_words and 2 * counts["time"] > n_filled)):
        return TIME
    n_amounts = tally.n_numeric + counts["unit"] * (len(words) > tuning.FEW_LEVELS)
    many_numbers = len(tally.numbers) > tuning.FEW_LEVELS or len(tally.texts) - len(words) > tuning.FEW_LEVELS
    return NUMBER if n_filled - n_amounts <= few or (many_numbers and few_words) else CATEGORY


def _why_unused(name: str, kind: str, tally: Tally) -> str | None:
    if not tally.n_filled:
        return "is empty"
    if (
        kind == NUMBER
        and IDENTIFIER_NAME.fullmatch(name)
        and not (tally.repeats or tally.has_fractions)
        and len(tally.numbers) > tuning.FEW_LEVELS
    ):
        return "numbers the rows"
    if kind == CATEGORY and tally.overflows:
        return f"has over {MAX_LEVELS:,} different values"
    if kind == CATEGORY and len(tally.texts) > max(tally.n_filled / 2, tuning.FEW_LEVELS):
        return "differs in most rows, as an identifier or free text does"
    return None
