"""The OpenMP runtime that the driver's threads come from, if the compiler had one."""

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #include <pthread.h>
    #define HAS_OPENMP 1
    /* A forked child would wait for ever on the parent's pool of threads, so drop the pool first. */
    static void drop_thread_pool(void) { omp_pause_resource_all(omp_pause_soft); }
    static void prepare_for_forks(void) { pthread_atfork(drop_thread_pool, NULL, NULL); }
    #else
    #define HAS_OPENMP 0
    static int omp_get_max_threads(void) { return 1; }
    static void prepare_for_forks(void) {}
    #endif
    """
    bint HAS_OPENMP
    int omp_get_max_threads()
    void prepare_for_forks()

prepare_for_forks()
AVAILABLE = HAS_OPENMP


def thread_limit():
    """What OMP_NUM_THREADS and threadpoolctl allow the calling thread."""
    return omp_get_max_threads()
