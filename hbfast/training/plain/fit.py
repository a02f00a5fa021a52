"""Fitting a plain RBF network by a plan."""

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.network.parameters import Parameters
from hbfast.training.coordinates import standardised
from hbfast.training.plain.linear import NormalEquations, interpolate
from hbfast.training.plain.units import RoundUnits, nodes_of, placed_units
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources
from hbfast.training.state import State


def train_plain(dataset: Dataset, plan: RBFPlan, resources: Resources) -> State:
    data = standardised(dataset, plan)
    if plan.interpolates:
        parameters = _interpolant(data, plan, resources)
    else:
        units = placed_units(data, plan, resources).at(plan.relative_width)
        parameters = NormalEquations(data, plan, units, resources).minimise_loss(plan.alpha, tuning.SOFTMAX_ITERATIONS)
    return State(scaling=data.scaling, parameters=dataset.agreed(parameters))


def _interpolant(data: ScaledDataset, plan: RBFPlan, resources: Resources) -> Parameters:
    nodes = nodes_of(data)
    units = RoundUnits(data.inputs(nodes), plan, data.rows.n_outputs)
    # All the rows may need narrower units than those on which the width was chosen.
    for narrowing in 2.0 ** -np.arange(0, tuning.MAX_HALVINGS, 0.5):
        if found := interpolate(data, plan, units.at(plan.relative_width * narrowing), nodes, resources.n_threads):
            return found
        if plan.width is not None:
            raise ValueError("This width makes the interpolation singular in float64. Use a smaller one, or set alpha.")
    raise ValueError("Some rows are too close together to interpolate in float64. Set alpha above zero.")
