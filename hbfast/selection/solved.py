"""The closed-form candidates: the linear or logistic model, and kriging."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import are_replicates, merged
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import tame_rows
from hbfast.kernels.bases import Basis
from hbfast.kernels.driver import Quantity
from hbfast.selection.options import HyperBFOptions
from hbfast.selection.plain.hermite import hermite_plan
from hbfast.selection.plain.kriging import has_no_noise, kriging_plans
from hbfast.selection.plain.options import GAUSSIAN, RBFOptions, unsearched_plain_plan
from hbfast.selection.plain.survey import Survey
from hbfast.training.coordinates import standardised
from hbfast.training.plain.fit import solve
from hbfast.training.plain.hermite import DERIVATIVES
from hbfast.training.plain.nodes import solutions
from hbfast.training.plain.units import stretched, with_round_units
from hbfast.training.plan import SILENCING_RIDGE, RBFPlan
from hbfast.training.resources import Resources
from hbfast.validation.held_out import HeldOut
from hbfast.validation.scoring import Scorer
from hbfast.validation.splits import Split

MAX_HERMITE_NODES = 1500  # times the outputs, each with four units; beyond, there is room for few of their gradients
FIRST_RIDGE, RIDGES = -2, range(-12, 4)  # the linear model's, in powers of ten times the rows: from exact to constant
RIDGE_GAIN, RIDGE_TRIES, LIKELIHOOD_TRIES = 0.001, 3, 30  # a share of the loss; and about how many of each are tried


def first_plans(options: HyperBFOptions, rows: Dataset) -> Iterator[tuple[str, RBFPlan]]:
    """Named, and still to be `tuned`."""
    if not options.leaves_all_open or rows.lacks_targets:
        return
    common, shape = (
        RBFOptions(loss=options.loss, scale=options.scale, dtype=options.dtype),
        (rows.n_rows, rows.n_features),
    )
    if options.linear is not False:
        line = replace(
            common, basis=GAUSSIAN, n_units=1, centers="random", width=1.0, linear=True, alpha=SILENCING_RIDGE
        )
        plan = replace(unsearched_plain_plan(line, *shape), linear_alpha=0.0)
        yield "logistic model" if options.loss.classifies else "linear model", plan
    if not options.loss.quadratic or isinstance(options.basis, Basis) or rows.n_features > tuning.MAX_STRETCHED_DIMS:
        return
    kriging = replace(common, centers="all", metric="diag", linear=bool(options.linear))
    plan = unsearched_plain_plan(replace(kriging, basis=options.bases[0]), 0, rows.n_features)
    plan = replace(plan, n_rows=rows.n_rows)
    has_room = rows.n_rows * rows.n_outputs <= MAX_HERMITE_NODES
    if rows.has_jacobians and has_room and plan.basis in DERIVATIVES and not options.linear:
        yield "kriging with gradients", replace(plan, jacobian_alpha=0.0)
    yield "kriging", plan


def with_nodes_for(plan: RBFPlan, work: float) -> RBFPlan:
    """As many as this work can solve for."""
    if plan.jacobian_alpha is not None:  # it has a limit of its own
        return replace(plan, max_nodes=MAX_HERMITE_NODES)
    exact = replace(plan, n_units=None, max_nodes=None)
    count = bisect(range(tuning.MAX_KRIGING_NODES), work, key=lambda n_nodes: exact.work(n_nodes, 1))
    return replace(plan, max_nodes=max(count, 1))


def tuning_work(plan: RBFPlan, folds: list[Dataset]) -> float:
    if _is_tuned(plan):
        return 0.0
    if plan.is_linear_model:
        return RIDGE_TRIES * len(folds) * plan.work(folds[0].n_rows, folds[0].n_outputs) * (not plan.loss.quadratic)
    return LIKELIHOOD_TRIES * plan.work(_n_likelihood_nodes(plan, folds), folds[0].n_outputs)


def tuned(plan: RBFPlan, folds: list[Dataset], split: Split, scorer: Scorer, resources: Resources) -> RBFPlan:
    if _is_tuned(plan):
        return plan
    if plan.is_linear_model:
        return _with_ridge(plan, folds, split, scorer, resources)
    # On several folds the rows are few, and the lengths need them all.
    return _with_lengths(plan, folds, Batch.join(list(split.folds[0][: 1 + (len(folds) > 1)])), resources)


def _is_tuned(plan: RBFPlan) -> bool:
    return bool(plan.linear_alpha) if plan.is_linear_model else plan.width is not None


def _n_likelihood_nodes(plan: RBFPlan, folds: list[Dataset]) -> int:
    assert plan.max_nodes is not None
    return min(max(plan.max_nodes // 3, tuning.FIRST_LIKELIHOOD_NODES), folds[0].n_rows * 5 // 4)


def _with_ridge(plan: RBFPlan, folds: list[Dataset], split: Split, scorer: Scorer, resources: Resources) -> RBFPlan:
    """It walks downhill."""

    @cache
    def at(power: int) -> tuple[float, RBFPlan]:
        tried = replace(plan, linear_alpha=folds[0].n_rows * 10.0**power)
        states = (solve(standardised(rows, plan), tried, resources, rough=True) for rows in folds)
        outputs = [
            tried.evaluator(state.parameters, state.scaling.inputs).evaluate(Quantity.OUTPUTS, held_out.X)
            for state, (_, held_out) in zip(states, split.folds, strict=True)
        ]
        return float(scorer.weights @ plan.loss.validation_score(np.concatenate(outputs), scorer.targets)), tried

    best = FIRST_RIDGE
    for step in (1, -1):
        while best + step in RIDGES and at(best + step)[0] < (1 - RIDGE_GAIN) * at(best)[0]:
            best += step
    return at(best)[1]


def _with_lengths(plan: RBFPlan, folds: list[Dataset], rows: Batch, resources: Resources) -> RBFPlan:
    """And the ridge, by their likelihood. If that finds noise, the rows may be people's, and no unit stands on one."""
    data = standardised(folds[0], plan)
    rows = rows.take(resources.random("nodes").permutation(np.flatnonzero(tame_rows(data.inputs(rows)))))
    some = rows.take(slice(_n_likelihood_nodes(plan, folds)))
    nodes = merged(some, data.inputs(some))
    if plan.jacobian_alpha is not None:
        return hermite_plan(data, plan, nodes, resources.n_threads)
    sizes = data.targets(rows).std(axis=0)
    options = RBFOptions(basis=plan.basis, centers="all", metric="diag", linear=plan.linear)
    survey = Survey(rows, nodes, None, False, False, 1.0 * (sizes > 0), 0 * sizes)
    ((_, plan),) = kriging_plans(data, plan, options, survey, resources)
    if are_replicates(rows) or has_no_noise(data, plan, nodes, sizes > 0):
        return plan
    assert plan.max_nodes is not None
    n_units = min(len(rows.X) // 2, int((plan.max_nodes**3 / len(rows.X)) ** 0.5))
    return replace(plan, centers="pooled", n_units=max(n_units, 1))


def left_out(data: ScaledDataset, plan: RBFPlan, split: Split, n_threads: int) -> HeldOut | None:
    """The split's held-out rows, as kriging on all the rows predicts each group from the others, in closed form.

    Without noise, the fifth of the rows that a fold lacks would make the errors half as large again.
    """
    judged = Batch.join([held_out for _, held_out in split.folds])
    nodes, groups, plan = Batch.join([judged, split.rest]), split.grouping.numbers, with_round_units(plan)
    if not len(nodes.X) == data.rows.n_rows <= (plan.max_nodes or 0) or plan.jacobian_alpha is not None:
        return None
    targets, alphas = data.targets(nodes), plan.alphas(data.rows.n_outputs)
    outputs, order = targets[: len(groups)].copy(), np.argsort(groups, kind="stable")
    for alpha in np.unique(alphas):
        tries = solutions(stretched(data, plan.stretch), plan, nodes, alpha, targets * (alphas == alpha), n_threads)
        if (solution := next(filter(None, tries), None)) is None:
            return None
        outputs[order] -= solution.system.held_out(solution.found, np.split(order, np.cumsum(np.bincount(groups))[:-1]))
    turns = np.r_[groups, np.full(len(split.rest.X), -1)]
    return HeldOut(judged, data.scaling.to_targets(outputs), groups, nodes.X, turns, groups, judged)
