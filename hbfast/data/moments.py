"""Weighted means and deviations of columns, a chunk at a time, at any offset and size that float64 holds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """Where the table has NaN, that is left out, and each column has a weight of its own."""

    weight: float | np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, weights: np.ndarray | None = None) -> "Moments":
        if weights is not None and not weights.all():
            table, weights = table[weights > 0], weights[weights > 0]
        if not len(table):
            return cls(0.0, np.zeros(table.shape[1]), np.zeros(table.shape[1]))
        if (missing := np.isnan(table)).any():
            masses = np.ones(len(table)) if weights is None else weights
            return cls._side_by_side(
                cls.of(column[:, None], masses * ~gaps) for column, gaps in zip(table.T, missing.T, strict=True)
            )
        weight = float(len(table) if weights is None else weights.sum(dtype=np.float64))
        # Scaling by a power of two is exact and keeps squares in range. A constant is exactly its first value.
        columns = np.array(table.T, np.float64, order="C")
        exponents = np.frexp(np.abs(columns).max(axis=1))[1].clip(min=-1000)
        columns *= np.ldexp(1.0, -exponents)[:, None]
        anchors = columns[:, 0].copy()
        columns -= anchors[:, None]
        means = (columns if weights is None else columns * weights).sum(axis=1) / weight
        squares = np.square(columns - means[:, None])
        variances = (squares if weights is None else squares * weights).sum(axis=1) / weight
        return cls(weight, np.ldexp(anchors + means, exponents), np.ldexp(np.sqrt(variances), exponents))

    @classmethod
    def join(cls, parts: Iterable["Moments"]) -> "Moments":
        parts = list(parts)
        if any(np.ndim(part.weight) for part in parts):
            by_column = (np.transpose(np.broadcast_arrays(*part)) for part in parts)
            return cls._side_by_side(
                cls.join(cls(weight, mean[None], size[None]) for weight, mean, size in own)
                for own in zip(*by_column, strict=True)
            )
        weights, means, deviations = map(np.array, zip(*parts, strict=True))
        between, within = cls.of(means, weights), cls.of(deviations, weights)
        return between._replace(deviation=np.hypot(between.deviation, within.root_mean_square))

    @classmethod
    def _side_by_side(cls, columns: Iterable["Moments"]) -> "Moments":
        return cls(*map(np.hstack, zip(*columns, strict=True)))

    @property
    def root_mean_square(self) -> np.ndarray:
        return np.hypot(self.mean, self.deviation)


def r_squared(of_targets: Iterable[Moments], of_errors: Iterable[Moments]) -> float:
    """The mean over columns. As in scikit-learn, a constant one scores 1 if it is met exactly, and otherwise 0."""
    spreads, errors = Moments.join(of_targets).deviation, Moments.join(of_errors).root_mean_square
    return float(np.mean(np.where(spreads > 0, 1 - (errors / np.where(spreads > 0, spreads, 1)) ** 2, errors == 0)))
