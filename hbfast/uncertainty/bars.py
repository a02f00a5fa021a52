"""Fitted error bars, and what they give at new points."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hbfast.losses import Loss
from hbfast.network.inputs import row_chunks
from hbfast.network.model import Network
from hbfast.uncertainty.quantiles import Quantiles
from hbfast.uncertainty.regression import Places, Regression, hats
from hbfast.uncertainty.remoteness import Remoteness, distance_factor
from hbfast.wording import counted

LEVEL_HATS = 8  # bells along the prediction's rank
MAX_OVERRUN = 4  # deviations past a bound of the targets, by which a prediction refutes it
GROWTH_BEYOND_REACH = 1.0  # in e-folds for each reach: slow to start, but soon as fast as a smooth fit goes wrong
FLAT_SLOPE = 0.1  # of the mean; flatter is no safer


class Points(NamedTuple):
    """Rows of the network's inputs, and what it gives there."""

    X: np.ndarray
    predictions: np.ndarray
    slopes: np.ndarray  # of each output, over a spread of the features

    @classmethod
    def at(cls, X: np.ndarray, network: Network, loss: Loss, steps: np.ndarray, n_threads: int) -> "Points":
        slopes = np.empty((len(X), network.n_outputs))
        for rows in row_chunks(len(X), 8 * network.n_outputs * network.n_features, least=1):
            slopes[rows] = np.hypot.reduce(network.jacobian(X[rows], n_threads=n_threads) * steps, axis=2, initial=0)
        return cls(X, loss.link(network.predict(X, n_threads=n_threads)), slopes)


class Profile(NamedTuple):
    """Terms that say what some `outputs` do at a point: how high they are, and how steep."""

    outputs: np.ndarray
    level_scales: np.ndarray
    level_quantiles: np.ndarray
    slope_scales: np.ndarray

    def levels(self, predictions: np.ndarray) -> np.ndarray:
        """As ranks from 0 to 1."""
        ranks = np.linspace(0, 1, len(self.level_quantiles))
        return np.interp(predictions[:, self.outputs] @ self.level_scales, self.level_quantiles, ranks)

    def terms(self, points: Points) -> np.ndarray:
        steepness = np.log(points.slopes[:, self.outputs] @ self.slope_scales + FLAT_SLOPE)
        return np.c_[hats(self.levels(points.predictions), LEVEL_HATS), steepness]


class Band(NamedTuple):
    """For one output, or for many whose errors are taken to rise and fall together."""

    profile: Profile
    floor: float
    power: float
    regression: Regression
    quantiles: Quantiles


@dataclass(frozen=True, eq=False, repr=False)
class ErrorBars:
    steps: np.ndarray  # each feature's spread
    remoteness: Remoteness
    places: Places
    bands: tuple[Band, ...]
    # For each output.
    sizes: np.ndarray
    spreads: np.ndarray  # of the targets
    rates: np.ndarray  # the spreads by which it changes over a unit of distance
    bounds: np.ndarray  # that the targets pile up against, or infinities
    are_positive: bool  # by the loss
    novelty: np.ndarray | float = 0.0  # the novel deviation that the calibrating rows had, and so the sizes hold

    def with_deviations(
        self, X: np.ndarray, network: Network, loss: Loss, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The predictions, and the deviations of new observations from them."""
        predictions, deviations = np.empty((2, len(X), len(self.sizes)))
        for rows, points, distances in self._chunks(X, network, loss, n_threads):
            predictions[rows], deviations[rows] = points.predictions, self._deviations(points, distances)
        return predictions, deviations

    def with_intervals(
        self, X: np.ndarray, network: Network, loss: Loss, n_threads: int, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The predictions, and ends as [row][output][end]."""
        predictions, ends = np.empty((len(X), len(self.sizes))), np.empty((len(X), len(self.sizes), 2))
        for rows, points, distances in self._chunks(X, network, loss, n_threads):
            predictions[rows], ends[rows] = points.predictions, self._intervals(points, distances, coverage)
        return predictions, ends

    def widened(self, ends: np.ndarray, deviations: np.ndarray, coverage: float) -> np.ndarray:
        """Intervals for a further, normal error of these `deviations`. Those within the bounds stay there."""
        halves = np.diff(ends) / 2
        wider = ends + (np.hypot(halves, ndtri((1 + coverage) / 2) * deviations[..., None]) - halves) * [-1, 1]
        low, high = self.bounds.T[..., None]
        wider = np.where(ends == ends.clip(low, high), wider.clip(low, high), wider)
        return wider.clip(min=0) if self.are_positive else wider

    def _chunks(
        self, X: np.ndarray, network: Network, loss: Loss, n_threads: int
    ) -> Iterator[tuple[slice, Points, np.ndarray]]:
        for rows in row_chunks(len(X), 4 * (len(self.bands[0].regression.slopes) + len(self.sizes))):
            points = Points.at(X[rows], network, loss, self.steps, n_threads)
            yield rows, points, self.remoteness.distances(points.X, n_threads)

    def _deviations(self, points: Points, distances: np.ndarray) -> np.ndarray:
        """Past the reach of held-out rows they multiply, until they are what the function might have changed by."""
        typical, reach = self.remoteness.typical, self.remoteness.reach
        within, beyond = distances.clip(max=reach), (distances - reach).clip(min=0)[:, None]
        found, places = np.empty(points.predictions.shape), self.places.terms(points.X)
        for band in self.bands:
            sizes = band.regression(np.c_[places, band.profile.terms(points)])
            sizes *= distance_factor(within / typical, band.floor, band.power)
            found[:, band.profile.outputs] = sizes[:, None] * self.sizes[band.profile.outputs]
        multiplied = found * np.exp((GROWTH_BEYOND_REACH * beyond / reach).clip(max=50))
        return np.minimum(multiplied, np.hypot(found, self.spreads * np.log1p(beyond * self.rates)))

    def _intervals(self, points: Points, distances: np.ndarray, coverage: float) -> np.ndarray:
        ends = np.empty((*points.predictions.shape, 2))
        for band in self.bands:
            levels = band.profile.levels(points.predictions)
            both = [band.quantiles.at(levels, (1 + side * coverage) / 2) for side in (-1, 1)]
            ends[:, band.profile.outputs] = np.transpose(both)[:, None]
        deviations = self._deviations(points, distances)
        ends = points.predictions[..., None] + deviations[..., None] * ends
        # A grid's edge can look like a bound, so one holds only among the rows, and where the network agrees.
        overruns = np.abs(points.predictions - points.predictions.clip(*self.bounds.T))
        bounded = (overruns <= MAX_OVERRUN * deviations) & (distances <= self.remoteness.reach)[:, None]
        reaching = np.stack(
            [ends[..., 0].clip(max=self.bounds[:, 1]), ends[..., 1].clip(min=self.bounds[:, 0])], axis=2
        )
        ends = np.where(bounded[..., None], ends.clip(self.bounds[:, :1], self.bounds[:, 1:]), reaching)
        return ends.clip(min=0) if self.are_positive else ends

    def __repr__(self) -> str:
        return f"<ErrorBars for {counted(len(self.sizes), 'output')}>"


ERROR_BAR_RECORDS = (ErrorBars, Remoteness, Places, Band, Profile, Regression, Quantiles)
