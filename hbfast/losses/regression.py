"""Losses for amounts."""

from dataclasses import dataclass

import numpy as np

from hbfast import tuning
from hbfast.losses.base import Loss


@dataclass(frozen=True)
class SquaredError(Loss):
    name = "squared_error"
    quadratic = True

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return ((outputs - targets) ** 2).sum(axis=1)

    def gradient(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * (outputs - targets)

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.full(outputs.shape, 2.0)

    def baseline(self, targets: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
        return np.average(targets, axis=0, weights=weights)


@dataclass(frozen=True)
class Huber(Loss):
    """The square of a residual up to `huber_delta`, and its tangent beyond."""

    name = "huber"
    robust = True
    huber_delta: float = tuning.HUBER_DELTA

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        clipped = self.gradient(outputs, targets) / 2
        return (clipped * (2 * (outputs - targets) - clipped)).sum(axis=1)

    def gradient(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * (outputs - targets).clip(-self.huber_delta, self.huber_delta)

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of the parabola that touches the loss here and lies above it, since the tangent has none."""
        return 2 / (np.abs(outputs - targets) / self.huber_delta).clip(min=1)

    def baseline(self, targets: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
        level = np.median(targets, axis=0)
        for _ in range(tuning.REWEIGHTINGS):
            shares = self.curvature(level, targets) * (1 if weights is None else weights[:, None])
            level = np.average(targets, axis=0, weights=shares)
        return level

    def validation_score(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.value(np.abs(outputs - targets).clip(max=tuning.WILD_RESIDUAL), np.zeros(1))
