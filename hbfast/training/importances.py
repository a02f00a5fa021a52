"""How much each feature matters to a trained network."""

from functools import partial

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.scaling import spreads
from hbfast.kernels.driver import Quantity
from hbfast.network.sensitivity import input_gradients
from hbfast.training.plan import Plan
from hbfast.training.state import State


def feature_importances(dataset: Dataset, plan: Plan, state: State, n_threads: int) -> np.ndarray:
    """The mean size of the output's gradient by each feature, times that feature's spread; they sum to 1."""
    X = dataset.summary.X
    X = X[:: max(1, len(X) // tuning.IMPORTANCE_ROWS)].astype(np.float64)
    steps, parameters = spreads(X), state.parameters.with_outputs(plan.loss.contrasts)
    evaluator_of = partial(plan.evaluator, inputs=state.scaling.inputs)
    sums = sum(np.abs(some).sum(axis=0) for some in input_gradients(evaluator_of, parameters, X, n_threads))
    sizes = sums / (len(X) * dataset.n_outputs) * steps
    # Fine ripples have steep gradients that lead nowhere, so none counts for more than the change it adds up to.
    evaluator = evaluator_of(parameters)
    for feature in np.argsort(sizes)[-tuning.CHECKED_IMPORTANCES :]:
        step = np.where(np.arange(X.shape[1]) == feature, steps / 2, 0)
        ends = evaluator.evaluate(Quantity.OUTPUTS, np.vstack([X + step, X - step]), n_threads=n_threads)
        sizes[feature] = min(sizes[feature], np.abs(ends[: len(X)] - ends[len(X) :]).mean())
    return dataset.agreed(sizes / (sizes.sum() or 1.0))
