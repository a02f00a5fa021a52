"""The one parallel driver: threads, scratch memory, the order of sums and the minibatch loop.

Work is cut into pieces that depend on the problem alone and the pieces are added in a fixed order, so
every thread count gives the same bits. Each array is checked here against the shape that the kernels
will assume, whatever the floors above have checked.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from hbfast.kernels.contract cimport *

import numpy as np

from hbfast.kernels.layout import aligned_zeros

cdef extern from "hbfast/kernels/team.h" nogil:
    ctypedef struct Counter:
        pass

    ctypedef struct Member:
        Counter* done
        Counter* shares
        index n_threads, thread, n_mine

    ctypedef struct Crew:
        int size, most

    enum: CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID
    double seconds(int clock)
    void resize_crew(Crew*, double elapsed, double on_cores)
    void begin_phase(Member*, index n_tasks)
    index claim_task(Member*)
    void end_phase(Member*)
    bint HAS_OPENMP
    int openmp_threads()
    void prepare_for_forks()

cdef enum:
    # In vector multiply-adds: what a thread does between looks for Ctrl-C, and the least worth waking one for.
    SLICE_COST = 100_000_000
    THREAD_COST = 100_000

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
    index point_blocks  # how many one call of a point kernel takes
    bint decay_is_value
    # Skipping: a box per block, then one per group of blocks. NULL when every block is visited.
    double* boxes
    double reach

prepare_for_forks()
has_openmp = HAS_OPENMP


def openmp_limit():
    """What OMP_NUM_THREADS and threadpoolctl allow the calling thread."""
    return openmp_threads()


class NonFiniteInput(ValueError):
    """A table holds NaN or infinity. The caller knows its name, and can say where."""


include "driver_parts/arrays.pxi"
include "driver_parts/skipping.pxi"
include "driver_parts/tiles.pxi"
include "driver_parts/points.pxi"
include "driver_parts/engine.pxi"
include "driver_parts/steps.pxi"
