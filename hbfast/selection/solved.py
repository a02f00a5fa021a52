"""The candidates whose weights come from a solve: the linear or logistic model, and kriging.

They take part unless the options ask for something that only free units could obey.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import tame_rows
from hbfast.data.twins import merged
from hbfast.kernels.bases import Basis
from hbfast.selection.options import HyperBFOptions
from hbfast.selection.plain.hermite import hermite_plan
from hbfast.selection.plain.kriging import kriging_plans
from hbfast.selection.plain.options import BELLS, GAUSSIAN, RBFOptions, unsearched_plain_plan
from hbfast.selection.plain.survey import Survey
from hbfast.selection.trials import Trial, Trials, best_of
from hbfast.training.coordinates import standardised
from hbfast.training.monitor import Monitor
from hbfast.training.plain.fit import solve
from hbfast.training.plain.hermite import DERIVATIVES
from hbfast.training.plan import HyperBFPlan, RBFPlan
from hbfast.training.resources import Resources


class Solved:
    def __init__(self, trials: Trials, options: HyperBFOptions, default: HyperBFPlan) -> None:
        self._trials, self._options, self._n_rows = trials, options, default.n_rows
        self._standard = replace(trials.sample, scaling=standardised(trials.dataset, default).scaling)
        self._common = RBFOptions(loss=options.loss, scale=options.scale, dtype=options.dtype)

    def linear(self) -> Trial | None:
        options, n_terms = self._options, min(self._standard.n_dims, self._n_rows)
        if not options.leaves_all_open or options.linear is False or n_terms > tuning.MAX_LINEAR_TERMS:
            return None
        name = "logistic model" if options.loss.classifies else "linear model"
        return next(iter(self._trials.run({name: self._linear})), None)

    def krigings(self, rival: Trial) -> list[Trial]:
        """In the basis of the `rival` free units, so as to blend with them. If that beats them, in others too."""
        options, basis = self._options, rival.plan.basis
        applies = options.leaves_all_open and options.loss.quadratic and not isinstance(basis, Basis)
        affordable = self._n_rows <= tuning.MAX_BLENDED_NODES * min(options.effort, 1) ** (1 / 3)
        if not (applies and affordable and self._standard.n_dims <= tuning.MAX_STRETCHED_DIMS):
            return []
        return self._of_values(rival) + self._with_gradients(rival)

    def _of_values(self, rival: Trial) -> list[Trial]:
        found = self._tried([basis := rival.plan.basis])
        if found and found[0].loss > rival.loss:
            return found
        found += self._tried(self._other_bases(basis))
        if found and self._n_rows <= tuning.FIRST_LIKELIHOOD_NODES and not self._trials.folds.has_lines:
            return _likely(found)
        if found and self._n_rows > tuning.REFINING_FROM and (best := best_of(found)).near_loss < tuning.NOISY_LOSS:
            found += self._tried([best.plan.basis], refined=True)
        return found

    def _with_gradients(self, rival: Trial) -> list[Trial]:
        rows, basis = self._standard.rows, rival.plan.basis
        if not rows.has_jacobians or self._options.linear or self._n_rows * rows.n_outputs > tuning.MAX_HERMITE_NODES:
            return []
        bases = [each for each in (basis, *self._other_bases(basis)) if each in DERIVATIVES]
        return self._trials.run({f"kriging with gradients, {each}": partial(self._hermite, each) for each in bases})

    def _other_bases(self, basis: str) -> list[str]:
        return [other for other in BELLS if other != basis and self._options.basis is None]

    def _tried(self, bases: Iterable[str], refined: bool = False) -> list[Trial]:
        """The lengths are from a few hundred rows, unless they are `refined`."""
        n_nodes = self._n_rows if refined else tuning.FIRST_LIKELIHOOD_NODES
        return self._trials.run(
            {f"kriging, {basis}{', refined' * refined}": partial(self._kriging, basis, n_nodes) for basis in bases}
        )

    def _linear(self, resources: Resources) -> Trial:
        """One unit that its ridge silences, and a linear term whose own ridge walks downhill."""
        standard, quiet = self._standard, replace(resources, monitor=Monitor())
        options = replace(self._common, basis=GAUSSIAN, n_units=1, centers="random", width=1.0, linear=True)
        plan = unsearched_plain_plan(replace(options, alpha=tuning.SILENCING_RIDGE), self._n_rows, standard.n_dims)
        enough = max(tuning.LINEAR_VALUES // standard.rows.n_outputs, tuning.LINEAR_ROWS_PER_TERM * standard.n_dims)
        folds = [
            standard.of(train.take(slice(None, None, len(train.X) // enough + 1)))
            for train, _ in self._trials.folds.pairs
        ]

        @cache
        def at(power: int) -> Trial:
            return self._trial(replace(plan, linear_alpha=folds[0].rows.n_rows * 10.0**power), folds, quiet)

        best = tuning.FIRST_LINEAR_RIDGE
        for step in (1, -1):
            while best + step in tuning.LINEAR_RIDGES and at(best + step).loss < (1 - tuning.PART_GAIN) * at(best).loss:
                best += step
        return at(best)

    def _kriging(self, basis: str, n_nodes: int, resources: Resources) -> Trial:
        standard, quiet = self._standard, replace(resources, monitor=Monitor())
        (options, plan), (rows, nodes) = self._on_every_row(basis), self._nodes(n_nodes, resources)
        sizes = standard.targets(rows).std(axis=0)
        survey = Survey(rows, nodes, None, False, False, 1.0 * (sizes > 0), 0 * sizes)
        ((deviance, plan),) = kriging_plans(standard, plan, options, survey, quiet)
        return self._trial(plan, self._whole_folds(), quiet)._replace(deviance=deviance)

    def _hermite(self, basis: str, resources: Resources) -> Trial:
        nodes = self._nodes(tuning.FIRST_LIKELIHOOD_NODES, resources)[1]
        plan = hermite_plan(self._standard, self._on_every_row(basis)[1], nodes, resources.n_threads)
        return self._trial(plan, self._whole_folds(), replace(resources, monitor=Monitor()))

    def _on_every_row(self, basis: str) -> tuple[RBFOptions, RBFPlan]:
        options = replace(self._common, basis=basis, centers="all", metric="diag", linear=bool(self._options.linear))
        return options, unsearched_plain_plan(options, self._n_rows, self._standard.n_dims)

    def _nodes(self, count: int, resources: Resources) -> tuple[Batch, Batch]:
        """The rows that are not wild, in random order; and the first so many without their twins."""
        standard, rows = self._standard, self._standard.rows.take(slice(None))
        rows = rows.take(resources.random("nodes").permutation(np.flatnonzero(tame_rows(standard.inputs(rows)))))
        return rows, merged(some := rows.take(slice(count)), standard.inputs(some))

    def _whole_folds(self) -> list[ScaledDataset]:
        return [self._standard.of(train) for train, _ in self._trials.folds.pairs]

    def _trial(self, plan: RBFPlan, folds: list[ScaledDataset], resources: Resources) -> Trial:
        states = (solve(fold, plan, resources, rough=True) for fold in folds)
        fits = [self._trials.fitted(plan, state, fold, resources.n_threads) for fold, state in enumerate(states)]
        return self._trials.scored([plan] * len(folds), fits)


def _likely(krigings: list[Trial]) -> list[Trial]:
    """On few rows the likelihood tells bases apart better than held-out errors do, unless those are far apart."""
    likeliest = min(krigings, key=lambda trial: trial.deviance)
    return [
        trial
        for trial in krigings
        if trial.deviance <= likeliest.deviance + tuning.UNLIKELY or tuning.FAR_BETTER * trial.loss < likeliest.loss
    ]
