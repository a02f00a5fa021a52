"""A weighted sum of networks with one basis is one larger network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hbfast.data.scaling import compose, reciprocal
from hbfast.network.metrics import METRICS, Metric, triangular
from hbfast.network.parameters import Parameters
from hbfast.training.layers import side_by_side
from hbfast.training.state import State


class Frame(NamedTuple):
    """What the units of one network have in common. Features are centred alike in all."""

    transform: np.ndarray
    metric: Metric
    rank: int


def summed(parts: Sequence[Parameters], shares: Sequence[float]) -> Parameters:
    """Of networks in one frame."""
    centers, factors, weights, biases, linears, layers = zip(
        *(part.with_outputs(lambda values: share * values) for part, share in zip(parts, shares, strict=True)),  # noqa: B023
        strict=True,
    )
    if any(layers):  # they have no units of their own
        return Parameters.without_units(np.sum(biases, axis=0), np.concatenate(linears), side_by_side(layers))
    slopes = [linear for linear in linears if linear is not None]
    return Parameters(
        np.concatenate(centers),
        np.concatenate(factors),
        np.concatenate(weights),
        np.sum(biases, axis=0),
        np.sum(slopes, axis=0) if slopes else None,
    )


def averaged(members: Sequence[State], shares: Sequence[float] | None = None) -> State:
    """Of runs in one frame; by default with equal shares."""
    if len(members) == 1:
        return members[0]
    shares = shares or [1.0] * len(members)
    curve = np.mean(list(zip(*(member.loss_curve for member in members), strict=False)), axis=1).tolist()
    return replace(
        members[0],
        parameters=summed([member.parameters for member in members], [share / sum(shares) for share in shares]),
        n_averaged=len(members),
        factor_scale=float(np.mean([member.factor_scale for member in members])),
        loss=curve[-1],
        loss_curve=curve,
        n_iterations=max(member.n_iterations for member in members),
    )


def reframed(found: Parameters, metric_name: str, transform: np.ndarray, frame: Frame) -> Parameters:
    """The same function in `frame`, whose metric is wide enough, and whose transform is this one or invertible."""
    metric, (centers, factors, weights, bias, linear) = METRICS[metric_name], found.last_layer
    if np.array_equal(transform, frame.transform) and metric == frame.metric:
        return found
    change = _change(transform, frame.transform)
    if change.ndim == 2:
        factors = triangular(metric.stacked(factors, *centers.shape) @ change.T)
        centers = centers @ np.linalg.pinv(change)
    else:
        if frame.metric.triangular:
            factors = triangular(metric.stacked(factors, *centers.shape))
        elif frame.metric.has_rank and not metric.has_rank:
            factors = factors[:, None] * np.eye(1 + frame.rank, 1)
        centers, factors = centers / change, factors * change
    return Parameters(centers, factors, weights, bias, None if linear is None else compose(change, linear))


def slopes_in(frame: Frame, linear: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """A linear term on features with this diagonal `transform`. A frame drops only directions that no row varies in."""
    if frame.transform.ndim == 1:
        return linear * (transform * reciprocal(frame.transform))[:, None]
    return np.linalg.lstsq(frame.transform * reciprocal(transform)[:, None], linear, rcond=None)[0]


def _change(own: np.ndarray, common: np.ndarray) -> np.ndarray:
    """From the common coordinates to a part's own, as a matrix or a diagonal."""
    if np.array_equal(own, common):
        return np.ones(own.shape[-1])
    if common.ndim == 2:
        sizes = np.abs(common).max(axis=1, keepdims=True)
        return np.linalg.solve(common / sizes, (own if own.ndim == 2 else np.diag(own)) / sizes)
    if own.ndim == 1:
        return np.where(common > 0, own * reciprocal(common), 1)
    change = own * reciprocal(common)[:, None]
    # A centre may have left the span of the rows. Features that are ignored, and so always zero, make room for it.
    if (n_missing := own.shape[1] - np.count_nonzero(common)) > 0:
        change[np.flatnonzero(common == 0)[:n_missing]] = np.linalg.svd(change).Vh[-n_missing:]
    return change
