"""The processes that train one network together. Without a communicator there is just this one."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np

from hbfast.runtime.parallel import Job, in_teams

T = TypeVar("T")
PATIENCE = 5.0  # seconds for which a rank that has failed waits for the others to end too


class Ranks:
    def __init__(self, comm: Any = None) -> None:
        if comm is not None and not hasattr(comm, "Allreduce"):
            raise TypeError(f"comm must be an mpi4py communicator such as MPI.COMM_WORLD, not {comm!r}.")
        self._comm = comm
        self.size: int = 1 if comm is None else comm.Get_size()
        self.rank: int = 0 if comm is None else comm.Get_rank()
        if self.size > 1:
            from mpi4py import MPI
            from mpi4py.util import pkl5

            # Before MPI-4, mpi4py's own collectives cannot send a pickle of over 2 GB.
            self._comm = pkl5.Intracomm(comm) if isinstance(comm, MPI.Intracomm) else comm

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return [value] if self.size == 1 else self._comm.allgather(value)

    def first(self, value: T) -> T:
        """Rank 0's value, on every rank."""
        return value if self.size == 1 else self._comm.bcast(value)

    def sum(self, array: np.ndarray) -> np.ndarray:
        """Add a contiguous array over ranks, in place."""
        if self.size > 1:
            from mpi4py import MPI

            self._comm.Allreduce(MPI.IN_PLACE, array)
        return array

    def decide(self, choose: Callable[[], T]) -> T:
        """What `choose` returns on rank 0, which alone calls it. It must not communicate."""
        with self.failing_together():
            choice = choose() if self.rank == 0 else None
        return cast(T, self.first(choice))

    def share(self, run: Callable[[Job, int], T], jobs: Sequence[Job], n_threads: int) -> list[T]:
        """All results on every rank. `run` takes a job and its number of threads, and must not communicate."""
        own = jobs[self.rank :: self.size]
        with self.failing_together():
            results = in_teams(run, own, n_threads)
        by_rank = self.gather(results)
        return [by_rank[number % self.size][number // self.size] for number in range(len(jobs))]

    def require_same(self, what: str, value: object) -> None:
        values = self.gather(value)
        for rank, other in enumerate(values):
            if other != values[0]:
                raise ValueError(f"Ranks must agree on {what}, but rank 0 has {values[0]} and rank {rank} has {other}.")

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Raise on every rank if the block raises on any, so none waits for ever. It must not communicate."""
        failure = None
        try:
            yield
        except Exception as error:
            if self.size == 1:
                raise
            failure = error
        kind = next((kind for kind in (TypeError, OSError, MemoryError) if isinstance(failure, kind)), ValueError)
        for rank, report in enumerate(self.gather(failure and (kind, str(failure)))):
            if report:
                raise report[0](f"On rank {rank}: {report[1]}") from failure

    @contextmanager
    def ending_together(self, explain: Callable[[BaseException], None]) -> Iterator[None]:
        """For a whole program. A rank that fails alone would leave the rest waiting, so it explains and ends all."""
        if self.size == 1:
            yield
            return
        apart = self._comm.Dup()  # from any collective call in which the others are stuck
        try:
            yield
        except BaseException as error:
            everyone, deadline = apart.Ibarrier(), time.monotonic() + PATIENCE
            while not everyone.Test():
                if time.monotonic() > deadline:
                    explain(error)
                    time.sleep(0.5)  # for the launcher to pass the words on
                    self._comm.Abort(1)
                time.sleep(0.01)
            raise
        apart.Ibarrier().Wait()
