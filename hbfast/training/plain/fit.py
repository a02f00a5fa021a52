"""Fitting a plain RBF network by a plan."""

from dataclasses import replace
from typing import Any

import numpy as np

from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.coordinates import standardised
from hbfast.training.plain.hermite import through_gradients
from hbfast.training.plain.linear import Design, NormalEquations, linear_axes, rows_if_wide
from hbfast.training.plain.many_rows import rows_to_sum, solve_on_all_rows
from hbfast.training.plain.nodes import nodes_of, solutions
from hbfast.training.plain.softmax import minimise_loss
from hbfast.training.plain.units import candidate_rows, placed_centers, round_units, stretched, with_round_units
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources
from hbfast.training.state import State


def train_plain(dataset: Dataset, plan: RBFPlan, resources: Resources) -> State:
    return solve(standardised(dataset, plan), plan, resources)


def solve(standard: ScaledDataset, plan: RBFPlan, resources: Resources, rough: bool = False) -> State:
    """A `rough` fit stops early, where the loss needs iterations."""
    dataset, round_plan = standard.rows, with_round_units(plan)
    data = stretched(standard, round_plan.stretch)
    if plan.interpolates:
        nodes = nodes_of(standard)
        resources.monitor.begin("solving", 1)
        through = _through_nodes if plan.jacobian_alpha is None or nodes.jacobians is None else through_gradients
        found = dataset.decide(lambda: through(data, round_plan, nodes, resources.n_threads))
    else:
        design, sums = summed_design(standard, round_plan, resources)
        resources.monitor.begin("solving", 1)
        found = _with_weights(design, sums, round_plan, resources, rough)
    resources.monitor.show(1)
    if METRICS[plan.metric].isotropic:
        return State(scaling=data.scaling, parameters=dataset.agreed(found))
    return State(scaling=standard.scaling, parameters=dataset.agreed(_with_diagonal_metric(found, round_plan.stretch)))


def summed_design(standard: ScaledDataset, plan: RBFPlan, resources: Resources) -> tuple[Design, np.ndarray]:
    """The one pass over the `rows_to_sum`, which serves both to choose the ridge and to solve with it."""

    def compute() -> tuple[Design, np.ndarray]:
        data, rows = stretched(standard, plan.stretch), standard.rows
        centers = rows.agreed(placed_centers(data, plan, candidate_rows(standard, plan, resources), resources))
        axes = rows.agreed(linear_axes(standard, rows_if_wide(standard), plan.stretch)) if plan.linear else None
        design = Design(data, plan, rows.agreed(round_units(centers, plan, rows.n_outputs)), axes)
        design.shift = rows.agreed(design.shift)
        resources.monitor.begin("summing", 1)
        return design, rows.agreed(design.sums(rows_to_sum(rows, plan, resources), resources, 1))

    # Only the latest is kept, for any ridge.
    latest: list[Any] = standard.rows.remember("design", list)
    key = replace(plan, alpha=0.0, linear_alpha=0.0, output_alphas=None, validation=None)
    if not latest or latest[0] != key:
        latest[:] = key, compute()
    return latest[1]


def _with_weights(design: Design, sums: np.ndarray, plan: RBFPlan, resources: Resources, rough: bool) -> Parameters:
    rows = design.data.rows
    rows_per_summed = rows.n_rows / rows_to_sum(rows, plan, resources).n_rows
    if not plan.loss.quadratic:
        return minimise_loss(design.data, plan, design, rows_per_summed * sums, resources, rough)
    equations = NormalEquations(design, rows_per_summed * sums, plan.linear_alpha, resources.n_threads)
    if rows_per_summed > 1:
        return design.parameters(solve_on_all_rows(equations, plan, resources))
    return design.parameters(equations.solve(plan.alphas(rows.n_outputs)))


def _through_nodes(data: ScaledDataset, plan: RBFPlan, nodes: Batch, n_threads: int) -> Parameters:
    """Outputs share a factorisation as far as they share a ridge."""
    targets, alphas = data.targets(nodes), plan.alphas(data.rows.n_outputs)
    parts = []
    for alpha in np.unique(alphas):
        outputs = alphas == alpha
        tries = solutions(data, plan, nodes, float(alpha), targets * outputs, n_threads)
        if (solution := next(filter(None, tries), None)) is None:
            raise ValueError(_why_singular(plan))
        parts.append(solution.found)
    centers, factors, weights, biases, linears = zip(*(part.last_layer for part in parts), strict=True)
    linear = np.sum(linears, axis=0) if plan.linear else None
    return Parameters(centers[0], factors[0], np.sum(weights, axis=0), np.sum(biases, axis=0), linear)


def _why_singular(plan: RBFPlan) -> str:
    if plan.width is None:
        return "With this basis the interpolation is singular at every width. Use another basis, or set alpha."
    return f"This width makes the interpolation singular in {plan.dtype or 'float64'}. Use a smaller one, or set alpha."


def _with_diagonal_metric(found: Parameters, stretch: np.ndarray | None) -> Parameters:
    """The same function of features that are not stretched."""
    centers, factor, weights, bias, linear = found.last_layer
    stretch = np.ones(centers.shape[1]) if stretch is None else stretch
    factors = np.tile(factor * stretch, (len(centers), 1))
    return Parameters(centers / stretch, factors, weights, bias, None if linear is None else linear * stretch[:, None])
