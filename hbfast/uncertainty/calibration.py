"""Fitting error bars to a network's errors on held-out rows."""

from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.centers import POOLED_ROWS
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import fingerprints
from hbfast.data.scaling import reciprocal, standardise
from hbfast.kernels.layout import ColumnMap
from hbfast.losses import Loss
from hbfast.network.model import Network
from hbfast.uncertainty.bars import Band, ErrorBars, Points, Profile
from hbfast.uncertainty.quantiles import quantiles_of
from hbfast.uncertainty.regression import Places, regress
from hbfast.uncertainty.remoteness import Remoteness, distance_factor, likeliest_distance_factor
from hbfast.validation.held_out import HeldOut
from hbfast.validation.splits import N_FOLDS

MAX_BANDS = 8  # more outputs share one band
PILE_UP = 5  # times the count of the next values, for an extreme target to be a bound
GRADIENT_VALUES = 1 << 18  # in the Jacobians that tell error bars how much each feature matters
GAP_VALUES, GAP_NODES = 1 << 15, (256, 2048)  # kept to measure distances from: 256 kB, in so many rows
ROWS_PER_COARSE_NODE = 8  # where noise hides the gaps between rows, and only large ones need show
LEAST_GAP_STRETCH = 0.1  # a feature that seems not to matter may yet, further out
LEVEL_QUANTILES = 65  # by which it is ranked
WILD_ERROR, WILD_RATIO = 50, 6  # times the ninth decile, at which errors are clipped, and errors over their sizes
CHOOSING_ROWS = 4  # so many held-out rows are as good as spent on choosing the model


def calibrate_on(rows: Batch, network: Network, loss: Loss, n_threads: int) -> ErrorBars:
    """For rows that the network has never seen. They stand in for its training rows too."""
    turns = np.arange(len(rows.X)) % N_FOLDS
    predictions = loss.link(network.predict(rows.X, n_threads=n_threads))
    held_out = HeldOut(rows, predictions, turns, rows.X, turns)
    return calibrate(network, loss, held_out, standardise(Dataset(*rows)), n_threads)


class Judged(NamedTuple):
    """What all bands know of each held-out row."""

    weights: np.ndarray
    groups: np.ndarray
    distances: np.ndarray  # over the typical one
    places: np.ndarray  # terms


def calibrate(network: Network, loss: Loss, held_out: HeldOut, standard: ColumnMap, n_threads: int) -> ErrorBars:
    """`standard` brings the features to unit spread."""
    held_out, steps = held_out.up_to(tuning.CALIBRATION_ROWS), reciprocal(standard.transform)
    held_out = held_out._replace(rows=_completed(held_out.rows, held_out.predictions))
    rows, points = held_out.rows, Points.at(held_out.rows.X, network, loss, steps, n_threads)
    stretch, steepness = _sensitivities(network, rows.X, steps, n_threads)
    remoteness, distances = _remoteness(held_out, ColumnMap.of(standard.offset, standard.transform * stretch))
    places = Places.among(rows.X, standard, stretch)
    weights = rows.validation_weights.clip(min=1e-30)
    groups = np.unique(fingerprints(rows.X) if held_out.groups is None else held_out.groups, return_inverse=True)[1]
    judged = Judged(weights / weights.mean(), groups, distances / remoteness.typical, places.terms(rows.X))

    spreads = _mean_sizes(rows.Y - np.median(rows.Y, axis=0))
    profiles = [_profile(outputs, points, spreads) for outputs in _bands_of(network.n_outputs)]
    errors, trained = rows.Y - held_out.predictions, held_out.trained
    at_rows = errors
    if trained is not None:
        fitted = loss.link(network.predict(trained.X, n_threads=n_threads))
        at_rows = _completed(trained, fitted).Y - fitted
    # The network's own predictions have seen these rows' targets.
    points = points._replace(predictions=held_out.predictions)
    bands, sizes = zip(*(_band(profile, points, judged, errors, at_rows) for profile in profiles), strict=True)
    if all(band.floor == 1 for band in bands):
        remoteness = remoteness.pooled(ROWS_PER_COARSE_NODE)
        remoteness = remoteness.measured_by(remoteness.distances(rows.X))
    elif (
        not network.centers_are_rows and np.mean((_mean_sizes(at_rows) * reciprocal(spreads)) ** 2) > tuning.NO_NOISE[0]
    ):
        remoteness = remoteness.pooled(POOLED_ROWS)
    size, rates = np.concatenate(sizes), np.maximum(steepness, 1 / remoteness.radius)
    return ErrorBars(
        steps, remoteness, places, bands, size, np.hypot(spreads, size), rates, _bounds(rows), loss.logarithmic
    )


def _completed(rows: Batch, predictions: np.ndarray) -> Batch:
    """A missing target takes the error of the row with the next prediction, so that errors keep their sizes."""
    if not (missing := np.isnan(rows.Y)).any():
        return rows
    Y = rows.Y.copy()
    for output in np.flatnonzero(missing.any(axis=0)):
        own, lacks = predictions[:, output], missing[:, output]
        if lacks.all():
            raise ValueError(f"Output {output} is NaN in all the held-out rows. Give more values for it.")
        donors = np.flatnonzero(~lacks)[np.argsort(own[~lacks])]
        donors = donors[np.searchsorted(own[donors], own[lacks]).clip(max=len(donors) - 1)]
        Y[lacks, output] = own[lacks] + Y[donors, output] - own[donors]
    return rows._replace(Y=Y)


def _remoteness(held_out: HeldOut, inputs: ColumnMap) -> tuple[Remoteness, np.ndarray]:
    """And each held-out row's distance from the rows that predicted it, up to their reach."""
    count = np.clip(GAP_VALUES // len(inputs.offset), *GAP_NODES)
    some = np.random.default_rng(0).permutation(len(held_out.places))[:count]
    remoteness = Remoteness(inputs, inputs.apply(held_out.places[some]).clip(-1e15, 1e15))
    distances = remoteness.held_out_distances(held_out.rows.X, held_out.turns, held_out.place_turns[some])
    remoteness = remoteness.measured_by(distances)
    return remoteness, distances.clip(max=remoteness.reach)


def _band(
    profile: Profile, points: Points, judged: Judged, errors: np.ndarray, at_rows: np.ndarray
) -> tuple[Band, np.ndarray]:
    """And the size of each output's errors. Those `at_rows` are the least that can stay there."""
    errors, at_rows, weights = errors[:, profile.outputs], at_rows[:, profile.outputs], judged.weights
    scales = reciprocal(_mean_sizes(errors))
    pooled = _tamed(errors * scales, WILD_ERROR).mean(axis=1)
    floor, power = likeliest_distance_factor(
        judged.distances, pooled, weights, float(np.mean(_mean_sizes(at_rows) * scales))
    )
    pooled /= (grown := distance_factor(judged.distances, floor, power))
    terms = np.c_[judged.places, profile.terms(points)]
    regression, expected = regress(terms, pooled / (pooled.mean() or 1.0), weights, judged.groups)
    ratios = (errors * scales / (grown * expected)[:, None]).clip(-1e100, 1e100)
    sizes = np.sqrt(np.average(_tamed(ratios, WILD_RATIO) ** 2, axis=0, weights=weights))
    quantiles = quantiles_of(ratios * reciprocal(sizes), profile.levels(points.predictions), weights)
    caution = 1 + CHOOSING_ROWS / (judged.groups.max() + 1)
    return Band(profile, floor, power, regression, quantiles), caution * sizes * reciprocal(scales)


def _bands_of(n_outputs: int) -> list[np.ndarray]:
    return np.split(np.arange(n_outputs), n_outputs if n_outputs <= MAX_BANDS else 1)


def _profile(outputs: np.ndarray, points: Points, spreads: np.ndarray) -> Profile:
    scales = reciprocal(spreads[outputs])
    quantiles = np.quantile(points.predictions[:, outputs] @ scales, np.linspace(0, 1, LEVEL_QUANTILES))
    return Profile(outputs, scales, quantiles, reciprocal(_mean_sizes(points.slopes[:, outputs])) / len(outputs))


def _sensitivities(network: Network, X: np.ndarray, steps: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """A stretch of each feature by how much it matters; and each output's slope there, over its own spread."""
    count = min(tuning.GRADIENT_ROWS, GRADIENT_VALUES // (network.n_outputs * network.n_features) + 2)
    outputs = network.predict(X := X[:: len(X) // count + 1], n_threads=n_threads)
    scales = reciprocal(_mean_sizes(outputs - np.median(outputs, axis=0)))
    slopes = _mean_sizes(network.jacobian(X, n_threads=n_threads) * steps) * scales[:, None]
    stretch = np.sqrt(slopes.sum(axis=0) / (slopes.sum(axis=0).max() or 1.0)).clip(min=LEAST_GAP_STRETCH)
    return stretch, (slopes / stretch).max(axis=1)


def _bounds(rows: Batch) -> np.ndarray:
    """A value at which targets are cut off, as at a sensor's limit, is in far more places than those next to it."""
    bounds = np.tile([-np.inf, np.inf], (rows.Y.shape[1], 1))
    places = np.unique(fingerprints(rows.X), return_index=True)[1]
    for own, column in zip(bounds, rows.Y[places].T, strict=True):
        values, counts = np.unique(column, return_counts=True)
        for end, inner in ((0, counts[1:-1][:3]), (-1, counts[1:-1][-3:])):
            if len(inner) and counts[end] >= PILE_UP * inner.max():
                own[end] = values[end]
    return bounds


def _tamed(values: np.ndarray, factor: float) -> np.ndarray:
    """Their sizes, up to `factor` times the ninth decile in each column, so that a wild one is not all that counts."""
    sizes = np.abs(values)
    deciles = np.quantile(sizes, 0.9, axis=0, method="lower")
    return sizes.clip(max=np.where(deciles > 0, factor * deciles, np.inf))


def _mean_sizes(values: np.ndarray) -> np.ndarray:
    return (_tamed(values, WILD_ERROR) / len(values)).sum(axis=0)
