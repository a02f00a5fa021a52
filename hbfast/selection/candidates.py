"""What the search starts from. Where the budget is short, those that come first are the ones that are tried."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from hbfast import tuning
from hbfast.data.scaled import ScaledDataset
from hbfast.selection import changes, solved
from hbfast.selection.options import HyperBFOptions, default_plan
from hbfast.selection.transforms import common_scale, whitening
from hbfast.selection.trials import Candidate, Change, Trials
from hbfast.training.plan import PENALTIES, HyperBFPlan

Choices = dict[str, Any]  # fields of a plan

FIRST_STEPS, FIRST_UNITS = 300, 16  # shorter or smaller trials rank candidates wrongly
FIRST_SHARE, KRIGING_SHARE = 0.012, 0.04  # of the budget, for one trial
SPARSE: Choices = {"n_units": 2 * FIRST_UNITS, "metric": "diag", "feature_alpha": 0.2, "metric_alpha": 0.001}
DEEP: Choices = {"hidden": (FIRST_UNITS,) * 3, "rank": 3}
SHALLOW: Choices = {"hidden": (2 * FIRST_UNITS,), "rank": 3, "alpha": 0.5, "metric_alpha": 0.1}
MAX_FIELD_DIMS, MAX_COMPONENTS = 3, 48
ROWS_FOR_LAYERS = 4000  # from about here they are likelier to win than one layer is


def candidates_for(options: HyperBFOptions, data: ScaledDataset, most_work: float) -> list[Candidate]:
    """At their smallest. Each obeys the options, and none is there twice. A linear model cannot be made smaller, and is
    left out if it takes more than `most_work` on all the rows."""
    rows, found = data.rows, list[Candidate]()
    may_widen = options.n_units is None and options.solver != "lm" and not options.hidden
    for name, growth, choices in _trained(options, data):
        plan = _first_plan(options, rows.n_rows, rows.n_features, choices)
        if all(plan != other.plan for other in found):
            found.append(Candidate(name, (plan,), _changes(options, plan), plan.n_units, growth * may_widen))
    bases = () if options.basis else ("inverse_multiquadric", "matern52")
    for_kriging: tuple[Change, ...] = (changes.more_nodes, *(partial(changes.in_basis, basis) for basis in bases))
    closed_form = [
        Candidate(name, (plan,), for_kriging * plan.has_units)
        for name, plan in solved.first_plans(options, rows)
        if plan.has_units or plan.work(rows.n_rows, rows.n_outputs) < most_work
    ]
    return [*found[:1], *closed_form, *found[1:]]


def for_first_trial(candidate: Candidate, trials: Trials, budget: float) -> Candidate:
    """As large as its share of the budget allows on these folds."""
    n_folds, (n_rows, n_outputs) = len(trials.folds), (trials.folds[0].n_rows, trials.dataset.n_outputs)
    plan = candidate.plan
    if candidate.is_trained:
        factor = FIRST_SHARE * budget / n_folds / plan.work(n_rows, n_outputs)
        return changes.grown(replace(candidate, plans=(plan,) * n_folds), max(factor, 1), n_rows, n_outputs)
    plan = solved.with_nodes_for(plan, KRIGING_SHARE * budget / n_folds) if plan.has_units else plan
    return replace(candidate, plans=(plan,) * n_folds)


def _trained(options: HyperBFOptions, data: ScaledDataset) -> Iterator[tuple[str, float, Choices]]:
    """Each name, its growth, and what sets its plan apart from the default.

    Units and steps take about equal shares of more work. Classes and fine detail gain more from units. Layers gain
    most from steps, and their cost is the square of their width.
    """
    rows, growth = data.rows, 0.7 if options.loss.classifies else 0.5
    if options.asks_for_layers:
        yield "layers", growth, {"stiffens": not options.loss.robust}
        return
    n_components = min(max(4 * rows.n_outputs, 8), MAX_COMPONENTS)
    is_field = rows.n_features <= MAX_FIELD_DIMS
    is_wide, is_very_wide = rows.n_features > 1.5 * n_components, rows.n_features > 2 * MAX_COMPONENTS
    may_layer = options.may_add_layers and not rows.has_jacobians
    may_project = is_wide and may_layer and options.n_components is None and rows.n_outputs < n_components
    projection = {"n_components": n_components} if may_project else {}
    # Layers soon grow overconfident of classes, and there they win only on many columns.
    has_layers = (
        may_layer and options.hidden is None and (may_project or (rows.n_features > 1 and not rows.has_classes))
    )
    has_layers &= rows.trend is None  # which they could not carry on
    layers = SHALLOW if rows.has_classes else DEEP | {"stiffens": not options.loss.robust}
    layered = "layers" + " on a projection" * may_project, 1 / 6, layers | projection
    scales = common_scale(data) if is_very_wide and options.may_stretch else None
    linear = "a linear term and a few units", 0.0, {"linear": True, "metric": "diag", "input_transform": scales}
    # Units alone would follow a trend only as far as the rows go.
    trend = {"linear": rows.n_features <= tuning.MAX_TREND_DIMS and options.loss.quadratic}
    white = whitening(data) if options.may_rotate else None
    # Far units are skipped, so the work on a row grows only as a root of their number.
    many, skipping_growth = 2 * tuning.MIN_SKIPPING_UNITS, 0.45 / (1 - 1 / max(rows.n_features, 2))

    for applies, candidate in (
        (has_layers and not is_field and rows.n_rows > ROWS_FOR_LAYERS, layered),
        (is_very_wide, linear),
        (True, ("units", growth, trend)),
        (is_field and rows.n_rows > many, ("many units", skipping_growth, trend | {"n_units": many})),
        (white is not None, ("units on whitened features", growth, trend | {"input_transform": white})),
        (True, ("sparse units", growth, SPARSE | {"basis": options.bases[-1]})),
        (is_wide, linear),
        (may_project, ("units on a projection", growth, projection)),
        (True, ("units with long tails", growth, {"basis": options.bases[-1]})),
        (has_layers, layered),
    ):
        if applies:
            yield candidate


def _first_plan(options: HyperBFOptions, n_rows: int, n_features: int, choices: Choices) -> HyperBFPlan:
    """A brief run of Adam, whatever solver the final fit is to have. What the user gave overrides the `choices`."""
    choices = {name: value for name, value in choices.items() if name not in options.given()}
    layers = {name: choices.pop(name) for name in ("hidden", "n_components", "rank") if name in choices}
    plan = default_plan(replace(options, **layers), n_rows, n_features)
    searched = tuple(name for name in PENALTIES if getattr(options, name) is None)
    plan = replace(
        plan,
        n_units=plan.n_units if options.n_units or plan.hidden else min(FIRST_UNITS, n_rows),
        searched=searched,
        stiffens=False,
        dtype=None,
        solver="adam",
        n_steps=FIRST_STEPS,
        n_passes=0,
        batch_size=min(replace(plan, batch_size=None).batch_rows(n_rows), tuning.LAYER_BATCH_ROWS),
        learning_rate=None,
        preconditions=True,
        early_stopping=False,
    )
    plan = replace(plan, **choices)
    return replace(plan, stiffens=plan.stiffens and len(searched) == len(PENALTIES))


def _changes(options: HyperBFOptions, plan: HyperBFPlan) -> tuple[Change, ...]:
    may_transform = options.may_stretch and not plan.has_layers and plan.n_units < tuning.MIN_SKIPPING_UNITS
    return (changes.sharpened, changes.rescaled) * may_transform + (
        changes.lightened,
        changes.regularised,
        changes.larger,
    )
