"""The function that every solver minimises: the weighted mean loss plus the penalty."""

import math
from functools import cached_property

import numpy as np

from hbfast import tuning
from hbfast.data.scaled import ScaledDataset
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.mean_loss import MeanLoss
from hbfast.training.penalty import Penalty, planned_penalty
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.state import State

CENTER_STEP, WEIGHT_STEP, AFFINE_STEP = 2.0, 0.7, 0.25  # beside 1 for the factors, each in its natural size
MIN_STEP_SCALE = 0.25  # of the starting factors, so that a unit that has flattened can recover


class Objective:
    """`start` gives the shapes, the scale of the penalty, and the values of what the plan holds fixed."""

    def __init__(self, data: ScaledDataset, plan: HyperBFPlan, start: State, resources: Resources, dtype: str) -> None:
        self.data, self.plan, self.start, self.resources = data.premultiplied, plan, start, resources
        self.metric = METRICS[plan.metric]
        self.mean_loss = MeanLoss(self.data, plan, start.parameters, resources, dtype)
        self.layout = self.mean_loss.layout
        self.penalty = planned_penalty(plan, start.factor_scale, start.n_averaged).times(
            1 / (start.n_rows_seen or data.rows.n_observations)
        )

    @cached_property
    def free(self) -> np.ndarray:
        """Which entries of the flattened last layer a solver may move. Only Adam moves the layers below."""
        masks = [np.ones(np.shape(part), bool) for part in self.start.parameters.last_layer if part is not None]
        masks[0] &= "centers" not in self.plan.fixed
        masks[1] = (np.tril(masks[1]) if self.metric.triangular else masks[1]) & ("metrics" not in self.plan.fixed)
        return np.concatenate([np.ravel(mask) for mask in masks])

    @cached_property
    def crowding(self) -> float:
        """Free parameters per target value."""
        rows, n_free = self.data.rows, self.free.sum() + sum(layer.size for layer in self.layout.layer_shapes)
        return float(n_free / (rows.n_observations * rows.n_outputs * rows.values_per_target))

    def targets_part(self, loss: float) -> float:
        """Of a mean loss, about. It is by this that rates and penalties follow the noise."""
        return loss if self.data.rows.jacobian_scales is None else loss / (1 + tuning.JACOBIAN_SHARE)

    def to_vector(self, parameters: Parameters) -> np.ndarray:
        return parameters.flat()[self.free]

    def from_vector(self, vector: np.ndarray) -> Parameters:
        flat = self.start.parameters.flat()
        flat[self.free] = vector
        return self.start.parameters.with_flat(flat)

    def step_sizes(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Relative steps for each unit's row and for the affine part. A narrow unit moves as gently as a wide."""
        shape, fixed = self.layout.shape, self.plan.fixed
        sizes = parameters.factor_sizes(self.metric)[:, None].clip(min=MIN_STEP_SCALE * self.start.factor_scale)
        units = np.full((len(sizes), shape.shifts_start), WEIGHT_STEP / self.start.n_averaged)
        units[:, : shape.n_dims] = CENTER_STEP * ("centers" not in fixed) / (sizes * np.sqrt(shape.n_dims))
        units[:, shape.n_dims : shape.weights_start] = ("metrics" not in fixed) * sizes
        affine = np.full_like(parameters.affine(), AFFINE_STEP)
        affine[1:] *= min(1, math.sqrt(tuning.USUAL_INPUTS / shape.n_dims))
        return units, affine

    @cached_property
    def scales(self) -> np.ndarray:
        """`step_sizes` for the free entries."""
        return self.to_vector(
            Parameters.from_rows(*self.step_sizes(self.start.parameters), self.layout, self.metric.contract)
        )

    def penalty_terms(self, parameters: Parameters, penalty: Penalty) -> tuple[float, np.ndarray]:
        """The penalty, and per free entry the c for which its gradient is c * vector."""
        value, curvatures = penalty.evaluate(parameters.units(self.metric), self.metric, self.layout.shape)
        affine = parameters.affine()
        decays = np.full_like(affine, penalty.linear_decay)
        decays[0] = 0  # the bias is free
        value += float(np.sum(decays * affine**2))
        value += penalty.layer_decay * sum(float(np.sum(layer.factors**2)) for layer in parameters.layers)
        return value, self.to_vector(Parameters.from_rows(curvatures, 2 * decays, self.layout, self.metric.collect))

    def value_and_gradient(self, vector: np.ndarray, penalty: Penalty) -> tuple[float, np.ndarray]:
        """Over all rows."""
        parameters = self.from_vector(vector)
        loss, gradient = self.mean_loss.value_and_gradient(parameters)
        value, curvatures = self.penalty_terms(parameters, penalty)
        return loss + value, self.to_vector(gradient) + curvatures * vector
