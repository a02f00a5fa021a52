"""Training a HyperBF network: choose a recipe, follow it, and perhaps finish exactly."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network
from hbfast.training import folds, onward, search, task
from hbfast.training.monitor import Monitor, Outcome
from hbfast.training.problem import Problem
from hbfast.training.recipe import CORE_SECOND, Recipe, Settings, batch_rows, default_recipe, with_steps_for
from hbfast.training.rows import Batch
from hbfast.training.runs import Fitted, finish_with_lm, run_member, run_members

HELD_OUT_SHARE = 0.1
# Numba's triangular kernels are a few percent faster and take seconds to compile (docs/performance.md).
NUMBA_WORK = 100 * CORE_SECOND


def fit(problem: Problem, settings: Settings, seed: int, monitor: Monitor, warm: Network | None = None) -> Fitted:
    """`problem` is in the user's units. A `warm` network is trained further, in its own input space."""
    sample, ranks, n_rows = task.draw_sample(problem.rows, seed), problem.rows.ranks, problem.rows.n_total
    if warm:
        problem = onward.scaled_as(warm, problem, sample, settings.scale)
        recipe = onward.recipe_of(warm, problem, settings)
    else:
        problem = task.scaled(problem, sample, settings.scale)
        problem = problem if settings.scale else task.zoomed_to_fit(problem, sample)
        recipe = default_recipe(settings, problem.inputs, n_rows)
    searches = warm is None and not (settings.n_units and settings.metric) and n_rows >= folds.MIN_ROWS
    if searches:
        chooser = search.Search(problem, settings, seed, monitor)
        with ranks.failing_together():
            recipe = chooser.choose(recipe) if ranks.rank == 0 else recipe
        recipe = ranks.first(recipe)
        del chooser
    problem = replace(problem, inputs=recipe.inputs)

    held_out = None
    if settings.early_stopping and n_rows >= folds.MIN_ROWS:
        size = min(round(HELD_OUT_SHARE * n_rows), folds.MAX_HELD_OUT)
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
    recipe = replace(
        recipe, alpha=recipe.alpha * outcome.stiffness, metric_alpha=recipe.metric_alpha * outcome.stiffness
    )
    looks_exact = outcome.loss_curve[-1] < search.NOISE_FREE_LOSS
    if not searches and looks_exact and search.may_finish_with_lm(problem, settings):
        recipe = replace(recipe, lm_iterations=search.lm_iterations(recipe, n_rows, problem.n_outputs))
    if recipe.lm_iterations:
        monitor.begin("finishing", 1)
        finished = finish_with_lm(training, recipe, settings, outcome, monitor, "finish")
        if ranks.first(_overshoots(problem, recipe, finished, outcome, sample)):
            recipe = replace(recipe, lm_iterations=0)
        else:
            outcome = finished
    return Fitted(problem, recipe, outcome, sample)


def _overshoots(problem: Problem, recipe: Recipe, exact: Outcome, smooth: Outcome, sample: Batch) -> bool:
    """Whether the exact fit has spikes between neighbouring rows, as it may where the target jumps."""
    u = problem.inputs.apply(sample.X)
    neighbours = u[KDTree(u).query(u, list(range(1, min(len(u), 7) + 1)))[1]]
    between = np.concatenate([share * neighbours + (1 - share) * u[:, None] for share in (0.25, 0.5)]).reshape(
        -1, u.shape[1]
    )
    in_u = replace(problem, inputs=ColumnMap.identity(u.shape[1]))
    sharp, soft = (
        in_u.evaluate(Quantity.OUTPUTS, each.parameters, METRICS[recipe.metric], between) for each in (exact, smooth)
    )
    known = np.vstack([soft, problem.targets.apply(sample.Y)])
    excess = np.maximum(sharp.max(axis=0) - known.max(axis=0), known.min(axis=0) - sharp.min(axis=0))
    return bool((excess > 0.05 * np.ptp(known, axis=0) + 1e-6).any())


def _backend(problem: Problem, recipe: Recipe, settings: Settings) -> str:
    """From the problem's size alone, so that results repeat whatever is cached."""
    n_rows = problem.rows.n_total
    work = recipe.n_members * recipe.n_steps * batch_rows(settings, n_rows) * recipe.row_cost(problem.n_outputs)
    repays = METRICS[recipe.metric].triangular and work > NUMBA_WORK and not recipe.skips(problem.basis)
    return "numba" if problem.backend == "auto" and repays else problem.backend
