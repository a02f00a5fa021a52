"""What training adds to the mean loss. `solvers/adam_rule.pxi` has the same gradient, vectorised."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hbfast.kernels.layout import Shape
from hbfast.network.metrics import Metric


@dataclass(frozen=True)
class Penalty:
    """weight_decay sum a^2 + metric_decay sum |W|^2 + sparsity sum |column of W|, over all units.

    The last is a group lasso: a unit whose column for a feature is zero ignores that feature.
    """

    weight_decay: float = 0.0
    metric_decay: float = 0.0
    sparsity: float = 0.0
    SPARSITY_FLOOR: ClassVar[float] = 1e-3  # rounds off the lasso's corner at zero

    def times(self, factor: float) -> "Penalty":
        return Penalty(factor * self.weight_decay, factor * self.metric_decay, factor * self.sparsity)

    def evaluate(self, units: np.ndarray, metric: Metric, shape: Shape) -> tuple[float, np.ndarray]:
        """The penalty on one row per unit, and the stiffness c for which its gradient is c * units."""
        factors, weights = units[:, shape.n_dims : shape.weights_start], units[:, shape.weights_start :]
        columns = metric.columns(shape.n_dims, shape.rank)
        squares = np.full((len(units), shape.n_dims), self.SPARSITY_FLOOR**2)
        np.add.at(squares.T, columns, factors.T**2)
        norms = np.sqrt(squares)
        value = (
            self.weight_decay * np.sum(weights**2)
            + self.metric_decay * np.sum(factors**2)
            + self.sparsity * np.sum(norms - self.SPARSITY_FLOOR)
        )
        stiffness = np.zeros_like(units)
        stiffness[:, shape.n_dims : shape.weights_start] = 2 * self.metric_decay + self.sparsity / norms[:, columns]
        stiffness[:, shape.weights_start :] = 2 * self.weight_decay
        return float(value), stiffness
