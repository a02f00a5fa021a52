"""How parameters are packed for the kernels, and the small records that travel with them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hbfast.kernels import isa
from hbfast.kernels.bases import Basis, Traits, traits_of
from hbfast.kernels.layers import LayerLayout, LayerShape


class ColumnMap(NamedTuple):
    """(x - offset) @ transform - origin, where a one-dimensional transform is a diagonal."""

    offset: np.ndarray
    transform: np.ndarray
    origin: np.ndarray

    @classmethod
    def of(cls, offset: np.ndarray, transform: np.ndarray) -> "ColumnMap":
        return cls(np.ascontiguousarray(offset), np.ascontiguousarray(transform), np.zeros(transform.shape[-1]))

    @classmethod
    def identity(cls, n_columns: int) -> "ColumnMap":
        return cls.of(np.zeros(n_columns), np.ones(n_columns))

    def apply(self, X: np.ndarray) -> np.ndarray:
        centred = X - self.offset
        return (centred @ self.transform if self.transform.ndim == 2 else centred * self.transform) - self.origin


def aligned_zeros(size: int, dtype: DTypeLike) -> np.ndarray:
    n_bytes = size * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 64, np.uint8)
    start = -memory.__array_interface__["data"][0] % 64
    return memory[start : start + n_bytes].view(dtype)


@dataclass(frozen=True)
class Shape:
    """All that a kernel is specialised to. Factors are a lower triangle, or a diagonal and `rank` rows."""

    n_dims: int
    n_outputs: int
    triangular: bool
    rank: int
    basis: str | Basis
    dtype: str
    isa: str = field(default_factory=lambda: isa.ACTIVE)

    @property
    def vector_bytes(self) -> int:
        return isa.VECTOR_BYTES[self.isa]

    @cached_property
    def lanes(self) -> int:
        return self.vector_bytes // np.dtype(self.dtype).itemsize

    @cached_property
    def n_factors(self) -> int:
        return self.n_dims * (self.n_dims + 1) // 2 if self.triangular else self.n_dims * (1 + self.rank)

    @cached_property
    def weights_start(self) -> int:
        return self.n_dims + self.n_factors

    @cached_property
    def shifts_start(self) -> int:
        """Also the number of parameters in a unit: its centre, factors and weights."""
        return self.weights_start + self.n_outputs

    @cached_property
    def block_size(self) -> int:
        return self.shifts_start + self.n_dims + self.rank

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.basis)

    @property
    def basis_code(self) -> int:
        return self.traits.code

    def cython_build(self) -> ModuleType:
        return isa.variant("hbfast.kernels.cython", "kernels", self.isa, self.dtype)


@dataclass(frozen=True)
class Layout:
    """One flat array: blocks of [parameter][lane], the affine part [1 + n_dims][output], then any layers.

    Above layers there may be no units at all, and the outputs are then a linear function of the top one.
    """

    shape: Shape
    n_units: int
    has_linear: bool
    layer_shapes: tuple[LayerShape, ...] = ()

    def __post_init__(self) -> None:
        if any(top.n_groups * top.n_units != self.shape.n_dims for top in self.layer_shapes[-1:]):
            raise ValueError("Expected a top layer with one value for each dimension.")

    @property
    def n_inputs(self) -> int:
        return next((first.n_groups * first.n_inputs for first in self.layer_shapes), self.shape.n_dims)

    @cached_property
    def n_blocks(self) -> int:
        return math.ceil(self.n_units / self.shape.lanes)

    @property
    def n_slopes(self) -> int:
        return self.shape.n_dims * self.has_linear

    @cached_property
    def affine_size(self) -> int:
        return (1 + self.n_slopes) * self.shape.n_outputs

    @property
    def affine_vectors(self) -> int:
        return math.ceil(self.affine_size / self.shape.lanes)

    @cached_property
    def affine_start(self) -> int:
        return self.n_blocks * self.shape.block_size * self.shape.lanes

    @cached_property
    def layers(self) -> LayerLayout:
        start = self.affine_start + self.affine_vectors * self.shape.lanes
        return LayerLayout(self.layer_shapes, start, self.shape.lanes, np.dtype(self.shape.dtype).itemsize)

    @cached_property
    def size(self) -> int:
        return self.layers.end

    def to_blocks(self, units: np.ndarray) -> np.ndarray:
        """(unit, column) as (block, column, lane), with zeros in the spare lanes."""
        padded = np.zeros((self.n_blocks * self.shape.lanes, units.shape[1]))
        padded[: self.n_units] = units
        return padded.reshape(self.n_blocks, self.shape.lanes, units.shape[1]).transpose(0, 2, 1)

    def pack_parameters(self, units: np.ndarray, affine: np.ndarray, matrices: Sequence[np.ndarray] = ()) -> np.ndarray:
        """`units` has a row for each. Spare lanes are weightless copies of the last unit, so they widen no box."""
        packed = aligned_zeros(self.size, self.shape.dtype)
        self._blocks(packed)[:] = self.to_blocks(units)
        packed[self.affine_start :][: self.affine_size] = affine.ravel()
        for own, given in zip(self.layers.matrices(packed), matrices, strict=True):
            own[:] = given
        n_live = self.n_units - (self.n_blocks - 1) * self.shape.lanes
        geometry = self._blocks(packed)[-1:, : self.shape.weights_start]
        geometry[..., n_live:] = geometry[..., n_live - 1, None]
        return packed

    def unpack(self, packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units = self._blocks(packed).transpose(0, 2, 1).reshape(-1, self.shape.shifts_start)
        affine = packed[self.affine_start :][: self.affine_size].reshape(-1, self.shape.n_outputs)
        return units[: self.n_units].astype(np.float64), affine.astype(np.float64)

    def _blocks(self, packed: np.ndarray) -> np.ndarray:
        blocks = packed[: self.affine_start].reshape(self.n_blocks, self.shape.block_size, self.shape.lanes)
        return blocks[:, : self.shape.shifts_start]
