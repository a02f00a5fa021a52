# outputs += sum over units of a G(q)


cdef inline void combine_panel(
    const vec* weights, index block_size, const index* listed, index n_listed, index height,
    const vec* values, index n_rows, real* outputs,
) noexcept nogil:
    cdef vec sums[MAX_PANEL * ROWS]
    cdef index group, slot, i, row
    for group in range(n_rows // ROWS):
        for i in range(height * ROWS):
            sums[i] = splat(0)
        for slot in range(n_listed):
            for i in range(height):
                for row in range(ROWS):
                    sums[i * ROWS + row] += weights[listed[slot] * block_size + i] * values[slot * VALUES_STRIDE + row]
        for i in range(height):
            for row in range(ROWS):
                outputs[i * TILE_ROWS + row] += total(sums[i * ROWS + row])
        values += ROWS
        outputs += ROWS


cdef void combine(
    const Shape* shape, const vec* blocks, const index* listed, index n_listed,
    const vec* values, index n_rows, real* outputs,
) noexcept nogil:
    cdef const vec* weights = blocks + shape.weights_start
    cdef index first, height, block_size = shape.block_size, turn
    for turn in range(ceil_div(shape.n_outputs, PANEL)):
        first = turn * PANEL
        height = shape.n_outputs - first
        if height >= PANEL:
            combine_panel(weights + first, block_size, listed, n_listed, PANEL, values, n_rows, outputs)
        elif height == 3:
            combine_panel(weights + first, block_size, listed, n_listed, 3, values, n_rows, outputs)
        elif height == 2:
            combine_panel(weights + first, block_size, listed, n_listed, 2, values, n_rows, outputs)
        else:
            combine_panel(weights + first, block_size, listed, n_listed, 1, values, n_rows, outputs)
        outputs += PANEL * TILE_ROWS


cdef void tally(const vec* values, const real* weights, index n_rows, vec* sums) noexcept nogil:
    cdef vec first = splat(0), second = splat(0), weighted
    cdef index row
    for row in range(n_rows):
        weighted = splat(weights[row]) * values[row]
        first += weighted
        second += weighted * values[row]
    sums[0] += first
    sums[1] += second
