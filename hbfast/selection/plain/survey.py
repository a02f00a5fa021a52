"""What choosing needs to know of the rows before it tries anything."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import merged
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import column_ranges, standardise, tame_rows
from hbfast.selection.plain.options import BELLS, RBFOptions, unsearched_plain_plan
from hbfast.training.plain.linear import rows_if_wide
from hbfast.training.plain.nodes import NodeSystem
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources

MAX_LINEAR_TERMS = 2048  # the cost of trying them grows as their square


class Survey(NamedTuple):
    sample: Batch
    nodes: Batch  # some of it in random order, without twins
    wide_rows: Batch | None  # all the rows, if they are fewer than the features
    may_have_trend: bool  # a linear term can be afforded and determined, and no row is too far out for it
    may_grow: bool  # likewise a spline
    emphasis: np.ndarray  # on each output; 0 if it is noise
    predictable: np.ndarray
    stretch: np.ndarray | None = None  # of the features, as kriging would have it, where that is to be tried
    groups: np.ndarray | None = None  # that the user gave the sample

    def with_alphas(self, plan: RBFPlan, alphas: np.ndarray) -> RBFPlan:
        return replace(
            plan, alpha=float(alphas[self.emphasis.argmax()]), output_alphas=alphas if np.ptp(alphas) else None
        )


def surveyed(data: ScaledDataset, plan: RBFPlan, sample: Batch, emphasis: np.ndarray, resources: Resources) -> Survey:
    """Every part of the rows must take part."""
    rows, weighty = data.rows, sample if plan.interpolates else sample.without_negligible()
    nodes = weighty.take(resources.random("nodes").permutation(len(weighty.X)))
    some = nodes.take(slice(tuning.TRIAL_NODES))
    some = some.take(tame_rows(data.inputs(some)))
    if not plan.interpolates:
        nodes = some = merged(some, data.inputs(some))
    predictable = np.zeros(rows.n_outputs)
    if rows.n_targets > 1:
        emphasis = emphasis * (data.scaling.targets.transform > 0)
        predictable = emphasis * predictability(data, some, data.targets(some), resources.n_threads)
    extent, n_terms = relative_ranges(rows).max(), min(data.n_dims, rows.n_rows)
    usable = n_terms <= MAX_LINEAR_TERMS and extent <= tuning.MAX_SPLINE_RANGE
    if plan.interpolates:  # the linear term has no ridge, and must be determined with any row left out
        may_have_trend, may_grow = usable and 2 * n_terms < len(nodes.X), usable and n_terms + 2 < len(nodes.X)
    else:  # a spline spends a unit on each side condition
        seen = extent <= tuning.WILD_FEATURE or len(sample.X) == rows.n_rows
        may_have_trend, may_grow = usable, usable and seen and 2 * n_terms < (plan.n_units or rows.n_rows)
    return Survey(sample, nodes, rows_if_wide(data), may_have_trend, may_grow, emphasis, predictable)


def predictability(data: ScaledDataset, nodes: Batch, targets: np.ndarray, n_threads: int) -> np.ndarray:
    """From 0 for a column of `targets` that neighbouring nodes say nothing of, to 1."""
    smooth = unsearched_plain_plan(RBFOptions(basis=BELLS[0], centers="all"), len(targets), data.n_dims)
    smooth = replace(smooth, relative_width=tuning.MIDDLING_WIDTH)
    system = NodeSystem(data, smooth, nodes, tuning.FIRST_NUGGETS[1], n_threads)
    residuals = system.held_out(system.fit(targets), np.arange(len(targets))[:, None])
    explained = 1 - (residuals**2).mean(axis=0) / (targets.var(axis=0) + 1e-200)
    return explained.clip(0, 1) ** 2 * (np.ptp(targets, axis=0) > 0)


def relative_ranges(rows: Dataset) -> np.ndarray:
    """Each feature's range over its spread, which one fill value makes enormous."""
    low, high = column_ranges(rows)
    with np.errstate(over="ignore"):
        return (high / 2 - low / 2) * (2 * standardise(rows).transform)
