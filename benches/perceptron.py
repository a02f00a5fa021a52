"""The strongest rival on smooth data: a perceptron of SiLU layers in JAX, trained by SOAP (Vyas et al. 2024).

SOAP is Adam in the eigenvectors of each layer's G G^T and G^T G, for its gradient G.
"""

import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

BATCH_ROWS, STEPS_PER_REFRESH = 512, 50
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
        left, right, zeros = jnp.eye(n_in + 1), jnp.eye(n_out), jnp.zeros_like(weights)
        return cls(weights, zeros, zeros, 0 * left, 0 * right, left, right)

    def stepped(self, gradient: jax.Array, count: jax.Array, rate: jax.Array) -> "Layer":
        mean = _decayed(self.mean, gradient, FIRST_DECAY)
        squares = _decayed(self.squares, self._along_axes(gradient) ** 2, SECOND_DECAY)
        unbiasing = jnp.sqrt(1 - SECOND_DECAY**count) / (1 - FIRST_DECAY**count)
        direction = self.left_axes @ (self._along_axes(mean) * jax.lax.rsqrt(squares + 1e-24)) @ self.right_axes.T
        return self._replace(
            weights=self.weights - rate * unbiasing * direction,
            mean=mean,
            squares=squares,
            left=_decayed(self.left, gradient @ gradient.T, SECOND_DECAY),
            right=_decayed(self.right, gradient.T @ gradient, SECOND_DECAY),
        )

    def with_new_axes(self) -> "Layer":
        """The squares are shared out among the new axes as if the old ones had been uncorrelated."""
        left, right = (jnp.linalg.eigh(each)[1] for each in (self.left, self.right))
        squares = jnp.square(left.T @ self.left_axes) @ self.squares @ jnp.square(self.right_axes.T @ right)
        return self._replace(squares=squares, left_axes=left, right_axes=right)

    def _along_axes(self, matrix: jax.Array) -> jax.Array:
        return self.left_axes.T @ matrix @ self.right_axes


def fit(
    X: np.ndarray, y: np.ndarray, hidden: Sequence[int], n_steps: int, rate: float
) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
    """A function that predicts, and the seconds of training, which leave out compiling."""
    rng, mean, spread = np.random.default_rng(0), X.mean(axis=0), X.std(axis=0)
    table = jnp.asarray(np.c_[(X - mean) / spread, (y - y.mean()) / y.std()], jnp.float32)
    counts = np.arange(1.0, n_steps + 1, dtype=np.float32)
    rates = rate * np.interp(counts, [0, WARM_UP * n_steps, n_steps + 1], [0, 1, 0]).astype(np.float32)
    steps = rng.integers(len(X), size=(n_steps, BATCH_ROWS), dtype=np.int32), counts, rates
    rounds = [each.reshape(-1, STEPS_PER_REFRESH, *each.shape[1:]) for each in steps]
    layers = [Layer.random(*sizes, rng) for sizes in pairwise([X.shape[1], *hidden, 1])]
    train = jax.jit(_trained).lower(layers, table, rounds).compile()
    start = time.perf_counter()
    weights = jax.block_until_ready(train(layers, table, rounds))
    seconds = time.perf_counter() - start
    return lambda queries: np.asarray(_outputs(weights, (queries - mean) / spread)) * y.std() + y.mean(), seconds


def _trained(layers: list[Layer], table: jax.Array, rounds: list[jax.Array]) -> list[jax.Array]:
    def step(layers: list[Layer], now: Any) -> tuple[list[Layer], None]:
        rows, count, rate = now
        gradients = jax.grad(_loss)([layer.weights for layer in layers], table[rows])
        return [layer.stepped(gradient, count, rate) for layer, gradient in zip(layers, gradients, strict=True)], None

    def one_round(layers: list[Layer], steps: Any) -> tuple[list[Layer], None]:
        return [layer.with_new_axes() for layer in jax.lax.scan(step, layers, steps)[0]], None

    return [layer.weights for layer in jax.lax.scan(one_round, layers, rounds)[0]]


def _loss(weights: list[jax.Array], rows: jax.Array) -> jax.Array:
    return jnp.mean(jnp.square(_outputs(weights, rows[:, :-1]) - rows[:, -1]))


def _outputs(weights: list[jax.Array], values: Any) -> jax.Array:
    for number, matrix in enumerate(weights):
        values = (jax.nn.silu(values) if number else values) @ matrix[:-1] + matrix[-1]
    return values[:, 0]


def _decayed(average: jax.Array, new: jax.Array, decay: float) -> jax.Array:
    return decay * average + (1 - decay) * new
