"""Making the predictions of counts add up to the observed total."""

from dataclasses import replace

import numpy as np

from hbfast.data.dataset import Dataset
from hbfast.kernels.driver import Quantity
from hbfast.losses.base import if_known
from hbfast.training.plan import Plan
from hbfast.training.state import State


def with_totals_met(dataset: Dataset, plan: Plan, state: State, n_threads: int) -> State:
    """With the best bias for a logarithmic loss. A fit comes only near it, and an average of fits falls short."""
    if not plan.loss.logarithmic:
        return state
    evaluator, sums = plan.evaluator(state.parameters, state.scaling.inputs), np.zeros((2, dataset.n_outputs))
    for batch in dataset.as_predicted().chunks(2 * dataset.n_outputs):
        predictions = plan.loss.link(evaluator.evaluate(Quantity.OUTPUTS, batch.X, n_threads=n_threads))
        sums += batch.masses @ if_known(batch.Y, np.array([state.scaling.targets.apply(batch.Y), predictions]))
    observed, predicted = dataset.total(sums)
    ratios = np.divide(observed, predicted, out=np.ones_like(observed), where=(observed > 0) & (predicted > 0))
    bias = dataset.agreed(state.parameters.bias + np.log(ratios))
    return replace(state, parameters=state.parameters._replace(bias=bias))
