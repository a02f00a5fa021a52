"""What a fit may spend: work, which is counted in multiply-adds and never timed, and memory."""

import math
from dataclasses import replace

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.runtime.memory import require_memory
from hbfast.selection.options import HyperBFOptions
from hbfast.training.plan import HyperBFPlan
from hbfast.wording import counted


def budget_for(n_rows: int, n_dims: int, n_outputs: int) -> float:
    """It grows as the square root of the rows, and more slowly with the width of the problem."""
    width = min(n_dims, tuning.MAX_BUDGET_DIMS) * math.sqrt(n_outputs) / tuning.SMALL_DIMS
    return tuning.SMALL_BUDGET * math.sqrt(n_rows / tuning.SMALL_ROWS) * width**tuning.BUDGET_WIDTH_POWER


def search_budget(options: HyperBFOptions, sample: ScaledDataset) -> float:
    """More than the usual effort goes wholly to the fit, so that it builds on the same choices and is no gamble."""
    return min(options.effort, 1) * budget_for(sample.rows.n_rows, sample.n_dims, sample.rows.n_outputs)


def limit_budget(plan: HyperBFPlan, rows: Dataset) -> float:
    """A limit that is met ends the work sooner, so it may have more."""
    usual = budget_for(rows.n_rows, rows.n_features, rows.n_outputs)
    return plan.effort * max(tuning.LIMIT_BUDGETS * usual, tuning.LEAST_LIMIT_BUDGET)


def finish_iterations(plan: HyperBFPlan, rows: Dataset, effort: float) -> int:
    """How long a Levenberg-Marquardt finish can afford to be; 0 if too short, or if it could fit noise."""
    size, n_rows = plan.n_members * plan.n_parameters(rows.n_outputs), rows.n_rows * rows.values_per_target
    budget = min(tuning.SMALL_FINISH_BUDGET * (n_rows / tuning.SMALL_ROWS) ** 3, tuning.MAX_FINISH_BUDGET)
    fewest, most = tuning.FINISH_ITERATIONS
    count = int(min(effort * budget / plan.lm_work(n_rows, rows.n_outputs), max(effort, 1) * most))
    return count if count >= fewest and size <= tuning.MAX_FINISH_CROWDING * n_rows * rows.n_outputs else 0


def with_finish_if_exact(plan: HyperBFPlan, options: HyperBFOptions, rows: Dataset) -> HyperBFPlan:
    """Where no search has looked at the noise, Adam's last loss decides."""
    count = finish_iterations(plan, rows, options.effort) if options.may_finish and not plan.has_layers else 0
    return replace(plan, lm_iterations=count, lm_below=tuning.NOISE_FREE_LOSS if count else None)


def require_room(plan: HyperBFPlan, n_rows: int, n_outputs: int) -> None:
    request = f"{plan.n_units:,} units with metric={plan.metric!r} on {counted(plan.n_features, 'column')}"
    # Adam's arrays, their float64 copies and the pieces' moments come to about this per parameter.
    shape = plan.shape(plan.n_dims, n_outputs)
    n_bytes = 120 * max(plan.n_units, 16) * shape.block_size
    n_bytes += 20 * plan.n_units * shape.shifts_start**2 * plan.turns_axes(shape)
    n_layered = sum(layer.size for layer in plan.layer_shapes) * plan.n_members
    require_memory(
        120 * n_layered, f"layers of {n_layered:,} parameters", "Use fewer units or components, or a lower rank."
    )
    require_memory(n_bytes, request, "Use metric='lowrank' or 'diag', or fewer units.")
    if plan.solver == "lm" or plan.lm_iterations:
        size = plan.n_members * plan.n_parameters(n_outputs)
        # The curvature and its factor, and as much again for chunks of the Jacobian, on any number of threads.
        require_memory(32 * size**2, f"solver='lm' with {size:,} parameters", "Use solver='adam' or 'lbfgs'.")
    if plan.solver == "adam" and plan.batch_rows(n_rows) < n_rows:
        # A window holds a whole batch, and the next is read meanwhile.
        n_bytes = 16 * plan.batch_rows(n_rows) * (plan.n_features + n_outputs)
        require_memory(n_bytes, f"batch_size={plan.batch_rows(n_rows):,}", "Use a smaller one.")
