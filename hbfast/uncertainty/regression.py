"""A ridge regression for the logarithm of an error's size."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import expit

from hbfast.data.centers import k_means, pooled, spacing
from hbfast.kernels.layout import ColumnMap

MAX_NOISE_FEATURES = 32  # of more features, the steepest are looked at
FEATURE_HATS = 5  # bells along a feature
HAT_SHARPNESS, FEATURE_HAT_HEIGHT = 0.7, 0.5  # each falls to half at the next; lower ones feel the ridge more
SQUASHING = 1.5  # the logistic function of so many spreads is about a row's rank
ROWS_PER_BELL, MAX_BELLS = 20, 64  # round ones, for noise in patches; more gain nothing
NOISE_RIDGES, NOISE_ITERATIONS = (1e4, 300, 100, 30, 10, 3, 1), 4  # each goes on from the last
MAX_ERROR_RATIO = 8  # to its expected size, past which an error pulls no harder
MAX_LEVERAGE = 0.9  # of a group on itself; one Newton step says no more


def hats(shares: np.ndarray, count: int) -> np.ndarray:
    """For each column of numbers from 0 to 1, that many overlapping bells."""
    offsets = shares[..., None] * (count - 1) - np.arange(count)
    return np.exp(-HAT_SHARPNESS * offsets**2).reshape(len(shares), -1)


@dataclass(frozen=True, eq=False)
class Places:
    """Terms that say where a row is: bells along each of some `features`, and round ones among those."""

    features: np.ndarray
    inputs: ColumnMap  # that standardises those
    stretch: np.ndarray
    centers: np.ndarray

    @classmethod
    def among(cls, X: np.ndarray, standard: ColumnMap, stretch: np.ndarray) -> Self:
        features = np.argsort(-stretch * (standard.transform > 0), kind="stable")[:MAX_NOISE_FEATURES]
        inputs = ColumnMap.of(standard.offset[features], standard.transform[features])
        count = min(len(X) // ROWS_PER_BELL + 1, MAX_BELLS)
        points = _squashed(X[:: len(X) // (count * ROWS_PER_BELL) + 1, features], inputs) * stretch[features]
        centers = pooled(k_means(points, None, count, np.random.default_rng(0), 1), points)
        width = np.median(spacing(centers))
        return cls(features, inputs, stretch[features] / width, centers / width)

    def terms(self, X: np.ndarray) -> np.ndarray:
        shares = _squashed(X[:, self.features], self.inputs)
        bells = np.exp(-cdist(shares * self.stretch, self.centers, "sqeuclidean"))
        return np.hstack([FEATURE_HAT_HEIGHT * hats(shares, FEATURE_HATS), bells])


def _squashed(X: np.ndarray, inputs: ColumnMap) -> np.ndarray:
    """About evenly from 0 to 1, however long the tails."""
    return expit(SQUASHING * inputs.apply(X))


class Regression(NamedTuple):
    slopes: np.ndarray
    intercept: float
    limits: tuple[float, float]  # that held-out rows have borne out

    def __call__(self, terms: np.ndarray) -> np.ndarray:
        return np.exp((terms @ self.slopes + self.intercept).clip(*self.limits))


def regress(
    terms: np.ndarray, errors: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[Regression, np.ndarray]:
    """And each row's size as it would be without that row's group, by which the ridge is chosen.

    The likelihood is Laplace's, whose expected curvature is the same at any sizes, so one decomposition serves.
    """
    means = np.average(terms, axis=0, weights=weights)
    roots = np.sqrt(weights)
    design = (terms - means) * roots[:, None]
    energies, axes = np.linalg.eigh(design.T @ design)
    design = design @ axes
    members = csr_array((roots, (groups, np.arange(len(groups)))))
    slopes, intercept, overlaps, found = np.zeros(len(axes)), 0.0, design * (members @ design)[groups], []

    def pulls(logs: np.ndarray) -> np.ndarray:
        return (errors * np.exp(-logs)).clip(max=MAX_ERROR_RATIO) - 1

    for ridge in NOISE_RIDGES:
        for _ in range(NOISE_ITERATIONS):
            pull = roots * pulls(design @ slopes / roots + intercept)
            slopes = slopes + (pull @ design - ridge * slopes) / (energies + ridge)
            intercept += roots @ pull / weights.sum()
        logs, compliances = design @ slopes / roots + intercept, 1 / (energies + ridge)
        # One Newton step, which is exact for a group whose rows lie in one place.
        pulled = ((members * pulls(logs)) @ design * compliances)[groups]
        leverages = (overlaps @ compliances / roots).clip(0, MAX_LEVERAGE)
        logs -= np.einsum("rt,rt->r", design, pulled) / roots / (1 - leverages)
        deviance = weights @ logs / weights.sum() + np.log(np.average(errors * np.exp(-logs), weights=weights) + 1e-300)
        found.append((deviance, axes @ slopes, intercept, logs))
    _, slopes, intercept, logs = min(found, key=lambda each: each[0])
    return Regression(slopes, float(intercept - means @ slopes), (float(logs.min()), float(logs.max()))), np.exp(logs)
