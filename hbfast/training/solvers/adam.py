"""Minibatch Adam. The steps run in the driver; this file feeds it windows of rows, and steers it between rounds."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from hbfast import tuning
from hbfast.data.passes import Passes
from hbfast.kernels import isa, spatial
from hbfast.kernels.layout import aligned_zeros
from hbfast.network.parameters import Parameters
from hbfast.training.idle import relocate
from hbfast.training.objective import Objective
from hbfast.training.penalty import relaxation, stiffening
from hbfast.training.plan import HyperBFPlan
from hbfast.training.solvers.adam_memory import AdamMemory
from hbfast.training.solvers.soap_memory import SoapMemory
from hbfast.training.state import State

RATE_BY_UNITS = 0.3  # the power by which the rate falls with the units; a higher rate drives them off the data
RATE_BY_BATCH = 0.2  # the power by which the rate rises with the batch
LAYER_RATE = 0.07  # the peak rate of layers, at their usual batch
NEAR_UNITS_PER_AXIS = 20  # where far units are skipped, so many are near a row
LEARNING_RATE, RATE_UNITS_AND_BATCH = 0.09, (32, 512)  # the peak, in each parameter's natural size, for so many of each
STEPS_TO_RECOVER, ONWARD_RATE = 1500, (0.1, 0.5)  # a warm start's rate, beside a fresh one's
ROUNDS, MIN_ROUNDS = 50, 10  # points on the loss curve
SKIPPING_ROUNDS = 12  # fewer, as each begins by putting the units back in spatial order
MIN_ROUND_STEPS = 30  # or a small fit spends its time in Python
MAX_ROUND_ROWS = 1 << 22  # so that a long fit reports and checkpoints often
RELOCATION_SPAN, RELOCATION_STEPS = (0.05, 0.7), 90  # shares of the run, and the steps that it takes to settle
RELOCATION_INTERVAL_ROWS = 50_000  # or a small fit spends its time on surveys
STREAM_RATE = 0.01  # level, so it must be low enough to end on


class Adam:
    """The rate rises and then falls to zero over the plan's steps, unless this is one stretch of a stream.

    A stream's stretch has a `batch_weight`, that of its rows beside all so far. It goes on from the moments in
    the state, at a level rate and penalty, and is too short to turn a unit's axes or to relocate one.
    """

    def __init__(self, objective: Objective, seed: int, batch_weight: float | None = None) -> None:
        self.objective, self._seed, self._streams = objective, seed, batch_weight is not None
        plan, layout, rows, start = objective.plan, objective.layout, objective.data.rows, objective.start
        self._batch_rows, self._step, self._n_steps = plan.batch_rows(rows.n_rows), 0, plan.total_steps(rows.n_rows)
        is_spatial = spatial.is_spatial(layout)
        self._passes = Passes(rows, self._batch_rows, seed, objective.mean_loss.row_order if is_spatial else None)
        self._round_steps = _round_steps(self._n_steps, self._batch_rows, is_spatial)
        self.n_rounds = math.ceil(self._n_steps / self._round_steps)
        self.loss_curve: list[float] = []
        self._penalty_factor = start.penalty_factor

        remembered = start.memory if self._streams else {}
        self._age, self._batch_weight = float(remembered.get("age", 0)), batch_weight or 1.0
        self._n_earlier_steps = int(remembered.get("steps", 0))
        self._soap_memory = SoapMemory(layout)
        self._soap_memory.load(remembered)
        self._engine, self._stepper = objective.mean_loss.bind()
        self._is_projected = objective.mean_loss.is_projected  # the kernels then have other parameters than Adam
        self._values = aligned_zeros(layout.size, layout.shape.dtype) if self._is_projected else self._engine.packed
        self._adopt(AdamMemory(layout, turns_axes=False))
        self._memory.load(remembered)
        self._memory.set_scales(*objective.step_sizes(start.parameters))
        self._install(start.parameters)

    @staticmethod
    def dtype(asked: str | None) -> str:
        return asked or "float32"

    @property
    def done(self) -> bool:
        return self._step >= self._n_steps

    def advance(self) -> None:
        objective, rows, passes = self.objective, self.objective.data.rows, self._passes
        loss = self.loss_curve[-1] if self.loss_curve else objective.start.loss
        loss = loss and objective.targets_part(loss)
        self._penalty_factor, plan = self._factor_for(loss), objective.plan
        peaks = peak_rate(plan, objective.layout.n_units, self._batch_rows), peak_layer_rate(self._batch_rows)
        rate, layer_rate = (plan.learning_rate or self._rate_for(loss, peak) for peak in peaks)
        if self._starts_turning(loss):
            self._adopt(self._memory.turning())
        self._rule.steer(rate, layer_rate, objective.penalty.times(self._penalty_factor))
        if self._relocates_now():
            parameters, moved = relocate(objective, self._parameters(), np.random.default_rng([self._seed, self._step]))
            self._memory.renew(moved, objective.step_sizes(parameters)[0][moved])
            self._install(parameters)
        elif objective.mean_loss.reach is not None and self._step:
            self._install(self._parameters())

        stop, scale = min(self._step + self._round_steps, self._n_steps), passes.n_steps / rows.n_rows
        losses = []
        while self._step < stop:
            batch, order, first_pass, last_step = passes.window_at(self._step)
            steps = range(self._step, int(min(stop, last_step)))
            losses.append(
                self._stepper.descend(*batch, order, self._moves.capsule, steps, first_pass, passes.seed, scale)
            )
            self._step = steps.stop
        if self._rule.failure is not None:
            raise self._rule.failure
        self.loss_curve.append(float(rows.total(np.concatenate(losses)).mean()))
        if not (math.isfinite(self.loss_curve[-1]) and np.isfinite(self._values).all()):
            raise ValueError(f"Adam diverged at learning_rate={rate:g}. Lower it.")

    def state(self) -> State:
        counts = {
            "age": np.array(self._age + self._step * min(self._batch_weight, 1)),
            "steps": np.array(self._n_earlier_steps + self._step),
        }
        return replace(
            self.objective.start,
            parameters=self._parameters(),
            penalty_factor=self._penalty_factor,
            loss=self.loss_curve[-1],
            memory=self._memory.dump() | self._soap_memory.dump() | counts,
            loss_curve=list(self.loss_curve),
            n_iterations=math.ceil(self._step / self._passes.n_steps),
        )

    def restore(self, state: State) -> None:
        self.loss_curve, self._penalty_factor = list(state.loss_curve), state.penalty_factor
        self._step = min(len(self.loss_curve) * self._round_steps, self._n_steps)
        if state.memory["units"].shape[1] != self._memory.unit_vectors:
            self._adopt(self._memory.turning())
        self._memory.load(state.memory)
        self._soap_memory.load(state.memory)
        self._install(state.parameters)

    def _adopt(self, memory: AdamMemory) -> None:
        objective, rows, shape = self.objective, self.objective.data.rows, self.objective.layout.shape
        self._memory = memory
        rules = isa.variant("hbfast.training.solvers", "adam_rule", shape.isa, shape.dtype)
        self._moves = self._rule = rules.AdamRule(
            objective.layout,
            objective.metric,
            memory,
            self._soap_memory,
            0 if self._streams else self._n_steps,
            self._n_earlier_steps,
            self._age,
            self._batch_weight,
            partial(rows.total, self._stepper.gradient) if rows.is_spread else None,
        )
        if self._is_projected:
            self._moves = rules.TiedRule(self._rule, objective.layout, self._values, self._engine)

    def _starts_turning(self, loss: float | None) -> bool:
        plan, shape = self.objective.plan, self.objective.layout.shape
        if loss is None or self._streams or self._memory.n_rotations or not plan.turns_axes(shape):
            return False
        return plan.loss.noise(loss, shape.n_outputs) < tuning.TURNING_LOSS

    def _rate_for(self, loss: float | None, rate: float) -> float:
        """A step disturbs the outputs in proportion to the rate, so its peak must fall as the fit gets closer."""
        objective, layout = self.objective, self.objective.layout
        noise = math.inf if loss is None else objective.plan.loss.noise(loss, layout.shape.n_outputs)
        closeness = min(1, noise / tuning.NOISY_LOSS)
        if self._streams:
            return STREAM_RATE * math.sqrt(closeness * min(1, self._batch_rows / tuning.STREAM_BATCH_ROWS))
        if objective.start.loss is None:
            return rate * closeness**tuning.RATE_BY_LOSS
        # A trained network must stay in its valley, unless the run is long enough to find another.
        return rate * math.sqrt(closeness) * float(np.clip(self._n_steps / STEPS_TO_RECOVER, *ONWARD_RATE))

    def _factor_for(self, loss: float | None) -> float:
        plan, start, crowding = self.objective.plan, self.objective.start, self.objective.crowding
        if self._streams:
            return start.penalty_factor if plan.stiffens or plan.relaxes else 1.0
        if loss is None:
            return stiffening(plan, 1, crowding)
        n_outputs = self.objective.data.rows.n_outputs
        noise = plan.loss.noise(loss, n_outputs)
        relaxed = relaxation(plan, noise / (1 - crowding) ** 2) if crowding < 1 else 1.0
        # An earlier solver may have looked closer at how much could be memorised.
        inherited = max(relaxation(plan, noise), start.penalty_factor)
        return stiffening(plan, loss / n_outputs, crowding) * min(relaxed, inherited)

    def _relocates_now(self) -> bool:
        """At the first round after every so many steps, while those that are moved have time to settle."""
        early, late = (share * self._n_steps for share in RELOCATION_SPAN)
        interval = max(RELOCATION_STEPS, min(RELOCATION_INTERVAL_ROWS // self._batch_rows, self._n_steps // 4))
        due = self._step % interval < self._round_steps and self._step >= interval
        may = not (self._streams or self.objective.plan.top_is_layer or "centers" in self.objective.plan.fixed)
        return may and due and early < self._step < late

    def _parameters(self) -> Parameters:
        objective = self.objective
        found = Parameters.unpack(self._values, objective.layout, objective.metric.contract, self._memory.places)
        # What was held fixed keeps its float64 value.
        return objective.from_vector(objective.to_vector(found)) if objective.plan.fixed else found

    def _install(self, parameters: Parameters) -> None:
        """Pack the parameters, with the units in spatial order if far blocks are skipped."""
        objective = self.objective
        order = objective.data.rows.agreed(objective.mean_loss.unit_order(parameters))  # gradients are summed in it
        self._memory.arrange(order)
        objective.mean_loss.install(self._engine, parameters, order)
        if self._is_projected:
            self._values[:] = parameters.pack(objective.layout, objective.metric, order)
            self._moves.refresh()


def peak_rate(plan: HyperBFPlan, n_units: int, batch_rows: int) -> float:
    """The disturbances of many units add up, and those of a large batch are less often in vain."""
    usual_units, usual_batch = RATE_UNITS_AND_BATCH
    n_overlapping = min(n_units, NEAR_UNITS_PER_AXIS**plan.n_dims) if plan.skips else n_units
    by_units = (usual_units / max(n_overlapping, usual_units)) ** RATE_BY_UNITS
    return LEARNING_RATE * by_units * max(batch_rows / usual_batch, 1) ** RATE_BY_BATCH


def peak_layer_rate(batch_rows: int) -> float:
    return LAYER_RATE * (batch_rows / tuning.LAYER_BATCH_ROWS) ** RATE_BY_BATCH


def _round_steps(n_steps: int, batch_rows: int, skips: bool) -> int:
    n_rounds = SKIPPING_ROUNDS if skips else ROUNDS
    wanted = max(math.ceil(n_steps / n_rounds), min(MIN_ROUND_STEPS, n_steps // MIN_ROUNDS))
    return max(1, min(wanted, MAX_ROUND_ROWS // batch_rows))
