"""The fastest formulations found for NumPy, PyTorch and JAX.

q is linear in the features [x_i x_j, x, 1], so distances and their gradient are each one matrix product
per cache-sized chunk of rows. That expansion cancels badly for narrow units, which is why hbfast does
not use it, but it is exact enough for these benchmarks and lets the peers run at the speed of their BLAS.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hbfast import Network

Job = Callable[[], Any]
CHUNK_ROWS = (256, 512, 1024, 2048, 4096)


class Expansion:
    """A Gaussian network with one output, as coefficients of those features."""

    def __init__(self, net: Network) -> None:
        self.net, self.full = net, net.metric == "full"
        n_dims, R = net.n_features, net.metric_matrices
        self.left, self.right = np.tril_indices(n_dims) if self.full else np.diag_indices(n_dims)
        self.pulls = np.einsum("kab,kb->ka", R, net.centers)
        quadratic = R[:, self.left, self.right] * np.where(self.left == self.right, 1, 2)
        constant = (self.pulls * net.centers).sum(axis=1, keepdims=True)
        self.coefficients = np.ascontiguousarray(-np.hstack([quadratic, -2 * self.pulls, constant]).T, np.float32)
        self.weights = net.weights[:, 0].astype(np.float32)

    def gradient(self, loss: Any, sums: Any) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The loss and its gradient by centres, factors and weights, from sum(feature x error x activation)."""
        net, sums = self.net, np.asarray(sums, np.float64).T
        by_q = -sums * net.weights
        seconds = np.zeros(net.metric_matrices.shape)
        seconds[:, self.left, self.right] = seconds[:, self.right, self.left] = by_q[:, : len(self.left)]
        firsts, total, centers = by_q[:, len(self.left) : -1], by_q[:, -1:], net.centers
        centred = firsts - total * centers
        seconds -= centers[:, :, None] * firsts[:, None] + centred[:, :, None] * centers[:, None]
        by_factors = (
            2 * np.tril(net.factors @ seconds) if self.full else 2 * net.factors * np.einsum("kaa->ka", seconds)
        )
        return float(loss), -2 * np.einsum("kab,kb->ka", net.metric_matrices, centred), by_factors, sums[:, -1:]


def eager(xp: Any, net: Network, X: np.ndarray, y: np.ndarray | None, chunk: int) -> Job:
    """For NumPy and PyTorch, in buffers that stay in the cache. Without y it predicts."""
    model, n_dims = Expansion(net), X.shape[1]
    rows, coefficients, weights = map(xp.asarray, (X, model.coefficients, model.weights))
    features, values = (
        xp.ones((len(coefficients), chunk), dtype=xp.float32),
        xp.empty((chunk, net.n_units), dtype=xp.float32),
    )
    weighted = xp.empty_like(features)
    x, bias = features[-1 - n_dims : -1], float(net.bias[0])

    def forward(start: int) -> Any:
        x[:] = rows[start : start + chunk].T
        if model.full:
            for dim in range(n_dims):
                first = dim * (dim + 1) // 2
                xp.multiply(x[: dim + 1], x[dim], out=features[first : first + dim + 1])
        else:
            xp.multiply(x, x, out=features[:n_dims])
        xp.exp(xp.matmul(features.T, coefficients, out=values), out=values)
        return values @ weights + bias

    def loss_and_gradient() -> Any:
        loss, sums, targets = 0.0, xp.zeros_like(coefficients), xp.asarray(y)
        for start in range(0, len(X), chunk):
            residuals = forward(start) - targets[start : start + chunk]
            loss += float(residuals @ residuals)
            sums += xp.multiply(features, residuals, out=weighted) @ values
        return model.gradient(loss, 2 * sums)

    return (
        loss_and_gradient if y is not None else lambda: xp.concat([forward(start) for start in range(0, len(X), chunk)])
    )


def with_numpy(*arguments: Any) -> Job:
    return eager(np, *arguments)


def with_torch(*arguments: Any) -> Job:
    import torch

    torch.set_num_threads(1)
    return eager(torch, *arguments)


def with_jax(net: Network, X: np.ndarray, y: np.ndarray | None, chunk: int) -> Job:
    import jax
    import jax.numpy as jnp

    model, bias = Expansion(net), float(net.bias[0])
    rows = jnp.asarray(X).reshape(-1, chunk, X.shape[1])

    def forward(x: Any) -> Any:
        x = x.T
        products = [x[: dim + 1] * x[dim] for dim in range(len(x))] if model.full else [x * x]
        features = jnp.concatenate([*products, x, jnp.ones((1, chunk))])
        values = jnp.exp(features.T @ model.coefficients)
        return features, values, values @ model.weights + bias

    def add_chunk(totals: Any, part: Any) -> Any:
        features, values, outputs = forward(part[0])
        residuals = outputs - part[1]
        return (totals[0] + residuals @ residuals, totals[1] + (features * 2 * residuals) @ values), None

    if y is None:
        predict = jax.jit(lambda rows: jax.lax.map(lambda x: forward(x)[2], rows).ravel())
        return lambda: predict(rows).block_until_ready()
    targets = jnp.asarray(y).reshape(-1, chunk)
    total = jax.jit(
        lambda *data: jax.lax.scan(add_chunk, (jnp.float32(0), jnp.zeros_like(model.coefficients)), data)[0]
    )
    return lambda: model.gradient(*total(rows, targets))


PEERS = {"NumPy": with_numpy, "PyTorch": with_torch, "JAX": with_jax}
