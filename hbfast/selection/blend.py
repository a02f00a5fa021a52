"""The shares in which trials, summed into one network, do best on the held-out rows; and the plan for that sum."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.selection.folds import Folds
from hbfast.selection.sizing import sized_like
from hbfast.selection.trials import Trial, Trials
from hbfast.training.plan import HyperBFPlan, Part, Plan, RBFPlan


class Blend(NamedTuple):
    parts: list[tuple[float, Trial]]  # the largest share first
    outputs: np.ndarray
    scores: np.ndarray
    loss: float  # to be expected on new rows


class Blender:
    """A blend may have `n_free` kinds of free units, and must have the `metric` if one is given."""

    def __init__(self, trials: Sequence[Trial], folds: Folds, n_free: int, metric: str | None) -> None:
        self._trials = sorted(trials, key=lambda trial: folds.honest(trial.loss, _flattery(trial)))
        self._folds, self._n_free, self._metric = folds, n_free, metric

    def best(self) -> Blend:
        """A network has one basis, so each has its own blend. Trials go by their places in the ranking."""
        plans, blends = [trial.plan for trial in self._trials], []
        for basis in dict.fromkeys(plan.basis for plan in plans if _has_units(plan)):
            pool = [place for place, plan in enumerate(plans) if plan.basis == basis or not _has_units(plan)]
            spare = [place for place in pool if self._trials[place].is_free][tuning.BLENDING_POOL :]
            blends.append(self._thinned(self._grown([place for place in pool if place not in spare])))
        return min(blends, key=lambda blend: blend.loss)

    def _grown(self, pool: list[int]) -> list[int]:
        """Each of some equal shares goes to the trial that helps most, again if need be (Caruana et al. 2004)."""
        picks = best = pool[:1]
        for _ in range(tuning.BLENDING_SHARES - 1 if len(pool) > 1 else 0):
            picks = min(([*picks, place] for place in pool if self._fit_together({*picks, place})), key=self._loss)
            best = min(best, picks, key=self._loss)
        return best

    def _thinned(self, picks: list[int]) -> Blend:
        """Without the trials that do not repay their units."""
        for place in sorted(dict.fromkeys(picks), key=picks.count):
            trial, others = self._trials[place], [pick for pick in picks if pick != place]
            worth = tuning.KRIGING_GAIN if _has_units(trial.plan) and not trial.is_free else tuning.PART_GAIN
            if others and self._loss(others) * (1 - worth) <= self._loss(picks):
                picks = others
        return self._mixed(picks)

    def _fit_together(self, places: set[int]) -> bool:
        plans = [self._trials[place].plan for place in places]
        n_free, metric = sum(isinstance(plan, HyperBFPlan) for plan in plans), _common_metric(plans)
        widens = any(plan.metric != metric for plan in plans if _has_units(plan))
        too_dear = metric == "full" and widens and plans[0].n_features > tuning.MAX_WIDENED_DIMS
        n_krigings = sum(map(_has_units, plans)) - n_free
        return n_free <= self._n_free and n_krigings <= 1 and not too_dear and self._metric in (None, metric)

    def _mixed(self, picks: list[int]) -> Blend:
        parts = [(count / len(picks), self._trials[place]) for place, count in Counter(picks).most_common()]
        outputs: Any = sum(share * trial.outputs for share, trial in parts)
        scores = self._folds.scores(outputs)
        flattery = sum(share * _flattery(trial) for share, trial in parts)
        return Blend(parts, outputs, scores, self._folds.honest(self._folds.loss(scores), flattery))

    def _loss(self, picks: list[int]) -> float:
        return self._mixed(picks).loss


def plan_for(blend: Blend, lead: Trial, sized: HyperBFPlan, trials: Trials) -> HyperBFPlan:
    """`sized` is `lead`'s plan for all the rows. The free units in the blend share out its members."""
    shares = np.array([share * trial.is_free for share, trial in blend.parts])
    counts = (shares > 0).astype(int)
    for _ in range(sized.n_members - counts.sum()):
        counts[np.argmax(shares / counts.clip(min=1))] += 1
    parts = []
    for (share, trial), count in zip(blend.parts, counts.tolist(), strict=True):
        plan = trial.plan
        if trial.is_free:
            plan = sized if trial.name == lead.name else sized_like(sized, plan, trials.sample.rows.n_outputs)
            plan = trials.carried_over(replace(plan, n_members=count))
        parts.append(Part(share, plan))
    return parts[0].plan if len(parts) == 1 and shares.any() else _joined(parts, sized)


def _joined(parts: list[Part], fallback: HyperBFPlan) -> HyperBFPlan:
    """Its own fields describe the sum, and otherwise follow the largest part of free units."""
    plans = [plan for _, plan in parts]
    free = [plan for plan in plans if isinstance(plan, HyperBFPlan)]
    plan = replace(
        free[0] if free else fallback,
        parts=tuple(parts),
        basis=next((plan.basis for plan in plans if _has_units(plan)), fallback.basis),
        metric=_common_metric(plans),
        linear=any(plan.linear for plan in plans),
        n_members=sum(plan.n_members for plan in free) or 1,
    )
    transform = plan.input_transform
    invertible = (
        transform is None or transform.ndim == 1 or (plan.n_dims == plan.n_features and transform.any(axis=1).all())
    )
    return (
        plan
        if free and (invertible or not _differ_by_rotation(plans))
        else replace(plan, input_transform=None, input_spreads=None)
    )


def _flattery(trial: Trial) -> float:
    """Free units are the best of many tries, and kriging's lengths were fitted to the held-out rows too."""
    if trial.is_free:
        return tuning.FREE_FLATTERY
    return float(np.dot(tuning.KRIGING_FLATTERY, [1, trial.plan.n_features])) if _has_units(trial.plan) else 0.0


def _has_units(plan: Plan) -> bool:
    return not isinstance(plan, RBFPlan) or plan.interpolates


def _differ_by_rotation(plans: list[Any]) -> bool:
    transforms: list[Any] = [getattr(plan, "input_transform", None) for plan in plans if _has_units(plan)]
    alike = all(np.array_equal(each, transforms[0]) for each in transforms)
    return not alike and any(np.ndim(each) == 2 for each in transforms)


def _common_metric(plans: list[Any]) -> str:
    """The cheapest that holds all their units."""
    metrics = {plan.metric for plan in plans if _has_units(plan)} - {"diag"}
    return "full" if len(metrics) > 1 or _differ_by_rotation(plans) else next(iter(metrics), "diag")
