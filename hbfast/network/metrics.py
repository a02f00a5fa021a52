"""The metrics, each as a way to fill the factor rows that the kernels take."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

lower_triangle = lru_cache(maxsize=8)(np.tril_indices)  # small fits ask for it thousands of times


@dataclass(frozen=True)
class Metric:
    name: str
    triangular: bool = False  # W is lower triangular; otherwise a diagonal, and for lowrank further rows
    isotropic: bool = False  # one width for all dimensions
    shared: bool = False  # one factor for all units
    has_rank: bool = False  # whole rows follow the diagonal

    def rank(self, factors: np.ndarray) -> int:
        return factors.shape[1] - 1 if self.has_rank else 0

    def factor_shape(self, n_units: int, n_dims: int, rank: int = 0) -> tuple[int, ...]:
        per_unit: tuple[int, ...] = () if self.isotropic else (n_dims,)
        if self.triangular:
            per_unit = (n_dims, n_dims)
        elif self.has_rank:
            per_unit = (1 + rank, n_dims)
        return per_unit if self.shared else (n_units, *per_unit)

    def expand(self, factors: np.ndarray, n_units: int, n_dims: int) -> np.ndarray:
        """Each unit's own copy of its factors, flat: (n_units, n_factors)."""
        if self.triangular:
            factors = factors[(..., *lower_triangle(n_dims))]
        flat = factors.reshape(1, -1) if self.shared else factors.reshape(n_units, math.prod(factors.shape[1:]))
        return np.broadcast_to(flat, (n_units, n_dims if self.isotropic else flat.shape[1]))

    def collect(self, expanded: np.ndarray, n_dims: int) -> np.ndarray:
        """Undo `expand`, adding copies up as the chain rule does. Leading axes are kept."""
        if self.isotropic:
            expanded = expanded.sum(axis=-1, keepdims=True)
        if self.shared:
            expanded = expanded.sum(axis=-2)
        if self.triangular:
            factors = np.zeros((*expanded.shape[:-1], n_dims, n_dims))
            factors[(..., *lower_triangle(n_dims))] = expanded
            return factors
        if self.has_rank:
            return expanded.reshape(*expanded.shape[:-1], expanded.shape[-1] // n_dims, n_dims)
        return expanded[..., 0] if self.isotropic else expanded

    def contract(self, expanded: np.ndarray, n_dims: int) -> np.ndarray:
        """Undo `expand`, taking the first of equal copies."""
        return self.collect(expanded[: 1 if self.shared else None, : 1 if self.isotropic else None], n_dims)

    def columns(self, n_dims: int, rank: int) -> np.ndarray:
        """The dimension that each expanded factor multiplies."""
        return lower_triangle(n_dims)[1] if self.triangular else np.tile(np.arange(n_dims), 1 + rank)

    def rows(self, n_dims: int, rank: int) -> np.ndarray:
        """The row of W, which for lowrank is the diagonal above U, that each expanded factor is in."""
        extra = np.repeat(n_dims + np.arange(rank), n_dims)
        return lower_triangle(n_dims)[0] if self.triangular else np.concatenate([np.arange(n_dims), extra])

    def diagonal(self, n_dims: int) -> np.ndarray:
        """Where W's diagonal lies among the expanded factors."""
        dims = np.arange(n_dims)
        return dims * (dims + 3) // 2 if self.triangular else dims

    def stacked(self, factors: np.ndarray, n_units: int, n_dims: int) -> np.ndarray:
        """The W_j, (n_units, rows, n_dims)."""
        if self.triangular:
            return np.broadcast_to(factors, (n_units, n_dims, n_dims))
        rows = self.expand(factors, n_units, n_dims).reshape(n_units, -1, n_dims)
        return np.concatenate([rows[:, :1] * np.eye(n_dims), rows[:, 1:]], axis=1)

    def matrices(self, factors: np.ndarray, n_units: int, n_dims: int) -> np.ndarray:
        """The R_j, (n_units, n_dims, n_dims)."""
        if self.triangular:
            return np.broadcast_to(factors.mT @ factors, (n_units, n_dims, n_dims)).copy()
        rows = self.expand(factors, n_units, n_dims).reshape(n_units, -1, n_dims)
        return rows[:, 0, :, None] ** 2 * np.eye(n_dims) + rows[:, 1:].mT @ rows[:, 1:]


METRICS = {
    metric.name: metric
    for metric in (
        Metric("global", isotropic=True, shared=True),
        Metric("spherical", isotropic=True),
        Metric("diag"),
        Metric("full", triangular=True),
        Metric("tied", triangular=True, shared=True),
        Metric("lowrank", has_rank=True),
    )
}


def metric_named(name: str) -> Metric:
    if not isinstance(name, str) or name not in METRICS:
        raise ValueError(f"metric must be one of {tuple(METRICS)}, not {name!r}.")
    return METRICS[name]


def lower_factors(matrices: np.ndarray) -> np.ndarray:
    """Lower triangular W with W^T W = R for each positive semi-definite R, singular ones included."""
    # At unit diagonal, one tolerance suits features of any scale.
    scales = np.sqrt(np.abs(matrices.diagonal(axis1=1, axis2=2)))
    safe = np.where(scales > 0, scales, 1)
    balanced = matrices / safe[:, :, None] / safe[:, None, :]
    values, vectors = np.linalg.eigh((balanced + balanced.mT) / 2)
    for fault, faulty in (
        ("symmetric", np.abs(balanced - balanced.mT).max(axis=(1, 2)) > 1e-6),
        ("positive semi-definite", values[:, 0] < -1e-6),
    ):
        if faulty.any():
            raise ValueError(f"The metric matrix of unit {faulty.argmax()} is not {fault}.")
    return triangular(np.sqrt(values.clip(min=0))[:, :, None] * vectors.mT) * scales[:, None, :]


def triangular(stacked: np.ndarray) -> np.ndarray:
    """Square, lower triangular W with the same W^T W as each of these, which may have any number of rows."""
    stacked = np.pad(stacked, [(0, 0), (0, max(stacked.shape[2] - stacked.shape[1], 0)), (0, 0)])
    lower = np.linalg.qr(stacked[:, :, ::-1]).R[:, ::-1, ::-1]
    return np.where(lower.diagonal(axis1=1, axis2=2) < 0, -1.0, 1.0)[:, :, None] * lower
