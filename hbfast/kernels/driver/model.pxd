# A packed network as the driver sees it: addresses and sizes in bytes, whatever the float type.

from hbfast.kernels.contract cimport Kernels, Layer, Map, Shape, ceil_div, index, real, vec

cdef struct Model:
    Shape shape
    Kernels kernels
    Map inputs
    vec* blocks  # n_blocks blocks, then the affine part, then the layers' matrices
    const real* affine
    const double* output_offset
    index n_units, n_blocks, n_slopes, lanes, itemsize
    index vector_bytes, block_bytes, affine_vectors
    index point_blocks  # how many one call of a point kernel takes
    bint decay_is_value
    # Below the last layer, from the inputs up.
    const Layer* layers
    index n_layers
    real* transposed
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


cdef inline real* real_at(const Model* model, const void* reals, index number) noexcept nogil:
    return <real*>(<char*>reals + number * model.itemsize)


cdef inline index layer_part(const Model* model, index layer) noexcept nogil:
    """The parts of a packed array are its blocks, its affine part and its layers."""
    return model.n_blocks + 1 + layer


cdef inline vec* part_at(const Model* model, const void* packed, index part) noexcept nogil:
    if part <= model.n_blocks:
        return block_at(model, packed, part)
    return <vec*>real_at(model, packed, model.layers[part - layer_part(model, 0)].start)


cdef inline index vectors_in(const Model* model, index part) noexcept nogil:
    if part <= model.n_blocks:
        return model.shape.block_size if part < model.n_blocks else model.affine_vectors
    cdef const Layer* layer = model.layers + part - layer_part(model, 0)
    return layer.n_groups * (1 + layer.n_inputs) * layer.width // model.lanes


cdef inline char* carve(char** cursor, index n_bytes) noexcept nogil:
    """The next `n_bytes` of some scratch memory, in whole cache lines."""
    cursor[0] += ceil_div(n_bytes, 64) * 64
    return cursor[0] - ceil_div(n_bytes, 64) * 64
