"""What SOAP keeps between steps, laid out as `soap.pxi` reads it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hbfast import tuning
from hbfast.kernels.layout import Layout, aligned_zeros

OUTPUT_STEP = 0.3  # beside the layers', since it disturbs the outputs directly


@dataclass
class MatrixMemory:
    """For the matrix that begins at `start` among the packed parameters of its `part`, with rows `stride` apart."""

    part: int
    start: int
    stride: int
    shape: tuple[int, int]
    has_shifts: bool  # as its first row
    scale: float
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


class SoapMemory:
    """For each group of each layer, and for a linear term above them. A linear layer has no shifts to train."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self.matrices = layout, list(_matrices(layout))
        for matrix in self.matrices:
            sides = dict(zip(("left", "right"), matrix.shape, strict=True))
            sides = {name: size for name, size in sides.items() if 1 < size <= tuning.MAX_SIDE}
            matrix.arrays = {name: self._zeros(*matrix.shape) for name in ("first", "second")}
            for side, size in sides.items():
                matrix.arrays |= {
                    f"{side} {name}": self._zeros(size, size) for name in ("covariance", "axes", "columns")
                }
                matrix.arrays[f"{side} axes"][:] = matrix.arrays[f"{side} columns"][:] = np.eye(size)

    def work(self, matrix: MatrixMemory) -> np.ndarray:
        """Three arrays, each with room for any of the matrix's own, or for its transpose."""
        padded = self._layout.layers.padded
        size = max(padded(len(array)) * padded(array.shape[1]) for array in matrix.arrays.values())
        return aligned_zeros(3 * size, self._layout.shape.dtype).reshape(3, size)

    def dump(self) -> dict[str, np.ndarray]:
        """Without the padding, which depends on the CPU."""
        return {name: array.copy() for name, array in self._named()}

    def load(self, dumped: dict[str, np.ndarray]) -> None:
        for name, array in self._named() if dumped else ():
            array[:] = dumped[name]

    def _named(self) -> Iterator[tuple[str, np.ndarray]]:
        for number, matrix in enumerate(self.matrices):
            yield from ((f"{name} {number}", array) for name, array in matrix.arrays.items())

    def _zeros(self, n_rows: int, n_columns: int) -> np.ndarray:
        """Each row begins a vector."""
        size = n_rows * self._layout.layers.padded(n_columns)
        return aligned_zeros(size, self._layout.shape.dtype).reshape(n_rows, -1)[:, :n_columns]


def _matrices(layout: Layout) -> Iterator[MatrixMemory]:
    def by_inputs(count: int) -> float:
        return min(1, math.sqrt(tuning.USUAL_INPUTS / count))

    if layout.layer_shapes and layout.has_linear:
        shape = 1 + layout.n_slopes, layout.shape.n_outputs
        yield MatrixMemory(layout.n_blocks, 0, shape[1], shape, True, OUTPUT_STEP * by_inputs(layout.n_slopes))
    for part, layer in enumerate(layout.layer_shapes, layout.n_blocks + 1):
        width, has_shifts = layout.layers.padded(layer.n_columns), layer.rank > 0
        for group in range(layer.n_groups):
            start, shape = (
                group * (1 + layer.n_inputs) + (not has_shifts),
                (has_shifts + layer.n_inputs, layer.n_columns),
            )
            yield MatrixMemory(part, start * width, width, shape, has_shifts, by_inputs(layer.n_inputs))
