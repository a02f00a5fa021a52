"""Units that do nothing: finding them, and moving them to where the error is."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hbfast.data.dataset import Batch
from hbfast.network.parameters import Parameters
from hbfast.training.objective import Objective
from hbfast.training.start import round_factors

IDLE_BESIDE_RESIDUAL, IDLE_BESIDE_OTHERS = 0.2, 0.2  # a unit that contributes less than both is better off elsewhere
MAX_RELOCATED_SHARE = 0.125  # at once, so that the rest can make up for them
RELOCATION_ROWS, RELOCATION_ROWS_PER_UNIT = 2048, 4  # enough for each unit to meet some
NARROWING = 1.5  # what is left of the error is finer than the units that left it


class Activity(NamedTuple):
    """What each unit does on some rows, and where the errors are."""

    outputs: np.ndarray
    means: np.ndarray  # of each unit's value
    contributions: np.ndarray  # the standard deviation of what each adds to the outputs
    errors: np.ndarray  # each row's weighted, squared residual, as the loss's gradient has it

    @property
    def residual(self) -> float:
        return float(np.sqrt(self.errors.mean()))


class Relocation(NamedTuple):
    parameters: Parameters
    moved: np.ndarray


def activity_of(objective: Objective, parameters: Parameters, sample: Batch) -> Activity:
    outputs, means, squares = objective.mean_loss.outputs_and_moments(parameters, sample)
    loss = objective.plan.loss
    contributions = np.sqrt((squares - means**2).clip(min=0)) * np.linalg.norm(
        loss.contrasts(parameters.weights), axis=1
    )
    residuals = loss.gradient(outputs, objective.data.targets(sample)) / 2
    if loss.logarithmic:  # to the scale of the outputs
        residuals /= loss.link(outputs).mean(axis=0).clip(min=1)
    return Activity(outputs, means, contributions, sample.weighted((residuals**2).sum(axis=1)))


def narrowed_copies(centers: np.ndarray, factors: np.ndarray, places: np.ndarray, narrowing: float) -> np.ndarray:
    """Factors for new units at these places, from the nearest unit's."""
    return narrowing * factors[KDTree(centers).query(places)[1]]


def relocate(objective: Objective, parameters: Parameters, rng: np.random.Generator) -> Relocation:
    """The idlest units go to rows drawn by their squared residual. There each starts with no weight, as a
    narrower copy of the nearest unit that works, whose metric has learned the local shape."""
    n_units, rows = len(parameters.centers), objective.data.rows
    sample = rows.sample(max(RELOCATION_ROWS, RELOCATION_ROWS_PER_UNIT * n_units), rng)
    found = activity_of(objective, parameters, sample)
    quiet = found.contributions < IDLE_BESIDE_RESIDUAL * found.residual
    idle = quiet & (found.contributions <= IDLE_BESIDE_OTHERS * np.sqrt(np.mean(found.contributions**2)))
    count = min(idle.sum(), math.ceil(MAX_RELOCATED_SHARE * n_units), np.count_nonzero(found.errors))
    moved = np.argsort(found.contributions, kind="stable")[:count]
    if not count or not np.isfinite(found.residual):
        return rows.agreed(Relocation(parameters, moved[:0]))

    drawn = rng.choice(len(sample.X), count, replace=False, p=found.errors / found.errors.sum())
    centers, factors, weights, bias, linear, layers = parameters
    bias = bias + found.means[moved] @ weights[moved]
    centers, weights, places = centers.copy(), weights.copy(), objective.data.inputs(sample.take(drawn), layers)
    centers[moved], weights[moved] = places, 0
    if not objective.metric.shared and "metrics" not in objective.plan.fixed:
        factors, working = factors.copy(), np.flatnonzero(~quiet)
        if len(working):
            factors[moved] = narrowed_copies(centers[working], factors[working], places, NARROWING)
        else:
            sizes = np.full(count, objective.start.factor_scale)
            factors[moved] = round_factors(sizes, objective.metric, objective.layout.shape, rng)
    return rows.agreed(Relocation(Parameters(centers, factors, weights, bias, linear, layers), moved))
