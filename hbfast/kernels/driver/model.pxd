# A packed network as the driver sees it: addresses and sizes in bytes, whatever the float type.

from hbfast.kernels.contract cimport Kernels, Map, Shape, ceil_div, index, real, vec

cdef struct Model:
    Shape shape
    Kernels kernels
    Map inputs
    vec* blocks  # n_blocks blocks, then the affine part
    const real* affine
    const double* output_offset
    index n_units, n_blocks, n_slopes, lanes, itemsize
    index vector_bytes, block_bytes, affine_vectors
    index point_blocks  # how many one call of a point kernel takes
    bint decay_is_value
    # Skipping: a box per block, then one per group of blocks. NULL when every block is visited.
    double* boxes
    double reach


cdef inline double read_real(const Model* model, const void* data, index at) noexcept nogil:
    return (<const double*>data)[at] if model.itemsize == 8 else (<const float*>data)[at]


cdef inline void write_real(const Model* model, void* data, index at, double value) noexcept nogil:
    if model.itemsize == 8:
        (<double*>data)[at] = value
    else:
        (<float*>data)[at] = <float>value


cdef inline vec* vector_at(const Model* model, const void* vectors, index number) noexcept nogil:
    return <vec*>(<char*>vectors + number * model.vector_bytes)


cdef inline vec* block_at(const Model* model, const void* packed, index block) noexcept nogil:
    return <vec*>(<char*>packed + block * model.block_bytes)


cdef inline index vectors_in(const Model* model, index block) noexcept nogil:
    return model.shape.block_size if block < model.n_blocks else model.affine_vectors


cdef inline char* carve(char** cursor, index n_bytes) noexcept nogil:
    """The next `n_bytes` of some scratch memory, in whole cache lines."""
    cursor[0] += ceil_div(n_bytes, 64) * 64
    return cursor[0] - ceil_div(n_bytes, 64) * 64
