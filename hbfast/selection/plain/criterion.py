"""From a candidate's errors to one number, and from those to a choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.training.plan import RBFPlan
from hbfast.validation.held_out import HeldOut

MAX_EXCURSION = 0.5  # of the targets' range, by which outputs may leave it away from the rows
DISAGREEMENT = 30  # times its held-out error, by which a thin plate may be taken to be wrong in the gaps


class Trial(NamedTuple):
    plan: RBFPlan
    errors: np.ndarray  # mean squares by output: on rows held out singly and, if there are gaps, in blocks
    excess: np.ndarray  # by output, an error charged for straying from the targets' range or sagging in the gaps
    in_gaps: np.ndarray | None = None  # an interpolant's outputs there, if there are any
    held_out: HeldOut | None = None


def charged(errors: np.ndarray, excess: np.ndarray) -> np.ndarray:
    return np.nan_to_num(errors + excess, nan=1e200).clip(max=1e200) + tuning.ERROR_FLOOR


@dataclass(frozen=True)
class Criterion:
    """The mean logarithm of the errors, so that a gain beside the rows and one in the gaps count alike.

    Several outputs count by their `emphasis` for one half, and for the other only as far as they are
    `predictable`, so that the roughest do not decide alone.
    """

    emphasis: np.ndarray
    predictable: np.ndarray
    margin: float  # by which a candidate must beat a safer one

    def by_part(self, trial: Trial) -> np.ndarray:
        ways = [shares / shares.sum() for shares in (self.emphasis**2 + 1e-200, self.predictable) if shares.any()]
        return np.log(charged(trial.errors, trial.excess) @ np.transpose(ways)).mean(axis=1)

    def __call__(self, trial: Trial) -> float:
        return float(self.by_part(trial).mean())

    def safest_good(self, trials: Sequence[Trial], baseline: Trial | None = None) -> Trial:
        """The first that is nearly as good as the best, among those no worse than the `baseline` in the gaps."""
        limit = math.inf if baseline is None else self.by_part(baseline)[-1] + self.margin
        trials = [trial for trial in trials if self.by_part(_beside(trial, baseline))[-1] <= limit]
        best = min(map(self, trials))
        return next(trial for trial in trials if self(trial) <= best + self.margin)


def _beside(trial: Trial, baseline: Trial | None) -> Trial:
    """Held-out rows cannot judge the inside of a closed boundary. So to differ from the baseline in the gaps, by far
    more than its own errors there explain, counts as an error."""
    if baseline is None or baseline.in_gaps is None or trial.in_gaps is None:
        return trial
    unexplained = np.mean((trial.in_gaps - baseline.in_gaps) ** 2, axis=0) / DISAGREEMENT
    return trial._replace(errors=np.maximum(trial.errors, unexplained))


class Bounds(NamedTuple):
    """What outputs may do at points that are near no row."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, targets: np.ndarray, trend: np.ndarray) -> "Bounds":
        """`trend` is what a linear model gives at those points, since a true one may leave the targets' range."""
        known, slack = np.vstack([targets, trend]), MAX_EXCURSION * np.ptp(targets, axis=0)
        return cls(known.min(axis=0) - slack, known.max(axis=0) + slack)

    def excess(self, outputs: np.ndarray) -> np.ndarray:
        """For one set of outputs, or several side by side."""
        low, high = (np.resize(bound, outputs.shape[1]) for bound in self)
        return np.maximum(outputs.max(axis=0) - high, low - outputs.min(axis=0)).clip(0, 1e100) ** 2
