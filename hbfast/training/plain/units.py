"""Round units that stay where they are put."""

import math
from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.centers import distinct_rows, k_means, pooled, random_centers, spacing
from hbfast.data.dataset import Batch
from hbfast.data.duplicates import merged
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import reciprocal, tame_rows
from hbfast.kernels.bases import half_height, traits_of
from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.plan import Plan, RBFPlan
from hbfast.training.resources import Resources

MIN_STRETCH_RATIO = 1.2  # features whose scales are more alike are left so


def with_round_units(plan: RBFPlan) -> RBFPlan:
    """One diagonal metric for all units is the same as round units on stretched features."""
    if METRICS[plan.metric].isotropic:
        return plan
    if plan.width is None:
        return replace(plan, metric="global")
    return replace(plan, metric="global", width=1.0, stretch=np.ones(plan.n_features) / plan.width)


def stretched(data: ScaledDataset, stretch: np.ndarray | None) -> ScaledDataset:
    if stretch is None:
        return data
    offset, transform, _ = data.scaling.inputs
    return replace(data, scaling=data.scaling._replace(inputs=ColumnMap.of(offset, transform * stretch)))


def as_given(standard: ScaledDataset) -> np.ndarray:
    """The stretch that gives the features back the proportions of their own units."""
    sizes = reciprocal(standard.scaling.inputs.transform)
    return np.where(sizes > 0, sizes / (sizes.max() or 1.0), 1).clip(min=1e-100)


def is_uneven(stretch: np.ndarray | None) -> bool:
    return stretch is not None and bool(stretch.max() > MIN_STRETCH_RATIO * stretch.min())


def round_units(centers: np.ndarray, plan: RBFPlan, n_outputs: int) -> Parameters:
    """Without weights. A width that the plan gives takes the place of the relative one."""
    metric, width, n_units = METRICS[plan.metric], plan.width, len(centers)
    if traits_of(plan.basis).power:  # any width gives the same function, and this one keeps q near 1
        width = float(np.ptp(centers, axis=0).max()) or 1.0
    elif width is None:
        spacings = spacing(centers)
        spacings = np.median(spacings) if metric.shared else np.sqrt(spacings * np.median(spacings))
        width = plan.relative_width * spacings / math.sqrt(2 * half_height(plan.basis))
    shape = metric.factor_shape(n_units, 1)
    if np.shape(width) not in ((), shape):
        raise ValueError(f"width must be one number, or with metric='spherical' one for each of the {n_units} units.")
    factors = np.broadcast_to(1 / (math.sqrt(2) * width), shape)
    return Parameters(centers, factors, np.zeros((n_units, n_outputs)), np.zeros(n_outputs), None)


def ridge_scale(units: Parameters, plan: Plan) -> float:
    """For a basis that grows, `alpha` is measured against G of the plain distance, so that no width enters."""
    power = traits_of(plan.basis).power
    return float(units.factors.flat[0]) ** power if power else 1.0


def candidate_rows(data: ScaledDataset, plan: RBFPlan, resources: Resources) -> Batch:
    """Those among which the centres are placed."""
    size = max(tuning.SUMMARY_ROWS, tuning.K_MEANS_ROWS_PER_UNIT * (plan.n_units or data.rows.n_rows))
    # Among few rows, twins would get a unit each.
    merges = data.rows.n_rows <= tuning.DRAWN_ROWS_PER_UNIT * max(plan.n_units or size, tuning.PLAIN_UNITS[0])

    def draw() -> Batch:
        sample = data.rows.sample(size, resources.random("candidates"))
        if plan.n_units is not None:
            sample = sample.without_negligible()
            sample = sample.take(tame_rows(data.inputs(sample), tuning.MAX_SPLINE_RANGE))
        return merged(sample, data.inputs(sample)) if merges else sample

    return data.rows.remember(("candidates", size, merges), draw)


def placed_centers(data: ScaledDataset, plan: RBFPlan, candidates: Batch, resources: Resources) -> np.ndarray:
    """`data` has the plan's stretch."""
    if isinstance(plan.centers, np.ndarray):
        return data.scaling.inputs.apply(plan.centers)

    def place() -> np.ndarray:
        u, rng = data.inputs(candidates), resources.random("centers")
        if plan.n_units is None:
            return u[distinct_rows(u)]
        if plan.centers == "random":
            return random_centers(u, plan.n_units, rng)
        if not plan.is_pooled:
            return k_means(u, candidates.weights, plan.n_units, rng, resources.n_threads)
        # Under weights, a mean could all but be its heaviest row.
        count = min(plan.n_units, max(len(u) // 2, 1))
        return pooled(k_means(u, None, count, rng, resources.n_threads), u)

    return data.rows.remember(("centers", plan.n_units, plan.centers, data.scaling.inputs.transform.tobytes()), place)
