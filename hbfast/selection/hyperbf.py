"""Choosing the plan for a HyperBF network: try the candidates on held-out rows, and blend them."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.holdout import HeldOut
from hbfast.selection.blend import Blend, Blender, plan_for
from hbfast.selection.budget import with_finish_if_exact
from hbfast.selection.folds import Folds, folds_of
from hbfast.selection.held_out import held_out_by, validation_error
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.selection.outputs import Outputs
from hbfast.selection.plain.survey import relative_ranges
from hbfast.selection.search import Search
from hbfast.selection.solved import Solved
from hbfast.selection.trials import Trial, Trials
from hbfast.training.coordinates import transformed
from hbfast.training.plan import HyperBFPlan, RBFPlan
from hbfast.training.resources import Resources

# Validating a plan that is not searched for.
TRIAL_SHARE, LEAST_TRIAL_STEPS = 0.3, 400  # of the fit's steps; in fewer, layers may not find a plain signal
MISSED_SIGNAL = 0.3  # of the loss. A smaller gain from light penalties would be lost to overfitting in the longer run


class Choice(NamedTuple):
    """Without a search there is only the plan."""

    plan: HyperBFPlan
    results: tuple[dict[str, Any], ...] = ()
    validation_error: float | None = None  # RMSE in the units of y, or log loss
    beats_constant: bool | None = None
    held_out: HeldOut | None = None  # of a regressor


def select(outputs: Outputs, options: HyperBFOptions, resources: Resources) -> Choice:
    """A given plan is followed, and with `n_units` and `metric` given nothing is searched either."""
    dataset = outputs.dataset
    default = unsearched_plan(options, dataset.n_rows, dataset.n_features)
    if options.plan is not None:
        if dataset.has_jacobians and not default.for_gradients and _leaves_gradients_out(default):
            raise ValueError(
                "The plan was chosen without gradients, and its kriging or linear model would ignore them. "
                "Fit without the plan, so that they are used."
            )
        return Choice(default)
    unsearched = Choice(with_finish_if_exact(default, options, dataset))
    if (options.n_units and options.metric) or not (trials := _trials(dataset, default, resources)):
        return unsearched
    if default.has_layers:
        return _validated(default, trials, outputs)
    if options.linear is None and relative_ranges(dataset).max() > tuning.MAX_SPLINE_RANGE:
        options = replace(options, linear=False)  # a fill value, which the sample may lack, would overflow it
    search, solved = Search(trials, options, default), Solved(trials, options, default)
    if search.is_hopeless:
        return Choice(default)

    resources.monitor.begin("choosing", None)
    line = solved.linear()
    if not (start := trials.led(lambda: search.start(line))):
        return unsearched
    rivals = [*filter(None, [line]), *solved.krigings(start)]
    (plan, lead, is_field), others = trials.led(lambda: search.run(start, rivals))
    blend = Blender([lead, *others], trials.folds, plan.n_members, options.metric).best()

    shares = {trial.name: share for share, trial in blend.parts}
    resources.monitor.say("chose " + " + ".join(f"{share:.2g} x ({name})" for name, share in shares.items()))
    results = tuple(
        {"candidate": name, "validation_loss": trial.loss if trial else math.inf, "share": shares.get(name, 0.0)}
        for name, trial in trials.tried.items()
    )
    plan = replace(plan_for(blend, lead, plan, trials), for_gradients=dataset.has_jacobians)
    choice = _judged_by(blend, plan, trials, outputs)._replace(results=dataset.agreed(results))
    return choice._replace(beats_constant=None) if is_field else choice


def _judged_by(blend: Blend, plan: HyperBFPlan, trials: Trials, outputs: Outputs) -> Choice:
    folds = trials.folds
    has_skill = folds.honest(blend.loss, 1) < folds.loss(folds.constant)
    choice = trials.dataset.agreed(Choice(plan, (), validation_error(blend, trials, outputs), has_skill))
    return choice._replace(held_out=None if plan.loss.classifies else held_out_by(blend, trials))


def _validated(plan: HyperBFPlan, trials: Trials, outputs: Outputs) -> Choice:
    """Nothing is searched, but a shorter run on the folds gives a validation error, and rows for the error bars.

    Penalties that follow the training loss can keep a hard function from ever being found, which then looks like noise.
    So if the run shows noise, another goes without them.
    """
    whole = plan.total_steps(trials.dataset.n_rows)
    n_steps = max(math.ceil(whole * TRIAL_SHARE / len(trials.folds.pairs)), min(whole, LEAST_TRIAL_STEPS))
    brief = replace(plan, n_steps=n_steps, n_passes=0, input_transform=trials.sample.scaling.inputs.transform)

    def tried() -> Trial | None:
        found = trials.run_free({"a brief run": brief})
        if found and plan.stiffens and found[0].loss > tuning.NOISY_LOSS:
            lighter = trials.run_free({"a brief run, with light penalties": replace(brief, stiffens=False)})
            found = trials.winners(found[0], lighter, MISSED_SIGNAL) or found
        return next(iter(found), None)

    if (trial := trials.led(tried)) is None:
        return Choice(plan)
    blend = Blend([(1.0, trial)], trial.outputs, trial.scores, trial.loss)
    return _judged_by(blend, replace(plan, stiffens=trial.plan.stiffens), trials, outputs)


def _leaves_gradients_out(plan: HyperBFPlan) -> bool:
    """Whether it is a linear model alone, or has a kriging of the values alone."""
    solved = [own for _, own in plan.parts if isinstance(own, RBFPlan)]
    if krigings := [own for own in solved if own.interpolates]:
        return any(own.jacobian_alpha is None for own in krigings)
    return 0 < len(solved) == len(plan.parts)


def _trials(dataset: Dataset, plan: HyperBFPlan, resources: Resources) -> Trials | None:
    rows, groups = dataset.sample_with_groups(dataset.search_size, resources.random("search"))
    weighty = rows.is_weighty()
    sample = transformed(dataset, plan).of(rows if weighty.all() else rows.take(weighty))
    if (given := dataset.validation) is not None and len(given.X) >= tuning.VALIDATION_ROWS[0]:
        if rows.jacobians is not None:
            given = given._replace(jacobians=np.broadcast_to(np.nan, (len(given.X), rows.jacobians.shape[1])))
        folds: Folds | None = Folds(sample, plan.loss, [(sample.rows.take(slice(None)), given)])
    else:
        groups = None if groups is None else groups[weighty]
        folds = dataset.decide(lambda: folds_of(sample, plan.loss, groups, resources.random("folds")))
    return None if folds is None else Trials(dataset, sample, folds, resources)
