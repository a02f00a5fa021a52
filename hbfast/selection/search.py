"""Choosing a plan on held-out rows of a sample, within a budget of work that grows with the data.

Short Adam runs climb from the default plan: each wave tries every move still in play, keeps the best, and
retires those that did not help. On noisy rows the winner must also beat much simpler plans. Then the network
is grown for as long as that pays, and what is left of the budget buys members to average.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import spreads
from hbfast.network.metrics import METRICS
from hbfast.selection.budget import budget_for, finish_iterations
from hbfast.selection.folds import simplest_good, sure_gain
from hbfast.selection.moves import MOVES, Moves, scaled_penalties, whitened
from hbfast.selection.options import HyperBFOptions, obeying, with_skipping_steps
from hbfast.selection.trials import Key, Trial, Trials, seen_by
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources

Growth = Callable[[HyperBFPlan], HyperBFPlan]


class Search:
    """`default` is the plan for all the rows, of which `sample` has some."""

    def __init__(
        self, sample: ScaledDataset, options: HyperBFOptions, default: HyperBFPlan, resources: Resources
    ) -> None:
        self._sample, self._options, self._default, self._monitor = sample, options, default, resources.monitor
        self._trials = Trials(sample, resources)
        self._n_outputs = sample.rows.n_outputs
        self._budget = budget_for(sample.rows.n_rows, sample.n_dims, self._n_outputs)

    def choose(self, summary: Batch) -> HyperBFPlan:
        """`summary` is that of all the rows, on which the plan's transform is measured."""
        base = self._first_trial()
        if base is None:
            return self._default
        self._monitor.begin("choosing", None)
        plan = self._best_plan(base)
        if plan.input_transform is None or plan.input_transform is base.input_transform:
            return replace(plan, input_transform=None)
        return replace(plan, input_spreads=spreads(seen_by(plan, self._sample).inputs(summary)))

    def _first_trial(self) -> HyperBFPlan | None:
        """None for a network so large that it is trained just once."""
        one_step = replace(
            self._default,
            input_transform=self._sample.scaling.inputs.transform,
            stiffens=False,
            dtype=None,
            solver="adam",
            n_steps=1,
            n_passes=0,
            batch_size=tuning.TRIAL_BATCH_ROWS if self._sample.rows.n_rows > tuning.TRIAL_BATCH_FROM else None,
            learning_rate=None,
            early_stopping=False,
        )
        n_steps = tuning.TRIAL_SHARE * self._budget / self._trials.work(one_step) / math.sqrt(len(self._trials.folds))
        if self._options.n_units and (n_steps < tuning.HOPELESS_TRIAL_STEPS or self._default.skips):
            return None
        return replace(one_step, n_steps=round(float(np.clip(n_steps, *tuning.TRIAL_STEPS))))

    def _best_plan(self, base: HyperBFPlan) -> HyperBFPlan:
        trials = self._trials
        white = whitened(base, self._options, self._sample, trials.train, 1)
        first = trials.run({"plain": trials.on_each_fold(base), "white": trials.on_each_fold(white)})
        # Whitening discards the features' own axes and magnifies noise, so it must win clearly.
        best = self._climb(
            first["white" if "white" in _winners(first["plain"], first, tuning.WHITENING_GAIN) else "plain"]
        )
        if (simple := self._simpler(best, base)) is not best.plan:
            return self._spend_the_rest(simple, [])
        grown, still_helping = self._grow(best)
        return self._exact(best, grown) or self._spend_the_rest(grown.plan, still_helping)

    def _climb(self, best: Trial) -> Trial:
        in_play = MOVES
        while in_play:
            by_fold = [
                Moves(plan, found, best.loss, self._sample, self._options, train.take(slice(tuning.SUMMARY_ROWS)))
                for plan, found, (train, _) in zip(best.plans, best.found, self._trials.folds, strict=True)
            ]
            trials = self._trials.run({move: list(map(move, by_fold)) for move in in_play})
            in_play = _winners(best, trials)
            best = min((trials[move] for move in in_play), key=lambda trial: trial.loss, default=best)
            if self._trials.spent > tuning.CLIMBING_SHARE * self._budget:
                break
        return best

    def _simpler(self, best: Trial, base: HyperBFPlan) -> HyperBFPlan:
        """On few and noisy rows the climb flatters its winner, so a far stiffer plan wins unless surely worse."""
        n_rows, options, constant = len(self._trials.train.X), self._options, self._trials.constant_score(base.loss)
        few = n_rows < np.dot(tuning.FEW_ROWS, [1, base.n_dims])
        noisy = best.loss > (tuning.MUCH_NOISE if few else tuning.ALL_NOISE) * constant
        if options.alpha is not None or not noisy:
            return best.plan
        # The first is a ridge regression that could not fit noise if it tried.
        stiffest = max(n_rows, tuning.RIDGE_PER_DIM * base.n_dims) / base.alpha
        line = replace(base, linear=options.linear is not False)
        factors = [stiffest / tuning.PENALTY_STEP**rung for rung in range(3)]
        ladder = [self._trials.on_each_fold(scaled_penalties(line, options, factor)) for factor in factors]
        ladder.append([scaled_penalties(plan, options, tuning.PENALTY_STEP) for plan in best.plans])
        candidates = [*self._trials.run(dict(enumerate(ladder))).values(), best]
        scores = {rung: trial.scores for rung, trial in enumerate(candidates)}
        # To leave the first rung at all takes stronger evidence than to go on from there.
        has_signal = (
            simplest_good(scores, tuning.STRONG_EVIDENCE) > 0 and min(each.loss for each in candidates) < constant
        )
        return candidates[simplest_good(scores, tuning.EVIDENCE) if has_signal else 0].plan

    def _grow(self, best: Trial) -> tuple[Trial, list[Growth]]:
        """The best trial after growing, and the ways of growing that still helped when the budget ran out."""
        in_play = self._growths()
        while in_play:
            trials = self._trials.run({grow: list(map(grow, best.plans)) for grow in in_play})
            in_play = _winners(best, trials)
            best = min((trials[grow] for grow in in_play), key=lambda trial: trial.loss, default=best)
            next_wave = sum(self._trials.work(grow(best.plan)) for grow in in_play)
            if self._trials.spent + next_wave > tuning.GROWING_SHARE * self._budget:
                break
        return best, in_play

    def _growths(self) -> list[Growth]:
        may_widen = self._options.n_units is None and self._options.solver != "lm"
        return [grow for grow, may in ((wider, may_widen), (longer, self._options.max_iter is None)) if may]

    def _for_all_rows(self, tried: HyperBFPlan) -> HyperBFPlan:
        return obeying(self._options, with_skipping_steps(replace(tried, batch_size=None, n_passes=tuning.MIN_PASSES)))

    def _spend_the_rest(self, plan: HyperBFPlan, still_helping: list[Growth]) -> HyperBFPlan:
        n_rows = self._default.n_rows
        if self._default.solver != "adam":
            return self._for_all_rows(plan)
        budget = budget_for(n_rows, self._sample.n_dims, self._n_outputs)
        budget -= min(self._trials.spent, tuning.GROWING_SHARE * self._budget)
        averages = self._options.n_units is None and not METRICS[plan.metric].shared

        def affordable(plan: HyperBFPlan) -> float:
            """How many members the budget buys."""
            whole = self._for_all_rows(plan)
            # Skipping pays for its larger batches.
            usual_batch = self._default.batch_size or replace(whole, n_units=1).batch_rows(n_rows)
            return budget / whole.work(n_rows, self._n_outputs) * whole.batch_rows(n_rows) / min(usual_batch, n_rows)

        for grow in still_helping * tuning.UNTRIED_GROWTHS:
            larger, most_units = grow(plan), max(plan.n_units, n_rows / tuning.MIN_ROWS_PER_UNIT)
            if affordable(larger) >= (tuning.FEWEST_MEMBERS if averages else 1) and larger.n_units <= most_units:
                plan = larger
        if not averages:
            return self._for_all_rows(plan)
        # An average gains from members that are each a little larger than is best alone.
        for grow in self._growths():
            if affordable(grow(plan)) >= tuning.MAX_MEMBERS + 1:
                plan = grow(plan)
        return replace(
            self._for_all_rows(plan), n_members=min(2 * round(affordable(plan) / 2), tuning.MAX_MEMBERS) or 1
        )

    def _exact(self, small: Trial, rival: Trial) -> HyperBFPlan | None:
        """A plan that ends with Levenberg-Marquardt, if the data has so little noise that it wins."""
        options = self._options
        if rival.loss > tuning.NOISE_FREE_LOSS or not options.may_finish:
            return None
        metrics = [options.metric] if options.metric else [small.plan.metric, "diag"]
        sizes = [options.n_units] if options.n_units else tuning.FINISH_UNITS
        for plan in (replace(small.plan, metric=metric, n_units=size) for metric in metrics for size in sizes):
            if count := finish_iterations(plan, self._default.n_rows, self._n_outputs):
                trial = self._trials.on_first_fold(replace(plan, lm_iterations=count // tuning.TRIAL_FINISH_DIVISOR))
                # A rival free to grow and be averaged has gains still to come.
                wins = trial.loss < rival.loss / (1 if options.n_units else tuning.FINISH_GAIN)
                return self._for_all_rows(replace(plan, lm_iterations=count)) if wins else None
        return None


def wider(plan: HyperBFPlan) -> HyperBFPlan:
    return replace(plan, n_units=2 * plan.n_units)


def longer(plan: HyperBFPlan) -> HyperBFPlan:
    return replace(plan, n_steps=2 * plan.n_steps)


def _winners(best: Trial, trials: dict[Key, Trial], margin: float = tuning.MOVE_GAIN) -> list[Key]:
    gains = {key: sure_gain(best.scores, trial.scores, tuning.SLIGHT_EVIDENCE) for key, trial in trials.items()}
    return [key for key, gain in gains.items() if gain > margin * best.loss]
