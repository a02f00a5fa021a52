"""How a run of Adam is cut into steps."""

import math
from dataclasses import replace

from hbfast import tuning
from hbfast.kernels import spatial
from hbfast.kernels.contract import TILE_ROWS
from hbfast.training.plan import HyperBFPlan

STEPS_PER_BATCH_ROW = 160  # over a unit's parameters: a run with more steps than that gains more from larger ones
MIN_STEPS_PER_PASS = 16  # fewer leave too little noise to escape poor valleys
MIN_REBATCHED_STEPS = 2000  # a shorter run needs all its steps
CRITICAL_BATCH = 3  # times the best batch: from about here, a larger one saves few steps
ROOT_ROWS_PER_BATCH_ROW = 5  # a run that sees more rows in all takes larger batches
BATCH_ROWS_PER_AXIS, MAX_UNTRIED_AXES = 4.5, 70  # with fewer rows, or more axes, it pays only without noise


def paced(plan: HyperBFPlan, n_rows: int) -> HyperBFPlan:
    """A plan whose `n_steps` counts batches of the usual size, with the batch that suits its length or was given.

    A given batch keeps the progress that the best one would make, which for a large one takes more rows.
    """
    if plan.solver != "adam":
        return plan
    usual = replace(plan, batch_size=None).batch_rows(n_rows)
    least = min(usual, tuning.LAYER_BATCH_ROWS) if plan.has_layers else usual
    best = _best_batch(plan, max(plan.n_steps * usual, plan.n_passes * n_rows), n_rows, least)
    n_steps = plan.n_steps * usual / best
    if plan.batch_size is not None:
        critical = CRITICAL_BATCH * best
        n_steps *= (1 + critical / plan.batch_rows(n_rows)) / (1 + critical / best)
    elif best != usual:
        plan = replace(plan, batch_size=best)
    return replace(plan, n_steps=math.ceil(n_steps))


def lasting(plan: HyperBFPlan, work: float, n_rows: int, n_outputs: int) -> HyperBFPlan:
    """With the steps that this work affords, of the batch that suits so long a run."""
    usual, may_turn = replace(plan, batch_size=None).batch_rows(n_rows), plan.preconditions
    least = min(usual, tuning.LAYER_BATCH_ROWS)
    if spatial.suits_skipping(plan.n_units, plan.n_dims):  # a tile's rows must lie close together
        least = max(least, min(plan.n_units // 2, tuning.SMALL_SKIPPING_BATCHES[1], n_rows // MIN_STEPS_PER_PASS))
    for _ in range(3):  # the batch, and with it the cost of a row, depends on the length
        plan = replace(plan, batch_size=_best_batch(plan, plan.n_steps * plan.batch_rows(n_rows), n_rows, least))
        plan = with_cheap_preconditioner(plan, n_rows) if may_turn else plan
        plan = replace(plan, n_steps=math.ceil(work / replace(plan, n_steps=1).work(n_rows, n_outputs)))
    return plan


def _best_batch(plan: HyperBFPlan, n_trained: int, n_rows: int, least: int) -> int:
    """A long run takes the same rows in fewer, larger steps, which cost less each and share out better among cores."""
    if plan.has_layers:
        wanted = math.sqrt(n_trained) / ROOT_ROWS_PER_BATCH_ROW
    else:
        wanted = math.sqrt(n_trained * plan.shape(plan.n_dims, 1).shifts_start / STEPS_PER_BATCH_ROW)
    wanted = min(wanted, n_rows / MIN_STEPS_PER_PASS, n_trained / MIN_REBATCHED_STEPS)
    return max(least, TILE_ROWS * min(int(wanted / TILE_ROWS), tuning.BATCH_TILES[1]))


def with_cheap_preconditioner(plan: HyperBFPlan, n_rows: int) -> HyperBFPlan:
    """Turning each unit's axes costs as its parameters squared in each step, which only a large enough batch repays."""
    n_parameters = plan.shape(plan.n_dims, 1).shifts_start
    cheap = n_parameters <= min(plan.batch_rows(n_rows) / BATCH_ROWS_PER_AXIS, MAX_UNTRIED_AXES)
    return replace(plan, preconditions=cheap)
