"""Additive models of binned columns, by backfitting. Each term is a smooth curve, a random effect or a random slope."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hbfast import tuning

SWEEPS = 4  # more change no choice
CURVE_DEGREE, CURVE_PRICE = 7, 4  # of a numeric column's curve, and in deviance for each of its terms
PRIOR_ROWS = (0.01, 0.1, 0.3, 1, 2, 4, 8, 16, 32, 64, 128, 512, 2048)  # noise over the variance between levels


class Fit(NamedTuple):
    levels: np.ndarray  # (bins, outputs), or one column for a slope. Cross-fitting puts an axis of folds first
    evidence: float  # that the term matters, in deviance


class Term(NamedTuple):
    """The `smoother` takes each bin's weight, and its summed residuals in standard deviations of the noise."""

    codes: np.ndarray  # each row's bin
    n_bins: int
    smoother: Callable[[np.ndarray, np.ndarray], Fit]
    loadings: np.ndarray | None = None  # (rows, outputs), on which each bin has a slope

    def masses(self, weights: np.ndarray) -> np.ndarray:
        return self.totals(weights if self.loadings is None else weights * (self.loadings**2).sum(axis=1))

    def sums(self, weighted: np.ndarray) -> np.ndarray:
        columns = weighted.T if self.loadings is None else [(weighted * self.loadings).sum(axis=1)]
        return np.stack([self.totals(column) for column in columns], axis=1)

    def totals(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values, self.n_bins)

    def outputs(self, levels: np.ndarray) -> np.ndarray:
        """From each row's own `levels`."""
        return levels if self.loadings is None else levels * self.loadings


def backfit(terms: Sequence[Term], targets: np.ndarray, weights: np.ndarray) -> list[Fit]:
    """Beside the targets' mean."""
    fits = [Fit(np.zeros((term.n_bins, targets.shape[1] if term.loadings is None else 1)), 0.0) for term in terms]
    if not (total := weights.sum()):
        return fits
    masses, residuals = [term.masses(weights) for term in terms], targets - weights @ targets / total
    # Straight lines go first, or the phases of a year would take a trend's slope, and be slow to give it back.
    lines = [(place, partial(curve, degree=1)) for place, term in enumerate(terms) if term.smoother is curve]
    sweep = [(place, term.smoother) for place, term in enumerate(terms)]
    for place, smoother in lines + sweep * (SWEEPS if len(terms) > 1 else 2):
        term, mass, old, weighted = terms[place], masses[place], fits[place].levels, residuals * weights[:, None]
        noise = np.sqrt(max(np.vdot(weighted, residuals) / total / targets.shape[1], 1e-6))
        levels, evidence = smoother(mass, (term.sums(weighted) + mass[:, None] * old) / noise)
        if term.loadings is None:
            levels = (levels - mass @ levels / total) * (mass[:, None] > 0 if smoother is shrunk else 1)
        residuals -= term.outputs((noise * levels - old)[term.codes])
        fits[place] = Fit(noise * levels, evidence)
    return fits


def cross_fit(terms: Sequence[Term], targets: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> list[Fit]:
    """Without each fold in turn. The `targets` may have a first axis, to differ between those fits."""
    targets = np.broadcast_to(targets, (tuning.EFFECT_FOLDS, *targets.shape[-2:]))
    by_fold = [backfit(terms, own, weights * (folds != fold)) for fold, own in enumerate(targets)]
    return [
        Fit(np.array([fit.levels for fit in own]), float(np.mean([fit.evidence for fit in own])))
        for own in zip(*by_fold, strict=True)
    ]


def predictions(terms: Sequence[Term], fits: Sequence[Fit]) -> np.ndarray:
    """Of cross-fitted terms, as (folds, rows, outputs) and less the targets' mean."""
    return sum((term.outputs(fit.levels[:, term.codes]) for term, fit in zip(terms, fits, strict=True)), np.zeros(1))


def shrunk(masses: np.ndarray, sums: np.ndarray) -> Fit:
    """Random effects: each mean is drawn to zero as far as the likeliest spread of all of them says."""
    priors = np.array(PRIOR_ROWS)[:, None]
    gains = ((sums**2).sum(axis=1) / (masses + priors) - sums.shape[1] * np.log1p(masses / priors)).sum(axis=1)
    return Fit(sums / (masses + priors[gains.argmax()])[:, None] * (gains.max() > 0), float(gains.max()))


def curve(masses: np.ndarray, sums: np.ndarray, degree: int = CURVE_DEGREE) -> Fit:
    """The best of a few polynomials in the rank. The last bin is of missing values, and has a level of its own."""
    missing = sums[-1] / (masses[-1] + tuning.COMMON_LEVEL_ROWS)
    masses, sums = masses[:-1], sums[:-1]
    terms = rank_polynomials(masses, degree)
    factor = np.linalg.cholesky(terms.T * masses @ terms + 1e-3 * np.eye(terms.shape[1]))
    white = np.linalg.solve(factor, terms.T)
    parts = white @ sums
    gains = np.r_[0, np.cumsum((parts[1:] ** 2).sum(axis=1) - CURVE_PRICE * sums.shape[1])]
    count = gains.argmax() + 1
    return Fit(np.vstack([white[:count].T @ parts[:count], missing]), float(gains.max()))


def rank_polynomials(masses: np.ndarray, degree: int) -> np.ndarray:
    """Legendre's, at the middle rank of each of some ordered bins."""
    return np.polynomial.legendre.legvander((2 * masses.cumsum() - masses) / max(masses.sum(), 1) - 1, degree)
