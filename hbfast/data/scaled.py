"""Rows in the coordinates of training."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hbfast.data.dataset import Batch, Dataset
from hbfast.data.passes import count_windows
from hbfast.data.scaling import reciprocal
from hbfast.kernels.layout import ColumnMap
from hbfast.network.layers import Layer, through
from hbfast.network.parameters import Parameters


class Scaling(NamedTuple):
    """The maps from the user's units to training's."""

    inputs: ColumnMap
    targets: ColumnMap  # for classes the identity, on one column of class numbers
    zoom: float = 1.0  # a power of two in `inputs` that the finished network will not have
    logarithmic: bool = False  # outputs are logarithms, so the targets' scale is in the bias

    def zoomed(self, zoom: float) -> "Scaling":
        """Multiplying all features by one power of two changes neither geometry nor digits."""
        return self._replace(
            inputs=ColumnMap.of(self.inputs.offset, self.inputs.transform * zoom), zoom=self.zoom * zoom
        )

    def to_targets(self, predictions: np.ndarray) -> np.ndarray:
        """From scaled ones."""
        return self.targets.offset + predictions * reciprocal(self.targets.transform)

    def to_users(self, parameters: Parameters) -> Parameters:
        """For the inputs without the zoom, and the targets as given."""
        sizes = reciprocal(self.targets.transform)
        if self.logarithmic:
            return _zoomed(parameters, 1 / self.zoom)._replace(bias=parameters.bias + np.log(sizes))
        restored = _zoomed(parameters, 1 / self.zoom).with_outputs(lambda part: part * sizes)
        return restored._replace(bias=restored.bias + self.targets.offset)

    def from_users(self, parameters: Parameters) -> Parameters:
        if self.logarithmic:
            return _zoomed(parameters, self.zoom)._replace(bias=parameters.bias + np.log(self.targets.transform))
        centred = parameters._replace(bias=parameters.bias - self.targets.offset)
        return _zoomed(centred, self.zoom).with_outputs(lambda part: part * self.targets.transform)


@dataclass(frozen=True)
class ScaledDataset:
    """`rows` as seen through `scaling`. They stay as they are, and the kernels scale each tile as they load it."""

    rows: Dataset
    scaling: Scaling

    @property
    def n_dims(self) -> int:
        return len(self.scaling.inputs.origin)

    def inputs(self, batch: Batch, layers: tuple[Layer, ...] = ()) -> np.ndarray:
        """As the units see them above these `layers`."""
        return through(layers, self.scaling.inputs.apply(batch.X))

    def targets(self, batch: Batch) -> np.ndarray:
        return self.scaling.targets.apply(batch.Y)

    @property
    def jacobian_scales(self) -> np.ndarray | None:
        """For each entry of a Jacobian, the factor on the given one and that on one of the scaled outputs."""
        if (scales := self.rows.jacobian_scales) is None:
            return None
        sizes = np.repeat(reciprocal(self.scaling.targets.transform), self.rows.n_features)
        return np.stack([scales * (sizes > 0), scales * sizes], axis=1)

    def of(self, batch: Batch) -> "ScaledDataset":
        return replace(self, rows=self.rows.of(batch))

    @cached_property
    def premultiplied(self) -> "ScaledDataset":
        """The same, with a matrix transform applied once instead of at every step, if the result is small."""
        rows = self.rows
        if self.scaling.inputs.transform.ndim == 1 or rows.is_spread or rows.has_jacobians or count_windows(rows) > 1:
            return self
        batch = rows.take(slice(None))
        identity = self.scaling._replace(inputs=ColumnMap.identity(self.n_dims))
        return ScaledDataset(rows.of(batch._replace(X=self.inputs(batch))), identity)


def _zoomed(parameters: Parameters, zoom: float) -> Parameters:
    centers, factors, weights, bias, linear, layers = parameters
    if layers:
        first = layers[0]._replace(factors=layers[0].factors / zoom, limit=layers[0].limit and layers[0].limit * zoom)
        return parameters._replace(layers=(first, *layers[1:]))
    return Parameters(centers * zoom, factors / zoom, weights, bias, None if linear is None else linear / zoom)
