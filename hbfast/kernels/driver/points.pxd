from hbfast.kernels.contract cimport index, real, vec
from hbfast.kernels.driver.model cimport Model
from hbfast.kernels.driver.tiles cimport Scratch

cdef extern from "<alloca.h>" nogil:
    void* alloca(size_t size)

cdef enum:
    PULL_BYTES = 1 << 15
    MAX_STACK_BYTES = 1 << 18

cdef enum:
    POINT_DONE, POINT_NOT_FINITE, POINT_NO_MEMORY

cdef struct PointScratch:
    vec* pulls
    real* u  # with layers, the whole of their row
    double* by_u

cdef index lay_point_scratch(const Model* model, bint for_jacobian, char* memory, PointScratch* scratch) noexcept nogil
cdef int evaluate_point(const Model* model, const double* x, double* y, double* jacobian) noexcept nogil
cdef void point_or_nan(const Model* model, const double* x, double* y, double* jacobian) noexcept nogil
cdef void write_derivatives(
    const Model* model, const Scratch* tile, const vec* matrices, index n_rows, char* memory, double* out
) noexcept nogil
