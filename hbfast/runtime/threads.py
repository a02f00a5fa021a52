"""How many threads to use, and keeping BLAS out of their way."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

from hbfast.runtime import openmp

MAX_THREADS = 1024


def resolve_threads(n_threads: int | None) -> int:
    """`n_threads`, or for None all that affinity, cgroup quotas, OMP_NUM_THREADS and threadpoolctl allow."""
    if n_threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else MAX_THREADS
        return min(openmp.thread_limit(), cores, cgroup_limit())
    if not isinstance(n_threads, Integral) or not 1 <= n_threads <= MAX_THREADS:
        raise ValueError(f"n_threads must be None or a whole number from 1 to {MAX_THREADS}, not {n_threads!r}.")
    return int(n_threads) if openmp.AVAILABLE else 1


@cache
def cgroup_limit(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The tightest CPU quota on this process's control group or one above it, in cores."""
    limit = MAX_THREADS
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            # No file, or the word "max", means no quota at this level.
            with suppress(OSError, ValueError):
                text = " ".join((root / controllers / folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    limit = min(limit, math.ceil(quota / period))
    return limit


class _BlasGuard:
    """BLAS's thread limit is process-wide, so the first fit to start sets it and the last to end lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._controller: Any = None
        self._limits: Any = None
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._controller is None:
                import scipy.linalg  # noqa: F401 - its own BLAS must be loaded to be found
                from threadpoolctl import ThreadpoolController

                self._controller = ThreadpoolController().select(user_api="blas")
            if self._holders == 0:
                self._limits = self._controller.limit(limits=1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._limits.restore_original_limits()


single_threaded_blas = _BlasGuard()
