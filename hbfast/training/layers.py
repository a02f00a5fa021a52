"""The layers below the last, as training has them: where they start, and their way to and from a `Network`.

Two things differ there. A projection is a layer of its own, where a network has it in its input transform. And a last
layer that is like the hidden ones trains as one of them, which is faster: it is then the top layer, there are no
other units, and the linear term holds its weights.
"""

import math
from collections.abc import Sequence

import numpy as np

from hbfast.data.scaling import compose, reciprocal
from hbfast.kernels.layers import LayerShape
from hbfast.network.layers import Layer
from hbfast.network.parameters import Parameters

# The spread of W h for inputs of unit spread, and that of the shifts. Units that start gentler train better.
FIRST_FACTOR_START, FACTOR_START, SHIFT_START = 0.5, 1.0, 0.5


def first_layers(shapes: tuple[LayerShape, ...], rng: np.random.Generator) -> tuple[Layer, ...]:
    """At random. For a projection that does as well as the principal axes, which may miss what matters."""
    layers: list[Layer] = []
    for _, n_inputs, n_units, rank, limit in shapes:
        factors = rng.normal(size=(n_units, max(rank, 1), n_inputs)) / math.sqrt(n_inputs)
        if rank:
            size = FACTOR_START if layers and layers[-1].rank else FIRST_FACTOR_START
            layers.append(Layer(size * factors, SHIFT_START * rng.normal(size=(n_units, rank)), limit=limit))
        else:
            layers.append(Layer.projection(factors[:, 0].T))
    return tuple(layers)


def with_projection_folded(parameters: Parameters, scales: np.ndarray) -> tuple[Parameters, np.ndarray]:
    """And the transform of the features, which had these `scales`."""
    if not parameters.is_projected:
        return parameters, scales
    return parameters._replace(layers=parameters.layers[1:]), compose(scales, parameters.layers[0].factors.T)


def with_projection_unfolded(parameters: Parameters, transform: np.ndarray, scales: np.ndarray) -> Parameters:
    return parameters._replace(layers=(Layer.projection(compose(reciprocal(scales), transform)), *parameters.layers))


def with_units_from_top(parameters: Parameters, n_averaged: int, dtype: str) -> Parameters:
    """Multiquadrics of a low-rank metric with no diagonal, for the top layer.

    Each would have to see the values of all the members of an average, so there the layers stay as they are, under
    one unit without weight.
    """
    *below, top = parameters.layers
    assert parameters.linear is not None
    if n_averaged > 1:
        n_dims, n_outputs = parameters.linear.shape
        return parameters._replace(
            centers=np.zeros((1, n_dims)), factors=np.zeros((1, 1, n_dims)), weights=np.zeros((1, n_outputs))
        )
    # A centre is where W h + s is least. What is left of s there only scales the unit.
    left, values, right = np.linalg.svd(top.factors, full_matrices=False)
    along = np.einsum("kri,kr->ki", left, top.shifts)
    is_near = values > math.sqrt(np.finfo(dtype).eps) * np.abs(along)  # or W (h - centre) would cancel
    centers = -np.einsum("ki,kid->kd", np.divide(along, values, out=np.zeros_like(along), where=is_near), right)
    sizes = np.sqrt(1 + ((np.einsum("krd,kd->kr", top.factors, centers) + top.shifts) ** 2).sum(axis=1))
    factors = np.pad(top.factors / sizes[:, None, None], [(0, 0), (1, 0), (0, 0)])
    bias = parameters.bias - top.level * parameters.linear.sum(axis=0)
    return Parameters(centers, factors, parameters.linear * sizes[:, None], bias, None, tuple(below))


def with_top_from_units(parameters: Parameters, n_averaged: int) -> Parameters:
    """Undo `with_units_from_top`."""
    centers, factors, weights, bias, linear, layers = parameters
    if n_averaged > 1:
        assert linear is not None
        return Parameters.without_units(bias, linear, layers)
    top = Layer(factors[:, 1:], -np.einsum("krd,kd->kr", factors[:, 1:], centers))
    return Parameters.without_units(bias + top.level * weights.sum(axis=0), weights, (*layers, top))


def side_by_side(members: Sequence[tuple[Layer, ...]]) -> tuple[Layer, ...]:
    """The layers of an average. All its members see the features, and above that each has a group of its own."""
    return tuple(
        Layer(
            np.concatenate([each.factors for each in peers]),
            np.concatenate([each.shifts for each in peers]),
            sum(each.n_groups for each in peers) if depth else 1,
            peers[0].limit,
        )
        for depth, peers in enumerate(zip(*members, strict=True))
    )
