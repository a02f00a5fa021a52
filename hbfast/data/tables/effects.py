"""A vector for each level of a category and each phase of a cycle: its random effect, its random slopes, its noise.

Each fold of the rows gets the vectors that were fitted to the other folds, so no row's inputs know its own target.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.additive import Fit, Term, backfit, cross_fit, curve, predictions, rank_polynomials, shrunk
from hbfast.data.dataset import Batch
from hbfast.data.scaling import with_medians
from hbfast.data.tables.bins import Bins, curve_along
from hbfast.data.tables.columns import CATEGORY, NUMBER, TIME, Column

MIN_EFFECT_LEVELS = 8  # with fewer, the network learns as much from their indicators
MAX_EFFECTS = 8  # for one column; more classes or outputs are projected to so many
MAX_SHAPED = 200  # among more columns, curves cost more than the fit
MAX_SLOPES, SLOPE_DEGREE, SLOPE_ITERATIONS = 3, 3, 12
SLOPE_PRIOR_ROWS = 8  # by which slopes are shrunk while their function is sought
SLOPE_PRICE = 3  # in deviance for each coefficient of a slope's function; on noise they gain up to 2


class Vectors(NamedTuple):
    bins: Bins
    levels: np.ndarray  # (folds, bins, numbers)


def learn_vectors(
    rows: Batch, folds: np.ndarray, columns: Sequence[Column], n_classes: int
) -> dict[tuple[int, float], Vectors]:
    """By column and period, where there is evidence for any. Curves of the numbers keep their share out of them.

    A column of times has its own curve under the period 0.
    """
    binned = _binned(rows.X, columns)
    terms = [
        Term(bins(rows.X[:, at]).astype(np.int32), bins.size, shrunk if _is_level(columns[at], bins) else curve)
        for at, bins in binned
    ]
    wanted = [
        number
        for number, (term, (_, bins)) in enumerate(zip(terms, binned, strict=True))
        if term.smoother is shrunk and (bins.period or np.count_nonzero(np.bincount(term.codes)) >= MIN_EFFECT_LEVELS)
    ]
    times = [number for number, (at, bins) in enumerate(binned) if columns[at].kind == TIME and not bins.period]
    if not (wanted or times):
        return {}
    targets, weights = summarised_targets(rows, n_classes), rows.masses
    fits = cross_fit(terms, targets, weights, folds)
    residuals = targets - predictions(terms, fits).mean(axis=0)
    categories = [number for number in wanted if not binned[number][1].period]
    cycles = []
    for number in sorted(set(wanted) - set(categories)):
        # The two ways to count a month's days would each echo the other's noise.
        twins = [each for each in wanted if abs(binned[each][1].period) == abs(binned[number][1].period)]
        own = predictions([terms[each] for each in twins], [fits[each] for each in twins]).mean(axis=0)
        cycles += [number] * _recurs(*binned[number], rows, residuals + own)
    owners = list(range(len(terms)))
    if slopes := list(_slopes(terms, categories, residuals, weights, folds)):
        owners, terms = owners + [number for number, _ in slopes], terms + [term for _, term in slopes]
        fits = cross_fit(terms, targets, weights, folds)
    if categories and not n_classes:
        sizes = _log_sizes(targets, predictions(terms, fits), weights)
        owners, fits = owners + categories, fits + [_spreads(terms[each], sizes, weights, folds) for each in categories]
    found = {}
    for number in categories + cycles + times:
        own = (fit for owner, fit in zip(owners, fits, strict=True) if owner == number)
        if levels := [fit.levels for fit in own if fit.evidence > tuning.EVIDENCE]:
            place, bins = binned[number]
            found[place, bins.period] = Vectors(bins, np.concatenate(levels, axis=2))
    return found


def _is_level(column: Column, bins: Bins) -> bool:
    return bool(bins.period) or column.kind == CATEGORY


def _binned(X: np.ndarray, columns: Sequence[Column]) -> list[tuple[int, Bins]]:
    """Those that could explain everything go last: times after their cycles, and categories by their size."""
    found = []
    for place, column in sorted(enumerate(columns), key=lambda pair: len(pair[1].levels)):
        if column.kind == TIME:
            found += [(place, bins) for bins in Bins.of_cycles(X[:, place])]
        if column.kind in (CATEGORY, TIME) or (column.kind == NUMBER and len(columns) <= MAX_SHAPED):
            found.append((place, Bins.of(column, X[:, place])))
    return found


def summarised_targets(rows: Batch, n_classes: int) -> np.ndarray:
    """A few columns of unit size that tell the targets apart."""
    width = n_classes or rows.Y.shape[1]
    if width > MAX_EFFECTS:
        mix = np.linalg.qr(np.random.default_rng(0).normal(size=(width, MAX_EFFECTS))).Q
    else:
        mix = np.eye(width)[:, n_classes == 2 :]
    if n_classes:
        table = mix[rows.Y[:, 0].astype(np.intp)]
    else:
        table = with_medians(rows.Y).astype(np.float64)
        table -= np.median(table, axis=0)
        sizes = np.array([np.quantile(np.abs(each[each != 0]), 0.99) if each.any() else 1 for each in table.T])
        table = (table / sizes).clip(-2, 2) @ mix  # a wild target would be all the variance
    table = table - table.mean(axis=0)
    return table / (table.std() or 1.0)


def _recurs(place: int, bins: Bins, rows: Batch, residuals: np.ndarray) -> bool:
    """Whether a cycle's phases are alike from one turn to the next. The hours of one rainy day are a single witness."""
    days = np.nan_to_num(rows.X[:, place])
    codes = bins(rows.X[:, place])
    _, firsts, visits = np.unique(days // abs(bins.period) * bins.size + codes, return_index=True, return_inverse=True)
    by_visit, by_phase = Term(visits, len(firsts), shrunk), Term(codes[firsts], bins.size, shrunk)
    means = by_visit.sums(residuals * rows.masses[:, None]) / by_visit.masses(rows.masses)[:, None]
    return backfit([by_phase], means / (means.std() or 1.0), np.ones(len(means)))[0].evidence > tuning.EVIDENCE


def _slopes(
    terms: Sequence[Term], categories: Sequence[int], residuals: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> Iterator[tuple[int, Term]]:
    """Further terms for those with the numbers in `categories`, while they lower the error on rows left out."""
    others = [term for number, term in enumerate(terms) if number not in categories]
    if not categories or not (features := _features(others, len(folds))).size:
        return
    for number in categories:
        for _ in range(MAX_SLOPES):
            slope = _steepest(terms[number], features, residuals, weights)
            by_fold = residuals - predictions([slope], cross_fit([slope], residuals, weights, folds))
            before, after = (
                np.mean(weights @ each**2) + 1e-9 for each in (residuals, by_fold[folds, range(len(folds))])
            )
            if weights.sum() * np.log(before / after) < SLOPE_PRICE * features.shape[1] + tuning.EVIDENCE:
                break
            residuals = by_fold.mean(axis=0)
            yield number, slope


def _features(terms: Sequence[Term], n_rows: int) -> np.ndarray:
    """Polynomials in the rank of each term's bins, centred and of unit size."""
    found = [np.empty((n_rows, 0), np.float32)]
    for term in terms:
        counts = np.bincount(term.codes)
        degree = min(SLOPE_DEGREE, int(np.count_nonzero(counts)) - 1)
        found.append(rank_polynomials(counts, degree)[term.codes, 1:].astype(np.float32))
    features = np.hstack(found)
    return (features - features.mean(axis=0)) / features.std(axis=0).clip(min=1e-6)


def _steepest(term: Term, features: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> Term:
    """With the mix of the features on which the levels' slopes differ most, by power iteration."""
    weighted = residuals * weights[:, None]
    mix = np.random.default_rng(0).normal(size=(features.shape[1], residuals.shape[1]))
    for _ in range(SLOPE_ITERATIONS):
        loadings = features @ mix.astype(np.float32)
        term = term._replace(loadings=(loadings := loadings / (loadings.std() or 1.0)))
        # Each row is weighed against the others of its level, since its own noise would agree with any mix.
        others = term.sums(weighted)[term.codes, 0] - (weighted * loadings).sum(axis=1)
        slopes = others / (term.masses(weights)[term.codes] + SLOPE_PRIOR_ROWS)
        mix = features.T @ (slopes[:, None] * weighted).astype(np.float32)
    return term


def _log_sizes(targets: np.ndarray, by_fold: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the residuals under each fold's predictions, beyond what the height of those explains."""
    sizes, heights = np.abs(targets - by_fold).mean(axis=2, keepdims=True), by_fold[..., 0].mean(axis=0)
    logs, term = np.log(sizes + sizes.mean() / 4 + 1e-9), curve_along(heights)
    return logs - backfit([term], logs.mean(axis=0), weights)[0].levels[term.codes]


def _spreads(term: Term, sizes: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> Fit:
    """A rare level's residuals show more of its own effect than of its noise."""
    is_common = np.bincount(term.codes)[term.codes] >= tuning.COMMON_LEVEL_ROWS
    return cross_fit([term], sizes, weights * is_common, folds)[0]
