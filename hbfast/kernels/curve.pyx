"""Positions along a Hilbert curve, so that points close in order are close in space."""

from cython cimport floating
from libc.stdint cimport uint16_t, uint64_t

from hbfast.kernels.contract cimport MAX_SPATIAL_DIMS, ceil_div, index

import numpy as np

cdef enum:
    BATCH = 256  # points whose keys are worked out together, a loop that the compiler vectorises


cdef void untwist(uint16_t* cells, index n_dims, int n_bits) noexcept nogil:
    """Turn cells [dimension][BATCH] into the key's bits, dealt across dimensions (Skilling 2004)."""
    cdef uint16_t twist[BATCH]
    cdef uint16_t below, is_set, swap
    cdef uint16_t* axis
    cdef index dim, i
    cdef int bit
    for bit in range(n_bits - 1, 0, -1):
        below = (1 << bit) - 1
        for i in range(BATCH):
            cells[i] ^= below & -((cells[i] >> bit) & 1)
        for dim in range(1, n_dims):
            axis = cells + dim * BATCH
            for i in range(BATCH):
                is_set = -((axis[i] >> bit) & 1)
                swap = (cells[i] ^ axis[i]) & below & ~is_set
                cells[i] ^= (below & is_set) | swap
                axis[i] ^= swap
    for i in range(BATCH, n_dims * BATCH):
        cells[i] ^= cells[i - BATCH]
    for i in range(BATCH):
        swap = cells[(n_dims - 1) * BATCH + i] >> 1
        swap ^= swap >> 1
        swap ^= swap >> 2
        swap ^= swap >> 4
        twist[i] = swap ^ (swap >> 8)
    for dim in range(n_dims):
        for i in range(BATCH):
            cells[dim * BATCH + i] ^= twist[i]


def hilbert_order(
    const floating[:, :] table, const double[:] offset, const double[:, :] transform, const double[:] origin
):
    """Sort up to 2^32 rows by where (row - offset) @ transform - origin lies on a curve through the unit cube."""
    cdef index n_points = table.shape[0], n_columns = table.shape[1], n_dims = origin.shape[0], turn
    cdef index start, count, dim, column, i
    if not 0 < n_dims <= MAX_SPATIAL_DIMS:
        raise ValueError(f"Expected at most {MAX_SPATIAL_DIMS} dimensions.")
    if (offset.shape[0], transform.shape[0], transform.shape[1]) != (n_columns, n_columns, n_dims):
        raise ValueError("Expected a map of the table's columns.")
    cdef int n_bits = min(12, 32 // n_dims), bit
    cdef double last = (1 << n_bits) - 1, cell
    cdef uint16_t cells[MAX_SPATIAL_DIMS * BATCH]
    cdef uint64_t key
    # spread[v] has bit b of v at position b * n_dims.
    cdef const uint64_t[::1] spread = sum(
        [(np.arange(1 << n_bits, dtype=np.uint64) >> bit & 1) << int(bit * n_dims) for bit in range(n_bits)]
    )
    order = np.empty(n_points, np.uint64)
    cdef uint64_t[::1] keyed = order
    with nogil:
        for turn in range(ceil_div(n_points, BATCH)):
            start = turn * BATCH
            count = min(BATCH, n_points - start)
            for dim in range(n_dims):
                for i in range(BATCH):
                    cell = -origin[dim]
                    for column in range(n_columns):
                        cell += (table[start + min(i, count - 1), column] - offset[column]) * transform[column, dim]
                    cells[dim * BATCH + i] = <uint16_t>(last * min(cell, 1.0) if cell > 0 else 0)
            untwist(cells, n_dims, n_bits)
            for i in range(count):
                key = 0
                for dim in range(n_dims):
                    key = key << 1 | spread[cells[dim * BATCH + i]]
                keyed[start + i] = key << 32 | <uint64_t>(start + i)
    # With its number in the low half, each key is distinct and a plain sort is a stable argsort.
    order.sort()
    order &= np.uint64(0xFFFFFFFF)
    return order.view(np.int64)
