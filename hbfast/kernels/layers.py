"""How the layers below the last are packed for the kernels, and where each keeps its part of a row."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from hbfast.kernels.contract import LAYER_FIELDS

CACHE_LINE = 64  # bytes
RECORD = np.dtype(list(LAYER_FIELDS.items()))


class LayerShape(NamedTuple):
    """The inputs and units are those of one group. A rank of 0 is a linear layer, which has one group."""

    n_groups: int
    n_inputs: int
    n_units: int
    rank: int
    limit: float | None = None  # beyond which its inputs are squeezed

    @property
    def n_columns(self) -> int:
        return self.n_units * max(self.rank, 1)

    @property
    def size(self) -> int:
        """Its parameters. A linear layer's shifts stay at zero."""
        return self.n_groups * (self.n_inputs + (self.rank > 0)) * self.n_columns


@dataclass(frozen=True)
class LayerLayout:
    """Their matrices follow each other in the packed array, from `start` on.

    A matrix has one row for each input. A sparse input would therefore read, and move, only the rows that it names.
    """

    shapes: tuple[LayerShape, ...]
    start: int
    lanes: int
    itemsize: int

    @property
    def end(self) -> int:
        return self._starts()[-1]

    @property
    def transposed_size(self) -> int:
        return self._transposed_starts()[-1]

    def padded(self, count: int) -> int:
        return -(-count // self.lanes) * self.lanes

    def matrices(self, packed: np.ndarray) -> list[np.ndarray]:
        """Views, each of shape (n_groups, 1 + n_inputs, n_columns)."""
        return [
            packed[start:end].reshape(shape.n_groups, 1 + shape.n_inputs, -1)[..., : shape.n_columns]
            for (start, end), shape in zip(pairwise(self._starts()), self.shapes, strict=True)
        ]

    def records(self) -> np.ndarray:
        """The contract's Layer for each.

        A row holds the inputs, each layer's z and values, two places for the gradient by a layer's values, which
        take turns, and one for that by its z. Each has room for a last vector that begins at its last number.
        """
        if not self.shapes:
            return np.empty(0, np.uint8)
        n_groups, n_inputs, n_units, rank = np.transpose([shape[:4] for shape in self.shapes])
        width = np.array([self.padded(shape.n_columns) for shape in self.shapes])
        if (n_groups * n_inputs)[1:].tolist() != (n_groups * n_units)[:-1].tolist() or (n_groups[rank == 0] > 1).any():
            raise ValueError("Expected layers that each take the values of the one before.")
        used = 0

        def place(count: int) -> int:
            nonlocal used
            used += (size := self.padded(count) + self.lanes)
            return used - size

        values_at, seen_at, z_at = [place(n_groups[0] * n_inputs[0])], [], []
        for shape, own_width in zip(self.shapes, width, strict=True):
            seen_at.append(place(shape.n_groups * shape.n_inputs) if shape.limit else values_at[-1])
            z_at.append(place(shape.n_groups * own_width))
            values_at.append(place(shape.n_groups * shape.n_units) if shape.rank else z_at[-1])
        n_values = np.r_[n_groups[0] * n_inputs[0], n_groups * n_units]
        by_values_at = np.resize([place(n_values[turn::2].max()) for turn in (0, 1)], len(n_values))
        by_z_at = place((width * (rank > 0)).max())
        line = CACHE_LINE // self.itemsize
        fields = {
            "n_groups": n_groups,
            "n_inputs": n_inputs,
            "n_units": n_units,
            "n_columns": [shape.n_columns for shape in self.shapes],
            "rank": rank,
            "limit": [shape.limit or 0 for shape in self.shapes],
            "width": width,
            "input_width": [self.padded(count) for count in n_inputs],
            "start": self._starts()[:-1],
            "transposed_start": self._transposed_starts()[:-1],
            "stride": (-(-used // line) | 1) * line,  # an odd number of lines spreads a column over the cache's sets
            "inputs_at": values_at[:-1],
            "seen_at": seen_at,
            "z_at": z_at,
            "values_at": values_at[1:],
            "by_inputs_at": by_values_at[:-1],
            "by_z_at": np.where(rank > 0, by_z_at, by_values_at[1:]),
            "by_values_at": by_values_at[1:],
        }
        records = np.zeros(len(self.shapes), RECORD)
        for name in LAYER_FIELDS:
            records[name] = fields[name]
        return records

    def _starts(self) -> list[int]:
        sizes = (shape.n_groups * (1 + shape.n_inputs) * self.padded(shape.n_columns) for shape in self.shapes)
        return list(accumulate(sizes, initial=self.start))

    def _transposed_starts(self) -> list[int]:
        sizes = (shape.n_groups * shape.n_columns * self.padded(shape.n_inputs) for shape in self.shapes)
        return list(accumulate(sizes, initial=0))
