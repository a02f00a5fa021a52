"""Levenberg-Marquardt. The gradient comes from the kernels, and J^T J from `curvature`."""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from hbfast import tuning
from hbfast.training.curvature import gauss_newton
from hbfast.training.solvers.full_batch import FullBatchSolver

FIRST_DAMPING, MAX_DAMPING = 1e-3, 1e10  # from nearly Gauss-Newton to no step at all
LM_TOLERANCE = 1e-10  # a smaller relative gain is rounding


class LevenbergMarquardt(FullBatchSolver):
    ROUND_ITERATIONS = tuning.ROUND_ITERATIONS["lm"]

    @staticmethod
    def dtype(asked: str | None) -> str:
        return "float64"  # its steps are solved for, and need every digit of the gradient

    def iterate(self, count: int) -> list[float]:
        values: list[float] = []
        value, gradient = self.evaluate(self.vector)
        # Where such steps have run before, the usual damping would take dozens more to wear off.
        self.step_control = self.step_control or (value if self.objective.start.finished else FIRST_DAMPING)
        while len(values) < count and not self.converged:
            before = value
            value, gradient = self._step(value, gradient)
            self.converged = not value < before * (1 - LM_TOLERANCE)
            values.append(value)
        return values

    def _step(self, value: float, gradient: np.ndarray) -> tuple[float, np.ndarray]:
        """Damp until a step goes downhill, then adjust the damping to how well it was foreseen (Nielsen 1999)."""
        objective, parameters = self.objective, self.objective.from_vector(self.vector)
        curvature = gauss_newton(objective, parameters)
        diagonal = curvature.diagonal() + objective.penalty_terms(parameters, self.penalty)[1]
        growth = 2.0
        while self.step_control < MAX_DAMPING:
            damping = self.step_control / objective.scales**2
            np.fill_diagonal(curvature, diagonal + damping)
            step = objective.data.rows.agreed(_solve(curvature, -gradient))
            if step is not None:
                new_value, new_gradient = self.evaluate(self.vector + step)
                if new_value < value:
                    gain = (value - new_value) / (step @ (damping * step - gradient) / 2)
                    self.step_control *= objective.data.rows.agreed(max(1 / 3, 1 - (2 * gain - 1) ** 3))
                    self.vector = self.vector + step
                    return new_value, new_gradient
            self.step_control *= growth
            growth *= 2
        return value, gradient


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray | None:
    try:
        return cho_solve(cho_factor(matrix.T, check_finite=False), right, check_finite=False)
    except LinAlgError:
        return None
