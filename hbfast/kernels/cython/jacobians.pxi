# Training on given Jacobians, a strip of rows at a time. Here d = x - mu, z = W d, and a unit's pull is W^T z.
# A strip is one vector for each of ROW_MULTIPLE rows. Each unit adds -2 a decay pull to the Jacobian.

cdef enum:
    STRIP = ROW_MULTIPLE
    VALUE = 0
    DECAY = STRIP
    CURVATURE = 2 * STRIP
    PULLS = KEPT_BESIDE_PULLS * STRIP


cdef inline void fill_offsets(index n_dims, const vec* centers, const real* x, vec* offsets) noexcept nogil:
    cdef vec center
    cdef index dim, row
    for dim in range(n_dims):
        center = centers[dim]
        for row in range(STRIP):
            offsets[dim * STRIP + row] = splat(x[dim * TILE_ROWS + row]) - center


cdef inline void mix(
    const vec* factors, index stride, index growth, index count, const vec* strips, vec* result
) noexcept nogil:
    """The sum of `count` strips, each times its factor. The `stride` between those has a `growth` at each step."""
    cdef vec sums[STRIP]
    cdef index i, row
    for row in range(STRIP):
        sums[row] = splat(0)
    for i in range(count):
        for row in range(STRIP):
            sums[row] += factors[0] * strips[i * STRIP + row]
        factors += stride + i * growth
    for row in range(STRIP):
        result[row] = sums[row]


cdef inline void add_products(const vec* strip, const vec* strips, index count, vec* moments) noexcept nogil:
    """moments[i] += the sum over rows of strip * strips[i]"""
    cdef vec held[STRIP]
    cdef vec sum
    cdef index i, row
    for row in range(STRIP):
        held[row] = strip[row]
    for i in range(count):
        sum = moments[i]
        for row in range(STRIP):
            sum += held[row] * strips[i * STRIP + row]
        moments[i] = sum


cdef inline void fill_pulls(
    const Shape* shape, const vec* factors, const vec* offsets, vec* z, vec* pulls
) noexcept nogil:
    cdef index n_dims = shape.n_dims, dim, row, i
    if shape.triangular:
        for i in range(n_dims):
            mix(factors + triangle(i), 1, 0, i + 1, offsets, z + i * STRIP)
        for dim in range(n_dims):
            mix(factors + triangle(dim) + dim, dim + 1, 1, n_dims - dim, z + dim * STRIP, pulls + dim * STRIP)
        return
    for i in range(shape.rank):
        mix(factors + (1 + i) * n_dims, 1, 0, n_dims, offsets, z + (n_dims + i) * STRIP)
    for dim in range(n_dims):
        mix(factors + n_dims + dim, n_dims, 0, shape.rank, z + n_dims * STRIP, pulls + dim * STRIP)
        for row in range(STRIP):
            z[dim * STRIP + row] = factors[dim] * offsets[dim * STRIP + row]
            pulls[dim * STRIP + row] += factors[dim] * z[dim * STRIP + row]


cdef inline void keep_activations(index basis, index n_projections, const vec* z, vec* kept) noexcept nogil:
    cdef vec q[STRIP]
    cdef Activation result
    cdef index i, row
    for row in range(STRIP):
        q[row] = splat(0)
    for i in range(n_projections):
        for row in range(STRIP):
            q[row] += z[i * STRIP + row] * z[i * STRIP + row]
    for row in range(STRIP):
        result = activation(basis, q[row])
        kept[VALUE + row], kept[DECAY + row], kept[CURVATURE + row] = result.value, result.decay, result.curvature


cdef void jacobians(
    const Shape* shape, const vec* block, const real* x, index n_rows, vec* kept, vec* sums, vec* work
) noexcept nogil:
    cdef index n_dims = shape.n_dims, n_outputs = shape.n_outputs, strip, output, dim, row
    cdef vec slopes[STRIP]
    cdef vec* z = work + n_dims * STRIP
    cdef vec weight
    for strip in range(n_rows // STRIP):
        fill_offsets(n_dims, block, x, work)
        fill_pulls(shape, block + n_dims, work, z, kept + PULLS)
        if shape.basis_code == GAUSSIAN:
            keep_activations(GAUSSIAN, n_dims + shape.rank, z, kept)
        else:
            keep_activations(shape.basis_code, n_dims + shape.rank, z, kept)
        for output in range(n_outputs):
            weight = block[shape.weights_start + output]
            for row in range(STRIP):
                sums[output * TILE_ROWS + row] += weight * kept[VALUE + row]
                slopes[row] = splat(-2) * weight * kept[DECAY + row]
            for dim in range(n_dims):
                for row in range(STRIP):
                    sums[((1 + dim) * n_outputs + output) * TILE_ROWS + row] += (
                        slopes[row] * kept[PULLS + dim * STRIP + row]
                    )
        x += STRIP
        sums += STRIP
        kept += PULLS + n_dims * STRIP


cdef inline void output_moments(
    const Shape* shape, const vec* weights, const vec* kept, const real* errors, vec* moments, vec* half_g
) noexcept nogil:
    """dH/da, and half of g = -dH/dq."""
    cdef vec along[STRIP]
    cdef vec error, sum
    cdef index n_outputs = shape.n_outputs, output, dim, row
    for row in range(STRIP):
        half_g[row] = splat(0)
    for output in range(n_outputs):
        for row in range(STRIP):
            along[row] = splat(0)
        for dim in range(shape.n_dims):
            for row in range(STRIP):
                error = splat(errors[((1 + dim) * n_outputs + output) * TILE_ROWS + row])
                along[row] += error * kept[PULLS + dim * STRIP + row]
        sum = splat(0)
        for row in range(STRIP):
            error = splat(0.5) * splat(errors[output * TILE_ROWS + row])
            sum += error * kept[VALUE + row] - along[row] * kept[DECAY + row]
            half_g[row] += weights[output] * (error * kept[DECAY + row] - along[row] * kept[CURVATURE + row])
        moments[output] += splat(2) * sum


cdef inline void fill_turns(
    const Shape* shape, const vec* weights, const vec* decays, const real* errors, const vec* half_g,
    const vec* offsets, vec* turns, vec* firsts,
) noexcept nogil:
    """t = g d / 2 + decay (dH/dJ)^T a, for which dH/dR = -(t d^T + d t^T). The first moments are of t + g d / 2."""
    cdef vec sums[STRIP]
    cdef vec first, half, turn
    cdef index output, dim, row
    for dim in range(shape.n_dims):
        for row in range(STRIP):
            sums[row] = splat(0)
        for output in range(shape.n_outputs):
            for row in range(STRIP):
                sums[row] += weights[output] * splat(errors[((1 + dim) * shape.n_outputs + output) * TILE_ROWS + row])
        first = firsts[dim]
        for row in range(STRIP):
            half = half_g[row] * offsets[dim * STRIP + row]
            turn = half + decays[row] * sums[row]
            turns[dim * STRIP + row] = turn
            first += turn + half
        firsts[dim] = first


cdef void jacobians_backward(
    const Shape* shape, const vec* block, const real* x, const vec* kept, const real* errors, index n_rows,
    vec* moments, vec* work,
) noexcept nogil:
    cdef index n_dims = shape.n_dims, strip, i, start, count, at
    cdef const vec* weights = block + shape.weights_start
    cdef vec* offsets = work
    cdef vec* turns = work + n_dims * STRIP
    cdef vec spare[STRIP]
    for strip in range(n_rows // STRIP):
        fill_offsets(n_dims, block, x, offsets)
        output_moments(shape, weights, kept, errors, moments + shape.weights_start, spare)
        fill_turns(shape, weights, kept + DECAY, errors, spare, offsets, turns, moments)
        for i in range(n_dims):
            if shape.triangular:
                start, count, at = 0, i + 1, n_dims + triangle(i)
            else:
                start, count, at = i * STRIP, 1, n_dims + i
            add_products(turns + i * STRIP, offsets + start, count, moments + at)
            add_products(offsets + i * STRIP, turns + start, count, moments + at)
        for i in range(shape.rank):
            at = (2 + i) * n_dims
            mix(block + at, 1, 0, n_dims, turns, spare)
            add_products(spare, offsets, n_dims, moments + at)
            mix(block + at, 1, 0, n_dims, offsets, spare)
            add_products(spare, turns, n_dims, moments + at)
        x += STRIP
        errors += STRIP
        kept += PULLS + n_dims * STRIP
