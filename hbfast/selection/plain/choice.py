"""From options and rows to the plan for a plain RBF network."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.centers import POOLED_ROWS
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import are_replicates
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import reciprocal, standardise, tame_rows
from hbfast.kernels.bases import grows
from hbfast.losses.base import root_mean_square
from hbfast.selection.budget import Budget, usual_work
from hbfast.selection.options import HyperBFOptions
from hbfast.selection.plain.criterion import Trial
from hbfast.selection.plain.exact import NodeJudge
from hbfast.selection.plain.kriging import has_no_noise, kriging_plans, smooth_kriging
from hbfast.selection.plain.options import GAUSSIAN, SPLINE, RBFOptions, unsearched_plain_plan
from hbfast.selection.plain.placed import PlacedJudge
from hbfast.selection.plain.search import Search
from hbfast.selection.plain.survey import Survey, relative_ranges, surveyed
from hbfast.selection.signal import output_emphasis
from hbfast.selection.verdict import predicted
from hbfast.training.coordinates import standardised
from hbfast.training.plain.fit import solve, summed_design
from hbfast.training.plain.many_rows import rows_to_sum
from hbfast.training.plain.nodes import nodes_of
from hbfast.training.plain.units import as_given, candidate_rows, is_uneven, with_round_units
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources
from hbfast.validation.held_out import HeldOut
from hbfast.validation.splits import split_of, weighty_sample

MIN_PLAIN_ROWS = 5  # fewer cannot be judged
PLAIN_SEARCH_ROWS, PLAIN_SEARCH_ROWS_PER_UNIT = 4096, 5  # enough to rank widths; the ridge is then set on all rows
USUAL_TRIALS = 24  # for the progress bar


class Choice(NamedTuple):
    plan: RBFPlan
    validation_error: float | None = None  # RMSE in the units of y, or the mean loss, if any rows were held out
    held_out: HeldOut | None = None


def select_plain(dataset: Dataset, options: RBFOptions, resources: Resources) -> Choice:
    plan = unsearched_plain_plan(options, dataset.n_rows, dataset.n_features)
    if grows(plan.basis) and (ranges := relative_ranges(dataset)).max() > tuning.MAX_SPLINE_RANGE:
        if options.basis or options.plan:
            raise ValueError(_why_too_wide(dataset, plan, ranges))
        plan = _without_spline(plan, options)
    if options.plan is not None and plan.validation and not plan.loss.classifies:
        return _validated(standardised(dataset, plan), plan, resources)
    if options.plan is not None or options.settles_all:
        return Choice(plan)
    resources.monitor.begin("choosing", USUAL_TRIALS)
    choose = _on_every_row if plan.interpolates else _with_placed_units
    budget = Budget(usual_work(dataset), dataset, resources)
    emphasis = output_emphasis(dataset, HyperBFOptions(loss=plan.loss), budget, resources)
    choice = choose(standardised(dataset, plan), plan, options, emphasis, resources)
    return choice._replace(plan=replace(choice.plan, validation="folds" if choice.held_out else None))


def _validated(data: ScaledDataset, plan: RBFPlan, resources: Resources) -> Choice:
    """By fits on the folds of a sample, with nothing chosen."""
    rows, quiet = data.rows, replace(resources, monitor=resources.monitor.quiet())
    size = rows.n_rows if plan.interpolates else _sample_size(plan.n_units or rows.n_rows)
    (sample, groups), standard = weighty_sample(rows, size, resources.random("search")), standardise(rows)

    def held_out() -> HeldOut | None:
        if not (split := split_of(rows, sample, groups, standard, resources.random("folds"))):
            return None
        fits = ((solve(data.of(fitted), plan, quiet), judged) for fitted, judged in split.folds)
        return HeldOut.in_folds(split, np.vstack([predicted(judged, plan, state, 1) for state, judged in fits]))

    found = rows.decide(held_out)
    return Choice(plan, found and found.error(plan.loss), found)


def _sample_size(n_units: int) -> int:
    return max(PLAIN_SEARCH_ROWS, PLAIN_SEARCH_ROWS_PER_UNIT * n_units)


def _why_too_wide(dataset: Dataset, plan: RBFPlan, ranges: np.ndarray) -> str:
    column = int(ranges.argmax())
    return (
        f"Column {dataset.feature_names[column] if dataset.feature_names else column!r} of X has a value "
        f"{ranges.max():.0e} spreads from the others, which basis={plan.basis!r} cannot span. "
        "Drop the row if it holds a fill value, or use basis='auto'."
    )


def _without_spline(plan: RBFPlan, options: RBFOptions) -> RBFPlan:
    return plan if options.basis else replace(plan, basis=GAUSSIAN, linear=bool(options.linear))


def _on_every_row(
    data: ScaledDataset, plan: RBFPlan, options: RBFOptions, emphasis: np.ndarray, resources: Resources
) -> Choice:
    if len(nodes_of(data).X) < (MIN_PLAIN_ROWS if options.learns_lengths else tuning.MIN_ROWS_TO_JUDGE):
        return Choice(plan)
    survey = _with_stretch(data, plan, options, surveyed(data, plan, nodes_of(data), emphasis, resources), resources)
    if data.rows.has_groups:
        rows, groups = data.rows.sample_with_groups(data.rows.n_rows, resources.random("search"))
        survey = survey._replace(sample=rows, groups=groups)

    def choose() -> Trial:
        whole = NodeJudge(data, survey, survey.nodes, resources)
        if options.learns_lengths:
            trials = [whole.trial(own) for _, own in kriging_plans(data, plan, options, survey, resources)]
            return whole.criterion.safest_good(trials, trials[-1] if trials[-1].plan.basis == SPLINE else None)
        many = len(survey.nodes.X) > tuning.TRIAL_NODES
        judge = NodeJudge(data, survey, survey.nodes.take(slice(tuning.TRIAL_NODES)), resources) if many else whole
        search = Search(options, judge.trial, judge.criterion, 0.0 if survey.may_have_trend else None, survey.may_grow)
        finalists = search.run(plan, _stretches(data, options, survey))
        # Closer rows bring out noise, and what float64 cannot tell apart.
        on_all = replace(search, judge=whole.trial, criterion=whole.criterion)
        return on_all.confirm(finalists) if many else finalists.best

    return _of_single_rows(data, _in_units_of_y(data, data.rows.decide(choose)))


def _of_single_rows(data: ScaledDataset, choice: Choice) -> Choice:
    """A node has the mean target of the rows in its place. A new row there is as noisy as each of those is."""
    nodes, rows, held_out = nodes_of(data), data.rows.summary, choice.held_out
    if held_out is None or choice.validation_error is None or len(nodes.X) == data.rows.n_rows:
        return choice
    places, *points = (data.inputs(each).clip(-1e100, 1e100) for each in (nodes, rows, held_out.rows))
    own, judged = (KDTree(places).query(each)[1] for each in points)
    numbers = np.full(len(nodes.X), -1)
    numbers[judged] = np.arange(len(judged))
    if not (is_judged := numbers[own] >= 0).any():
        return choice
    rows, numbers = rows.take(is_judged), numbers[own][is_judged]
    scatter = root_mean_square((rows.Y - held_out.rows.Y[numbers]) * np.sqrt(rows.masses / rows.masses.mean())[:, None])
    turns = held_out.turns[numbers]
    held_out = held_out._replace(
        rows=rows, predictions=held_out.predictions[numbers], turns=turns, groups=turns, trained=rows
    )
    return Choice(choice.plan, math.hypot(choice.validation_error, scatter), held_out)


def _with_placed_units(
    data: ScaledDataset, plan: RBFPlan, options: RBFOptions, emphasis: np.ndarray, resources: Resources
) -> Choice:
    rows, candidates = data.rows, candidate_rows(data, plan, resources)
    n_units = plan.n_units or len(candidates.X)
    if options.n_units is None and plan.n_units is not None:
        plan = rows.decide(lambda: _with_default_units(data, plan, candidates, emphasis, resources))
        n_units = plan.n_units or n_units
        candidates = candidate_rows(data, plan, resources)
    size, summed = _sample_size(n_units), rows_to_sum(rows, plan, resources)
    (sample, groups), standard = weighty_sample(summed, size, resources.random("search")), standardise(rows)
    rng, holes = resources.random("folds"), options.basis is None and plan.loss.quadratic
    if not (split := rows.decide(lambda: split_of(rows, sample, groups, standard, rng, holes))):
        return Choice(_without_spline(plan, options))  # too few rows to tell a trend from noise
    survey = _with_stretch(data, plan, options, surveyed(data, plan, sample, emphasis, resources), resources)
    judge = PlacedJudge(data, options, survey, split, candidates, resources)
    search = Search(options, judge.trial, judge.criterion, judge.linear_alpha, survey.may_grow)
    best, _, trials = rows.decide(lambda: search.run(plan, _stretches(data, options, survey)))
    if not plan.loss.quadratic:
        return Choice(*rows.decide(lambda: judge.by_own_loss([trial.plan for trial in trials])))
    if size < rows.n_rows:
        chosen, (design, sums) = best.plan, summed_design(data, with_round_units(best.plan), resources)
        best = rows.decide(lambda: judge.last_trial(chosen, design, sums, summed.n_rows))
    return _in_units_of_y(data, best)


def _with_default_units(
    data: ScaledDataset, plan: RBFPlan, candidates: Batch, emphasis: np.ndarray, resources: Resources
) -> RBFPlan:
    """At most one for each place. Noisy rows may be people's, so there each k-means centre stands for several."""
    assert plan.n_units is not None
    n_places = len(np.unique(candidates.X, axis=0))
    plan = replace(plan, n_units=(n_units := min(plan.n_units, n_places)))
    if plan.centers != "kmeans" or n_places < MIN_PLAIN_ROWS or are_replicates(data.rows.summary):
        return plan
    if n_places < POOLED_ROWS * n_units and plan.loss.quadratic and data.n_dims <= tuning.MAX_STRETCHED_DIMS:
        nodes = candidates.take(tame_rows(data.inputs(candidates))).spaced(tuning.FIRST_LIKELIHOOD_NODES)
        if has_no_noise(data, smooth_kriging(data, plan, nodes, emphasis, resources), nodes, emphasis > 0):
            return plan
    return replace(plan, centers="pooled", n_units=max(min(n_units, n_places // 2), 1))


def _with_stretch(
    data: ScaledDataset, plan: RBFPlan, options: RBFOptions, survey: Survey, resources: Resources
) -> Survey:
    learnable = 1 < data.n_dims <= min(tuning.MAX_STRETCHED_DIMS, len(survey.nodes.X) / 2)
    needed = options.learns_lengths and options.width is None and not plan.interpolates
    if not (needed or (options.may_stretch and learnable)):
        return survey
    nodes = survey.nodes.take(slice(tuning.TRIAL_NODES))
    widths = data.rows.decide(lambda: np.asarray(smooth_kriging(data, plan, nodes, survey.emphasis, resources).width))
    return survey._replace(stretch=np.min(widths) / widths)


def _stretches(data: ScaledDataset, options: RBFOptions, survey: Survey) -> list[np.ndarray | None]:
    """The features in their own units, standardised, and as kriging would stretch them."""
    if not options.may_stretch:
        return [survey.stretch]
    stretches: list[np.ndarray | None] = [given := as_given(data)]
    if is_uneven(given):
        stretches.append(None)
    if is_uneven(survey.stretch):
        stretches.append(survey.stretch)
    return stretches


def _in_units_of_y(data: ScaledDataset, trial: Trial) -> Choice:
    error = root_mean_square(np.sqrt(trial.errors) * reciprocal(data.scaling.targets.transform))
    return Choice(trial.plan, error, trial.held_out)
