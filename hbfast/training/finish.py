"""The exact finish: Levenberg-Marquardt after Adam, for data with next to no noise."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.training.objective import Objective
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.solvers.lm import LevenbergMarquardt
from hbfast.training.state import State


def finish(data: ScaledDataset, plan: HyperBFPlan, smooth: State, resources: Resources) -> State:
    """`smooth` as it is, unless the plan has a finish and that puts no spikes between the rows."""
    if not plan.lm_iterations or (plan.lm_below is not None and (smooth.loss or 0) >= plan.lm_below):
        return smooth
    resources.monitor.begin("finishing", 1)
    exact = run_lm(data, plan, smooth, resources, "finish")
    return smooth if data.rows.agreed(_overshoots(data, plan, exact, smooth)) else exact


def run_lm(
    data: ScaledDataset, plan: HyperBFPlan, first: State, resources: Resources, name: str | None = None
) -> State:
    objective = Objective(data, replace(plan, n_steps=plan.lm_iterations), first, resources, "float64")
    last = resources.monitor.run(LevenbergMarquardt(objective, 0), name)
    n_iterations = first.n_iterations + last.n_iterations
    return replace(last, loss_curve=first.loss_curve + last.loss_curve, n_iterations=n_iterations, finished=True)


def _overshoots(data: ScaledDataset, plan: HyperBFPlan, exact: State, smooth: State) -> bool:
    """Whether the exact fit has spikes between neighbouring rows, as it may where the target jumps."""
    sample = data.rows.summary
    u = data.inputs(sample)
    neighbours = u[KDTree(u).query(u, list(range(1, min(len(u), tuning.SPIKE_NEIGHBOURS) + 1)))[1]]
    between = np.concatenate([share * neighbours + (1 - share) * u[:, None] for share in (0.25, 0.5)])
    sharp, soft = (
        plan.evaluator(state.parameters, ColumnMap.identity(data.n_dims)).evaluate(
            Quantity.OUTPUTS, between.reshape(-1, data.n_dims)
        )
        for state in (exact, smooth)
    )
    known = np.vstack([soft, data.targets(sample)])
    excess = np.maximum(sharp.max(axis=0) - known.max(axis=0), known.min(axis=0) - sharp.min(axis=0))
    return bool((excess > tuning.MAX_OVERSHOOT * np.ptp(known, axis=0) + 1e-6).any())
