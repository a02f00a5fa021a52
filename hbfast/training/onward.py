"""Making an earlier state ready for other rows. None of this changes a network's function, but for its bias."""

from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.moments import Moments
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import reciprocal
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.training.coordinates import target_map
from hbfast.training.plan import HyperBFPlan
from hbfast.training.start import first_state
from hbfast.training.state import State


def rescaled(state: State, dataset: Dataset, plan: HyperBFPlan) -> State:
    """With the targets' scale of a fresh fit, unless the network's own outputs spread wider.

    A few rows, or a constant target, cannot show that the spread has shrunk.
    """
    if plan.loss.classifies:
        return state
    if plan.loss.logarithmic:
        is_settled = dataset.n_rows >= tuning.ROWS_TO_SETTLE
        return state.with_targets(target_map(dataset, plan.loss)) if is_settled else state
    (offset, found, _), known = target_map(dataset, plan.loss), reciprocal(state.scaling.targets.transform)
    own = known * Moments.of(_outputs(state, dataset, plan)).deviation
    doubtful = (found == 0) | (dataset.n_rows < tuning.ROWS_TO_SETTLE)
    sizes = np.maximum(reciprocal(found), np.where(doubtful, known, own))
    return dataset.agreed(state.with_targets(ColumnMap.of(offset, reciprocal(sizes))))


def recentred(state: State, dataset: Dataset, plan: HyperBFPlan) -> State:
    """Targets that have moved by more than their spread would take the bias too long to follow step by step."""
    if plan.loss.classifies:
        return state
    sample, parameters = dataset.summary, state.parameters
    targets, outputs = state.scaling.targets.apply(sample.Y), _outputs(state, dataset, plan)
    if plan.loss.logarithmic:
        wanted, found = (plan.loss.baseline(each, sample.weights, 1) for each in (targets, plan.loss.link(outputs)))
        shifts = (wanted - found) * targets.any(axis=0)
    else:
        shifts = plan.loss.baseline(targets - outputs, sample.weights, dataset.n_outputs)
    bias = parameters.bias + shifts * (np.abs(shifts) > 1)
    return dataset.agreed(replace(state, parameters=parameters._replace(bias=bias)))


def refilled(state: State, dataset: Dataset, plan: HyperBFPlan, rng: np.random.Generator) -> State:
    """Where most units were left out as idle, as on a few noisy rows, new ones without weight take their place."""
    parameters, n_planned = state.parameters, plan.n_units * plan.n_members
    n_missing = n_planned - len(parameters.centers)
    if not plan.prunes or 2 * n_missing <= n_planned:
        return state
    new = first_state(ScaledDataset(dataset, state.scaling), replace(plan, n_units=n_missing), rng).parameters
    centers, weights = np.vstack([parameters.centers, new.centers]), np.vstack([parameters.weights, new.weights])
    factors = parameters.factors if METRICS[plan.metric].shared else np.concatenate([parameters.factors, new.factors])
    parameters = parameters._replace(centers=centers, factors=factors, weights=weights)
    return replace(state, parameters=parameters, n_averaged=1, memory={})


def _outputs(state: State, dataset: Dataset, plan: HyperBFPlan) -> np.ndarray:
    return plan.evaluator(state.parameters, state.scaling.inputs).evaluate(Quantity.OUTPUTS, dataset.summary.X)
