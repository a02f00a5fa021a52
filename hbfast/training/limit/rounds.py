"""The rounds of training on a pool, and what is left of their budget."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lstsq

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.training.finish import run_lm
from hbfast.training.limit.pool import Pool
from hbfast.training.limit.spikes import crests
from hbfast.training.penalty import relaxation
from hbfast.training.plan import PENALTIES, HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.runs import objective_for, run_afresh
from hbfast.training.solvers import SOLVERS
from hbfast.training.solvers.adam import peak_rate
from hbfast.training.state import State

FIRST_LIMIT_UNITS = 4  # few enough for a plane
TIGHT_LIMIT = 1e-3  # in spreads: under it, Levenberg-Marquardt is worth its cost
GROWING_RATE = 0.7  # of a fresh run's
SOLVED_ROWS_PER_UNIT, MAX_SOLVED_UNITS = 50, 512  # for the closing solve of such a round, whose cost is their cube
LM_ROWS_PER_PARAMETER, LM_ROUNDS_LEFT = 6, 2  # that it trains on; and the budget must have room for so many


class Rounds:
    """`limit` is on the scaled targets."""

    def __init__(
        self, data: ScaledDataset, plan: HyperBFPlan, pool: Pool, limit: float, budget: float, resources: Resources
    ) -> None:
        self._data, self._pool, self._left, self._resources = data, pool, budget, resources
        self._rng, self._count = resources.random("rounds"), 0
        # The limit says how little noise there is, however many parameters it takes.
        factor = relaxation(plan, min(limit / tuning.LIMIT_OVER_NOISE, 1) ** 2)
        relaxed = {name: factor * getattr(plan, name) for name in PENALTIES}
        self._plan = replace(plan, **relaxed, relaxes=False)
        self._is_tight = plan.lm_iterations > 0 and limit < TIGHT_LIMIT

    def first(self) -> State:
        plan = replace(self._plan, n_units=FIRST_LIMIT_UNITS) if self._plan.prunes else self._plan
        return run_afresh(self._repeated_rows(plan), plan, self._resources, name="first round")

    def next(self, state: State) -> State:
        self._count += 1
        plan, name, n_outputs = self.plan_after(state), f"round {self._count}", self._data.rows.n_outputs
        n_rows = min(len(self._pool.rows.X), LM_ROWS_PER_PARAMETER * plan.n_parameters(n_outputs))
        exact_work = plan.lm_iterations * plan.lm_work(n_rows * self._data.rows.values_per_target, n_outputs)
        if self._is_tight and LM_ROUNDS_LEFT * exact_work < self._left:
            self._left -= exact_work
            return run_lm(self._dealt_out(self._pool.weighted(n_rows, self._rng)), plan, state, self._resources, name)
        objective = objective_for(self._repeated_rows(plan), plan, replace(state, finished=False), self._resources)
        return self._resources.monitor.run(SOLVERS[plan.solver](objective, int(self._rng.integers(1 << 40))), name)

    def affords(self, state: State) -> bool:
        return self.plan_after(state).work(len(self._pool.rows.X), self._data.rows.n_outputs) <= self._left

    def plan_after(self, state: State) -> HyperBFPlan:
        """A warm start's usual rate would be too low to bring new units in."""
        plan = replace(self._plan, n_units=len(state.parameters.centers))
        if plan.solver != "adam" or plan.learning_rate:
            return plan
        closeness = min(1, (state.loss or 0) / tuning.NOISY_LOSS + tuning.ERROR_FLOOR) ** tuning.RATE_BY_LOSS
        peak = peak_rate(plan, plan.n_units, plan.batch_rows(len(self._pool.rows.X)))
        return replace(plan, learning_rate=GROWING_RATE * closeness * peak)

    def polished(self, state: State) -> State:
        """With weights from a solve, where steps fall short. They cancel too closely to be trained on from."""
        found, data, plan = state.parameters, self._data, self._plan
        is_slow = plan.lm_iterations > 0 and not plan.turns_axes(plan.shape(data.n_dims, data.rows.n_outputs))
        if not (self._is_tight or is_slow) or data.rows.has_jacobians or len(found.centers) > MAX_SOLVED_UNITS:
            return state
        rows = self._pool.weighted(SOLVED_ROWS_PER_UNIT * len(found.centers), self._rng)
        evaluator = plan.evaluator(found, data.scaling.inputs)
        roots = np.sqrt(rows.masses)[:, None]
        design = roots * np.c_[np.ones(len(roots)), evaluator.evaluate(Quantity.ACTIVATIONS, rows.X)]
        residuals = roots * (data.targets(rows) - evaluator.evaluate(Quantity.OUTPUTS, rows.X))
        # Or a unit that the rows barely see would take a huge weight.
        in_u = plan.evaluator(found, ColumnMap.identity(data.n_dims))
        peaks = in_u.evaluate(Quantity.ACTIVATIONS, crests(found, in_u, data.inputs(rows)))
        design = np.vstack([design, np.c_[np.ones(len(peaks)), peaks]])
        residuals = np.pad(residuals, [(0, len(peaks)), (0, 0)])
        change = data.rows.agreed(lstsq(design, residuals, tuning.RANK_TOLERANCE, lapack_driver="gelsy")[0])
        return replace(
            state, parameters=found._replace(bias=found.bias + change[0], weights=found.weights + change[1:])
        )

    def _repeated_rows(self, plan: HyperBFPlan) -> ScaledDataset:
        """For a round by this plan, which is paid for now."""
        data = self._dealt_out(self._pool.repeated(self._rng))
        self._left -= plan.work(data.rows.n_rows, data.rows.n_outputs)
        return data

    def _dealt_out(self, rows: Batch) -> ScaledDataset:
        return replace(self._data, rows=self._data.rows.dealt_out(rows))
