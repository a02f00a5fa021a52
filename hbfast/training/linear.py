"""Weights for units that stay where they are."""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, eigh, get_lapack_funcs, lstsq

from hbfast.kernels.driver import Quantity
from hbfast.network.metrics import Metric
from hbfast.network.parameters import Parameters
from hbfast.training.objective import Objective
from hbfast.training.parallel import in_threads
from hbfast.training.penalty import Penalty
from hbfast.training.problem import Problem
from hbfast.training.rows import Batch
from hbfast.training.solvers.lbfgs import minimise

INTERPOLATION_TOLERANCE = 1e-8  # of the targets' spread


class NormalEquations:
    """Least squares on the activations, summed in float64 over chunks and ranks. Classes count as one-hot."""

    def __init__(self, problem: Problem, units: Parameters, metric: Metric, sample: Batch) -> None:
        self.problem, self.units, self.metric = problem, units, metric
        n_units, ranks = len(units.centers), problem.rows.ranks
        # Wide units are nearly constant; taking off their rough mean first keeps the digits of the rest.
        some_rows = sample.X[:: max(1, len(sample.X) // 64)]
        shift = ranks.first(problem.evaluate(Quantity.ACTIVATIONS, units, metric, some_rows).mean(axis=0))

        def product(batch: Batch) -> np.ndarray:
            values = problem.evaluate(Quantity.ACTIVATIONS, units, metric, batch.X, n_threads=1)
            values -= shift
            table = np.hstack([np.ones((len(values), 1)), values, self.targets(batch)])
            if batch.weights is not None:
                table *= np.sqrt(batch.weights, dtype=np.float64)[:, None]
            return table.T @ table

        sums = np.zeros((1 + n_units + problem.n_outputs,) * 2)
        for part in in_threads(product, problem.rows.chunks(2 * n_units, least=n_units), problem.n_threads):
            sums += part
        means = ranks.sum(sums)[0, 1:] / sums[0, 0]
        centred = sums[1 : 1 + n_units, 1:] - sums[0, 0] * np.outer(means[:n_units], means)
        self.gram, self._right = centred[:, :n_units], centred[:, n_units:]
        self.mean_values, self._mean_targets = means[:n_units] + shift, means[n_units:]
        self.size = float(np.trace(self.gram)) / n_units or 1.0

    def targets(self, batch: Batch) -> np.ndarray:
        return self.problem.one_hot(batch.Y) if self.problem.classifies else self.problem.targets.apply(batch.Y)

    def solve(self, alpha: float) -> Parameters:
        """Minimise the summed squared error plus alpha |weights|^2. The bias is free."""
        matrix = self.gram + alpha * np.eye(len(self.gram))
        try:
            weights = cho_solve(cho_factor(matrix, check_finite=False), self._right)
        except LinAlgError:
            weights = lstsq(matrix, self._right, cond=1e-14, lapack_driver="gelsy")[0]
        return self.units._replace(weights=weights, bias=self._mean_targets - self.mean_values @ weights)


def softmax_weights(equations: NormalEquations, alpha: float, n_iterations: int = 100) -> Parameters:
    """Minimise the summed cross-entropy plus alpha |weights|^2, by L-BFGS where the activations are white."""
    problem, n_rows = equations.problem, equations.problem.rows.n_total
    objective = Objective(problem, equations.metric, equations.units, Penalty(alpha / n_rows), ("centers", "metrics"))
    variances, directions = eigh(equations.gram / n_rows)
    # The cross-entropy's curvature, p (1 - p), is about this on rows that matter.
    whitener = directions / np.sqrt(variances.clip(min=1e-15 * variances[-1]) + 2 * alpha / (0.05 * n_rows) + 1e-300)
    # Rows are the weights, then the bias, which takes up the activations' means.
    change = np.block([[whitener, np.zeros((len(whitener), 1))], [-equations.mean_values @ whitener, 1]])
    change = problem.rows.ranks.first(change)

    def in_white(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective.value_and_gradient((change @ point.reshape(len(change), -1)).ravel())
        return value, (change.T @ gradient.reshape(len(change), -1)).ravel()

    point, _ = minimise(in_white, np.zeros(len(change) * problem.n_outputs), n_iterations)
    return objective.from_vector((change @ point.reshape(len(change), -1)).ravel())


def interpolate(problem: Problem, units: Parameters, metric: Metric, nodes: Batch, alpha: float) -> Parameters | None:
    """Solve the square system, with weights that sum to zero beside a bias. None if float64 cannot."""
    n_nodes = len(nodes.X)
    system = np.ones((n_nodes + 1, n_nodes + 1))
    system[:-1, :-1] = problem.evaluate(Quantity.ACTIVATIONS, units, metric, nodes.X)
    system[-1, -1] = 0
    system[np.diag_indices(n_nodes)] += alpha / (1 if nodes.weights is None else nodes.weights)
    right = np.vstack([problem.targets.apply(nodes.Y), np.zeros(problem.n_outputs)])
    *_, solution, singular = get_lapack_funcs("gesv", (system,))(system, right)
    if singular or not np.abs(system @ solution - right).max() < INTERPOLATION_TOLERANCE:
        return None
    return units._replace(weights=solution[:-1], bias=solution[-1])
