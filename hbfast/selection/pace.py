"""How a run of Adam is cut into steps."""

import math
from dataclasses import replace

from hbfast import tuning
from hbfast.kernels.contract import TILE_ROWS
from hbfast.training.plan import HyperBFPlan


def paced(plan: HyperBFPlan, n_rows: int) -> HyperBFPlan:
    """A plan whose `n_steps` counts batches of the usual size, with the batch that suits its length or was given.

    A long run takes the same rows in fewer, larger steps, which cost less each and share out better among cores.
    A given batch keeps the progress that the usual one would make, which for a large one takes more rows.
    """
    if plan.solver != "adam":
        return plan
    usual = replace(plan, batch_size=None)
    n_trained = max(plan.n_steps * usual.batch_rows(n_rows), plan.n_passes * n_rows)
    least = usual.batch_rows(n_rows)
    if plan.has_layers:
        least, wanted = min(least, tuning.LAYER_BATCH_ROWS), math.sqrt(n_trained) / tuning.ROOT_ROWS_PER_BATCH_ROW
    else:
        wanted = math.sqrt(n_trained * plan.shape(plan.n_dims, 1).shifts_start / tuning.STEPS_PER_BATCH_ROW)
    wanted = min(wanted, n_rows / tuning.MIN_STEPS_PER_PASS, n_trained / tuning.MIN_REBATCHED_STEPS)
    best = max(least, TILE_ROWS * min(int(wanted / TILE_ROWS), tuning.BATCH_TILES[1]))
    n_steps = plan.n_steps * usual.batch_rows(n_rows) / best
    if plan.batch_size is not None:
        critical = tuning.CRITICAL_BATCH * best
        n_steps *= (1 + critical / plan.batch_rows(n_rows)) / (1 + critical / best)
    elif best != usual.batch_rows(n_rows):
        plan = replace(plan, batch_size=best)
    return replace(plan, n_steps=math.ceil(n_steps))


def with_cheap_preconditioner(plan: HyperBFPlan, n_rows: int) -> HyperBFPlan:
    """Turning each unit's axes costs as its parameters squared in each step, which only a large enough batch repays."""
    n_parameters = plan.shape(plan.n_dims, 1).shifts_start
    cheap = n_parameters <= min(plan.batch_rows(n_rows) / tuning.BATCH_ROWS_PER_AXIS, tuning.MAX_UNTRIED_AXES)
    return replace(plan, preconditions=cheap)
