"""The function that every solver minimises: the weighted mean loss plus the penalty."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hbfast.kernels import spatial
from hbfast.kernels.driver import Engine, Stepper
from hbfast.kernels.layout import Layout, aligned_zeros
from hbfast.network.metrics import Metric
from hbfast.network.parameters import Parameters
from hbfast.training.penalty import Penalty
from hbfast.training.problem import Problem

NOISY_LOSS = 0.02
CENTER_STEP, WEIGHT_STEP, AFFINE_STEP = 2.0, 0.7, 0.25  # beside 1 for the factors


@dataclass(frozen=True)
class Objective:
    """`start` gives the shapes, and the values of the parts named in `fixed`: "centers" or "metrics"."""

    problem: Problem
    metric: Metric
    start: Parameters
    penalty: Penalty
    fixed: tuple[str, ...] = ()

    @cached_property
    def layout(self) -> Layout:
        return self.start.layout(self.metric, self.problem.basis, self.problem.dtype)

    @cached_property
    def reach(self) -> float | None:
        return spatial.reach(self.layout.shape, self.layout.n_units)

    @cached_property
    def free(self) -> np.ndarray:
        """Which entries of the flattened parameters a solver may move."""
        masks = [np.ones(np.shape(part), bool) for part in self.start if part is not None]
        masks[0] &= "centers" not in self.fixed
        masks[1] = (np.tril(masks[1]) if self.metric.triangular else masks[1]) & ("metrics" not in self.fixed)
        return np.concatenate([np.ravel(mask) for mask in masks])

    def to_vector(self, parameters: Parameters) -> np.ndarray:
        return _flatten(parameters)[self.free]

    def from_vector(self, vector: np.ndarray) -> Parameters:
        flat = _flatten(self.start)
        flat[self.free] = vector
        parts = [part for part in self.start if part is not None]
        pieces = np.split(flat, np.cumsum([np.size(part) for part in parts])[:-1])
        centers, factors, weights, bias, *linear = (
            piece.reshape(np.shape(part)) for piece, part in zip(pieces, parts, strict=True)
        )
        return Parameters(centers, factors, weights, bias, linear[0] if linear else None)

    def step_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """Relative steps for each unit's row and for the affine part. A narrow unit moves as gently as a wide."""
        shape, sizes = self.layout.shape, self.start.factor_sizes(self.metric)[:, None]
        sizes = sizes.clip(min=np.median(sizes) / 4 or 1.0)
        units = np.full((len(sizes), shape.n_parameters), WEIGHT_STEP)
        units[:, : shape.n_dims] = CENTER_STEP * ("centers" not in self.fixed) / (sizes * np.sqrt(shape.n_dims))
        units[:, shape.n_dims : shape.weights_start] = ("metrics" not in self.fixed) * sizes
        return units, np.full_like(self.start.affine(), AFFINE_STEP)

    def relaxed(self, loss: float) -> "Objective":
        """With the penalty in proportion to a loss so small that the data can hold little noise."""
        return replace(self, penalty=self.penalty.times(min(1.0, loss / NOISY_LOSS)))

    def stiffening(self, loss: float) -> float:
        """A factor on the penalty for a fit that nothing else guards: noisy data and many parameters need more."""
        n_outputs = self.problem.n_outputs
        crowding = min(1.0, self.free.sum() / (self.problem.rows.n_total * n_outputs))
        return float(np.clip(600 * crowding * loss / n_outputs, 1, 50))

    def penalty_terms(self, parameters: Parameters) -> tuple[float, np.ndarray]:
        """The penalty, and per free entry the c for which its gradient is c * vector."""
        value, stiffness = self.penalty.evaluate(parameters.units(self.metric), self.metric, self.layout.shape)
        affine = parameters.affine()
        decays = np.full_like(affine, self.penalty.weight_decay)
        decays[0] = 0  # the bias is free, and the linear term counts among the weights
        value += float(np.sum(decays * affine**2))
        summed = Parameters.from_rows(stiffness, 2 * decays, self.layout, self.metric.collect)
        return value, self.to_vector(summed)

    def value_and_gradient(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """Over all rows of all ranks."""
        parameters, rows = self.from_vector(vector), self.problem.rows
        engine, stepper = self._kernels
        units = np.arange(self.layout.n_units) if self.reach is None else self.unit_order(parameters)
        ordered = parameters.take(self.metric, units)
        engine.packed[:] = self.layout.pack_parameters(ordered.units(self.metric), ordered.affine())
        engine.refresh()
        sums = np.zeros(self.layout.size + 1)
        for batch in rows.chunks():
            sums[-1] += stepper.add_gradient(*batch, sums[:-1], self.row_order(batch.X))
        means = rows.ranks.sum(sums) / rows.n_total
        gradient = Parameters.from_rows(*self.layout.unpack(means), self.layout, self.metric.collect)
        penalty, stiffness = self.penalty_terms(parameters)
        return means[-1] + penalty, self.to_vector(gradient.take(self.metric, np.argsort(units))) + stiffness * vector

    def unit_order(self, parameters: Parameters) -> np.ndarray:
        matrices = self.metric.matrices(parameters.factors, *parameters.centers.shape)
        return spatial.order_units(parameters.centers, matrices)

    def row_order(self, X: np.ndarray) -> np.ndarray | None:
        if not spatial.can_skip(self.layout.shape, self.layout.n_units):
            return None
        return spatial.order_rows(X, self.problem.inputs, self.start.centers)

    @cached_property
    def _kernels(self) -> tuple[Engine, Stepper]:
        engine = self.problem.engine(self.layout, aligned_zeros(self.layout.size, self.problem.dtype), self.reach)
        return engine, self.problem.stepper(engine, max(1, self.problem.rows.n_local))


def _flatten(parameters: Parameters) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in parameters if part is not None])
