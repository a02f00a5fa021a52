"""Independent jobs on Python threads. The kernels and BLAS release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

PANEL = 384  # rows and columns in one job of a matrix product: enough for BLAS to near its peak

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_threads(function: Callable[[Job], Result], jobs: Iterable[Job], n_threads: int) -> Iterator[Result]:
    """`map`, in order, with few jobs begun ahead so that memory stays bounded."""
    if n_threads == 1:
        yield from map(function, jobs)
        return
    pool = ThreadPoolExecutor(n_threads)
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            pending.append(pool.submit(function, job))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # After Ctrl-C, do not keep the user waiting for jobs in progress.
        pool.shutdown(wait=not pending, cancel_futures=True)


def gram(build: Callable[[Job], np.ndarray], jobs: Iterable[Job], size: int, n_threads: int) -> np.ndarray:
    """The sum of A @ A.T over the A (size, any) that the jobs build, with the same bits on any number of threads.

    Threads share out the panels of the one result, so that none holds a matrix of its own.
    """
    total = np.zeros((size, size))
    edges = np.linspace(0, size, -(-size // PANEL) + 1).astype(int)
    spans = list(map(slice, edges[:-1], edges[1:]))
    panels = [(rows, columns) for below, rows in enumerate(spans) for columns in spans[: below + 1]]
    for table in in_threads(build, jobs, n_threads):
        deque(in_threads(partial(_add_panel, total, table), panels, min(n_threads, len(panels))), maxlen=0)
    for rows, columns in panels:
        total[columns, rows] = total[rows, columns].T
    return total


def _add_panel(total: np.ndarray, table: np.ndarray, panel: tuple[slice, slice]) -> None:
    total[panel] += table[panel[0]] @ table[panel[1]].T
