"""Holding BLAS to one thread, so that it neither competes with ours nor makes the bits depend on their number."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, ThreadpoolController


class _BlasGuard:
    """Most libraries have one limit for the process: the first fit to start sets it, and the last to end lifts it.

    Those built on OpenMP have one for each thread.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0
        self._shared_limits: dict[LibController, int] = {}
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            before = {library: library.get_num_threads() for library in _libraries()}
            _set_limits(dict.fromkeys(before, 1))
            own_limits = {library: before.pop(library) for library in _libraries() if _is_per_thread(library)}
            if self._n_holders == 0:
                self._shared_limits = before
            self._n_holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_holders -= 1
                _set_limits(own_limits if self._n_holders else own_limits | self._shared_limits)

    def extend_to_this_thread(self) -> None:
        """For a worker that ends before the guard does."""
        with self._lock:
            if self._n_holders:
                _set_limits(dict.fromkeys(_libraries(), 1))


@cache
def _libraries() -> list[LibController]:
    import scipy.linalg  # noqa: F401 - its own BLAS must be loaded to be found

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _is_per_thread(limited: LibController) -> bool:
    with ThreadPoolExecutor(1) as other:
        return other.submit(limited.get_num_threads).result() != 1


def _set_limits(limits: dict[LibController, int]) -> None:
    for library, n_threads in limits.items():
        # threadpoolctl ignores all threads but the one that controls OpenBLAS. Take that role, and give it back.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(n_threads)
        release(force=True)


single_threaded_blas = _BlasGuard()
