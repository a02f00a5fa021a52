"""The fixed maps from the user's units to those in which training works."""

from itertools import chain

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.moments import Moments
from hbfast.kernels.layout import ColumnMap
from hbfast.network.inputs import row_chunks

MIN_SPREAD, MAX_SPREAD = 0.7, 2.0  # times the spread within clusters: rarity shrinks a deviation, and tails inflate it
MAX_OUTLYING_SHARE = 0.2  # of rows, that may be dropped for that instead of clipped
TARGET_ROUNDING = 1e-14  # of its mean: some dozens of roundings
# Quantile gaps from which a column's local spread is read, and the median gap of a standard normal.
QUANTILES = np.linspace(0.05, 0.95, 17)
NORMAL_GAP = 0.177


def column_ranges(rows: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value of each feature, over all ranks."""
    return rows.remember("ranges", lambda: _measured_ranges(rows))


def _measured_ranges(rows: Dataset) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.full(rows.n_features, np.inf), np.full(rows.n_features, -np.inf)
    for X, *_ in rows.chunks():
        # NumPy reduces a few long rows far faster than many short ones.
        whole = len(X) - len(X) % 64
        for part in (X[:whole].reshape(-1, 64 * X.shape[1]), X[whole:]):
            if len(part):
                low = np.minimum(low, part.min(axis=0).reshape(-1, X.shape[1]).min(axis=0))
                high = np.maximum(high, part.max(axis=0).reshape(-1, X.shape[1]).max(axis=0))
    lows, highs = zip(*rows.ranks.gather((low, high)), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


def spreads(table: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, unless tails, wild values or gaps between clusters inflate it, or rarity
    shrinks it."""
    parts = row_chunks(table.shape[1], 16 * len(table), least=1)
    return np.concatenate([np.zeros(0), *(_spreads(np.array(table.T[some], np.float64, order="C")) for some in parts)])


def _spreads(columns: np.ndarray) -> np.ndarray:
    """Of the rows of `columns`, which are overwritten."""
    columns.sort()
    deviations, gaps = Moments.of(columns.T).deviation, np.diff(columns, prepend=columns[:, :1])
    last = np.count_nonzero(gaps, axis=1, keepdims=True)  # of the distinct values, which are moved to the front
    np.copyto(columns[:, 1:], np.inf, where=gaps[:, 1:] == 0)
    np.copyto(gaps, np.inf, where=gaps == 0)
    columns.sort()
    gaps.sort()
    places, shares = np.divmod(last * QUANTILES, 1)
    below, above = (np.take_along_axis(columns, np.minimum(places.astype(int) + up, last), 1) for up in (0, 1))
    local = np.median(np.diff(below + shares * (above - below)), axis=1) / NORMAL_GAP
    steps = np.where(last > 0, np.take_along_axis(gaps, (last - 1) // 2, 1), 0)[:, 0]
    return np.maximum(deviations.clip(MIN_SPREAD * local, MAX_SPREAD * local), steps / 2)


def tame_rows(u: np.ndarray, limit: float = tuning.WILD_FEATURE) -> np.ndarray:
    """Which rows of centred features are within `limit` spreads, unlike one with a fill value. Never none."""
    sizes = spreads(u)
    tame = (np.abs(u[:, sizes > 0]) / limit <= sizes[sizes > 0]).all(axis=1)
    return tame | ~tame.any()


def reciprocal(sizes: np.ndarray) -> np.ndarray:
    """A constant column has size 0 both ways, so that it is ignored, or as a target predicted exactly."""
    return np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 1e-300)


def standardise(rows: Dataset) -> ColumnMap:
    """Centre each feature and bring it to unit spread. A constant feature is ignored."""
    return rows.remember("standard", lambda: _measured_scales(rows))


def _measured_scales(rows: Dataset) -> ColumnMap:
    (low, high), sample = column_ranges(rows), rows.summary.without_negligible()
    offset, half_range = centre_only(sample).offset, high / 2 - low / 2
    varies = half_range > np.maximum(2 * np.finfo(float).eps * np.abs(offset), 1e-300)
    sizes = spreads(sample.X)
    return ColumnMap.of(offset, np.divide(1, np.where(sizes > 0, sizes, half_range), out=0 * sizes, where=varies))


def centre_only(sample: Batch) -> ColumnMap:
    middle = (len(sample.X) - 1) // 2
    medians = np.partition(np.ascontiguousarray(sample.X.T), middle)[:, middle]
    return ColumnMap.of(medians.astype(float), np.ones(sample.X.shape[1]))


def with_medians(table: np.ndarray) -> np.ndarray:
    """In place of each column's missing values."""
    if not (missing := np.isnan(table)).any():
        return table
    return np.where(missing, np.ma.median(np.ma.array(table, mask=missing), axis=0).filled(0), table)


def principal_axes(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances, largest first, and their directions as columns, leaving out those that hold nothing."""
    outlying = (np.abs(u) > tuning.OUTLIER).any(axis=1)
    kept = u.clip(-tuning.OUTLIER, tuning.OUTLIER)
    # Clipping breaks exact relations between columns, so drop the rows instead where that loses little.
    if outlying.mean() < MAX_OUTLYING_SHARE and np.array_equal(np.ptp(u[~outlying], axis=0) > 0, np.ptp(u, axis=0) > 0):
        kept = u[~outlying]
    centred = kept - kept.mean(axis=0)
    if len(centred) < centred.shape[1]:
        variances, mixes = np.linalg.eigh(centred @ centred.T / len(centred))
        directions = centred.T @ mixes / np.sqrt(len(centred) * variances.clip(min=1e-300))
    else:
        variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    useful = variances > tuning.RANK_TOLERANCE * variances[-1]
    return variances[useful][::-1], directions[:, useful][:, ::-1]


def compose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One transform and then another, either of which may be just a diagonal."""
    if second.ndim == 1:
        return first * second
    return first @ second if first.ndim == 2 else first[:, None] * second


def transfer(standard: ColumnMap, transform: np.ndarray, wanted: np.ndarray | None, sample: Batch) -> ColumnMap:
    """A `transform` chosen on other rows, for rows whose standardisation is `standard`.

    Its directions stay, and each is scaled to have the `wanted` spread again. Features that it ignores, having
    been constant, join in if they now vary.
    """
    if wanted is not None:
        found = spreads(ColumnMap.of(standard.offset, transform).apply(sample.X))
        transform = transform * np.divide(wanted, found, out=np.ones_like(found), where=(found > 0) & (wanted > 0))
    if transform.ndim == 1:
        return ColumnMap.of(standard.offset, np.where(transform == 0, standard.transform, transform))
    woken = np.flatnonzero(~transform.any(axis=1) & (standard.transform > 0))
    own_axes = (np.arange(len(transform))[:, None] == woken) * standard.transform[woken]
    return ColumnMap.of(standard.offset, np.hstack([transform, own_axes]))


def robust_targets(sample: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each target's median, and a spread that outliers do not move."""
    low, middle, high = np.nanquantile(sample.Y.astype(np.float64), [0.16, 0.5, 0.84], axis=0)
    return middle, np.where(high > low, (high - low) / 2, Moments.of(sample.Y).deviation)


def standardise_targets(rows: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each target's weighted mean and standard deviation over all rows; 0 for a constant one."""
    parts = [Moments.of(Y, weights) for _, Y, weights, _ in rows.chunks(4 * rows.n_targets)]
    _, means, deviations = Moments.join(chain(*rows.ranks.gather(parts)))
    if rows.n_targets > 1:  # scaled up, one's rounding would count as much as the others' signal
        deviations[deviations < TARGET_ROUNDING * np.abs(means)] = 0
    return means, deviations
