"""Round units that stay where they are put."""

import math

import numpy as np

from hbfast import tuning
from hbfast.data.centers import distinct_rows, k_means, random_centers, spacing
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.bases import half_height
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources


class RoundUnits:
    def __init__(self, centers: np.ndarray, plan: RBFPlan, n_outputs: int) -> None:
        self._centers, self._plan, self._n_outputs = centers, plan, n_outputs
        gaps = spacing(centers)
        self._gaps = np.median(gaps) if METRICS[plan.metric].shared else np.sqrt(gaps * np.median(gaps))

    def at(self, relative_width: float) -> Parameters:
        """Without weights. A width that the plan gives takes the place of the relative one."""
        width, n_units = self._plan.width, len(self._centers)
        if width is None:
            width = relative_width * self._gaps / math.sqrt(2 * half_height(self._plan.basis))
        shape = METRICS[self._plan.metric].factor_shape(n_units, 1)
        if np.shape(width) not in ((), shape):
            raise ValueError(
                f"width must be one number, or with metric='spherical' one for each of the {n_units} units."
            )
        factors = np.broadcast_to(1 / (math.sqrt(2) * width), shape)
        return Parameters(self._centers, factors, np.zeros((n_units, self._n_outputs)), np.zeros(self._n_outputs), None)


def placed_units(data: ScaledDataset, plan: RBFPlan, resources: Resources) -> RoundUnits:
    centers = data.rows.remember("centers", lambda: data.rows.agreed(_centers(data, plan, resources)))
    return RoundUnits(centers, plan, data.rows.n_outputs)


def nodes_of(data: ScaledDataset) -> Batch:
    """All the distinct rows. Those that repeat count as one, at their mean target and with their summed weight."""
    X, Y, _ = rows = data.rows.sample(data.rows.n_rows, np.random.default_rng(0))
    _, firsts, groups = np.unique(data.inputs(rows), axis=0, return_index=True, return_inverse=True)
    masses = np.bincount(groups, rows.weighted(np.ones(len(X))))
    sums = np.stack([np.bincount(groups, rows.weighted(column)) for column in Y.T.astype(np.float64)], axis=1)
    return Batch(X[firsts], sums / masses[:, None], masses).take(np.argsort(firsts))


def _centers(data: ScaledDataset, plan: RBFPlan, resources: Resources) -> np.ndarray:
    if isinstance(plan.centers, np.ndarray):
        return data.scaling.inputs.apply(plan.centers)
    rng = resources.random("centers")
    if plan.n_units is None:
        u = data.inputs(data.rows.sample(data.rows.n_rows, rng))
        return u[distinct_rows(u)]
    sample = data.rows.sample(max(tuning.SUMMARY_ROWS, tuning.K_MEANS_ROWS_PER_UNIT * plan.n_units), rng)
    if plan.centers == "random":
        return random_centers(data.inputs(sample), plan.n_units, rng)
    return k_means(data.inputs(sample), sample.weights, plan.n_units, rng, resources.n_threads)
