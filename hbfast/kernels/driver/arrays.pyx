"""From NumPy arrays to the pointers that kernels take."""

from libc.math cimport INFINITY

import numpy as np


class NonFiniteInput(ValueError):
    """A table holds NaN or infinity. The caller knows its name, and can say where."""


cdef char* address(array) except? NULL:
    return <char*><size_t>array.__array_interface__["data"][0]


cdef char* checked(array, dtype, index size) except? NULL:
    if array.dtype != dtype or array.size != size or not (array.flags.c_contiguous and array.flags.aligned):
        raise ValueError(f"Expected a contiguous array of {size} {np.dtype(dtype)} values.")
    return address(array)


cdef char* checked_vectors(array, dtype, index size) except? NULL:
    cdef char* data = checked(array, dtype, size)
    if <size_t>data % 64:
        raise ValueError("Expected an array aligned to 64 bytes.")
    return data


cdef const index* checked_order(order, index n_taken, index n_rows) except? NULL:
    if order is None:
        return NULL
    if n_taken and not 0 <= order.min() <= order.max() < n_rows:
        raise ValueError("Expected an order of the table's own rows.")
    return <index*>checked(order, np.int64, n_taken)


def is_table(array):
    """Whether kernels can read this array where it lies."""
    return array.dtype in (np.float32, np.float64) and array.flags.aligned


cdef int describe_table(array, index n_rows, index n_columns, Table* table) except -1:
    if not is_table(array) or array.shape != (n_rows, n_columns):
        raise ValueError(f"Expected a native float array of shape {(n_rows, n_columns)}.")
    table.data = address(array)
    table.row_stride, table.column_stride = array.strides
    table.is_double = array.itemsize == 8
    return 0


cdef int describe_map(column_map, index n_dims, Map* map) except -1:
    map.n_columns = len(column_map.offset)
    map.n_dims, map.limit = n_dims, INFINITY
    map.is_matrix = column_map.transform.ndim == 2
    if not map.is_matrix and map.n_columns != n_dims:
        raise ValueError(f"Expected a map of {n_dims} columns.")
    map.offset = <double*>checked(column_map.offset, np.float64, map.n_columns)
    map.transform = <double*>checked(column_map.transform, np.float64, n_dims * (map.n_columns if map.is_matrix else 1))
    map.origin = <double*>checked(column_map.origin, np.float64, n_dims)
    return 0
