"""The Gauss-Newton curvature of the mean loss, built a chunk of rows at a time, and what it says of a fit."""

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.kernels.driver import Quantity
from hbfast.network.evaluation import Evaluator
from hbfast.network.parameters import Parameters
from hbfast.runtime.matrices import gram
from hbfast.training.objective import Objective
from hbfast.training.penalty import Penalty


def gauss_newton(objective: Objective, parameters: Parameters) -> np.ndarray:
    """The mean over rows of J^T (the loss's curvature) J, for the free parameters."""
    rows, size = objective.data.rows, int(objective.free.sum())
    evaluator = objective.plan.evaluator(parameters, objective.data.scaling.inputs)
    width = 4 * rows.n_outputs * max(size, objective.layout.n_units * objective.layout.shape.shifts_start)

    def jacobian(batch: Batch) -> np.ndarray:
        return _weighted_jacobian(objective, parameters, evaluator, batch).reshape(size, -1)

    total = rows.total(gram(jacobian, rows.chunks(width, least=1), size, objective.resources.n_threads))
    total /= rows.n_rows
    return total


def leverage(objective: Objective, parameters: Parameters, penalty: Penalty) -> float:
    """The share of the targets that the fit is free to follow: its effective parameters per target value.

    Where all the parameters are few enough, or too many to examine, they are simply counted.
    """
    rows, crowding = objective.data.rows, objective.crowding
    n_entries = crowding * (rows.n_rows * rows.n_outputs) ** 2
    if crowding <= tuning.MAX_FINISH_CROWDING or n_entries > tuning.MAX_LEVERAGE_ENTRIES:
        return min(crowding, 1.0)
    evaluator = objective.plan.evaluator(parameters, objective.data.scaling.inputs)
    jacobian = _weighted_jacobian(objective, parameters, evaluator, rows.sample(rows.n_rows, np.random.default_rng(0)))
    curvatures = rows.n_rows * objective.penalty_terms(parameters, penalty)[1]
    # Centres and biases have no penalty, and so all but a whole say.
    jacobian = jacobian.reshape(len(curvatures), -1) / np.sqrt(curvatures + 1e-3 * curvatures.mean())[:, None]
    gains = np.linalg.eigvalsh(jacobian.T @ jacobian).clip(min=0)
    return rows.agreed(float(np.mean(gains / (1 + gains))))


def _weighted_jacobian(objective: Objective, parameters: Parameters, evaluator: Evaluator, batch: Batch) -> np.ndarray:
    """[parameter][output][row], times the root of the loss's curvature."""
    data, plan, metric, shape = objective.data, objective.plan, objective.metric, objective.layout.shape
    n_units, n_dims, n_outputs, n_rows = len(parameters.centers), shape.n_dims, shape.n_outputs, len(batch.X)
    values, decays = (
        np.ascontiguousarray(evaluator.evaluate(quantity, batch.X).T)
        for quantity in (Quantity.ACTIVATIONS, Quantity.DECAYS)
    )
    rows, columns = metric.rows(n_dims, shape.rank), metric.columns(n_dims, shape.rank)
    W = np.zeros((n_units, rows.max() + 1, n_dims))
    W[:, rows, columns] = metric.expand(parameters.factors, n_units, n_dims)
    u = np.ascontiguousarray(data.inputs(batch).T)
    delta = u - parameters.centers[:, :, None]
    pulled = (W @ delta) * (2 * decays[:, None])
    weights = parameters.weights[:, None, :, None]

    parts = []
    if "centers" not in plan.fixed:
        parts.append((W.mT @ pulled)[:, :, None] * weights)
    if "metrics" not in plan.fixed:
        by_factors = (pulled[:, rows] * delta[:, columns])[:, :, None] * -weights
        parts.append(by_factors.sum(axis=(0,) * metric.shared + (1,) * metric.isotropic))
    features = np.vstack([values, np.ones(n_rows), *([] if parameters.linear is None else [u])])
    parts.append(features[:, None, None] * np.eye(n_outputs)[:, :, None])
    jacobian = np.concatenate([part.reshape(-1, n_outputs, n_rows) for part in parts])

    outputs = features.T @ np.vstack([parameters.weights, parameters.affine()])
    curvature = plan.loss.curvature(outputs, data.targets(batch))
    jacobian = plan.loss.contrasts(jacobian.mT, curvature).mT
    jacobian *= np.sqrt(batch.weighted(curvature.T))
    return jacobian
