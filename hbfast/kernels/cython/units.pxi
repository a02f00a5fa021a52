# Work done once per block and step.


cdef inline vec dot(const vec* left, const vec* right, index count) noexcept nogil:
    cdef vec sum = splat(0)
    cdef index i
    for i in range(count):
        sum += left[i] * right[i]
    return sum


cdef void prepare(const Shape* shape, vec* block) noexcept nogil:
    """shifts = -W mu"""
    cdef index n_dims = shape.n_dims, i
    cdef const vec* factors = block + n_dims
    cdef vec* shifts = block + shape.shifts_start
    for i in range(n_dims):
        shifts[i] = -(dot(factors + triangle(i), block, i + 1) if shape.triangular else factors[i] * block[i])
    for i in range(shape.rank):
        shifts[n_dims + i] = -dot(factors + (1 + i) * n_dims, block, n_dims)


cdef void add(vec* sum, const vec* part, double scale, index n_vectors) noexcept nogil:
    cdef index i
    for i in range(n_vectors):
        sum[i] += splat(scale) * part[i]


cdef inline void add_center_gradient(const vec* row, index count, const vec* firsts, vec* gradient) noexcept nogil:
    """One factor row's share of dH/dmu = 2 W^T W sum g d."""
    cdef vec projected = splat(2) * dot(row, firsts, count)
    cdef index dim
    for dim in range(count):
        gradient[dim] += row[dim] * projected


cdef void gradient(const Shape* shape, const vec* block, const vec* moments, vec* gradient) noexcept nogil:
    cdef index n_dims = shape.n_dims, i, j, k
    cdef const vec* factors = block + n_dims
    cdef const vec* seconds = moments + n_dims
    cdef const vec* row
    cdef vec* by_factors = gradient + n_dims
    cdef vec sum
    for i in range(shape.weights_start, shape.shifts_start):
        gradient[i] = moments[i]
    if shape.triangular:
        # dH/dW is the lower triangle of -2 W S, with S = sum g d d^T stored as its lower triangle.
        for i in range(n_dims):
            row = factors + triangle(i)
            gradient[i] = splat(0)
            add_center_gradient(row, i + 1, moments, gradient)
            for j in range(i + 1):
                sum = dot(row, seconds + triangle(j), j)
                for k in range(j, i + 1):
                    sum += row[k] * seconds[triangle(k) + j]
                by_factors[triangle(i) + j] = splat(-2) * sum
        return
    for i in range(n_dims):
        gradient[i] = splat(2) * factors[i] * (factors[i] * moments[i])
        by_factors[i] = splat(-2) * factors[i] * seconds[i]
    for i in range(shape.rank):
        add_center_gradient(factors + (1 + i) * n_dims, n_dims, moments, gradient)
    for i in range(n_dims, shape.n_factors):
        by_factors[i] = splat(-2) * seconds[i]


cdef void extent(const Shape* shape, const vec* block, double reach, double* box) noexcept nogil:
    """Where q <= reach, |d_k| <= sqrt(reach) |row k of W^-1| by Cauchy-Schwarz. Low-rank rows only add to q."""
    cdef vec inverse[MAX_SPATIAL_DIMS * MAX_SPATIAL_DIMS]
    cdef const vec* factors = block + shape.n_dims
    cdef vec entry, norm, radius, low, high
    cdef index i, j, k, lane
    for i in range(shape.n_dims):
        if shape.triangular:
            norm = splat(0)
            for j in range(i + 1):
                entry = splat(i == j)
                for k in range(j, i):
                    entry -= factors[triangle(i) + k] * inverse[k * MAX_SPATIAL_DIMS + j]
                entry = entry / factors[triangle(i) + i]
                inverse[i * MAX_SPATIAL_DIMS + j] = entry
                norm += entry * entry
        else:
            norm = splat(1) / (factors[i] * factors[i])
        # A singular W gives infinity or NaN, and so a box without bounds.
        radius = minimum(root(splat(reach) * norm), splat(INFINITY))
        low = block[i] - radius
        high = block[i] + radius
        box[2 * i], box[2 * i + 1] = INFINITY, -INFINITY
        for lane in range(LANES):
            box[2 * i] = min(box[2 * i], (<real*>&low)[lane])
            box[2 * i + 1] = max(box[2 * i + 1], (<real*>&high)[lane])
