"""What the solvers that see all rows at each iteration share."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from hbfast.training.curvature import leverage
from hbfast.training.objective import Objective
from hbfast.training.penalty import Penalty, relaxation, stiffening
from hbfast.training.state import State


class FullBatchSolver(ABC):
    """Works on the flat vector of free parameters. The penalty follows the loss from one round to the next.

    Every number that a branch depends on is `agreed`, since each part of the rows rounds in its own way.
    """

    ROUND_ITERATIONS: int

    def __init__(self, objective: Objective, seed: int) -> None:
        self.objective = objective
        self.n_rounds = math.ceil(objective.plan.n_steps / self.ROUND_ITERATIONS)
        self.vector = objective.to_vector(objective.start.parameters)
        self.loss, self.penalty_factor = objective.start.loss, objective.start.penalty_factor
        self.loss_curve: list[float] = []
        self.converged = False
        self.step_control = 0.0  # gradient descent's rate, or Levenberg-Marquardt's damping

    @staticmethod
    def dtype(asked: str | None) -> str:
        return asked or "float64"

    @abstractmethod
    def iterate(self, count: int) -> list[float]:
        """Up to `count` iterations; returns the objective after each."""

    @property
    def done(self) -> bool:
        return self.converged or len(self.loss_curve) >= self.objective.plan.n_steps

    @property
    def penalty(self) -> Penalty:
        return self.objective.penalty.times(self.penalty_factor)

    def evaluate(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        return self.objective.data.rows.agreed(self.objective.value_and_gradient(vector, self.penalty))

    def advance(self) -> None:
        objective, rows = self.objective, self.objective.data.rows
        if self.loss is not None:
            self.penalty_factor = rows.agreed(self._factor_for(objective.targets_part(self.loss)))
        self.loss_curve += self.iterate(min(self.ROUND_ITERATIONS, objective.plan.n_steps - len(self.loss_curve)))
        penalty = objective.penalty_terms(objective.from_vector(self.vector), self.penalty)[0]
        self.loss = rows.agreed(max(self.loss_curve[-1] - penalty, 0.0))

    def _factor_for(self, loss: float) -> float:
        """A low loss shows low noise only as far as the fit could not have memorised the rows, so it is corrected
        as in generalised cross-validation (Craven and Wahba 1979)."""
        objective, plan = self.objective, self.objective.plan
        if not (plan.stiffens or plan.relaxes) or self.penalty == Penalty():
            return 1.0
        left = max(1 - leverage(objective, objective.from_vector(self.vector), self.penalty), 1e-9)
        noise = loss / left if left > 1e-9 else loss
        stiffer = stiffening(plan, noise / objective.data.rows.n_outputs, objective.crowding)
        return stiffer * relaxation(plan, plan.loss.noise(loss / left**2, objective.data.rows.n_outputs))

    def state(self) -> State:
        return replace(
            self.objective.start,
            parameters=self.objective.from_vector(self.vector),
            penalty_factor=self.penalty_factor,
            loss=self.loss,
            memory={"converged": np.array(self.converged), "step_control": np.array(self.step_control)},
            loss_curve=list(self.loss_curve),
            n_iterations=len(self.loss_curve),
        )

    def restore(self, state: State) -> None:
        self.vector = self.objective.to_vector(state.parameters)
        self.loss, self.penalty_factor, self.loss_curve = state.loss, state.penalty_factor, list(state.loss_curve)
        self.converged, self.step_control = bool(state.memory["converged"]), float(state.memory["step_control"])
