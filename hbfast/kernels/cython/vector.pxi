from hbfast.kernels.contract cimport *

cdef extern from "hbfast/kernels/cython/vector.h" nogil:
    ctypedef double real
    # Called a float so that Cython passes + - * / through to C, where they act on all lanes.
    ctypedef float vec

    enum: LANES, PANEL, VECTOR_BYTES
    const double MAX_DISTANCE

    vec splat(real value)
    vec if_less(vec a, vec b, vec then, vec otherwise)
    vec minimum(vec a, vec b)
    vec maximum(vec a, vec b)
    vec root(vec v)
    real total(vec v)
    vec exp_minus(vec q)

cdef enum:
    ROWS = 4  # rows in a register tile
    MAX_PANEL = 4


cdef inline index triangle(index n) noexcept nogil:
    return n * (n + 1) // 2


cdef inline index weights_start(const Shape* shape) noexcept nogil:
    return shape.n_dims + shape.n_factors


cdef inline index shifts_start(const Shape* shape) noexcept nogil:
    return weights_start(shape) + shape.n_outputs
