"""What training and selection ask of a loss."""

import math
from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True)
class Loss(ABC):
    """Outputs are (rows, outputs), and targets are scaled. A missing one is NaN, and adds nothing.

    A loss may have one field, its parameter, which is named as the estimator's parameter is.
    """

    name: ClassVar[str]
    classifies: ClassVar[bool] = False  # targets are one column of class numbers, and are not scaled
    quadratic: ClassVar[bool] = False  # Gauss-Newton steps can reach the last digits
    robust: ClassVar[bool] = False  # wild targets are expected, so neither their moments nor the mean loss says much
    squares: ClassVar[bool] = False  # near its least it is the squared residual, and so compares with a variance
    logarithmic: ClassVar[bool] = False  # outputs are the logarithms of what they predict

    @property
    def parameter(self) -> float:
        """For the kernel."""
        return float(next(iter(astuple(self)), 0))

    @abstractmethod
    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """One number for each row, before weighting."""

    @abstractmethod
    def gradient(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """By each output."""

    @abstractmethod
    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The c >= 0 with which Gauss-Newton takes a change in outputs to cost sum c contrasts(change, c)^2 / 2."""

    def baseline(self, targets: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
        """The best constant outputs."""
        if (known := ~np.isnan(targets)).all():
            return self._baseline(targets, weights, n_outputs)
        levels = np.zeros(n_outputs)
        for output in np.flatnonzero(known.any(axis=0)):
            rows = known[:, output]
            (levels[output],) = self._baseline(
                targets[rows, output, None], None if weights is None else weights[rows], 1
            )
        return levels

    @abstractmethod
    def _baseline(self, targets: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
        """Where none is missing."""

    def check_targets(self, targets: np.ndarray) -> None:  # noqa: B027
        """Refuse those, in the user's units, for which the loss means nothing."""

    def error(self, predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> float:
        """What the user is told, of what `link` gives and of targets in the user's units."""
        return (
            root_mean_square(if_known(targets, predictions - targets), weights) / known_share(targets, weights) ** 0.5
        )

    def noise(self, mean_loss: float, n_outputs: int) -> float:
        """The most noise, as a variance per output, that the targets can hold if a sound fit has this loss."""
        return mean_loss / n_outputs

    def worsened(self, mean_loss: float, nats: float) -> float:
        """The mean loss of a fit whose log likelihood is lower by so much for each row."""
        return mean_loss * math.exp(min(2 * nats, 100))

    def link(self, outputs: np.ndarray) -> np.ndarray:
        """What the outputs predict."""
        return outputs

    def ideal(self, targets: np.ndarray, n_outputs: int) -> np.ndarray:
        """What `link` would give for a perfect model."""
        return targets

    def contrasts(self, changes: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
        """Changes in the outputs, on the last axis, less any part that `link` ignores."""
        return changes

    def validation_score(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """By which choices are judged on held-out rows."""
        return self.value(outputs, targets)


def if_known(targets: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    """The `values`, but 0 where a target is missing."""
    return np.where(np.isnan(targets), 0, values)


def known_share(targets: np.ndarray, weights: np.ndarray | None) -> float:
    return float(np.average(np.mean(~np.isnan(targets), axis=1), weights=weights))


def root_mean_square(table: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Without overflow or underflow in the squares. The weights are the rows'."""
    size = float(np.abs(table).max()) or 1.0
    return size * float(np.sqrt(np.average(((table / size) ** 2).mean(axis=1), weights=weights)))
