"""Weights by least squares, for units that stay where they are. Classes count as one-hot."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import compose
from hbfast.kernels.bases import traits_of
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.parameters import Parameters
from hbfast.runtime.matrices import Cholesky, gram, jitters
from hbfast.runtime.parallel import in_threads
from hbfast.training.plain.nodes import require_finite_basis
from hbfast.training.plain.trend import Trend
from hbfast.training.plain.units import ridge_scale
from hbfast.training.plan import Plan
from hbfast.training.resources import Resources

FEW_PLAIN_UNITS = 64  # up to here, all ridges at once cost less than some in turn
GRAM_ROUNDINGS = 4  # on its diagonal, times the root of the units; rounding moved eigenvalues by 1 to 4 of these
CANCELLATION = 2  # roundings in each weighted activation
LINEAR_JITTER = 1e-12  # on each one's own sum of squares, since columns may repeat each other


def linear_axes(standard: ScaledDataset, wide_rows: Batch | None, stretch: np.ndarray | None = None) -> np.ndarray:
    """From stretched features to those of the linear term, as a matrix or a diagonal.

    Its ridge is on the slopes before any stretch. Fewer rows than features can use only their own span.
    """
    undone = np.ones(standard.n_dims) if stretch is None else 1 / stretch
    return undone if wide_rows is None else compose(undone, np.linalg.qr(standard.inputs(wide_rows).T).Q)


def rows_if_wide(data: ScaledDataset) -> Batch | None:
    return data.rows.sample(data.n_dims, np.random.default_rng(0)) if data.rows.n_rows < data.n_dims else None


class Design:
    """The columns of the problem: a one, the features along the `axes` of any linear term, the units, the targets."""

    def __init__(self, data: ScaledDataset, plan: Plan, units: Parameters, axes: np.ndarray | None) -> None:
        self.data, self.plan, self.units, self._axes = data, plan, units, axes
        self._evaluator = plan.evaluator(units, data.scaling.inputs)
        self.n_terms = 1 + (0 if axes is None else axes.shape[-1])
        self.n_unknowns = self.n_terms + len(units.centers)
        # Wide units are nearly constant; taking off their rough mean first keeps the digits of the rest.
        self.shift = self._between_centers(units.centers[:: max(1, len(units.centers) // 64)]).mean(axis=0)
        require_finite_basis(plan, self.shift)

    def table(self, batch: Batch) -> np.ndarray:
        """Each row times the root of its weight."""
        table = np.empty((len(batch.X), self.n_unknowns + self.data.rows.n_outputs))
        self._fill(table, batch.X)
        table[:, self.n_unknowns :] = self.plan.loss.ideal(self.data.targets(batch), self.data.rows.n_outputs)
        if batch.weights is not None:
            table *= np.sqrt(batch.weights, dtype=np.float64)[:, None]
        return table

    def features(self, X: np.ndarray) -> np.ndarray:
        return self._fill(np.empty((len(X), self.n_unknowns)), X)

    def sums(self, rows: Dataset, resources: Resources, share: float = 0.0) -> np.ndarray:
        """The columns' `gram` over `rows`, which count as this `share` of the progress shown."""

        def columns(batch: Batch) -> np.ndarray:
            resources.monitor.show(share * len(batch.X) / rows.n_local)
            return self.table(batch).T

        chunks = rows.chunks(2 * (self.n_unknowns + rows.n_outputs), tuning.MIN_GRAM_ROWS)
        return rows.total(gram(columns, chunks, self.n_unknowns, resources.n_threads, rows.n_outputs))

    def parameters(self, unknowns: np.ndarray) -> Parameters:
        bias, slopes, weights = np.split(unknowns, [1, self.n_terms])
        linear = None if self._axes is None else compose(self._axes, slopes)
        return self.units._replace(weights=weights, bias=bias[0] - self.shift @ weights, linear=linear)

    def by_unknowns(self, gradient: Parameters) -> np.ndarray:
        """A gradient by `parameters`, as one by the unknowns."""
        slopes = [] if self._axes is None or gradient.linear is None else [compose(self._axes.T, gradient.linear)]
        return np.vstack([gradient.bias, *slopes, gradient.weights - np.outer(self.shift, gradient.bias)])

    def pulls(self, unknowns: np.ndarray, linear_alpha: float, alphas: float | np.ndarray) -> np.ndarray:
        """Half the ridges' gradient."""
        bias, slopes, weights = np.split(unknowns, [1, self.n_terms])
        bent = weights if self.roughness is None else self.roughness @ weights
        return np.vstack([0 * bias, linear_alpha * slopes, alphas * bent])

    @cached_property
    def conditions(self) -> Trend | None:
        return Trend(self.units.centers, True) if traits_of(self.plan.basis).power else None

    @cached_property
    def roughness(self) -> np.ndarray | None:
        """For a spline or kriging the ridge is on a^T G a, the bending energy or the prior, and not on |a|^2."""
        if not (traits_of(self.plan.basis).power or self.plan.has_prior):
            return None
        sign = 1 if traits_of(self.plan.basis).power else traits_of(self.plan.basis).sign
        return sign * self._between_centers(self.units.centers) * ridge_scale(self.units, self.plan)

    def _between_centers(self, u: np.ndarray) -> np.ndarray:
        return self.plan.evaluator(self.units, ColumnMap.identity(u.shape[1])).evaluate(Quantity.ACTIVATIONS, u)

    def _fill(self, table: np.ndarray, X: np.ndarray) -> np.ndarray:
        table[:, 0] = 1
        if self._axes is not None:
            table[:, 1 : self.n_terms] = compose(self.data.scaling.inputs.apply(X).clip(-1e100, 1e100), self._axes)
        values = self._evaluator.evaluate(Quantity.ACTIVATIONS, X)
        np.subtract(values, self.shift, out=table[:, self.n_terms : self.n_unknowns])
        return table


class NormalEquations:
    """From a design's `sums`. The bias and linear term are eliminated once, for any number of ridges on the units."""

    def __init__(self, design: Design, sums: np.ndarray, linear_alpha: float = 0.0, n_threads: int = 1) -> None:
        self.design, self._n_threads, first, n_units = design, n_threads, design.n_terms, len(design.units.centers)
        self._terms = factorised_terms(sums[:first, :first], linear_alpha)
        self._shared = self._terms.half_solve(sums[:first, first:])
        left = sums[first : design.n_unknowns, first:] - self._shared[:, :n_units].T @ self._shared
        self._gram, self._right, self._roughness = left[:, :n_units].copy(), left[:, n_units:], design.roughness
        squares, size = sums.diagonal()[first : design.n_unknowns], np.abs(self._gram.diagonal()).mean()
        self._mean_squares = squares / sums[0, 0] + design.shift**2
        # Under a ridge less than the sums' own rounding, luck sets the weights, and folds say nothing of the last fit.
        self._gram[np.diag_indices(n_units)] += GRAM_ROUNDINGS * np.finfo(float).eps * n_units**0.5 * squares
        if design.conditions is not None and self._roughness is not None:
            self._roughness, self._right = self._roughness.copy(), design.conditions.remove(self._right)
            size = design.conditions.restrict(self._gram) / design.conditions.restrict(self._roughness)
        self.size = float(size) or 1.0  # the ridge that halves a typical weight

    def factorised(self, alpha: float) -> Cholesky:
        """With the least more on the diagonal that float64 needs."""
        for jitter in jitters(np.finfo(float).eps):
            matrix = self._gram.copy() if self._roughness is None else self._gram + alpha * self._roughness
            diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
            diagonal += alpha * (self._roughness is None) + (jitter and jitter * (np.abs(matrix).max() or 1.0))
            with suppress(np.linalg.LinAlgError):
                return Cholesky(matrix, self._n_threads)
        raise ValueError("The units' values overflow on these rows. Look for wild values in X, or use scale=True.")

    def solve(self, alphas: float | np.ndarray) -> np.ndarray:
        """The unknowns that minimise the summed squared error plus the ridges, which may differ between outputs."""
        weights, alphas = np.empty_like(self._right), np.broadcast_to(alphas, self._right.shape[1])
        for alpha in np.unique(alphas):
            weights[:, alphas == alpha] = self.factorised(alpha).solve(self._right[:, alphas == alpha])
        return self.completed(self._shared[:, len(weights) :], weights)

    def solve_each(self, alphas: np.ndarray, n_threads: int) -> np.ndarray:
        """The unknowns for each of these ridges, side by side."""
        if self.is_small:  # in one call, since Python would cost more than the solves
            penalty = np.eye(len(self._gram)) if self._roughness is None else self._roughness
            with suppress(np.linalg.LinAlgError):
                return self._side_by_side(np.linalg.solve(self._gram + alphas[:, None, None] * penalty, self._right))
        solutions = in_threads(lambda alpha: self.factorised(alpha).solve(self._right), alphas, n_threads)
        return self._side_by_side(list(solutions))

    @property
    def is_small(self) -> bool:
        return len(self._gram) <= FEW_PLAIN_UNITS

    def _side_by_side(self, weights: Any) -> np.ndarray:
        return self.completed(np.tile(self._shared[:, len(self._gram) :], len(weights)), np.hstack(weights))

    def completed(self, white_terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """All the unknowns, from the bias and linear term in coordinates where those are white, and the weights."""
        weights = weights if self.design.conditions is None else self.design.conditions.remove(weights)
        terms = self._terms.half_solve(white_terms - self._shared[:, : len(weights)] @ weights, transposed=True)
        return np.vstack([terms, weights])

    def by_parts(self, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A gradient by the unknowns, as that by each argument of `completed`."""
        by_terms = self._terms.half_solve(gradient[: len(self._shared)])
        by_weights = gradient[self.design.n_terms :] - self._shared[:, : len(self._gram)].T @ by_terms
        return by_terms, by_weights if self.design.conditions is None else self.design.conditions.remove(by_weights)

    def cancellation(self, unknowns: np.ndarray) -> np.ndarray:
        """The variance that rounding in the network's own type adds to each output."""
        rounding = CANCELLATION * np.finfo(self.design.plan.dtype or "float64").eps
        return float(rounding) ** 2 * (self._mean_squares @ unknowns[self.design.n_terms :] ** 2)


def factorised_terms(sums: np.ndarray, linear_alpha: float) -> Cholesky:
    """Of the products of a one and the features. The bias is free."""
    ridges = linear_alpha + LINEAR_JITTER * sums.diagonal()
    return Cholesky(sums + np.diag(np.r_[0, np.where(ridges > 0, ridges, 1)[1:]]))
