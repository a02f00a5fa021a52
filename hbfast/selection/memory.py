"""Refusing a plan that cannot fit in memory, before any work is done."""

from hbfast.runtime.memory import require_memory
from hbfast.training.plan import HyperBFPlan
from hbfast.wording import counted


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
