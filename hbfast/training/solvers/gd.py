"""Poggio and Girosi's gradient descent: every parameter follows -omega times its gradient."""

import numpy as np

from hbfast.kernels.driver import Quantity
from hbfast.training.objective import Objective
from hbfast.training.solvers import FullBatchSolver


class GradientDescent(FullBatchSolver):
    ROUND_ITERATIONS = 20

    def iterate(self, count: int) -> list[float]:
        values = []
        ceiling = 2 * self.objective.value_and_gradient(self.objective.to_vector(self.objective.start))[0] + 1e-6
        _, gradient = self.objective.value_and_gradient(self.vector)
        for step in range(count):
            with np.errstate(all="ignore"):
                self.vector = self.vector - self.rate * gradient
                value, gradient = self.objective.value_and_gradient(self.vector)
            if not value <= ceiling:
                raise ValueError(
                    f"Gradient descent diverged at iteration {self.iteration + step + 1}: with "
                    f"learning_rate={self.rate:g} the loss rose to {value:.3g}. Lower it, or use another solver."
                )
            values.append(value)
        return values


def safe_rate(objective: Objective, X: np.ndarray) -> float:
    """A rate under the reciprocal of the loss's curvature in the weights, judged on the rows `X`."""
    problem, start = objective.problem, objective.start
    energy = 1 + np.mean(np.sum(problem.evaluate(Quantity.ACTIVATIONS, start, objective.metric, X) ** 2, axis=1))
    if start.linear is not None:
        energy += np.mean(np.sum(problem.inputs.apply(X) ** 2, axis=1))
    return min(0.1, 0.5 / float(energy + objective.penalty.weight_decay))
