"""Transforms of the features that may suit one layer of units better. Each is in the units of X."""

from functools import partial

import numpy as np

from hbfast import tuning
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import column_ranges, compose, principal_axes
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.parameters import Parameters
from hbfast.network.sensitivity import input_gradients
from hbfast.training.plan import HyperBFPlan

WHITENING_RATIO, WHITENING_ROWS = 100, 2048  # of variances, under which features are left alone; and rows to tell
MAX_WHITENED_DIMS = 256  # for the cost of a dense transform, and of finding it
ALIKE_RANGES = 10  # the largest, over the median
RELEVANCE_POWER = 0.375  # of the gradients' energy; under 0.5, so that weak features are not lost
LEAST_SCALE = 1e-3  # it hides a feature from the units, and leaves it the digits for a linear term
ROUGH_EVIDENCE = 4  # standard errors of the residuals' correlation along a feature
DETAIL_LENGTH, SHARPENING = 0.7, (3, 40)  # to which its correlation length is scaled, by a factor within these


def whitening(data: ScaledDataset) -> np.ndarray | None:
    """That removes the features' correlations, if they have any to speak of."""
    u = data.inputs(data.rows.summary.spaced(WHITENING_ROWS))
    if min(u.shape) > MAX_WHITENED_DIMS:
        return None
    variances, directions = principal_axes(u)
    if not len(variances) or (variances[0] < WHITENING_RATIO * variances[-1] and len(variances) > u.shape[1] / 2):
        return None
    matrix = directions / np.sqrt(variances)
    if len(variances) == u.shape[1]:
        matrix = matrix @ directions.T  # back to the features' own axes
    return compose(data.scaling.inputs.transform, matrix)


def common_scale(data: ScaledDataset) -> np.ndarray | None:
    """One for all the features, if their ranges suggest one unit. Rare words and an image's edges then count less."""
    X, varies = data.rows.summary.X, data.scaling.inputs.transform > 0
    low, high = column_ranges(data.rows)
    ranges = (high / 2 - low / 2)[varies]
    if not ranges.any() or ranges.max() > ALIKE_RANGES * np.median(ranges):
        return None
    return varies / (ranges.max() * (np.sqrt(np.var(X[:, varies] / ranges.max(), axis=0).mean()) or 1.0))


def by_relevance(data: ScaledDataset, plan: HyperBFPlan, found: Parameters, standard: np.ndarray) -> np.ndarray | None:
    """With each dimension scaled by how much the outputs change along it."""
    u, transform = data.inputs(data.rows.summary.spaced(tuning.GRADIENT_ROWS)), data.scaling.inputs.transform
    in_u = partial(plan.evaluator, inputs=ColumnMap.identity(u.shape[1]))
    gradients = input_gradients(in_u, found.with_outputs(plan.loss.contrasts), u, 1)
    sizes = sum((some**2).sum(axis=0) for some in gradients) ** RELEVANCE_POWER
    if len(sizes) == 1 or not sizes.any():
        return None
    scaled = transform * (sizes / np.sqrt(np.mean(sizes**2))).clip(min=LEAST_SCALE)
    return np.maximum(scaled, LEAST_SCALE * standard) if scaled.ndim == 1 else scaled


def by_roughness(data: ScaledDataset, plan: HyperBFPlan, found: Parameters, scales: np.ndarray) -> np.ndarray | None:
    """With the features scaled up along which neighbouring rows have like residuals: detail finer than the units."""
    rows, loss = data.rows.summary.spaced(tuning.SAMPLE_VALUES // (len(scales) * len(found.bias)) + 1), plan.loss
    outputs = plan.evaluator(found, data.scaling.inputs).evaluate(Quantity.OUTPUTS, rows.X)
    residuals = np.nan_to_num(loss.link(outputs) - loss.ideal(data.targets(rows), outputs.shape[1]))
    residuals = residuals.clip(*np.quantile(residuals, [0.01, 0.99]))
    residuals -= residuals.mean(axis=0)
    standard, factors = ColumnMap.of(data.scaling.inputs.offset, scales).apply(rows.X), np.ones(len(scales))
    orders = np.argsort(standard.T, kind="stable")
    likeness = np.array([_autocovariance(residuals[order], 1) for order in orders])
    least = max(ROUGH_EVIDENCE * np.sum(residuals**2) / np.sqrt(len(rows.X)), likeness.max() / 2)
    for feature in np.flatnonzero(likeness > least):
        lag, order = 2, orders[feature]
        while _autocovariance(residuals[order], lag) > likeness[feature] / 2:
            lag *= 2
        length = np.median(standard[order[lag:], feature] - standard[order[:-lag], feature]) if lag < len(order) else 1
        factors[feature] = np.clip(DETAIL_LENGTH / max(length, 1e-9), *SHARPENING)
    return None if np.ptp(factors) == 0 or (factors > 1).all() else (data.scaling.inputs.transform.T * factors).T


def _autocovariance(values: np.ndarray, lag: int) -> float:
    return float(np.vdot(values[lag:], values[:-lag]))
