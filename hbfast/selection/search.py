"""Choosing a plan on held-out rows of a sample, within a budget of work that grows with the data.

Short Adam runs climb from the default plan: each wave tries every move still in play, keeps the best, and
retires those that did not help. On noisy rows the winner must also beat much simpler plans. Then the network
is grown for as long as that pays, and `sizing` spends what is left of the budget.
"""

import math
from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import spreads
from hbfast.selection.budget import budget_for, finish_iterations
from hbfast.selection.folds import simplest_good, sure_gain
from hbfast.selection.moves import MOVES, Moves, scaled_penalties, whitened
from hbfast.selection.noise import local_noise
from hbfast.selection.options import PENALTIES, HyperBFOptions
from hbfast.selection.pace import with_cheap_preconditioner
from hbfast.selection.sizing import Growth, Sizing, wider
from hbfast.selection.trials import Key, Trial, Trials, seen_by
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources


class Search:
    """`default` is the plan for all the rows, of which `sample` has some."""

    def __init__(
        self, sample: ScaledDataset, options: HyperBFOptions, default: HyperBFPlan, resources: Resources
    ) -> None:
        self._sample, self._options, self._default, self._monitor = sample, options, default, resources.monitor
        self._trials = Trials(sample, resources)
        self._n_outputs = sample.rows.n_outputs
        # More than the usual effort goes wholly to the fit, so that it builds on the same choices and is no gamble.
        self._effort = min(options.effort, 1)
        self._budget = self._effort * budget_for(sample.rows.n_rows, sample.n_dims, self._n_outputs)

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
        one_step = with_cheap_preconditioner(one_step, len(self._trials.train.X))
        n_steps = tuning.TRIAL_SHARE * self._budget / self._trials.work(one_step) / math.sqrt(len(self._trials.folds))
        if self._options.n_units and (n_steps < tuning.HOPELESS_TRIAL_STEPS or self._default.skips):
            return None
        return replace(one_step, n_steps=round(float(np.clip(n_steps, *tuning.TRIAL_STEPS))))

    def _best_plan(self, base: HyperBFPlan) -> HyperBFPlan:
        trials = self._trials
        white = whitened(base, self._options, self._sample, trials.train, 1)
        first = trials.run({"plain": trials.on_each_fold(base), "white": trials.on_each_fold(white)})
        # Whitening discards the features' own axes and magnifies noise, so it must win clearly.
        best = first["white" if "white" in _winners(first["plain"], first, tuning.WHITENING_GAIN) else "plain"]
        if best.plan.loss.noise(best.loss, self._n_outputs) > tuning.TURNING_LOSS:
            # Axes would hardly get to turn on these rows, so the budget need not allow for it.
            best = best._replace(plans=[replace(plan, preconditions=False) for plan in best.plans])
        best = self._climb(best)
        if (simple := self._simpler(best, base)) is not best.plan:
            return self._sizing(best).averaged(replace(simple, preconditions=False), [], 0)
        grown, still_helping, (earlier_gain, gain) = self._grow(best)
        if exact := self._exact(best, grown):
            return exact
        is_field = self._may_be_field(grown, wider in still_helping and gain > tuning.STEEP_GAIN)
        if is_field and (noise_share := self._noise_share(grown)) < tuning.MAX_FIELD_NOISE:
            return self._sizing(grown).field(grown.plan, noise_share)
        # So close a fit has errors with heavy tails, and one wave without a sure gain does not make them noise.
        steepest = gain if grown.loss > tuning.SLIGHT_LOSS else max(gain, earlier_gain)
        if steepest > tuning.STEEP_GAIN and not base.loss.classifies:
            return self._sizing(grown).large(grown.plan, wider in still_helping)
        return self._sizing(grown).averaged(grown.plan, still_helping, gain)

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

    def _grow(self, best: Trial) -> tuple[Trial, list[Growth], list[float]]:
        """The best trial after growing, the ways that still helped when the budget ran out, and the last two gains."""
        in_play, gains = self._sizing(best).growths, [0.0, 0.0]
        while in_play:
            trials = self._trials.run({grow: list(map(grow, best.plans)) for grow in in_play})
            in_play, before = _winners(best, trials), best
            best = min((trials[grow] for grow in in_play), key=lambda trial: trial.loss, default=best)
            # A gain on a row or two, as beside a jump, says nothing of what a larger network would do.
            sure = sure_gain(before.scores, best.scores, tuning.STRONG_EVIDENCE) > 0
            gains.append(1 - best.loss / before.loss if sure else 0.0)
            next_wave = sum(self._trials.work(grow(best.plan)) for grow in in_play)
            if best.plan.skips or self._trials.spent + next_wave > tuning.GROWING_SHARE * self._budget:
                break
        return best, in_play, gains[-2:]

    def _may_be_field(self, best: Trial, still_widening: bool) -> bool:
        """Narrow units in their thousands have won, or the budget ran out while much was left that they could fit."""
        unfinished = still_widening and best.plan.n_dims <= tuning.MAX_FIELD_DIMS and best.loss > tuning.NOISY_LOSS
        return (best.plan.skips or unfinished) and wider in self._sizing(best).growths and not best.plan.loss.classifies

    def _noise_share(self, trial: Trial) -> float:
        data, rows = seen_by(trial.plan, self._sample), self._trials.train
        return float(np.clip(local_noise(data.inputs(rows), data.targets(rows)) / trial.loss, 1e-12, 1))

    def _sizing(self, best: Trial) -> Sizing:
        """With what is left of the budget for all the rows."""
        n_rows = self._default.n_rows
        whole = self._options.effort * budget_for(n_rows, self._sample.n_dims, self._n_outputs)
        left = whole - min(self._trials.spent, tuning.GROWING_SHARE * self._budget)
        return Sizing(self._options, n_rows, self._n_outputs, left, best.loss)

    def _exact(self, small: Trial, rival: Trial) -> HyperBFPlan | None:
        """A plan that ends with Levenberg-Marquardt, if the data has so little noise that it wins."""
        options = self._options
        if rival.loss > tuning.NOISE_FREE_LOSS or not options.may_finish:
            return None
        metrics = [options.metric] if options.metric else [small.plan.metric, "diag"]
        sizes = [options.n_units] if options.n_units else tuning.FINISH_UNITS
        for plan in (replace(small.plan, metric=metric, n_units=size) for metric in metrics for size in sizes):
            if count := finish_iterations(plan, self._default.n_rows, self._n_outputs, self._effort):
                trial = self._trials.on_first_fold(replace(plan, lm_iterations=count // tuning.TRIAL_FINISH_DIVISOR))
                # A rival free to grow and be averaged has gains still to come.
                wins = trial.loss < rival.loss / (1 if options.n_units else tuning.FINISH_GAIN)
                count = math.ceil(count * options.effort / self._effort)
                return self._sizing(trial).for_all_rows(replace(plan, lm_iterations=count)) if wins else None
        return None


def _winners(best: Trial, trials: dict[Key, Trial], margin: float = tuning.MOVE_GAIN) -> list[Key]:
    gains = {key: sure_gain(best.scores, trial.scores, tuning.SLIGHT_EVIDENCE) for key, trial in trials.items()}
    return [key for key, gain in gains.items() if gain > margin * best.loss]
