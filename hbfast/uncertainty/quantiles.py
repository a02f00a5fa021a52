"""Quantiles of errors over their expected sizes, at each level of the prediction."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

PRIOR_FREEDOM, POOLED_PRIOR_ROWS = 6, 30  # Student's t, which few rows' quantiles lean on, and what it counts for
ROWS_PER_LEVEL, MAX_ERROR_LEVELS, LEVEL_PRIOR_ROWS = 200, 10, 100  # ten rows in each tail; and the lean on all levels
SCORES = np.linspace(-5, 5, 41)  # the table holds the quantiles at which a standard normal has these values


class Quantiles(NamedTuple):
    levels: np.ndarray  # ascending
    table: np.ndarray  # [level][score]

    def at(self, levels: np.ndarray, share: float) -> np.ndarray:
        return np.interp(levels, self.levels, [np.interp(ndtri(share), SCORES, row) for row in self.table])


def quantiles_of(ratios: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> Quantiles:
    """`ratios` has a row for each level and weight, and a mean square of 1."""
    pooled = _shrunk(ratios, weights, stdtrit(PRIOR_FREEDOM, ndtr(SCORES)), POOLED_PRIOR_ROWS)
    count = np.clip(len(levels) // ROWS_PER_LEVEL, 1, MAX_ERROR_LEVELS)
    bins = np.array_split(np.argsort(levels, kind="stable"), count)
    table = [_shrunk(ratios[rows], weights[rows], pooled, LEVEL_PRIOR_ROWS) for rows in bins]
    return Quantiles(np.array([levels[rows].mean() for rows in bins]), np.array(table if len(bins) > 1 else [pooled]))


def _shrunk(ratios: np.ndarray, weights: np.ndarray, prior: np.ndarray, prior_rows: float) -> np.ndarray:
    """A new value is as likely to fall in any of the n + 1 gaps among n others. Past the ends the prior goes on."""
    order = np.argsort(ratios.ravel())
    masses = np.repeat(weights / weights.mean(), ratios.shape[1])[order]
    scores = ndtri((np.cumsum(masses) - masses / 2 + 0.5) / (len(masses) + 1))
    within = SCORES.clip(scores[0], scores[-1])
    own = np.interp(within, scores, ratios.ravel()[order]) + prior - np.interp(within, SCORES, prior)
    return (len(ratios) * own + prior_rows * prior) / (len(ratios) + prior_rows)
