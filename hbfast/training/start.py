"""Where a run starts: round, overlapping units among the rows, with no weight yet."""

import numpy as np

from hbfast import tuning
from hbfast.data.centers import k_means, random_centers, spacing
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import tame_rows
from hbfast.kernels.bases import half_height
from hbfast.kernels.layout import Shape
from hbfast.network.layers import Layer
from hbfast.network.metrics import METRICS, Metric
from hbfast.network.parameters import Parameters
from hbfast.training.layers import first_layers
from hbfast.training.plan import HyperBFPlan
from hbfast.training.state import State

WIDE_START, NARROW_START = 0.7, 4.0  # q at neighbours over half height: wide trains best, narrow can be skipped
LOW_RANK_START = 0.1  # beside the diagonal, so that units start nearly round
K_MEANS_START_DIMS, K_MEANS_START_UNITS = 3, 256  # here random rows leave holes; elsewhere they do as well as k-means


def first_state(data: ScaledDataset, plan: HyperBFPlan, rng: np.random.Generator) -> State:
    n_outputs, layers = data.rows.n_outputs, first_layers(plan.layer_shapes, rng)
    if plan.top_is_layer:
        parameters = Parameters.without_units(np.zeros(n_outputs), np.zeros((plan.n_units, n_outputs)), layers)
    else:
        parameters = _round_units(_centers(data, plan, layers, rng), plan, n_outputs, rng)._replace(layers=layers)
    if not (plan.loss.squares or plan.loss.classifies):  # scaling has not made 0 the best constant
        rows = data.rows.summary
        parameters = parameters._replace(bias=plan.loss.baseline(data.targets(rows), rows.weights, n_outputs))
    if plan.linear and plan.loss.quadratic and data.n_dims <= tuning.MAX_TREND_DIMS and not layers:
        parameters = _with_trend(parameters, data)
    parameters = data.rows.agreed(parameters)
    factor_scale = 1.0 if plan.top_is_layer else float(np.median(parameters.factor_sizes(METRICS[plan.metric])))
    return State(scaling=data.scaling, parameters=parameters, factor_scale=factor_scale)


def round_factors(sizes: np.ndarray, metric: Metric, shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """For units with these w. Low-rank rows start small but not at zero, where their gradient vanishes."""
    factors = rng.normal(size=(len(sizes), shape.n_factors)) * (LOW_RANK_START if shape.rank else 0)
    factors[:, metric.diagonal(shape.n_dims)] = 1
    return metric.contract(factors * sizes[:, None], shape.n_dims)


def starting_factors(centers: np.ndarray, plan: HyperBFPlan) -> np.ndarray:
    """The w of a round unit at each centre."""
    own = spacing(centers)
    typical = np.median(own)
    spacings = np.full_like(own, typical) if METRICS[plan.metric].shared else np.sqrt(own * typical)
    overlap = NARROW_START if plan.skips else WIDE_START
    return np.sqrt(overlap * half_height(plan.basis)) / spacings


def _round_units(centers: np.ndarray, plan: HyperBFPlan, n_outputs: int, rng: np.random.Generator) -> Parameters:
    n_units, n_dims = centers.shape
    return Parameters(
        centers,
        round_factors(starting_factors(centers, plan), METRICS[plan.metric], plan.shape(n_dims, n_outputs), rng),
        np.zeros((n_units, n_outputs)),
        np.zeros(n_outputs),
        np.zeros((n_dims, n_outputs)) if plan.linear else None,
    )


def _with_trend(parameters: Parameters, data: ScaledDataset) -> Parameters:
    """Or the units would take over the trend, and drop it where the rows end."""
    rows = data.rows.summary.without_negligible()
    rows = rows.take(tame_rows(data.inputs(rows)))
    roots = np.sqrt(rows.masses)[:, None]
    terms = roots * np.c_[np.ones(len(rows.X)), data.inputs(rows)]
    found = np.linalg.solve(
        terms.T @ terms + np.eye(terms.shape[1]), terms.T @ (roots * np.nan_to_num(data.targets(rows)))
    )
    return parameters._replace(bias=found[0], linear=found[1:])


def _centers(data: ScaledDataset, plan: HyperBFPlan, layers: tuple[Layer, ...], rng: np.random.Generator) -> np.ndarray:
    if plan.centers is not None:
        return data.scaling.inputs.apply(plan.centers)
    if data.n_dims <= K_MEANS_START_DIMS and plan.n_units < K_MEANS_START_UNITS:
        sample = data.rows.weighty_sample(tuning.K_MEANS_ROWS_PER_UNIT * plan.n_units, rng)
        return k_means(data.inputs(sample, layers), sample.weights, plan.n_units, rng, 1)
    return random_centers(
        data.inputs(data.rows.weighty_sample(tuning.DRAWN_ROWS_PER_UNIT * plan.n_units, rng), layers), plan.n_units, rng
    )
