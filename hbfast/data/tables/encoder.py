"""The fitted map from a table's coded columns to a network's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hbfast.data.dataset import Derived
from hbfast.data.sparse import Projection
from hbfast.data.tables.bins import Bins
from hbfast.data.tables.columns import CATEGORY, NUMBER, TIME, UNUSED, Coded, Column
from hbfast.data.tables.imputation import Imputer
from hbfast.data.tables.inputs import (
    Compressed,
    Cycle,
    Effect,
    Gap,
    Indicators,
    Inputs,
    Interval,
    Overrun,
    Projected,
    Value,
)
from hbfast.wording import counted


@dataclass(frozen=True)
class Encoder:
    columns: tuple[Column, ...]
    inputs: tuple[Inputs, ...]
    with_gaps: tuple[int, ...] = ()  # the columns that had any in training
    imputers: tuple[Imputer, ...] = ()  # a missing number in any other column takes its median
    projection: Projection | None = None  # from a sparse matrix to these columns

    @classmethod
    def filling(cls, names: Sequence[str], fills: np.ndarray) -> "Encoder":
        """Numbers pass as they are."""
        return cls(tuple(map(Column, names)), tuple(map(Value, range(len(names)), fills.tolist())))

    @classmethod
    def after(cls, projection: Projection) -> "Encoder":
        columns = projection.columns
        return cls(columns, tuple(map(Projected, range(len(columns)))), projection=projection)

    @classmethod
    def of_format_1(cls, described: dict[str, Any], fills: np.ndarray) -> "Encoder":
        """From `columns_`. The numbers come first, and then an indicator for each level."""
        names, levels = described["features"], {name: tuple(own) for name, own in described["levels"].items()}
        numbers = [place for place, name in enumerate(names) if name not in levels]
        indicators = (
            Indicators(names.index(name), own, np.arange(len(own)), np.full(len(own), 1 / len(own)))
            for name, own in levels.items()
        )
        columns = (Column(name, CATEGORY, levels[name]) if name in levels else Column(name) for name in names)
        return cls(tuple(columns), (*map(Value, numbers, fills.tolist()), *indicators))

    @property
    def n_columns(self) -> int:
        """Of X."""
        return self.projection.n_columns if self.projection else len(self.columns)

    @cached_property
    def takes_numbers(self) -> bool:
        return all(column.kind in (NUMBER, UNUSED) for column in self.columns)

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(name for each in self.inputs for name in each.names(self.columns))

    @cached_property
    def sources(self) -> np.ndarray:
        """The column that each input is from."""
        return np.array([each.column for each in self.inputs for _ in each.names(self.columns)])

    @cached_property
    def starts(self) -> list[int]:
        """The place of the first of each of the `inputs`, among those of the network."""
        return np.cumsum([0, *(len(each.names(self.columns)) for each in self.inputs[:-1])]).tolist()

    @cached_property
    def is_date(self) -> np.ndarray:
        """Which inputs are days since 1970."""
        dates = [type(each) is Value and self.columns[each.column].kind == TIME for each in self.inputs]
        return np.repeat(dates, [len(each.names(self.columns)) for each in self.inputs])

    @cached_property
    def trend(self) -> tuple[int, int] | None:
        """The input that is a date whose trend goes on, and the one with the days by which it overruns its range."""
        for each, start in zip(self.inputs, self.starts, strict=True):
            if isinstance(each, Overrun):
                return int(np.argmax(self.is_date & (self.sources == each.column))), start
        return None

    @cached_property
    def used(self) -> list[int]:
        return [place for place, column in enumerate(self.columns) if column.kind != UNUSED]

    def codes_of(self, table: Coded) -> Any:
        """Its values, with each level at the place that it has here, or NaN if it has none; or as its amount."""
        changed = {
            place: np.array([*(map(own.place_of, theirs.levels) if own.kind == CATEGORY else theirs.amounts), np.nan])
            for place, (own, theirs) in enumerate(zip(self.columns, table.columns, strict=True))
            if own.kind != UNUSED and own.levels != theirs.levels
        }

        def recoded(values: np.ndarray) -> np.ndarray:
            values = np.array(values)
            for place, places in changed.items():
                values[:, place] = places[np.nan_to_num(values[:, place], nan=-1).astype(np.intp)]
            return values

        return Derived(recoded, (table.values,)) if changed else table.values

    def __call__(self, values: np.ndarray, folds: np.ndarray | None = None) -> np.ndarray:
        """Training rows come with their `folds`."""
        filled = values
        if self.imputers and (missing := np.isnan(values)).any():
            filled, has_gaps = values.astype(np.float64), missing.any(axis=0)
            for each in (each for each in self.imputers if has_gaps[each.column]):
                filled[missing[:, each.column], each.column] = each(values[missing[:, each.column]])
        return self.of_filled(values, filled, folds)

    def of_filled(self, values: np.ndarray, filled: np.ndarray, folds: np.ndarray | None = None) -> np.ndarray:
        """With these stand-ins for missing values, whose flags stay set."""
        given, columns = values.T[:, :, None], np.ascontiguousarray(filled.T, np.float64)[:, :, None]
        cells = ((each, each.read(given if isinstance(each, Gap) else columns)) for each in self.inputs)
        parts = [each(own) if folds is None else each.in_training(own, folds) for each, own in cells]
        return np.concatenate(parts, axis=1, dtype=np.float64)

    def by_columns(self, values: np.ndarray, by_inputs: np.ndarray) -> np.ndarray:
        """Jacobians by the chain rule, and NaN by a gap or a category."""
        columns, jacobians = values.T.astype(np.float64)[:, :, None], np.zeros((*by_inputs.shape[:2], values.shape[1]))
        start = 0
        for each in self.inputs:
            slopes = np.nan_to_num(each.slopes(each.read(columns)))
            found = (by_inputs[:, :, start : (start := start + slopes.shape[1])] * slopes[:, None]).sum(axis=2)
            for place, sign in each.signs.items():
                jacobians[:, :, place] += sign * found
        if self.projection:
            return self.projection.by_columns(jacobians)
        undefined = np.isnan(values) | [column.kind == CATEGORY for column in self.columns]
        return np.where(undefined[:, None], np.nan, jacobians)

    def surprises(self, n_gaps: np.ndarray) -> str | None:
        """A warning, given the NaN in each coded column, on those that training did not prepare for."""
        found = []
        for place in sorted(set(np.flatnonzero(n_gaps).tolist()).intersection(self.used).difference(self.with_gaps)):
            column, count = self.columns[place], int(n_gaps[place])
            what = "an unseen category" if column.kind == CATEGORY else "a gap"
            found.append(f"{column.name!r} has {what} in {counted(count, 'row')}")
        return f"Unlike in training, column {'; column '.join(found)}. A likely value stands in." if found else None


INPUTS = (Value, Interval, Overrun, Projected, Gap, Compressed, Indicators, Cycle, Effect)
ENCODER_RECORDS = (Encoder, Column, Bins, Imputer, Projection, *INPUTS)
