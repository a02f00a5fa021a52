"""The ways in which a coded column becomes inputs of a network.

A plan holds them with only what was chosen. `fitted` adds what is measured on the rows.
"""
# ruff: noqa: RUF009 - `measured` is a field

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hbfast.data.tables.bins import CYCLES, Bins
from hbfast.data.tables.columns import CATEGORY, NUMBER, TIME, Column
from hbfast.data.tables.effects import Vectors


class Sample(NamedTuple):
    """Of one column's training rows."""

    column: Column
    values: np.ndarray  # but for gaps; never empty
    n_gaps: int
    vectors: dict[float, Vectors]  # by period

    @property
    def median(self) -> float:
        return float(np.quantile(self.values, 0.5, method="lower"))

    @property
    def deviations(self) -> np.ndarray:
        """From the median, of the values that have any."""
        sizes = np.abs(self.values - self.median)
        return sizes[sizes > 0] if sizes.any() else np.ones(1)


def measured(default: Any) -> Any:
    return field(default=default, compare=False, repr=False)


@dataclass(frozen=True)
class Inputs:
    kinds: ClassVar[tuple[str, ...]] = (NUMBER, TIME)  # of column that it suits
    column: int

    @property
    def signs(self) -> dict[int, int]:
        """The columns that it reads, and the sign with which each counts."""
        return {self.column: 1}

    def read(self, columns: np.ndarray) -> np.ndarray:
        """Its values, from an array whose first axis is a table's columns."""
        return columns[self.column]

    def moved(self, places: Mapping[int, int]) -> Self:
        """For a table that has each column in another place."""
        return replace(self, column=places[self.column])

    def fitted(self, sample: Sample) -> Self:
        return self

    def widened(self, values: np.ndarray) -> Self:
        """For training that goes on with these values."""
        return self

    def unfitted(self) -> Self:
        return type(self)(**{each.name: getattr(self, each.name) for each in fields(self) if each.compare})

    def recoded(self, kept: np.ndarray) -> Self:
        """For a category that has kept only the levels in these places."""
        return self

    def names(self, columns: Sequence[Column]) -> list[str]:
        """One for each input."""
        raise NotImplementedError

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(rows, inputs), from one column of shape (rows, 1)."""
        raise NotImplementedError

    def in_training(self, values: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return self(values)

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """Of each input by the column's values. Most inputs only step."""
        return np.zeros(self(values).shape)


@dataclass(frozen=True)
class Value(Inputs):
    """Times stop at the ends of the range trained on, since later ones are the rule, and no unit would reach them."""

    fill: float = measured(0.0)
    span: tuple[float, float] | None = measured(None)

    def fitted(self, sample: Sample) -> Self:
        span = (float(sample.values.min()), float(sample.values.max())) if sample.column.kind == TIME else None
        return replace(self, fill=sample.median, span=span)

    def widened(self, values: np.ndarray) -> Self:
        if self.span is None:
            return self
        both = np.r_[self.span, values]
        return replace(self, span=(float(np.nanmin(both)), float(np.nanmax(both))))

    def names(self, columns: Sequence[Column]) -> list[str]:
        return [columns[self.column].name + ", in days since 1970" * bool(self.span) + self._clipping]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(values), self.fill, values)
        return filled.clip(*self.span) if self.span else filled

    def slopes(self, values: np.ndarray) -> np.ndarray:
        return 1.0 * (self(values) == values)

    @property
    def _clipping(self) -> str:
        return f", clipped to {self.span[0]!r} and {self.span[1]!r}" if self.span else ""


@dataclass(frozen=True)
class Projected(Value):
    """One of the columns that stand for a sparse matrix."""


@dataclass(frozen=True)
class Gap(Value):
    kinds = (CATEGORY, NUMBER, TIME)
    count: int | None = measured(None)  # in the training rows; models of release 0.2.0 do not say

    def fitted(self, sample: Sample) -> Self:
        return replace(self, count=sample.n_gaps)

    def names(self, columns: Sequence[Column]) -> list[str]:
        return [f"{columns[self.column].name} is missing"]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values)

    slopes = Inputs.slopes


@dataclass(frozen=True)
class Interval(Value):
    """The days from another date of the row to this one, which still count once both are beyond their ranges."""

    kinds = (TIME,)
    since: int = 0

    @property
    def signs(self) -> dict[int, int]:
        return {self.column: 1, self.since: -1}

    def read(self, columns: np.ndarray) -> np.ndarray:
        return columns[self.column] - columns[self.since]

    def moved(self, places: Mapping[int, int]) -> Self:
        return replace(super().moved(places), since=places[self.since])

    def names(self, columns: Sequence[Column]) -> list[str]:
        return [f"days from {columns[self.since].name} to {columns[self.column].name}{self._clipping}"]


@dataclass(frozen=True)
class Overrun(Value):
    """The days beyond the range trained on, by which a trend goes on."""

    kinds = (TIME,)

    def names(self, columns: Sequence[Column]) -> list[str]:
        return [f"days by which {columns[self.column].name} was clipped"]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values - super().__call__(values))

    def slopes(self, values: np.ndarray) -> np.ndarray:
        return 1.0 * (self(values) != 0)


@dataclass(frozen=True)
class Compressed(Value):
    """For a heavy tail, beside which most rows would lie in one place."""

    size: float = measured(1.0)

    def fitted(self, sample: Sample) -> Self:
        return replace(self, fill=sample.median, size=float(np.median(sample.deviations)))

    def names(self, columns: Sequence[Column]) -> list[str]:
        return [f"asinh(({columns[self.column].name} - {self.fill!r}) / {self.size!r})"]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((super().__call__(values) - self.fill) / self.size)

    def slopes(self, values: np.ndarray) -> np.ndarray:
        return 1 / np.hypot(self.size, values - self.fill)


@dataclass(frozen=True)
class Indicators(Inputs):
    """0 or 1 for some levels. A level that was never seen has their shares instead."""

    kinds = (CATEGORY,)
    levels: tuple[str, ...]
    places: np.ndarray = measured(None)
    shares: np.ndarray = measured(None)

    def fitted(self, sample: Sample) -> Self:
        places = np.array([sample.column.place_of(level) for level in self.levels])
        return replace(self, places=places, shares=np.array([np.mean(sample.values == place) for place in places]))

    def recoded(self, kept: np.ndarray) -> Self:
        return replace(self, places=np.where(np.isin(self.places, kept), np.searchsorted(kept, self.places), np.nan))

    def names(self, columns: Sequence[Column]) -> list[str]:
        return [f"{columns[self.column].name}={level}" for level in self.levels]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.shares, values == self.places)


@dataclass(frozen=True)
class Cycle(Inputs):
    period: float

    def names(self, columns: Sequence[Column]) -> list[str]:
        angle = f"2 pi ({columns[self.column].name}, in days since 1970) / {self.period:.7g}"
        return [f"cos({angle})", f"sin({angle})"]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        angles = values % self.period * (2 * np.pi / self.period) - [0, np.pi / 2]
        return np.where(np.isnan(values), 0, np.cos(angles))

    def slopes(self, values: np.ndarray) -> np.ndarray:
        return self(values)[:, ::-1] * [-1, 1] * (2 * np.pi / self.period)


@dataclass(frozen=True)
class Effect(Inputs):
    """The vector that was learned for this level or phase. In a model of release 0.2.0, also for a number."""

    kinds = (CATEGORY, NUMBER, TIME)
    period: float
    width: int
    bins: Bins = measured(None)
    levels: np.ndarray = measured(None)

    def fitted(self, sample: Sample) -> Self:
        """Under a plan, these rows may show more or less than the planned width."""
        bins, levels = sample.vectors.get(self.period, (Bins(np.zeros(0)), np.zeros((1, 1, 0))))
        return replace(self, bins=bins, levels=np.pad(levels, [(0, 0), (0, 0), (0, self.width)])[..., : self.width])

    def recoded(self, kept: np.ndarray) -> Self:
        if not len(self.bins.edges):
            return self
        return replace(self, bins=Bins.between(np.arange(float(len(kept)))), levels=self.levels[:, [*kept, -1]])

    def names(self, columns: Sequence[Column]) -> list[str]:
        what = columns[self.column].name + (f" within the {CYCLES[self.period][0]}" if self.period else "")
        return [f"effect{f' {number + 1}' * (self.width > 1)} of {what}, from encode()" for number in range(self.width)]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self._mean_levels[self.bins(values[:, 0])]

    def in_training(self, values: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return self.levels[folds % len(self.levels), self.bins(values[:, 0])]

    @cached_property
    def _mean_levels(self) -> np.ndarray:
        return self.levels.mean(axis=0)
