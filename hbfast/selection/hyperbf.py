"""Choosing the plan for a HyperBF network: try the candidates on held-out rows, and blend them."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.scaling import standardise
from hbfast.selection.blend import Blender, mixed
from hbfast.selection.budget import Budget, with_finish_if_exact
from hbfast.selection.candidates import candidates_for, for_first_trial
from hbfast.selection.final import FinalFit
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.selection.plain.survey import relative_ranges
from hbfast.selection.search import search, search_share
from hbfast.selection.solved import left_out
from hbfast.selection.trials import Candidate, Trial, Trials
from hbfast.training.coordinates import standardised
from hbfast.training.plan import HyperBFPlan, RBFPlan
from hbfast.training.resources import Resources
from hbfast.training.state import State
from hbfast.validation.held_out import HeldOut
from hbfast.validation.splits import split_of, weighty_sample

WORK_PER_SAMPLED_ROW = 3e5  # a sample of more rows than that allows would cost more than the trials on it


class Choice(NamedTuple):
    """Without trials there is only the plan."""

    plan: HyperBFPlan
    results: tuple[dict[str, Any], ...] = ()
    held_out: HeldOut | None = None  # in the dataset's targets
    beats_constant: bool | None = None
    best_trial: "Fallback | None" = None


class Fallback(NamedTuple):
    """A model that is ready, in case the final fit is stopped."""

    choice: Choice
    state: State


def select(dataset: Dataset, options: HyperBFOptions, budget: Budget, resources: Resources) -> Choice:
    """A given plan is followed, and with `n_units` and `metric` given nothing is searched either."""
    default = unsearched_plan(options, dataset.n_rows, dataset.n_features)
    if options.plan is not None:
        return _following(dataset, budget.shortened(default), budget, resources)
    searched = None if options.n_units and options.metric else _searched(dataset, options, default, budget, resources)
    return searched or Choice(budget.shortened(with_finish_if_exact(default, options, dataset)))


def _searched(
    dataset: Dataset, options: HyperBFOptions, default: HyperBFPlan, budget: Budget, resources: Resources
) -> Choice | None:
    """None if the rows are too few, or the given network is too large to be tried."""
    if options.linear is None and relative_ranges(dataset).max() > tuning.MAX_SPLINE_RANGE:
        options = replace(options, linear=False)  # a fill value, which the sample may lack, would overflow it
    data, total = standardised(dataset, default), budget.total
    candidates = dataset.decide(lambda: candidates_for(options, data, search_share(1) * total))
    works = [each.plan.work(dataset.n_rows, dataset.n_outputs) for each in candidates if each.is_trained]
    if sum(works[:2]) > search_share(1) * total:  # there is no choosing, and many rows are not worth a split
        if options.n_units:
            return None
        if dataset.n_rows > tuning.SUMMARY_ROWS:
            plan = dataset.agreed(FinalFit(dataset, options, total).trained(candidates[0], 1))
            return Choice(replace(plan, validation="holdout"))
    if not (trials := _trials(dataset, default, budget, resources)):
        return None
    if not (tried := search(dataset.agreed([for_first_trial(each, trials, total) for each in candidates]), trials)):
        return None
    final = FinalFit(dataset, options, budget.left)
    shares = dataset.decide(lambda: _shares(tried, trials, final))
    resources.monitor.say("chose " + " + ".join(f"{share:.2g} x ({name})" for name, share in shares.items()))
    by_name = {trial.candidate.name: trial for trial in tried}
    parts = [(share, by_name[name]) for name, share in shares.items()]
    plan = dataset.decide(lambda: final.plan([(share, trial.candidate) for share, trial in parts], default, trials))
    choice = _validated(plan, parts, trials, reported=True)
    if options.sets_the_run and plan.validation == "folds":  # the trials were run otherwise
        own = _on_folds(plan, trials)
        return own._replace(results=choice.results, best_trial=choice.best_trial)
    return choice


def _shares(tried: list[Trial], trials: Trials, final: FinalFit) -> dict[str, float]:
    """Of the trials in the best blend, by name. It has no more trained parts than the final fit has members."""
    trained = sorted((trial for trial in tried if trial.candidate.is_trained), key=lambda trial: trial.loss)
    n_members = final.n_members(trained[0].candidate) if trained else 0
    blend = Blender(tried, trials.scorer, n_members, final.options.metric).best()
    return {trial.candidate.name: share for share, trial in blend.parts}


def _following(dataset: Dataset, plan: HyperBFPlan, budget: Budget, resources: Resources) -> Choice:
    """A plan that was validated on folds is so again."""
    if dataset.has_jacobians and not plan.for_gradients and _leaves_gradients_out(plan):
        raise ValueError(
            "The plan was chosen without gradients, and its kriging or linear model would ignore them. "
            "Fit without the plan, so that they are used."
        )
    if plan.validation != "folds" or not (trials := _trials(dataset, plan, budget, resources)):
        return Choice(plan)
    return _on_folds(plan, trials)


def _on_folds(plan: HyperBFPlan, trials: Trials) -> Choice:
    """Validated by one member of each of its parts."""
    shares, plans = zip(*(plan.parts or [(1.0, plan)]), strict=True)
    found = trials.run([Candidate(f"part {n}", (own,) * len(trials.folds)) for n, own in enumerate(plans, 1)])
    parts = [(share, trial) for share, trial in zip(shares, found, strict=True) if trial]
    return _validated(plan, parts, trials) if len(parts) == len(plans) else Choice(plan)


def _validated(plan: HyperBFPlan, parts: list[tuple[float, Trial]], trials: Trials, reported: bool = False) -> Choice:
    """With what the trials of its `parts` say of it. Unless they were a search's, they are not `reported`."""

    def choice_of(plan: HyperBFPlan, parts: list[tuple[float, Trial]]) -> Choice:
        scorer, shares = trials.scorer, {trial.candidate.name: share for share, trial in parts}
        blend = mixed(parts, scorer)
        predictions = trials.data.scaling.to_targets(plan.loss.link(blend.outputs[:, : trials.dataset.n_outputs]))
        results = tuple(
            {"candidate": name, "validation_loss": trial.loss if trial else math.inf, "share": shares.get(name, 0.0)}
            for name, trial in trials.tried.items()
            if reported
        )
        has_skill = trials.dataset.agreed(scorer.corrected(blend.loss, 1) < scorer.loss(scorer.constant))
        return Choice(plan, results, HeldOut.in_folds(trials.split, predictions), has_skill)

    best = min(filter(None, trials.tried.values()), key=lambda trial: trial.loss)
    alone = replace(trials.default.with_parts([(1.0, best.plan)]), validation="folds", dtype=trials.default.dtype)
    choice = choice_of(plan, parts)._replace(best_trial=Fallback(choice_of(alone, [(1.0, best)]), best.states[0]))
    if len(plan.parts) == 1 and (kriging := plan.parts[0].plan).n_units is None:
        exact = trials.dataset.decide(lambda: left_out(trials.data, kriging, trials.split, trials.n_threads))
        return choice._replace(held_out=exact or choice.held_out)
    return choice


def _leaves_gradients_out(plan: HyperBFPlan) -> bool:
    """Whether it is a linear model alone, or has a kriging of the values alone."""
    if krigings := [own for _, own in plan.parts if isinstance(own, RBFPlan) and own.has_units]:
        return any(own.jacobian_alpha is None for own in krigings)
    return plan.is_closed_form


def _trials(dataset: Dataset, plan: HyperBFPlan, budget: Budget, resources: Resources) -> Trials | None:
    size = max(int(budget.total / WORK_PER_SAMPLED_ROW), tuning.SUMMARY_ROWS)
    rows, groups = weighty_sample(dataset, min(size, dataset.search_size), resources.random("search"))
    standard = standardise(dataset)
    split = dataset.decide(lambda: split_of(dataset, rows, groups, standard, resources.random("folds")))
    return split and Trials(dataset, split, plan, budget, resources)
