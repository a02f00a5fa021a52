# The layers below the last: z = W h + s and, for a layer of units, sqrt(1 + |z|^2) less its resting level.
#
# A group's values may begin anywhere in a vector. Groups go in ascending order, so that each overwrites what the last
# vector of the one before has spilt.

cdef real ONE = 1
cdef double MAX_EXCESS = 1e8  # from here on, squeezing gives the same to the last digit


cdef inline void squeeze(const Layer* layer, real* rows, index n_rows, bint backward) noexcept nogil:
    """An input that is t limits past its limit is seen as t / sqrt(1 + t^2) past it. Or apply the slope of that."""
    cdef double limit = layer.limit
    cdef vec given, inner, t, shrinkage
    cdef real* at
    cdef index row, turn
    for row in range(n_rows):
        for turn in range(ceil_div(layer.n_groups * layer.n_inputs, LANES)):
            at = rows + row * layer.stride + turn * LANES
            given = read_vec(at + layer.inputs_at)
            inner = within(given, limit)
            t = within((given - inner) * splat(1 / limit), MAX_EXCESS)
            shrinkage = splat(1) / root(splat(1) + t * t)
            if backward:
                at += layer.by_inputs_at
                write_vec(at, read_vec(at) * shrinkage * shrinkage * shrinkage)
            else:
                write_vec(at + layer.seen_at, inner + splat(limit) * t * shrinkage)


cdef inline void unit_values(const Layer* layer, index rank, const real* z, index n_rows, real* values) noexcept nogil:
    cdef index n_units = layer.n_units, stride = layer.stride, row, turn, k
    cdef vec level = splat(sqrt(1.0 + rank)), q, each
    for row in range(n_rows):
        for turn in range(ceil_div(n_units, LANES)):
            q = splat(1)
            for k in range(rank):
                each = read_vec(z + k * n_units + turn * LANES)
                q += each * each
            write_vec(values + turn * LANES, root(minimum(q, splat(MAX_DISTANCE))) - level)
        z += stride
        values += stride


cdef inline void unit_gradients(
    const Layer* layer, index rank, const real* z, const real* values, const real* by_values, index n_rows, real* by_z
) noexcept nogil:
    """dH/dz = z dH/d(value) / root. The last units go first, since their z_k may spill over the first units' z_k+1."""
    cdef index n_units = layer.n_units, stride = layer.stride, row, turn, k, at
    cdef vec level = splat(sqrt(1.0 + rank)), quotient
    for row in range(n_rows):
        for turn in range(ceil_div(n_units, LANES) - 1, -1, -1):
            at = row * stride + turn * LANES
            quotient = read_vec(by_values + at) / (read_vec(values + at) + level)
            for k in range(rank):
                write_vec(by_z + k * n_units + at, read_vec(z + k * n_units + at) * quotient)


cdef inline void units_of_rank(
    const Layer* layer, index rank, index group, real* rows, index n_rows, bint backward
) noexcept nogil:
    cdef real* z = rows + layer.z_at + group * layer.width
    cdef real* values = rows + layer.values_at + group * layer.n_units
    cdef const real* by_values = rows + layer.by_values_at + group * layer.n_units
    if backward:
        unit_gradients(layer, rank, z, values, by_values, n_rows, rows + layer.by_z_at)
    else:
        unit_values(layer, rank, z, n_rows, values)


cdef inline void units(const Layer* layer, index group, real* rows, index n_rows, bint backward) noexcept nogil:
    if layer.rank == 2:
        units_of_rank(layer, 2, group, rows, n_rows, backward)
    elif layer.rank == 3:
        units_of_rank(layer, 3, group, rows, n_rows, backward)
    elif layer.rank == 4:
        units_of_rank(layer, 4, group, rows, n_rows, backward)
    elif layer.rank:
        units_of_rank(layer, layer.rank, group, rows, n_rows, backward)


cdef inline Matrix group_matrix(const Layer* layer, const real* packed, index group) noexcept nogil:
    return matrix(packed + layer.start + group * (1 + layer.n_inputs) * layer.width, layer.width)


cdef inline Matrix group_transposed(const Layer* layer, const real* transposed, index group) noexcept nogil:
    return matrix(transposed + layer.transposed_start + group * layer.n_columns * layer.input_width, layer.input_width)


cdef void layer_forward(const Layer* layer, const real* packed, real* rows, index n_rows) noexcept nogil:
    cdef Matrix own, inputs, z
    cdef index group
    if layer.limit:
        squeeze(layer, rows, n_rows, False)
    for group in range(layer.n_groups):
        own = group_matrix(layer, packed, group)
        inputs = matrix(rows + layer.seen_at + group * layer.n_inputs, layer.stride)
        z = matrix(rows + layer.z_at + group * layer.width, layer.stride)
        product(n_rows, layer.n_columns, layer.n_inputs, inputs, corner(own, 1, 0), matrix(own.data, 0), z)
        units(layer, group, rows, n_rows, False)


cdef void layer_backward(
    const Layer* layer, const real* transposed, real* rows, index n_rows, real* gradient, bint adds
) noexcept nogil:
    cdef Matrix by_z = matrix(rows + layer.by_z_at, layer.stride), inputs, sums
    cdef index group
    for group in range(layer.n_groups):
        units(layer, group, rows, n_rows, True)
        if gradient != NULL:
            inputs = matrix(rows + layer.seen_at + group * layer.n_inputs, layer.stride)
            sums = group_matrix(layer, gradient, group)
            product(1, layer.n_columns, n_rows, Matrix(&ONE, 0, 0), by_z, sums if adds else zeros(), sums)
            sums = corner(sums, 1, 0)
            product(layer.n_inputs, layer.n_columns, n_rows, flipped(inputs), by_z, sums if adds else zeros(), sums)
        if transposed != NULL:
            product(
                n_rows, layer.n_inputs, layer.n_columns, by_z, group_transposed(layer, transposed, group), zeros(),
                matrix(rows + layer.by_inputs_at + group * layer.n_inputs, layer.stride),
            )
    if transposed != NULL and layer.limit:
        squeeze(layer, rows, n_rows, True)


cdef void prepare_layer(const Layer* layer, const real* packed, real* transposed) noexcept nogil:
    cdef index group
    for group in range(layer.n_groups):
        transpose(
            layer.n_inputs, layer.n_columns, entry(group_matrix(layer, packed, group), 1, 0), layer.width,
            group_transposed(layer, transposed, group).data, layer.input_width,
        )
