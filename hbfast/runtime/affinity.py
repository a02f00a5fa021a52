"""The cores that threads may run on.

Under OMP_PROC_BIND or OMP_PLACES, an OpenMP runtime such as scikit-learn's binds the thread that loads it to one
place. Threads started from that one would all share its core, though the job was given every place.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


def usable_cores() -> frozenset[int]:
    return _with_other_places(_own_cores()) if _is_binding() else _own_cores()


@contextmanager
def unbound() -> Iterator[None]:
    """Let this thread, and those that it starts, run on all usable cores."""
    if not _is_binding() or usable_cores() == (own := _own_cores()):
        yield
        return
    os.sched_setaffinity(0, usable_cores())
    try:
        yield
    finally:
        os.sched_setaffinity(0, own)


def _is_binding() -> bool:
    return any(name in os.environ for name in ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"))


def _own_cores() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


@cache
def _with_other_places(own: frozenset[int]) -> frozenset[int]:
    runtimes = [each.dynlib for each in ThreadpoolController().select(user_api="openmp").lib_controllers]
    lists = [_places(runtime) for runtime in runtimes if hasattr(runtime, "omp_get_num_places")]
    return own.union(*(place for places in lists if places[:1] == [own] for place in places))


def _places(runtime: ctypes.CDLL) -> list[frozenset[int]]:
    places = [(ctypes.c_int * runtime.omp_get_place_num_procs(each))() for each in range(runtime.omp_get_num_places())]
    for number, cores in enumerate(places):
        runtime.omp_get_place_proc_ids(number, cores)
    return list(map(frozenset, places))
