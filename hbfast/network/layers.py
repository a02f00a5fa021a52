"""The layers below the last: their arrays, their formula, and the chain rule for second derivatives."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hbfast.kernels.layers import LayerShape

# As in the float64 kernels, so that a far row stays finite.
MAX_INPUT, MAX_DISTANCE, MAX_EXCESS = 1e100, 1e120, 1e8


class Layer(NamedTuple):
    """A hidden layer, whose unit j gives sqrt(1 + |factors[j] @ h + shifts[j]|^2) - sqrt(1 + rank).

    With a limit, an input that lies t times the limit beyond plus or minus it is first squeezed to t / sqrt(1 + t^2)
    times beyond. With several groups, the units and the inputs h are each cut into so many equal runs, and a run of
    units sees only its own run of inputs.

    Inside the package, a layer without the axis of rank is a projection, which gives factors @ h + shifts.
    """

    factors: np.ndarray  # (units, rank, inputs of one group)
    shifts: np.ndarray  # (units, rank)
    n_groups: int = 1
    limit: float | None = None

    @classmethod
    def projection(cls, matrix: np.ndarray) -> "Layer":
        """That gives h @ matrix."""
        return cls(matrix.T, np.zeros(matrix.shape[1]))

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, shape: LayerShape) -> "Layer":
        """Undo `matrix`."""
        units = matrix.reshape(*matrix.shape[:2], -1, shape.n_units).transpose(0, 3, 2, 1).astype(np.float64)
        units = units.reshape(-1, *[shape.rank] * (shape.rank > 0), 1 + shape.n_inputs)
        return cls(units[..., 1:], units[..., 0], shape.n_groups, shape.limit)

    @property
    def rank(self) -> int:
        return self.factors.shape[1] if self.factors.ndim == 3 else 0

    @property
    def shape(self) -> LayerShape:
        n_units = len(self.factors) // self.n_groups
        return LayerShape(self.n_groups, self.factors.shape[-1], n_units, self.rank, self.limit)

    @property
    def level(self) -> float:
        """About the mean of a unit's root. Without it, the next layer's inputs would be far from centred."""
        return math.sqrt(1 + self.rank)

    def matrix(self) -> np.ndarray:
        """As the kernels have it: (groups, 1 + inputs, columns)."""
        n_groups, n_inputs, n_units, *_ = self.shape
        units = np.concatenate([self.shifts[..., None], self.factors], axis=-1)
        return (
            units.reshape(n_groups, n_units, -1, 1 + n_inputs).transpose(0, 3, 2, 1).reshape(n_groups, 1 + n_inputs, -1)
        )

    def ungrouped(self) -> "Layer":
        """The same function, with zeros for the inputs that a unit does not see."""
        own = np.eye(self.n_groups).repeat(self.shape.n_units, axis=0)[:, None, :, None]
        return self._replace(factors=(own * self.factors[:, :, None]).reshape(*self.shifts.shape, -1), n_groups=1)

    def linear_part(self, h: np.ndarray) -> np.ndarray:
        """(..., inputs) to (..., units, rank): the z without their shifts."""
        n_groups, n_inputs, *_ = self.shape
        by_group = (
            h.reshape(-1, n_groups, n_inputs).transpose(1, 0, 2) @ self.factors.reshape(n_groups, -1, n_inputs).mT
        )
        return by_group.transpose(1, 0, 2).reshape(*h.shape[:-1], *self.shifts.shape)

    def pulled_back(self, by_z: np.ndarray) -> np.ndarray:
        """The transpose of `linear_part`."""
        factors = self.factors.reshape(self.n_groups, -1, self.shape.n_inputs)
        by_group = by_z.reshape(-1, *factors.shape[:2]).transpose(1, 0, 2) @ factors
        return by_group.transpose(1, 0, 2).reshape(*by_z.shape[:-2], self.n_groups * self.shape.n_inputs)


def through(layers: Iterable[Layer], h: np.ndarray) -> np.ndarray:
    """The top layer's values for each row."""
    for layer in layers:
        z = layer.linear_part(_squeezed(h, layer.limit)) + layer.shifts
        h = _roots(z) - layer.level if layer.rank else z
    return h


def hessians_through(
    hidden: Sequence[Layer], h: np.ndarray, derivatives: Callable[[np.ndarray], Sequence[np.ndarray]]
) -> np.ndarray:
    """By the rows `h`, of the outputs whose first and second `derivatives` by the top layer's values are given.

    Each unit and each squeezed input adds its own curvature, times the outputs' slope by its value. Slopes by h go up
    the layers as (row, h, value), and the outputs' come down as (row, output, value).
    """
    slopes, kept = np.broadcast_to(np.eye(h.shape[1]), (len(h), h.shape[1], h.shape[1])), []
    for layer in hidden:
        seen, (squeezing, bend) = _squeezed(h, layer.limit), _squeeze_derivatives(h, layer.limit)
        of_inputs, of_z = slopes, layer.linear_part(slopes * squeezing[:, None])
        roots = _roots(z := layer.linear_part(seen) + layer.shifts)
        h, directions = roots - layer.level, z / roots[..., None]
        slopes = np.einsum("nikr,nkr->nik", of_z, directions)
        kept.append((layer, squeezing, bend, roots, directions, of_inputs, of_z.reshape(*slopes.shape[:2], -1), slopes))
    by_values, top = derivatives(h)
    total = slopes[:, None] @ top @ slopes[:, None].mT
    for layer, squeezing, bend, roots, directions, of_inputs, of_z, of_values in reversed(kept):
        shares = by_values / roots[:, None]
        total += _squares(of_z, shares.repeat(layer.rank, axis=-1)) - _squares(of_values, shares)
        by_seen = layer.pulled_back(by_values[..., None] * directions[:, None])
        total += _squares(of_inputs, by_seen * bend[:, None]) if layer.limit else 0
        by_values = by_seen * squeezing[:, None]
    return (total + total.mT) / 2


def _squares(slopes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row and output, the weighted sum over the values of the outer products of their slopes."""
    return (slopes[:, None] * weights[:, :, None]) @ slopes[:, None].mT


def _squeezed(h: np.ndarray, limit: float | None) -> np.ndarray:
    if limit is None:
        return h.clip(-MAX_INPUT, MAX_INPUT)
    t, shrinkage = _excess(h, limit)
    return h.clip(-limit, limit) + limit * t * shrinkage


def _squeeze_derivatives(h: np.ndarray, limit: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The first and the second."""
    if limit is None:
        return np.ones((len(h), 1)), np.zeros((len(h), 1))
    t, shrinkage = _excess(h, limit)
    return shrinkage**3, -3 * t * shrinkage**5 / limit


def _excess(h: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """How many times the limit each input lies beyond it, and the factor by which that shrinks."""
    t = (h - h.clip(-limit, limit)).clip(-MAX_EXCESS * limit, MAX_EXCESS * limit) / limit
    return t, 1 / np.sqrt(1 + t * t)


def _roots(z: np.ndarray) -> np.ndarray:
    return np.sqrt(np.minimum(1 + np.einsum("nkr,nkr->nk", z, z), MAX_DISTANCE))
