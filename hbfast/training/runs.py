"""Following a recipe: from a start, through the solvers, to the parameters of one network."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.monitor import Monitor, Outcome
from hbfast.training.objective import Objective
from hbfast.training.parallel import in_threads
from hbfast.training.penalty import Penalty
from hbfast.training.problem import Problem
from hbfast.training.recipe import Recipe, Settings, batch_rows
from hbfast.training.rows import Batch
from hbfast.training.solvers import Solver
from hbfast.training.solvers.adam import Adam, Schedule
from hbfast.training.solvers.gd import GradientDescent, safe_rate
from hbfast.training.solvers.lbfgs import LBFGS
from hbfast.training.solvers.lm import LevenbergMarquardt
from hbfast.training.start import starting_point

LEARNING_RATE = 0.06
WARM_LEARNING_RATE = 0.01
MAX_ITER = {"lbfgs": 1000, "lm": 200, "gd": 2000}


class Fitted(NamedTuple):
    problem: Problem  # scaled as the outcome's parameters are
    recipe: Recipe
    outcome: Outcome
    sample: Batch


def objective_for(problem: Problem, recipe: Recipe, settings: Settings, start: Parameters) -> Objective:
    """The alphas weigh against the summed loss, and measure W against its size at the start."""
    metric = METRICS[recipe.metric]
    size = float(np.median(start.factor_sizes(metric))) or 1.0
    penalty = Penalty(recipe.alpha, recipe.metric_alpha / size**2, recipe.feature_alpha / size)
    return Objective(problem, metric, start, penalty.times(1 / problem.rows.n_total), settings.fixed)


def run_member(
    problem: Problem,
    recipe: Recipe,
    settings: Settings,
    rng: np.random.Generator,
    monitor: Monitor,
    name: str | None = None,
    held_out: Batch | None = None,
    warm: Parameters | None = None,
) -> Outcome:
    given = None if settings.centers is None else recipe.inputs.apply(settings.centers)
    start = problem.rows.ranks.first(warm or starting_point(problem, recipe, given, rng))
    objective = objective_for(problem, recipe, settings, start)
    return monitor.run(_solver(objective, recipe, settings, rng, warm is not None), name, held_out)


def finish_with_lm(
    problem: Problem, recipe: Recipe, settings: Settings, first: Outcome, monitor: Monitor, name: str | None = None
) -> Outcome:
    objective = objective_for(replace(problem, dtype="float64"), recipe, settings, first.parameters)
    solver = LevenbergMarquardt(objective, recipe.lm_iterations, _relaxes(settings))
    solver.loss = first.loss_curve[-1]
    last = monitor.run(solver, name)
    return Outcome(last.parameters, first.loss_curve + last.loss_curve, first.n_iterations + last.n_iterations)


def run_members(
    problem: Problem, recipe: Recipe, settings: Settings, seed: int, monitor: Monitor, held_out: Batch | None
) -> Outcome:
    """The average of the recipe's members, as one network."""
    # Whole members share cores better than pieces of steps, but not a disk, a checkpoint or a communicator.
    apart = problem.rows.ranks.size == problem.rows.n_windows == 1 and monitor.checkpoint is None
    n_teams = min(problem.n_threads, recipe.n_members) if apart else 1
    each = replace(problem, n_threads=problem.n_threads // n_teams)

    def run(member: int) -> Outcome:
        rng = np.random.default_rng([seed, member])
        return run_member(each, recipe, settings, rng, monitor, f"member{member}", held_out)

    members = list(in_threads(run, range(recipe.n_members), n_teams))
    if len(members) == 1:
        return members[0]
    centers, factors, weights, biases, linears = zip(*(member.parameters for member in members), strict=True)
    average = Parameters(
        np.concatenate(centers),
        np.concatenate(factors),
        np.concatenate(weights) / len(members),
        np.mean(biases, axis=0),
        np.mean(linears, axis=0) if recipe.linear else None,
    )
    curve = np.mean(list(zip(*(member.loss_curve for member in members), strict=False)), axis=1)
    return Outcome(average, curve.tolist(), max(member.n_iterations for member in members))


def _solver(objective: Objective, recipe: Recipe, settings: Settings, rng: np.random.Generator, warm: bool) -> Solver:
    problem = objective.problem
    if settings.solver in (None, "adam"):
        rate = settings.learning_rate or (WARM_LEARNING_RATE if warm else LEARNING_RATE)
        n_rows = batch_rows(settings, problem.rows.n_total, recipe.skips(problem.basis))
        seed = int(rng.integers(1 << 40))
        return Adam(objective, Schedule(recipe.n_steps, n_rows, rate, seed, stiffens=recipe.stiffens))
    max_iter = settings.max_iter or MAX_ITER[str(settings.solver)]
    if settings.solver == "gd":
        rate = settings.learning_rate or problem.rows.ranks.first(
            safe_rate(objective, problem.rows.sample(1024, rng).X)
        )
        return GradientDescent(objective, max_iter, rate=rate)
    return (LBFGS if settings.solver == "lbfgs" else LevenbergMarquardt)(objective, max_iter, _relaxes(settings))


def _relaxes(settings: Settings) -> bool:
    """Automatic penalties give way as a full-batch solver closes in on data without noise."""
    return not (settings.alpha or settings.metric_alpha or settings.feature_alpha)
