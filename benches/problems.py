"""The networks and rows that the speed benchmarks run on."""

from typing import Any, NamedTuple

import numpy as np

from hbfast import Network

N_ROWS = 262_144


class Case(NamedTuple):
    metric: str
    n_dims: int
    n_units: int

    def __str__(self) -> str:
        return f"{self.metric}, {self.n_dims}, {self.n_units}"

    @property
    def multiply_adds(self) -> int:
        """Per (row, unit), for the loss and gradient of one output."""
        d = self.n_dims
        return 4 * d + 12 if self.metric == "diag" else d * (d + 1) + 3 * d + 12

    @property
    def input_multiply_adds(self) -> int:
        """Further, for the gradient by the inputs."""
        d = self.n_dims
        return 2 * d + 2 if self.metric == "diag" else d * (d + 1) + d + 2

    def network(self, n_outputs: int = 1, narrowness: float = 1, **options: Any) -> Network:
        rng, (metric, n_dims, n_units) = np.random.default_rng(0), self
        factors = rng.uniform(0.7, 1.3, (n_units, n_dims))
        if metric == "full":
            factors = (
                factors[:, :, None] * np.eye(n_dims) + np.tril(rng.normal(size=(n_units, n_dims, n_dims)), -1) / n_dims
            )
        centers, weights = rng.normal(size=(n_units, n_dims)), rng.normal(size=(n_units, n_outputs))
        return Network(
            centers, factors * narrowness / np.sqrt(n_dims), weights, metric=metric, **{"dtype": "float32"} | options
        )

    def rows(self, n_outputs: int = 1, dtype: str = "float32") -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(1)
        return rng.normal(size=(N_ROWS, self.n_dims)).astype(dtype), rng.normal(size=(N_ROWS, n_outputs)).astype(dtype)


CASES = [
    *(Case("diag", n_dims, 256) for n_dims in (3, 16, 64)),
    *(Case("full", n_dims, n_units) for n_dims, n_units in ((3, 256), (8, 128), (16, 128), (32, 64))),
]
