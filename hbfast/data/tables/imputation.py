"""Predicting a missing number from the rest of its row, by an additive model of its normal score."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from hbfast import tuning
from hbfast.data.additive import Term, backfit, curve, shrunk
from hbfast.data.tables.bins import Bins
from hbfast.data.tables.columns import CATEGORY, NUMBER, UNUSED, Column

MAX_IMPUTED, MAX_PREDICTORS = 64, 6  # columns that get a model, and that each model reads
SCORES = np.linspace(-3, 3, 49)  # at which a column's quantiles are kept


class Imputer(NamedTuple):
    column: int
    quantiles: np.ndarray
    predictors: tuple[tuple[int, Bins, np.ndarray], ...]  # each one's column, its bins and what they add to the score
    mean: float
    spread: float  # of the scores about their predictions

    def __call__(self, values: np.ndarray, deviations: float = 0.0) -> np.ndarray:
        """For coded rows: the median of what the cell may hold, or the value so many standard `deviations` from it."""
        scores = np.full(len(values), self.mean + deviations * self.spread)
        for place, bins, levels in self.predictors:
            scores += levels[bins(values[:, place])]
        return np.interp(scores, SCORES, self.quantiles)


def fit_imputers(X: np.ndarray, columns: Sequence[Column]) -> Iterator[Imputer]:
    """From coded rows. Of many columns, those that are missing most often get one."""
    missing, used = np.isnan(X), [place for place, column in enumerate(columns) if column.kind != UNUSED]
    n_missing = missing.sum(axis=0)
    wanted = [place for place in used if columns[place].kind == NUMBER and n_missing[place] < len(X)]
    bins = {place: Bins.of(columns[place], X[:, place]) for place in used}
    codes = {place: own(X[:, place]) for place, own in bins.items()}
    scores = np.zeros(X.shape)
    for place in used:
        counts = np.bincount(codes[place], minlength=bins[place].size)[:-1]
        middles = (counts.cumsum() - counts / 2 + 0.5) / (counts.sum() + 1)
        scores[:, place] = np.r_[ndtri(middles), 0][codes[place]]
    categories = [place for place in used if columns[place].kind == CATEGORY]
    terms = {place: Term(codes[place], bins[place].size, shrunk if place in categories else curve) for place in used}
    squares = scores**2
    for column in sorted(wanted, key=lambda place: -n_missing[place])[:MAX_IMPUTED]:
        targets, known = scores[:, [column]], 1.0 * ~missing[:, column]
        # A first look, in deviance, at what each other column says by itself.
        evidence = (targets[:, 0] @ scores) ** 2 / (known @ squares).clip(min=1)
        for place in categories:
            evidence[place] = shrunk(terms[place].masses(known), terms[place].sums(targets)).evidence
        evidence[column] = 0
        best = [int(place) for place in np.argsort(-evidence)[:MAX_PREDICTORS] if evidence[place] > tuning.EVIDENCE]
        fits = backfit([terms[place] for place in best], targets, known)
        mean = float(np.average(targets[:, 0], weights=known))
        errors = targets - mean - sum(fit.levels[codes[place]] for place, fit in zip(best, fits, strict=True))
        predictors = tuple((place, bins[place], fit.levels[:, 0]) for place, fit in zip(best, fits, strict=True))
        quantiles = np.quantile(X[known > 0, column], ndtr(SCORES), method="nearest")
        yield Imputer(column, quantiles, predictors, mean, float(np.average(errors[:, 0] ** 2, weights=known) ** 0.5))
