"""One run of a plan's solver."""

from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.training.monitor import Judge
from hbfast.training.objective import Objective
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.solvers import SOLVERS
from hbfast.training.start import first_state
from hbfast.training.state import State

PROBE_UNITS = 64  # the most in a run that only looks for a signal


def objective_for(data: ScaledDataset, plan: HyperBFPlan, start: State, resources: Resources) -> Objective:
    return Objective(data, plan, start, resources, SOLVERS[plan.solver].dtype(plan.dtype))


def run_afresh(
    data: ScaledDataset,
    plan: HyperBFPlan,
    resources: Resources,
    member: int = 0,
    name: str | None = None,
    judge: Judge | None = None,
) -> State:
    """One member, from its start. Only a run with a `name` is checkpointed."""
    rng = resources.random("member", member)
    objective = objective_for(data, plan, first_state(data, plan, rng), resources)
    return resources.monitor.run(SOLVERS[plan.solver](objective, int(rng.integers(1 << 40))), name, judge)


def probe(data: ScaledDataset, plan: HyperBFPlan, resources: Resources, n_steps: int = tuning.PROBE_STEPS) -> State:
    """A brief, small run of Adam at its own rate, which finds any plain signal."""
    brief = replace(
        plan,
        n_units=min(plan.n_units, PROBE_UNITS) if plan.centers is None else plan.n_units,
        solver="adam",
        n_steps=n_steps,
        n_passes=0,
        batch_size=None,
        learning_rate=None,
    )
    return run_afresh(data, brief, replace(resources, monitor=resources.monitor.quiet()))


def probe_rows(sample: Dataset, resources: Resources) -> tuple[Dataset, Batch]:
    """Those for a probe to train on, and those to judge it by."""
    judges = np.flatnonzero(resources.random("probe").permutation(sample.n_rows) % tuning.PROBE_JUDGES == 0)
    return sample.split(judges, len(judges))
