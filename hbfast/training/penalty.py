"""What training adds to the mean loss. `solvers/adam_rule.pxi` has the same gradient, vectorised."""

from dataclasses import dataclass

import numpy as np

from hbfast import tuning
from hbfast.kernels.layout import Shape
from hbfast.network.metrics import Metric
from hbfast.training.plan import HyperBFPlan

STIFFENING, MAX_STIFFENING = 600, 50  # times loss and crowding, so that it is felt from a few percent of noise
LAYER_PENALTY = 10  # on metric_alpha: nothing but their factors limits how steep hidden units can make a network


@dataclass(frozen=True)
class Penalty:
    """weight_decay |a|^2 + metric_decay |W|^2 + sparsity sum |column of W| for each unit, and linear_decay |L|^2.

    The third is a group lasso: a unit whose column for a feature is zero ignores that feature. The layers below the
    units add layer_decay |W|^2.
    """

    weight_decay: float = 0.0
    metric_decay: float = 0.0
    sparsity: float = 0.0
    linear_decay: float = 0.0
    layer_decay: float = 0.0

    def times(self, factor: float) -> "Penalty":
        return Penalty(*(factor * strength for strength in vars(self).values()))

    def evaluate(self, units: np.ndarray, metric: Metric, shape: Shape) -> tuple[float, np.ndarray]:
        """The penalty on one row per unit, and the c for which its gradient is c * units."""
        factors, weights = units[:, shape.n_dims : shape.weights_start], units[:, shape.weights_start :]
        columns = metric.columns(shape.n_dims, shape.rank)
        squares = np.full((len(units), shape.n_dims), tuning.SPARSITY_FLOOR**2)
        np.add.at(squares.T, columns, factors.T**2)
        norms = np.sqrt(squares)
        value = (
            self.weight_decay * np.sum(weights**2)
            + self.metric_decay * np.sum(factors**2)
            + self.sparsity * np.sum(norms - tuning.SPARSITY_FLOOR)
        )
        curvatures = np.zeros_like(units)
        curvatures[:, shape.n_dims : shape.weights_start] = 2 * self.metric_decay + self.sparsity / norms[:, columns]
        curvatures[:, shape.weights_start :] = 2 * self.weight_decay
        return float(value), curvatures


def planned_penalty(plan: HyperBFPlan, factor_scale: float, n_averaged: int) -> Penalty:
    """Beside the summed loss. For an average of members it is the mean of their own penalties."""
    by_factors = plan.metric_alpha / factor_scale**2, plan.feature_alpha / factor_scale
    n_averaged = 1 if plan.has_layers else n_averaged  # or each member would fit other noise, at a share of the price
    return Penalty(
        plan.alpha * n_averaged,
        by_factors[0] / n_averaged,
        by_factors[1] / n_averaged,
        plan.alpha,
        LAYER_PENALTY * plan.metric_alpha,
    )


def stiffening(plan: HyperBFPlan, loss_per_output: float, crowding: float) -> float:
    """A factor on penalties that no held-out rows have judged: noisy data and many parameters need more."""
    wanted = STIFFENING * min(crowding, 1) * loss_per_output
    return float(np.clip(wanted, 1, MAX_STIFFENING)) if plan.stiffens else 1.0


def relaxation(plan: HyperBFPlan, noise: float) -> float:
    """A factor that lets a fit close in on data with little noise, where a fixed penalty would set a floor."""
    return min(1.0, noise / tuning.NOISY_LOSS) if plan.relaxes else 1.0
