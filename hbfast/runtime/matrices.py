"""Large matrices on many cores. Threads share out fixed panels, so any number of them gives the same bits."""

import ctypes
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from hbfast.runtime.parallel import Job, in_threads

PANEL = 384  # rows and columns in one job: enough for BLAS to near its peak
WHOLE = 3 * PANEL  # up to this size, one call factorises about as fast as two threads do by panels
ONE = ctypes.byref(ctypes.c_double(1))


def panels(size: int, most: int = PANEL) -> list[slice]:
    count = max(1, -(-size // most))
    return [slice(size * panel // count, size * (panel + 1) // count) for panel in range(count)]


def for_each(action: Callable[[Job], None], jobs: list[Job], n_threads: int) -> None:
    deque(map(action, jobs) if len(jobs) < 2 else in_threads(action, jobs, min(n_threads, len(jobs))), maxlen=0)


def gram(
    build: Callable[[Job], np.ndarray], jobs: Iterable[Job], size: int, n_threads: int, n_targets: int = 0
) -> np.ndarray:
    """The sum of A @ A.T over the A (size + n_targets, any) that the jobs build. No thread holds a result of its own.

    The targets' products with each other would grow as their square, so one last row has only their sums of squares.
    """
    total, spans = np.zeros((size + (n_targets > 0), size + n_targets)), panels(size)
    square = [(rows, columns) for below, rows in enumerate(spans) for columns in spans[: below + 1]]
    tiles = square + [(rows, slice(size, None)) for rows in spans if n_targets]

    def add(table: np.ndarray, tile: tuple[slice, slice]) -> None:
        total[tile] += table[tile[0]] @ table[tile[1]].T

    for table in in_threads(build, jobs, n_threads):
        for_each(partial(add, table), tiles, n_threads)
        total[size:, size:] += np.einsum("ij,ij->i", table[size:], table[size:])
    for rows, columns in square:
        total[columns, rows] = total[rows, columns].T
    return total


def jitters(ridge: float = 0.0) -> list[float]:
    """What to add in turn to the diagonal of a matrix of unit size, until float64 can solve with it. The first is
    nothing, and the others are not negligible beside the `ridge` that it has."""
    return [0.0, *(10.0**power for power in range(-16, 4) if 10.0**power > ridge / 10)]


class Cholesky:
    """L L^T = `matrix`, with L in place of its lower triangle. LinAlgError unless it is positive definite."""

    def __init__(self, matrix: np.ndarray, n_threads: int = 1) -> None:
        self.lower, self._n_threads = matrix, n_threads
        spans = panels(len(matrix), PANEL if len(matrix) > WHOLE else WHOLE)

        def subtract_earlier(columns: slice, rows: slice) -> None:
            matrix[rows, columns] -= matrix[rows, : columns.start] @ matrix[columns, : columns.start].T

        for step, columns in enumerate(spans):
            corner, below = matrix[columns, columns], [matrix[rows, columns] for rows in spans[step + 1 :]]
            for_each(partial(subtract_earlier, columns), spans[step:] if step else [], n_threads)
            _factorise(corner)
            for_each(partial(_divide, corner, (False,)), below, n_threads)

    def solve(self, right: np.ndarray) -> np.ndarray:
        return self._divided(right, (False, True))

    def half_solve(self, right: np.ndarray, transposed: bool = False) -> np.ndarray:
        """L^-1 right, or L^-T right."""
        return self._divided(right, (transposed,))

    def _divided(self, right: np.ndarray, ways: tuple[bool, ...]) -> np.ndarray:
        rows = np.array(right.T, np.float64, order="C")
        parts = [rows[span] for span in panels(len(rows), PANEL // 3)]
        for_each(partial(_divide, self.lower, ways), parts, self._n_threads if len(self.lower) > PANEL else 1)
        return rows.T


def _factorise(square: np.ndarray) -> None:
    failure = ctypes.c_int()
    _routine(cython_lapack, "dpotrf", 5)(b"U", _number(len(square)), *_by_columns(square), ctypes.byref(failure))
    if failure.value or not np.isfinite(square.diagonal()).all():
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def _divide(lower: np.ndarray, ways: tuple[bool, ...], rows: np.ndarray) -> None:
    """Multiply each of `rows` by L^-1, or for a way that is true by L^-T, for each of the `ways` in turn."""
    arguments = _number(len(lower)), _number(len(rows)), ONE, *_by_columns(lower), *_by_columns(rows)
    for transposed in ways:
        _routine(cython_blas, "dtrsm", 11)(b"L", b"U", b"N" if transposed else b"T", b"N", *arguments)


def _by_columns(window: np.ndarray) -> tuple[int, Any]:
    """The address and stride by which Fortran sees the transpose, in place. A lower triangle is then an upper."""
    if window.dtype != np.float64 or (window.strides[1] != 8 and window.shape[1] > 1 and len(window)):
        raise ValueError("Expected rows of float64 without gaps.")
    return window.ctypes.data, _number(max(window.strides[0] // 8, window.shape[1]))


def _number(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(value))


@cache
def _routine(library: ModuleType, name: str, n_arguments: int) -> Callable[..., None]:
    """By its C address, since SciPy's Python wrappers copy a window on an array, and hold the GIL."""
    capsule, api = library.__pyx_capi__[name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", api))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(pointer(capsule, signature))
