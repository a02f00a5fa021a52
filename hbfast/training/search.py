"""Choosing a recipe on held-out rows of a sample, within a budget of work that grows with the data.

Short Adam runs climb from the default recipe: each wave tries every move still in play, keeps the
best, and retires those that did not help. On noisy rows the winner must also beat much simpler recipes.
Then the network is grown for as long as that pays, and what
is left of the budget buys members to average.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from hbfast.kernels.driver import Quantity
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.folds import folds, simplest_good, sure_gain, weighted_squares
from hbfast.training.monitor import Monitor
from hbfast.training.moves import MOVES, Moves, scaled_penalties, whitened
from hbfast.training.parallel import in_threads
from hbfast.training.problem import Problem
from hbfast.training.recipe import CORE_SECOND, Recipe, Settings, batch_rows, with_steps_for
from hbfast.training.runs import finish_with_lm, run_member

MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES = 1 << 17, 1 << 21
# Shares of the budget: one trial, and the most that climbing and then growing may have used.
TRIAL_SHARE, CLIMBING_SHARE, GROWING_SHARE = 0.018, 0.3, 0.5
NOISE_FREE_LOSS, NOISY_LOSS = 1e-3, 0.15  # shares of the targets' variance
WILD_RESIDUAL = 3.0  # in spreads of the target
MAX_MEMBERS = 4  # eight gain under 1% more, and double the cost of prediction
MIN_STEPS, MAX_STEPS = 300, 3000

Key = TypeVar("Key")
Growth = Callable[[Recipe], Recipe]


class Trial(NamedTuple):
    """One choice, tried on each fold. A transform learned on one fold has seen the others' held-out rows,
    so each fold has a recipe of its own."""

    recipes: list[Recipe]
    found: list[Parameters]
    losses: np.ndarray  # of each held-out row, weighted

    @property
    def recipe(self) -> Recipe:
        return self.recipes[0]

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def budget_for(n_rows: int, n_dims: int, n_outputs: int) -> float:
    """About half a core-second for 600 rows of 4 columns, and as the square root of the data from there."""
    return 0.55 * CORE_SECOND * math.sqrt(n_rows / 600) * (min(n_dims, 64) * math.sqrt(n_outputs) / 4) ** 0.35


def lm_iterations(recipe: Recipe, n_rows: int, n_outputs: int) -> int:
    """How long a Levenberg-Marquardt finish can afford to be; 0 if too short, or if it could fit noise."""
    budget = CORE_SECOND * min(0.18 * (n_rows / 600) ** 3, 8)
    count = min(int(budget / recipe.lm_cost(n_rows, n_outputs)), 200)
    return count if count >= 40 and recipe.n_parameters(n_outputs) <= 0.7 * n_rows * n_outputs else 0


class Search:
    def __init__(self, problem: Problem, settings: Settings, seed: int, monitor: Monitor) -> None:
        rng = np.random.default_rng([seed, 1 << 20])
        self._n_rows = problem.rows.n_total
        size = min(MAX_SAMPLE_ROWS, max(2048, MAX_SAMPLE_VALUES // problem.rows.n_features))
        sample = problem.rows.sample(size, rng)
        self._problem = replace(problem.on(sample), dtype="float32", backend="auto")
        self._folds = folds(sample, rng)
        self._train = self._folds[0][0]
        self._asked = settings
        self._settings = replace(
            settings,
            solver="adam",
            max_iter=None,
            learning_rate=None,
            batch_size=256 if len(sample.X) > 1 << 15 else None,
        )
        self._seed, self._monitor = seed, monitor
        self._budget = budget_for(len(sample.X), problem.n_dims, problem.n_outputs)
        self._spent = 0.0

    def choose(self, default: Recipe) -> Recipe:
        steps = TRIAL_SHARE * self._budget / self._cost(replace(default, n_steps=1)) / math.sqrt(len(self._folds))
        if self._asked.n_units and (steps < MIN_STEPS / 8 or default.skips(self._problem.basis)):
            return default  # a network this large is trained once
        self._monitor.begin("choosing", None)
        base = replace(default, stiffens=False, n_steps=round(min(max(steps, MIN_STEPS), MAX_STEPS)))
        first = self._try(
            {
                "plain": self._on_each_fold(base),
                "white": self._on_each_fold(whitened(base, self._asked, self._train, 1)),
            }
        )
        # Whitening discards the features' own axes and magnifies noise, so it must win clearly.
        best = self._climb(first["white" if "white" in _winners(first["plain"], first, 0.05) else "plain"])
        if (simple := self._simpler(best, base)) is not best.recipe:
            return self._spend_the_rest(simple, [])
        grown, still_helping = self._grow(best)
        return self._exact(best, grown) or self._spend_the_rest(grown.recipe, still_helping)

    def _climb(self, best: Trial) -> Trial:
        in_play = MOVES
        while in_play:
            by_fold = [
                Moves(recipe, found, best.loss, self._problem, self._asked, train.take(slice(8192)))
                for recipe, found, (train, _) in zip(best.recipes, best.found, self._folds, strict=True)
            ]
            trials = self._try({move: list(map(move, by_fold)) for move in in_play})
            in_play = _winners(best, trials)
            best = min((trials[move] for move in in_play), key=lambda trial: trial.loss, default=best)
            if self._spent > CLIMBING_SHARE * self._budget:
                break
        return best

    def _simpler(self, best: Trial, base: Recipe) -> Recipe:
        """On few and noisy rows the climb flatters its winner, so a far stiffer recipe wins unless surely worse."""
        n_rows, asked = len(self._train.X), self._asked
        noisy = best.loss > NOISY_LOSS * self._variance() and n_rows < 5000 + 50 * base.n_dims
        if asked.alpha is not None or not (noisy or best.loss > 0.98 * self._variance()):
            return best.recipe
        # The first is a ridge regression that could not fit noise if it tried.
        stiffest, line = max(n_rows, 10 * base.n_dims) / base.alpha, replace(base, linear=asked.linear is not False)
        lines = {step: self._on_each_fold(scaled_penalties(line, asked, stiffest / step)) for step in (1, 8, 64)}
        trials = self._try(lines | {0: [scaled_penalties(recipe, asked, 8) for recipe in best.recipes]})
        candidates = [*trials.values(), best]
        scores = {rung: trial.losses for rung, trial in enumerate(candidates)}
        # To leave the first rung at all takes stronger evidence than to go on from there.
        has_signal = simplest_good(scores, 2) > 0 and min(trial.loss for trial in candidates) < self._variance()
        return candidates[simplest_good(scores, 1) if has_signal else 0].recipe

    def _variance(self) -> float:
        """The score of predicting the mean."""
        problem, Y = self._problem, self._train.Y
        targets = problem.one_hot(Y) if problem.classifies else problem.targets.apply(Y)
        targets = targets.clip(-WILD_RESIDUAL, WILD_RESIDUAL) if problem.loss.name == "huber" else targets
        return float(weighted_squares(targets - np.average(targets, 0, self._train.weights), self._train).mean())

    def _grow(self, best: Trial) -> tuple[Trial, list[Growth]]:
        """The best trial after growing, and the ways of growing that still helped when the budget ran out."""
        in_play = self._growths()
        while in_play:
            trials = self._try({grow: list(map(grow, best.recipes)) for grow in in_play})
            in_play = _winners(best, trials)
            best = min((trials[grow] for grow in in_play), key=lambda trial: trial.loss, default=best)
            if self._spent + sum(self._cost(grow(best.recipe)) for grow in in_play) > GROWING_SHARE * self._budget:
                break
        return best, in_play

    def _growths(self) -> list[Growth]:
        may_widen = self._asked.n_units is None and self._asked.solver != "lm"
        return [grow for grow, may in ((wider, may_widen), (longer, self._asked.max_iter is None)) if may]

    def _spend_the_rest(self, recipe: Recipe, still_helping: list[Growth]) -> Recipe:
        asked, n_outputs = self._asked, self._problem.n_outputs
        if asked.solver not in (None, "adam"):
            return recipe
        budget = budget_for(self._n_rows, self._problem.n_dims, n_outputs) - min(
            self._spent, GROWING_SHARE * self._budget
        )
        averages = asked.n_units is None and not METRICS[recipe.metric].shared

        def affordable(recipe: Recipe) -> float:
            """How many members the budget buys."""
            whole = with_steps_for(recipe, asked, self._n_rows, self._problem.basis)
            return budget / (whole.n_steps * batch_rows(asked, self._n_rows) * recipe.row_cost(n_outputs))

        for grow in still_helping * 4:
            larger = grow(recipe)
            if affordable(larger) >= (1.8 if averages else 1) and larger.n_units <= max(
                recipe.n_units, self._n_rows / 16
            ):
                recipe = larger
        if not averages:
            return recipe
        # An average gains from members that are each a little larger than is best alone.
        for grow in self._growths():
            if affordable(grow(recipe)) >= 5:
                recipe = grow(recipe)
        return replace(recipe, n_members=min(2 * round(affordable(recipe) / 2), MAX_MEMBERS) or 1)

    def _exact(self, small: Trial, rival: Trial) -> Recipe | None:
        """A recipe that ends with Levenberg-Marquardt, if the data has so little noise that it wins."""
        asked, problem = self._asked, self._problem
        if rival.loss > NOISE_FREE_LOSS or not may_finish_with_lm(problem, asked):
            return None
        metrics = [asked.metric] if asked.metric else [small.recipe.metric, "diag"]
        sizes = [asked.n_units] if asked.n_units else [64, 48, 32, 24, 16]
        for recipe in (replace(small.recipe, metric=metric, n_units=size) for metric in metrics for size in sizes):
            if count := lm_iterations(recipe, self._n_rows, problem.n_outputs):
                trial = self._trial(
                    [replace(recipe, lm_iterations=count // 3)], problem.n_threads
                )  # on one fold: it is dear
                # A rival free to grow and be averaged has gains still to come.
                wins = trial.loss < rival.loss / (1 if asked.n_units else 2)
                return replace(recipe, lm_iterations=count) if wins else None
        return None

    def _on_each_fold(self, recipe: Recipe | None) -> list[Recipe | None]:
        return [recipe] * len(self._folds)

    def _try(self, candidates: Mapping[Key, Sequence[Recipe | None]]) -> dict[Key, Trial]:
        """Try those that apply on every fold."""
        plans = {key: list(filter(None, recipes)) for key, recipes in candidates.items() if all(recipes)}
        self._spent += sum(self._cost(recipes[0]) for recipes in plans.values())
        n_teams = max(1, min(self._problem.n_threads, len(plans)))
        trials = in_threads(partial(self._trial, n_threads=self._problem.n_threads // n_teams), plans.values(), n_teams)
        return dict(zip(plans, trials, strict=True))

    def _trial(self, recipes: list[Recipe], n_threads: int) -> Trial:
        found, scores = [], []
        for recipe, (train, held_out) in zip(recipes, self._folds, strict=False):
            problem = replace(self._problem.on(train), inputs=recipe.inputs, n_threads=n_threads)
            # One seed for all trials, so that they differ by their recipes and less by luck.
            rng = np.random.default_rng(self._seed)
            outcome = run_member(problem.mapped(), recipe, self._settings, rng, self._monitor)
            if recipe.lm_iterations:
                outcome = finish_with_lm(problem, recipe, self._settings, outcome, self._monitor)
            outputs = problem.evaluate(Quantity.OUTPUTS, outcome.parameters, METRICS[recipe.metric], held_out.X)
            limit = WILD_RESIDUAL if problem.loss.name == "huber" else np.inf
            found.append(outcome.parameters)
            scores.append(weighted_squares(problem.residuals(outputs, held_out.Y).clip(-limit, limit), held_out))
        return Trial(recipes, found, np.concatenate(scores))

    def _cost(self, recipe: Recipe) -> float:
        return (
            recipe.n_steps * batch_rows(self._settings, len(self._train.X)) * recipe.row_cost(self._problem.n_outputs)
        )


def may_finish_with_lm(problem: Problem, settings: Settings) -> bool:
    untouched = settings.solver is None and settings.max_iter is None and not settings.early_stopping
    return untouched and problem.loss.name == "squared_error" and settings.dtype != "float32"


def wider(recipe: Recipe) -> Recipe:
    return replace(recipe, n_units=2 * recipe.n_units)


def longer(recipe: Recipe) -> Recipe:
    return replace(recipe, n_steps=2 * recipe.n_steps)


def _winners(best: Trial, trials: dict[Key, Trial], margin: float = 0.005) -> list[Key]:
    return [key for key, trial in trials.items() if sure_gain(best.losses, trial.losses, 0.5) > margin * best.loss]
