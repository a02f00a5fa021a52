"""Going on from a fitted network: a warm start's problem and recipe, and `partial_fit`'s one pass."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network
from hbfast.training import scaling, task
from hbfast.training.monitor import Monitor, Outcome
from hbfast.training.problem import Problem
from hbfast.training.recipe import Recipe, Settings, default_recipe
from hbfast.training.rows import Batch
from hbfast.training.runs import WARM_LEARNING_RATE, Fitted, objective_for
from hbfast.training.solvers.adam import Adam, Schedule
from hbfast.training.start import starting_point

BATCH_ROWS = 64
ROWS_TO_SETTLE = 64  # the fewest from which a stream's scaling and centres are fixed


class Momentum(NamedTuple):
    """What one call of `partial_fit` hands to the next."""

    targets: ColumnMap
    zoom: float
    adam: dict[str, np.ndarray]
    early_rows: Batch | None  # all rows so far, while they are too few to settle on


def scaled_as(network: Network, problem: Problem, sample: Batch, scale: bool) -> Problem:
    """`problem` in the network's own input space."""
    problem = task.scaled(problem, sample, scale, ColumnMap.of(network.input_offset, network.input_transform))
    if not problem.classifies:
        # A few new rows say little of the targets' spread, but the network remembers it.
        in_u = replace(problem, inputs=ColumnMap.identity(problem.n_dims))
        outputs = in_u.evaluate(Quantity.OUTPUTS, task.parameters_of(network), METRICS[network.metric], network.centers)
        known = task.reciprocal(np.array([scaling.deviation(column - column[0]) for column in outputs.T]))
        offset, found, _ = problem.targets
        both = np.where((known > 0) & (found > 0), np.minimum(known, found), known + found)
        problem = replace(problem, targets=problem.rows.ranks.first(_awake(ColumnMap.of(offset, both))))
    sizes = task.parameters_of(network).factor_sizes(METRICS[network.metric])
    return problem if scale else task.zoomed(problem, float(np.median(sizes)))


def recipe_of(network: Network, problem: Problem, settings: Settings) -> Recipe:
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
    return default_recipe(replace(settings, **structure), problem.inputs, problem.rows.n_total)


def one_pass(
    problem: Problem, settings: Settings, seed: int, network: Network | None, momentum: Momentum | None, n_seen: int
) -> tuple[Fitted, Momentum]:
    """One pass of Adam at a constant rate, after `n_seen` earlier rows."""
    n_seen += problem.rows.n_total
    if momentum and momentum.early_rows:
        problem = problem.on(Batch.join([momentum.early_rows, problem.rows.take(slice(None))]))
        network = momentum = None
    sample, n_rows = task.draw_sample(problem.rows, seed), problem.rows.n_total
    if network is None:
        problem = task.scaled(problem, sample, settings.scale)
        problem = replace(problem, inputs=_awake(problem.inputs), targets=_awake(problem.targets))
        problem = problem if settings.scale else task.zoomed_to_fit(problem, sample)
        recipe = default_recipe(replace(settings, n_units=settings.n_units or 64), problem.inputs, n_rows)
        given = None if settings.centers is None else problem.inputs.apply(settings.centers)
        start = starting_point(problem, recipe, given, np.random.default_rng(seed))
    else:
        if momentum:
            inputs = ColumnMap.of(network.input_offset, network.input_transform)
            problem = task.zoomed(replace(problem, inputs=inputs, targets=momentum.targets), momentum.zoom)
        else:
            problem = scaled_as(network, problem, sample, settings.scale)
        recipe, start = recipe_of(network, problem, settings), task.from_network(problem, network)

    objective = objective_for(problem, recipe, settings, start)
    objective = replace(objective, penalty=objective.penalty.times(n_rows / n_seen))
    n_batch_rows = min(n_rows, settings.batch_size or max(BATCH_ROWS, n_rows // 256))
    rate = settings.learning_rate or WARM_LEARNING_RATE * math.sqrt(min(1, n_batch_rows / BATCH_ROWS))
    solver = Adam(objective, Schedule(n_rows // n_batch_rows, n_batch_rows, rate, seed, decays=False))
    if momentum:
        solver.restore(solver.state() | momentum.adam)
        solver.last_step += solver.step
    with Monitor() as monitor:
        parameters, curve, *_ = monitor.run(solver)
    carried = {name: value for name, value in solver.state().items() if name.startswith(("step", "first", "second"))}
    early_rows = sample if network is None and n_rows < ROWS_TO_SETTLE else None
    outcome = Outcome(parameters, [float(np.mean(curve))], 1)
    return Fitted(problem, recipe, outcome, sample), Momentum(problem.targets, problem.zoom, carried, early_rows)


def _awake(column_map: ColumnMap) -> ColumnMap:
    """A column that is constant in these rows may vary in others, so it must keep a usable scale."""
    guess = 1 / np.maximum(np.abs(column_map.offset), 1)
    return ColumnMap.of(column_map.offset, np.where(column_map.transform == 0, guess, column_map.transform))
