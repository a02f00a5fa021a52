"""Several outputs, as they are best trained: without those that are noise, or as their principal components."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import eye_array

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import merged
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import reciprocal, tame_rows
from hbfast.kernels.layout import ColumnMap
from hbfast.selection.plain.survey import predictability
from hbfast.training.coordinates import standardised
from hbfast.training.plan import Plan
from hbfast.training.resources import Resources
from hbfast.training.state import State
from hbfast.validation.held_out import HeldOut, targets_at

MODE_ROWS = 400  # on which the outputs' principal components are found
NOISE_EDGE, SMOOTH_MODE = 3, 0.1  # a mode is no noise at so many times the median one, or if it is so predictable
LEAST_MODE = 1e-6  # of the first; no fit is that close
MAX_MODE_SURPRISE = 4  # times what the modes leave of those rows, that they may leave of all


class Outputs(NamedTuple):
    """`dataset` has the targets to train on. Times `back`, they are the user's on the `standard` scale."""

    dataset: Dataset
    standard: ColumnMap | None = None  # None: they are the user's own
    back: Any = None  # a matrix, which may be sparse
    is_lossy: bool = False  # whether any part of the targets is left out

    def restored(self, state: State) -> State:
        if self.standard is None:
            return state
        scaling = state.scaling._replace(targets=self.standard)
        return replace(state, scaling=scaling, parameters=state.parameters.with_outputs(self._standard))

    def restored_rows(self, held_out: HeldOut, given: Dataset) -> HeldOut:
        """With the targets of the `given` dataset, which hold what was left out too."""
        if (standard := self.standard) is None:
            return held_out

        def restored(values: np.ndarray) -> np.ndarray:
            return standard.offset + self._standard(values) * reciprocal(standard.transform)

        def with_own_targets(rows: Batch) -> Batch:
            return rows._replace(Y=targets_at(given, rows.X, restored(rows.Y)) if self.is_lossy else restored(rows.Y))

        fewer = held_out.up_to(max(tuning.SAMPLE_VALUES // given.n_targets, tuning.MIN_SUMMARY_ROWS))
        rows = with_own_targets(fewer.rows)
        return fewer._replace(rows=rows, predictions=restored(fewer.predictions), trained=rows)

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return values @ self.back


def outputs_for(dataset: Dataset, plan: Plan, emphasis: np.ndarray, resources: Resources) -> Outputs:
    """Outputs of no `emphasis` are left to their means. That of the others counts only in finding their modes."""
    kept = np.flatnonzero(emphasis)
    may_have_modes = len(kept) >= tuning.MIN_FIELD_OUTPUTS and dataset.n_rows >= tuning.MIN_ROWS_TO_JUDGE
    if (
        (emphasis.all() and not may_have_modes)
        or not plan.loss.quadratic
        or dataset.has_jacobians
        or dataset.lacks_targets
    ):
        return Outputs(dataset)
    standard, back = standardised(dataset, plan).scaling.targets, eye_array(len(emphasis), format="csr")[kept]
    lost = (reciprocal(standard.transform) * (emphasis == 0)) ** 2
    stressed = ColumnMap.of(standard.offset[kept], (standard.transform * emphasis)[kept])
    if may_have_modes and (
        found := _modes(standardised(dataset.with_targets(lambda _, Y: Y[:, kept], stressed), plan), resources)
    ):
        axes, variance, left = found
        size, lost[kept] = math.sqrt(variance / axes.shape[1]), left * reciprocal(stressed.transform) ** 2
        forward = ColumnMap.of(stressed.offset, stressed.transform[:, None] * axes / size)
        back = (size * axes.T / emphasis[kept]) @ back
    elif emphasis.all():
        return Outputs(dataset)
    else:
        forward = ColumnMap.of(stressed.offset, standard.transform[kept])
    rows = dataset.with_targets(lambda _, Y: forward.apply(Y[:, kept]), ColumnMap.identity(back.shape[0]))
    return Outputs(rows, standard, back, bool(lost.any()))


def _modes(data: ScaledDataset, resources: Resources) -> tuple[np.ndarray, float, np.ndarray] | None:
    """Orthonormal axes that hold all of the targets but noise, the variance along them, and the mean square left of
    each output. None unless they are far fewer than the outputs."""
    rows = data.rows
    sample = rows.sample(MODE_ROWS, resources.random("outputs")).without_negligible()
    sample = sample.take(tame_rows(data.inputs(sample)))
    nodes = merged(sample, data.inputs(sample))
    if rows.agreed(len(nodes.X) < tuning.MIN_ROWS_TO_JUDGE):
        return None
    table = data.targets(nodes)
    left, values, right = np.linalg.svd(table, full_matrices=False)
    stands_out = values > NOISE_EDGE * np.median(values)
    is_smooth = predictability(data, nodes, left, resources.n_threads) > SMOOTH_MODE
    wanted = np.flatnonzero((stands_out | is_smooth) & (values > LEAST_MODE * values[0]))
    count = rows.agreed(int(wanted.max(initial=-1)) + 1)
    if not 0 < 2 * count <= min(table.shape):
        return None
    # One step of the power method over all rows, which takes out the sample's noise.
    axes, product = rows.agreed(right[:count].T), np.zeros((rows.n_targets, count))
    for batch in rows.chunks():
        product += batch.weighted(data.targets(batch).T) @ (data.targets(batch) @ axes)
    axes, kept, lost = rows.agreed(np.linalg.qr(rows.total(product)).Q), np.zeros(1), np.zeros(rows.n_targets)
    for batch in rows.chunks():
        scores = (targets := data.targets(batch)) @ axes
        kept += batch.weighted((scores**2).sum(axis=1)).sum() / rows.n_rows
        lost += batch.weighted(((targets - scores @ axes.T) ** 2).T).sum(axis=1) / rows.n_rows
    variance, lost = float(rows.total(kept)[0]), rows.total(lost)
    # Far more than the sample left is no noise, but something that happens in few rows.
    expected = np.sum(values[count:] ** 2) / len(table) + LEAST_MODE**2 * variance
    if rows.agreed(lost.sum() > min(variance, MAX_MODE_SURPRISE * expected)):
        return None
    return axes, variance, lost
