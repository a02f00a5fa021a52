# dH/dx = -2 sum over units of g W^T (W x + shift), with g = -dH/dq.
#
# A few rows go through several blocks together, so that their sums stay in registers and the lanes are added just once.

cdef enum:
    PULL_BLOCKS = 8

cdef struct Pulls:  # of ROWS rows
    index n_blocks
    const vec* factors[PULL_BLOCKS]
    const vec* shifts[PULL_BLOCKS]
    vec g[PULL_BLOCKS * ROWS]


cdef inline void gather_block(
    const Shape* shape, const vec* block, const vec* decays, const real* errors, index slot, Pulls* pulls
) noexcept nogil:
    cdef vec sums[ROWS]
    cdef index output, row
    for row in range(ROWS):
        sums[row] = splat(0)
    for output in range(shape.n_outputs):
        for row in range(ROWS):
            sums[row] += block[shape.weights_start + output] * splat(errors[output * TILE_ROWS + row])
    for row in range(ROWS):
        pulls.g[slot * ROWS + row] = sums[row] * decays[row]
    pulls.factors[slot], pulls.shifts[slot] = block + shape.n_dims, block + shape.shifts_start


cdef inline void diagonal_pulls(const Pulls* pulls, index n_dims, const real* x, vec* sums) noexcept nogil:
    cdef vec slopes[ROWS]
    cdef vec levels[ROWS]
    cdef vec scale, square, offset
    cdef index dim, slot, row
    for dim in range(n_dims):
        for row in range(ROWS):
            slopes[row], levels[row] = splat(0), sums[dim * ROWS + row]
        for slot in range(pulls.n_blocks):
            scale = pulls.factors[slot][dim]
            square, offset = scale * scale, scale * pulls.shifts[slot][dim]
            for row in range(ROWS):
                slopes[row] += pulls.g[slot * ROWS + row] * square
                levels[row] += pulls.g[slot * ROWS + row] * offset
        for row in range(ROWS):
            sums[dim * ROWS + row] = slopes[row] * splat(x[dim * TILE_ROWS + row]) + levels[row]


cdef inline void add_columns(
    const Pulls* pulls, index start, index n_dense, bint triangular, index height, index width, bint is_corner,
    const vec* weighted, vec* sums,
) noexcept nogil:
    """sums += W^T weighted, for `width` columns of the `height` factor rows that begin at `start`.

    The corner of a triangle has nothing above its diagonal.
    """
    cdef vec totals[MAX_PANEL * ROWS]
    cdef const vec* factors
    cdef index slot, i, column, row
    for i in range(width * ROWS):
        totals[i] = sums[i]
    for slot in range(pulls.n_blocks):
        for i in range(height):
            factors = pulls.factors[slot] + start + i * n_dense + triangular * triangle(i)
            for row in range(ROWS):
                for column in range(width):
                    if column <= i or not is_corner:
                        totals[column * ROWS + row] += factors[column] * weighted[(slot * height + i) * ROWS + row]
    for i in range(width * ROWS):
        sums[i] = totals[i]


cdef inline void panel_pulls(
    const Pulls* pulls, index start, index first_shift, index n_dense, bint triangular, index height,
    const real* x, vec* sums,
) noexcept nogil:
    cdef vec weighted[PULL_BLOCKS * MAX_PANEL * ROWS]  # g z
    cdef vec z[MAX_PANEL * ROWS]
    cdef index slot, i, row, dim, turn, n_whole = n_dense // PANEL
    for slot in range(pulls.n_blocks):
        project(pulls.factors[slot] + start, pulls.shifts[slot] + first_shift, n_dense, triangular, height, x, z)
        for i in range(height):
            for row in range(ROWS):
                weighted[(slot * height + i) * ROWS + row] = pulls.g[slot * ROWS + row] * z[i * ROWS + row]
    for turn in range(n_whole):
        dim = turn * PANEL
        add_columns(pulls, start + dim, n_dense, triangular, height, PANEL, False, weighted, sums + dim * ROWS)
    if triangular:
        add_columns(pulls, start + n_dense, n_dense, True, height, height, True, weighted, sums + n_dense * ROWS)
    else:
        for dim in range(n_whole * PANEL, n_dense):
            add_columns(pulls, start + dim, n_dense, False, height, 1, False, weighted, sums + dim * ROWS)


cdef inline void projected_pulls(
    const Pulls* pulls, index n_dims, bint triangular, index n_projections, const real* x, vec* sums
) noexcept nogil:
    """Of a triangle's rows, or of the low-rank rows that follow a diagonal."""
    cdef index first, height, n_dense, start, first_shift, turn
    for turn in range(ceil_div(n_projections, PANEL)):
        first = turn * PANEL
        height = n_projections - first
        n_dense = first if triangular else n_dims
        start = triangle(first) if triangular else (1 + first) * n_dims
        first_shift = first if triangular else n_dims + first
        if height >= PANEL:
            panel_pulls(pulls, start, first_shift, n_dense, triangular, PANEL, x, sums)
        elif height == 3:
            panel_pulls(pulls, start, first_shift, n_dense, triangular, 3, x, sums)
        elif height == 2:
            panel_pulls(pulls, start, first_shift, n_dense, triangular, 2, x, sums)
        else:
            panel_pulls(pulls, start, first_shift, n_dense, triangular, 1, x, sums)


cdef void input_gradient(
    const Shape* shape, const vec* blocks, const index* listed, index n_listed, const real* x,
    const vec* decays, const real* errors, index n_rows, real* by_x, vec* sums,
) noexcept nogil:
    cdef Pulls pulls
    cdef index n_dims = shape.n_dims, group, start, turn, first, slot, dim, row
    for group in range(n_rows // ROWS):
        start = group * ROWS
        for dim in range(n_dims * ROWS):
            sums[dim] = splat(0)
        for turn in range(ceil_div(n_listed, PULL_BLOCKS)):
            first = turn * PULL_BLOCKS
            pulls.n_blocks = min(<index>PULL_BLOCKS, n_listed - first)
            for slot in range(pulls.n_blocks):
                gather_block(
                    shape, blocks + listed[first + slot] * shape.block_size,
                    decays + (first + slot) * VALUES_STRIDE + start, errors + start, slot, &pulls,
                )
            if shape.triangular:
                projected_pulls(&pulls, n_dims, True, n_dims, x + start, sums)
            else:
                diagonal_pulls(&pulls, n_dims, x + start, sums)
                projected_pulls(&pulls, n_dims, False, shape.rank, x + start, sums)
        for dim in range(n_dims):
            for row in range(ROWS):
                by_x[dim * TILE_ROWS + start + row] -= 2 * total(sums[dim * ROWS + row])
