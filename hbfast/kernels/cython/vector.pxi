from hbfast.kernels.contract cimport *

cdef extern from "hbfast/kernels/cython/vector.h" nogil:
    enum: LANES, PANEL, VECTOR_BYTES
    const double MIN_DISTANCE, MAX_DISTANCE

    vec splat(real value)
    vec read_vec(const real* at)
    void write_vec(real* at, vec value)
    void transpose_four(const real* source, index source_stride, real* target, index target_stride)
    vec if_less(vec a, vec b, vec then, vec otherwise)
    vec minimum(vec a, vec b)
    vec maximum(vec a, vec b)
    vec root(vec v)
    real total(vec v)
    vec exp_minus(vec q)
    vec logarithm(vec q)

cdef enum:
    ROWS = 4  # rows in a register tile
    MAX_PANEL = 4


cdef inline index triangle(index n) noexcept nogil:
    return n * (n + 1) // 2


cdef inline vec within(vec value, double limit) noexcept nogil:
    return maximum(minimum(value, splat(limit)), splat(-limit))


BUILT_WIDTH = VECTOR_BYTES  # for `isa.variant` to check
BUILT_PANEL = PANEL  # for the Numba kernels to follow
