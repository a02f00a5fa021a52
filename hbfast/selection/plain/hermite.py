"""The lengths and ridges of kriging through gradients, by the restricted likelihood of values and gradients."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpotri

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.selection.plain.likelihood import IMPOSSIBLE, Likelihood
from hbfast.training.plain.hermite import HermiteSystem, Observed, observations
from hbfast.training.plan import RBFPlan

HERMITE_LIKELIHOOD_VALUES = 700  # values and derivatives; the cost grows as their cube
HERMITE_CAUTION = 100  # on the least ridge, since differences of units lose some digits


def hermite_plan(data: ScaledDataset, plan: RBFPlan, nodes: Batch, n_threads: int) -> RBFPlan:
    likelihood = HermiteLikelihood(data, plan, nodes, n_threads)
    start = likelihood.start(None, None)
    logs, _ = likelihood.maximised(np.r_[start, start[-1]], (True, True), tuning.LIKELIHOOD_ITERATIONS)
    *scales, alpha, jacobian_alpha = np.exp(logs).tolist()
    return replace(plan, width=1 / (math.sqrt(2) * np.array(scales)), alpha=alpha, jacobian_alpha=jacobian_alpha)


class HermiteLikelihood(Likelihood):
    """Its `logs` end with the ridge of the values and that of the derivatives, or with one for both."""

    def __init__(self, data: ScaledDataset, plan: RBFPlan, nodes: Batch, n_threads: int) -> None:
        super().__init__(data, plan, [nodes], data.targets(nodes).any(axis=0).astype(float), n_threads)
        self._u, self._masses = data.inputs(nodes), nodes.masses
        self._observed = list(observations(data, nodes, HERMITE_LIKELIHOOD_VALUES))
        self._freedom = len(nodes.X) + max(len(each.owners) for each in self._observed) - 1
        self.least_ridge *= HERMITE_CAUTION

    def deviances(self, logs: np.ndarray) -> np.ndarray:
        found = np.full(len(self._shares), IMPOSSIBLE)
        for observed in self._observed:
            if system := self._system(observed, logs):
                found[observed.outputs] = _deviances(system, observed, logs)
        return found

    def deviance_and_gradient(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = 0.0, np.zeros(len(logs))
        for observed in self._observed:
            if not (system := self._system(observed, logs)):
                return IMPOSSIBLE, 0 * gradient
            shares = self._shares[observed.outputs]
            value += float(shares @ _deviances(system, observed, logs))
            gradient += shares.sum() * _gradient(system, observed, shares / shares.sum())
        return value, gradient

    def _system(self, observed: Observed, logs: np.ndarray) -> HermiteSystem | None:
        scales, ridges = np.split(np.exp(logs), [self._u.shape[1]])
        try:
            return HermiteSystem(observed, self._u, self._masses, scales, ridges[[0, -1]], self._plan, self._n_threads)
        except np.linalg.LinAlgError:
            return None


def _misfits(system: HermiteSystem) -> np.ndarray:
    return (system.weights * system.targets).sum(axis=0).clip(min=tuning.ERROR_FLOOR)


def _deviances(system: HermiteSystem, observed: Observed, logs: np.ndarray) -> np.ndarray:
    """The last term is for the change from derivatives by u to those by z."""
    log_determinant = 2 * np.log(system.factor.lower.diagonal()).sum() + math.log(abs(system.bias_precision))
    return ((len(system.targets) - 1) * np.log(_misfits(system)) + log_determinant) / 2 + logs[observed.dims].sum()


def _gradient(system: HermiteSystem, observed: Observed, shares: np.ndarray) -> np.ndarray:
    """The deviance changes by half the sum of `by_entries` times the change in the matrix. This spoils the system."""
    (n_nodes, n_dims), owners, (_, first, second, third) = system.z.shape, observed.owners, system.derivatives
    emphasis = shares * (len(system.targets) - 1) / _misfits(system)
    by_entries = np.tril(dpotri(system.factor.lower.T, overwrite_c=True)[0].T)
    by_entries += np.tril(by_entries, -1).T
    known = np.hstack([system.weights * np.sqrt(emphasis), system.for_bias / math.sqrt(abs(system.bias_precision))])
    by_entries -= known @ known.T
    by_values, by_mixed = np.vsplit(by_entries[:, :n_nodes], [n_nodes])
    by_both, owned = by_entries[n_nodes:, n_nodes:], np.eye(n_nodes)[owners]

    # Each sum is over the derivatives at one node, which G does not tell apart.
    by_products, by_offsets = (by_both * system.products) @ owned, by_mixed * system.offsets
    by_q = by_values * first + 4 * third * (owned.T @ by_products)
    by_q += second * (owned.T @ (4 * by_offsets - 2 * (by_both * system.alike) @ owned))
    z = system.z - system.z.mean(axis=0)
    through_q = (by_q.sum(axis=0) + by_q.sum(axis=1)) @ z**2 - 2 * np.einsum("ik,ik->k", z, by_q @ z)
    directly = (2 * first[owners] * by_offsets + 4 * second[owners] * by_products).sum(axis=1)
    directly += 1 - (system.weights * system.targets)[n_nodes:] @ emphasis
    by_ridges = [part.sum() / 2 for part in np.split(by_entries.diagonal() * system.ridges, [n_nodes])]
    return np.r_[through_q + np.bincount(observed.dims, directly, n_dims), by_ridges]
