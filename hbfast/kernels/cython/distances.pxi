# q = |W x + shift|^2 with shift = -W mu. Scaling before squaring keeps float32 accurate for narrow units.


cdef inline void diagonal_distances(
    index n_dims, const vec* scales, const vec* shifts, const real* x, index n_rows, vec* values
) noexcept nogil:
    cdef vec q[ROW_MULTIPLE]
    cdef vec z
    cdef index group, row, dim
    for group in range(n_rows // ROW_MULTIPLE):
        for row in range(ROW_MULTIPLE):
            z = scales[0] * splat(x[row]) + shifts[0]
            q[row] = z * z
        for dim in range(1, n_dims):
            for row in range(ROW_MULTIPLE):
                z = scales[dim] * splat(x[dim * TILE_ROWS + row]) + shifts[dim]
                q[row] += z * z
        for row in range(ROW_MULTIPLE):
            values[row] = q[row]
        x += ROW_MULTIPLE
        values += ROW_MULTIPLE


cdef inline void project(
    const vec* factors, const vec* shifts, index n_dense, bint triangular, index height, const real* x, vec* z
) noexcept nogil:
    """z[i][row] for `height` factor rows of `n_dense` columns, followed if `triangular` by a triangle."""
    cdef index i, row, dim
    cdef vec factor
    for i in range(height):
        for row in range(ROWS):
            z[i * ROWS + row] = shifts[i]
    for dim in range(n_dense):
        # In this order the sums, the factors and one x just fit in 16 registers.
        for row in range(ROWS):
            for i in range(height):
                factor = factors[i * n_dense + triangular * triangle(i) + dim]
                z[i * ROWS + row] += factor * splat(x[dim * TILE_ROWS + row])
    if triangular:
        for dim in range(height):
            for i in range(height):
                if dim <= i:
                    factor = factors[i * n_dense + triangle(i) + n_dense + dim]
                    for row in range(ROWS):
                        z[i * ROWS + row] += factor * splat(x[(n_dense + dim) * TILE_ROWS + row])


cdef inline void panel_distances(
    const vec* factors, const vec* shifts, index n_dense, bint triangular, index height,
    const real* x, index n_rows, vec* values,
) noexcept nogil:
    cdef vec z[MAX_PANEL * ROWS]
    cdef vec q
    cdef index group, i, row
    for group in range(n_rows // ROWS):
        project(factors, shifts, n_dense, triangular, height, x, z)
        for row in range(ROWS):
            q = z[row] * z[row]
            if n_dense:
                q += values[row]
            for i in range(1, height):
                q += z[i * ROWS + row] * z[i * ROWS + row]
            values[row] = q
        x += ROWS
        values += ROWS


cdef inline void projected_distances(
    const vec* factors, const vec* shifts, index n_dims, bint triangular, index n_projections,
    const real* x, index n_rows, vec* values,
) noexcept nogil:
    cdef index first, height, n_dense, turn
    cdef const vec* panel
    for turn in range(ceil_div(n_projections, PANEL)):
        first = turn * PANEL
        height = n_projections - first
        n_dense = first if triangular else n_dims
        panel = factors + (triangle(first) if triangular else first * n_dims)
        if height >= PANEL:
            panel_distances(panel, shifts + first, n_dense, triangular, PANEL, x, n_rows, values)
        elif height == 3:
            panel_distances(panel, shifts + first, n_dense, triangular, 3, x, n_rows, values)
        elif height == 2:
            panel_distances(panel, shifts + first, n_dense, triangular, 2, x, n_rows, values)
        else:
            panel_distances(panel, shifts + first, n_dense, triangular, 1, x, n_rows, values)


cdef void distances(const Shape* shape, const vec* block, const real* x, index n_rows, vec* values) noexcept nogil:
    cdef index n_dims = shape.n_dims
    cdef const vec* factors = block + n_dims
    cdef const vec* shifts = block + shape.shifts_start
    if shape.triangular:
        projected_distances(factors, shifts, n_dims, True, n_dims, x, n_rows, values)
    else:
        diagonal_distances(n_dims, factors, shifts, x, n_rows, values)
        projected_distances(factors + n_dims, shifts + n_dims, n_dims, False, shape.rank, x, n_rows, values)


cdef void keep_lowest(const vec* values, index block, index n_rows, vec* lowest, vec* winners) noexcept nogil:
    cdef index row
    if block == 0:
        for row in range(n_rows):
            lowest[row], winners[row] = values[row], splat(0)
        return
    for row in range(n_rows):
        winners[row] = if_less(values[row], lowest[row], splat(block), winners[row])
        lowest[row] = minimum(values[row], lowest[row])
