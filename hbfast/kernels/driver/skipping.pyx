"""Skipping blocks that cannot matter to a tile.

A block's box holds every point where one of its units has q <= reach, so a tile whose box misses it has
q > reach for all its rows and all those units.
"""

from libc.math cimport INFINITY

from hbfast.kernels.contract cimport MAX_SPATIAL_DIMS, TILE_ROWS, ceil_div
from hbfast.kernels.driver.model cimport block_at, read_real


cdef inline double* box_at(const Model* model, index number) noexcept nogil:
    return model.boxes + number * 2 * model.shape.n_dims


cdef void bound_group(const Model* model, index group) noexcept nogil:
    cdef double* outer = box_at(model, model.n_blocks + group)
    cdef double* box
    cdef index block, dim
    for dim in range(model.shape.n_dims):
        outer[2 * dim], outer[2 * dim + 1] = INFINITY, -INFINITY
    for block in range(group * GROUP_BLOCKS, min((group + 1) * GROUP_BLOCKS, model.n_blocks)):
        box = box_at(model, block)
        model.kernels.extent(&model.shape, block_at(model, model.blocks, block), model.reach, box)
        for dim in range(model.shape.n_dims):
            outer[2 * dim] = min(outer[2 * dim], box[2 * dim])
            outer[2 * dim + 1] = max(outer[2 * dim + 1], box[2 * dim + 1])


cdef inline bint overlap(const double* a, const double* b, index n_dims) noexcept nogil:
    cdef bint apart = False
    cdef index dim
    for dim in range(n_dims):
        apart |= (a[2 * dim] > b[2 * dim + 1]) | (b[2 * dim] > a[2 * dim + 1])
    return not apart


cdef index list_blocks(const Model* model, const real* x, index* listed) noexcept nogil:
    """List the blocks that matter to the tile `x`, and count them."""
    cdef double tile[2 * MAX_SPATIAL_DIMS]
    cdef double value, low, high
    cdef index n_dims = model.shape.n_dims, n_listed = 0, dim, row, group, block
    if model.boxes == NULL:
        for block in range(model.n_blocks):
            listed[block] = block
        return model.n_blocks
    for dim in range(n_dims):
        low, high = INFINITY, -INFINITY
        for row in range(TILE_ROWS):
            value = read_real(model, x, dim * TILE_ROWS + row)
            low, high = min(low, value), max(high, value)
        tile[2 * dim], tile[2 * dim + 1] = low, high
    for group in range(ceil_div(model.n_blocks, GROUP_BLOCKS)):
        if overlap(tile, box_at(model, model.n_blocks + group), n_dims):
            for block in range(group * GROUP_BLOCKS, min((group + 1) * GROUP_BLOCKS, model.n_blocks)):
                listed[n_listed] = block
                n_listed += overlap(tile, box_at(model, block), n_dims)
    return n_listed
