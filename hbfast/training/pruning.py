"""Leaving out the units that do nothing, once training has ended."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.losses import SquaredError
from hbfast.network.parameters import Parameters
from hbfast.training.idle import activity_of
from hbfast.training.objective import Objective
from hbfast.training.plain.linear import Design, NormalEquations
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.runs import objective_for
from hbfast.training.state import State

PRUNING_ROWS, PRUNING_ROWS_PER_UNIT = 16384, 16  # many, since a unit that is left out cannot come back
PRUNED_BESIDE_RESIDUAL = 0.016  # a unit that contributes less is left out
PRUNING_CHANGE = 0.02  # as long as the outputs' squared change stays under this share of the squared residual
MAX_ABSORBING_UNITS, ABSORBING_ROWS_PER_UNIT = 2048, 4  # the solve's cost grows as their cube
MIN_ABSORBING_ROWS = 2048  # so that few units are matched all over the data too
ABSORBING_RIDGE = 1e-4  # times the Gram's mean diagonal; what is handed over has no noise, so a slight one does


def pruned(data: ScaledDataset, plan: HyperBFPlan, state: State, resources: Resources) -> State:
    """Without the idle units, or as many of the quietest as barely changes the outputs."""
    objective, parameters = objective_for(data, plan, state, resources), state.parameters
    n_units, rows, rng = len(parameters.centers), objective.data.rows, resources.random("pruning")
    sample = rows.sample(max(PRUNING_ROWS, PRUNING_ROWS_PER_UNIT * n_units), rng)
    found = activity_of(objective, parameters, sample)
    order = np.argsort(found.contributions, kind="stable")
    count = min(int(np.sum(found.contributions <= PRUNED_BESIDE_RESIDUAL * found.residual)), n_units - 1)

    def is_faithful(smaller: Parameters) -> bool:
        evaluator = plan.evaluator(smaller, objective.data.scaling.inputs)
        outputs = evaluator.evaluate(Quantity.OUTPUTS, sample.X, n_threads=resources.n_threads)
        changes = plan.loss.contrasts(outputs - found.outputs)
        return bool(sample.weighted((changes**2).sum(axis=1)).mean() <= PRUNING_CHANGE * found.residual**2)

    candidates = _without_quietest(objective, parameters, order, count, found.means, sample.X)
    parameters = next(filter(is_faithful, candidates), parameters)
    return replace(state, parameters=rows.agreed(parameters))


def _without_quietest(
    objective: Objective, parameters: Parameters, order: np.ndarray, count: int, means: np.ndarray, X: np.ndarray
) -> Iterator[Parameters]:
    """Ever more careful tries. The bias takes over the mean of what is left out, or the others all that they can."""
    while count:
        lost, kept = (parameters.take(objective.metric, np.sort(units)) for units in np.split(order, [count]))
        yield kept._replace(bias=kept.bias + means[np.sort(order[:count])] @ lost.weights)
        if len(kept.centers) <= MAX_ABSORBING_UNITS:
            yield _absorbing(objective, kept, lost._replace(bias=0 * lost.bias, linear=None), X)
        count //= 2


def _absorbing(objective: Objective, kept: Parameters, lost: Parameters, X: np.ndarray) -> Parameters:
    """`kept`, plus its least-squares fit to the outputs of `lost`. An average of fits has much in it twice."""
    plan, scaling = replace(objective.plan, loss=SquaredError()), objective.data.scaling
    n_rows = max(MIN_ABSORBING_ROWS, ABSORBING_ROWS_PER_UNIT * len(kept.centers))
    X = X[:: max(1, len(X) // n_rows)]
    Y = plan.evaluator(lost, scaling.inputs).evaluate(Quantity.OUTPUTS, X, n_threads=objective.resources.n_threads)
    data = ScaledDataset(Dataset(X, Y), scaling._replace(targets=ColumnMap.identity(Y.shape[1])))
    design = Design(data, plan, kept, None)
    equations = NormalEquations(design, design.sums(data.rows, objective.resources))
    taken_over = design.parameters(equations.solve(ABSORBING_RIDGE * equations.size))
    return kept._replace(weights=kept.weights + taken_over.weights, bias=kept.bias + taken_over.bias)
