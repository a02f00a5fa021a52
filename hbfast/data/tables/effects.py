"""An additive model, which shows what a level is worth and which cycles matter.

Each fold of the rows gets the model that was fitted to the other folds, so no row's inputs know its own target.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.tables.columns import CATEGORY, NUMBER, TIME, Column

BACKFITTING_SWEEPS = 4  # more change no choice
MIN_CYCLES = 1.5  # in the rows, to tell a cycle from a trend
MAX_EFFECTS = 8  # for one column; more classes or outputs are projected to so many
MAX_SHAPED, MAX_BINS = 200, 256  # among more columns, curves cost more than the fit; and their points
CURVE_DEGREE, CURVE_PRICE = 7, 4  # of a numeric column's curve, and in deviance for each term
PRIOR_ROWS = (0.01, 0.1, 0.3, 1, 2, 4, 8, 16, 32, 64, 128, 512, 2048)  # noise over the variance between levels
CYCLES = {1.0: ("day", 24), 7.0: ("week", 7), 365.2425: ("year", 24)}  # by their days, with their bins

# From each bin's weight and summed residuals, in standard deviations: its level, and the evidence in units of deviance.
Smoother = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, float]]


class Bins(NamedTuple):
    """Of a column's values, or of their phase in a cycle. Gaps have the last one."""

    edges: np.ndarray
    period: float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, values % self.period if self.period else values, "right")

    @classmethod
    def between(cls, values: np.ndarray, period: float = 0.0) -> "Bins":
        return cls(np.append(values[1:] / 2 + values[:-1] / 2, np.inf), period)


class Term(NamedTuple):
    bins: Bins
    levels: np.ndarray  # (folds, bins, outputs)
    evidence: float  # that it matters


def additive_terms(
    rows: Batch, folds: np.ndarray, columns: Sequence[Column], n_classes: int
) -> dict[tuple[int, float], Term]:
    """Of categories and cycles, by column and period. A smooth curve for each number keeps its share out of them."""
    bins = _bins(rows.X, columns)
    smoothers = [_shrunk if period or columns[column].kind == CATEGORY else _curve for column, period in bins]
    if _shrunk not in smoothers:
        return {}
    targets, weights = _targets(rows, n_classes), rows.masses
    codes = [each(rows.X[:, column]).astype(np.int32) for (column, _), each in bins.items()]
    sizes = [len(each.edges) + 1 for each in bins.values()]
    fits = [
        _backfit(codes, sizes, smoothers, targets, weights * (folds != fold)) for fold in range(tuning.EFFECT_FOLDS)
    ]
    return {
        key: Term(each, np.array([fit[place][0] for fit in fits]), float(np.mean([fit[place][1] for fit in fits])))
        for place, (key, each) in enumerate(bins.items())
        if smoothers[place] is _shrunk
    }


def _targets(rows: Batch, n_classes: int) -> np.ndarray:
    """A few columns of unit size that tell the targets apart."""
    width = n_classes or rows.Y.shape[1]
    mix = np.eye(width)[:, n_classes == 2 :]
    if width > MAX_EFFECTS:
        mix = np.linalg.qr(np.random.default_rng(0).normal(size=(width, MAX_EFFECTS))).Q
    if n_classes:
        table = mix[rows.Y[:, 0].astype(np.intp)]
    else:
        table = rows.Y.astype(np.float64) - np.median(rows.Y, axis=0)
        sizes = np.array([np.quantile(np.abs(each[each != 0]), 0.99) if each.any() else 1 for each in table.T])
        table = (table / sizes).clip(-2, 2) @ mix  # a wild target would be all the variance
    table = table - table.mean(axis=0)
    return table / (table.std() or 1.0)


def _bins(X: np.ndarray, columns: Sequence[Column]) -> dict[tuple[int, float], Bins]:
    """Those that could explain everything go last: times after their cycles, and categories by their size."""
    found = {}
    for place, column in enumerate(columns):
        values = X[:, place][~np.isnan(X[:, place])]
        if column.kind == CATEGORY:
            found[place, 0.0] = Bins.between(np.arange(float(len(column.levels))))
        elif len(values) and (column.kind == TIME or (column.kind == NUMBER and len(columns) <= MAX_SHAPED)):
            for period, (_, n_bins) in CYCLES.items() if column.kind == TIME else ():
                if np.ptp(values) >= MIN_CYCLES * period and np.ptp(values % period) > 1e-6:
                    found[place, period] = Bins.between((np.arange(n_bins) + 0.5 - 1e-6) * period / n_bins, period)
            different = np.unique(values)
            if len(different) > MAX_BINS:
                different = np.unique(np.quantile(values, np.linspace(0, 1, MAX_BINS), method="lower"))
            found[place, 0.0] = Bins.between(different)
    return dict(sorted(found.items(), key=lambda item: len(columns[item[0][0]].levels)))


def _backfit(
    codes: list[np.ndarray], sizes: list[int], smoothers: Sequence[Smoother], targets: np.ndarray, weights: np.ndarray
) -> list[tuple[np.ndarray, float]]:
    fits = [(np.zeros((size, targets.shape[1])), 0.0) for size in sizes]
    if not (total := weights.sum()):
        return fits
    masses = [np.bincount(code, weights, size) for code, size in zip(codes, sizes, strict=True)]
    residuals = targets - weights @ targets / total
    for _ in range(BACKFITTING_SWEEPS):
        for place, (code, mass, smoother) in enumerate(zip(codes, masses, smoothers, strict=True)):
            old, weighted = fits[place][0], residuals * weights[:, None]
            noise = np.sqrt(max(np.vdot(weighted, residuals) / total / targets.shape[1], 1e-6))
            sums = np.stack([np.bincount(code, each, len(mass)) for each in weighted.T], axis=1) + mass[:, None] * old
            levels, evidence = smoother(mass, sums / noise)
            new = noise * (levels - mass @ levels / total) * (mass[:, None] > 0 if smoother is _shrunk else 1)
            residuals -= (new - old)[code]
            fits[place] = new, evidence
    return fits


def _shrunk(masses: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, float]:
    """Random effects: each mean is drawn to zero as far as the likeliest spread of all of them says."""
    priors = np.array(PRIOR_ROWS)[:, None]
    gains = ((sums**2).sum(axis=1) / (masses + priors) - sums.shape[1] * np.log1p(masses / priors)).sum(axis=1)
    return sums / (masses + priors[gains.argmax()])[:, None] * (gains.max() > 0), float(gains.max())


def _curve(masses: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, float]:
    """The best of a few polynomials in the rank, and a level of their own for missing values."""
    missing = sums[-1] / (masses[-1] + tuning.COMMON_LEVEL_ROWS)
    masses, sums = masses[:-1], sums[:-1]
    total = max(masses.sum(), 1)
    terms = np.polynomial.legendre.legvander((2 * masses.cumsum() - masses) / total - 1, CURVE_DEGREE)
    factor = np.linalg.cholesky(terms.T * masses @ terms + 1e-3 * np.eye(terms.shape[1]))
    white = np.linalg.solve(factor, terms.T)
    parts = white @ sums
    gains = np.r_[0, np.cumsum((parts[1:] ** 2).sum(axis=1) - CURVE_PRICE * sums.shape[1])]
    count = gains.argmax() + 1
    return np.vstack([white[:count].T @ parts[:count], missing]), float(gains.max())
