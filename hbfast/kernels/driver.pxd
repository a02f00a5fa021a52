from hbfast.kernels.contract cimport *

cpdef enum Quantity:
    OUTPUTS, DISTANCES, ACTIVATIONS, DECAYS, NEAREST, JACOBIANS, HESSIANS

cdef struct Model:
    Shape shape
    Kernels kernels
    Map inputs
    char* blocks  # n_blocks blocks, then the affine part
    const char* affine
    const double* output_offset
    index n_units, n_blocks, lanes, itemsize
    index vector_bytes, block_bytes, parameter_vectors, affine_vectors
    bint decay_is_value
    # Skipping: a box per block, then one per group of blocks. NULL when every block is visited.
    double* boxes
    double reach

cdef class Engine:
    cdef Model model
    cdef readonly object layout, packed
    cdef object kept_alive, boxes
    cdef double row_cost

cdef enum:
    POINT_DONE, POINT_NOT_FINITE, POINT_NO_MEMORY

# One row, in the user's units. `jacobian` is [output][feature], or NULL. Safe from any thread.
cdef int evaluate_point(const Model* model, const double* x, double* y, double* jacobian) noexcept nogil
