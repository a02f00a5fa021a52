# One tile's outputs with their Jacobians, and the error of those beside given ones.

from libc.string cimport memset

from hbfast.kernels.contract cimport *
from hbfast.kernels.driver.model cimport Model, block_at, carve, vector_at
from hbfast.kernels.driver.tiles cimport Scratch

cdef struct JacobianScratch:
    real* errors  # begins as the outputs, and ends as the errors of those and of the Jacobians
    real* by_u
    vec* sums
    vec* work
    vec* kept


cdef inline index lay_jacobian_scratch(const Model* model, char* memory, JacobianScratch* own) noexcept nogil:
    """Point `own` into `memory`, and return how many bytes it spans."""
    cdef char* cursor = memory
    cdef index n_dims = model.shape.n_dims, n_values = model.shape.n_outputs * TILE_ROWS
    own.errors = <real*>carve(&cursor, (1 + n_dims) * n_values * model.itemsize)
    own.by_u = <real*>carve(&cursor, n_dims * n_values * model.itemsize)
    own.sums = <vec*>carve(&cursor, (1 + n_dims) * n_values * model.vector_bytes)
    own.work = <vec*>carve(&cursor, (2 * n_dims + model.shape.rank) * ROW_MULTIPLE * model.vector_bytes)
    own.kept = <vec*>carve(&cursor, model.n_blocks * (KEPT_BESIDE_PULLS + n_dims) * TILE_ROWS * model.vector_bytes)
    return cursor - memory


cdef inline vec* kept_at(const Model* model, const JacobianScratch* own, index slot) noexcept nogil:
    return vector_at(model, own.kept, slot * (KEPT_BESIDE_PULLS + model.shape.n_dims) * TILE_ROWS)


cdef inline real* after_outputs(const Model* model, const void* reals, index n_rows) noexcept nogil:
    return <real*>(<char*>reals + model.shape.n_outputs * n_rows * model.itemsize)


cdef inline Shape of_slopes(const Model* model) noexcept nogil:
    """A linear term is the bias of the Jacobian, whose entries the affine kernels then take for outputs."""
    cdef Shape shape = model.shape
    shape.n_outputs *= model.n_slopes
    return shape


cdef inline void forward_with_jacobians(
    const Model* model, const Scratch* scratch, const JacobianScratch* own, index n_listed, index n_rows
) noexcept nogil:
    cdef Shape slopes = of_slopes(model)
    cdef index n_dims = model.shape.n_dims, n_values = model.shape.n_outputs * TILE_ROWS, slot
    memset(own.sums, 0, (1 + n_dims) * n_values * model.vector_bytes)
    for slot in range(n_listed):
        model.kernels.jacobians(
            &model.shape, block_at(model, model.blocks, scratch.listed[slot]), scratch.x, n_rows,
            kept_at(model, own, slot), own.sums, own.work,
        )
    memset(own.by_u, 0, n_dims * n_values * model.itemsize)
    model.kernels.affine(&model.shape, model.n_slopes, model.affine, scratch.x, own.errors)
    model.kernels.affine(&slopes, 0, after_outputs(model, model.affine, 1), scratch.x, own.by_u)
    model.kernels.add_lanes(own.sums, n_values, own.errors)
    model.kernels.add_lanes(vector_at(model, own.sums, n_values), n_dims * n_values, own.by_u)


cdef inline double meet_jacobians(
    const Model* model, const GivenJacobians* given, const Scratch* scratch, const JacobianScratch* own,
    vec* by_affine,
) noexcept nogil:
    """Write their errors, add the linear term's gradient, and return the loss."""
    cdef Shape slopes = of_slopes(model)
    cdef real* errors = after_outputs(model, own.errors, TILE_ROWS)
    cdef double loss = model.kernels.jacobian_loss(
        &model.shape, &model.inputs, given, scratch.rows, scratch.weights, own.by_u, errors
    )
    model.kernels.affine_backward(&slopes, 0, scratch.x, errors, after_outputs(model, by_affine, 1))
    return loss
