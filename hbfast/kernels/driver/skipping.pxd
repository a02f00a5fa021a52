from hbfast.kernels.contract cimport index, real
from hbfast.kernels.driver.model cimport Model

cdef enum:
    GROUP_BLOCKS = 8

cdef void bound_group(const Model* model, index group) noexcept nogil
cdef index list_blocks(const Model* model, const real* x, index* listed) noexcept nogil
