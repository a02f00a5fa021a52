"""Running a solver to its end, under a progress bar, a checkpoint and early stopping."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from hbfast import tuning
from hbfast.training.checkpoint import Checkpoint
from hbfast.training.state import State


class Solver(Protocol):
    """Works in rounds, between which it can be watched, saved and restored."""

    n_rounds: int  # at most
    loss_curve: list[float]

    @property
    def done(self) -> bool: ...

    def advance(self) -> None:
        """Run one round."""

    def state(self) -> State:
        """With all that `restore` needs to go on to the same bits."""

    def restore(self, state: State) -> None: ...


class Monitor:
    """Watches all the runs of one fit, which may be on several threads."""

    def __init__(self, verbose: bool = False, checkpoint: Checkpoint | None = None) -> None:
        self.checkpoint = checkpoint
        self._verbose = verbose
        self._bar: Any = None
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if self._bar is not None:
            self._bar.close()

    def begin(self, stage: str, n_runs: int | None) -> None:
        """Start a new bar, over `n_runs` runs if their number is known."""
        if self._verbose:
            from tqdm.auto import tqdm

            if self._bar is not None:
                self._bar.close()
            progress = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}" if n_runs else "{n:.0f} fits, {elapsed}"
            self._bar = tqdm(desc=stage, total=n_runs, bar_format=f"{{desc}}: {progress}{{postfix}}")

    def run(self, solver: Solver, name: str | None = None, judge: Callable[[State], float] | None = None) -> State:
        """Only a run with a `name` is checkpointed. With a `judge`, the round that it scores lowest wins."""
        checkpoint = self.checkpoint if name else None
        scores: list[float] = []
        best = None
        if checkpoint and name in checkpoint.runs:
            state, scores, best = checkpoint.runs[name]
            solver.restore(state)

        def finished() -> bool:
            return solver.done or (len(scores) > 0 and len(scores) - 1 - int(np.argmin(scores)) >= tuning.PATIENCE)

        shown = 0.0
        while not finished():
            if self._closed:
                raise CancelledError
            solver.advance()
            if judge:
                state = solver.state()
                scores = [*scores, judge(state)]
                best = state.parameters if scores[-1] <= min(scores) else best
            if checkpoint:
                checkpoint.offer(str(name), lambda: (solver.state(), scores, best), finished())  # noqa: B023
            shown += self.show(1 / solver.n_rounds, solver.loss_curve[-1])
        self.show(1 - shown, solver.loss_curve[-1])
        return solver.state() if best is None else replace(solver.state(), parameters=best)

    def say(self, text: str) -> None:
        if self._bar is not None:
            self._bar.write(text, file=sys.stderr)

    def show(self, progress: float, loss: float | None = None) -> float:
        if self._bar is not None:
            with self._lock:
                self._bar.set_postfix_str("" if loss is None else f"loss={loss:.4g}", refresh=False)
                self._bar.update(min(progress, (self._bar.total or np.inf) - self._bar.n))
        return progress
