"""Training a HyperBF network by a plan: afresh, or onward from an earlier state."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.passes import count_windows
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.backends import resolve_backend
from hbfast.kernels.driver import Quantity
from hbfast.network.metrics import METRICS
from hbfast.runtime.parallel import in_teams
from hbfast.training.coordinates import transformed
from hbfast.training.finish import finish
from hbfast.training.mean_loss import row_losses
from hbfast.training.merging import averaged
from hbfast.training.monitor import Judge
from hbfast.training.onward import recentred, refilled, rescaled
from hbfast.training.plan import HyperBFPlan
from hbfast.training.pruning import pruned
from hbfast.training.resources import Resources
from hbfast.training.runs import objective_for, run_afresh
from hbfast.training.safeguards import is_surely_worse, require_sound_rate
from hbfast.training.solvers import SOLVERS
from hbfast.training.state import State

NUMBA_WORK = 100 * tuning.CORE_SECOND  # its triangular kernels are a few percent faster, and take seconds to compile
WATCHED_ROWS = 1024  # of those held out, for a curve of their loss


def train(dataset: Dataset, plan: HyperBFPlan, resources: Resources) -> State:
    resources.monitor.begin("training", plan.n_members)
    return concluded(train_members(dataset, plan, resources, 0), dataset)


def train_members(dataset: Dataset, plan: HyperBFPlan, resources: Resources, first: int) -> State:
    """They are numbered from `first`, and each number has its own start."""
    judge = _judge(data := transformed(dataset, plan), plan)

    def member(number: int, each: Resources) -> State:
        return replace(run_afresh(data, plan, each, number, f"member {number}", judge), memory={})

    state = averaged(each_member(member, range(first, first + plan.n_members), data.rows, resources))
    if data.rows.agreed(resources.monitor.cut_short):
        return state
    require_sound_rate(data, plan, state, resources)
    if plan.prunes:
        state = pruned(data, plan, state, resources)
    return finish(data, plan, state, resources, first)


def train_onward(dataset: Dataset, plan: HyperBFPlan, earlier: State, resources: Resources) -> State:
    """In the same input space. The result is never surely worse than the start, by the objective on these rows."""
    start = recentred(rescaled(earlier, dataset, plan), dataset, plan)
    start = refilled(start, dataset, plan, resources.random("refill", start.n_runs))
    judge = _judge(data := ScaledDataset(dataset, start.scaling), plan)
    loss = dataset.agreed(float(row_losses(plan, start, data.rows.summary, resources.n_threads).mean()))
    start = replace(start, loss=loss, n_rows_seen=0, n_runs=start.n_runs + 1, finished=False)
    resources.monitor.begin("training", 1)
    objective = objective_for(data, plan, start, resources)
    seed = int(resources.random("onward", start.n_runs).integers(1 << 40))
    state = resources.monitor.run(SOLVERS[plan.solver](objective, seed), "onward", judge)
    require_sound_rate(data, plan, state, resources)
    if is_surely_worse(state, objective, data.rows.summary):
        state = replace(state, parameters=start.parameters, loss=start.loss)
    if len(state.parameters.centers) > len(earlier.parameters.centers):
        state = pruned(data, plan, state, resources)
    return concluded(finish(data, plan, state, resources), dataset)


def backend_for(dataset: Dataset, plan: HyperBFPlan, backend: str) -> str:
    """From the size of the work alone, so that results repeat whatever Numba has cached."""
    work = plan.n_members * plan.work(dataset.n_rows, dataset.n_outputs)
    repays = METRICS[plan.metric].triangular and work > NUMBA_WORK and not (plan.skips or plan.has_layers)
    return resolve_backend("numba" if backend == "auto" and repays else backend, plan.basis)


def each_member(
    train: Callable[[int, Resources], State], numbers: range, dataset: Dataset, resources: Resources
) -> list[State]:
    """Whole members share cores better than pieces of steps, but not a disk, a checkpoint or a communicator."""
    if dataset.is_spread or count_windows(dataset) > 1 or resources.monitor.checkpoint is not None:
        return [train(number, resources) for number in numbers]
    return in_teams(
        lambda number, size: train(number, replace(resources, n_threads=size)), numbers, resources.n_threads
    )


def _judge(data: ScaledDataset, plan: HyperBFPlan) -> Judge | None:
    if (held_out := data.rows.validation) is None:
        return None
    rows = held_out if plan.early_stopping else held_out.spaced(WATCHED_ROWS)
    score, targets = plan.loss.value if plan.early_stopping else plan.loss.validation_score, data.targets(rows)

    def loss(state: State) -> float:
        outputs = plan.evaluator(state.parameters, data.scaling.inputs).evaluate(Quantity.OUTPUTS, rows.X)
        return data.rows.agreed(float(np.average(score(outputs, targets), weights=rows.weights)))

    return Judge(loss, plan.early_stopping)


def concluded(state: State, dataset: Dataset) -> State:
    """The solver's memory is of no use to a later run, whose rate starts afresh."""
    state = replace(state, memory={}, early_rows=None, n_rows_seen=dataset.n_rows, mean_weight=dataset.mean_weight)
    return dataset.agreed(state)
