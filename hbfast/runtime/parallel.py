"""Independent jobs on Python threads. The kernels and BLAS release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from hbfast.runtime.affinity import unbound
from hbfast.runtime.blas import single_threaded_blas

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_threads(function: Callable[[Job], Result], jobs: Iterable[Job], n_threads: int) -> Iterator[Result]:
    """`map`, in order, with few jobs begun ahead so that memory stays bounded."""
    if n_threads == 1:
        yield from map(function, jobs)
        return
    pool = ThreadPoolExecutor(n_threads, initializer=single_threaded_blas.extend_to_this_thread)
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            with unbound():
                pending.append(pool.submit(function, job))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # After Ctrl-C, do not keep the user waiting for jobs in progress.
        pool.shutdown(wait=not pending, cancel_futures=True)


def teams(n_threads: int, n_jobs: int) -> tuple[int, int]:
    """How many independent jobs to run at once, and the threads for each."""
    n_teams = max(1, min(n_threads, n_jobs))
    return n_teams, n_threads // n_teams
