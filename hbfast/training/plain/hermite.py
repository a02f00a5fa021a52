"""Kriging through values and gradients together (Morris, Mitchell and Ylvisaker 1993).

Its solution has a unit and that unit's derivative at each node. Four units in a short line stand for both, so that
the result is an ordinary network.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import reciprocal
from hbfast.network.parameters import Parameters
from hbfast.runtime.matrices import Cholesky, jitters
from hbfast.training.plan import RBFPlan

# The places of the four, in steps, and their shares of a value and of a derivative. The error is the step^4.
STENCIL = np.array([[-2, -1, 1, 2], [-2 / 12, 8 / 12, 8 / 12, -2 / 12], [1 / 12, -8 / 12, 8 / 12, -1 / 12]])


def gaussian(q: np.ndarray) -> tuple[np.ndarray, ...]:
    value = np.exp(-q)
    return value, -value, value, -value


def inverse_multiquadric(q: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(factor * (1 + q) ** (-0.5 - order) for order, factor in enumerate([1, -1 / 2, 3 / 4, -15 / 8]))


def matern52(q: np.ndarray) -> tuple[np.ndarray, ...]:
    r = np.sqrt(5 * q)
    factors = 1 + r + r * r / 3, -5 / 6 * (1 + r), 25 / 12, -125 / 24 / r.clip(min=1e-100)
    return tuple(factor * np.exp(-r) for factor in factors)


# G and its first three derivatives by q, for the bases that are smooth enough.
DERIVATIVES: dict[object, Callable[[np.ndarray], tuple[np.ndarray, ...]]] = {
    each.__name__: each for each in (gaussian, inverse_multiquadric, matern52)
}


class Observed(NamedTuple):
    """For some `outputs` whose derivatives are known in the same places: those by `dims`, at the nodes `owners`."""

    outputs: np.ndarray
    owners: np.ndarray
    dims: np.ndarray
    values: np.ndarray
    derivatives: np.ndarray  # by u


def observations(data: ScaledDataset, nodes: Batch, most: int) -> Iterator[Observed]:
    """Up to `most` values and derivatives for each output; beyond that, random nodes go without theirs."""
    assert nodes.jacobians is not None
    steps, n_nodes = reciprocal(data.scaling.inputs.transform), len(nodes.X)
    by_u = nodes.jacobians.reshape(n_nodes, -1, len(steps)) * steps * data.scaling.targets.transform[:, None]
    patterns, which = np.unique(~np.isnan(by_u) & (steps > 0), axis=1, return_inverse=True)
    order = np.random.default_rng(0).permutation(n_nodes)
    for number in range(patterns.shape[1]):
        outputs = np.flatnonzero(which.ravel() == number)
        places, dims = (part[: max(most - n_nodes, 0)] for part in np.nonzero(patterns[order, number]))
        owners = order[places]
        yield Observed(outputs, owners, dims, data.targets(nodes)[:, outputs], by_u[owners, :, dims][:, outputs])


class HermiteSystem:
    """Solved for the `weights` of units and of their derivatives, and a `bias`; or LinAlgError.

    Units are round in z = u * `scales`. `ridges` has that of the values and that of the derivatives.
    """

    def __init__(
        self, observed: Observed, u: np.ndarray, masses: np.ndarray, scales: np.ndarray, ridges: np.ndarray,
        plan: RBFPlan, n_threads: int,
    ) -> None:  # fmt: skip
        owners, dims, n_nodes = observed.owners, observed.dims, len(u)
        self.z = z = u * scales
        self.derivatives = value, first, second, _ = DERIVATIVES[plan.basis](cdist(z, z, "sqeuclidean"))
        self.offsets = z[owners, dims, None] - z.T[dims]  # of each derivative's node from all, along its dimension
        self.products = (crossed := self.offsets[:, owners]) * crossed.T
        self.alike = dims[:, None] == dims
        mixed = 2 * first[owners] * self.offsets
        both = 4 * second[owners][:, owners] * self.products - 2 * first[owners][:, owners] * self.alike
        matrix = np.block([[value, mixed.T], [mixed, both]])
        self.ridges = np.r_[ridges[0] / masses, ridges[1] / masses[owners]]
        matrix[np.diag_indices(len(matrix))] += self.ridges
        self.factor = Cholesky(matrix, n_threads)

        self.targets = np.vstack([observed.values, observed.derivatives / scales[dims, None]])
        solved = self.factor.solve(np.c_[np.arange(len(matrix)) < n_nodes, self.targets])
        self.for_bias, self.bias_precision = solved[:, :1], float(solved[:n_nodes, 0].sum())
        self.bias = solved[:n_nodes, 1:].sum(axis=0) / self.bias_precision
        self.targets[:n_nodes] -= self.bias
        self.weights = self.factor.solve(self.targets)


def through_gradients(data: ScaledDataset, plan: RBFPlan, nodes: Batch, n_threads: int) -> Parameters:
    """For round units of the plan's width. `data` has the plan's stretch."""
    u, masses, n_outputs = data.inputs(nodes), nodes.masses, data.rows.n_outputs
    factor, step = 1 / (math.sqrt(2) * np.asarray(plan.width)), float(np.finfo(plan.dtype or "float64").eps) ** 0.2
    centers, weights, bias = [], [], np.zeros(n_outputs)
    for observed in observations(data, nodes, tuning.MAX_HERMITE_VALUES):
        system = _solved(observed, u, masses, np.full(data.n_dims, factor), plan, n_threads)
        bias[observed.outputs] = system.bias
        for output, own in zip(observed.outputs, system.weights.T, strict=True):
            along = np.zeros(u.shape)
            along[observed.owners, observed.dims] = own[len(u) :]
            sizes = np.linalg.norm(along, axis=1)
            for place, of_value, of_derivative in STENCIL.T:
                centers.append(u + place * step / factor * along * reciprocal(sizes)[:, None])
                weights.append(
                    np.outer(of_value * own[: len(u)] + of_derivative / step * sizes, np.eye(n_outputs)[output])
                )
    return Parameters(np.vstack(centers), factor, np.vstack(weights), bias, None)


def _solved(
    observed: Observed, u: np.ndarray, masses: np.ndarray, scales: np.ndarray, plan: RBFPlan, n_threads: int
) -> HermiteSystem:
    """With the least more on the diagonal that float64 needs."""
    for jitter in jitters(min(plan.alpha, plan.jacobian_alpha or 0)):
        with suppress(np.linalg.LinAlgError):
            ridges = np.add([plan.alpha, plan.jacobian_alpha or 0], jitter)
            return HermiteSystem(observed, u, masses, scales, ridges, plan, n_threads)
    raise ValueError("Kriging overflows on these rows. Look for wild values in X and in the gradients.")
