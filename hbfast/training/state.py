"""Where training has got to. Warm starts, `partial_fit` and checkpoints all go on from a `State`."""

from dataclasses import dataclass, field, replace

import numpy as np

from hbfast.data.dataset import Batch
from hbfast.data.scaled import Scaling
from hbfast.kernels.layout import ColumnMap
from hbfast.network.layers import Layer
from hbfast.network.model import Network
from hbfast.network.parameters import LayeredGradient, Parameters
from hbfast.training.layers import (
    with_projection_folded,
    with_projection_unfolded,
    with_top_from_units,
    with_units_from_top,
)
from hbfast.training.plan import Plan

NO_PARAMETERS = Parameters(np.empty(0), np.empty(0), np.empty(0), np.empty(0), None)


@dataclass(frozen=True, kw_only=True)
class State:
    scaling: Scaling
    parameters: Parameters
    # The size of the factors at the very start. Penalties are measured against it, so that they never compound.
    factor_scale: float = 1.0
    n_averaged: int = 1  # the members in it, among which its weights are divided
    n_solved: int = 0  # the first units, which are kriging's and take no steps
    keeps_rows: bool = False  # whether units stand on rows, though the plan does not show it
    penalty_factor: float = 1.0  # by which the plan's penalties have stiffened or relaxed
    loss: float | None = None  # the recent mean, once there is one
    n_rows_seen: int = 0
    mean_weight: float | None = None  # of those rows as given, if known
    n_runs: int = 0  # that have gone on from the first, each with batches of its own
    early_rows: Batch | None = None  # all of a stream so far, while that is too little to settle the scaling on
    memory: dict[str, np.ndarray] = field(default_factory=dict)  # the solver's own
    # Of the latest run.
    loss_curve: list[float] = field(default_factory=list)
    n_iterations: int = 0
    finished: bool = False  # by Levenberg-Marquardt, after Adam

    def to_network(
        self, plan: Plan, feature_names: tuple[str, ...] | None = None, ranges: np.ndarray | None = None
    ) -> Network:
        found, dtype = self.scaling.to_users(self.parameters), plan.dtype or "float64"
        found = with_units_from_top(found, self.n_averaged, dtype) if plan.top_is_layer else found
        found, transform = with_projection_folded(found, self.scaling.inputs.transform / self.scaling.zoom)
        centers, factors, weights, bias, linear, hidden = found
        return Network(
            centers,
            factors,
            weights,
            bias=bias,
            linear=linear,
            metric=plan.metric,
            basis=plan.basis,
            input_offset=self.scaling.inputs.offset,
            input_transform=transform,
            hidden=hidden,
            dtype=dtype,
            feature_names=feature_names,
            input_ranges=ranges,
            centers_are_rows=plan.centers_are_rows or self.keeps_rows,
        )

    def without_network(self) -> "State":
        """What must be kept beside the network, which `with_network` puts back."""
        scaling = self.scaling if self.parameters.is_projected else self.scaling._replace(inputs=ColumnMap.identity(0))
        return replace(self, scaling=scaling, parameters=NO_PARAMETERS, loss_curve=[])

    def with_network(self, network: Network, plan: Plan) -> "State":
        """A state that kept its own parameters, as it does where a trend was added to the network, needs none."""
        if len(self.parameters.bias):
            return replace(self, loss_curve=[])
        scaling, transform = self.scaling, network.input_transform
        parameters = Parameters(*(getattr(network, name) for name in LayeredGradient._fields))
        if len(scaling.inputs.offset):  # kept, since the network has it only as a product with the projection
            parameters = with_projection_unfolded(parameters, transform, scaling.inputs.transform / scaling.zoom)
        else:
            scaling = scaling._replace(inputs=ColumnMap.of(network.input_offset, transform * scaling.zoom))
        parameters = with_top_from_units(parameters, self.n_averaged) if plan.top_is_layer else parameters
        return replace(
            self, scaling=scaling, parameters=scaling.from_users(parameters), keeps_rows=network.centers_are_rows
        )

    def with_targets(self, targets: ColumnMap) -> "State":
        """The same function, for targets scaled otherwise."""
        scaling = self.scaling._replace(targets=targets)
        return replace(self, scaling=scaling, parameters=scaling.from_users(self.scaling.to_users(self.parameters)))


STATE_RECORDS = (State, Scaling, ColumnMap, Parameters, Layer, Batch)
