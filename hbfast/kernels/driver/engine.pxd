from hbfast.kernels.driver.model cimport Model


cdef class Engine:
    cdef Model model
    cdef readonly object layout, packed
    cdef object kept_alive, boxes, layers, transposed
    cdef double row_cost
