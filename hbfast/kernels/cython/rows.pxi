# Work done once per row. Here lanes run across rows.

from libc.float cimport DBL_MAX
from libc.math cimport fabs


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


cdef void affine(const Shape* shape, index n_slopes, const real* affine, const real* tile, real* out) noexcept nogil:
    cdef const vec* x = <const vec*>tile
    cdef vec* outputs = <vec*>out
    cdef index width = TILE_ROWS // LANES, output, dim, i
    for output in range(shape.n_outputs):
        for i in range(width):
            outputs[i] = splat(affine[output])
        for dim in range(n_slopes):
            for i in range(width):
                outputs[i] += splat(affine[(1 + dim) * shape.n_outputs + output]) * x[dim * width + i]
        outputs += width


cdef void affine_backward(
    const Shape* shape, index n_slopes, const real* tile, const real* tile_errors, real* gradient
) noexcept nogil:
    cdef const vec* x = <const vec*>tile
    cdef const vec* errors = <const vec*>tile_errors
    cdef index width = TILE_ROWS // LANES, output, dim, i
    cdef vec sum
    for output in range(shape.n_outputs):
        sum = splat(0)
        for i in range(width):
            sum += errors[i]
        gradient[output] += total(sum)
        for dim in range(n_slopes):
            sum = splat(0)
            for i in range(width):
                sum += errors[i] * x[dim * width + i]
            gradient[(1 + dim) * shape.n_outputs + output] += total(sum)
        errors += width
