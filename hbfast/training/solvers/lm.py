"""Levenberg-Marquardt. The gradient comes from the kernels; J^T J is built here, a chunk of rows at a time."""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.special import softmax

from hbfast.kernels.driver import Quantity
from hbfast.network.parameters import Parameters
from hbfast.training.objective import Objective
from hbfast.training.parallel import in_threads
from hbfast.training.rows import Batch
from hbfast.training.solvers import FullBatchSolver

FIRST_DAMPING = 1e-3
MAX_DAMPING = 1e10


class LevenbergMarquardt(FullBatchSolver):
    ROUND_ITERATIONS = 4

    def iterate(self, count: int) -> list[float]:
        values: list[float] = []
        value, gradient = self.objective.value_and_gradient(self.vector)
        self.rate = self.rate or FIRST_DAMPING
        while len(values) < count and not self.converged:
            before = value
            value, gradient = self._step(value, gradient)
            self.converged = not value < before * (1 - 1e-10)
            values.append(value)
        return values

    def _step(self, value: float, gradient: np.ndarray) -> tuple[float, np.ndarray]:
        """Damp until a step goes downhill, then adjust the damping to how well it was foreseen (Nielsen 1999)."""
        objective, ranks = self.objective, self.objective.problem.rows.ranks
        curvature = gauss_newton(objective, self.parameters())
        diagonal = curvature.diagonal() + objective.penalty_terms(self.parameters())[1]
        scales = (
            objective.to_vector(
                Parameters.from_rows(*objective.step_sizes(), objective.layout, objective.metric.contract)
            )
            ** -2.0
        )
        growth = 2.0
        while self.rate < MAX_DAMPING:
            np.fill_diagonal(curvature, diagonal + self.rate * scales)
            step = ranks.first(_solve(curvature, -gradient))
            if step is not None:
                new_value, new_gradient = objective.value_and_gradient(self.vector + step)
                if new_value < value:
                    gain = (value - new_value) / (step @ (self.rate * scales * step - gradient) / 2)
                    self.rate *= max(1 / 3, 1 - (2 * gain - 1) ** 3)
                    self.vector = self.vector + step
                    return new_value, new_gradient
            self.rate *= growth
            growth *= 2
        return value, gradient


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray | None:
    try:
        return cho_solve(cho_factor(matrix.T, check_finite=False), right, check_finite=False)
    except LinAlgError:
        return None


def gauss_newton(objective: Objective, parameters: Parameters) -> np.ndarray:
    """The mean over rows of J^T (the loss's curvature) J, for the free parameters."""
    problem, size = objective.problem, int(objective.free.sum())

    def product(batch: Batch) -> np.ndarray:
        jacobian = _weighted_jacobian(objective, parameters, batch).reshape(size, -1)
        return jacobian @ jacobian.T

    total = np.zeros((size, size))
    width = 4 * problem.n_outputs * objective.layout.n_units * objective.layout.shape.n_parameters
    for part in in_threads(product, problem.rows.chunks(width), problem.n_threads):
        total += part
    return problem.rows.ranks.sum(total) / problem.rows.n_total


def _weighted_jacobian(objective: Objective, parameters: Parameters, batch: Batch) -> np.ndarray:
    """[parameter][output][row], times the root of the loss's curvature."""
    problem, metric, shape = objective.problem, objective.metric, objective.layout.shape
    n_units, n_dims, n_outputs, n_rows = len(parameters.centers), shape.n_dims, shape.n_outputs, len(batch.X)
    values, decays = (
        np.ascontiguousarray(problem.evaluate(quantity, parameters, metric, batch.X, n_threads=1).T)
        for quantity in (Quantity.ACTIVATIONS, Quantity.DECAYS)
    )
    rows, columns = metric.rows(n_dims, shape.rank), metric.columns(n_dims, shape.rank)
    W = np.zeros((n_units, rows.max() + 1, n_dims))
    W[:, rows, columns] = metric.expand(parameters.factors, n_units, n_dims)
    u = np.ascontiguousarray(problem.inputs.apply(batch.X).T)
    delta = u - parameters.centers[:, :, None]
    pulled = (W @ delta) * (2 * decays[:, None])
    weights = parameters.weights[:, None, :, None]

    parts = []
    if "centers" not in objective.fixed:
        parts.append((W.mT @ pulled)[:, :, None] * weights)
    if "metrics" not in objective.fixed:
        by_factors = (pulled[:, rows] * delta[:, columns])[:, :, None] * -weights
        parts.append(by_factors.sum(axis=(0,) * metric.shared + (1,) * metric.isotropic))
    features = np.vstack([values, np.ones(n_rows), *([] if parameters.linear is None else [u])])
    parts.append(features[:, None, None] * np.eye(n_outputs)[:, :, None])
    jacobian = np.concatenate([part.reshape(-1, n_outputs, n_rows) for part in parts])

    outputs = np.vstack([parameters.weights, parameters.affine()]).T @ features
    curvature: np.ndarray = np.full(n_rows, 2.0)
    if problem.classifies:
        curvature = softmax(outputs, axis=0)
        jacobian -= (jacobian * curvature).sum(axis=1, keepdims=True)
    elif problem.loss.name == "huber":
        curvature = 2 / (np.abs(outputs - problem.targets.apply(batch.Y).T) / problem.loss.huber_delta).clip(min=1)
    jacobian *= np.sqrt(curvature if batch.weights is None else curvature * batch.weights)
    return jacobian
