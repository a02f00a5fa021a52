"""Bins of a column's values, and of the phases of its dates."""

from typing import NamedTuple

import numpy as np

from hbfast.data.additive import Term, curve
from hbfast.data.tables.columns import CATEGORY, ZONED_DAYS, Column

MAX_BINS = 256  # along a curve
MIN_CYCLES = 1.5  # in the rows, to tell a cycle from a trend
MONTH = 31.0  # follows the calendar; as a negative period, it counts the days back from the month's end
CYCLES = {1.0: ("day", 24), 7.0: ("week", 7), 365.2425: ("year", 24)}  # by their days, with their bins
CYCLES |= {MONTH: ("month", 31), -MONTH: ("month, from its end", 31)}


class Bins(NamedTuple):
    """Of a column's values, or of their phase in a cycle. Missing values have the last one."""

    edges: np.ndarray
    period: float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, phases(values, self.period) if self.period else values, "right")

    @property
    def size(self) -> int:
        return len(self.edges) + 1

    @classmethod
    def between(cls, values: np.ndarray, period: float = 0.0) -> "Bins":
        return cls(np.append(values[1:] / 2 + values[:-1] / 2, np.inf), period)

    @classmethod
    def of(cls, column: Column, values: np.ndarray) -> "Bins":
        """One for each level, or for each of some quantiles."""
        if column.kind == CATEGORY:
            return cls.between(np.arange(float(len(column.levels))))
        return cls.along(values)

    @classmethod
    def along(cls, values: np.ndarray) -> "Bins":
        different = np.unique(values := values[~np.isnan(values)])
        if len(different) > MAX_BINS:
            different = np.unique(np.quantile(values, np.linspace(0, 1, MAX_BINS), method="lower"))
        return cls.between(different)

    @classmethod
    def of_cycles(cls, days: np.ndarray) -> list["Bins"]:
        """Those that these dates go through."""
        days = days[~np.isnan(days)]
        return [
            cls.between((np.arange(n_bins) + 0.5 - 1e-6) * abs(period) / n_bins, period)
            for period, (_, n_bins) in CYCLES.items()
            if len(days) and np.ptp(days) >= MIN_CYCLES * abs(period) and np.ptp(phases(days, period)) > 1e-6
        ]


def curve_along(values: np.ndarray) -> Term:
    bins = Bins.along(values)
    return Term(bins(values), bins.size, curve)


def phases(days: np.ndarray, period: float) -> np.ndarray:
    """The days since the cycle began."""
    if abs(period) != MONTH:
        return days % period
    whole = np.floor(np.nan_to_num(days).clip(*ZONED_DAYS)).astype("M8[D]")
    months = whole.astype("M8[M]")
    return (whole - months if period > 0 else months + 1 - whole - 1).astype(float) + 0 * days
