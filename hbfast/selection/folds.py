"""Judging choices on held-out rows."""

import math
from typing import TypeVar

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.driver import Quantity
from hbfast.network.parameters import Parameters
from hbfast.training.plan import Plan

Key = TypeVar("Key")


def folds(batch: Batch, rng: np.random.Generator) -> list[tuple[Batch, Batch]]:
    """Pairs of rows to fit and a fifth to judge by: one pair, or up to five where a fifth is too few."""
    order, size = rng.permutation(len(batch.X)), min(len(batch.X) // tuning.MAX_FOLDS, tuning.MAX_HELD_OUT)
    n_folds = min(max(round(tuning.ENOUGH_HELD_OUT / size), 1), tuning.MAX_FOLDS)
    spans = (slice(fold * size, (fold + 1) * size) for fold in range(n_folds))
    return [(batch.take(np.delete(order, span)), batch.take(order[span])) for span in spans]


def held_out_scores(data: ScaledDataset, plan: Plan, found: Parameters, held_out: Batch, n_threads: int) -> np.ndarray:
    """Each row's weighted validation score."""
    outputs = plan.evaluator(found, data.scaling.inputs).evaluate(Quantity.OUTPUTS, held_out.X, n_threads=n_threads)
    return held_out.weighted(plan.loss.validation_score(outputs, data.targets(held_out)))


def sure_gain(old: np.ndarray, new: np.ndarray, n_errors: float) -> float:
    """The mean fall in rows' scores, less that many standard errors, so that luck is not chased."""
    gains = old - new
    return float(gains.mean() - n_errors * gains.std() / math.sqrt(len(gains)))


def simplest_good(scores: dict[Key, np.ndarray], n_errors: float) -> Key:
    """The first of these, which run from simple to flexible, that the best does not surely beat."""
    best = min(scores.values(), key=lambda rows: rows.mean())
    return next(key for key, rows in scores.items() if sure_gain(rows, best, n_errors) <= 0)
