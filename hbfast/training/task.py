"""Between the user's units and training's: posing the problem, and turning its answer into a `Network`."""

from dataclasses import replace
from typing import Any

import numpy as np

from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network
from hbfast.network.parameters import Parameters
from hbfast.training import scaling
from hbfast.training.problem import Problem
from hbfast.training.rows import Batch, Rows

SAMPLE_ROWS, SAMPLE_VALUES = 8192, 1 << 21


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
        targets = ColumnMap.of(offset, _reciprocal(size))
    inputs, targets = rows.ranks.first((inputs, targets))
    return replace(problem, inputs=inputs, targets=targets)


def to_network(problem: Problem, parameters: Parameters, metric: str, **options: Any) -> Network:
    """Target scaling folds into the weights. Every rank gets rank 0's numbers."""
    centers, factors, weights, bias, linear = problem.rows.ranks.first(parameters)
    offset, size = _target_units(problem)
    return Network(
        centers,
        factors,
        weights * size,
        bias=bias * size + offset,
        linear=None if linear is None else linear * size,
        metric=metric,
        basis=problem.basis,
        input_offset=problem.inputs.offset,
        input_transform=problem.inputs.transform,
        **options,
    )


def from_network(problem: Problem, network: Network) -> Parameters:
    offset, size = _target_units(problem)
    linear = None if network.linear is None else network.linear / size
    return Parameters(network.centers, network.factors, network.weights / size, (network.bias - offset) / size, linear)


def feature_importances(problem: Problem, parameters: Parameters, metric: str, sample: Batch) -> np.ndarray:
    """The mean size of the output's gradient by each feature, times that feature's spread; they sum to 1."""
    X = sample.X[:: max(1, len(sample.X) // 512)].astype(np.float64)
    slopes = np.abs(problem.gradients(parameters, METRICS[metric], X)).mean(axis=(0, 1))
    spreads = [scaling.spread(column - column[0]) for column in X.T]
    sizes = problem.rows.ranks.first(slopes * spreads)
    return sizes / (sizes.sum() or 1.0)


def _target_units(problem: Problem) -> tuple[np.ndarray | float, np.ndarray | float]:
    return (0.0, 1.0) if problem.classifies else (problem.targets.offset, _reciprocal(problem.targets.transform))


def _reciprocal(sizes: np.ndarray) -> np.ndarray:
    """A constant target has size 0 both ways, so that it is predicted exactly."""
    return np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 1e-300)
