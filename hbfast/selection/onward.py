"""The plan for training a fitted network further."""

from dataclasses import replace
from typing import Any

from hbfast import tuning
from hbfast.selection.options import HyperBFOptions, default_plan, suited_to_layers, unsearched_plan
from hbfast.selection.pace import paced, with_cheap_preconditioner
from hbfast.training.plan import PENALTIES, HyperBFPlan, RBFPlan
from hbfast.training.state import State

STREAM_STEPS = 256  # in one call of a stream, at most; its batches grow to keep to that
PENALTY_ROWS_RATIO = 2  # chosen penalties are kept for up to so many times the rows that they were chosen for
STREAM_UNITS = 64  # the most that a fit starts with, since a stream's length is unknown
STRUCTURE = (
    *("n_units", "n_members", "prunes", "metric", "basis", "linear", "rank", "hidden", "n_components"),
    *("scale", "input_transform", "input_spreads"),
)


def onward_plan(earlier: HyperBFPlan, state: State, options: HyperBFOptions, n_rows: int) -> HyperBFPlan:
    """For a network that `earlier` left in this `state`. Its structure stays.

    The run's length and solver are those of a fresh fit of `n_rows` rows.
    """
    options = _with_steps(options)
    fresh = (default_plan if options.plan is None else unsearched_plan)(options, n_rows, earlier.n_features)
    if earlier.is_closed_form:  # trained units join it
        earlier = replace(earlier, n_units=STREAM_UNITS)
    _require_same_structure(
        earlier, earlier.n_units if earlier.has_layers else len(state.parameters.centers), options, fresh
    )
    plan = replace(fresh, **{name: getattr(earlier, name) for name in STRUCTURE}, parts=())
    plan = suited_to_layers(plan)
    if options.plan is None:
        plan = with_cheap_preconditioner(paced(plan, n_rows), n_rows)
    if any(isinstance(own, RBFPlan) for _, own in earlier.parts):
        # Its other parts kept the free units from fitting any noise. Now stiffer penalties must, that follow it.
        factor = tuning.PENALTY_STEP if (state.loss or 0) > tuning.NOISY_LOSS else 1
        stiffer: dict[str, Any] = {name: factor * getattr(fresh, name) for name in PENALTIES}
        earlier = replace(earlier, **stiffer, stiffens=fresh.stiffens)
    # Penalties that were chosen for some rows are no guide to many more, where the automatic ones take over again.
    holds = options.plan is None and earlier.loss == plan.loss and n_rows <= PENALTY_ROWS_RATIO * earlier.n_rows
    kept = {name: getattr(earlier, name) for name in earlier.searched if holds and getattr(options, name) is None}
    if not kept:
        return plan
    return replace(
        plan, **kept, searched=tuple(kept), n_rows=earlier.n_rows, stiffens=earlier.stiffens and plan.stiffens
    )


def stream_plan(options: HyperBFOptions, n_rows: int, n_features: int) -> HyperBFPlan:
    """For the first rows of a stream, which say little of how many will follow."""
    options = _with_steps(options)
    sized = options if options.plan or options.hidden else replace(options, n_units=options.n_units or STREAM_UNITS)
    plan = (default_plan if options.plan is None else unsearched_plan)(sized, n_rows, n_features)
    return replace(
        plan, n_units=_planned_units(plan), n_members=1, prunes=False, lm_iterations=0, lm_below=None, parts=()
    )


def one_pass(plan: HyperBFPlan, options: HyperBFOptions, n_rows: int) -> HyperBFPlan:
    batch_size = options.batch_size or max(tuning.STREAM_BATCH_ROWS, n_rows // STREAM_STEPS)
    return replace(plan, n_steps=0, n_passes=1, batch_size=batch_size)


def _planned_units(plan: HyperBFPlan) -> int:
    """Members without layers are one wider layer."""
    return plan.n_units * (1 if plan.has_layers else plan.n_members)


def _with_steps(options: HyperBFOptions) -> HyperBFOptions:
    """A closed-form plan says nothing of how to train."""
    return replace(options, plan=None) if options.plan and options.plan.is_closed_form else options


def _require_same_structure(earlier: HyperBFPlan, n_units: int, options: HyperBFOptions, fresh: HyperBFPlan) -> None:
    if earlier.loss.logarithmic != fresh.loss.logarithmic:
        raise ValueError(
            f"Cannot go on from loss={earlier.loss.name!r} with loss={fresh.loss.name!r}, since one's network gives "
            "logarithms. Fit afresh, with warm_start=False."
        )
    n_dims, wanted = earlier.n_dims, fresh if options.plan else options
    planned, rank = _planned_units(earlier), fresh.rank if options.plan else options.given().get("rank")
    for name, present, asked in (
        ("n_units", n_units, options.n_units),
        ("n_units", planned, _planned_units(fresh) if options.plan else None),
        ("metric", earlier.metric, wanted.metric),
        ("linear", earlier.linear, wanted.linear),
        ("basis", earlier.basis, wanted.basis),
        ("hidden", earlier.hidden, wanted.hidden),
        ("n_components", earlier.n_components, wanted.n_components),
        ("rank", earlier.rank if earlier.hidden else earlier.shape(n_dims, 1).rank or rank, rank),
    ):
        if asked not in (None, present):
            had, wants = (None if name == "n_components" and not each else each for each in (present, asked))
            raise ValueError(
                f"Cannot go on from a network with {name}={had!r} when {name}={wants!r}. "
                "Fit afresh, with warm_start=False."
            )
