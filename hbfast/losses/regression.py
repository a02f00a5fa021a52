"""Losses for amounts."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from hbfast import tuning
from hbfast.losses.base import Loss, if_known, known_share
from hbfast.network.inputs import row_chunks

WILD_RESIDUAL = 3.0  # in spreads; under Huber's loss, a held-out row counts for no more
MAX_LOG_MEAN = 40.0  # beyond, Poisson's exponential is cut off, well before its gradient's square overflows float32
QUANTILE_ROUNDING = 1e-3  # in spreads: to Gauss-Newton, the corner of the quantile loss is so wide


@dataclass(frozen=True)
class SquaredError(Loss):
    name = "squared_error"
    quadratic = squares = True

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (if_known(targets, outputs - targets) ** 2).sum(axis=1)

    def gradient(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * if_known(targets, outputs - targets)

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return if_known(targets, np.full(outputs.shape, 2.0))

    def _baseline(self, targets: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
        return np.average(targets, axis=0, weights=weights)


@dataclass(frozen=True)
class Huber(Loss):
    """The square of a residual up to `huber_delta`, and its tangent beyond."""

    name = "huber"
    robust = squares = True
    huber_delta: float = tuning.HUBER_DELTA

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        clipped = self.gradient(outputs, targets) / 2
        return (clipped * (2 * if_known(targets, outputs - targets) - clipped)).sum(axis=1)

    def gradient(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * if_known(targets, outputs - targets).clip(-self.huber_delta, self.huber_delta)

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of the parabola that touches the loss here and lies above it, since the tangent has none."""
        return if_known(targets, 2 / (np.abs(outputs - targets) / self.huber_delta).clip(min=1))

    def _baseline(self, targets: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
        level = np.median(targets, axis=0)
        for _ in range(tuning.REWEIGHTINGS):
            shares = self.curvature(level, targets) * (1 if weights is None else weights[:, None])
            level = np.average(targets, axis=0, weights=shares)
        return level

    def validation_score(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.value(np.abs(if_known(targets, outputs - targets)).clip(max=WILD_RESIDUAL), np.zeros(1))


@dataclass(frozen=True)
class Poisson(Loss):
    """The deviance, of a mean that is the exponential of the output."""

    name = "poisson"
    logarithmic = True

    @property
    def parameter(self) -> float:
        return MAX_LOG_MEAN

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        halves = xlogy(targets, targets) - targets * outputs.clip(max=self.parameter) + self._means(outputs) - targets
        return 2 * if_known(targets, halves).clip(min=0).sum(axis=1)  # they cancel near zero

    def gradient(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * if_known(targets, self._means(outputs) - targets)

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * if_known(targets, self._means(outputs))

    def _baseline(self, targets: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
        return np.log(np.average(targets, axis=0, weights=weights).clip(min=math.exp(-self.parameter)))

    def check_targets(self, targets: np.ndarray) -> None:
        for rows in row_chunks(len(targets), math.prod(targets.shape[1:])):
            if len(places := np.argwhere(targets[rows] < 0)):
                raise ValueError(
                    f"y is negative at row {rows.start + places[0, 0]}, but the Poisson loss is for counts and other "
                    "amounts from zero up. Use another loss."
                )

    def link(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(outputs.clip(max=math.log(np.finfo(float).max) - 1))

    def _means(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(outputs.clip(max=self.parameter))


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss, scaled so that at the right quantile its gradient has unit variance."""

    name = "quantile"
    robust = True
    quantile: float = 0.5

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (self.gradient(outputs, targets) * if_known(targets, outputs - targets)).sum(axis=1)

    def gradient(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return if_known(targets, ((outputs > targets) - self.quantile) / self._spread)

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of a parabola that touches the loss here and lies above it (Hunter and Lange 2000)."""
        return if_known(targets, 0.5 / self._spread / np.abs(outputs - targets).clip(min=QUANTILE_ROUNDING))

    def _baseline(self, targets: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
        return np.quantile(targets, self.quantile, axis=0, weights=weights, method="inverted_cdf")

    def error(self, predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> float:
        mean = np.average(self._spread * self.value(predictions, targets) / targets.shape[1], weights=weights)
        return float(mean) / known_share(targets, weights)

    def noise(self, mean_loss: float, n_outputs: int) -> float:
        return (2 * mean_loss / n_outputs) ** 2

    @property
    def _spread(self) -> float:
        return math.sqrt(self.quantile * (1 - self.quantile))
