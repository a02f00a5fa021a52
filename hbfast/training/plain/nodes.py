"""A unit on each distinct row: interpolation, and with a ridge smoothing or kriging."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgWarning, lu_factor, lu_solve

from hbfast.data.dataset import Batch
from hbfast.data.duplicates import merged
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.bases import Basis, traits_of
from hbfast.kernels.driver import Quantity
from hbfast.network.evaluation import Evaluator
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.runtime.matrices import Cholesky, jitters
from hbfast.training.plain.trend import Trend
from hbfast.training.plain.units import ridge_scale, round_units
from hbfast.training.plan import Plan, RBFPlan

SPLINE_TOLERANCE = 1e-4  # a spline cannot narrow, and a ridge would cost it more than rounding up to this does
MAX_HALVINGS = 40  # of an interpolant's width, in search of a solvable system


def nodes_of(data: ScaledDataset) -> Batch:
    def merge() -> Batch:
        rows = data.rows.sample(data.rows.n_rows, np.random.default_rng(0))
        return merged(rows, data.inputs(rows))

    return data.rows.remember("nodes", merge)


class NodeSystem:
    """(G + ridge / weights) a + trend = targets, factorised, or LinAlgError. `data` has the plan's stretch.

    `jitter` adds to the ridge, in the size of G itself.
    """

    def __init__(
        self, data: ScaledDataset, plan: RBFPlan, nodes: Batch, alpha: float, n_threads: int, jitter: float = 0.0
    ) -> None:
        self._data, self._plan, self._nodes, self._n_threads = data, plan, nodes, n_threads
        self._units = round_units(data.inputs(nodes), plan, data.rows.n_outputs)
        self._trend = Trend(self._units.centers, plan.linear)
        sign = traits_of(plan.basis).sign
        self._ridges = sign * (jitter + alpha * ridge_scale(self._units, plan) / nodes.masses)
        matrix = self._evaluate(self._units, Quantity.ACTIVATIONS, "float64")
        require_finite_basis(plan, matrix)
        matrix[np.diag_indices(len(matrix))] += self._ridges
        self._trend.restrict(matrix, n_threads)
        definite = METRICS[plan.metric].shared and sign > 0 and not isinstance(plan.basis, Basis)
        self._solve = Cholesky(matrix, n_threads).solve if definite else _by_elimination(matrix)

    def fit(self, targets: np.ndarray) -> Parameters:
        found = self._units._replace(weights=self._weights_for(targets), bias=np.zeros(targets.shape[1]))
        bias, linear = self._trend.through(self._left_over(found, targets, "float64"))
        return found._replace(bias=bias, linear=linear)

    def rounding(self, found: Parameters, targets: np.ndarray) -> np.ndarray:
        """For each output, by how much the network, in its own type, can be from solving the system."""
        return np.nan_to_num(np.abs(self._left_over(found, targets, self._plan.dtype or "float64")).max(axis=0), nan=1)

    def smoothing(self, found: Parameters) -> np.ndarray:
        """By how much the ridge itself lets each target be missed."""
        return np.abs(self._ridges[:, None] * found.weights)

    def held_out(self, found: Parameters, groups: Iterable[np.ndarray]) -> np.ndarray:
        """The residuals of each group of nodes, in turn, had it been left out (Rippa 1999, for single ones)."""
        groups = list(groups)
        rows, which = np.unique(np.concatenate(groups), return_inverse=True)
        picks = np.zeros((len(found.weights), len(rows)))
        picks[rows, np.arange(len(rows))] = 1
        inverse = self._weights_for(picks)[rows]
        # Where the others cannot determine the trend, the block is zero but for rounding.
        floor = 1e-14 * np.abs(inverse.diagonal()).max() + 1e-300
        blocks = np.split(which, np.cumsum([len(group) for group in groups[:-1]]))
        return np.concatenate(
            [
                np.linalg.solve(inverse[block[:, None], block] + floor * np.eye(len(block)), found.weights[group])
                for block, group in zip(blocks, groups, strict=True)
            ]
        )

    def _weights_for(self, targets: np.ndarray) -> np.ndarray:
        return self._trend.remove(self._solve(self._trend.remove(targets)))

    def _left_over(self, found: Parameters, targets: np.ndarray, dtype: str) -> np.ndarray:
        return targets - self._evaluate(found, Quantity.OUTPUTS, dtype) - self._ridges[:, None] * found.weights

    def _evaluate(self, found: Parameters, quantity: Quantity, dtype: str) -> np.ndarray:
        evaluator = Evaluator(found, METRICS[self._plan.metric], self._plan.basis, dtype, self._data.scaling.inputs)
        return evaluator.evaluate(quantity, self._nodes.X, n_threads=self._n_threads)


def tolerance(plan: RBFPlan) -> float:
    """By which rounding may make an interpolant miss a row, in spreads of the target: half of the digits."""
    return math.sqrt(np.finfo(plan.dtype or "float64").eps)


class Solution(NamedTuple):
    system: NodeSystem
    found: Parameters
    rounding: np.ndarray


def solutions(
    data: ScaledDataset,
    plan: RBFPlan,
    nodes: Batch,
    alpha: float,
    targets: np.ndarray,
    n_threads: int,
) -> Iterator[Solution | None]:
    """By the plan itself and then by ever stronger remedies; None where weights cancel in the network's own type."""
    is_spline = bool(traits_of(plan.basis).power)
    allowed = max(tolerance(plan), SPLINE_TOLERANCE * is_spline)

    def attempt(tried: RBFPlan, jitter: float) -> Solution | None:
        try:
            system = NodeSystem(data, tried, nodes, alpha, n_threads, jitter)
        except np.linalg.LinAlgError:
            return None
        found = system.fit(targets)
        rounding = system.rounding(found, targets)
        sound = rounding <= np.maximum(system.smoothing(found).max(axis=0), allowed)
        return Solution(system, found, rounding) if sound.all() else None

    if alpha or is_spline:  # whose alpha is on another scale
        yield from (attempt(plan, jitter) for jitter in jitters(0 if is_spline else alpha))
    else:
        for halvings in np.arange(0, MAX_HALVINGS, 0.5) if plan.width is None else [0]:
            yield attempt(replace(plan, relative_width=plan.relative_width * 2.0**-halvings), 0)


def require_finite_basis(plan: Plan, values: np.ndarray) -> None:
    if isinstance(plan.basis, Basis) and not np.isfinite(values).all():
        raise ValueError("The value of this hbfast.Basis is infinite or NaN at some distances between the rows.")


def _by_elimination(matrix: np.ndarray) -> partial[np.ndarray]:
    with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
        factors, pivots = lu_factor(matrix.T, overwrite_a=True, check_finite=False)
    if not factors.diagonal().all():
        raise np.linalg.LinAlgError("Singular matrix")
    return partial(lu_solve, (factors, pivots), trans=1, check_finite=False)
