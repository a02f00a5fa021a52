"""The error that the encoder hides: of an unseen level, a missing value, and a date beyond those trained on.

The network's inputs look ordinary for such a row. So it is asked about other inputs that the row might as well have.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from hbfast.data.tables.columns import CATEGORY
from hbfast.data.tables.encoder import Encoder
from hbfast.data.tables.inputs import Gap, Overrun, Value
from hbfast.losses import Loss
from hbfast.network.model import Network
from hbfast.uncertainty.bars import ErrorBars

Predict = Callable[[np.ndarray], np.ndarray]

SHARES = (np.arange(24) + 0.5) / 24  # the quantiles at which anything unknown is tried
CALIBRATING_GAPS = 30  # with so many in a column, held-out rows have shown the error bars half of what they cost
TRUST_IN_TREND = 0.75  # the share of a trend that goes on which is not counted as drift


def novel_deviations(
    values: np.ndarray, encoder: Encoder, bars: ErrorBars, network: Network, loss: Loss, n_threads: int
) -> np.ndarray:
    """By coded row and output, beyond what the `bars` hold already. It is 0 for an ordinary row."""

    def predict(X: np.ndarray) -> np.ndarray:
        return loss.link(network.predict(X, n_threads=n_threads))

    inputs, deviations = encoder(values := values.astype(np.float64)), np.zeros((len(values), network.n_outputs))
    if (unknown := np.isnan(values[:, encoder.used]).any(axis=1)).any():
        deviations[unknown] = _of_unknown_cells(values[unknown], inputs[unknown], encoder, bars.steps, predict)
    for each, place in zip(encoder.inputs, encoder.starts, strict=True):
        if isinstance(each, Value) and each.span and not isinstance(each, Gap | Overrun):
            beyond = np.abs(each.read(values.T) - inputs[:, place])
            if (rows := beyond > 0).any():
                drift = _of_drift(inputs[rows], place, each.span, beyond[rows], encoder.trend, predict)
                deviations[rows] = np.hypot(deviations[rows], drift)
    held = np.minimum(bars.novelty, deviations)
    return np.sqrt(deviations - held) * np.sqrt(deviations + held)


def _of_unknown_cells(
    values: np.ndarray, inputs: np.ndarray, encoder: Encoder, spreads: np.ndarray, predict: Predict
) -> np.ndarray:
    """By multiple imputation. A new level is like any of the known ones. `spreads` are those of the inputs."""
    imputers = {each.column: each for each in encoder.imputers}
    flags = (each for each in encoder.inputs if isinstance(each, Gap))
    n_gaps = {each.column: np.inf if each.count is None else each.count for each in flags}
    missing, usual, deviations = np.isnan(values), predict(inputs), np.zeros(1)
    places = [place for place in encoder.used if missing[:, place].any()]
    for shares in np.transpose([np.random.default_rng(place).permutation(SHARES) for place in places]):
        filled = values.copy()
        for place, share in zip(places, shares, strict=True):
            rows, column = missing[:, place], encoder.columns[place]
            score = ndtri(share) / np.sqrt(1 + n_gaps.get(place, 0) / CALIBRATING_GAPS)
            if column.kind == CATEGORY:  # where training had such rows, the error bars know them
                filled[rows, place] = np.nan if place in encoder.with_gaps else int(share * len(column.levels))
            elif place in imputers:
                filled[rows, place] = imputers[place](values[rows], score)
            elif place in encoder.sources:
                first = np.argmax(encoder.sources == place)
                filled[rows, place] = inputs[rows, first] + score * spreads[first]
        deviations = np.hypot(deviations, predict(encoder.of_filled(values, filled)) - usual)
    return deviations / np.sqrt(len(SHARES))


def _of_drift(
    inputs: np.ndarray,
    place: int,
    span: tuple[float, float],
    beyond: np.ndarray,
    trend: tuple[int, int] | None,
    predict: Predict,
) -> np.ndarray:
    """Over so many days, predictions may change as they did over such lags within the `span`. Past half of it, the
    change goes on in proportion."""
    (start, end), deviations, moved = span, np.zeros(1), inputs.copy()
    lags = beyond.clip(max=(end - start) / 2)

    def at(days: np.ndarray) -> np.ndarray:
        moved[:, place] = days
        if trend and trend[0] == place:
            moved[:, trend[1]] = inputs[:, trend[1]] + TRUST_IN_TREND * (end - days)
        return predict(moved)

    for share in (shares := SHARES[1::3]):
        days = start + share * (end - start - lags)
        deviations = np.hypot(deviations, at(days + lags) - at(days))
    return deviations / np.sqrt(len(shares)) * (beyond / (lags + 1e-9))[:, None]
