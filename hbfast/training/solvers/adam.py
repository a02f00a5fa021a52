"""Minibatch Adam. The steps run in the driver; this file feeds it windows of rows."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from hbfast import tuning
from hbfast.data.passes import Passes
from hbfast.kernels import isa, spatial
from hbfast.kernels.layout import aligned_zeros
from hbfast.network.parameters import Parameters
from hbfast.training.objective import Objective
from hbfast.training.penalty import relaxation, stiffening
from hbfast.training.state import State

MOMENTS = ("first", "second")


class Adam:
    """The rate rises and then falls to zero over the plan's steps, unless this is one stretch of a stream.

    A stream's stretch has a `batch_weight`, that of its rows beside all so far. It goes on from the moments in
    the state, at a level rate and penalty.
    """

    def __init__(self, objective: Objective, seed: int, batch_weight: float | None = None) -> None:
        self.objective, self._streams = objective, batch_weight is not None
        plan, layout, rows, start = objective.plan, objective.layout, objective.data.rows, objective.start
        batch_rows, n_steps = plan.batch_rows(rows.n_rows), plan.total_steps(rows.n_rows)
        self._passes = Passes(rows, batch_rows, seed, objective.mean_loss.row_order)
        self._step, self._n_steps = 0, n_steps
        self._round_steps = _round_steps(n_steps, batch_rows, spatial.can_skip(layout.shape, layout.n_units))
        self.n_rounds = math.ceil(n_steps / self._round_steps)
        self.loss_curve: list[float] = []
        self._rate = plan.learning_rate or _own_rate(start.loss, batch_rows if self._streams else None)
        self._penalty_factor = self._factor_for(start.loss)

        memory = start.memory if self._streams else {}
        self._age, self._tick = float(memory.get("age", 0)), min(batch_weight or 1.0, 1.0)
        names = ("values", *MOMENTS, "rates")
        self._packed = {name: aligned_zeros(layout.size, layout.shape.dtype) for name in names}
        self._engine, self._stepper = objective.mean_loss.bind(self._packed["values"])
        self._rule = isa.variant("hbfast.training.solvers", "adam_rule", layout.shape.isa, layout.shape.dtype).AdamRule(
            layout,
            objective.metric,
            *(self._packed[name] for name in names[1:]),
            0 if self._streams else n_steps,
            self._age,
            batch_weight or 1.0,
            partial(rows.total, self._stepper.gradient) if rows.is_spread else None,
        )
        self._rates = tuple(self._rate * part for part in objective.step_sizes())
        self._install(start.parameters, memory)

    @staticmethod
    def dtype(asked: str | None) -> str:
        return asked or "float32"

    @property
    def done(self) -> bool:
        return self._step >= self._n_steps

    def advance(self) -> None:
        if self.loss_curve:
            self._penalty_factor = self._factor_for(self.loss_curve[-1])
        self._rule.penalise(self.objective.penalty.times(self._penalty_factor))
        if self.objective.mean_loss.reach is not None:
            self._install(self._parameters(), self._memory())
        rows, passes, losses = self.objective.data.rows, self._passes, []
        stop, scale = min(self._step + self._round_steps, self._n_steps), passes.n_steps / rows.n_rows
        while self._step < stop:
            batch, order, first_pass, last_step = passes.window_at(self._step)
            steps = range(self._step, int(min(stop, last_step)))
            losses.append(
                self._stepper.descend(*batch, order, self._rule.capsule, steps, first_pass, passes.seed, scale)
            )
            self._step = steps.stop
        if self._rule.failure is not None:
            raise self._rule.failure
        self.loss_curve.append(float(rows.total(np.concatenate(losses)).mean()))
        if not (math.isfinite(self.loss_curve[-1]) and np.isfinite(self._packed["values"]).all()):
            raise ValueError(f"Adam diverged at learning_rate={self._rate:g}. Lower it.")

    def state(self) -> State:
        return replace(
            self.objective.start,
            parameters=self._parameters(),
            penalty_factor=self._penalty_factor,
            loss=self.loss_curve[-1],
            memory=self._memory(),
            loss_curve=list(self.loss_curve),
            n_iterations=math.ceil(self._step / self._passes.n_steps),
        )

    def restore(self, state: State) -> None:
        self.loss_curve, self._penalty_factor = list(state.loss_curve), state.penalty_factor
        self._step = min(len(self.loss_curve) * self._round_steps, self._n_steps)
        self._install(state.parameters, state.memory)

    def _factor_for(self, loss: float | None) -> float:
        plan, start, crowding = self.objective.plan, self.objective.start, self.objective.crowding
        if self._streams:
            return start.penalty_factor if plan.stiffens or plan.relaxes else 1.0
        if loss is None:
            return stiffening(plan, 1, crowding)
        # Adam's own jitter hides how little noise there is, so it keeps a relaxation but finds none itself.
        kept = max(relaxation(plan, loss), min(start.penalty_factor, 1))
        return stiffening(plan, loss / self.objective.data.rows.n_outputs, crowding) * kept

    def _parameters(self) -> Parameters:
        objective = self.objective
        found = Parameters.from_rows(*self._unpack("values"), objective.layout, objective.metric.contract)
        # What was held fixed keeps its float64 value.
        return objective.from_vector(objective.to_vector(found)) if objective.plan.fixed else found

    def _memory(self) -> dict[str, np.ndarray]:
        memory = {"age": np.array(self._age + self._step * self._tick)}
        for name in MOMENTS:
            memory[f"{name}_units"], memory[f"{name}_affine"] = self._unpack(name)
        return memory

    def _unpack(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        units, affine = self.objective.layout.unpack(self._packed[name])
        return units[np.argsort(self._unit_order)], affine

    def _install(self, parameters: Parameters, memory: dict[str, np.ndarray]) -> None:
        """Pack everything, with the units in spatial order if far blocks are skipped."""
        layout = self.objective.layout
        order = self._unit_order = self.objective.mean_loss.unit_order(parameters)
        units = parameters.units(self.objective.metric)
        self._packed["values"][:] = layout.pack_parameters(units[order], parameters.affine())
        self._packed["rates"][:] = layout.pack(self._rates[0][order], self._rates[1])
        for name in MOMENTS if memory else ():
            self._packed[name][:] = layout.pack(memory[f"{name}_units"][order], memory[f"{name}_affine"])
        self._engine.refresh()


def _round_steps(n_steps: int, batch_rows: int, skips: bool) -> int:
    n_rounds = tuning.SKIPPING_ROUNDS if skips else tuning.ROUNDS
    wanted = max(math.ceil(n_steps / n_rounds), min(tuning.MIN_ROUND_STEPS, n_steps // tuning.MIN_ROUNDS))
    return max(1, min(wanted, tuning.MAX_ROUND_ROWS // batch_rows))


def _own_rate(loss: float | None, stream_batch_rows: int | None) -> float:
    """A step disturbs the outputs in proportion to the rate, so a network that already fits well takes a lower one."""
    if loss is None and stream_batch_rows is None:
        return tuning.LEARNING_RATE
    closeness = 1 if loss is None else min(1, loss / tuning.NOISY_LOSS)
    smallness = 1 if stream_batch_rows is None else min(1, stream_batch_rows / tuning.STREAM_BATCH_ROWS)
    return tuning.ONWARD_LEARNING_RATE * math.sqrt(closeness * smallness)
