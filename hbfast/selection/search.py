"""The search for free units, within a budget of work that grows with the data.

Short Adam runs climb from the default plan: each wave tries every move still in play, keeps the best, and retires
those that did not help. `growth` then sizes the winner.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hbfast import tuning
from hbfast.selection.budget import search_budget
from hbfast.selection.growth import Grower, Sized
from hbfast.selection.moves import MOVES, Moves, whitened
from hbfast.selection.options import HyperBFOptions
from hbfast.selection.pace import with_cheap_preconditioner
from hbfast.selection.trials import Trial, Trials, best_of
from hbfast.training.plan import PENALTIES, HyperBFPlan


class Search:
    """`default` is the plan for all the rows."""

    def __init__(self, trials: Trials, options: HyperBFOptions, default: HyperBFPlan) -> None:
        self._trials, self._options, self._default, self._sample = trials, options, default, trials.sample
        self._budget, self._grower = search_budget(options, self._sample), Grower(trials, options, default)

    @property
    def is_hopeless(self) -> bool:
        """Whether the given network is so large that it is trained just once."""
        too_brief = self._affordable_steps < tuning.HOPELESS_TRIAL_STEPS
        return bool(self._options.n_units) and (too_brief or self._default.skips)

    def start(self, line: Trial | None) -> Trial | None:
        """The best of a few first trials, if free units can be trained at all. `line` is the linear model's."""
        base = replace(self._one_step, n_steps=round(float(np.clip(self._affordable_steps, *tuning.TRIAL_STEPS))))
        folds = self._trials.folds
        if line and line.loss < tuning.TREND_LOSS * folds.loss(folds.constant) and base.n_dims <= tuning.MAX_TREND_DIMS:
            base = replace(base, linear=True)  # units alone would follow the trend only as far as the rows go
        white = whitened(base, self._options, self._sample, self._trials.train)
        if not (first := self._trials.run_free({"free units": base, "free units, white": white})):
            return None
        # Whitening discards the features' own axes and magnifies noise, so it must win clearly.
        best = best_of([first[0], *self._trials.winners(first[0], first[1:], tuning.WHITENING_GAIN)])
        # In a field, only Gaussians can be skipped.
        if best.near_loss > tuning.SLIGHT_LOSS and (base.n_dims > tuning.MAX_FIELD_DIMS or folds.has_lines):
            best = self._for_rough_rows(best, base)
        if best.plan.loss.noise(best.near_loss, self._sample.rows.n_outputs) > tuning.TURNING_LOSS:
            # Axes would hardly get to turn on these rows, so the budget need not allow for it.
            best = best._replace(plans=[replace(plan, preconditions=False) for plan in best.plans])
        return best

    def run(self, start: Trial, rivals: list[Trial]) -> tuple[Sized, list[Trial]]:
        """The plan for free units, and the trials that may be blended with its lead."""
        outclassed = any(tuning.OUTCLASSING * rival.loss < start.loss for rival in rivals)
        if outclassed and self._default.n_rows <= tuning.SMALL_ROWS:
            return Sized(self._grower.sizing(start).averaged(start.plan, [], 0), start), rivals
        plan, lead, is_field = sized = self._grower.sized(self._in_best_basis(self._climb(start), rivals))
        if is_field:
            return sized, [rival for rival in rivals if rival.loss < tuning.MAX_FIELD_NOISE * lead.loss]
        others = [trial for trial in self._trials.tried.values() if trial and trial.is_free and plan.n_members > 1]
        return sized, rivals + [trial for trial in others if trial.name != lead.name and not trial.plan.lm_iterations]

    @cached_property
    def _one_step(self) -> HyperBFPlan:
        plan = replace(
            self._default,
            input_transform=self._sample.scaling.inputs.transform,
            searched=tuple(name for name in PENALTIES if getattr(self._options, name) is None),
            stiffens=False,
            dtype=None,
            solver="adam",
            n_steps=1,
            n_passes=0,
            batch_size=tuning.TRIAL_BATCH_ROWS if self._sample.rows.n_rows > tuning.TRIAL_BATCH_FROM else None,
            learning_rate=None,
            early_stopping=False,
        )
        return with_cheap_preconditioner(plan, len(self._trials.train.X))

    @property
    def _affordable_steps(self) -> float:
        n_folds = len(self._trials.folds.pairs)
        return tuning.TRIAL_SHARE * self._budget / self._trials.work(self._one_step) / math.sqrt(n_folds)

    def _for_rough_rows(self, best: Trial, base: HyperBFPlan) -> Trial:
        """Tables tend to suit long tails, and sharp units that each heed few features."""
        options, basis = self._options, self._options.bases[-1]
        sharp = {"metric": "diag", "feature_alpha": tuning.FEATURE_ALPHA}
        sharp["metric_alpha"] = tuning.SHARP_METRIC_ALPHA * base.metric_alpha
        changes: dict[str, Any] = {name: value for name, value in sharp.items() if getattr(options, name) is None}
        plans = {f"{best.name}, {basis}": replace(best.plan, basis=basis)} if basis != base.basis else {}
        plans[f"free units on axes, {basis}"] = replace(base, basis=basis, **changes)
        return self._unless_worse(best, self._trials.run_free(plans))

    def _climb(self, best: Trial) -> Trial:
        in_play, folds, run = MOVES, self._trials.folds, self._trials.run_free
        while in_play:
            by_fold = [
                Moves(plan, found, best.near_loss, self._sample, self._options, train.take(slice(tuning.SUMMARY_ROWS)))
                for plan, found, (train, _) in zip(best.plans, best.found, folds.pairs, strict=True)
            ]
            moves = {f"{best.name}, {move.__name__.replace('_', ' ')}": move for move in in_play}
            winners = self._trials.winners(best, run({name: list(map(move, by_fold)) for name, move in moves.items()}))
            in_play, best = [moves[trial.name] for trial in winners], best_of([best, *winners])
            if self._trials.spent > tuning.CLIMBING_SHARE * self._budget:
                break
        return self._with_raised_penalties(best)

    def _in_best_basis(self, best: Trial, rivals: list[Trial]) -> Trial:
        """That of a kriging which is ahead, so as to blend with it; or the Gaussian, if the rows have proved smooth."""
        leader = best_of([best, *(rival for rival in rivals if rival.plan.interpolates)])
        is_smooth = leader is best and best.near_loss < tuning.NOISY_LOSS
        if (basis := self._options.bases[0] if is_smooth else leader.plan.basis) == best.plan.basis:
            return best
        others = self._trials.run_free({f"{best.name}, {basis}": [replace(plan, basis=basis) for plan in best.plans]})
        return self._unless_worse(best, others) if is_smooth else next(iter(others), best)

    def _with_raised_penalties(self, best: Trial) -> Trial:
        """The penalties rise while that helps at all, or the units fit only noise and nothing else can stand in."""
        folds, names = self._trials.folds, [name for name in PENALTIES[:2] if getattr(self._options, name) is None]
        for _ in range(tuning.MAX_PENALTY_STEPS if names and best.near_loss > tuning.NOISY_LOSS else 0):
            raised = {name: tuning.PENALTY_STEP * getattr(best.plan, name) for name in names}
            stiffer = self._trials.run_free({f"{best.name}, stiffer": [replace(own, **raised) for own in best.plans]})
            useless = folds.honest(best.loss, tuning.FREE_FLATTERY) > folds.loss(folds.constant)
            if not stiffer or (stiffer[0].loss >= best.loss and (self._options.leaves_all_open or not useless)):
                break
            best = stiffer[0]
        return best

    def _unless_worse(self, best: Trial, others: list[Trial]) -> Trial:
        """For a change that is likelier to help than not."""
        return best_of([trial for trial in others if trial.loss < (1 + tuning.BASIS_PRIOR) * best.loss] or [best])
