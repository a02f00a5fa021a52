"""Going on from a network in which some units are kriging's.

Their weights cancel to many digits, and any step would ruin them. So they stay, and the others fit what they leave.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import reciprocal
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.training.coordinates import target_map
from hbfast.training.merging import summed
from hbfast.training.plan import HyperBFPlan
from hbfast.training.start import first_state
from hbfast.training.state import State


def beside_solved_units(
    dataset: Dataset, plan: HyperBFPlan, earlier: State, train: Callable[[Dataset, State], State]
) -> State:
    if not earlier.n_solved:
        return train(dataset, earlier)
    metric, (inputs, targets, *_) = METRICS[plan.metric], earlier.scaling
    units = np.split(np.arange(len(earlier.parameters.centers)), [earlier.n_solved])
    solved, free = (earlier.parameters.take(metric, some) for some in units)
    if not len(free.centers):
        new = first_state(ScaledDataset(dataset, earlier.scaling), plan, np.random.default_rng(0)).parameters
        free = new._replace(bias=free.bias, linear=free.linear)
    # The bias cancels too, so they take their part of it along.
    solved = solved._replace(bias=np.zeros_like(solved.bias), linear=None)
    at_centers = plan.evaluator(solved, ColumnMap.identity(plan.n_dims)).evaluate(Quantity.OUTPUTS, solved.centers)
    level, sizes = at_centers.mean(axis=0), reciprocal(targets.transform)
    solved = solved._replace(bias=-level).with_outputs(lambda values: values * sizes)
    evaluator = plan.evaluator(solved, inputs)
    left = dataset.with_targets(
        lambda X, Y: Y - evaluator.evaluate(Quantity.OUTPUTS, X), target_map(dataset, plan.loss)
    ).with_jacobians_less(partial(evaluator.evaluate, Quantity.JACOBIANS))

    state = train(left, replace(earlier, parameters=free._replace(bias=free.bias + level), n_solved=0))
    solved = solved.with_outputs(lambda values: values * state.scaling.targets.transform)
    return replace(state, parameters=summed([solved, state.parameters], [1, 1]), n_solved=earlier.n_solved)
