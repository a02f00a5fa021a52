"""How much each column of the user's table matters to a trained network."""

from functools import partial

import numpy as np

from hbfast.data.dataset import Dataset
from hbfast.data.scaling import spreads
from hbfast.kernels.driver import Quantity
from hbfast.training.plan import Plan
from hbfast.training.state import State

IMPORTANCE_ROWS, MIN_IMPORTANCE_ROWS = 16384, 256  # that are shuffled, over all columns, and in each
CHECKED_IMPORTANCES = 48  # the columns with the steepest slopes, each of which costs a prediction


def feature_importances(dataset: Dataset, plan: Plan, state: State, n_threads: int) -> np.ndarray:
    """The divergence between the predictions before and after a column is shuffled; they sum to 1.

    That is what permutation importance comes to if the model is right. Among many columns, only those with the
    steepest slopes are shuffled, and the rest are ranked by their slopes.
    """
    rng, sources, X = np.random.default_rng(0), dataset.sources, dataset.summary.without_negligible().X
    checked = np.unique(sources)
    n_rows = max(IMPORTANCE_ROWS // len(checked), MIN_IMPORTANCE_ROWS)
    X = X[rng.permutation(len(X))[:n_rows]].astype(np.float64)
    sizes: np.ndarray = np.zeros(dataset.n_columns)
    if len(checked) > CHECKED_IMPORTANCES:
        sizes = np.bincount(sources, _squared_slopes(X, plan, state, rng, n_threads), dataset.n_columns)
        checked = np.argsort(sizes)[-CHECKED_IMPORTANCES:]
    evaluate = partial(plan.evaluator(state.parameters, state.scaling.inputs).evaluate, Quantity.OUTPUTS)
    before, shuffled, changes = evaluate(X, n_threads=n_threads), X.copy(), np.zeros(len(checked))
    for place, column in enumerate(checked):
        own = np.flatnonzero(sources == column)
        shuffled[:, own] = np.roll(X[:, own], 1, axis=0)
        after = evaluate(shuffled, n_threads=n_threads)
        shuffled[:, own] = X[:, own]
        changes[place] = abs(np.vdot(plan.loss.link(after) - plan.loss.link(before), after - before))
    changes = np.nan_to_num(changes, posinf=1e300)
    sizes *= changes.sum() / (sizes[checked].sum() or 1.0)
    sizes[checked] = changes
    return dataset.agreed(sizes / (sizes.sum() or 1.0))


def _squared_slopes(X: np.ndarray, plan: Plan, state: State, rng: np.random.Generator, n_threads: int) -> np.ndarray:
    """By each feature, over a step of its spread. Adding up the outputs with random signs costs as one output does,
    and gives the same on average."""
    signs = plan.loss.contrasts(rng.choice([-1.0, 1.0], (len(X), len(state.parameters.bias))))
    _, slopes = plan.evaluator(state.parameters, state.scaling.inputs).vjp(X, signs, "auto", n_threads)
    return ((slopes * spreads(X)) ** 2).sum(axis=0)
