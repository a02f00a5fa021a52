"""One run of a plan's solver."""

from collections.abc import Callable

from hbfast.data.scaled import ScaledDataset
from hbfast.training.objective import Objective
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.solvers import SOLVERS
from hbfast.training.start import first_state
from hbfast.training.state import State

Judge = Callable[[State], float]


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
