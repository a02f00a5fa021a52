"""Choosing a basis, its width and a stretch of the features, as far as the options leave them open."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.kernels.bases import Basis, grows, traits_of
from hbfast.selection.plain.criterion import Criterion, Trial
from hbfast.selection.plain.options import SPLINE, RBFOptions
from hbfast.training.plan import RBFPlan

OCTAVE_STEPS, MAX_OCTAVES = (2, -1, 1, -0.5, 0.5), 8  # of the relative width; the first strides over local dips


class Finalists(NamedTuple):
    best: Trial
    baseline: Trial | None  # the thin plate on the first of the stretches; the best is no worse in the gaps
    trials: list[Trial]  # each basis at its best, and the thin plate on each stretch


@dataclass(frozen=True)
class Search:
    options: RBFOptions
    judge: Callable[[RBFPlan], Trial]
    criterion: Criterion
    linear_alpha: float | None  # None where a linear term is of no use
    may_grow: bool

    def run(self, plan: RBFPlan, stretches: list[np.ndarray | None]) -> Finalists:
        bases = [basis for basis in self.options.bases if self.may_grow or not grows(basis)] or self.options.bases
        splines, bells = ([basis for basis in bases if bool(traits_of(basis).power) == kind] for kind in (True, False))
        trials = [self._trial(plan, splines[0], stretch) for stretch in stretches] if splines else []
        baseline = trials[0] if splines[:1] == [SPLINE] else None
        if splines:
            stretch = self.criterion.safest_good(trials).plan.stretch
            trials += [self._trial(plan, basis, stretch) for basis in splines[1:]]
        if bells:
            middling, stretch = replace(plan, relative_width=tuning.MIDDLING_WIDTH), stretches[0]
            if len(stretches) > 1:
                tried = [self._trial(middling, bells[0], each) for each in stretches]
                stretch = self.criterion.safest_good(tried).plan.stretch
            trials += [self._at_best_width(plan, basis, stretch) for basis in bells]
        return Finalists(self.criterion.safest_good(trials, baseline), baseline, trials)

    def confirm(self, finalists: Finalists) -> Trial:
        """Judge again a choice made on some of the rows. While it does worse than a constant, as one that cannot be
        solved does, its units narrow, and last the thin plate on standardised features is tried."""
        best, baseline, _ = finalists
        plan, trials = best.plan, [] if baseline is None or baseline is best else [self.judge(baseline.plan)]
        trials.append(self.judge(plan))
        while not traits_of(plan.basis).power and plan.relative_width > 1 and self.criterion(trials[-1]) > 0:
            plan = replace(plan, relative_width=plan.relative_width / 2)
            trials.append(self.judge(plan))
        if baseline is not None and min(map(self.criterion, trials)) > 0:
            trials.append(self.judge(replace(baseline.plan, stretch=None)))
        return self.criterion.safest_good(trials, None if baseline is None else trials[0])

    def _trial(self, plan: RBFPlan, basis: str | Basis, stretch: np.ndarray | None) -> Trial:
        helps = grows(basis) or self.linear_alpha is not None
        linear = helps if self.options.linear is None else self.options.linear
        alpha = 0.0 if grows(basis) else self.linear_alpha or 0.0
        return self.judge(replace(plan, basis=basis, stretch=stretch, linear=linear, linear_alpha=alpha))

    def _at_best_width(self, plan: RBFPlan, basis: str | Basis, stretch: np.ndarray | None) -> Trial:
        """Walk downhill in ever finer steps."""
        if self.options.width is not None:
            return self._trial(plan, basis, stretch)
        trials: dict[float, Trial] = {}

        def loss_at(octave: float) -> float:
            if octave not in trials:
                trials[octave] = self._trial(replace(plan, relative_width=2.0**octave), basis, stretch)
            return self.criterion(trials[octave])

        best = 0.0
        for step in OCTAVE_STEPS:
            while abs(best + step) <= MAX_OCTAVES and loss_at(best + step) < loss_at(best):
                best += step
                if step % 1:
                    return trials[best]
        return trials[best]
