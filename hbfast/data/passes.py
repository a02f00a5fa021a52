"""Passes over a dataset in minibatches, such that each pass takes every row exactly once."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from hbfast.data.dataset import Batch, Dataset

WINDOW_BYTES = 1 << 24  # long enough to hide a disk's latency, short enough to keep memory flat
WINDOW_RUNS = 256  # places in the table that a window draws from, so that a sorted table trains as a shuffled one
# Features for each target. Such a row is several cache lines, which are best read together from wherever they lie.
WIDE_ROW = 32


class Window(NamedTuple):
    """Rows in memory, from which the driver draws some steps' batches."""

    batch: Batch
    order: np.ndarray | None  # of the batch's rows, which may leave some out
    first_pass: range  # the steps that take each of these rows once
    last_step: float  # where the next window takes over


def count_windows(dataset: Dataset) -> int:
    """Into how many pieces of a comfortable size this rank's rows fall."""
    return max(1, math.ceil(dataset.n_local * dataset.row_bytes / WINDOW_BYTES))


class Passes:
    """A pass has `n_steps` batches of at most `batch_size` rows, over all ranks, and a window holds whole batches.

    `arrange`, unless None, gives an order for a window's rows.
    """

    def __init__(
        self, dataset: Dataset, batch_size: int, seed: int, arrange: Callable[[np.ndarray], np.ndarray | None] | None
    ) -> None:
        self.n_steps = math.ceil(dataset.n_rows / batch_size)
        self.seed = seed + (dataset.ranks.rank << 40)
        self._dataset, self._arrange = dataset, arrange
        self._n_windows = min(count_windows(dataset), self.n_steps)
        self._is_wide = dataset.n_features >= WIDE_ROW * dataset.n_targets
        self._in_place = dataset.in_place() if self._is_wide and not (arrange or dataset.has_jacobians) else None
        self._reading: dict[int, Future[Window]] = {}

    def window_at(self, step: int) -> Window:
        """The next one is read from disk meanwhile."""
        number = 0 if self._n_windows == 1 else ((step + 1) * self._n_windows - 1) // self.n_steps
        wanted = range(number, number + 1 + (self._n_windows > 1))
        if list(self._reading) != list(wanted):
            reader = ThreadPoolExecutor(1)
            self._reading = {each: self._reading.get(each) or reader.submit(self._read, each) for each in wanted}
            reader.shutdown(wait=False)
        return self._reading[number].result()

    def _read(self, number: int) -> Window:
        steps = range(*((number + end) * self.n_steps // self._n_windows for end in (0, 1)))
        if self._n_windows == 1:
            batch, last_step = self._dataset.take(slice(None)), math.inf
        elif self._in_place is not None:
            return Window(self._in_place, np.concatenate(list(map(np.arange, *self._runs(steps)))), steps, steps.stop)
        else:
            batch, last_step = self._dataset.take_runs(*self._runs(steps)), steps.stop
        batch = batch._replace(X=np.ascontiguousarray(batch.X)) if self._is_wide else batch
        return Window(batch, self._arrange(batch.X) if self._arrange else None, steps, last_step)

    def _runs(self, steps: range) -> tuple[np.ndarray, np.ndarray]:
        """Long runs of rows from all over the table: each stretch of it has one slot for each step of the pass."""
        n_rows, n_slots = self._dataset.n_local, self.n_steps
        n_stretches = min(WINDOW_RUNS, max(1, n_rows // self._n_windows))
        turns = np.random.default_rng([self.seed, steps.start // n_slots]).integers(n_slots, size=n_stretches)
        first = (turns + steps.start) % n_slots
        # A run that passes the end of its stretch goes on at the beginning.
        slots = np.stack([0 * first, first + len(steps) - n_slots, first, first + len(steps)], axis=1).clip(0, n_slots)
        edges = np.arange(n_stretches + 1)[:, None] * n_rows // n_stretches
        starts, stops = (edges[:-1] + slots * np.diff(edges, axis=0) // n_slots).reshape(-1, 2).T
        wanted = (stops > starts) | (np.arange(len(starts)) == 0)  # one at least, for the rows' shape
        return starts[wanted], stops[wanted]
