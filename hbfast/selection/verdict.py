"""How well a trained network does, beside a constant."""

import numpy as np

from hbfast.data.dataset import Batch, Dataset
from hbfast.kernels.driver import Quantity
from hbfast.training.plan import Plan
from hbfast.training.state import State

VERDICT_ROWS, LEAST_SKILL = 2048, 0.005  # on so many rows, a model must beat a constant by this share


def predicted(rows: Batch, plan: Plan, state: State, n_threads: int) -> np.ndarray:
    return state.scaling.to_targets(plan.loss.link(_outputs(rows, plan, state, n_threads)))


def beats_constant(dataset: Dataset, plan: Plan, state: State, validation_error: float | None, n_threads: int) -> bool:
    """By the error on held-out rows if there is one, and else at least on the rows that it was trained on.
    Of several outputs, that error speaks only for the largest."""
    rows = dataset.summary
    rows = rows.take(slice(None, None, len(rows.X) // VERDICT_ROWS + 1))
    targets = state.scaling.targets.apply(rows.Y)
    constant = np.tile(plan.loss.baseline(targets, rows.weights, dataset.n_outputs), (len(targets), 1))
    before, after = (
        float(rows.weighted(plan.loss.validation_score(outputs, targets)).mean())
        for outputs in (constant, _outputs(rows, plan, state, n_threads))
    )
    if validation_error is not None and dataset.n_targets == 1 and dataset.n_rows == len(rows.X):
        before, after = _error(constant, rows, plan, state), validation_error
    return dataset.agreed(after < (1 - LEAST_SKILL) * before)


def _outputs(rows: Batch, plan: Plan, state: State, n_threads: int) -> np.ndarray:
    evaluator = plan.evaluator(state.parameters, state.scaling.inputs)
    return evaluator.evaluate(Quantity.OUTPUTS, rows.X, n_threads=n_threads)


def _error(outputs: np.ndarray, rows: Batch, plan: Plan, state: State) -> float:
    return plan.loss.error(state.scaling.to_targets(plan.loss.link(outputs)), rows.Y, rows.weights)
