"""The Gauss-Newton curvature of the mean loss, built a chunk of rows at a time, and what it says of a fit."""

from collections.abc import Iterator

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.evaluation import Evaluator
from hbfast.network.parameters import Parameters
from hbfast.runtime.matrices import gram
from hbfast.training.objective import Objective
from hbfast.training.penalty import Penalty

MAX_LEVERAGE_ENTRIES = 1 << 21  # of a Jacobian that is worth a look each round, to see what a low loss means
DIFFERENCE_STEP = 1e-7  # in spreads, about the root of the rounding


def gauss_newton(objective: Objective, parameters: Parameters) -> np.ndarray:
    """The mean over rows of J^T (the loss's curvature) J, for the free parameters."""
    rows, size = objective.data.rows, int(objective.free.sum())
    evaluator = objective.plan.evaluator(parameters, objective.data.scaling.inputs)
    width = 4 * rows.n_outputs * max(size, objective.layout.n_units * objective.layout.shape.shifts_start)
    width *= 1 if rows.jacobian_scales is None else 1 + rows.n_features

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
    n_entries = crowding * (rows.n_rows * rows.n_outputs * rows.values_per_target) ** 2
    if crowding <= tuning.MAX_FINISH_CROWDING or n_entries > MAX_LEVERAGE_ENTRIES:
        return min(crowding, 1.0)
    evaluator = objective.plan.evaluator(parameters, objective.data.scaling.inputs)
    jacobian = _weighted_jacobian(objective, parameters, evaluator, rows.sample(rows.n_rows, np.random.default_rng(0)))
    curvatures = rows.n_rows * objective.penalty_terms(parameters, penalty)[1]
    # Centres and biases have no penalty, and so all but a whole say.
    jacobian = jacobian.reshape(len(curvatures), -1) / np.sqrt(curvatures + 1e-3 * curvatures.mean())[:, None]
    gains = np.linalg.eigvalsh(jacobian.T @ jacobian).clip(min=0)
    return rows.agreed(float(np.sum(gains / (1 + gains)) / (rows.n_rows * rows.n_outputs * rows.values_per_target)))


def _weighted_jacobian(objective: Objective, parameters: Parameters, evaluator: Evaluator, batch: Batch) -> np.ndarray:
    """[parameter][output][row], times the root of the loss's curvature. Given gradients are further rows."""
    data, loss = objective.data, objective.plan.loss
    jacobian = _by_parameters(objective, parameters, evaluator, batch.X)
    curvature = loss.curvature(evaluator.evaluate(Quantity.OUTPUTS, batch.X), data.targets(batch))
    weighted = loss.contrasts(jacobian.mT, curvature).mT * np.sqrt(batch.weighted(curvature.T))
    if data.jacobian_scales is None or batch.jacobians is None:
        return weighted
    return np.concatenate([weighted, *_mixed_derivatives(objective, parameters, evaluator, batch, jacobian)], axis=2)


def _mixed_derivatives(
    objective: Objective, parameters: Parameters, evaluator: Evaluator, batch: Batch, jacobian: np.ndarray
) -> Iterator[np.ndarray]:
    """By the parameters and each feature. Differences will do, since the gradient itself is exact."""
    data, scales = objective.data, objective.data.jacobian_scales
    assert scales is not None and batch.jacobians is not None
    wanted, found = scales[:, 0] * batch.jacobians, scales[:, 1] * evaluator.evaluate(Quantity.JACOBIANS, batch.X)
    curvature = objective.plan.loss.curvature(found, np.where(np.isnan(wanted), found, wanted)) * ~np.isnan(wanted)
    factors = np.sqrt(batch.weighted(curvature.T)) * scales[:, 1:]
    in_u = objective.plan.evaluator(parameters, ColumnMap.identity(data.n_dims))
    u, transform = data.inputs(batch), data.scaling.inputs.transform
    for feature, direction in enumerate(transform if transform.ndim == 2 else np.diag(transform)):
        step = DIFFERENCE_STEP / (np.abs(direction).max() or 1.0)
        moved = _by_parameters(objective, parameters, in_u, u + step * direction)
        yield (moved - jacobian) * (factors[feature :: data.rows.n_features] / step)


def _by_parameters(objective: Objective, parameters: Parameters, evaluator: Evaluator, X: np.ndarray) -> np.ndarray:
    """[parameter][output][row]"""
    plan, metric, shape = objective.plan, objective.metric, objective.layout.shape
    n_units, n_dims, n_outputs, n_rows = len(parameters.centers), shape.n_dims, shape.n_outputs, len(X)
    values, decays = (
        np.ascontiguousarray(evaluator.evaluate(quantity, X).T) for quantity in (Quantity.ACTIVATIONS, Quantity.DECAYS)
    )
    rows, columns = metric.rows(n_dims, shape.rank), metric.columns(n_dims, shape.rank)
    W = np.zeros((n_units, rows.max() + 1, n_dims))
    W[:, rows, columns] = metric.expand(parameters.factors, n_units, n_dims)
    u = np.ascontiguousarray(ColumnMap.of(*evaluator.input_map[:2]).apply(X).T)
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
    return np.concatenate([part.reshape(-1, n_outputs, n_rows) for part in parts])
