"""SciPy's L-BFGS. It starts afresh each round, since its memory cannot be put in a checkpoint."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from hbfast import tuning
from hbfast.data.leading import led
from hbfast.training.solvers.full_batch import FullBatchSolver

LBFGS_MEMORY = 20  # twice SciPy's, for these ill-conditioned problems


def minimise(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, count: int, tolerance: float = 1e-15
) -> tuple[np.ndarray, list[float]]:
    """Where at most `count` iterations end, and the value after each."""
    values: list[float] = []
    # SciPy's tests of convergence are absolute for values under 1, and would stop a close fit early.
    options = {"maxiter": count, "maxcor": LBFGS_MEMORY, "ftol": tolerance, "gtol": 1e-12}
    result = minimize(
        function,
        start,
        jac=True,
        method="L-BFGS-B",
        options=options,
        callback=lambda intermediate_result: values.append(float(intermediate_result.fun)),
    )
    return result.x, values or [float(result.fun)]


class LBFGS(FullBatchSolver):
    ROUND_ITERATIONS = tuning.ROUND_ITERATIONS["lbfgs"]

    def iterate(self, count: int) -> list[float]:
        scales = self.objective.scales

        def rescaled(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.evaluate(point * scales)
            return value, gradient * scales

        rows, start = self.objective.data.rows, self.vector / scales
        point, values = led(rows, lambda evaluate: minimise(evaluate, start, count), rescaled)
        self.vector, self.converged = point * scales, len(values) < count
        return values
