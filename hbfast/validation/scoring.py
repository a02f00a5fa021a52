"""From outputs on held-out rows to one loss, and whether one loss is surely lower than another."""

import math

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.losses import Loss
from hbfast.validation.splits import Split

NEAR_FLOOR = 1e-4  # of the loss between lines; to be better still along them is worth nothing


class Scorer:
    """Takes the outputs for all folds together. Where gradients are given, their Jacobians follow them."""

    def __init__(self, data: ScaledDataset, loss: Loss, split: Split) -> None:
        """`constant` has the scores of ignoring the features."""
        self.rows, self._loss = Batch.join([held_out for _, held_out in split.folds]), loss
        self.targets, (self.groups, in_lines) = data.targets(self.rows), split.grouping
        weights = self.rows.validation_weights
        self.weights, self._n_observations = weights / weights.mean(), split.n_observations
        parts = [weights * part for part in (~in_lines, in_lines) if part.any()]
        self._parts = np.array([part / part.sum() for part in parts])
        self._n_outputs, self._scales = data.rows.n_outputs, data.jacobian_scales
        levels = [loss.baseline(data.targets(train), train.weights, self._n_outputs) for train, _ in split.folds]
        constant = np.repeat(levels, [len(held_out.X) for _, held_out in split.folds], axis=0)
        self.constant = self.scores(np.pad(constant, [(0, 0), (0, 0 if self._scales is None else len(self._scales))]))

    @property
    def has_lines(self) -> bool:
        return len(self._parts) > 1

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """A line of them for the targets, and another for any gradients."""
        (values, jacobians), given = np.hsplit(outputs, [self._n_outputs]), self.rows.jacobians
        found = [self._loss.validation_score(values, self.targets)]
        if self._scales is not None and given is not None and not np.isnan(given).all():
            misses = self._scales[:, 1] * jacobians - self._scales[:, 0] * given
            found.append(self._loss.validation_score(np.where(np.isnan(given), 0, misses), np.zeros(1)))
        return np.array(found) + tuning.ERROR_FLOOR

    def loss(self, scores: np.ndarray) -> float:
        """Gains along any lines, between them and on gradients each count in proportion, so that none drowns others."""
        means = self._parts @ scores.T
        return float(np.exp(np.mean(np.log(means.clip(min=NEAR_FLOOR * means[-1])))))

    def noise(self, scores: np.ndarray) -> float:
        """The most that the targets can hold, by their loss along any lines."""
        return self._loss.noise(float(self._parts[0] @ scores[0]), self._n_outputs)

    def corrected(self, loss: float, bias: float) -> float:
        """The loss on new rows, of a fit with a selection bias of so many nats on these."""
        return self._loss.worsened(loss, bias / self._n_observations)

    def sure_gain(self, old: np.ndarray, new: np.ndarray, n_errors: float) -> float:
        """The share by which the loss falls, less that many standard errors, so that luck is not chased."""
        gains = np.bincount(self.groups, self._parts[0] * (old - new)[0]) / (self._parts[0] @ old[0])
        return 1 - self.loss(new) / self.loss(old) - n_errors * float(gains.std()) * math.sqrt(len(gains))
