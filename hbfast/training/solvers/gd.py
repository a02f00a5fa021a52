"""Poggio and Girosi's gradient descent: every parameter follows -omega times its gradient."""

import numpy as np

from hbfast import tuning
from hbfast.kernels.driver import Quantity
from hbfast.training.objective import Objective
from hbfast.training.solvers.full_batch import FullBatchSolver

MAX_GD_RATE, GD_SAMPLE_ROWS = 0.1, 1024  # for the first omega, which is halved if it is too high
GD_DIVERGENCE = 2  # times the starting loss: more than a wobble
GD_ROUNDING = 16  # in units of roundoff, by which a sum may seem to rise


class GradientDescent(FullBatchSolver):
    """A given omega is kept. Its own is halved whenever a step would go uphill, as curvature grows with the weights."""

    ROUND_ITERATIONS = tuning.ROUND_ITERATIONS["gd"]

    def __init__(self, objective: Objective, seed: int) -> None:
        super().__init__(objective, seed)
        self.step_control = objective.plan.learning_rate or _first_rate(objective, seed)

    def iterate(self, count: int) -> list[float]:
        values: list[float] = []
        given = self.objective.plan.learning_rate is not None
        at_start = self.evaluate(self.objective.to_vector(self.objective.start.parameters))[0] if given else 0
        value, gradient = self.evaluate(self.vector)
        rounding = GD_ROUNDING * np.finfo(self.objective.layout.shape.dtype).eps
        while len(values) < count:
            with np.errstate(all="ignore"):
                vector = self.vector - self.step_control * gradient
                new_value, new_gradient = self.evaluate(vector)
            if new_value <= (GD_DIVERGENCE * at_start + rounding if given else value * (1 + rounding)):
                self.vector, value, gradient = vector, new_value, new_gradient
                values.append(value)
            elif given or not self.step_control:
                raise ValueError(
                    f"Gradient descent diverged at iteration {len(self.loss_curve) + len(values) + 1}: with "
                    f"learning_rate={self.step_control:g} the loss rose to {new_value:.3g}. "
                    "Lower it, or use another solver."
                )
            else:
                self.step_control /= 2
        return values


def _first_rate(objective: Objective, seed: int) -> float:
    """Under the reciprocal of the loss's curvature in the weights."""
    data, start = objective.data, objective.start.parameters
    sample = data.rows.sample(GD_SAMPLE_ROWS, np.random.default_rng(seed))
    values = objective.plan.evaluator(start, data.scaling.inputs).evaluate(Quantity.ACTIVATIONS, sample.X)
    energy = 1 + np.mean(np.sum(values**2, axis=1))
    if start.linear is not None:
        energy += np.mean(np.sum(data.inputs(sample) ** 2, axis=1))
    return data.rows.agreed(min(MAX_GD_RATE, 0.5 / float(energy + objective.penalty.weight_decay)))
