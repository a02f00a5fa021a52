"""Solvers for one `Objective`. Each works in rounds, between which it can be watched, saved and restored."""

from abc import ABC, abstractmethod

import numpy as np

from hbfast.network.parameters import Parameters
from hbfast.training.objective import Objective


class Solver(ABC):
    objective: Objective
    n_rounds: int  # at most
    stiffness = 1.0  # the factor by which the solver has raised the penalty

    @property
    @abstractmethod
    def done(self) -> bool: ...

    @property
    @abstractmethod
    def n_iterations(self) -> int: ...

    @abstractmethod
    def advance(self) -> list[float]:
        """Run one round, and return its points on the loss curve."""

    @abstractmethod
    def parameters(self) -> Parameters: ...

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to go on to the same bits."""

    @abstractmethod
    def restore(self, state: dict[str, np.ndarray]) -> None: ...


class FullBatchSolver(Solver):
    """A solver on the flat vector of free parameters. With `relaxes`, the penalty falls with the loss."""

    ROUND_ITERATIONS: int

    def __init__(self, objective: Objective, max_iter: int, relaxes: bool = False, rate: float = 0.0) -> None:
        self.objective = self._given = objective
        self.max_iter, self._relaxes = max_iter, relaxes
        self.n_rounds = -(-max_iter // self.ROUND_ITERATIONS)
        self.vector = objective.to_vector(objective.start)
        self.iteration, self.converged, self.loss = 0, False, np.inf
        self.rate = rate  # gradient descent's step, or Levenberg-Marquardt's damping

    @abstractmethod
    def iterate(self, count: int) -> list[float]:
        """Up to `count` iterations; returns the objective after each."""

    @property
    def done(self) -> bool:
        return self.converged or self.iteration >= self.max_iter

    @property
    def n_iterations(self) -> int:
        return self.iteration

    def advance(self) -> list[float]:
        if self._relaxes:
            self.objective = self._given.relaxed(self.loss)
        values = self.iterate(min(self.ROUND_ITERATIONS, self.max_iter - self.iteration))
        self.iteration += len(values)
        self.loss = max(values[-1] - self.objective.penalty_terms(self.parameters())[0], 0.0)
        return values

    def parameters(self) -> Parameters:
        return self.objective.from_vector(self.vector)

    def state(self) -> dict[str, np.ndarray]:
        return {"vector": self.vector, "progress": np.array([self.iteration, self.converged, self.loss, self.rate])}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        iteration, converged, self.loss, self.rate = state["progress"].tolist()
        self.vector, self.iteration, self.converged = state["vector"], int(iteration), bool(converged)
