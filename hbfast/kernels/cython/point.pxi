# One row at a time: the output and its derivatives by the input. A unit's pull is R (u - mu) = (dq/du) / 2.


cdef inline vec point_panel(
    const vec* factors, const vec* shifts, index n_dense, bint triangular, index height,
    const real* u, vec q, vec* pulls,
) noexcept nogil:
    """Add `height` factor rows to q and, unless NULL, to the pulls."""
    cdef vec z[MAX_PANEL]
    cdef vec pull
    cdef index i, dim
    for i in range(height):
        z[i] = shifts[i]
    for dim in range(n_dense):
        for i in range(height):
            z[i] += factors[i * n_dense + triangular * triangle(i) + dim] * splat(u[dim])
    for i in range(height):
        for dim in range(height):
            if triangular and dim <= i:
                z[i] += factors[i * n_dense + triangle(i) + n_dense + dim] * splat(u[n_dense + dim])
        q += z[i] * z[i]
    if pulls == NULL:
        return q
    for dim in range(n_dense):
        pull = pulls[dim]
        for i in range(height):
            pull += factors[i * n_dense + triangular * triangle(i) + dim] * z[i]
        pulls[dim] = pull
    if triangular:
        for dim in range(height):
            pull = splat(0)
            for i in range(height):
                if dim <= i:
                    pull += factors[i * n_dense + triangle(i) + n_dense + dim] * z[i]
            pulls[n_dense + dim] = pull
    return q


cdef inline vec point_distance(const Shape* shape, const vec* block, const real* u, vec* pulls) noexcept nogil:
    cdef index n_dims = shape.n_dims, first = 0, dim
    cdef const vec* factors = block + n_dims
    cdef const vec* shifts = block + shape.shifts_start
    cdef vec q = splat(0), z
    if shape.triangular:
        while first + MAX_PANEL <= n_dims:
            q = point_panel(factors + triangle(first), shifts + first, first, True, MAX_PANEL, u, q, pulls)
            first += MAX_PANEL
        for dim in range(first, n_dims):
            q = point_panel(factors + triangle(dim), shifts + dim, dim, True, 1, u, q, pulls)
        return q
    for dim in range(n_dims):
        z = factors[dim] * splat(u[dim]) + shifts[dim]
        q += z * z
        if pulls != NULL:
            pulls[dim] = factors[dim] * z
    for dim in range(shape.rank):
        q = point_panel(factors + (1 + dim) * n_dims, shifts + n_dims + dim, n_dims, False, 1, u, q, pulls)
    return q


cdef void point(
    const Shape* shape, const vec* blocks, index n_blocks, const real* u, double* y, double* jacobian, vec* pulls
) noexcept nogil:
    cdef vec values[POINT_BLOCKS]
    cdef vec decays[POINT_BLOCKS]
    cdef vec slopes[POINT_BLOCKS]
    cdef const vec* weights = blocks + shape.weights_start
    cdef index n_dims = shape.n_dims, size = shape.block_size, block, output, dim
    cdef vec sum
    if jacobian == NULL:
        for block in range(n_blocks):
            values[block] = point_distance(shape, blocks + block * size, u, NULL)
    else:
        for block in range(n_blocks):
            values[block] = point_distance(shape, blocks + block * size, u, pulls + block * n_dims)
    activate(shape, values, decays, n_blocks)
    for output in range(shape.n_outputs):
        sum = splat(0)
        for block in range(n_blocks):
            sum += weights[block * size + output] * values[block]
            slopes[block] = weights[block * size + output] * decays[block]
        y[output] += total(sum)
        if jacobian != NULL:
            for dim in range(n_dims):
                sum = splat(0)
                for block in range(n_blocks):
                    sum += slopes[block] * pulls[block * n_dims + dim]
                jacobian[output * n_dims + dim] -= 2 * total(sum)


cdef void hessian(
    const Shape* shape, const vec* blocks, const vec* matrices, index n_blocks, const real* u,
    double* hessian, vec* pulls,
) noexcept nogil:
    """Sum over units of a (4 G'' pull pull^T + 2 G' R)."""
    cdef Activation activations[POINT_BLOCKS]
    cdef vec terms[POINT_BLOCKS]
    cdef const vec* weights = blocks + shape.weights_start
    cdef index n_dims = shape.n_dims, size = shape.block_size, block, output, i, j
    cdef vec sum
    for block in range(n_blocks):
        activations[block] = activation(
            shape.basis_code, point_distance(shape, blocks + block * size, u, pulls + block * n_dims)
        )
    for i in range(n_dims):
        for j in range(i + 1):
            for block in range(n_blocks):
                terms[block] = (
                    splat(2) * activations[block].curvature * pulls[block * n_dims + i] * pulls[block * n_dims + j]
                    - activations[block].decay * matrices[block * triangle(n_dims) + triangle(i) + j]
                )
            for output in range(shape.n_outputs):
                sum = splat(0)
                for block in range(n_blocks):
                    sum += weights[block * size + output] * terms[block]
                hessian[(output * n_dims + i) * n_dims + j] += 2 * total(sum)
