"""Losses for classes."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from hbfast.losses.base import Loss

SCORE_POWER = 0.2  # of the score for classes, between log loss at 0 and Brier's at 1; no row costs more than 1 / this
SCORE_PER_NAT = 0.6  # by about which it follows the log loss


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """Of the softmax of one output for each class."""

    name = "cross_entropy"
    classifies = True

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -np.take_along_axis(log_softmax(outputs, axis=1), targets.astype(np.intp), axis=1)[:, 0]

    def gradient(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.link(outputs) - self.ideal(targets, outputs.shape[1])

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.link(outputs)

    def _baseline(self, targets: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
        counts = np.bincount(targets[:, 0].astype(np.intp), weights, n_outputs)
        return np.log((counts / counts.sum()).clip(min=np.finfo(float).tiny))

    def error(self, predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> float:
        return float(np.average(self.value(np.log(predictions.clip(min=1e-300)), targets), weights=weights))

    def noise(self, mean_loss: float, n_outputs: int) -> float:
        """Labels are never met ever more closely, only more confidently."""
        return math.inf

    def worsened(self, mean_loss: float, nats: float) -> float:
        return mean_loss + SCORE_PER_NAT * nats

    def link(self, outputs: np.ndarray) -> np.ndarray:
        return softmax(outputs, axis=1)

    def ideal(self, targets: np.ndarray, n_outputs: int) -> np.ndarray:
        return (np.arange(n_outputs) == targets).astype(np.float64)

    def contrasts(self, changes: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
        common = changes.mean(axis=-1) if shares is None else (changes * shares).sum(axis=-1)
        return changes - common[..., None]

    def validation_score(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A bounded log loss that true probabilities still minimise (Basu et al. 1998). Else a trial's few confident
        mistakes, which averaging would mend, decide everything."""
        power, logs = SCORE_POWER, log_softmax(outputs, axis=1)
        own = np.take_along_axis(logs, targets.astype(np.intp), axis=1)[:, 0]
        return ((np.exp((1 + power) * logs).sum(axis=1) - 1) / (1 + power) - np.expm1(power * own) / power).clip(min=0)
