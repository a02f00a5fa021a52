"""Rows of floats in a temporary file. It has no name, so that even a kill leaves nothing behind."""

import math
import tempfile
import weakref
from copy import copy
from typing import Any

import numpy as np

from hbfast.network.inputs import CHUNK_BYTES


class DiskArray:
    """Only what is being read is mapped, so unlike a memory map it never counts towards the process's memory."""

    dtype = np.dtype(np.float64)

    def __init__(self, *row_shape: int) -> None:
        self.shape = (0, *row_shape)
        self._file = tempfile.TemporaryFile(prefix="hbfast-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def append(self, rows: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(rows, self.dtype).reshape(-1).data)
        self._file.flush()
        self.shape = (len(self) + len(rows), *self.shape[1:])

    def reshape(self, *shape: int) -> "DiskArray":
        other: Any = copy(self)
        other.shape, other.base = shape, self
        return other

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Those with these ascending numbers."""
        if isinstance(rows, slice):
            start, stop, step = rows.indices(len(self))
            if step == 1:
                return np.array(self._mapped(start, stop))
            rows = np.arange(start, stop, step)
        pieces = np.split(rows, np.flatnonzero(np.diff(rows * self._row_bytes // CHUNK_BYTES)) + 1)
        found = [self._mapped(some[0], some[-1] + 1)[some - some[0]] for some in pieces if len(some)]
        return np.concatenate([self._mapped(0, 0), *found])

    @property
    def _row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])

    def _mapped(self, start: int, stop: int) -> np.ndarray:
        shape = (max(int(stop - start), 0), *self.shape[1:])
        return (
            np.memmap(self._file, self.dtype, "r", int(start) * self._row_bytes, shape) if shape[0] else np.empty(shape)
        )
