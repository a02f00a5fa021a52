"""Weights for a loss other than the square, by L-BFGS in coordinates where the units' values are white."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.leading import led
from hbfast.data.scaled import ScaledDataset
from hbfast.network.inputs import row_chunks
from hbfast.network.parameters import Parameters
from hbfast.runtime.parallel import in_threads
from hbfast.training.plain.linear import Design, NormalEquations
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources
from hbfast.training.solvers.lbfgs import minimise

SOFTMAX_STOP = (100, 1e-12)  # iterations of whitened L-BFGS, and the least gain
TYPICAL_CURVATURE = 0.05  # of the cross-entropy, p (1 - p), on rows that matter


def minimise_loss(
    data: ScaledDataset, plan: RBFPlan, design: Design, sums: np.ndarray, resources: Resources, rough: bool = False
) -> Parameters:
    """The summed loss over `data` plus the plan's ridges. `sums` are the design's, for about those rows."""
    rows, as_squares = data.rows, 2 / TYPICAL_CURVATURE
    equations = NormalEquations(design, sums, as_squares * plan.linear_alpha, resources.n_threads)
    factor, size = equations.factorised(as_squares * plan.alpha), math.sqrt(rows.n_rows)
    n_iterations, tolerance = tuning.TRIAL_SOFTMAX_STOP if rough else SOFTMAX_STOP
    spans = list(row_chunks(rows.n_local, 4 * design.n_unknowns))

    def read(chunk: int) -> tuple[Batch, np.ndarray]:
        batch = rows.take(spans[chunk])
        return batch, design.features(batch.X)

    chunks = cache(read) if rows.n_local * design.n_unknowns <= tuning.MAX_KEPT_VALUES else read

    def summed_loss(unknowns: np.ndarray, chunk: int) -> np.ndarray:
        """Then its gradient, flat."""
        batch, features = chunks(chunk)
        outputs, targets = features @ unknowns, data.targets(batch)
        errors = batch.weighted(plan.loss.gradient(outputs, targets).T)
        return np.append(batch.weighted(plan.loss.value(outputs, targets)).sum(), (errors @ features).T)

    def at(point: np.ndarray) -> np.ndarray:
        white_terms, white_weights = np.split(size * point.reshape(-1, rows.n_outputs), [design.n_terms])
        return equations.completed(white_terms, factor.half_solve(white_weights, transposed=True))

    def over_all_rows(unknowns: np.ndarray) -> np.ndarray:
        parts = in_threads(partial(summed_loss, unknowns), range(len(spans)), min(resources.n_threads, len(spans) or 1))
        return rows.total(sum(parts, np.zeros(1 + unknowns.size)))

    def in_white(total_at: Callable[[np.ndarray], np.ndarray], point: np.ndarray) -> tuple[float, np.ndarray]:
        total = total_at(unknowns := at(point))
        pulls = design.pulls(unknowns, plan.linear_alpha, plan.alpha)
        by_terms, by_weights = equations.by_parts(total[1:].reshape(unknowns.shape) + 2 * pulls)
        value = float(total[0] + np.sum(pulls * unknowns)) / rows.n_rows
        resources.monitor.show(1 / n_iterations, value)
        return value, np.vstack([by_terms, factor.half_solve(by_weights)]).ravel() / size

    def solve(total_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        start = np.zeros(design.n_unknowns * rows.n_outputs)
        return at(minimise(partial(in_white, total_at), start, n_iterations, tolerance)[0])

    return design.parameters(led(rows, solve, over_all_rows))
