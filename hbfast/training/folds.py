"""Judging choices on held-out rows."""

import math
from typing import TypeVar

import numpy as np

from hbfast.training.rows import Batch

MIN_ROWS = 10
ENOUGH_HELD_OUT, MAX_HELD_OUT = 400, 8192

Key = TypeVar("Key")


def folds(batch: Batch, rng: np.random.Generator) -> list[tuple[Batch, Batch]]:
    """Pairs of rows to fit and a fifth to judge by: one pair, or up to five where a fifth is too few."""
    order, size = rng.permutation(len(batch.X)), min(len(batch.X) // 5, MAX_HELD_OUT)
    spans = (slice(fold * size, (fold + 1) * size) for fold in range(min(max(round(ENOUGH_HELD_OUT / size), 1), 5)))
    return [(batch.take(np.delete(order, span)), batch.take(order[span])) for span in spans]


def weighted_squares(residuals: np.ndarray, batch: Batch) -> np.ndarray:
    """Each row's score. For classes this is Brier's, which forgives a confident near miss."""
    squares = (residuals**2).sum(axis=1)
    return squares if batch.weights is None else squares * batch.weights


def sure_gain(old: np.ndarray, new: np.ndarray, n_errors: float) -> float:
    """The mean fall in rows' scores, less that many standard errors, so that luck is not chased."""
    gains = old - new
    return float(gains.mean() - n_errors * gains.std() / math.sqrt(len(gains)))


def simplest_good(scores: dict[Key, np.ndarray], n_errors: float) -> Key:
    """The first of these, which run from simple to flexible, that the best does not surely beat."""
    best = min(scores.values(), key=lambda rows: rows.mean())
    return next(key for key, rows in scores.items() if sure_gain(rows, best, n_errors) <= 0)
