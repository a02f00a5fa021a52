"""The plan for training a fitted network further."""

from dataclasses import replace

from hbfast import tuning
from hbfast.selection.options import HyperBFOptions, obeying, unsearched_plan, with_skipping_steps
from hbfast.training.plan import HyperBFPlan

STRUCTURE = ("n_units", "n_members", "metric", "linear", "scale", "input_transform", "input_spreads")


def onward_plan(earlier: HyperBFPlan, options: HyperBFOptions, n_rows: int) -> HyperBFPlan:
    """The network's structure stays. The run's length and solver are those of a fresh fit of `n_rows` rows."""
    fresh = unsearched_plan(options, n_rows, earlier.n_features)
    _require_same_structure(earlier, options, fresh)
    plan = with_skipping_steps(replace(fresh, **{name: getattr(earlier, name) for name in STRUCTURE}))
    if options.plan is not None or earlier.loss != plan.loss:
        return plan
    # Penalties that were chosen for some rows are no guide to many more, where the automatic ones take over again.
    holds = not earlier.stiffens and n_rows <= tuning.PENALTY_GROWTH * earlier.n_rows
    kept = ("feature_alpha", *(("n_rows", "alpha", "metric_alpha", "stiffens") if holds else ()))
    plan = replace(plan, **{name: getattr(earlier, name) for name in kept})
    given = HyperBFOptions(alpha=options.alpha, metric_alpha=options.metric_alpha, feature_alpha=options.feature_alpha)
    return obeying(given, plan)


def stream_plan(options: HyperBFOptions, n_rows: int, n_features: int) -> HyperBFPlan:
    """For the first rows of a stream, which say little of how many will follow."""
    sized = options if options.plan else replace(options, n_units=options.n_units or tuning.STREAM_UNITS)
    return replace(unsearched_plan(sized, n_rows, n_features), n_members=1, lm_iterations=0, lm_below=None)


def _require_same_structure(earlier: HyperBFPlan, options: HyperBFOptions, fresh: HyperBFPlan) -> None:
    n_dims = earlier.n_dims
    for name, present, asked in (
        ("n_units", earlier.n_units * earlier.n_members, options.n_units),
        ("metric", earlier.metric, options.metric),
        ("linear", earlier.linear, options.linear),
        ("basis", earlier.basis, fresh.basis),
        ("rank", earlier.shape(n_dims, 1).rank or fresh.rank, fresh.rank),
    ):
        if asked not in (None, present):
            raise ValueError(
                f"Cannot go on from a network with {name}={present!r} when {name}={asked!r}. "
                "Fit afresh, with warm_start=False."
            )
