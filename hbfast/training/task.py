"""Between the user's units and training's: posing the problem, and turning its answer into a `Network`."""

from dataclasses import replace
from typing import Any

import numpy as np

from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network
from hbfast.network.parameters import Parameters
from hbfast.training import scaling
from hbfast.training.problem import Problem
from hbfast.training.rows import Batch, Rows

SAMPLE_ROWS, SAMPLE_VALUES = 8192, 1 << 21
MAX_CHECKED_FEATURES = 12


def draw_sample(rows: Rows, seed: int) -> Batch:
    size = min(SAMPLE_ROWS, max(256, SAMPLE_VALUES // rows.n_features))
    return rows.sample(size, np.random.default_rng([seed, 1 << 21]))


def scaled(problem: Problem, sample: Batch, scale: bool, inputs: ColumnMap | None = None) -> Problem:
    """`problem` with its targets scaled, and its features too unless their map is given."""
    rows, targets = problem.rows, problem.targets
    if inputs is None:
        inputs = scaling.standardise(rows, sample) if scale else scaling.centre_only(sample)
    if not problem.classifies:
        offset, size = (
            scaling.robust_targets(sample) if problem.loss.name == "huber" else scaling.standardise_targets(rows)
        )
        targets = ColumnMap.of(offset, reciprocal(size))
    inputs, targets = rows.ranks.first((inputs, targets))
    return replace(problem, inputs=inputs, targets=targets)


def zoomed(problem: Problem, zoom: float) -> Problem:
    """Unscaled features, all multiplied by one power of two, which changes neither geometry nor digits."""
    zoom = float(2.0 ** np.round(np.log2(zoom))) if zoom else 1.0
    return replace(problem, inputs=ColumnMap.of(problem.inputs.offset, problem.inputs.transform * zoom), zoom=zoom)


def zoomed_to_fit(problem: Problem, sample: Batch) -> Problem:
    return zoomed(problem, 1 / (max(map(scaling.spread, problem.inputs.apply(sample.X).T)) or 1.0))


def to_network(problem: Problem, parameters: Parameters, metric: str, **options: Any) -> Network:
    """Target scaling folds into the weights. Every rank gets rank 0's numbers."""
    centers, factors, weights, bias, linear = problem.rows.ranks.first(parameters)
    offset, size = _target_units(problem)
    return Network(
        centers / problem.zoom,
        factors * problem.zoom,
        weights * size,
        bias=bias * size + offset,
        linear=None if linear is None else linear * size * problem.zoom,
        metric=metric,
        basis=problem.basis,
        input_offset=problem.inputs.offset,
        input_transform=problem.inputs.transform / problem.zoom,
        **options,
    )


def parameters_of(network: Network) -> Parameters:
    return Parameters(network.centers, network.factors, network.weights, network.bias, network.linear)


def from_network(problem: Problem, network: Network) -> Parameters:
    (offset, size), zoom = _target_units(problem), problem.zoom
    centers, factors, weights, bias, linear = parameters_of(network)
    linear = None if linear is None else linear / size / zoom
    return Parameters(centers * zoom, factors / zoom, weights / size, (bias - offset) / size, linear)


def feature_importances(problem: Problem, parameters: Parameters, metric: str, sample: Batch) -> np.ndarray:
    """The mean size of the output's gradient by each feature, times that feature's spread; they sum to 1."""
    X = sample.X[:: max(1, len(sample.X) // 256)].astype(np.float64)
    spreads = np.array([scaling.spread(column - column[0]) for column in X.T])
    sizes = np.abs(problem.gradients(parameters, METRICS[metric], X)).mean(axis=(0, 1)) * spreads
    # Fine ripples have steep gradients that lead nowhere, so none counts for more than the change it adds up to.
    for feature in np.argsort(sizes)[-MAX_CHECKED_FEATURES:]:
        step = np.where(np.arange(X.shape[1]) == feature, spreads / 2, 0)
        ends = problem.evaluate(Quantity.OUTPUTS, parameters, METRICS[metric], np.vstack([X + step, X - step]))
        change = ends[: len(X)] - ends[len(X) :]
        change -= problem.classifies * change.mean(axis=1, keepdims=True)
        sizes[feature] = min(sizes[feature], np.abs(change).mean())
    return problem.rows.ranks.first(sizes / (sizes.sum() or 1.0))


def _target_units(problem: Problem) -> tuple[np.ndarray | float, np.ndarray | float]:
    return (0.0, 1.0) if problem.classifies else (problem.targets.offset, reciprocal(problem.targets.transform))


def reciprocal(sizes: np.ndarray) -> np.ndarray:
    """A constant target has size 0 both ways, so that it is predicted exactly."""
    return np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 1e-300)
