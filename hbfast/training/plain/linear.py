"""Weights for units that stay where they are."""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, eigh, get_lapack_funcs, lstsq

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.driver import Quantity
from hbfast.network.parameters import Parameters
from hbfast.runtime.parallel import gram
from hbfast.training.mean_loss import MeanLoss
from hbfast.training.plan import Plan, RBFPlan
from hbfast.training.resources import Resources
from hbfast.training.solvers.lbfgs import minimise


class NormalEquations:
    """Least squares on the activations, summed in float64 over all rows. Classes count as one-hot."""

    def __init__(self, data: ScaledDataset, plan: Plan, units: Parameters, resources: Resources) -> None:
        self._data, self._plan, self._units, self._resources = data, plan, units, resources
        rows, n_units, evaluator = data.rows, len(units.centers), plan.evaluator(units, data.scaling.inputs)
        # Wide units are nearly constant; taking off their rough mean first keeps the digits of the rest.
        some = rows.summary.X[:: max(1, len(rows.summary.X) // 64)]
        shift = rows.agreed(evaluator.evaluate(Quantity.ACTIVATIONS, some).mean(axis=0))

        def table(batch: Batch) -> np.ndarray:
            values = evaluator.evaluate(Quantity.ACTIVATIONS, batch.X)
            values -= shift
            columns = np.hstack([np.ones((len(values), 1)), values, self.ideal(batch)]).T
            return columns if batch.weights is None else columns * np.sqrt(batch.weights, dtype=np.float64)

        chunks = rows.chunks(2 * n_units + rows.n_outputs, least=tuning.MIN_GRAM_ROWS)
        sums = rows.total(gram(table, chunks, 1 + n_units + rows.n_outputs, resources.n_threads))
        means = sums[0, 1:] / sums[0, 0]
        centred = sums[1 : 1 + n_units, 1:] - sums[0, 0] * np.outer(means[:n_units], means)
        self._gram, self._right = centred[:, :n_units], centred[:, n_units:]
        self._mean_values, self._mean_targets = means[:n_units] + shift, means[n_units:]
        self.size = float(np.trace(self._gram)) / n_units or 1.0

    def ideal(self, batch: Batch) -> np.ndarray:
        return self._plan.loss.ideal(self._data.targets(batch), self._data.rows.n_outputs)

    def solve(self, alpha: float) -> Parameters:
        """Minimise the summed squared error plus alpha |weights|^2. The bias is free."""
        matrix = self._gram + alpha * np.eye(len(self._gram))
        try:
            weights = cho_solve(cho_factor(matrix, check_finite=False), self._right)
        except LinAlgError:
            weights = lstsq(matrix, self._right, cond=1e-14, lapack_driver="gelsy")[0]
        return self._units._replace(weights=weights, bias=self._mean_targets - self._mean_values @ weights)

    def minimise_loss(self, alpha: float, n_iterations: int) -> Parameters:
        """The same for the plan's loss. Unless that is the square, by L-BFGS where the activations are white."""
        if self._plan.loss.quadratic:
            return self.solve(alpha)
        rows, decay = self._data.rows, alpha / self._data.rows.n_rows
        mean_loss = MeanLoss(self._data, self._plan, self._units, self._resources, "float64")
        variances, directions = eigh(self._gram / rows.n_rows)
        variances = variances.clip(min=1e-15 * variances[-1]) + 2 * decay / tuning.TYPICAL_CURVATURE + 1e-300
        whitener = directions / np.sqrt(variances)
        # Rows are the weights, then the bias, which takes up the activations' means.
        change = rows.agreed(np.block([[whitener, np.zeros((len(whitener), 1))], [-self._mean_values @ whitener, 1]]))

        def at(point: np.ndarray) -> Parameters:
            found = change @ point.reshape(len(change), -1)
            return self._units._replace(weights=found[:-1], bias=found[-1])

        def in_white(point: np.ndarray) -> tuple[float, np.ndarray]:
            found = at(point)
            value, gradient = mean_loss.value_and_gradient(found)
            slopes = np.vstack([gradient.weights + 2 * decay * found.weights, gradient.bias])
            return value + decay * float(np.sum(found.weights**2)), (change.T @ slopes).ravel()

        return at(minimise(in_white, np.zeros(len(change) * rows.n_outputs), n_iterations)[0])


def interpolate(
    data: ScaledDataset, plan: RBFPlan, units: Parameters, nodes: Batch, n_threads: int
) -> Parameters | None:
    """Solve the square system, with weights that sum to zero beside a bias. None if float64 cannot."""
    n_nodes, evaluator = len(nodes.X), plan.evaluator(units, data.scaling.inputs)
    system = np.ones((n_nodes + 1, n_nodes + 1))
    system[:-1, :-1] = evaluator.evaluate(Quantity.ACTIVATIONS, nodes.X, n_threads=n_threads)
    system[-1, -1] = 0
    system[np.diag_indices(n_nodes)] += plan.alpha / (1 if nodes.weights is None else nodes.weights)
    right = np.vstack([data.targets(nodes), np.zeros(data.rows.n_outputs)])
    *_, solution, singular = get_lapack_funcs("gesv", (system,))(system, right)
    if singular or not np.abs(system @ solution - right).max() < tuning.INTERPOLATION_TOLERANCE:
        return None
    return units._replace(weights=solution[:-1], bias=solution[-1])
