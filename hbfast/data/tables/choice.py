"""Choosing and fitting the inputs that each column gives."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset, Derived
from hbfast.data.duplicates import are_replicates, fingerprints
from hbfast.data.tables.bins import MONTH
from hbfast.data.tables.codes import settled
from hbfast.data.tables.columns import NUMBER, TIME, UNUSED, Coded, Column
from hbfast.data.tables.effects import Vectors, learn_vectors
from hbfast.data.tables.encoder import Encoder
from hbfast.data.tables.imputation import fit_imputers
from hbfast.data.tables.inputs import (
    Compressed,
    Cycle,
    Effect,
    Gap,
    Indicators,
    Inputs,
    Interval,
    Overrun,
    Sample,
    Value,
)
from hbfast.data.tables.levels import common_levels, count_levels, for_levels, without_unused
from hbfast.network.inputs import count_gaps, row_chunks
from hbfast.wording import counted

MIN_SHAPED_VALUES = 4  # with fewer, the network learns each one's worth as well
HEAVY_TAIL = 6  # the 99th percentile of the distance from the median, over its median; 3.8 for a normal
MAX_ENCODED_VALUES = 1 << 24  # 128 MB; more are encoded as they are read
EFFECT_VALUES = 1 << 22  # in its sample, which takes a second or two
SMALL_COUNTS = 0.1  # the quantile of those above zero that is added before their logarithm is taken


def encoded(
    rows: Dataset, table: Coded, n_gaps: np.ndarray, planned: Sequence[Inputs] = (), logarithmic: bool = False
) -> tuple[Encoder | None, Dataset]:
    """An encoder unless all is finite numbers, and the `rows` of this `table` as it gives them for training.

    `n_gaps` counts each column's on all ranks. With `planned` inputs, none are chosen. For a `logarithmic`
    network, effects multiply.
    """
    if all(column.kind == UNUSED for column in table.columns):
        raise ValueError("There is no column to learn from: all are empty, identifiers or free text.")
    if not (planned or n_gaps.any()) and all(column.kind == NUMBER for column in table.columns):
        return None, rows
    if (columns := settled(table.columns, rows, planned)) != table.columns:
        table = Coded(Encoder(columns, ()).codes_of(table)[:], columns)
        rows, n_gaps = rows.changed(X=table.values), rows.total(count_gaps(table.values, "X"))
    _require_same_kinds(planned, table.columns)
    counts, folds = count_levels(rows, table.columns), _folds(rows, table.values)
    planned = [for_levels(each, table.columns[each.column], counts.get(each.column)) for each in planned]
    encoder, notes = without_unused(_fit(rows, folds, table.columns, counts, n_gaps, planned, logarithmic), counts)
    if notes and rows.ranks.rank == 0:
        warnings.warn(" ".join(notes), stacklevel=2)
    encoder = widened(encoder, rows)  # to the rows that its sample lacked
    sample = encoder.codes_of(table._replace(values=rows.summary.without_negligible().X))[:]
    encoder = replace(encoder, imputers=rows.decide(lambda: tuple(fit_imputers(sample, encoder.columns))))
    return encoder, for_training(encoder, rows, encoder.codes_of(table), folds)


def for_training(encoder: Encoder, rows: Dataset, values: Any, folds: np.ndarray | None = None) -> Dataset:
    """Inputs that would take much memory are computed as they are read."""
    width = len(encoder.input_names)
    X = Derived(encoder, (values, _folds(rows, values) if folds is None else folds), width + len(encoder.columns))
    is_cross_fitted = any(isinstance(each, Effect) for each in encoder.inputs)
    rows = rows.changed(
        X=X[:] if len(X) * width <= MAX_ENCODED_VALUES else X,
        X_as_predicted=replace(X, sources=(values,)) if is_cross_fitted else None,
    )
    rows.sources, rows.is_date, rows.trend = encoder.sources, encoder.is_date, encoder.trend
    if rows.feature_names or width != rows.n_columns or encoder.projection or not encoder.takes_numbers:
        rows.feature_names = encoder.input_names
    return rows


def widened(encoder: Encoder, rows: Dataset) -> Encoder:
    """With the ranges of its dates stretched over these coded rows too, so that it can learn from them."""
    if all(column.kind != TIME for column in encoder.columns):
        return encoder
    inputs = encoder.inputs
    for batch in rows.chunks():
        inputs = tuple(each.widened(each.read(batch.X.T)) for each in inputs)
    by_rank = zip(*rows.from_all_parts([getattr(each, "span", None) or () for each in inputs]), strict=True)
    inputs = tuple(each.widened(np.ravel(ends)) for each, ends in zip(inputs, by_rank, strict=True))
    return replace(encoder, inputs=inputs)


def with_flags_for_levels(table: Coded) -> Derived:
    """For finding rows that lie close together. A level's place is no length, so each bit of it becomes a flag."""
    bits = {at: np.arange(len(column.levels).bit_length()) for at, column in enumerate(table.columns) if column.levels}

    def expanded(values: np.ndarray) -> np.ndarray:
        flags = (np.nan_to_num(values[:, [at]]).astype(np.int64) >> own & 1 for at, own in bits.items())
        return np.hstack([np.delete(values, list(bits), axis=1), *flags])

    return Derived(expanded, (table.values,))


def _folds(rows: Dataset, values: Any) -> np.ndarray:
    """For each of this rank's rows, of any weight. Copies share a fold, and so do the rows of a group."""
    folds = np.random.default_rng(rows.ranks.rank).integers(tuning.EFFECT_FOLDS, size=len(values), dtype=np.uint8)
    if rows.groups is not None or not are_replicates(rows.summary):
        for span in row_chunks(*values.shape):
            marks = fingerprints(np.nan_to_num(values[span])) >> 32 if rows.groups is None else rows.groups[span]
            folds[span] = marks % tuning.EFFECT_FOLDS
    return folds


def _require_same_kinds(planned: Sequence[Inputs], columns: Sequence[Column]) -> None:
    for each in planned:
        for place in each.signs:
            if place >= len(columns):
                raise ValueError(f"The plan is for a table with more than X's {counted(len(columns), 'column')}.")
            if (column := columns[place]).kind not in (*each.kinds, UNUSED):
                raise ValueError(f"The plan is for a table in which column {column.name!r} is no {column.kind}.")


def _fit(
    rows: Dataset,
    folds: np.ndarray,
    columns: tuple[Column, ...],
    counts: dict[int, np.ndarray],
    n_gaps: np.ndarray,
    planned: Sequence[Inputs],
    logarithmic: bool,
) -> Encoder:
    size = max(EFFECT_VALUES // (len(columns) + rows.n_targets), tuning.MIN_SEARCH_ROWS)
    batch, folds = rows.changed(groups=folds).sample_with_groups(size, np.random.default_rng(0))  # type: ignore[assignment]
    weighty = batch.is_weighty()
    batch, folds = batch.take(weighty), folds[weighty]
    if logarithmic:
        small = [np.quantile(each[each > 0], SMALL_COUNTS) if (each > 0).any() else 1 for each in batch.Y.T]
        batch = batch._replace(Y=np.log1p(batch.Y / small))

    def fit() -> Encoder:
        vectors = learn_vectors(batch, folds, columns, rows.n_outputs * rows.has_classes)
        by_column: list[dict[float, Any]] = [{} for _ in columns]
        for (place, period), own in vectors.items():
            by_column[place][period] = own

        def sample(of: Inputs) -> Sample:
            values = of.read(batch.X.T).astype(np.float64)
            known = values[~np.isnan(values)]
            n_missing = len(values) - len(known)
            return Sample(columns[of.column], known if len(known) else np.zeros(1), n_missing, by_column[of.column])

        def choose() -> Iterator[Inputs]:
            for place in used:
                yield from _inputs(place, sample(Value(place)), counts.get(place), bool(n_gaps[place]))
            medians = {place: sample(Value(place)).median for place in used if columns[place].kind == TIME}
            yield from _intervals(batch.X, medians)
            gains = {place: _gain_of_trend(by_column[place][0.0]) for place in medians if 0.0 in by_column[place]}
            if max(gains.values(), default=0) > 0:
                yield Overrun(max(gains, key=gains.__getitem__))

        used = [place for place, column in enumerate(columns) if column.kind != UNUSED]
        fitted = tuple(each.fitted(sample(each)) for each in planned or list(choose()) or [Gap(used[0])])
        return Encoder(columns, fitted, tuple(np.flatnonzero(n_gaps).tolist()))

    return rows.decide(fit)


def _inputs(place: int, sample: Sample, counts: np.ndarray | None, has_gaps: bool) -> Iterator[Inputs]:
    effects = {period: Effect(place, period, own.levels.shape[2]) for period, own in sample.vectors.items()}
    if counts is not None:
        yield from _for_levels(place, sample.column, counts, effects.get(0.0))
        return
    yield Value(place)
    if has_gaps:
        yield Gap(place)
    if sample.column.kind == NUMBER and len(np.unique(sample.values)) >= MIN_SHAPED_VALUES:
        middling, far = np.quantile(sample.deviations, [0.5, 0.99])
        yield from [Compressed(place)] * bool(far > HEAVY_TAIL * middling)
    for period in sorted(effects.keys() - {0.0}):
        yield from [Cycle(place, period)] * (abs(period) != MONTH) + [effects[period]]


def _intervals(X: np.ndarray, medians: dict[int, float]) -> Iterator[Interval]:
    """Those that join all the dates and vary least. One to an unrelated date would leave its range on later rows."""
    days = {place: np.nan_to_num(X[:, place] - median) for place, median in medians.items()}
    variances = {(one, other): np.var(days[one] - days[other]) for one, other in combinations(days, 2)}
    joined = set(list(days)[:1])
    while pairs := [pair for pair in variances if len(joined.intersection(pair)) == 1]:
        earlier, later = sorted(min(pairs, key=variances.__getitem__), key=medians.__getitem__)
        joined |= {earlier, later}
        yield Interval(later, since=earlier)


def _gain_of_trend(curve: Vectors) -> float:
    """In a backtest from several dates: by how much a line's squared error is under half that of stopping."""
    days, levels = curve.bins.edges[:-1], curve.levels.mean(axis=0)[:-1]
    levels, gain = (levels[1:] + levels[:-1]) / 2, 0.0
    for count in (len(days) * sixths // 6 for sixths in (2, 3, 4) if len(days) >= 6):
        changes, ahead = levels[count:] - levels[count - 1], days[count:] - days[count - 1]
        slopes = np.polyfit(days[:count] - days[0], levels[:count], 1)[0]
        gain += np.mean(changes**2) / 2 - np.mean((changes - np.outer(ahead, slopes)) ** 2)
    return gain


def _for_levels(place: int, column: Column, counts: np.ndarray, effect: Effect | None) -> Iterator[Inputs]:
    n_levels = np.count_nonzero(counts)
    shown = common_levels(counts)[-1 if n_levels == 2 else 0 :]
    if n_levels > 1 and len(shown):
        yield Indicators(place, tuple(column.levels[level] for level in shown))
    if effect:
        yield effect
