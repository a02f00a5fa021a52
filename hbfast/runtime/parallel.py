"""Independent jobs on Python threads. The kernels and BLAS release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from hbfast.runtime.affinity import unbound
from hbfast.runtime.blas import single_threaded_blas

Job = TypeVar("Job")
Result = TypeVar("Result")

_team = threading.local()


def in_threads(
    function: Callable[[Job], Result], jobs: Iterable[Job], n_threads: int, ahead: int = 0
) -> Iterator[Result]:
    """`map`, in order. So that memory stays bounded, few jobs are begun early, and `ahead` more."""
    if n_threads == 1:
        yield from map(function, jobs)
        return
    pool = ThreadPoolExecutor(n_threads, initializer=single_threaded_blas.extend_to_this_thread)
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            with unbound():
                pending.append(pool.submit(function, job))
            if len(pending) > 2 * n_threads + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # After Ctrl-C, do not keep the user waiting for jobs in progress.
        pool.shutdown(wait=not pending, cancel_futures=True)


def in_teams(run: Callable[[Job, int], Result], jobs: Sequence[Job], n_threads: int) -> list[Result]:
    """Long jobs side by side. `run` is told its number of threads, and may later ask what it is `allotted`."""
    n_teams, ended = min(n_threads, len(jobs)), list[Job]()
    if n_teams < 2:
        return [run(job, n_threads) for job in jobs]

    def in_a_team(job: Job) -> Result:
        _team.size = lambda: n_threads // min(n_teams, len(jobs) - len(ended))
        try:
            return run(job, _team.size())
        finally:
            ended.append(job)

    return list(in_threads(in_a_team, jobs, n_teams, ahead=len(jobs)))


def allotted(n_threads: int) -> int:
    """`n_threads`, or more once jobs beside this one have ended and left theirs."""
    return max(n_threads, _team.size()) if hasattr(_team, "size") else n_threads
