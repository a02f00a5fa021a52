"""Judging networks with fewer units than rows, on folds. One pass over the rows serves all folds and ridges."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial, reduce

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import compose, reciprocal
from hbfast.kernels.driver import Quantity
from hbfast.network.inputs import row_chunks
from hbfast.runtime.matrices import gram
from hbfast.selection.plain.criterion import Bounds, Criterion, Trial
from hbfast.selection.plain.gaps import probes_among, shortfall
from hbfast.selection.plain.options import RBFOptions
from hbfast.selection.plain.ridges import best_ridges
from hbfast.selection.plain.survey import Survey
from hbfast.training.monitor import Monitor
from hbfast.training.plain.linear import Design, NormalEquations, factorised_terms, linear_axes
from hbfast.training.plain.softmax import minimise_loss
from hbfast.training.plain.units import placed_centers, round_units, stretched, with_round_units
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources
from hbfast.validation.held_out import HeldOut
from hbfast.validation.splits import Split, given_rows

RIDGE_STRIDES = (4, 2, 1)  # in powers of ten; coarse ones go first
RIDGE_MARGIN, MAX_MARGIN = 4, 0.25  # over the rows judged, about one standard error; on few rows, at most this share
MIN_LINEAR_RIDGE = 1e-3  # times the noise: a prior that slopes are not far over 30
SOFTMAX_RIDGE, SOFTMAX_RIDGE_STEPS = 0.03, 3  # times the best on one-hot targets, and powers of ten to walk from there
SILENCING_POWER = 12  # of ten on that ridge, which leaves the linear term alone


class PlacedJudge:
    """By least squares, which is quick, whatever the loss. `candidates` are the rows among which centres are placed."""

    def __init__(
        self,
        data: ScaledDataset,
        options: RBFOptions,
        survey: Survey,
        split: Split,
        candidates: Batch,
        resources: Resources,
    ) -> None:
        self._data, self._options, self._resources, rng = data, options, resources, resources.random("probes")
        self._survey, self._sample, self._candidates = survey, survey.sample, candidates
        self._split, self._judged = split, Batch.join([held_out for _, held_out in split.folds])
        # Only another basis can do much about the gaps.
        in_lines, masses = split.grouping.in_lines, self._judged.masses
        self._has_gaps = in_lines.any() and options.basis is None
        parts = [part for part in (~in_lines, in_lines & (self._has_gaps or in_lines.all())) if masses @ part > 0]
        capped = self._judged.validation_weights
        self._shares = np.array([part * capped * reciprocal(masses) / (capped @ part) for part in parts])
        n_judged = split.grouping.n_groups
        self._margin = min(RIDGE_MARGIN / n_judged, MAX_MARGIN)  # between models that differ little
        margin = n_judged**-0.5 + 2 * self._margin
        self.criterion = Criterion(survey.emphasis, survey.predictable, margin)
        weighty = self._sample.without_negligible()
        self._probes = probes_among(weighty.X, data.inputs(weighty), rng)
        targets = options.loss.ideal(data.targets(weighty), data.rows.n_outputs)
        self.linear_alpha, trend = self._ridge_regression() if survey.may_have_trend else (None, targets)
        self._bounds = Bounds.around(targets, trend)

    def trial(self, plan: RBFPlan) -> Trial:
        """With the errors to be expected of a fit to all rows."""
        design, share = self._design(with_round_units(plan)), len(self._sample.X) / self._data.rows.n_rows
        tables = self._held_out(design)
        # A sample's ridge only has to rank the candidates.
        trial = self._with_best_ridge(plan, design, self._sums_by_fold(design, tables), tables, share, rough=share < 1)
        sag = shortfall(plan, design.units, design.data.inputs(self._sample)) if self._has_gaps else 0
        return trial._replace(excess=trial.excess + tuning.SAG_ERROR * sag)

    def last_trial(self, plan: RBFPlan, design: Design, sums: np.ndarray, n_summed: int) -> Trial:
        """The best ridge depends on the number of rows. `sums` are over more of them, the sample's included."""
        tables, share = self._held_out(design), n_summed / self._data.rows.n_rows
        return self._with_best_ridge(plan, design, self._without_each(sums, tables), tables, share)

    def by_own_loss(self, plans: list[RBFPlan]) -> tuple[RBFPlan, float]:
        """Least squares likes narrower units and a larger ridge than other losses do, so its finalists meet again.

        Returns the winner, with its best ridge, and its mean loss on held-out rows.
        """
        finalists = list(map(self._own_loss, plans))
        loss_at, best = min(finalists, key=lambda loss_at: loss_at(0)[1]), 0
        for step in (-1, 1) if self._options.alpha is None else ():
            while abs(best + step) <= SOFTMAX_RIDGE_STEPS and loss_at(best + step)[1] < loss_at(best)[1]:
                best += step
        # The best of many flatters itself, as with a rare class, so it must clearly beat having no units.
        linear = finalists[0](SILENCING_POWER if self._options.alpha is None else 0)
        return linear if linear[1] <= loss_at(best)[1] + self._margin else loss_at(best)

    def _own_loss(self, plan: RBFPlan) -> Callable[[int], tuple[RBFPlan, float]]:
        """By the power of ten on the ridge."""
        design, quiet = self._design(with_round_units(plan)), replace(self._resources, monitor=Monitor())
        tables = self._held_out(design)
        sums = self._sums_by_fold(design, tables)
        alpha = SOFTMAX_RIDGE * self._with_best_ridge(plan, design, sums, tables, 1).plan.alpha
        plan = replace(plan, linear_alpha=max(SOFTMAX_RIDGE * plan.linear_alpha, tuning.ALPHA))

        def of_fold(tried: RBFPlan, fold: tuple[Batch, Batch], own_sums: np.ndarray) -> np.ndarray:
            data, held_out = design.data.of(fold[0]), fold[1]
            found = minimise_loss(data, tried, design, own_sums, quiet, rough=True)
            outputs = tried.evaluator(found, data.scaling.inputs).evaluate(Quantity.OUTPUTS, held_out.X)
            return held_out.weighted(plan.loss.value(outputs, data.targets(held_out)))

        @cache
        def at(power: int) -> tuple[RBFPlan, float]:
            tried = replace(plan, alpha=alpha * 10.0**power if self._options.alpha is None else self._options.alpha)
            scores = list(map(partial(of_fold, with_round_units(tried)), self._split.folds, sums))
            self._resources.monitor.show(1)
            return tried, float(self._means(scores).mean())

        return at

    def _design(self, plan: RBFPlan) -> Design:
        data = stretched(self._data, plan.stretch)
        centers = placed_centers(data, plan, self._candidates, self._resources)
        axes = linear_axes(self._data, self._survey.wide_rows, plan.stretch) if plan.linear else None
        return Design(data, plan, round_units(centers, plan, data.rows.n_outputs), axes)

    def _held_out(self, design: Design) -> list[np.ndarray]:
        return [design.table(held_out) for _, held_out in self._split.folds]

    def _means(self, by_fold: list[np.ndarray]) -> np.ndarray:
        """Of weighted scores, over the rows held out singly and over those in lines."""
        return self._shares @ np.concatenate(by_fold)

    def _without_each(self, sums: np.ndarray, tables: list[np.ndarray]) -> list[np.ndarray]:
        """The user's own held-out rows are in no `sums`."""
        return [sums] if given_rows(self._data.rows) else [sums - self._gram(table) for table in tables]

    def _gram(self, table: np.ndarray) -> np.ndarray:
        n_outputs = self._data.rows.n_outputs
        return gram(np.transpose, [table], table.shape[1] - n_outputs, self._resources.n_threads, n_outputs)

    def _sums_by_fold(self, design: Design, tables: list[np.ndarray]) -> list[np.ndarray]:
        """Over the rows that each fold trains on."""
        others = self._split.rest
        chunks = np.array_split(np.arange(len(others.X)), len(others.X) // (2 * tuning.MIN_GRAM_ROWS) + 1)
        sizes = design.n_unknowns, self._resources.n_threads, self._data.rows.n_outputs
        rest = gram(lambda rows: design.table(others.take(rows)).T, filter(len, chunks), *sizes)
        if len(tables) == 1:
            return [rest]
        parts = list(map(self._gram, tables))
        total = sum(parts, rest)
        return [total - part for part in parts]

    def _with_best_ridge(
        self,
        plan: RBFPlan,
        design: Design,
        sums: list[np.ndarray],
        tables: list[np.ndarray],
        share: float,
        rough: bool = False,
    ) -> Trial:
        """The `sums` are over this `share` of the rows."""
        equations = [NormalEquations(design, each, plan.linear_alpha) for each in sums]
        probes, size = design.features(self._probes), design.n_unknowns

        n_threads = self._resources.n_threads if size > 2 * tuning.PLAIN_UNITS[0] else 1
        outputs_by_ridge: dict[float, np.ndarray] = {}

        def scores(alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = [each.solve_each(alphas, n_threads) for each in equations]
            outputs = np.vstack([table[:, :size] @ x for table, x in zip(tables, found, strict=True)])
            outputs_by_ridge.update(zip(alphas.tolist(), np.hsplit(outputs, len(alphas)), strict=True))
            errors = self._means(
                [(outputs - np.tile(np.vstack([table[:, size:] for table in tables]), len(alphas))) ** 2]
            )
            if share < 1:
                # Few rows lower the error on themselves and raise it on others by about as much.
                fitted = _summed_squares(sums[0], found[0]) / sums[0][0, 0]
                errors *= 1 - (1 - share) * (1 - (fitted / (errors[0] + 1e-300)).clip(0, 1)) / 2
            probed = (probes[some] @ x for x in found for some in row_chunks(len(probes), x.shape[1], least=1))
            excess = reduce(np.maximum, map(self._bounds.excess, probed)) * plan.loss.quadratic
            # Beside more rows the same ridge is lighter, and lets the weights grow.
            return errors + equations[0].cancellation(found[0]) / (1 if rough else share), excess

        self._resources.monitor.show(1)
        if self._options.alpha is not None and plan.loss.quadratic:
            errors, excess = scores(np.array([plan.alpha]))
            return Trial(plan, errors, excess, held_out=self._as_held_out(outputs_by_ridge[plan.alpha]))
        strides = (1,) if equations[0].is_small else RIDGE_STRIDES[: 1 if rough else None]
        alphas, errors, excess = best_ridges(
            scores, equations[0].size, strides, self._margin, shared=not plan.loss.quadratic
        )
        outputs = np.transpose([outputs_by_ridge[alpha][:, output] for output, alpha in enumerate(alphas.tolist())])
        return Trial(self._survey.with_alphas(plan, alphas), errors, excess, held_out=self._as_held_out(outputs))

    def _as_held_out(self, weighted_outputs: np.ndarray) -> HeldOut:
        outputs = weighted_outputs * reciprocal(np.sqrt(self._judged.masses))[:, None]
        return HeldOut.in_folds(self._split, self._data.scaling.to_targets(outputs))

    def _ridge_regression(self) -> tuple[float | None, np.ndarray]:
        """The best ridge for a linear model alone, None if a constant is as good, and its outputs at the probes."""
        data, axes = self._data, linear_axes(self._data, self._survey.wide_rows)

        def terms(X: np.ndarray) -> np.ndarray:
            return np.hstack([np.ones((len(X), 1)), compose(data.scaling.inputs.apply(X), axes)])

        def table(rows: Batch) -> np.ndarray:
            ideal = self._options.loss.ideal(data.targets(rows), data.rows.n_outputs)
            return np.hstack([terms(rows.X), ideal]) * np.sqrt(rows.masses)[:, None]

        tables, total = [table(held_out) for _, held_out in self._split.folds], self._gram(table(self._sample))
        sums, n = self._without_each(total, tables), 1 + axes.shape[-1]

        def solved(own: np.ndarray, alphas: Iterable[float]) -> np.ndarray:
            return np.hstack([factorised_terms(own[:n, :n], alpha).solve(own[:n, n:]) for alpha in alphas])

        def scores(alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            errors = self._means([_squares(each, solved(own, alphas)) for each, own in zip(tables, sums, strict=True)])
            return errors * np.tile(self._survey.emphasis**2, len(alphas)), np.zeros(errors.shape[1])

        size = float(np.median(total.diagonal()[1:n])) or 1.0
        best = best_ridges(scores, size, RIDGE_STRIDES, self._margin, shared=True)
        # Columns that repeat each other but for rounding would get huge slopes, and one row that differs a huge error.
        alpha = max(float(best.alphas[0]), MIN_LINEAR_RIDGE * float(best.errors[0].mean()))
        useless = alpha >= size * 10.0 ** tuning.RIDGE_POWERS[0]
        return None if useless else alpha, terms(self._probes) @ solved(total, [alpha])


def _squares(table: np.ndarray, unknowns: np.ndarray) -> np.ndarray:
    """Of the residuals, for several solutions side by side."""
    features, targets = np.hsplit(table, [len(unknowns)])
    return (features @ unknowns - np.tile(targets, unknowns.shape[1] // targets.shape[1])) ** 2


def _summed_squares(sums: np.ndarray, unknowns: np.ndarray) -> np.ndarray:
    """The same summed over the rows, from a table's products alone."""
    size, n_solutions = len(unknowns), unknowns.shape[1] // (sums.shape[1] - len(unknowns))
    pulls = sums[:size, :size] @ unknowns - 2 * np.tile(sums[:size, size:], n_solutions)
    return np.sum(unknowns * pulls, axis=0) + np.tile(sums[size, size:], n_solutions)
