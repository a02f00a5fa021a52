# Sums over a tile's rows from which `gradient` makes dH/d(parameter). Here g = -dH/dq, d = x - mu.


cdef inline void weight_moments(
    const vec* weights, index height, bint is_first, const vec* values, const vec* decays,
    const real* errors, index n_rows, vec* moments, vec* g,
) noexcept nogil:
    """dH/da for `height` outputs, and their share of g."""
    cdef vec a[MAX_PANEL]
    cdef vec sums[MAX_PANEL]
    cdef vec error, pull, value
    # Few outputs take several rows at a time, so that no sum waits for its own last addition.
    cdef index n_chains = MAX_PANEL // height
    cdef index group, chain, row, i
    for i in range(height):
        a[i] = weights[i]
    for i in range(MAX_PANEL):
        sums[i] = splat(0)
    for group in range(n_rows // n_chains):
        for chain in range(n_chains):
            row = group * n_chains + chain
            value = values[row]
            for i in range(height):
                error = splat(errors[i * TILE_ROWS + row])
                sums[chain * height + i] += value * error
                pull = a[i] * error if i == 0 else pull + a[i] * error
            g[row] = decays[row] * pull if is_first else g[row] + decays[row] * pull
    for chain in range(n_chains):
        for i in range(height):
            moments[i] += sums[chain * height + i]


cdef inline void diagonal_moments(
    const vec* centers, index height, const real* x, const vec* g, index n_rows, vec* firsts, vec* seconds
) noexcept nogil:
    cdef vec first[MAX_PANEL]
    cdef vec second[MAX_PANEL]
    cdef vec delta, weighted
    cdef index row, i
    for i in range(height):
        first[i] = second[i] = splat(0)
    for row in range(n_rows):
        for i in range(height):
            delta = splat(x[i * TILE_ROWS + row]) - centers[i]
            weighted = g[row] * delta
            first[i] += weighted
            second[i] += weighted * delta
    for i in range(height):
        firsts[i] += first[i]
        seconds[i] += second[i]


cdef inline void cross_panel(
    const vec* weighted, const vec* totals, index height, const vec* centers, index width,
    const real* x, index n_rows, vec* moments, index n_dense, bint triangular,
) noexcept nogil:
    """moments[i][j] += sum of weighted[i] * d[j], centred once per tile instead of once per row."""
    cdef vec sums[MAX_PANEL * ROWS]
    cdef index row, i, j
    for i in range(height * width):
        sums[i] = splat(0)
    for row in range(n_rows):
        for j in range(width):
            for i in range(height):
                sums[i * width + j] += weighted[row * height + i] * splat(x[j * TILE_ROWS + row])
    for i in range(height):
        for j in range(width):
            moments[i * n_dense + triangular * triangle(i) + j] += sums[i * width + j] - totals[i] * centers[j]


cdef inline void cross_moments(
    const vec* weighted, const vec* totals, index height, const vec* centers,
    const real* x, index n_rows, vec* moments, index n_dense, bint triangular,
) noexcept nogil:
    cdef index dim, width, turn
    cdef const real* columns
    for turn in range(ceil_div(n_dense, ROWS)):
        dim = turn * ROWS
        width = n_dense - dim
        columns = x + dim * TILE_ROWS
        if width >= ROWS:
            cross_panel(
                weighted, totals, height, centers + dim, ROWS, columns, n_rows, moments + dim, n_dense, triangular
            )
        elif width == 3:
            cross_panel(weighted, totals, height, centers + dim, 3, columns, n_rows, moments + dim, n_dense, triangular)
        elif width == 2:
            cross_panel(weighted, totals, height, centers + dim, 2, columns, n_rows, moments + dim, n_dense, triangular)
        else:
            cross_panel(weighted, totals, height, centers + dim, 1, columns, n_rows, moments + dim, n_dense, triangular)


cdef inline void triangular_moments(
    const vec* centers, index first, index height, const real* x, const vec* g, index n_rows,
    vec* firsts, vec* seconds, vec* weighted,
) noexcept nogil:
    """Rows `first` to `first + height` of the lower triangle of sum g d d^T."""
    cdef vec center[MAX_PANEL]
    cdef vec delta[MAX_PANEL]
    cdef vec totals[MAX_PANEL]
    cdef vec sums[MAX_PANEL * MAX_PANEL]
    cdef vec pull
    cdef index row, i, j
    for i in range(height):
        center[i] = centers[first + i]
        totals[i] = splat(0)
    for i in range(height * height):
        sums[i] = splat(0)
    for row in range(n_rows):
        for i in range(height):
            delta[i] = splat(x[(first + i) * TILE_ROWS + row]) - center[i]
        for i in range(height):
            pull = g[row] * delta[i]
            weighted[row * height + i] = pull
            totals[i] += pull
            for j in range(height):
                if j <= i:
                    sums[i * height + j] += pull * delta[j]
    for i in range(height):
        firsts[first + i] += totals[i]
        for j in range(height):
            if j <= i:
                seconds[triangle(first + i) + first + j] += sums[i * height + j]
    cross_moments(weighted, totals, height, centers, x, n_rows, seconds + triangle(first), first, True)


cdef inline void projected_moments(
    const vec* centers, const vec* factors, const vec* shifts, index n_dims, index height,
    const real* x, const vec* g, index n_rows, vec* moments, vec* weighted,
) noexcept nogil:
    """Sum g (U d) d^T for `height` low-rank rows U."""
    cdef vec z[MAX_PANEL * ROWS]
    cdef vec totals[MAX_PANEL]
    cdef vec pull
    cdef index start, row, i, turn
    for i in range(height):
        totals[i] = splat(0)
    for turn in range(ceil_div(n_rows, ROWS)):
        start = turn * ROWS
        project(factors, shifts, n_dims, False, height, x + start, z)
        for row in range(ROWS):
            for i in range(height):
                pull = g[start + row] * z[i * ROWS + row]
                weighted[(start + row) * height + i] = pull
                totals[i] += pull
    cross_moments(weighted, totals, height, centers, x, n_rows, moments, n_dims, False)


cdef enum Stage:
    WEIGHTS, DIAGONAL, TRIANGLE, PROJECTIONS


cdef struct Backward:
    const Shape* shape
    const vec* block
    const real* x
    const vec* values
    const vec* decays
    const real* errors
    index n_rows
    vec* moments
    vec* work


cdef inline void backward_panel(Stage stage, const Backward* b, index first, index height) noexcept nogil:
    cdef index n_dims = b.shape.n_dims, at
    cdef vec* g = b.work
    cdef vec* weighted = b.work + TILE_ROWS
    if stage == WEIGHTS:
        at = b.shape.weights_start + first
        weight_moments(
            b.block + at, height, first == 0, b.values, b.decays, b.errors + first * TILE_ROWS, b.n_rows,
            b.moments + at, g,
        )
    elif stage == DIAGONAL:
        diagonal_moments(
            b.block + first, height, b.x + first * TILE_ROWS, g, b.n_rows,
            b.moments + first, b.moments + n_dims + first,
        )
    elif stage == TRIANGLE:
        triangular_moments(b.block, first, height, b.x, g, b.n_rows, b.moments, b.moments + n_dims, weighted)
    else:
        at = (2 + first) * n_dims
        projected_moments(
            b.block, b.block + at, b.block + b.shape.shifts_start + n_dims + first, n_dims, height,
            b.x, g, b.n_rows, b.moments + at, weighted,
        )


cdef inline void backward_stage(Stage stage, const Backward* b, index count) noexcept nogil:
    # A diagonal panel needs few registers, and the tallest keeps its sums from waiting on each other.
    cdef index height = <index>MAX_PANEL if stage == DIAGONAL else <index>PANEL, first, turn
    for turn in range(ceil_div(count, height)):
        first = turn * height
        if count - first >= height:
            backward_panel(stage, b, first, height)
        elif count - first == 3:
            backward_panel(stage, b, first, 3)
        elif count - first == 2:
            backward_panel(stage, b, first, 2)
        else:
            backward_panel(stage, b, first, 1)


cdef void backward(
    const Shape* shape, const vec* block, const real* x, const vec* values, const vec* decays,
    const real* errors, index n_rows, vec* moments, vec* work,
) noexcept nogil:
    cdef Backward b = Backward(shape, block, x, values, decays, errors, n_rows, moments, work)
    backward_stage(WEIGHTS, &b, shape.n_outputs)
    if shape.triangular:
        backward_stage(TRIANGLE, &b, shape.n_dims)
    else:
        backward_stage(DIAGONAL, &b, shape.n_dims)
        backward_stage(PROJECTIONS, &b, shape.rank)
