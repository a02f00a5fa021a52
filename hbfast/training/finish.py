"""The exact finish: Levenberg-Marquardt after Adam, for data with next to no noise."""

from dataclasses import replace

from hbfast.data.scaled import ScaledDataset
from hbfast.training.objective import Objective
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.safeguards import overshoot
from hbfast.training.solvers.lm import LevenbergMarquardt
from hbfast.training.state import State

MAX_OVERSHOOT = 0.05  # of the targets' range, by which a finish may pass it between the rows


def finish(data: ScaledDataset, plan: HyperBFPlan, smooth: State, resources: Resources, member: int = 0) -> State:
    """`smooth` as it is, unless the plan has a finish and that puts no spikes between the rows."""
    if not plan.lm_iterations or (plan.lm_below is not None and (smooth.loss or 0) >= plan.lm_below):
        return smooth
    resources.monitor.begin("finishing", 1)
    exact = run_lm(data, plan, smooth, resources, f"finish {member}")
    return smooth if overshoot(data, plan, exact, smooth) > MAX_OVERSHOOT else exact


def run_lm(
    data: ScaledDataset, plan: HyperBFPlan, first: State, resources: Resources, name: str | None = None
) -> State:
    objective = Objective(data, replace(plan, n_steps=plan.lm_iterations), first, resources, "float64")
    last = resources.monitor.run(LevenbergMarquardt(objective, 0), name)
    n_iterations = first.n_iterations + last.n_iterations
    return replace(last, loss_curve=first.loss_curve + last.loss_curve, n_iterations=n_iterations, finished=True)
