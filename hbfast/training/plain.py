"""The plain RBF network: centres and widths first, then the weights by linear algebra."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from hbfast.kernels.driver import Quantity
from hbfast.network.bases import half_height
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training import task
from hbfast.training.centers import distinct_rows, k_means, random_centers, spacing
from hbfast.training.folds import MIN_ROWS, folds, simplest_good, weighted_squares
from hbfast.training.limits import require_memory
from hbfast.training.linear import NormalEquations, interpolate, softmax_weights
from hbfast.training.parallel import in_threads
from hbfast.training.problem import Problem
from hbfast.training.rows import Batch

UNTUNED_ALPHA = 0.05
RIDGES = 10.0 ** np.array(
    [2, 1, 0, -1, -2, -4, -6, -8, -10, -12, -14]
)  # relative to the mean of the Gram matrix's diagonal
SOFTMAX_RIDGES = (0.3, 0.03, 0.003)  # relative to the best ridge on one-hot targets
MAX_TUNING_CENTERS = 2500  # for interpolation


@dataclass(frozen=True)
class PlainSettings:
    """What the user asked for. None leaves a choice to hbfast."""

    n_units: int | None
    centers: str | np.ndarray
    metric: str
    width: float | np.ndarray | None
    alpha: float | None
    scale: bool

    @property
    def on_every_row(self) -> bool:
        return isinstance(self.centers, str) and self.centers == "all"


class PlainFit(NamedTuple):
    problem: Problem
    parameters: Parameters
    alpha: float
    sample: Batch


def require_room(settings: PlainSettings, n_rows: int) -> None:
    if settings.on_every_row:
        advice = "Use centers='kmeans' with a few thousand units, or a HyperBF network."
        require_memory(24 * n_rows**2, f"Interpolating {n_rows:,} rows", advice)
    elif settings.n_units:
        advice = "Use fewer units, or a HyperBF network, which solves no linear system."
        require_memory(48 * settings.n_units**2, f"A plain RBF network of {settings.n_units:,} units", advice)


def fit(problem: Problem, settings: PlainSettings, seed: int) -> PlainFit:
    sample, rng, rows = task.draw_sample(problem.rows, seed), np.random.default_rng(seed), problem.rows
    problem = task.scaled(problem, sample, settings.scale)
    if settings.on_every_row and not problem.classifies:
        return PlainFit(problem, *_interpolant(problem, settings, rng), sample)
    centers = rows.ranks.first(_place_centers(problem, settings, rng))
    units = _Units(problem, settings.metric, centers)
    factor, alpha = 0.0, UNTUNED_ALPHA if settings.alpha is None else settings.alpha
    if rows.n_total >= MIN_ROWS and (settings.width is None or settings.alpha is None):
        tuning = rows.sample(max(16384, 8 * len(centers)), rng)
        factor, alpha = rows.ranks.first(_tune(problem, units, settings, tuning, rng))
    start = units.of_width(settings.width) if settings.width is not None else units.at(factor)
    equations = NormalEquations(problem, start, METRICS[settings.metric], sample)
    return PlainFit(
        problem, softmax_weights(equations, alpha) if problem.classifies else equations.solve(alpha), alpha, sample
    )


class _Units:
    """Round units at fixed centres."""

    def __init__(self, problem: Problem, metric: str, centers: np.ndarray) -> None:
        self._problem, self._metric, self._centers = problem, METRICS[metric], centers
        gaps = spacing(centers)
        self._gaps = np.median(gaps) if self._metric.shared else np.sqrt(gaps * np.median(gaps))

    def at(self, factor: float) -> Parameters:
        """At `factor` 0 a unit falls to half at its neighbours; each step of 1 doubles its width."""
        return self.of_width(2.0**factor * self._gaps / math.sqrt(2 * half_height(self._problem.basis)))

    def of_width(self, width: float | np.ndarray) -> Parameters:
        n_units, n_outputs = len(self._centers), self._problem.n_outputs
        shape = self._metric.factor_shape(n_units, 1)
        if np.shape(width) not in ((), shape):
            raise ValueError(
                f"width must be one number, or with metric='spherical' one for each of the {n_units} units."
            )
        factors = np.broadcast_to(1 / (math.sqrt(2) * width), shape)
        return Parameters(self._centers, factors, np.zeros((n_units, n_outputs)), np.zeros(n_outputs), None)


def _place_centers(problem: Problem, settings: PlainSettings, rng: np.random.Generator) -> np.ndarray:
    rows = problem.rows
    if isinstance(settings.centers, np.ndarray):
        return problem.inputs.apply(settings.centers)
    n_units = settings.n_units or min(max(round(4 * math.sqrt(rows.n_total)), 1), max(rows.n_total // 2, 1), 1024)
    sample = rows.sample(rows.n_total if settings.on_every_row else max(8192, 16 * n_units), rng)
    u = problem.inputs.apply(sample.X)
    if settings.on_every_row:
        return u[distinct_rows(u)]
    if settings.centers == "random":
        return random_centers(u, n_units, rng)
    return k_means(u, sample.weights, n_units, rng, problem.n_threads)


def _best_factor(scores_at: Callable[[float], np.ndarray]) -> float:
    """Walk downhill by doubling or halving the width, try the half steps, and take the widest that is as good."""
    scores: dict[float, np.ndarray] = {}

    def loss_at(factor: float) -> float:
        if factor not in scores:
            scores[factor] = scores_at(factor)
        return float(scores[factor].mean())

    best = min((0.0, 2.0, 4.0), key=loss_at)
    for step in (1, -1):
        while abs(best + step) <= 8 and loss_at(best + step) < loss_at(best):
            best += step
    loss_at(best - 0.5), loss_at(best + 0.5)
    return simplest_good(dict(sorted(scores.items(), reverse=True)), 0.5)


def _tune(
    problem: Problem, units: _Units, settings: PlainSettings, tuning: Batch, rng: np.random.Generator
) -> tuple[float, float]:
    """The width's factor and the ridge that do best on held-out rows."""
    splits, metric = folds(tuning, rng), METRICS[settings.metric]
    Judges = list[tuple[NormalEquations, Batch]]

    def judges_at(factor: float) -> Judges:
        start = units.at(factor) if settings.width is None else units.of_width(settings.width)
        return [(NormalEquations(problem.on(train), start, metric, train), held_out) for train, held_out in splits]

    def scores(judges: Judges, alpha: float, softmax: bool = False) -> np.ndarray:
        rows = []
        for equations, held_out in judges:
            found = softmax_weights(equations, alpha, 30) if softmax else equations.solve(alpha)
            outputs = problem.evaluate(Quantity.OUTPUTS, found, metric, held_out.X)
            residuals = problem.residuals(outputs, held_out.Y) if softmax else outputs - equations.targets(held_out)
            rows.append(weighted_squares(residuals, held_out))
        return np.concatenate(rows)

    @cache
    def best_ridge(factor: float) -> tuple[np.ndarray, float]:
        judges = judges_at(factor)
        tunes_ridge = settings.alpha is None or problem.classifies
        alphas = list(RIDGES * judges[0][0].size) if tunes_ridge else [settings.alpha or 0.0]
        by_alpha = dict(zip(alphas, in_threads(partial(scores, judges), alphas, problem.n_threads), strict=True))
        # A ridge that is too small can look as good as any on a few rows, and be wild just beyond them.
        alpha = simplest_good(by_alpha, 1)
        return by_alpha[alpha], alpha

    factor = _best_factor(lambda factor: best_ridge(factor)[0]) if settings.width is None else 0.0
    alpha = best_ridge(factor)[1] if settings.alpha is None else settings.alpha
    if problem.classifies and settings.alpha is None:
        judges = judges_at(factor)
        alpha = min((share * alpha for share in SOFTMAX_RIDGES), key=lambda ridge: scores(judges, ridge, True).mean())
    return factor, float(alpha)


def _interpolant(problem: Problem, settings: PlainSettings, rng: np.random.Generator) -> tuple[Parameters, float]:
    """One unit per distinct row. Rows that repeat count as one, at their mean target."""
    X, Y, weights = problem.rows.sample(problem.rows.n_total, rng)
    _, firsts, groups = np.unique(problem.inputs.apply(X), axis=0, return_index=True, return_inverse=True)
    weights = np.ones(len(X)) if weights is None else weights
    masses = np.bincount(groups, weights)
    means = (
        np.stack([np.bincount(groups, weights * column) for column in Y.T.astype(np.float64)], axis=1) / masses[:, None]
    )
    nodes = Batch(X[firsts], means, masses).take(np.argsort(firsts))
    metric, alpha = METRICS[settings.metric], settings.alpha or 0.0

    def units_on(batch: Batch) -> _Units:
        return _Units(problem, settings.metric, problem.inputs.apply(batch.X))

    units = units_on(nodes)
    if settings.width is not None:
        found = interpolate(problem, units.of_width(settings.width), metric, nodes, alpha)
        if found is None:
            raise ValueError("This width makes the interpolation singular in float64. Use a smaller one, or set alpha.")
        return found, alpha

    train, held_out = nodes, nodes
    if len(masses) >= MIN_ROWS:
        train, held_out = folds(nodes.take(rng.permutation(len(masses))[:MAX_TUNING_CENTERS]), rng)[0]
    fewer = units_on(train)

    def scores_at(factor: float) -> np.ndarray:
        found = interpolate(problem, fewer.at(factor), metric, train, alpha)
        if found is None:
            return np.full(len(held_out.X), 1e30 * 2**factor)  # among widths too great to solve, narrower is better
        outputs = problem.evaluate(Quantity.OUTPUTS, found, metric, held_out.X)
        return weighted_squares(problem.residuals(outputs, held_out.Y), held_out)

    best = _best_factor(scores_at) if len(masses) >= MIN_ROWS else 0.0
    for factor in np.arange(best, -40, -0.5):  # all the rows may need narrower units than some of them did
        if found := interpolate(problem, units.at(factor), metric, nodes, alpha):
            return found, alpha
    raise ValueError("Some rows are too close together to interpolate in float64. Set alpha above zero.")
