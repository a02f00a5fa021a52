"""Carrying a trend in time on beyond the dates of the training rows.

The units see each date held within its range, since none would reach further. The days by which it overruns that
range are an input too, which is zero in training. Afterwards it gets a linear term, and the units are blinded to it.
"""

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network

N_DATES = 16  # across the range, at which the network's trend is read


def with_trend(network: Network, rows: Dataset, n_threads: int) -> Network:
    """Hidden layers leave no way from an input to the linear term."""
    if rows.trend is None or network.hidden or network.input_ranges is None:
        return network
    date, overrun = rows.trend
    X, (start, end) = rows.summary.spaced(tuning.GRADIENT_ROWS).X.astype(np.float64), network.input_ranges[date]
    # Other dates move along as they do in the rows, so that a span between two is not taken for a trend.
    centred = X - X.mean(axis=0)
    along = rows.is_date * (centred[:, date] @ centred) / (centred[:, date] @ centred[:, date] or 1.0)
    along[date], shares = 1, np.linspace(0, 1, N_DATES)
    moved = (X + np.outer(start + share * (end - start) - X[:, date], along) for share in shares)
    means = [network.predict(each.clip(*network.input_ranges.T), n_threads=n_threads).mean(axis=0) for each in moved]
    return _with_slope(network, overrun, (end - start) or 1.0, rows.agreed(np.polyfit(shares, means, 1)[0]))


def _with_slope(network: Network, feature: int, run: float, rise: np.ndarray) -> Network:
    metric, (n_units, n_dims) = METRICS[network.metric], network.centers.shape
    centers, factors, transform = network.centers, network.factors, network.input_transform
    linear = np.zeros((n_dims, network.n_outputs)) if network.linear is None else network.linear
    if metric.isotropic:
        metric, factors = METRICS["diag"], metric.expand(factors, n_units, n_dims)
    is_matrix = transform.ndim == 2  # then the feature needs a dimension of its own
    centers, factors, transform, linear = (
        np.pad(array, [(0, int(is_matrix and array.ndim - axis <= n_axes)) for axis in range(array.ndim)])
        for array, n_axes in ((centers, 1), (factors, 1 + metric.triangular), (transform, 1), (linear.T, 1))
    )
    dim = n_dims if is_matrix else feature
    transform[feature], factors[..., dim], linear[:, dim] = 0, 0, rise
    transform[(feature, dim) if is_matrix else feature] = 1 / run
    kept = ("bias", "basis", "input_offset", "dtype", "feature_names", "input_ranges", "centers_are_rows")
    options = {name: getattr(network, name) for name in kept}
    return Network(
        centers, factors, network.weights, linear=linear.T, metric=metric.name, input_transform=transform, **options
    )
