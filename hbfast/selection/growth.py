"""Growing the search's winner for as long as that pays, to see what the rest of the budget is best spent on."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.selection.budget import budget_for, finish_iterations, search_budget
from hbfast.selection.noise import local_noise
from hbfast.selection.options import HyperBFOptions
from hbfast.selection.sizing import Enlargement, Sizing, wider
from hbfast.selection.trials import Trial, Trials, best_of, seen_by
from hbfast.training.plan import HyperBFPlan


class Sized(NamedTuple):
    plan: HyperBFPlan  # for all the rows
    lead: Trial  # that is most like it
    is_field: bool = False  # then that trial is far too small to speak for it


class Grower:
    """`default` is the plan for all the rows."""

    def __init__(self, trials: Trials, options: HyperBFOptions, default: HyperBFPlan) -> None:
        self._trials, self._options, self._default, self._sample = trials, options, default, trials.sample
        self._n_outputs, self._budget = self._sample.rows.n_outputs, search_budget(options, self._sample)

    def sized(self, small: Trial) -> Sized:
        grown, still_helping, (earlier_gain, gain) = self._grow(small)
        if exact := self._exact(small, grown):
            return exact
        sizing = self.sizing(grown)
        if self._may_be_field(grown) and (noise_share := self._noise_share(grown)) < tuning.MAX_FIELD_NOISE:
            return Sized(sizing.field(grown.plan, noise_share), grown, is_field=True)
        # So close a fit has errors with heavy tails, and one wave without a sure gain does not make them noise.
        steepest = gain if grown.near_loss > tuning.SLIGHT_LOSS else max(gain, earlier_gain)
        if steepest > tuning.STEEP_GAIN and not grown.plan.loss.classifies:
            return Sized(sizing.large(grown.plan, wider in still_helping), grown)
        return Sized(sizing.averaged(grown.plan, still_helping, gain), grown)

    def _grow(self, best: Trial) -> tuple[Trial, list[Enlargement], list[float]]:
        """The best trial after growing, the ways that still helped when the budget ran out, and the last two gains."""
        in_play, gains = self.sizing(best).growths, [0.0, 0.0]
        while in_play:
            ways = {f"{best.name}, {grow.__name__}": grow for grow in in_play}
            tried = self._trials.run_free({name: list(map(grow, best.plans)) for name, grow in ways.items()})
            winners = self._trials.winners(best, tried)
            in_play, before, best = [ways[trial.name] for trial in winners], best, best_of([best, *winners])
            # A gain on a row or two, as beside a jump, says nothing of what a larger network would do.
            sure = self._trials.folds.sure_gain(before.scores, best.scores, tuning.STRONG_EVIDENCE) > 0
            gains.append(1 - best.loss / before.loss if sure else 0.0)
            next_wave = sum(self._trials.work(grow(best.plan)) for grow in in_play)
            if best.plan.skips or self._trials.spent + next_wave > tuning.GROWING_SHARE * self._budget:
                break
        return best, in_play, gains[-2:]

    def _may_be_field(self, best: Trial) -> bool:
        """Narrow units in their thousands have won, or much is left that they might fit. Between lines they sag."""
        unfinished = best.plan.n_dims <= tuning.MAX_FIELD_DIMS and best.near_loss > tuning.NOISY_LOSS
        may_widen = wider in self.sizing(best).growths and not self._trials.folds.has_lines
        enough = self._default.n_rows >= tuning.MIN_FIELD_ROWS
        return (best.plan.skips or unfinished) and may_widen and enough and best.plan.loss.squares

    def _noise_share(self, trial: Trial) -> float:
        data, rows = seen_by(trial.plan, self._sample), self._trials.train
        return float(np.clip(local_noise(data.inputs(rows), data.targets(rows)) / trial.near_loss, 1e-12, 1))

    def sizing(self, best: Trial) -> Sizing:
        """With what is left of the budget for all the rows."""
        n_rows = self._default.n_rows
        whole = self._options.effort * budget_for(n_rows, self._sample.n_dims, self._n_outputs)
        left = whole - min(self._trials.spent, tuning.GROWING_SHARE * self._budget)
        return Sizing(self._options, n_rows, self._n_outputs, left, best.near_loss)

    def _exact(self, small: Trial, rival: Trial) -> Sized | None:
        """A plan that ends with Levenberg-Marquardt, if the data has so little noise that it wins."""
        options, effort = self._options, min(self._options.effort, 1)
        if rival.near_loss > tuning.NOISE_FREE_LOSS or not options.may_finish:
            return None
        metrics = [options.metric] if options.metric else [small.plan.metric, "diag"]
        sizes = [options.n_units] if options.n_units else tuning.FINISH_UNITS
        for shape in ({"metric": metric, "n_units": size} for metric in metrics for size in sizes):
            plan = replace(small.plan, **shape)
            if count := finish_iterations(plan, self._trials.dataset, effort):
                brief = shape | {"lm_iterations": count // tuning.TRIAL_FINISH_DIVISOR}
                # A rival free to grow and be averaged has gains still to come.
                to_beat = rival.loss / (1 if options.n_units else tuning.FINISH_GAIN)
                plan = replace(plan, lm_iterations=math.ceil(count * options.effort / effort))
                trials = self._trials.run_free(
                    {f"{small.name}, finished": [replace(own, **brief) for own in small.plans]}
                )
                return next((Sized(self.sizing(t).for_all_rows(plan), t) for t in trials if t.loss < to_beat), None)
        return None
