"""Running a solver to its end, under a progress bar, a checkpoint and early stopping."""

import threading
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

from hbfast.network.parameters import Parameters
from hbfast.training.checkpoint import Checkpoint
from hbfast.training.rows import Batch
from hbfast.training.solvers import Solver

PATIENCE = 10  # rounds without a gain on held-out rows


class Outcome(NamedTuple):
    parameters: Parameters
    loss_curve: list[float]
    n_iterations: int
    stiffness: float = 1.0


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

    def run(self, solver: Solver, name: str | None = None, held_out: Batch | None = None) -> Outcome:
        """Only a run with a `name` is checkpointed. With `held_out` rows, the best round on them wins."""
        objective, checkpoint = solver.objective, self.checkpoint if name else None
        curve: list[float] = []
        scores: list[float] = []
        best = np.empty(0)
        if checkpoint and (saved := checkpoint.state_of(str(name))):
            solver.restore(saved)
            curve, scores, best = saved["curve"].tolist(), saved["scores"].tolist(), saved["best"]

        def finished() -> bool:
            return solver.done or (len(scores) > 0 and len(scores) - 1 - int(np.argmin(scores)) >= PATIENCE)

        def state() -> dict[str, np.ndarray]:
            return solver.state() | {"curve": np.array(curve), "scores": np.array(scores), "best": best}

        shown = 0.0
        while not finished():
            if self._closed:
                raise CancelledError
            curve += solver.advance()
            if held_out is not None:
                score = objective.problem.mean_loss(solver.parameters(), objective.metric, held_out)
                scores.append(objective.problem.rows.ranks.first(score))
                if scores[-1] <= min(scores):
                    best = objective.to_vector(solver.parameters())
            if checkpoint:
                checkpoint.offer(str(name), state, finished())
            shown += self._show(1 / solver.n_rounds, curve[-1])
        self._show(1 - shown, curve[-1])
        parameters = objective.from_vector(best) if scores else solver.parameters()
        return Outcome(parameters, curve, solver.n_iterations, solver.stiffness)

    def _show(self, progress: float, loss: float) -> float:
        if self._bar is not None:
            with self._lock:
                self._bar.set_postfix_str(f"loss={loss:.4g}", refresh=False)
                self._bar.update(min(progress, (self._bar.total or np.inf) - self._bar.n))
        return progress
