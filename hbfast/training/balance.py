"""How much each given derivative counts beside the targets.

As in weighted least squares, each counts by the reciprocal of its error, which brief fits measure on rows that they
have not seen. So noisy or faulty gradients do little harm, and exact ones can make up for noisy targets.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import spreads
from hbfast.kernels.driver import Quantity
from hbfast.training.coordinates import transformed
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.runs import probe, probe_rows

BALANCING_DIVISOR = 10  # the fits that weigh them are so much shorter than a usual one
TRUSTED_GAIN = 0.5  # of a derivative's squared error, that training on it removes if it has no noise
LEAST_TRUST = 0.2  # in a derivative on which those gain nothing, times their loss: a longer fit may
LEAST_JACOBIAN_ERROR, MAX_JACOBIAN_WEIGHT = 0.1, 1000  # of the median feature's, and over a spread; more stalls Adam


class Errors(NamedTuple):
    """Mean squares, in scaled targets."""

    of_targets: np.ndarray  # [output][1]
    of_derivatives: np.ndarray  # [output][feature], over a spread of the feature


def jacobian_scales(dataset: Dataset, plan: HyperBFPlan, resources: Resources) -> np.ndarray:
    data = transformed(dataset, plan).of(sample := dataset.summary.without_negligible())
    steps, n_steps = (
        spreads(sample.X.astype(np.float64)),
        max(tuning.PROBE_STEPS, plan.n_steps // BALANCING_DIVISOR),
    )

    def scales(errors: Errors, trust: np.ndarray | float = 1.0) -> np.ndarray:
        shares = trust * tuning.JACOBIAN_SHARE / (np.count_nonzero(steps) or 1)
        weights = shares * errors.of_targets / errors.of_derivatives
        return (data.scaling.targets.transform[:, None] * steps * np.sqrt(weights)).ravel()

    def probed(rest: Dataset, held_out: Batch) -> Errors:
        evaluator = plan.evaluator(
            probe(replace(data, rows=rest), plan, resources, n_steps).parameters, data.scaling.inputs
        )
        found = (evaluator.evaluate(quantity, held_out.X) for quantity in (Quantity.OUTPUTS, Quantity.JACOBIANS))
        return _errors(data, held_out, steps, *found)

    def measure() -> np.ndarray:
        if len(sample.X) < tuning.MIN_ROWS_TO_JUDGE:
            return scales(_errors(data, sample, steps, 0.0, 0.0))
        rest, held_out = probe_rows(data.rows, resources)
        rest.jacobian_scales = scales(without := probed(rest, held_out))
        guided = probed(rest, held_out)
        # What training on a derivative does not mend is its noise, which will stay while the targets' error falls.
        gains = ((1 - guided.of_derivatives / without.of_derivatives) / TRUSTED_GAIN).clip(0, 1)
        return scales(guided, gains**2 + LEAST_TRUST * without.of_targets.clip(max=1))

    return dataset.decide(measure)


def _errors(
    data: ScaledDataset, rows: Batch, steps: np.ndarray, outputs: np.ndarray | float, jacobians: np.ndarray | float
) -> Errors:
    """A derivative that is known in none of these rows is taken to be like the others."""
    assert rows.jacobians is not None
    misses = rows.jacobians * data.scaling.targets.transform.repeat(len(steps)) - jacobians
    squares = np.ma.masked_invalid((misses.reshape(len(rows.X), -1, len(steps)) * steps).clip(-1e100, 1e100) ** 2).mean(
        axis=0
    )
    typical = np.ma.median(np.ma.masked_equal(squares, 0), axis=1, keepdims=True).filled(0)
    of_targets = np.mean((outputs - data.targets(rows)) ** 2, axis=0)[:, None] + tuning.ERROR_FLOOR
    least = LEAST_JACOBIAN_ERROR * typical + of_targets / MAX_JACOBIAN_WEIGHT
    return Errors(of_targets, np.where(np.ma.getmaskarray(squares), typical, squares) + least)
