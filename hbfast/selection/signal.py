"""How much the features say about each of several outputs. One that is noise would only spoil the others' fit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.selection.budget import Budget
from hbfast.selection.hyperbf import select
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.coordinates import standardised, transformed
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.runs import probe, run_afresh
from hbfast.training.state import State
from hbfast.validation.splits import with_rows_held_out

LEAST_EMPHASIS = 0.01  # on an output of a field, which is still read off the modes that the others give
CLEAR_SKILL = 0.5  # after a brief fit, a lower R^2 may mean either a noisy output or a hard one


def output_emphasis(dataset: Dataset, options: HyperBFOptions, budget: Budget, resources: Resources) -> np.ndarray:
    """A factor on each standardised output, which its units do not change. It is 0 for noise, and otherwise 1.

    Among many outputs it is graded. Standardising blows up the edges of a field, which are noisy or vary in few rows.
    """
    alike, plan = np.ones(dataset.n_outputs), unsearched_plan(options, dataset.n_rows, dataset.n_features)
    few = dataset.n_targets == 1 or dataset.n_rows < tuning.MIN_ROWS_TO_JUDGE
    if few or not plan.loss.quadratic or dataset.has_jacobians or dataset.lacks_targets:
        return alike
    if options.plan is not None:
        planned = plan.output_emphasis
        return planned if planned is not None and len(planned) == len(alike) else alike
    data, is_field = standardised(dataset, plan), dataset.n_targets >= tuning.MIN_FIELD_OUTPUTS
    skill = _skill(
        dataset, plan, options, is_field * CLEAR_SKILL, budget, replace(resources, monitor=resources.monitor.quiet())
    )
    if not skill.any():
        return alike
    if not is_field:
        return 1.0 * ((skill > 0) | (data.scaling.targets.transform == 0))
    squares = data.targets(sample := dataset.summary) ** 2
    kurtosis = np.average(squares**2, axis=0, weights=sample.masses)
    emphasis = (skill / skill.max()) ** 2 * np.sqrt(3 / kurtosis.clip(min=3))
    is_noise = (skill == 0) & (data.scaling.targets.transform > 0)
    return dataset.agreed(emphasis.clip(min=LEAST_EMPHASIS) * ~is_noise)


def _skill(
    dataset: Dataset, plan: HyperBFPlan, options: HyperBFOptions, enough: float, budget: Budget, resources: Resources
) -> np.ndarray:
    """Each output's held-out R^2 after a brief fit. Those with no more than `enough` get a full one by themselves."""
    standard = standardised(dataset, plan).scaling.targets

    def only(outputs: np.ndarray) -> Dataset:
        return dataset.with_targets(lambda _, Y: standard.apply(Y)[:, outputs], ColumnMap.identity(len(outputs)))

    def trained(rows: Dataset, train: Callable[[ScaledDataset], State]) -> np.ndarray:
        rest = with_rows_held_out(rows, 1 / tuning.PROBE_JUDGES, resources.random("skill"), lines=False)
        if (held_out := rest.validation) is None:
            return np.ones(rows.n_outputs)
        state = train(transformed(rest, plan))
        found = plan.evaluator(state.parameters, state.scaling.inputs).evaluate(Quantity.OUTPUTS, held_out.X)
        return dataset.agreed(_r_squared(found, held_out))

    def fitted_in_full(rows: Dataset) -> np.ndarray:
        if (
            held_out := select(rows, options, budget.part(0.5), resources).held_out
        ) is None:  # nothing is to be searched
            return trained(rows, lambda data: run_afresh(data, plan, resources))
        return dataset.agreed(_r_squared(held_out.predictions, held_out.rows))

    n_steps = min(plan.total_steps(dataset.n_rows), tuning.PROBE_STEPS)
    sample = dataset.of(dataset.summary._replace(Y=standard.apply(dataset.summary.Y)))
    sample.target_map = ColumnMap.identity(dataset.n_targets)
    skill = trained(sample, lambda data: probe(data, plan, resources, n_steps))
    doubtful = np.flatnonzero((skill <= enough) & (standard.transform > 0))
    while len(doubtful):  # an easy output can hide a hard one, so this goes on while it clears any
        skill[doubtful] = np.maximum(skill[doubtful], fitted_in_full(only(doubtful)))
        doubtful = doubtful[skill[doubtful] == 0] if skill[doubtful].any() else doubtful[:0]
    return skill


def _r_squared(predictions: np.ndarray, rows: Batch) -> np.ndarray:
    """Of standardised outputs. It is 0 where the likelihood ratio over their mean could be luck."""
    by_model, by_mean = (rows.masses @ errors**2 for errors in (predictions - rows.Y, rows.Y))
    is_sure = by_model < by_mean * np.exp(-(tuning.STRONG_EVIDENCE**2) / len(rows.X))
    return 1 - np.divide(by_model, by_mean, out=np.ones(len(is_sure)), where=is_sure)
