from hbfast.kernels.contract cimport ROW_MULTIPLE, TILE_ROWS, VALUES_STRIDE, Table, ceil_div, index, real, vec
from hbfast.kernels.driver.model cimport Model, vector_at

cpdef enum Quantity:
    OUTPUTS, DISTANCES, ACTIVATIONS, DECAYS, NEAREST, JACOBIANS, HESSIANS

cdef struct Scratch:
    index* rows
    index* listed
    double* columns
    real* layer_rows
    real* x
    real* outputs
    real* targets
    real* weights
    vec* values
    vec* decays
    vec* work
    vec* moments

cdef index lay_scratch(const Model* model, bint for_gradient, char* memory, Scratch* scratch) noexcept nogil
cdef bint load_inputs(const Model* model, const Table* table, const Scratch* scratch, index n_rows) noexcept nogil
cdef void forward(
    const Model* model, const Scratch* scratch, const index* listed, index n_listed, index n_rows, bint keep_decays
) noexcept nogil
cdef void write_outputs(const Model* model, const Scratch* scratch, index n_rows, double* out) noexcept nogil
cdef void write_pairs(
    const Model* model, const Scratch* scratch, Quantity quantity, index n_rows, double* out
) noexcept nogil
cdef void write_nearest(const Model* model, const Scratch* scratch, index n_rows, double* out) noexcept nogil


cdef inline index pad_rows(index* rows, index n_rows) noexcept nogil:
    """Fill the tile with its last row, and return how many rows the kernels should take."""
    cdef index row
    for row in range(n_rows, TILE_ROWS):
        rows[row] = rows[n_rows - 1]
    return ceil_div(n_rows, ROW_MULTIPLE) * ROW_MULTIPLE


cdef inline vec* slot_at(const Model* model, vec* values, index slot) noexcept nogil:
    return vector_at(model, values, slot * VALUES_STRIDE)
