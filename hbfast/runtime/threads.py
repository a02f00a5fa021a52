"""How many threads to use."""

import os
import threading
from functools import cache
from numbers import Integral

import threadpoolctl

from hbfast.runtime import cgroups, hbfast_threads
from hbfast.runtime.affinity import usable_cores
from hbfast.version import __version__

MAX_THREADS = 1024

_core_quota = cache(cgroups.core_limit)
_limits = threading.local()


def resolve_threads(n_threads: int | None) -> int:
    """`n_threads`, or for None all that affinity, cgroup quotas, OpenMP's variables and threadpoolctl allow."""
    if n_threads is None:
        return int(min(_asked_for(), _variable("OMP_THREAD_LIMIT"), len(usable_cores()), _core_quota()))
    if not isinstance(n_threads, Integral) or not 1 <= n_threads <= MAX_THREADS:
        raise ValueError(f"n_threads must be None or a whole number from 1 to {MAX_THREADS}, not {n_threads!r}.")
    return int(n_threads)


def _asked_for() -> int:
    return getattr(_limits, "n_threads", None) or _variable("OMP_NUM_THREADS")


def _variable(name: str) -> int:
    """The first of a list, as OpenMP reads it. Like OpenMP, ignore what is not a positive number."""
    first = os.environ.get(name, "").partition(",")[0].strip()
    return int(first) if first.isdecimal() and int(first) > 0 else MAX_THREADS


class _Controller(threadpoolctl.LibController):
    """Lets threadpoolctl limit hbfast like an OpenMP runtime: for the calling thread."""

    user_api, internal_api = "openmp", "hbfast"
    filename_prefixes = (hbfast_threads.__name__.rpartition(".")[2],)

    def get_num_threads(self) -> int:
        return min(_asked_for(), os.cpu_count() or 1)

    def set_num_threads(self, num_threads: int) -> None:
        _limits.n_threads = None
        if num_threads != self.get_num_threads():  # so that to restore the limit is to lift it
            _limits.n_threads = max(1, num_threads)

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_Controller)
