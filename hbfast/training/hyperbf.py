"""Training a HyperBF network: a whole fit, a warm start, or one more pass."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network
from hbfast.training import search, task
from hbfast.training.monitor import Monitor, Outcome
from hbfast.training.problem import Problem
from hbfast.training.recipe import CORE_SECOND, Recipe, Settings, batch_rows, default_recipe, with_steps_for
from hbfast.training.rows import Batch
from hbfast.training.runs import WARM_LEARNING_RATE, finish_with_lm, objective_for, run_member, run_members
from hbfast.training.solvers.adam import Adam, Schedule
from hbfast.training.start import starting_point

HELD_OUT_SHARE = 0.1
# Numba's triangular kernels are a few percent faster and take seconds to compile (docs/performance.md).
NUMBA_WORK = 100 * CORE_SECOND


class Fitted(NamedTuple):
    problem: Problem  # scaled as the outcome's parameters are
    recipe: Recipe
    outcome: Outcome
    sample: Batch


def fit(problem: Problem, settings: Settings, seed: int, monitor: Monitor, warm: Network | None = None) -> Fitted:
    """`problem` is in the user's units. A `warm` network is trained further, in its own input space."""
    sample, ranks, n_rows = task.draw_sample(problem.rows, seed), problem.rows.ranks, problem.rows.n_total
    problem = task.scaled(problem, sample, settings.scale, _input_map(warm) if warm else None)
    if warm:
        problem = replace(problem, targets=_awake(problem.targets))
    recipe = _recipe_of(warm, settings, n_rows) if warm else default_recipe(settings, problem.inputs, n_rows)
    searches = warm is None and not (settings.n_units and settings.metric) and n_rows >= search.MIN_ROWS
    if searches:
        chooser = search.Search(problem, settings, seed, monitor)
        with ranks.failing_together():
            recipe = chooser.choose(recipe) if ranks.rank == 0 else recipe
        recipe = ranks.first(recipe)
        del chooser
    problem = replace(problem, inputs=recipe.inputs)

    held_out = None
    if settings.early_stopping and n_rows >= search.MIN_ROWS:
        size = min(round(HELD_OUT_SHARE * n_rows), search.MAX_HELD_OUT)
        rows, held_out = problem.rows.split(size, np.random.default_rng([seed, 1 << 22]))
        problem = replace(problem, rows=rows)
    recipe = with_steps_for(recipe, settings, problem.rows.n_total, problem.basis)
    problem = replace(problem, backend=_backend(problem, recipe, settings))
    training = problem if held_out else problem.mapped()

    monitor.begin("training", recipe.n_members)
    if warm:
        start = task.from_network(problem, warm)
        outcome = run_member(training, recipe, settings, np.random.default_rng(seed), monitor, "warm", held_out, start)
    else:
        outcome = run_members(training, recipe, settings, seed, monitor, held_out)
    if (
        not searches
        and outcome.loss_curve[-1] < search.NOISE_FREE_LOSS
        and search.may_finish_with_lm(problem, settings)
    ):
        recipe = replace(recipe, lm_iterations=search.lm_iterations(recipe, n_rows, problem.n_outputs))
    if recipe.lm_iterations:
        monitor.begin("finishing", 1)
        outcome = finish_with_lm(training, recipe, settings, outcome, monitor, "finish")
    return Fitted(problem, recipe, outcome, sample)


class Momentum(NamedTuple):
    """What one call of `partial_fit` hands to the next."""

    targets: ColumnMap
    adam: dict[str, np.ndarray]
    n_rows_seen: int


def one_pass(
    problem: Problem, settings: Settings, seed: int, network: Network | None, momentum: Momentum | None
) -> tuple[Fitted, Momentum]:
    """One pass of Adam at a constant rate. The first call fixes the scaling and the units."""
    sample, n_rows = task.draw_sample(problem.rows, seed), problem.rows.n_total
    problem = task.scaled(problem, sample, settings.scale, _input_map(network) if network else None)
    if momentum:
        problem = replace(problem, targets=momentum.targets)
    else:
        problem = replace(problem, targets=_awake(problem.targets))
    if network:
        recipe, start = _recipe_of(network, settings, n_rows), task.from_network(problem, network)
    else:
        problem = replace(problem, inputs=_awake(problem.inputs))
        recipe = default_recipe(replace(settings, n_units=settings.n_units or 64), problem.inputs, n_rows)
        given = None if settings.centers is None else problem.inputs.apply(settings.centers)
        start = starting_point(problem, recipe, given, np.random.default_rng(seed))

    n_rows_seen = n_rows + (momentum.n_rows_seen if momentum else 0)
    objective = objective_for(problem, recipe, settings, start)
    objective = replace(objective, penalty=objective.penalty.times(n_rows / n_rows_seen))
    n_batch_rows = min(n_rows, settings.batch_size or max(64, n_rows // 256))
    rate = settings.learning_rate or WARM_LEARNING_RATE
    solver = Adam(objective, Schedule(n_rows // n_batch_rows, n_batch_rows, rate, seed, decays=False))
    if momentum:
        solver.restore(solver.state() | momentum.adam)
        solver.last_step += solver.step
    with Monitor() as monitor:
        parameters, curve, _ = monitor.run(solver)
    carried = {name: value for name, value in solver.state().items() if name.startswith(("step", "first", "second"))}
    outcome = Outcome(parameters, [float(np.mean(curve))], 1)
    return Fitted(problem, recipe, outcome, sample), Momentum(problem.targets, carried, n_rows_seen)


def _awake(column_map: ColumnMap) -> ColumnMap:
    """A column that is constant in these rows may vary in others, so it must keep a usable scale."""
    guess = 1 / np.maximum(np.abs(column_map.offset), 1)
    return ColumnMap.of(column_map.offset, np.where(column_map.transform == 0, guess, column_map.transform))


def _input_map(network: Network) -> ColumnMap:
    return ColumnMap.of(network.input_offset, network.input_transform)


def _recipe_of(network: Network, settings: Settings, n_rows: int) -> Recipe:
    structure: dict[str, Any] = {
        "n_units": network.n_units,
        "metric": network.metric,
        "linear": network.linear is not None,
        "rank": METRICS[network.metric].rank(network.factors) or settings.rank,
    }
    for name, value in structure.items():
        if getattr(settings, name) not in (None, value):
            raise ValueError(
                f"Cannot go on from a network with {name}={value!r} when {name}={getattr(settings, name)!r}. "
                "Fit afresh, with warm_start=False."
            )
    return default_recipe(replace(settings, **structure), _input_map(network), n_rows)


def _backend(problem: Problem, recipe: Recipe, settings: Settings) -> str:
    """From the problem's size alone, so that results repeat whatever is cached."""
    n_rows = problem.rows.n_total
    work = recipe.n_members * recipe.n_steps * batch_rows(settings, n_rows) * recipe.row_cost(problem.n_outputs)
    repays = METRICS[recipe.metric].triangular and work > NUMBA_WORK and not recipe.skips(problem.basis)
    return "numba" if problem.backend == "auto" and repays else problem.backend
