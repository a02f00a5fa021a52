# Sharing work among threads. `team.h` says how.

from hbfast.kernels.contract cimport index

cdef extern from "hbfast/kernels/driver/team.h" nogil:
    ctypedef struct Counter:
        index value

    ctypedef struct Member:
        Counter* done
        Counter* shares
        index n_threads, thread, n_mine

    ctypedef struct Crew:
        int size, most

    enum: CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID
    double seconds(int clock)
    void resize_crew(Crew*, double elapsed, double on_cores)
    index claim_run(Counter*, index n_tasks)
    void begin_phase(Member*, index n_tasks)
    index claim_task(Member*)
    void end_phase(Member*)

cdef enum:
    # In vector multiply-adds: what a thread does between looks for Ctrl-C, the least worth starting one for,
    # and the least worth claiming.
    SLICE_COST = 200_000_000
    THREAD_COST = 400_000
    TASK_COST = 100_000


cdef inline int useful_threads(index n_threads, double cost) noexcept:
    return <int>max(1.0, min(<double>n_threads, cost / THREAD_COST))
