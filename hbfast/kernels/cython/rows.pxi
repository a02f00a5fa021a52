# Work done once per row. Here lanes run across rows.

from libc.float cimport DBL_MAX
from libc.math cimport fabs, isnan
from libc.string cimport memset

cdef extern from * nogil:
    void __builtin_prefetch(const void* address)


cdef inline double clamp(double value, double limit) noexcept nogil:
    value = value if value < limit else limit
    return value if value > -limit else -limit


cdef inline void read_column(const Table* table, index column, const index* starts, double* values) noexcept nogil:
    cdef const char* data = table.data + column * table.column_stride
    cdef index row
    if table.is_double:
        for row in range(TILE_ROWS):
            values[row] = (<const double*>(data + starts[row]))[0]
    else:
        for row in range(TILE_ROWS):
            values[row] = (<const float*>(data + starts[row]))[0]


cdef bint load(const Map* map, const Table* table, const index* rows, real* tile, double* work) noexcept nogil:
    cdef index starts[TILE_ROWS]
    cdef double mapped[TILE_ROWS]
    cdef double* values
    cdef double offset, scale, origin, limit = map.limit
    cdef index row, column, dim, n_bad = 0
    for row in range(TILE_ROWS):
        starts[row] = rows[row] * table.row_stride
    for column in range(map.n_columns):
        read_column(table, column, starts, work + column * TILE_ROWS)
    for column in range(map.n_columns):
        values = work + column * TILE_ROWS
        offset = map.offset[column]
        for row in range(TILE_ROWS):
            n_bad += not fabs(values[row]) <= DBL_MAX
            values[row] -= offset
    for dim in range(map.n_dims):
        origin = map.origin[dim]
        if map.is_matrix:
            for row in range(TILE_ROWS):
                mapped[row] = -origin
            for column in range(map.n_columns):
                scale = map.transform[column * map.n_dims + dim]
                for row in range(TILE_ROWS):
                    mapped[row] += scale * work[column * TILE_ROWS + row]
        else:
            scale = map.transform[dim]
            for row in range(TILE_ROWS):
                mapped[row] = scale * work[dim * TILE_ROWS + row] - origin
        for row in range(TILE_ROWS):
            tile[dim * TILE_ROWS + row] = clamp(mapped[row], limit)
    return n_bad == 0


cdef inline double number_at(const char* at, bint is_double) noexcept nogil:
    return (<const double*>at)[0] if is_double else (<const float*>at)[0]


cdef inline void load_row(
    const Map* map, const char* data, index stride, bint is_double, real* row
) noexcept nogil:
    cdef const double* offset = map.offset
    cdef const double* scale = map.transform
    cdef const double* origin = map.origin
    cdef index column
    for column in range(map.n_columns):
        row[column] = (number_at(data + column * stride, is_double) - offset[column]) * scale[column] - origin[column]


cdef bint all_finite(const Map* map, const Table* table, const index* numbers, index n_rows) noexcept nogil:
    cdef const char* at
    cdef index row, column
    for row in range(n_rows):
        for column in range(map.n_columns):
            at = table.data + numbers[row] * table.row_stride + column * table.column_stride
            if not fabs(number_at(at, table.is_double)) <= DBL_MAX:
                return False
    return True


cdef bint load_rows(
    const Map* map, const Table* table, const index* numbers, index n_rows, real* rows, index stride
) noexcept nogil:
    """Only where a value had to be clamped can the table have held NaN or infinity."""
    cdef index n_bytes = map.n_columns * table.column_stride, n_vectors = ceil_div(map.n_columns, LANES), row, i
    cdef bint is_compact = table.column_stride == (8 if table.is_double else 4)
    cdef const char* data
    cdef vec* values
    cdef vec wildness = splat(0), tame
    for row in range(n_rows):
        __builtin_prefetch(table.data + numbers[row] * table.row_stride)
    for row in range(n_rows):
        if is_compact and row + 2 < n_rows:
            for i in range(1, ceil_div(n_bytes, 64)):
                __builtin_prefetch(table.data + numbers[row + 2] * table.row_stride + 64 * i)
        data, values = table.data + numbers[row] * table.row_stride, <vec*>(rows + row * stride)
        values[n_vectors - 1] = splat(0)
        if not is_compact:
            load_row(map, data, table.column_stride, table.is_double, <real*>values)
        elif table.is_double:
            load_row(map, data, sizeof(double), True, <real*>values)
        else:
            load_row(map, data, sizeof(float), False, <real*>values)
        for i in range(n_vectors):
            tame = within(values[i], map.limit)
            wildness += values[i] - tame
            values[i] = tame
    return total(wildness) == 0 or all_finite(map, table, numbers, n_rows)


cdef void unload(
    const Map* map, const real* by_u, const index* rows, index n_rows, double scale, double* out
) noexcept nogil:
    cdef double sums[TILE_ROWS]
    cdef double factor
    cdef index column, dim, row
    for column in range(map.n_columns):
        for row in range(TILE_ROWS):
            sums[row] = 0
        for dim in range(0 if map.is_matrix else column, map.n_dims if map.is_matrix else column + 1):
            factor = scale * map.transform[map.is_matrix * column * map.n_dims + dim]
            for row in range(TILE_ROWS):
                sums[row] += factor * by_u[dim * TILE_ROWS + row]
        for row in range(n_rows):
            out[rows[row] * map.n_columns + column] = sums[row]


cdef void affine(const Shape* shape, index n_slopes, const real* affine, const real* x, real* out) noexcept nogil:
    cdef Matrix slopes = matrix(affine + shape.n_outputs, shape.n_outputs), outputs = matrix(out, TILE_ROWS)
    cdef index output, row
    for output in range(shape.n_outputs):
        for row in range(TILE_ROWS):
            out[output * TILE_ROWS + row] = affine[output]
    if n_slopes:
        product(shape.n_outputs, TILE_ROWS, n_slopes, flipped(slopes), matrix(x, TILE_ROWS), outputs, outputs)


cdef void affine_input_gradient(
    const Shape* shape, index n_slopes, const real* affine, const real* errors, real* by_x
) noexcept nogil:
    cdef Matrix slopes = matrix(affine + shape.n_outputs, shape.n_outputs)
    product(
        shape.n_dims, TILE_ROWS, shape.n_outputs if n_slopes else 0, slopes, matrix(errors, TILE_ROWS), zeros(),
        matrix(by_x, TILE_ROWS),
    )


cdef inline void slope_sums(
    const vec* x, index height, const vec* errors, index width, real* gradient, index n_outputs
) noexcept nogil:
    """For `height` dimensions and `width` outputs."""
    cdef vec sums[MAX_PANEL * ROWS]
    cdef index length = TILE_ROWS // LANES, i, dim, output
    for i in range(height * width):
        sums[i] = splat(0)
    for i in range(length):
        for dim in range(height):
            for output in range(width):
                sums[dim * width + output] += errors[output * length + i] * x[dim * length + i]
    for dim in range(height):
        for output in range(width):
            gradient[dim * n_outputs + output] += total(sums[dim * width + output])


cdef inline void slope_panel(
    const vec* x, index n_slopes, const vec* errors, index width, real* gradient, index n_outputs
) noexcept nogil:
    cdef index length = TILE_ROWS // LANES, group, dim
    for group in range(n_slopes // ROWS):
        slope_sums(x + group * ROWS * length, ROWS, errors, width, gradient + group * ROWS * n_outputs, n_outputs)
    for dim in range(n_slopes - n_slopes % ROWS, n_slopes):
        slope_sums(x + dim * length, 1, errors, width, gradient + dim * n_outputs, n_outputs)


cdef void affine_backward(
    const Shape* shape, index n_slopes, const real* tile, const real* tile_errors, real* gradient
) noexcept nogil:
    cdef const vec* x = <const vec*>tile
    cdef const vec* errors = <const vec*>tile_errors
    cdef index length = TILE_ROWS // LANES, n_outputs = shape.n_outputs, output, panel, i
    cdef vec sum
    for output in range(n_outputs):
        sum = splat(0)
        for i in range(length):
            sum += errors[output * length + i]
        gradient[output] += total(sum)
    gradient += n_outputs
    for panel in range(n_outputs // PANEL):
        slope_panel(x, n_slopes, errors + panel * PANEL * length, PANEL, gradient + panel * PANEL, n_outputs)
    for output in range(n_outputs - n_outputs % PANEL, n_outputs):
        slope_panel(x, n_slopes, errors + output * length, 1, gradient + output, n_outputs)


cdef void add_lanes(const vec* sums, index count, real* totals) noexcept nogil:
    cdef index i
    for i in range(count):
        totals[i] += total(sums[i])


cdef inline void add_multiple(double factor, const void* source, void* target) noexcept nogil:
    """Of one column of a tile."""
    cdef index i
    for i in range(TILE_ROWS // LANES):
        (<vec*>target)[i] += splat(factor) * (<const vec*>source)[i]


cdef double jacobian_loss(
    const Shape* shape, const Map* map, const GivenJacobians* given, const index* rows, const real* weights,
    const real* by_u, real* errors,
) noexcept nogil:
    cdef index starts[TILE_ROWS]
    cdef double values[TILE_ROWS]
    cdef vec found[TILE_ROWS]  # more than a column needs, whatever the lanes
    cdef vec wanted[TILE_ROWS]
    cdef index n_outputs = shape.n_outputs, entry, output, column, first, end, dim, row
    cdef const double* transform
    cdef double loss = 0, scale, own_scale
    for row in range(TILE_ROWS):
        starts[row] = rows[row] * given.table.row_stride
    memset(errors, 0, shape.n_dims * n_outputs * TILE_ROWS * sizeof(real))
    for entry in range(n_outputs * map.n_columns):
        output, column = entry // map.n_columns, entry % map.n_columns
        scale, own_scale = given.scales[2 * entry], given.scales[2 * entry + 1]
        first, end = 0 if map.is_matrix else column, map.n_dims if map.is_matrix else column + 1
        transform = map.transform + map.is_matrix * column * map.n_dims
        memset(found, 0, TILE_ROWS * sizeof(real))
        for dim in range(first, end):
            add_multiple(own_scale * transform[dim], by_u + (dim * n_outputs + output) * TILE_ROWS, found)
        read_column(&given.table, entry, starts, values)
        for row in range(TILE_ROWS):
            (<real*>wanted)[row] = (<real*>found)[row] if isnan(values[row]) else clamp(scale * values[row], map.limit)
        loss += given.loss(1, given.parameter, wanted, <const vec*>weights, found)
        for dim in range(first, end):
            add_multiple(own_scale * transform[dim], found, errors + (dim * n_outputs + output) * TILE_ROWS)
    return loss
