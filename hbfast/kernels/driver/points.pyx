"""One row through the kernels: the output and its derivatives by the input."""

from libc.math cimport NAN, isfinite
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from hbfast.kernels.contract cimport TILE_ROWS, Map, ceil_div
from hbfast.kernels.driver.layers cimport backward_layers, forward_layers, row_bytes, top_layer
from hbfast.kernels.driver.model cimport block_at, carve, read_real, vector_at, write_real


cdef index lay_point_scratch(const Model* model, bint for_jacobian, char* memory, PointScratch* scratch) noexcept nogil:
    cdef char* cursor = memory
    cdef index n_dims = model.shape.n_dims
    scratch.pulls = <vec*>carve(&cursor, model.point_blocks * n_dims * model.vector_bytes)
    scratch.u = <real*>carve(&cursor, max(n_dims * model.itemsize, row_bytes(model)))
    scratch.by_u = <double*>carve(&cursor, model.shape.n_outputs * n_dims * sizeof(double)) if for_jacobian else NULL
    return cursor - memory


cdef inline bint map_point(const Model* model, const double* x, real* u) noexcept nogil:
    """The one-row twin of the `load` kernel."""
    cdef const Map* map = &model.inputs
    cdef double value
    cdef index dim, column
    for column in range(map.n_columns):
        if not isfinite(x[column]):
            return False
    for dim in range(map.n_dims):
        value = -map.origin[dim]
        if map.is_matrix:
            for column in range(map.n_columns):
                value += map.transform[column * map.n_dims + dim] * (x[column] - map.offset[column])
        else:
            value += map.transform[dim] * (x[dim] - map.offset[dim])
        write_real(model, u, dim, max(value, -map.limit) if value < map.limit else map.limit)
    return True


cdef inline void point_by_u(
    const Model* model, const real* u, double* y, double* by_u, vec* pulls
) noexcept nogil:
    cdef index n_dims = model.shape.n_dims, n_outputs = model.shape.n_outputs, output, dim, first, turn
    cdef double slope
    for output in range(n_outputs):
        y[output] = read_real(model, model.affine, output)
    if by_u != NULL:
        memset(by_u, 0, n_outputs * n_dims * sizeof(double))
    for dim in range(model.n_slopes):
        for output in range(n_outputs):
            slope = read_real(model, model.affine, (1 + dim) * n_outputs + output)
            y[output] += slope * read_real(model, u, dim)
            if by_u != NULL:
                by_u[output * n_dims + dim] = slope
    for turn in range(ceil_div(model.n_blocks, model.point_blocks)):
        first = turn * model.point_blocks
        model.kernels.point(
            &model.shape, block_at(model, model.blocks, first), min(model.point_blocks, model.n_blocks - first),
            u, y, by_u, pulls,
        )
    for output in range(n_outputs):
        y[output] += model.output_offset[output]


cdef inline void chain_through_layers(
    const Model* model, real* row, const double* by_u, double* jacobian
) noexcept nogil:
    cdef index n_dims = model.shape.n_dims, n_columns = model.inputs.n_columns, output, dim, column
    cdef const real* by_inputs
    for output in range(model.shape.n_outputs):
        for dim in range(n_dims):
            write_real(model, row, top_layer(model).by_values_at + dim, by_u[output * n_dims + dim])
        by_inputs = backward_layers(model, row, 1, NULL, False, True)
        for column in range(n_columns):
            jacobian[output * n_columns + column] = model.inputs.transform[column] * read_real(model, by_inputs, column)


cdef inline void chain_to_features(const Model* model, real* row, const double* by_u, double* jacobian) noexcept nogil:
    """`row` is what the layers, if there are any, have kept of the point."""
    if model.n_layers:
        chain_through_layers(model, row, by_u, jacobian)
        return
    cdef const Map* map = &model.inputs
    cdef index output, column, dim
    cdef double sum
    for output in range(model.shape.n_outputs):
        for column in range(map.n_columns):
            if map.is_matrix:
                sum = 0
                for dim in range(map.n_dims):
                    sum += map.transform[column * map.n_dims + dim] * by_u[output * map.n_dims + dim]
            else:
                sum = map.transform[column] * by_u[output * map.n_dims + column]
            jacobian[output * map.n_columns + column] = sum


cdef int evaluate_point(const Model* model, const double* x, double* y, double* jacobian) noexcept nogil:
    """In the user's units, from any thread. `jacobian` is [output][feature], or NULL."""
    cdef PointScratch scratch
    cdef index n_bytes = lay_point_scratch(model, jacobian != NULL, NULL, &scratch) + 63
    cdef char* memory = <char*>(alloca(n_bytes) if n_bytes <= MAX_STACK_BYTES else malloc(n_bytes))
    if memory == NULL:
        return POINT_NO_MEMORY
    lay_point_scratch(model, jacobian != NULL, memory + (-<size_t>memory & 63), &scratch)
    if model.n_layers:  # spare lanes are computed too, and would be slow if the stack had subnormal numbers there
        memset(scratch.u, 0, row_bytes(model))
    cdef bint finite = map_point(model, x, scratch.u)
    if finite:
        point_by_u(
            model, forward_layers(model, scratch.u, 1) if model.n_layers else scratch.u, y, scratch.by_u, scratch.pulls
        )
        if jacobian != NULL:
            chain_to_features(model, scratch.u, scratch.by_u, jacobian)
    if n_bytes > MAX_STACK_BYTES:
        free(memory)
    return POINT_DONE if finite else POINT_NOT_FINITE


cdef void point_or_nan(const Model* model, const double* x, double* y, double* jacobian) noexcept nogil:
    """For callers to whom nothing can be raised."""
    cdef index i
    if evaluate_point(model, x, y, jacobian) != POINT_DONE:
        for i in range(model.shape.n_outputs):
            y[i] = NAN
        for i in range(model.shape.n_outputs * model.inputs.n_columns * (jacobian != NULL)):
            jacobian[i] = NAN


cdef void hessian_by_u(
    const Model* model, const vec* matrices, const real* u, double* hessian, vec* pulls
) noexcept nogil:
    cdef index n_dims = model.shape.n_dims, first, output, i, j, turn
    memset(hessian, 0, model.shape.n_outputs * n_dims * n_dims * sizeof(double))
    for turn in range(ceil_div(model.n_blocks, model.point_blocks)):
        first = turn * model.point_blocks
        model.kernels.hessian(
            &model.shape, block_at(model, model.blocks, first),
            vector_at(model, matrices, first * (n_dims * (n_dims + 1) // 2)),
            min(model.point_blocks, model.n_blocks - first), u, hessian, pulls,
        )
    for output in range(model.shape.n_outputs):
        for i in range(n_dims):
            for j in range(i):
                hessian[j * n_dims + i] = hessian[i * n_dims + j]
        hessian += n_dims * n_dims


cdef void write_derivatives(
    const Model* model, const Scratch* tile, const vec* matrices, index n_rows, char* memory, double* out
) noexcept nogil:
    """Jacobians by the features or, given the metric `matrices`, Hessians by u."""
    cdef PointScratch scratch
    cdef index n_dims = model.shape.n_dims, n_outputs = model.shape.n_outputs, row, dim
    lay_point_scratch(model, matrices == NULL, memory, &scratch)
    for row in range(n_rows):
        for dim in range(n_dims):
            write_real(model, scratch.u, dim, read_real(model, tile.x, dim * TILE_ROWS + row))
        if matrices == NULL:
            point_by_u(model, scratch.u, tile.columns, scratch.by_u, scratch.pulls)
            chain_to_features(
                model, <real*>(<char*>tile.layer_rows + row * row_bytes(model)), scratch.by_u,
                out + tile.rows[row] * n_outputs * model.inputs.n_columns,
            )
        else:
            hessian_by_u(model, matrices, scratch.u, out + tile.rows[row] * n_outputs * n_dims * n_dims, scratch.pulls)
