"""Least squares on far more rows than units.

Summing the normal equations costs the square of the units for each row. So only a sample is summed, and it
preconditions conjugate gradients on all rows, whose few passes cost no more than the units for each.
"""

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.training.mean_loss import MeanLoss
from hbfast.training.plain.linear import Design, NormalEquations
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources

SUMMED_ROWS_PER_UNIT, MIN_ROWS_PER_SUMMED = 12, 2  # with so many summed, each pass over the rest gains tenfold
UNITS_PER_COLUMN = 30  # with fewer, summing every row costs no more than a few passes
SOLVING_TOLERANCE, MAX_SOLVING_PASSES = 5e-4, 50  # of the loss, left to gain; most fits stop after a few
LOSS_ROWS = 1000  # enough to tell the loss that is left


def rows_to_sum(rows: Dataset, plan: RBFPlan, resources: Resources) -> Dataset:
    n_units = plan.n_units or rows.n_rows
    size = max(tuning.SUMMARY_ROWS, SUMMED_ROWS_PER_UNIT * n_units)
    passes_pay = n_units >= UNITS_PER_COLUMN * (rows.n_features + rows.n_outputs)
    if not passes_pay or rows.n_rows < MIN_ROWS_PER_SUMMED * size:
        return rows

    def draw() -> Dataset:
        sample, groups = rows.sample_with_groups(size, resources.random("summed"))
        return rows.of(sample).changed(groups=groups)

    return rows.remember(("summed", size), draw)


def solve_on_all_rows(equations: NormalEquations, plan: RBFPlan, resources: Resources) -> np.ndarray:
    """The unknowns, from `equations` that stand for all rows but were summed over some. Outputs go side by side."""
    design, rows = equations.design, equations.design.data.rows
    alphas = plan.alphas(rows.n_outputs)
    factors = {alpha: equations.factorised(alpha) for alpha in np.unique(alphas)}
    unknowns = rows.agreed(equations.solve(alphas))
    mean_loss = MeanLoss(design.data, plan, design.parameters(unknowns), resources, "float64")

    def half_gradient(point: np.ndarray) -> np.ndarray:
        loss, gradient = mean_loss.value_and_gradient(design.parameters(point))
        resources.monitor.show(1 / MAX_SOLVING_PASSES, loss)
        pulls = design.pulls(point, plan.linear_alpha, alphas)
        return rows.n_rows / 2 * design.by_unknowns(gradient) + pulls

    def preconditioned(gradient: np.ndarray) -> np.ndarray:
        by_terms, by_weights = equations.by_parts(gradient)
        for alpha, factor in factors.items():
            by_weights[:, alphas == alpha] = factor.solve(by_weights[:, alphas == alpha])
        return equations.completed(by_terms, by_weights)

    gradient, losses = half_gradient(unknowns), _summed_errors(design, unknowns, rows_to_sum(rows, plan, resources))
    direction, earlier_gains = np.zeros_like(unknowns), np.ones(rows.n_outputs)
    for _ in range(MAX_SOLVING_PASSES):
        newton = preconditioned(gradient)
        gains = np.sum(gradient * newton, axis=0)
        if rows.agreed((gains <= SOLVING_TOLERANCE * losses).all()):
            break
        direction, earlier_gains = rows.agreed(newton + _ratio(gains, earlier_gains) * direction), gains
        change = gradient - half_gradient(unknowns - direction)  # exact, since the loss is quadratic
        steps = rows.agreed(_ratio(np.sum(gradient * direction, axis=0), np.sum(change * direction, axis=0)))
        unknowns, gradient = unknowns - steps * direction, gradient - steps * change
    return unknowns


def _summed_errors(design: Design, unknowns: np.ndarray, sample: Dataset) -> np.ndarray:
    """Each output's over all rows, if they were met as well as the sample is."""
    batch = sample.sample(LOSS_ROWS, np.random.default_rng(0))
    features, targets = np.hsplit(design.table(batch), [design.n_unknowns])
    return design.data.rows.n_rows * (np.mean((features @ unknowns - targets) ** 2, axis=0) + tuning.ERROR_FLOOR)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero for an output that is already solved."""
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
