"""A network's numbers, and their way to and from the kernels' one row per unit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hbfast.kernels.backends import fixed
from hbfast.kernels.bases import Basis
from hbfast.kernels.layout import Layout, Shape
from hbfast.network.layers import Layer
from hbfast.network.metrics import Metric

Merge = Callable[[np.ndarray, int], np.ndarray]


class Gradient(NamedTuple):
    """What users get for a network without hidden layers."""

    centers: np.ndarray
    factors: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    linear: np.ndarray | None


class LayeredGradient(NamedTuple):
    """And for one with them."""

    centers: np.ndarray
    factors: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    linear: np.ndarray | None
    hidden: tuple[Layer, ...]


class Parameters(NamedTuple):
    """A network's learned arrays, or the gradient by each."""

    centers: np.ndarray
    factors: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    linear: np.ndarray | None
    layers: tuple[Layer, ...] = ()  # below the units, from the inputs up

    @classmethod
    def without_units(cls, bias: np.ndarray, linear: np.ndarray, layers: tuple[Layer, ...]) -> "Parameters":
        """A linear function of the top layer. Its metric is "lowrank"."""
        n_dims, n_outputs = linear.shape
        return cls(np.empty((0, n_dims)), np.empty((0, 1, n_dims)), np.empty((0, n_outputs)), bias, linear, layers)

    @classmethod
    def at(cls, centers: np.ndarray) -> "Parameters":
        """Weightless units of the global metric 1, for plain distances."""
        return cls(centers, np.ones(()), np.zeros((len(centers), 1)), np.zeros(1), None)

    @property
    def last_layer(self) -> Gradient:
        return Gradient(*self[:-1])

    @property
    def is_projected(self) -> bool:
        return bool(self.layers) and self.layers[0].rank == 0

    def flat(self) -> np.ndarray:
        """All the numbers of the last layer."""
        return np.concatenate([np.ravel(part) for part in self.last_layer if part is not None])

    def with_flat(self, flat: np.ndarray) -> "Parameters":
        parts = {name: part for name, part in self.last_layer._asdict().items() if part is not None}
        pieces = np.split(flat, np.cumsum([np.size(part) for part in parts.values()])[:-1])
        shaped: dict[str, Any] = {
            name: piece.reshape(np.shape(parts[name])) for name, piece in zip(parts, pieces, strict=True)
        }
        return self._replace(**shaped)

    def as_gradient(self) -> Gradient | LayeredGradient:
        hidden = tuple(layer for layer in self.layers if layer.rank)
        return LayeredGradient(*self.last_layer, hidden) if hidden else self.last_layer

    def layout(self, metric: Metric, basis: str | Basis, dtype: str) -> Layout:
        n_units, n_dims = self.centers.shape
        shape = Shape(n_dims, self.weights.shape[1], metric.triangular, metric.rank(self.factors), fixed(basis), dtype)
        return Layout(shape, n_units, self.linear is not None, tuple(layer.shape for layer in self.layers))

    def pack(self, layout: Layout, metric: Metric, order: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For the kernels, with the units in this `order`."""
        return layout.pack_parameters(self.units(metric)[order], self.affine(), [each.matrix() for each in self.layers])

    def units(self, metric: Metric) -> np.ndarray:
        return np.hstack([self.centers, metric.expand(self.factors, *self.centers.shape), self.weights])

    def affine(self) -> np.ndarray:
        return self.bias[None] if self.linear is None else np.vstack([self.bias, self.linear])

    def factor_sizes(self, metric: Metric) -> np.ndarray:
        """For each unit, the w of a round unit whose R has the same trace."""
        return np.sqrt((metric.expand(self.factors, *self.centers.shape) ** 2).sum(axis=1) / self.centers.shape[1])

    def take(self, metric: Metric, units: np.ndarray) -> "Parameters":
        factors = self.factors if metric.shared else self.factors[units]
        return self._replace(centers=self.centers[units], factors=factors, weights=self.weights[units])

    def with_outputs(self, change: Callable[[np.ndarray], np.ndarray]) -> "Parameters":
        """The same units, with a linear `change` made to the outputs, which it finds on the last axis."""
        linear = None if self.linear is None else change(self.linear)
        return self._replace(weights=change(self.weights), bias=change(self.bias), linear=linear)

    @classmethod
    def unpack(
        cls, packed: np.ndarray, layout: Layout, merge: Merge, places: np.ndarray | slice = slice(None)
    ) -> "Parameters":
        """Undo `pack`, which put the units in these `places`."""
        units, affine = layout.unpack(packed)
        layers = tuple(map(Layer.from_matrix, layout.layers.matrices(packed), layout.layer_shapes))
        return cls.from_rows(units[places], affine, layout, merge)._replace(layers=layers)

    @classmethod
    def from_rows(cls, units: np.ndarray, affine: np.ndarray, layout: Layout, merge: Merge) -> "Parameters":
        """Undo `units` and `affine`. `merge` is the metric's `contract` for values, `collect` for gradients."""
        n_dims = layout.shape.n_dims
        centers, expanded, weights = np.split(units, [n_dims, layout.shape.weights_start], axis=1)
        return cls(centers, merge(expanded, n_dims), weights, affine[0], affine[1:] if layout.has_linear else None)
