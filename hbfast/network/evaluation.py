"""A network's parameters in the kernels' hands: packing, ordering in space, and chunks of rows."""

import math
import sys

import numpy as np

from hbfast.kernels import spatial
from hbfast.kernels.backends import FORWARD_KERNELS, GRADIENT_KERNELS, replacement_kernels
from hbfast.kernels.bases import Basis
from hbfast.kernels.driver import Engine, Quantity, Stepper
from hbfast.kernels.layout import ColumnMap, aligned_zeros
from hbfast.network import tied
from hbfast.network.inputs import as_table, row_chunks
from hbfast.network.layers import Layer
from hbfast.network.metrics import Metric
from hbfast.network.parameters import Parameters

MANY_FEATURES = 32  # from here a matrix transform is a large part of the work
KERNELS_FOR = {
    Quantity.OUTPUTS: FORWARD_KERNELS,
    Quantity.DISTANCES: ("distances",),
    Quantity.NEAREST: ("distances",),
    Quantity.ACTIVATIONS: ("distances", "activate"),
    Quantity.DECAYS: ("distances", "activate"),
    Quantity.JACOBIANS: ("point",),
    Quantity.HESSIANS: ("hessian",),
}


class Evaluator:
    """Computes with fixed parameters. Safe to share between threads."""

    def __init__(
        self, parameters: Parameters, metric: Metric, basis: str | Basis, dtype: str, input_map: ColumnMap
    ) -> None:
        if parameters.layers:
            origin = np.zeros(parameters.centers.shape[1])
        else:
            # Measuring from among the centres, in float64, keeps the digits of data with a large offset.
            origin = np.sort(parameters.centers, axis=0)[len(parameters.centers) // 2]
            input_map = input_map._replace(origin=origin)
        if _has_transform_as_layer(parameters, input_map, dtype):
            parameters, input_map = _column_wise(parameters, input_map)
        self.input_map, self._origin = input_map, origin
        self.output_offset = parameters.bias + (0 if parameters.linear is None else origin @ parameters.linear)
        self.parameters = parameters._replace(centers=parameters.centers - origin, bias=0 * parameters.bias)
        self.metric = metric
        self.layout = parameters.layout(metric, basis, dtype)
        self.reach = spatial.reach(self.layout)
        self._engines: dict[tuple[str, tuple[str, ...], bool], Engine] = {}
        self._unit_order: np.ndarray | None = None
        self._projected: Evaluator | None = None  # which does the work of a tied metric
        if tied.is_worth_projecting(parameters, metric):
            self._size = float(np.abs(parameters.factors).max()) or 1.0
            seen = tied.projected(self.parameters._replace(bias=parameters.bias), self._size)
            self._projected = Evaluator(seen, tied.ROUND, basis, dtype, self.input_map)

    def engine(self, backend: str, kernels: tuple[str, ...], skipping: bool = False) -> Engine:
        if self._projected and kernels != KERNELS_FOR[Quantity.HESSIANS]:
            return self._projected.engine(backend, kernels)
        key = (backend, kernels, skipping)
        if key not in self._engines:
            packed = self.parameters.pack(self.layout, self.metric, self.unit_order() if skipping else slice(None))
            engine = Engine(self.layout, packed, self.input_map, self.output_offset, self.reach if skipping else None)
            engine.use(replacement_kernels(self.layout.shape, backend, kernels))
            self._engines[key] = engine
        return self._engines[key]

    def matrices(self) -> np.ndarray:
        return self.metric.matrices(self.parameters.factors, *self.parameters.centers.shape)

    def unit_order(self) -> np.ndarray:
        if self._unit_order is None:
            self._unit_order = spatial.order_units(self.parameters.centers, self.matrices())
        return self._unit_order

    def skips(self, n_rows: int) -> bool:
        if self.reach is None:
            return False
        boxes = self.engine("auto", (), skipping=True).block_boxes
        return spatial.skipping_pays(self.layout.shape, boxes, self.parameters.centers, n_rows)

    def row_order(self, table: np.ndarray) -> np.ndarray:
        return spatial.order_rows(table, self.input_map, self.parameters.centers)

    def evaluate(
        self,
        quantity: Quantity,
        X: np.ndarray,
        backend: str = "auto",
        n_threads: int = 1,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """(n_rows, width), written to `out` if given."""
        skipping = quantity == Quantity.OUTPUTS and self.skips(len(X))
        engine = self.engine(backend, KERNELS_FOR[quantity], skipping)
        width = engine.width(quantity)
        out = np.empty((len(X), width)) if out is None else out
        direct = out.dtype == np.float64 and out.flags.c_contiguous and out.flags.aligned
        matrices = self._packed_matrices() if quantity == Quantity.HESSIANS else None
        for rows in row_chunks(len(X), X.shape[1] if direct else max(X.shape[1], width)):
            table = as_table(X[rows])
            result = out[rows] if direct else np.empty((len(table), width))
            engine.evaluate(quantity, table, result, n_threads, self.row_order(table) if skipping else None, matrices)
            if not direct:
                out[rows] = result
        return out

    def loss_and_gradient(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None, backend: str, n_threads: int
    ) -> tuple[float, Parameters]:
        skipping = self.skips(len(X))
        engine = self.engine(backend, GRADIENT_KERNELS, skipping)
        # Weights of any size fit float32 once the largest is 1.
        largest = 1.0 if weights is None else float(weights.max(initial=0)) or 1.0
        target_map = ColumnMap.of(self.output_offset, np.ones(Y.shape[1]))
        weight_map = ColumnMap.of(np.zeros(1), np.array([1 / largest]))
        stepper = Stepper(engine, n_threads, "squared_error", 0, target_map, weight_map)
        loss, total = 0.0, np.zeros(engine.layout.size)
        for rows in row_chunks(len(X), X.shape[1] + Y.shape[1]):
            table = as_table(X[rows])
            loss += stepper.add_gradient(
                table,
                as_table(Y[rows]),
                None if weights is None else as_table(weights[rows]),
                None,
                self.row_order(table) if skipping else None,
                total,
            )
        return loss * largest, self._unpacked(total * largest, skipping)

    def vjp(self, X: np.ndarray, cotangents: np.ndarray, backend: str, n_threads: int) -> tuple[Parameters, np.ndarray]:
        """The gradient of sum(cotangents * outputs) by the parameters, and by X."""
        skipping, n_outputs = self.skips(len(X)), cotangents.shape[1]
        # Cotangents of any size fit float32 once the largest is about 1, and a power of two changes no digit.
        largest = max(-float(cotangents.min(initial=0)), float(cotangents.max(initial=0)))
        size = 2.0 ** max(math.frexp(largest)[1] - 1, sys.float_info.min_exp)
        cotangent_map = ColumnMap.of(np.zeros(n_outputs), np.full(n_outputs, 1 / size))
        engine = self.engine(backend, GRADIENT_KERNELS, skipping)
        stepper = Stepper(engine, n_threads, "inner_product", 0, cotangent_map, ColumnMap.identity(1))
        total, by_x = np.zeros(engine.layout.size), np.empty(X.shape)
        for rows in row_chunks(len(X), X.shape[1] + n_outputs):
            table = as_table(X[rows])
            order = self.row_order(table) if skipping else None
            stepper.add_gradient_and_pull_back(table, as_table(cotangents[rows]), order, total, by_x[rows], size)
        return self._unpacked(total * size, skipping), by_x

    def _unpacked(self, packed: np.ndarray, skipping: bool) -> Parameters:
        """A gradient from the kernels, which measure from the origin and may have the units in another order."""
        if self._projected:
            return tied.tied_gradient(self.parameters, self._projected._unpacked(packed, False), self._size)
        gradient = Parameters.unpack(packed, self.layout, self.metric.collect)
        if gradient.linear is not None:
            gradient.linear[:] += np.outer(self._origin, gradient.bias)
        return gradient.take(self.metric, np.argsort(self.unit_order())) if skipping else gradient

    def _packed_matrices(self) -> np.ndarray:
        blocks = self.layout.to_blocks(self.matrices()[(..., *np.tril_indices(self.layout.shape.n_dims))])
        packed = aligned_zeros(blocks.size, self.layout.shape.dtype)
        packed[:] = blocks.ravel()
        return packed


def _has_transform_as_layer(parameters: Parameters, input_map: ColumnMap, dtype: str) -> bool:
    """Below other layers a matrix must be one. A wide one is quicker so, unless that costs digits or skipping."""
    may_skip = spatial.suits_skipping(*parameters.centers.shape)
    is_quicker = len(input_map.offset) >= MANY_FEATURES and dtype == "float64" and not may_skip
    return input_map.transform.ndim == 2 and (bool(parameters.layers) or is_quicker)


def _column_wise(parameters: Parameters, input_map: ColumnMap) -> tuple[Parameters, ColumnMap]:
    """With a matrix transform as the first layer, of features that are each of about unit size."""
    offset, transform, origin = input_map
    sizes = np.abs(transform).max(axis=1)
    projection = Layer.projection(transform / np.where(sizes > 0, sizes, 1)[:, None])._replace(shifts=-origin)
    return parameters._replace(layers=(projection, *parameters.layers)), ColumnMap.of(offset, sizes)
