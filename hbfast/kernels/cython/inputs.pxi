# dH/dx = -2 sum over units of g W^T (W x + shift), with g = -dH/dq.
#
# A few rows go through all the blocks together, so that their sums stay in the first-level cache and the lanes are
# added just once.


cdef inline void diagonal_pulls(
    index n_dims, const vec* scales, const vec* shifts, const real* x, const vec* g, vec* sums
) noexcept nogil:
    cdef vec square, offset
    cdef index dim, row
    for dim in range(n_dims):
        square, offset = scales[dim] * scales[dim], scales[dim] * shifts[dim]
        for row in range(ROWS):
            sums[dim * ROWS + row] += g[row] * (square * splat(x[dim * TILE_ROWS + row]) + offset)


cdef inline void panel_pulls(
    const vec* factors, const vec* shifts, index n_dense, bint triangular, index height,
    const real* x, const vec* g, vec* sums,
) noexcept nogil:
    cdef vec z[MAX_PANEL * ROWS]
    cdef vec sum
    cdef index i, row, dim
    project(factors, shifts, n_dense, triangular, height, x, z)
    for row in range(ROWS):
        for i in range(height):
            z[i * ROWS + row] *= g[row]
    for dim in range(n_dense):
        for row in range(ROWS):
            sum = sums[dim * ROWS + row]
            for i in range(height):
                sum += factors[i * n_dense + triangular * triangle(i) + dim] * z[i * ROWS + row]
            sums[dim * ROWS + row] = sum
    if triangular:
        for dim in range(height):
            for row in range(ROWS):
                sum = sums[(n_dense + dim) * ROWS + row]
                for i in range(height):
                    if dim <= i:
                        sum += factors[i * n_dense + triangle(i) + n_dense + dim] * z[i * ROWS + row]
                sums[(n_dense + dim) * ROWS + row] = sum


cdef inline void projected_pulls(
    const vec* factors, const vec* shifts, index n_dims, bint triangular, index n_projections,
    const real* x, const vec* g, vec* sums,
) noexcept nogil:
    cdef index first, height, n_dense, turn
    cdef const vec* panel
    for turn in range(ceil_div(n_projections, PANEL)):
        first = turn * PANEL
        height = n_projections - first
        n_dense = first if triangular else n_dims
        panel = factors + (triangle(first) if triangular else first * n_dims)
        if height >= PANEL:
            panel_pulls(panel, shifts + first, n_dense, triangular, PANEL, x, g, sums)
        elif height == 3:
            panel_pulls(panel, shifts + first, n_dense, triangular, 3, x, g, sums)
        elif height == 2:
            panel_pulls(panel, shifts + first, n_dense, triangular, 2, x, g, sums)
        else:
            panel_pulls(panel, shifts + first, n_dense, triangular, 1, x, g, sums)


cdef inline void block_pulls(
    const Shape* shape, const vec* block, const real* x, const vec* decays, const real* errors, vec* sums
) noexcept nogil:
    cdef index n_dims = shape.n_dims, output, row
    cdef const vec* factors = block + n_dims
    cdef const vec* shifts = block + shape.shifts_start
    cdef vec g[ROWS]
    for row in range(ROWS):
        g[row] = block[shape.weights_start] * splat(errors[row])
    for output in range(1, shape.n_outputs):
        for row in range(ROWS):
            g[row] += block[shape.weights_start + output] * splat(errors[output * TILE_ROWS + row])
    for row in range(ROWS):
        g[row] *= decays[row]
    if shape.triangular:
        projected_pulls(factors, shifts, n_dims, True, n_dims, x, g, sums)
    else:
        diagonal_pulls(n_dims, factors, shifts, x, g, sums)
        projected_pulls(factors + n_dims, shifts + n_dims, n_dims, False, shape.rank, x, g, sums)


cdef void input_gradient(
    const Shape* shape, const vec* blocks, const index* listed, index n_listed, const real* x,
    const vec* decays, const real* errors, index n_rows, real* by_x, vec* sums,
) noexcept nogil:
    cdef Shape own = shape[0]  # which the stores to `sums` cannot be taken to change
    cdef index group, start, slot, dim, row
    for group in range(n_rows // ROWS):
        start = group * ROWS
        for dim in range(own.n_dims * ROWS):
            sums[dim] = splat(0)
        for slot in range(n_listed):
            block_pulls(
                &own, blocks + listed[slot] * own.block_size, x + start, decays + slot * VALUES_STRIDE + start,
                errors + start, sums,
            )
        for dim in range(own.n_dims):
            for row in range(ROWS):
                by_x[dim * TILE_ROWS + start + row] -= 2 * total(sums[dim * ROWS + row])
