"""Checks that a run has done no harm."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import with_medians
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.training.mean_loss import row_losses
from hbfast.training.objective import Objective
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.runs import probe, probe_rows
from hbfast.training.solvers.adam import peak_layer_rate, peak_rate
from hbfast.training.state import State

SPIKE_NEIGHBOURS = 7  # of a row, between which and it a fit is checked for spikes
RUINED_SHARE, RUINED_MARGIN = 0.5, 0.05  # of the probe's gain that is lost, and of a constant's loss, to call it ruin


def is_surely_worse(state: State, objective: Objective, sample: Batch) -> bool:
    """Whether the objective has risen since its start, by more than the luck of a `sample` of its rows explains."""
    penalty, rows = objective.penalty.times(state.penalty_factor), objective.data.rows
    before, after = (
        row_losses(objective.plan, each, sample, objective.resources.n_threads)
        + objective.penalty_terms(each.parameters, penalty)[0]
        for each in (objective.start, state)
    )
    luck = np.std(after - before) * math.sqrt(1 / len(before) - 1 / rows.n_rows)
    return rows.agreed(bool(np.mean(after - before) > luck))


def overshoot(data: ScaledDataset, plan: HyperBFPlan, state: State, trusted: State) -> float:
    """How far a fit spikes between neighbouring rows, as a close one may where the target jumps: beyond the range
    of the targets and of a `trusted` fit, as a share of that range."""
    sample = data.rows.summary
    u = data.inputs(sample)
    neighbours = u[KDTree(u).query(u, list(range(1, min(len(u), SPIKE_NEIGHBOURS) + 1)))[1]]
    between = np.concatenate([share * neighbours + (1 - share) * u[:, None] for share in (0.25, 0.5)])
    found, other = (
        plan.evaluator(each.parameters, ColumnMap.identity(data.n_dims)).evaluate(
            Quantity.OUTPUTS, between.reshape(-1, data.n_dims)
        )
        for each in (state, trusted)
    )
    found, known = plan.loss.link(found), np.vstack([plan.loss.link(other), with_medians(data.targets(sample))])
    excess = np.maximum(found.max(axis=0) - known.max(axis=0), known.min(axis=0) - found.min(axis=0))
    return data.rows.agreed(float(np.max((excess - 1e-6) / (np.ptp(known, axis=0) + 1e-300))))


def require_sound_rate(data: ScaledDataset, plan: HyperBFPlan, state: State, resources: Resources) -> None:
    """Too high a rate throws the units off the data with no rise in the loss, which then looks as if the targets
    were noise. So a run at a rate above Adam's own is set beside a brief one at that."""
    rate, n_rows = plan.learning_rate, data.rows.n_rows
    if plan.solver != "adam" or rate is None or n_rows < tuning.MIN_ROWS_TO_JUDGE:
        return
    batch_rows = plan.batch_rows(n_rows)
    if rate <= (
        peak_layer_rate(batch_rows) if plan.has_layers else peak_rate(plan, len(state.parameters.centers), batch_rows)
    ):
        return
    rest, held_out = probe_rows(data.rows.of(data.rows.summary), resources)
    brief = probe(replace(data, rows=rest), plan, resources, min(plan.total_steps(n_rows), tuning.PROBE_STEPS))
    targets = data.targets(held_out)
    level = plan.loss.baseline(targets, held_out.weights, rest.n_outputs)
    constant = held_out.weighted(plan.loss.value(np.tile(level, (len(targets), 1)), targets)).mean()
    found, possible = (row_losses(plan, each, held_out, resources.n_threads) for each in (state, brief))
    lost = np.mean(found - possible) - tuning.STRONG_EVIDENCE * np.std(found - possible) / math.sqrt(len(found))
    if data.rows.agreed(lost > max(RUINED_SHARE * (constant - possible.mean()), RUINED_MARGIN * constant)):
        raise ValueError(
            f"Adam diverged at learning_rate={rate:g}: the loss ended at {found.mean():.3g}, where a constant has "
            f"{constant:.3g} and a brief run at the default rate reaches {possible.mean():.3g}. Lower it."
        )
