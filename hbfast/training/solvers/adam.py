"""Minibatch Adam. The steps run in the driver; this file feeds it windows of rows."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from hbfast.kernels import isa, spatial
from hbfast.kernels.layout import aligned_zeros
from hbfast.network.parameters import Parameters
from hbfast.training.objective import Objective
from hbfast.training.rows import Batch
from hbfast.training.solvers import Solver

N_ROUNDS = 50
MIN_ROUND_STEPS = 30  # or a small fit spends its time in Python
N_SKIPPING_ROUNDS = 12  # each begins by putting the units back in spatial order
MAX_ROUND_ROWS = 1 << 22  # so that a long fit reports and checkpoints often


class Schedule(NamedTuple):
    n_steps: int
    batch_rows: int  # over all ranks
    learning_rate: float
    seed: int
    decays: bool = True
    stiffens: bool = False  # the penalty follows the loss


class Adam(Solver):
    def __init__(self, objective: Objective, schedule: Schedule) -> None:
        self.objective, self.schedule = objective, schedule
        problem, layout, rows = objective.problem, objective.layout, objective.problem.rows
        self.step, self.last_step = 0, schedule.n_steps
        n_rounds = N_SKIPPING_ROUNDS if spatial.can_skip(layout.shape, layout.n_units) else N_ROUNDS
        wanted_steps = max(math.ceil(schedule.n_steps / n_rounds), min(MIN_ROUND_STEPS, schedule.n_steps // 10))
        self._round_steps = max(1, min(wanted_steps, MAX_ROUND_ROWS // schedule.batch_rows))
        self.n_rounds = math.ceil(schedule.n_steps / self._round_steps)
        self._packed = {
            name: aligned_zeros(layout.size, problem.dtype) for name in ("values", "first", "second", "rates")
        }
        self._engine = problem.engine(layout, self._packed["values"], objective.reach)
        share = rows.n_local / rows.n_total
        self._stepper = problem.stepper(self._engine, min(math.ceil(schedule.batch_rows * share), rows.n_local))
        self._scale = share / max(1, self._stepper.batch_rows)
        self._rule = isa.variant("hbfast.training.solvers", "adam_rule", layout.shape.isa, problem.dtype).AdamRule(
            layout,
            objective.metric,
            *(self._packed[name] for name in ("first", "second", "rates")),
            schedule.n_steps if schedule.decays else 0,
            (lambda gradient=self._stepper.gradient: rows.ranks.sum(gradient)) if rows.ranks.size > 1 else None,
        )
        self.stiffness = objective.stiffening(problem.n_outputs) if schedule.stiffens else 1.0
        self._windows: dict[int, Future[tuple[Batch, np.ndarray | None]]] = {}
        self._seed = schedule.seed + (rows.ranks.rank << 40)
        start = (objective.start.units(objective.metric), objective.start.affine())
        zeros = tuple(np.zeros_like(part) for part in start)
        rates = tuple(schedule.learning_rate * part for part in objective.step_sizes())
        self._install({"values": start, "first": zeros, "second": zeros, "rates": rates})

    @property
    def done(self) -> bool:
        return self.step >= self.last_step

    @property
    def n_iterations(self) -> int:
        """Passes over the rows."""
        return math.ceil(self.step * self.schedule.batch_rows / self.objective.problem.rows.n_total)

    def advance(self) -> list[float]:
        self._rule.penalise(self.objective.penalty.times(self.stiffness))
        if self.objective.reach is not None:
            self._install(self._extract())
        rows, losses = self.objective.problem.rows, []
        stop = min(self.step + self._round_steps, self.last_step)
        window_steps = max(1, rows.n_local // (rows.n_windows * max(1, self._stepper.batch_rows)))
        while self.step < stop:
            number = self.step // window_steps if rows.n_windows > 1 else 0
            end = min(stop, (number + 1) * window_steps) if rows.n_windows > 1 else stop
            batch, order = self._window(number)
            losses.append(
                self._stepper.descend(*batch, self._rule.capsule, self.step, end, self._seed, self._scale, order)
            )
            self.step = end
        if self._rule.failure is not None:
            raise self._rule.failure
        loss = float(rows.ranks.sum(np.concatenate(losses)).mean())
        if not (math.isfinite(loss) and np.isfinite(self._packed["values"]).all()):
            raise ValueError(f"Adam diverged at learning_rate={self.schedule.learning_rate:g}. Lower it.")
        if self.schedule.stiffens and not self.done:
            self.stiffness = self.objective.stiffening(loss)
        return [loss]

    def parameters(self) -> Parameters:
        objective = self.objective
        found = Parameters.from_rows(*self._unpack("values"), objective.layout, objective.metric.contract)
        # What was held fixed keeps its float64 value.
        return objective.from_vector(objective.to_vector(found))

    def state(self) -> dict[str, np.ndarray]:
        state = {"step": np.array(self.step), "stiffness": np.array(self.stiffness)}
        for name, (units, affine) in self._extract().items():
            state |= {f"{name}_units": units, f"{name}_affine": affine}
        return state

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.step, self.stiffness = int(state["step"]), float(state["stiffness"])
        self._install({name: (state[f"{name}_units"], state[f"{name}_affine"]) for name in self._packed})

    def _unpack(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        units, affine = self.objective.layout.unpack(self._packed[name])
        return units[np.argsort(self._unit_order)], affine

    def _extract(self) -> dict[str, tuple[np.ndarray, ...]]:
        return {name: self._unpack(name) for name in self._packed}

    def _install(self, arrays: dict[str, tuple[np.ndarray, ...]]) -> None:
        """Pack everything, with the units in spatial order if far blocks are skipped."""
        objective, layout = self.objective, self.objective.layout
        self._unit_order = np.arange(layout.n_units)
        if objective.reach is not None:
            parameters = Parameters.from_rows(
                arrays["values"][0], arrays["values"][1], layout, objective.metric.contract
            )
            self._unit_order = objective.unit_order(parameters)
        for name, (units, affine) in arrays.items():
            pack = layout.pack_parameters if name == "values" else layout.pack
            self._packed[name][:] = pack(units[self._unit_order], affine)
        self._engine.refresh()

    def _window(self, number: int) -> tuple[Batch, np.ndarray | None]:
        """A window and its spatial order. The next one is read from disk meanwhile."""
        rows = self.objective.problem.rows

        def read(number: int) -> tuple[Batch, np.ndarray | None]:
            batch = rows.window(number, self._seed)
            return batch, self.objective.row_order(batch.X)

        wanted = range(number, number + 1 + (rows.n_windows > 1))
        if list(self._windows) != list(wanted):
            reader = ThreadPoolExecutor(1)
            self._windows = {each: self._windows.get(each) or reader.submit(read, each) for each in wanted}
            reader.shutdown(wait=False)
        return self._windows[number].result()
