"""Following a plan that has parts: each is fitted by itself, and the network is their weighted sum."""

from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.coordinates import standardised, transformed
from hbfast.training.hyperbf import concluded, each_member, train_members
from hbfast.training.mean_loss import row_losses
from hbfast.training.merging import Frame, averaged, reframed, slopes_in, summed
from hbfast.training.plain.fit import solve
from hbfast.training.plan import HyperBFPlan, RBFPlan
from hbfast.training.pruning import pruned
from hbfast.training.resources import Resources
from hbfast.training.start import first_state
from hbfast.training.state import State


def train_blend(dataset: Dataset, plan: HyperBFPlan, resources: Resources) -> State:
    data = transformed(dataset, plan)
    frame = Frame(data.scaling.inputs.transform, METRICS[plan.metric], plan.rank)
    common = {name: getattr(plan, name) for name in ("loss", "basis", "scale", "dtype")}
    parts = [(share, replace(own, **common)) for share, own in plan.parts]
    free = [(share, own) for share, own in parts if isinstance(own, HyperBFPlan)]
    solved = [(share, own) for share, own in parts if isinstance(own, RBFPlan)]

    if free:
        state = _free_units(data, plan, free, frame, resources)
    else:
        state = replace(first_state(data, replace(plan, n_units=1), resources.random("member")), n_iterations=1)
    silent = state.parameters.take(frame.metric, np.arange(1)).with_outputs(np.zeros_like)
    silent = silent._replace(centers=np.zeros_like(silent.centers))  # and not on a row
    found = [_solved(dataset, own, frame, silent, resources) for _, own in solved]
    n_solved = sum(len(each.centers) for each in found)
    if free or not n_solved:
        found.append(state.parameters if free else silent)
    shares = [*(share for share, _ in solved), sum(share for share, _ in free)][: len(found)]
    state = replace(state, parameters=dataset.agreed(summed(found, shares)), n_solved=n_solved)
    loss = float(row_losses(plan, state, dataset.summary, resources.n_threads).mean())
    return concluded(replace(state, loss=loss, loss_curve=state.loss_curve or [loss]), dataset)


def _free_units(
    data: ScaledDataset, plan: HyperBFPlan, parts: list[tuple[float, HyperBFPlan]], frame: Frame, resources: Resources
) -> State:
    members = [(share / own.n_members, own) for share, own in parts for _ in range(own.n_members)]

    def member(number: int, each: Resources) -> State:
        own = replace(members[number][1], n_members=1, prunes=False)
        state = train_members(data.rows, own, each, number)
        parameters = reframed(state.parameters, own.metric, state.scaling.inputs.transform, frame)
        return replace(state, scaling=data.scaling, parameters=parameters)

    resources.monitor.begin("training", len(members))
    state = averaged(each_member(member, range(len(members)), data.rows, resources), [share for share, _ in members])
    if plan.linear and state.parameters.linear is None:
        no_slopes = np.zeros((data.n_dims, data.rows.n_outputs))
        state = replace(state, parameters=state.parameters._replace(linear=no_slopes))
    # Pruning is for errors that Adam leaves, and would cost an exact finish its digits.
    return pruned(data, plan, state, resources) if plan.prunes and not state.finished else state


def _solved(dataset: Dataset, plan: RBFPlan, frame: Frame, silent: Parameters, resources: Resources) -> Parameters:
    """Kriging, or a linear model, which has no units."""
    if plan.interpolates and dataset.n_rows > (most := plan.max_nodes or tuning.MAX_KRIGING_NODES):
        standardised(dataset, plan)  # so that the sample keeps the scales of all the rows
        dataset = dataset.subset(dataset.sample(most, resources.random("nodes")))
    state = solve(standardised(dataset, plan), plan, resources, rough=True)
    found, transform = state.parameters, state.scaling.inputs.transform
    if plan.has_units:
        return reframed(found, plan.metric, transform, frame)
    assert found.linear is not None
    no_units = silent.take(frame.metric, np.arange(0))
    return no_units._replace(bias=found.bias, linear=slopes_in(frame, found.linear, transform))
