"""The ways to fit, each from a dataset and options to a result. Nothing here knows scikit-learn."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.centers import POOLED_ROWS
from hbfast.data.dataset import Dataset
from hbfast.data.duplicates import count_distinct
from hbfast.data.jacobians import require_consistent
from hbfast.data.scaling import column_ranges, standardise
from hbfast.data.weights import weighed
from hbfast.kernels import isa
from hbfast.kernels.backends import resolve_backend
from hbfast.network.model import Network
from hbfast.network.parameters import Parameters
from hbfast.selection.budget import Budget, limit_budget, usual_work, with_finish_if_exact
from hbfast.selection.hyperbf import Choice, select
from hbfast.selection.memory import require_room
from hbfast.selection.onward import one_pass, onward_plan, stream_plan
from hbfast.selection.options import HyperBFOptions, default_plan, limit_plan, unsearched_plan
from hbfast.selection.outputs import outputs_for
from hbfast.selection.plain.choice import select_plain
from hbfast.selection.plain.options import RBFOptions, require_plain_room, unsearched_plain_plan
from hbfast.selection.signal import output_emphasis
from hbfast.selection.verdict import beats_constant, predicted
from hbfast.training.balance import jacobian_scales
from hbfast.training.blend import train_blend
from hbfast.training.checkpoint import Checkpoint, digest
from hbfast.training.coordinates import standardised
from hbfast.training.hyperbf import backend_for, concluded, train, train_onward
from hbfast.training.importances import feature_importances
from hbfast.training.limit.growth import LimitFit
from hbfast.training.mean_loss import row_losses
from hbfast.training.monitor import Monitor
from hbfast.training.plain.fit import train_plain
from hbfast.training.plan import HyperBFPlan, Plan
from hbfast.training.resources import Resources
from hbfast.training.solved import beside_solved_units
from hbfast.training.state import State
from hbfast.training.stream import running_mean_weight, train_one_pass
from hbfast.training.totals import with_totals_met
from hbfast.training.trends import with_trend
from hbfast.uncertainty.bars import ErrorBars
from hbfast.uncertainty.calibration import calibrate
from hbfast.validation.held_out import HeldOut
from hbfast.validation.splits import HOLDOUT_ROWS, MAX_HOLDOUT_SHARE, given_rows, with_rows_held_out
from hbfast.version import __version__

LIMIT_HELD_OUT = (30, 2000)  # rows, under max_error: enough to see noise
LIMIT_HELD_OUT_SHARES = 0.1, 0.2  # of the rows: as a rule, and at most
EARLY_STOPPING_SHARE = 0.1  # as in scikit-learn


class Earlier(NamedTuple):
    """A fitted network to go on from."""

    plan: HyperBFPlan
    state: State
    ranges: np.ndarray | None  # of the features so far


class Watching(NamedTuple):
    """How a fit reports and saves its progress. `settings` tells one fit's checkpoint from another's."""

    verbose: bool
    checkpoint: str | os.PathLike[str] | None
    checkpoint_interval: float
    settings: dict[str, Any]
    callback: Callable[[float, float], Any] | None
    deadline: float  # by `time.monotonic`


class Result(NamedTuple):
    network: Network
    plan: Any
    state: State
    importances: np.ndarray
    backend: str
    validation_error: float | None = None
    search_results: tuple[dict[str, Any], ...] = ()
    beats_constant: bool = True
    penalty_unit: float = 1.0  # the plan's penalties, times this, stand beside the loss summed with the given weights
    error_bars: ErrorBars | None = None
    worst_error: float | None = None  # under a limit
    fits_noise: bool = False  # to meet that, it has or would have to
    noise_outputs: Sequence[int] = ()  # which are left to their means
    validation_curve: Sequence[tuple[float, float]] = ()


def fit(
    dataset: Dataset, options: HyperBFOptions, resources: Resources, watching: Watching, earlier: Earlier | None
) -> Result:
    with _watched(dataset, resources, watching, earlier) as resources:
        dataset = weighed(dataset)
        unit = dataset.mean_weight / dataset.observations_per_row
        options = options.with_penalties_times(1 / unit)
        if dataset.has_jacobians:
            require_consistent(dataset)
            unsearched = default_plan(options, dataset.n_rows, dataset.n_features)
            dataset.jacobian_scales = jacobian_scales(dataset, unsearched, resources)
        if earlier:
            result = _onward(dataset, options, resources, earlier)
        else:
            result = (_to_limit if options.limit else _afresh)(dataset, options, resources)
    return result._replace(penalty_unit=unit, validation_curve=resources.monitor.curve)


def partial_fit(dataset: Dataset, options: HyperBFOptions, resources: Resources, earlier: Earlier | None) -> Result:
    unit = running_mean_weight(dataset, earlier.state if earlier else None)
    options = replace(options, solver="adam").with_penalties_times(1 / unit)
    if earlier:
        plan = onward_plan(earlier.plan, earlier.state, options, earlier.state.n_rows_seen + dataset.n_rows)
    else:
        plan = stream_plan(options, dataset.n_rows, dataset.n_features)
    require_room(plan, dataset.n_rows, dataset.n_outputs)

    def run(rows: Dataset, start: State | None) -> State:
        return train_one_pass(rows, one_pass(plan, options, dataset.n_rows), start, resources)

    state = beside_solved_units(dataset, plan, earlier.state, run) if earlier else run(dataset, None)
    return _result(dataset, plan, state, resources, earlier)._replace(penalty_unit=unit)


def fit_plain(dataset: Dataset, options: RBFOptions, resources: Resources, verbose: bool) -> Result:
    require_plain_room(unsearched_plain_plan(options, dataset.n_rows, dataset.n_features), dataset.n_rows)
    options = replace(options, alpha=options.alpha and options.alpha / dataset.mean_weight)
    with Monitor(verbose and dataset.ranks.rank == 0) as monitor:
        resources = replace(resources, monitor=monitor)
        plan, error, held_out = select_plain(dataset, options, resources)
        # Interpolation must meet the rows as `predict` has them. Validated on those, effects would leak the targets.
        if plan.interpolates and plan.metric != "diag":
            dataset = dataset.as_predicted()
        state = train_plain(dataset, plan, resources)
        if isinstance(plan.centers, str) and not plan.is_pooled:  # rows may share few places
            n_places = count_distinct(dataset.summary)[0]
            state = replace(state, keeps_rows=POOLED_ROWS * len(state.parameters.centers) > n_places)
    result = _validated(_result(dataset, plan, state, resources), dataset, held_out, resources)
    error = error if dataset.validation is None else result.validation_error
    has_skill = beats_constant(dataset, plan, state, error, resources.n_threads)
    return result._replace(validation_error=error, beats_constant=has_skill, penalty_unit=dataset.mean_weight)


def _afresh(dataset: Dataset, options: HyperBFOptions, resources: Resources) -> Result:
    unsearched = unsearched_plan(options, dataset.n_rows, dataset.n_features)
    require_room(unsearched, dataset.n_rows, dataset.n_outputs)
    budget = Budget(options.effort * usual_work(dataset), dataset, resources)
    emphasis = output_emphasis(dataset, options, budget, resources)
    outputs = outputs_for(dataset, unsearched, emphasis, resources)
    rows, choice = outputs.dataset, select(outputs.dataset, options, budget, resources)
    resources = replace(resources, backend=backend_for(rows, choice.plan, resources.backend))
    (plan, results, held_out, has_skill, _), state = _trained(rows, choice, resources)
    plan = replace(plan, output_emphasis=None if (emphasis == 1).all() else emphasis)
    if plan.is_closed_form:
        plan = replace(
            plan, solver="direct" if plan.loss.quadratic else "lbfgs", n_units=state.n_solved, n_steps=0, n_passes=0
        )
    state = replace(with_totals_met(rows, plan, state, resources.n_threads), n_rows_seen=dataset.n_rows)
    if has_skill is None:
        has_skill = beats_constant(rows, plan, state, held_out and held_out.error(plan.loss), resources.n_threads)
    importances, state = feature_importances(rows, plan, state, resources.n_threads), outputs.restored(state)
    network = with_trend(
        state.to_network(plan, dataset.feature_names, _ranges(rows, None)), dataset, resources.n_threads
    )
    backend = resolve_backend(resources.backend, plan.basis)
    noise = np.flatnonzero(emphasis == 0).tolist()
    result = Result(network, plan, state, importances, backend, None, results, has_skill, noise_outputs=noise)
    return _validated(result, dataset, held_out and outputs.restored_rows(held_out, dataset), resources)


def _trained(dataset: Dataset, choice: Choice, resources: Resources) -> tuple[Choice, State]:
    """The final fit, and the choice with that fit's own held-out rows if it has any. A fit that is stopped gives way
    to the best trial, unless such rows show that it is better."""
    plan, trial, monitor = choice.plan, choice.best_trial, resources.monitor
    if trial and monitor.should_stop(dataset):
        return trial.choice, concluded(trial.state, dataset)
    rows = _to_train_on(dataset, plan, resources)
    state, judged = (train_blend if plan.parts else train)(rows, plan, resources), rows.validation
    if trial and dataset.agreed(monitor.cut_short):
        fits = (plan, state), (trial.choice.plan, trial.state)
        own, other = (row_losses(*each, judged, resources.n_threads).mean() for each in fits) if judged else (1, 0)
        if dataset.agreed(own > other):
            return trial.choice, concluded(trial.state, dataset)
    if judged is None or plan.validation == "folds":
        return choice, state
    predictions = predicted(judged, plan, state, resources.n_threads)
    held_out = HeldOut.beside(rows.summary.without_negligible(), judged, predictions)
    return choice._replace(held_out=held_out, beats_constant=None), state


def _to_train_on(dataset: Dataset, plan: HyperBFPlan, resources: Resources) -> Dataset:
    standardised(dataset, plan)  # on all the rows, as a search would have done
    if plan.early_stopping:
        return with_rows_held_out(dataset, EARLY_STOPPING_SHARE, resources.random("early stopping"))
    if plan.validation != "holdout":
        return dataset
    share = min(HOLDOUT_ROWS / dataset.n_rows, MAX_HOLDOUT_SHARE)
    return with_rows_held_out(dataset, share, resources.random("held out"), lines=False)


def _to_limit(dataset: Dataset, options: HyperBFOptions, resources: Resources) -> Result:
    plan = limit_plan(options, dataset.n_rows, dataset.n_features)
    require_room(replace(plan, lm_iterations=0), dataset.n_rows, dataset.n_outputs)
    (fewest, most), (usual, largest) = LIMIT_HELD_OUT, LIMIT_HELD_OUT_SHARES
    share = min(np.clip(usual * dataset.n_rows, fewest, most) / dataset.n_rows, largest)
    # Whole lines or groups would be missed for want of rows, and not for noise.
    rest = with_rows_held_out(dataset.changed(groups=None), share, resources.random("held out"), lines=False)
    state, worst, trained, unseen, fits_noise = LimitFit(
        dataset, rest, plan, limit_budget(plan, dataset), resources
    ).run()
    plan, held_out = replace(plan, n_units=len(state.parameters.centers)), rest.validation
    result = _result(dataset, plan, concluded(state, dataset), resources)
    result = _validated(result, dataset, held_out and HeldOut.beside(trained, held_out, unseen), resources)
    return result._replace(worst_error=worst, fits_noise=fits_noise)


def _onward(dataset: Dataset, options: HyperBFOptions, resources: Resources, earlier: Earlier) -> Result:
    plan = onward_plan(earlier.plan, earlier.state, options, dataset.n_rows)
    plan = replace(with_finish_if_exact(plan, options, dataset), validation=None)
    require_room(plan, dataset.n_rows, dataset.n_outputs)
    resources = replace(resources, backend=backend_for(dataset, plan, resources.backend))
    state = beside_solved_units(
        _to_train_on(dataset, plan, resources),
        plan,
        earlier.state,
        lambda rows, start: train_onward(rows, plan, start, resources),
    )
    state = replace(with_totals_met(dataset, plan, state, resources.n_threads), n_rows_seen=dataset.n_rows)
    return _validated(_result(dataset, plan, state, resources, earlier), dataset, None, resources)


def _result(dataset: Dataset, plan: Plan, state: State, resources: Resources, earlier: Earlier | None = None) -> Result:
    importances = feature_importances(dataset, plan, state, resources.n_threads)
    network = state.to_network(plan, dataset.feature_names, _ranges(dataset, earlier))
    network = with_trend(network, dataset, resources.n_threads)
    return Result(network, plan, state, importances, resolve_backend(resources.backend, plan.basis))


def _validated(result: Result, dataset: Dataset, held_out: HeldOut | None, resources: Resources) -> Result:
    """With its error and any error bars, if rows can speak for the network. The user's own come first."""
    network, loss, sample = result.network, result.plan.loss, dataset.summary.without_negligible()
    if (given := dataset.validation) is not None:
        own = HeldOut.beside(sample, given, loss.link(network.predict(given.X, n_threads=resources.n_threads)))
        result = result._replace(validation_error=dataset.agreed(own.error(loss)))
        held_out = own if given_rows(dataset) or held_out is None else held_out
    elif held_out is not None:
        result = result._replace(validation_error=dataset.agreed(held_out.error(loss)))
    elif count_distinct(sample)[0] < tuning.MIN_ROWS_TO_JUDGE:
        held_out = HeldOut.from_each_other(sample)
    if held_out is None or loss.classifies:
        return result
    standard = standardise(dataset)
    return result._replace(
        error_bars=dataset.decide(lambda: calibrate(network, loss, held_out, standard, resources.n_threads))
    )


def _ranges(dataset: Dataset, earlier: Earlier | None) -> np.ndarray:
    ends = np.transpose(dataset.given_ranges or column_ranges(dataset.as_predicted()))
    return ends if earlier is None or earlier.ranges is None else np.sort(np.c_[ends, earlier.ranges])[:, [0, -1]]


def _digest_of(parameters: Parameters) -> str:
    return digest(*parameters.last_layer, *(layer.matrix() for layer in parameters.layers))


@contextmanager
def _watched(
    dataset: Dataset, resources: Resources, watching: Watching, earlier: Earlier | None
) -> Iterator[Resources]:
    ranks, checkpoint = dataset.ranks, None
    ranks.require_same("the instruction set (set HBFAST_ISA to one that all have)", isa.ACTIVE)
    ranks.require_same("whether there is a checkpoint", watching.checkpoint is not None)
    ranks.require_same("whether there is a max_time", watching.deadline < math.inf)
    ranks.require_same("whether the start is warm", earlier is not None)
    if watching.checkpoint is not None:
        settings = watching.settings | {
            "hbfast's version": __version__,
            "the instruction set": isa.ACTIVE,
            "the warm start": earlier and _digest_of(earlier.state.parameters),
        }
        checkpoint = Checkpoint(watching.checkpoint, watching.checkpoint_interval, dataset, settings, resources.seed)
    with Monitor(watching.verbose and ranks.rank == 0, checkpoint, watching.callback, watching.deadline) as monitor:
        yield replace(resources, seed=checkpoint.seed if checkpoint else resources.seed, monitor=monitor)
