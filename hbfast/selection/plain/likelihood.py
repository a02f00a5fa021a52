"""Kriging's lengths and ridge, by the marginal likelihood of what the trend leaves (restricted maximum likelihood)."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotri
from scipy.optimize import minimize

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import spreads, tame_rows
from hbfast.kernels.bases import grows, half_height, traits_of
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.parameters import Parameters
from hbfast.runtime.matrices import Cholesky
from hbfast.selection.plain.gaps import gap_in
from hbfast.training.plain.trend import Trend
from hbfast.training.plain.units import as_given
from hbfast.training.plan import RBFPlan

FIRST_LOG_SCALES = (-1.5, 0.0, 1.5, 3.0)  # to start from, since the likelihood can have several peaks
LOG_SCALES = (-9.0, 6.0)  # from ignoring a feature to a spike on each row
LIKELIHOOD_TOLERANCE = 0.01  # times its noise, the root of the number of nodes
LOG_SCALE_SPREAD = 3.0  # of a prior that holds the lengths together, where rows are too few to tell them apart
IMPOSSIBLE = 1e12  # the deviance where float64 finds no factorisation


class Patch(NamedTuple):
    """Nodes whose likelihood is taken as independent of other patches'."""

    u: np.ndarray
    targets: np.ndarray  # less their trend
    masses: np.ndarray
    trend: Trend


class Factorised(NamedTuple):
    pairs: Callable[[Quantity], np.ndarray]  # between the nodes
    factor: Cholesky
    weights: np.ndarray
    misfits: np.ndarray  # y^T G^-1 y for each output
    log_determinant: float
    multiple: float  # that stands in for G on the trend


class Likelihood:
    """A function of `logs`: that of each feature's factor, then that of the ridge. Each output has its own variance.

    Outputs count by their `importances`.
    """

    def __init__(
        self, data: ScaledDataset, plan: RBFPlan, patches: Sequence[Batch], importances: np.ndarray, n_threads: int
    ) -> None:
        self._plan, self._n_threads = replace(plan, metric="global"), n_threads
        self._patches = [self._patch(data, nodes) for nodes in patches]
        self._freedom = sum(len(patch.u) - patch.trend.n_terms for patch in self._patches)
        self._shares = (importances + 1e-200) / np.sum(importances + 1e-200)
        # The factors that bring features of any size to unit spread, and distances to about 1.
        sizes = spreads(self._patches[0].u)
        self._usual = -np.log(np.where(sizes > 0, sizes, 1) * math.sqrt(2 * len(sizes)))
        # The same for features that share a unit, and so may share a length.
        ratios = np.log(as_given(data) * np.where(sizes > 0, sizes, 1)).clip(min=LOG_SCALES[0])
        self._as_given = self._usual + ratios - ratios.mean()
        # Units must reach from one level of a feature to the next, or each line of rows is fitted by itself.
        gaps = [gap_in(column[:, None]) * (len(np.unique(column)) > 2) for column in self._patches[0].u.T]
        reaching = math.log(half_height(plan.basis)) / 2 - np.log(tuning.GAP_REACH * np.array(gaps) + 1e-300)
        self._highest = np.minimum(self._usual + LOG_SCALES[1], np.inf if grows(plan.basis) else reaching)
        n_nodes = max(len(patch.u) for patch in self._patches)
        roundings = n_nodes * np.finfo(float).eps, math.sqrt(n_nodes) * float(np.finfo(plan.dtype or "float64").eps)
        self.least_ridge = float(max(roundings))

    def start(self, scales: np.ndarray | None, ridge: float | None) -> np.ndarray:
        """The best of a coarse grid over what is not given."""
        shapes = [self._usual, self._as_given] if np.ptp(self._as_given - self._usual) > 1 else [self._usual]
        logs = [shape + log for shape in shapes for log in FIRST_LOG_SCALES]
        logs = list(np.minimum(logs, self._highest)) if scales is None else [np.log(scales)]
        ridges = [max(each, self.least_ridge) for each in (tuning.FIRST_NUGGETS if ridge is None else [ridge])]
        grid = [np.r_[own, math.log(each)] for own, each in itertools.product(logs, ridges)]
        return min(grid, key=lambda point: float(self.deviances(point) @ self._shares))

    def maximised(self, start: np.ndarray, free: tuple[bool, bool], n_iterations: int) -> tuple[np.ndarray, float]:
        """`free` says whether the factors and the ridge may change. Returns the deviance too."""
        lowest, n_dims = np.minimum(self._usual + LOG_SCALES[0], self._highest), len(self._usual)
        for_ridges = np.tile(np.log([self.least_ridge, tuning.MAX_NUGGET]), (len(start) - n_dims, 1))
        limits = np.vstack([np.c_[lowest, self._highest], for_ridges])
        start = np.r_[start[:n_dims], start[n_dims:].clip(min=limits[-1, 0])]  # more nodes may need a larger ridge
        limits = np.where(np.repeat(free, [n_dims, len(for_ridges)])[:, None], limits, start[:, None])
        if not any(free):
            return start, float(self.deviances(start) @ self._shares)
        # Per degree of freedom, so that the first step is of a sensible size.
        size, values = self._freedom + 1, []

        def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.deviance_and_gradient(logs)
            apart = (logs[:n_dims] - self._usual - np.mean(logs[:n_dims] - self._usual)) / LOG_SCALE_SPREAD
            gradient[:n_dims] += apart / LOG_SCALE_SPREAD
            return (value + apart @ apart / 2) / size, gradient / size

        def stop_if_level(intermediate_result: dict[str, float]) -> None:
            values.append(intermediate_result["fun"] * size)
            if len(values) > 2 and values[-3] - values[-1] < LIKELIHOOD_TOLERANCE * math.sqrt(size):
                raise StopIteration

        options = {"maxiter": n_iterations, "maxfun": 2 * n_iterations, "maxls": 8}
        found = minimize(objective, start, jac=True, bounds=limits, options=options, callback=stop_if_level)
        return found.x, float(found.fun) * size

    def deviances(self, logs: np.ndarray) -> np.ndarray:
        """Minus the log likelihood of each output, but for a constant."""
        solved = self._solved(logs)
        return np.full(len(self._shares), IMPOSSIBLE) if solved is None else self._deviances(solved)

    def deviance_and_gradient(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        solved, gradient = self._solved(logs), np.zeros(len(logs))
        if solved is None:
            return IMPOSSIBLE, gradient
        emphasis = np.sqrt(self._shares * self._freedom / self._misfits(solved))
        for patch, own in zip(self._patches, solved, strict=True):
            # The deviance changes by half the sum of `by_entries`, which is symmetric, times the change in G.
            by_entries = dpotri(own.factor.lower.T, overwrite_c=True)[0].T
            known = np.hstack([own.weights * emphasis, patch.trend.basis / math.sqrt(own.multiple)])
            by_entries -= known @ known.T
            gradient[-1] += math.exp(logs[-1]) * (by_entries.diagonal() / patch.masses).sum() / 2
            by_entries *= own.pairs(Quantity.DECAYS)
            below, z = np.tril(by_entries, -1), (patch.u - patch.u.mean(axis=0)) * np.exp(logs[:-1])
            sums = below.sum(axis=0) + below.sum(axis=1)
            gradient[:-1] -= 2 * (sums @ z**2 - 2 * np.einsum("ik,ik->k", z, below @ z))
        return float(self._deviances(solved) @ self._shares), gradient

    def _patch(self, data: ScaledDataset, nodes: Batch) -> Patch:
        nodes = nodes.take(tame_rows(data.inputs(nodes)))
        u = data.inputs(nodes)
        trend = Trend(u, self._plan.linear)
        targets = trend.remove(self._plan.loss.ideal(data.targets(nodes), data.rows.n_outputs))
        return Patch(u, targets, nodes.masses, trend)

    def _pairs(self, z: np.ndarray) -> Callable[[Quantity], np.ndarray]:
        units = Parameters.at(z)
        evaluator = self._plan.evaluator(units, ColumnMap.identity(z.shape[1]))
        evaluate = partial(evaluator.evaluate, X=z, n_threads=self._n_threads)
        return evaluate if traits_of(self._plan.basis).sign > 0 else lambda quantity: -evaluate(quantity)

    def _solved(self, logs: np.ndarray) -> list[Factorised] | None:
        found = []
        for patch in self._patches:
            pairs = self._pairs(patch.u * np.exp(logs[:-1]))
            matrix = pairs(Quantity.ACTIVATIONS)
            matrix[np.diag_indices(len(matrix))] += math.exp(logs[-1]) / patch.masses
            multiple = patch.trend.restrict(matrix)
            try:
                factor = Cholesky(matrix, self._n_threads)
            except np.linalg.LinAlgError:
                return None
            weights = patch.trend.remove(factor.solve(patch.targets))
            log_determinant = 2 * np.log(matrix.diagonal()).sum() - patch.trend.n_terms * math.log(multiple)
            found.append(
                Factorised(pairs, factor, weights, (weights * patch.targets).sum(axis=0), log_determinant, multiple)
            )
        return found

    def _misfits(self, solved: list[Factorised]) -> np.ndarray:
        return np.sum([own.misfits for own in solved], axis=0).clip(min=tuning.ERROR_FLOOR)

    def _deviances(self, solved: list[Factorised]) -> np.ndarray:
        return (self._freedom * np.log(self._misfits(solved)) + sum(own.log_determinant for own in solved)) / 2
