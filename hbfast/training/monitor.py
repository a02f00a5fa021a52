"""Running a solver to its end, under a progress bar, a callback, a deadline, a checkpoint and early stopping."""

import itertools
import math
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.training.checkpoint import Checkpoint
from hbfast.training.state import State

JUDGED_ROUNDS = 10  # of a run, unless it may stop early; each costs a prediction of the held-out rows


class Solver(Protocol):
    """Works in rounds, between which it can be watched, saved and restored."""

    objective: Any
    n_rounds: int  # at most
    loss_curve: list[float]

    @property
    def done(self) -> bool: ...

    def advance(self) -> None:
        """Run one round."""

    def state(self) -> State:
        """With all that `restore` needs to go on to the same bits."""

    def restore(self, state: State) -> None: ...


class Judge(NamedTuple):
    """The loss on held-out rows. If it `stops` a run, the round that it scores lowest wins."""

    loss: Callable[[State], float]
    stops: bool


class Monitor:
    """Watches all the runs of one fit, which may be on several threads. `deadline` is by `time.monotonic`."""

    def __init__(
        self,
        verbose: bool = False,
        checkpoint: Checkpoint | None = None,
        callback: Callable[[float, float], Any] | None = None,
        deadline: float = math.inf,
    ) -> None:
        self.checkpoint, self.deadline = checkpoint, deadline
        self.curve: list[tuple[float, float]] = []  # progress from 0 to 1, and the held-out loss then
        self.cut_short = False  # whether any run has been
        self._verbose, self._callback, self._lock = verbose, callback, threading.RLock()
        self._bar: Any = None
        self._failure: Exception | None = None
        self._stopped, self._closed = threading.Event(), threading.Event()
        self._progress, self._stride, self._until = 0.0, 0.0, 1.0

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        if self._bar is not None:
            self._bar.close()
        if self._failure is not None:
            raise self._failure

    def should_stop(self, rows: Dataset) -> bool:
        """If any part of these rows should. All of them must ask."""
        return any(rows.from_all_parts(self._stopped.is_set() or time.monotonic() >= self.deadline))

    def quiet(self) -> "Monitor":
        """For runs that show nothing, but stop with the fit."""
        other = Monitor(deadline=self.deadline)
        other._stopped, other._closed = self._stopped, self._closed
        return other

    def begin(self, stage: str, total: float, until: float = 1.0) -> None:
        """Start a stage that takes the fit's progress `until` there. Each run counts as 1 of its `total`."""
        self._stride, self._until = max(until - self._progress, 0) / (total or 1.0), until
        if self._verbose:
            from tqdm.auto import tqdm

            if self._bar is not None:
                self._bar.close()
            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
            self._bar = tqdm(desc=stage, total=total or 1.0, bar_format=layout)

    def run(self, solver: Solver, name: str | None = None, judge: Judge | None = None) -> State:
        """Only a run with a `name` is checkpointed. One that is stopped has taken at least a round."""
        checkpoint = self.checkpoint if name else None
        scores: list[float] = []
        best = None
        if checkpoint and name in checkpoint.runs:
            state, scores, best = checkpoint.runs[name]
            solver.restore(state)

        def finished() -> bool:
            return solver.done or (len(scores) > 0 and len(scores) - 1 - int(np.argmin(scores)) >= tuning.PATIENCE)

        shown, stops, interval = 0.0, False, math.ceil(solver.n_rounds / JUDGED_ROUNDS)
        for number in itertools.count(1):
            if finished() or stops:
                break
            if self._closed.is_set():
                raise CancelledError
            solver.advance()
            shown, loss = shown + self.show(1 / solver.n_rounds, solver.loss_curve[-1]), math.nan
            if judge and (judge.stops or solver.done or number % interval == 0):
                loss = judge.loss(state := solver.state())
                if judge.stops:
                    scores = [*scores, loss]
                    best = state.parameters if loss <= min(scores) else best
            self.report(loss)
            stops = self.should_stop(solver.objective.data.rows) and not finished()
            if checkpoint:
                checkpoint.offer(str(name), lambda: (solver.state(), scores, best), finished() or stops)  # noqa: B023
        self.cut_short |= stops
        self.show(1 - shown, solver.loss_curve[-1])
        return solver.state() if best is None else replace(solver.state(), parameters=best)

    def report(self, loss: float) -> None:
        """Tell the callback the progress, and this held-out loss or, for NaN, the latest."""
        with self._lock:
            if not math.isnan(loss):
                self.curve.append((self._progress, loss))
            latest = self.curve[-1][1] if self.curve else math.nan
            try:
                if self._callback and not self._stopped.is_set() and self._callback(self._progress, latest):
                    self._stopped.set()
            except Exception as error:  # raised once the fit has stopped, so that no rank is left waiting
                self._failure = error
                self._stopped.set()

    def say(self, text: str) -> None:
        if self._bar is not None:
            self._bar.write(text, file=sys.stderr)

    def show(self, progress: float, loss: float | None = None) -> float:
        with self._lock:
            self._progress = max(self._progress, min(self._progress + progress * self._stride, self._until))
            if self._bar is not None:
                self._bar.set_postfix_str("" if loss is None else f"loss={loss:.4g}", refresh=False)
                self._bar.update(min(progress, self._bar.total - self._bar.n))
        return progress
