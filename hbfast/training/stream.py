"""Training on a stream: one pass of Adam over each batch of rows that comes."""

from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import reciprocal
from hbfast.kernels.layout import ColumnMap
from hbfast.training.coordinates import target_map, transformed
from hbfast.training.mean_loss import row_losses
from hbfast.training.objective import Objective
from hbfast.training.onward import recentred, refilled
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.solvers.adam import Adam
from hbfast.training.start import first_state
from hbfast.training.state import State

STREAM_MEMORY_ROWS = 256  # over which the recent loss is averaged
MAX_STREAM_RATE = 0.2  # at a level rate of 0.3, units in 30 dimensions are thrown off the data
OUTWEIGHING_SHARE = 0.5  # of all the weight so far; such rows matter more than those before them
MIN_BATCH_WEIGHT = 1e-20  # beside the mean; far from underflow, and as good as none


def train_one_pass(dataset: Dataset, plan: HyperBFPlan, earlier: State | None, resources: Resources) -> State:
    """Weights count against those of all the rows so far, and so do the penalties."""
    if (plan.learning_rate or 0) > MAX_STREAM_RATE:
        raise ValueError(
            f"partial_fit takes a learning_rate of up to {MAX_STREAM_RATE:g}, not {plan.learning_rate:g}, "
            "at which Adam would throw the units off the data. Lower it."
        )
    if earlier is not None and earlier.early_rows is not None:
        dataset, earlier = dataset.of(Batch.join([earlier.early_rows, _as_given(dataset)])), None
    start = _first(dataset, plan, resources) if earlier is None else earlier
    share = dataset.n_rows / (start.n_rows_seen + dataset.n_rows)
    mean_weight = running_mean_weight(dataset, start)
    batch_weight = max(dataset.mean_weight / mean_weight, MIN_BATCH_WEIGHT)
    if earlier is not None:
        start = start.with_targets(_running_targets(start, dataset, plan, share * batch_weight))
        start = refilled(start, dataset, plan, resources.random("refill"))
        if share * batch_weight > OUTWEIGHING_SHARE:
            start = recentred(start, dataset, plan)
    start = replace(
        start,
        loss=None if earlier is None else _recent_loss(dataset, plan, start, batch_weight, resources),
        n_rows_seen=start.n_rows_seen + dataset.n_rows,
        mean_weight=mean_weight,
        n_runs=start.n_runs + 1,
    )

    objective = Objective(ScaledDataset(dataset, start.scaling), plan, start, resources, Adam.dtype(plan.dtype))
    seed = int(resources.random("stream", start.n_runs).integers(1 << 40))
    state = resources.monitor.run(Adam(objective, seed, batch_weight))
    loss = float(np.mean(state.loss_curve))
    return replace(state, loss=loss if start.loss is None else start.loss, loss_curve=[loss], finished=False)


def running_mean_weight(dataset: Dataset, earlier: State | None) -> float:
    """Of these rows and all before them."""
    if earlier is None:
        return dataset.mean_weight
    share = dataset.n_rows / (earlier.n_rows_seen + dataset.n_rows)
    return (1 - share) * (earlier.mean_weight or dataset.mean_weight) + share * dataset.mean_weight


def _first(dataset: Dataset, plan: HyperBFPlan, resources: Resources) -> State:
    scaling = transformed(dataset, plan).scaling
    data = ScaledDataset(dataset, scaling._replace(inputs=_awake(scaling.inputs, dataset.is_date)))
    early_rows = _as_given(dataset) if dataset.n_rows < tuning.ROWS_TO_SETTLE else None
    return replace(first_state(data, plan, resources.random("member")), early_rows=early_rows)


def _running_targets(state: State, dataset: Dataset, plan: HyperBFPlan, share: float) -> ColumnMap:
    """The mean and spread of all targets so far, of whose weight these rows have this `share`."""
    known, found = state.scaling.targets, target_map(dataset, plan.loss)
    # Wild targets would inflate a running spread, so a robust loss keeps the first that it was sure of.
    # A model from a format 1 file has no mean weight, and its spread is only a guess.
    shares = share * ((known.transform == 0) | (not plan.loss.robust or state.mean_weight is None))
    old, new, gap = reciprocal(known.transform), reciprocal(found.transform), found.offset - known.offset
    rest = (1 - shares).clip(min=0)
    size = np.hypot(np.hypot(np.sqrt(rest) * old, np.sqrt(shares) * new), np.sqrt(rest * shares) * gap)
    return known if plan.loss.classifies else ColumnMap.of(known.offset + shares * gap, reciprocal(size))


def _recent_loss(dataset: Dataset, plan: HyperBFPlan, state: State, batch_weight: float, resources: Resources) -> float:
    """A running mean that takes these rows in before they are trained on, so that a drift raises the rate at once."""
    some = dataset.sample(STREAM_MEMORY_ROWS, resources.random("recent loss", state.n_runs))
    now = float(row_losses(plan, state, some, resources.n_threads).mean())
    share = min(1, batch_weight * dataset.n_rows / STREAM_MEMORY_ROWS)
    return now if state.loss is None else (1 - share) * state.loss + share * now


def _as_given(dataset: Dataset) -> Batch:
    """A copy of the rows, since the caller may reuse its arrays, with weights on their own scale."""
    X, Y, *_ = batch = dataset.take(slice(None))
    return Batch(X.astype(np.float64), Y.astype(np.float64), batch.weighted(np.full(len(X), dataset.mean_weight)))


def _awake(column_map: ColumnMap, is_date: np.ndarray) -> ColumnMap:
    """A feature that is constant in these rows may vary in others, so it must keep a usable scale."""
    if column_map.transform.ndim == 2:
        return column_map
    guess = 1 / np.where(is_date, 365, np.maximum(np.abs(column_map.offset), 1))  # a date's size says nothing
    return ColumnMap.of(column_map.offset, np.where(column_map.transform == 0, guess, column_map.transform))
