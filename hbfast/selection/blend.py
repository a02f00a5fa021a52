"""The shares in which trials, summed into one network, do best on the held-out rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hbfast.selection.trials import Trial
from hbfast.training.plan import common_metric
from hbfast.validation.scoring import Scorer

POOL, N_SHARES = 6, 8  # the best trained trials, and the equal shares that are given out
PART_GAIN, KRIGING_GAIN = 0.001, 0.01  # shares of the loss that repay a part, and one with kriging's many units
TRAINED_BIAS, KRIGING_BIAS = 7, 5  # selection bias in nats; kriging has one more for each length
MAX_WIDENED_DIMS = 20  # beyond, a full metric for the sake of a blend would slow prediction too much


class Blend(NamedTuple):
    parts: list[tuple[float, Trial]]  # the largest share first
    outputs: np.ndarray
    loss: float  # to be expected on new rows


def mixed(parts: list[tuple[float, Trial]], scorer: Scorer) -> Blend:
    outputs: Any = sum(share * trial.outputs for share, trial in parts)
    bias = sum(share * _selection_bias(trial) for share, trial in parts)
    return Blend(parts, outputs, scorer.corrected(scorer.loss(scorer.scores(outputs)), bias))


class Blender:
    """A blend may have `n_trained` trained parts, and must have the `metric` if one is given."""

    def __init__(self, trials: Sequence[Trial], scorer: Scorer, n_trained: int, metric: str | None) -> None:
        best, *others = sorted(trials, key=lambda trial: scorer.corrected(trial.loss, _selection_bias(trial)))
        # Kriging pays the cube of the rows that it lacks, so a better trial's final fit would leave it far behind.
        self._trials = [best, *(trial for trial in others if not trial.leaves_rows_out)]
        self._scorer, self._n_trained, self._metric = scorer, n_trained, metric
        self._blends: dict[tuple[int, ...], Blend] = {}

    def best(self) -> Blend:
        """A network has one basis, so each has its own blend. Layers cannot be summed with anything else, and must
        beat each other trial alone. Trials go by their ranks."""
        pools: dict[Any, list[int]] = {}
        for rank, trial in enumerate(self._trials):
            if not (trial.candidate.is_trained and trial.plan.has_layers):
                pools.setdefault(trial.plan.has_units and trial.plan.basis, []).append(rank)
            elif rank == 0:
                return self._mixed([rank])
        linear, blends = pools.pop(False, []), []
        for pool in pools.values() or [[]]:
            spare = [rank for rank in pool if self._trials[rank].candidate.is_trained][POOL:]
            blends.append(self._thinned(self._grown(sorted({*pool, *linear} - {*spare}))))
        return min(blends, key=lambda blend: blend.loss)

    def _grown(self, pool: list[int]) -> list[int]:
        """Each of some equal shares goes to the trial that helps most, again if need be (Caruana et al. 2004)."""
        picks = best = pool[:1]
        for _ in range(N_SHARES - 1 if len(pool) > 1 else 0):
            picks = min(([*picks, rank] for rank in pool if self._fit_together({*picks, rank})), key=self._loss)
            best = min(best, picks, key=self._loss)
        return best

    def _thinned(self, picks: list[int]) -> Blend:
        """Without the trials that do not repay their units."""
        for rank in sorted(dict.fromkeys(picks), key=picks.count):
            trial, others = self._trials[rank], [pick for pick in picks if pick != rank]
            worth = KRIGING_GAIN if trial.plan.has_units and not trial.candidate.is_trained else PART_GAIN
            if others and self._loss(others) * (1 - worth) <= self._loss(picks):
                picks = others
        return self._mixed(picks)

    def _fit_together(self, ranks: set[int]) -> bool:
        plans = [self._trials[rank].plan for rank in ranks if self._trials[rank].plan.has_units]
        n_trained, metric = sum(self._trials[rank].candidate.is_trained for rank in ranks), common_metric(plans)
        too_dear = metric == "full" and any(
            each.metric != metric and each.n_features > MAX_WIDENED_DIMS for each in plans
        )
        has_room = n_trained <= self._n_trained and len(plans) - n_trained <= 1
        return len(ranks) == 1 or (has_room and not too_dear and self._metric in (None, metric))

    def _mixed(self, picks: list[int]) -> Blend:
        if (key := tuple(sorted(picks))) not in self._blends:
            parts = [(count / len(picks), self._trials[rank]) for rank, count in Counter(picks).most_common()]
            self._blends[key] = mixed(parts, self._scorer)
        return self._blends[key]

    def _loss(self, picks: list[int]) -> float:
        return self._mixed(picks).loss


def _selection_bias(trial: Trial) -> float:
    """Trained units are the best of many tries, and kriging's lengths were fitted to the held-out rows too."""
    if trial.candidate.is_trained:
        return TRAINED_BIAS
    return KRIGING_BIAS + trial.plan.n_features if trial.plan.has_units else 0.0
