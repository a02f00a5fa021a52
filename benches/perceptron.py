"""The strongest rival on smooth and wide data: a perceptron of SiLU layers in JAX, trained by SOAP.

SOAP (Vyas et al. 2024) is Adam in the eigenvectors of each layer's G G^T and G^T G, for its gradient G. A wide layer
takes plain Adam.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

BATCH_ROWS, STEPS_PER_REFRESH = 512, 50
MAX_AXES = 200
FIRST_DECAY, SECOND_DECAY, WARM_UP = 0.95, 0.98, 0.05


class Layer(NamedTuple):
    weights: jax.Array  # the last row is the bias
    mean: jax.Array  # of the gradient
    squares: jax.Array  # likewise of its squares, along the axes
    left: jax.Array  # and of G G^T
    right: jax.Array
    left_axes: jax.Array
    right_axes: jax.Array

    @classmethod
    def random(cls, n_in: int, n_out: int, rng: np.random.Generator) -> "Layer":
        weights = jnp.asarray(rng.normal(0, n_in**-0.5, (n_in + 1, n_out)), jnp.float32)
        left, right = (jnp.eye(size if max(weights.shape) <= MAX_AXES else 0) for size in weights.shape)
        return cls(weights, 0 * weights, 0 * weights, 0 * left, 0 * right, left, right)

    def stepped(self, gradient: jax.Array, count: jax.Array, rate: jax.Array) -> "Layer":
        mean = _decayed(self.mean, gradient, FIRST_DECAY)
        squares = _decayed(self.squares, self._along_axes(gradient) ** 2, SECOND_DECAY)
        unbiasing = jnp.sqrt(1 - SECOND_DECAY**count) / (1 - FIRST_DECAY**count)
        direction = self._along_axes(mean) * jax.lax.rsqrt(squares + 1e-24)
        if not self.left.size:
            return self._replace(weights=self.weights - rate * unbiasing * direction, mean=mean, squares=squares)
        return self._replace(
            weights=self.weights - rate * unbiasing * (self.left_axes @ direction @ self.right_axes.T),
            mean=mean,
            squares=squares,
            left=_decayed(self.left, gradient @ gradient.T, SECOND_DECAY),
            right=_decayed(self.right, gradient.T @ gradient, SECOND_DECAY),
        )

    def with_new_axes(self) -> "Layer":
        """The squares are shared out among the new axes as if the old ones had been uncorrelated."""
        if not self.left.size:
            return self
        left, right = (jnp.linalg.eigh(each)[1] for each in (self.left, self.right))
        squares = jnp.square(left.T @ self.left_axes) @ self.squares @ jnp.square(self.right_axes.T @ right)
        return self._replace(squares=squares, left_axes=left, right_axes=right)

    def _along_axes(self, matrix: jax.Array) -> jax.Array:
        return self.left_axes.T @ matrix @ self.right_axes if self.left.size else matrix


def fit(
    X: np.ndarray, y: np.ndarray, hidden: Sequence[int], n_steps: int, rate: float
) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
    """A function that predicts, and the seconds of training, which leave out compiling. Whole numbers are classes."""
    X, rng, classifies = X.astype(np.float32), np.random.default_rng(0), y.dtype.kind in "iu"
    # Pixels and embeddings do better on one scale.
    mean, spread = X.mean(axis=0), X.std(axis=0).mean() if X.shape[1] > 100 else X.std(axis=0)
    targets = np.eye(y.max() + 1)[y] if classifies else ((y - y.mean()) / y.std())[:, None]
    tables = jnp.asarray((X - mean) / spread), jnp.asarray(targets, jnp.float32)
    counts = np.arange(1.0, n_steps + 1, dtype=np.float32)
    rates = rate * np.interp(counts, [0, WARM_UP * n_steps, n_steps + 1], [0, 1, 0]).astype(np.float32)
    steps = rng.integers(len(X), size=(n_steps, BATCH_ROWS), dtype=np.int32), counts, rates
    rounds = [each.reshape(-1, STEPS_PER_REFRESH, *each.shape[1:]) for each in steps]
    layers = [Layer.random(*sizes, rng) for sizes in pairwise([X.shape[1], *hidden, targets.shape[1]])]
    loss = _log_loss if classifies else _squared_error
    train = jax.jit(partial(_trained, loss)).lower(layers, tables, rounds).compile()
    start = time.perf_counter()
    weights = jax.block_until_ready(train(layers, tables, rounds))
    seconds = time.perf_counter() - start

    def predict(queries: np.ndarray) -> np.ndarray:
        outputs = np.asarray(_outputs(weights, (queries - mean) / spread))
        return outputs.argmax(axis=1) if classifies else outputs[:, 0] * y.std() + y.mean()

    return predict, seconds


def _trained(loss: Any, layers: list[Layer], tables: Sequence[jax.Array], rounds: list[jax.Array]) -> list[jax.Array]:
    def step(layers: list[Layer], now: Any) -> tuple[list[Layer], None]:
        rows, count, rate = now
        gradients = jax.grad(loss)([layer.weights for layer in layers], *(table[rows] for table in tables))
        return [layer.stepped(gradient, count, rate) for layer, gradient in zip(layers, gradients, strict=True)], None

    def one_round(layers: list[Layer], steps: Any) -> tuple[list[Layer], None]:
        return [layer.with_new_axes() for layer in jax.lax.scan(step, layers, steps)[0]], None

    return [layer.weights for layer in jax.lax.scan(one_round, layers, rounds)[0]]


def _squared_error(weights: list[jax.Array], inputs: jax.Array, targets: jax.Array) -> jax.Array:
    return jnp.mean(jnp.square(_outputs(weights, inputs) - targets))


def _log_loss(weights: list[jax.Array], inputs: jax.Array, indicators: jax.Array) -> jax.Array:
    return -jnp.vdot(indicators, jax.nn.log_softmax(_outputs(weights, inputs))) / len(inputs)


def _outputs(weights: list[jax.Array], values: Any) -> jax.Array:
    for number, matrix in enumerate(weights):
        values = (jax.nn.silu(values) if number else values) @ matrix[:-1] + matrix[-1]
    return values


def _decayed(average: jax.Array, new: jax.Array, decay: float) -> jax.Array:
    return decay * average + (1 - decay) * new
