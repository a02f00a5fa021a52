ctypedef void (*Part)(void* job, int thread) noexcept nogil

cdef void run_team(Part part, void* job, int size) noexcept nogil
