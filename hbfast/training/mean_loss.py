"""The weighted mean loss over a dataset, and its gradient, from the kernels."""

from functools import cached_property

import numpy as np

from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels import spatial
from hbfast.kernels.backends import GRADIENT_KERNELS, JACOBIAN_KERNELS, replacement_kernels
from hbfast.kernels.driver import Engine, Quantity, Stepper
from hbfast.kernels.layout import ColumnMap, aligned_zeros
from hbfast.network import tied
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.plan import Plan
from hbfast.training.resources import Resources
from hbfast.training.state import State


class MeanLoss:
    """For networks shaped like `start`, and in about the same place."""

    def __init__(self, data: ScaledDataset, plan: Plan, start: Parameters, resources: Resources, dtype: str) -> None:
        self._data, self._loss, self._centers, self._resources = data, plan.loss, start.centers, resources
        self._metric = METRICS[plan.metric]
        self.layout = start.layout(self._metric, plan.basis, dtype)
        self.reach = spatial.reach(self.layout)
        is_plain = not (start.layers or data.rows.has_jacobians) and data.scaling.inputs.transform.ndim == 1
        grows = getattr(plan, "max_error", None)  # from a few units, whose own copies of W help it out of a stall
        self.is_projected = is_plain and not grows and tied.is_worth_projecting(start, self._metric)
        self._kernels_metric = tied.ROUND if self.is_projected else self._metric
        self._kernels_layout = self._for_kernels(start).layout(self._kernels_metric, plan.basis, dtype)

    def value_and_gradient(self, parameters: Parameters) -> tuple[float, Parameters]:
        (engine, stepper), rows = self._kernels, self._data.rows
        units, sums = self._load(parameters), np.zeros(engine.layout.size + 1)
        for batch in rows.chunks():
            sums[-1] += stepper.add_gradient(*batch, self.row_order(batch.X), sums[:-1])
        # Unpacked before the parts are added, since the packing and the order of units depend on the CPU.
        own = Parameters.unpack(sums[:-1], engine.layout, self._kernels_metric.collect, np.argsort(units))
        own = tied.tied_gradient(parameters, own) if self.is_projected else own
        means = rows.total(np.append(own.flat(), sums[-1])) / rows.n_rows
        return float(means[-1]), own.with_flat(means[:-1])

    def outputs_and_moments(self, parameters: Parameters, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outputs at these rows, and each unit's weighted mean of G and of G^2 over them."""
        (engine, stepper), order, units = self._kernels, self.row_order(batch.X), self._load(parameters)
        outputs, sums = np.empty((len(batch.X), self.layout.shape.n_outputs)), np.zeros(engine.layout.size)
        engine.evaluate(Quantity.OUTPUTS, batch.X, outputs, self._resources.n_threads, order)
        stepper.add_tallies(*batch, order, sums)
        means, squares = engine.layout.unpack(sums)[0][np.argsort(units), :2].T / batch.masses.sum()
        return outputs, means, squares

    def unit_order(self, parameters: Parameters) -> np.ndarray:
        if self.reach is None:
            return np.arange(self.layout.n_units)
        matrices = self._metric.matrices(parameters.factors, *parameters.centers.shape)
        return spatial.order_units(parameters.centers, matrices)

    def row_order(self, X: np.ndarray) -> np.ndarray | None:
        if not spatial.is_spatial(self.layout):
            return None
        return spatial.order_rows(X, self._data.scaling.inputs, self._centers)

    def bind(self) -> tuple[Engine, Stepper]:
        """A driver of its own, for parameters that are yet to be `install`ed."""
        (inputs, targets, *_), loss, layout = self._data.scaling, self._loss, self._kernels_layout
        shape = layout.shape
        engine = Engine(layout, aligned_zeros(layout.size, shape.dtype), inputs, np.zeros(shape.n_outputs), self.reach)
        scales, n_threads, backend = self._data.jacobian_scales, self._resources.n_threads, self._resources.backend
        engine.use(replacement_kernels(shape, backend, GRADIENT_KERNELS if scales is None else JACOBIAN_KERNELS))
        return engine, Stepper(engine, n_threads, loss.name, loss.parameter, targets, ColumnMap.identity(1), scales)

    def install(self, engine: Engine, parameters: Parameters, order: np.ndarray) -> None:
        engine.packed[:] = self._for_kernels(parameters).pack(engine.layout, self._kernels_metric, order)
        engine.refresh()

    def _for_kernels(self, parameters: Parameters) -> Parameters:
        return tied.projected(parameters) if self.is_projected else parameters

    def _load(self, parameters: Parameters) -> np.ndarray:
        """Hand these to the kernels, and return the order in which they have the units."""
        self.install(self._kernels[0], parameters, units := self.unit_order(parameters))
        return units

    @cached_property
    def _kernels(self) -> tuple[Engine, Stepper]:
        return self.bind()


def row_losses(plan: Plan, state: State, batch: Batch, n_threads: int) -> np.ndarray:
    """The weighted loss of each of these rows, which are in the user's units."""
    inputs, targets, *_ = state.scaling
    outputs = plan.evaluator(state.parameters, inputs).evaluate(Quantity.OUTPUTS, batch.X, n_threads=n_threads)
    return batch.weighted(plan.loss.value(outputs, targets.apply(batch.Y)))
