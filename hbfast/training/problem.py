"""What is to be fitted: the rows, their scaling and the loss, with sums over chunks and ranks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from hbfast.kernels.backends import GRADIENT_KERNELS, replacement_kernels
from hbfast.kernels.driver import Engine, Quantity, Stepper
from hbfast.kernels.layout import Basis, ColumnMap, Layout, Loss
from hbfast.network.evaluation import Evaluator
from hbfast.network.metrics import Metric
from hbfast.network.parameters import Parameters
from hbfast.training.rows import Batch, Rows


@dataclass(frozen=True)
class Problem:
    rows: Rows
    inputs: ColumnMap
    targets: ColumnMap  # for classification the identity, on one column of class numbers
    loss: Loss
    n_outputs: int
    basis: str | Basis = "gaussian"
    dtype: str = "float32"
    backend: str = "auto"
    n_threads: int = 1
    zoom: float = 1.0  # a factor in `inputs` that the finished network will not have

    @property
    def n_dims(self) -> int:
        return len(self.inputs.origin)

    @property
    def classifies(self) -> bool:
        return self.loss.name == "cross_entropy"

    def on(self, batch: Batch) -> "Problem":
        """The same problem on other rows, for this rank alone."""
        return replace(self, rows=Rows(*batch))

    def mapped(self) -> "Problem":
        """The same problem with a matrix transform applied once instead of at every step, if that is small."""
        if self.inputs.transform.ndim == 1 or self.rows.ranks.size > 1 or self.rows.n_windows > 1:
            return self
        batch = self.rows.window(0, 0)
        return replace(self.on(batch._replace(X=self.inputs.apply(batch.X))), inputs=ColumnMap.identity(self.n_dims))

    def engine(self, layout: Layout, packed: np.ndarray, reach: float | None = None) -> Engine:
        engine = Engine(layout, packed, self.inputs, np.zeros(self.n_outputs), reach)
        engine.use(replacement_kernels(layout.shape, self.backend, GRADIENT_KERNELS))
        return engine

    def stepper(self, engine: Engine, batch_rows: int) -> Stepper:
        return Stepper(engine, batch_rows, self.n_threads, self.loss, self.targets, ColumnMap.identity(1))

    def evaluate(
        self, quantity: Quantity, parameters: Parameters, metric: Metric, X: np.ndarray, n_threads: int | None = None
    ) -> np.ndarray:
        evaluator = Evaluator(parameters, metric, self.basis, "float64", self.inputs)
        return evaluator.evaluate(quantity, X, "auto", n_threads or self.n_threads)

    def gradients(self, parameters: Parameters, metric: Metric, X: np.ndarray) -> np.ndarray:
        """d(output)/dx, (n, m, n_features), less what all classes share, which the softmax ignores."""
        jacobians = self.evaluate(Quantity.JACOBIANS, parameters, metric, X).reshape(len(X), self.n_outputs, -1)
        return jacobians - jacobians.mean(axis=1, keepdims=True) if self.classifies else jacobians

    def one_hot(self, Y: np.ndarray) -> np.ndarray:
        return (np.arange(self.n_outputs) == Y).astype(np.float64)

    def residuals(self, outputs: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return softmax(outputs, axis=1) - self.one_hot(Y) if self.classifies else outputs - self.targets.apply(Y)

    def losses(self, outputs: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Each row's loss, before weighting."""
        if self.classifies:
            gaps = outputs - np.take_along_axis(outputs, Y.astype(np.intp), axis=1)
            top = gaps.max(axis=1)
            return top + np.log(np.exp(gaps - top[:, None]).sum(axis=1))
        residuals = np.abs(self.residuals(outputs, Y))
        clipped = residuals.clip(max=self.loss.huber_delta) if self.loss.name == "huber" else residuals
        return (clipped * (2 * residuals - clipped)).sum(axis=1)

    def mean_loss(self, parameters: Parameters, metric: Metric, batch: Batch) -> float:
        outputs = self.evaluate(Quantity.OUTPUTS, parameters, metric, batch.X)
        return float(np.average(self.losses(outputs, batch.Y), weights=batch.weights))
