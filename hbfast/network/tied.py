"""A tied metric as a projection: q = |W u - W centre|^2, so each row is multiplied by W just once."""

import numpy as np

from hbfast.kernels.contract import MAX_SPATIAL_DIMS
from hbfast.network.layers import Layer
from hbfast.network.metrics import METRICS, Metric
from hbfast.network.parameters import Parameters

ROUND = METRICS["global"]  # what the units are, once projected


def is_worth_projecting(parameters: Parameters, metric: Metric) -> bool:
    """In few dimensions skipping far units gains more, and a linear term needs u itself."""
    is_tied = metric.shared and metric.triangular
    return is_tied and parameters.centers.shape[1] > MAX_SPATIAL_DIMS and parameters.linear is None


def projected(tied: Parameters, size: float = 1.0) -> Parameters:
    """The same function, with one more layer. The units' own factor is `size`."""
    matrix = tied.factors.T / size
    return tied._replace(
        centers=tied.centers @ matrix, factors=np.array(size), layers=(*tied.layers, Layer.projection(matrix))
    )


def tied_gradient(tied: Parameters, gradient: Parameters, size: float = 1.0) -> Parameters:
    """From that by `projected(tied, size)`. `training/solvers/tied.pxi` has the same, vectorised."""
    by_factors = np.tril(gradient.layers[-1].factors + gradient.centers.T @ tied.centers) / size
    return gradient._replace(
        centers=gradient.centers @ tied.factors / size, factors=by_factors, layers=gradient.layers[:-1]
    )
