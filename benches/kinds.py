"""One small problem of each kind that the defaults must handle, drawn afresh for each seed.

Test rows are like those that a user would go on to predict: between the survey lines, say, or on later days.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets as shipped

from benches import datasets, functions

Rng = np.random.Generator
Function = Callable[[np.ndarray], np.ndarray]
N_TEST = 2000
STORED = "airfoil", "california", "elevators", "energy", "letter", "magic", "pol", "power", "protein", "satimage"


class Problem(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray  # new observations, with their noise
    truth: np.ndarray | None = None  # without it, where that is known
    estimator: str = "HyperBFRegressor"
    options: dict[str, Any] | None = None


def observed(X: Any, X_test: Any, function: Function, noise: float, rng: Rng) -> Problem:
    """The noise is a share of the function's spread."""
    clean, truth = function(X), function(X_test)
    y, y_test = (each + noise * clean.std(axis=0) * rng.normal(size=each.shape) for each in (clean, truth))
    return Problem(X, y, X_test, y_test, truth)


def scattered(function: Function, n_rows: int, n_columns: int, noise: float, rng: Rng, low: float = 0.0) -> Problem:
    return observed(*np.split(rng.uniform(low, 1, (n_rows + N_TEST, n_columns)), [n_rows]), function, noise, rng)


def plain(make: Callable[[Rng], Problem], **options: Any) -> Callable[[Rng], Problem]:
    return lambda rng: make(rng)._replace(estimator="RBFRegressor", options=options)


def rough(n_dims: int, finest: float) -> Function:
    """Waves at all scales, as in terrain."""
    rng, sizes = np.random.default_rng(0), np.geomspace(2, finest, 120)
    waves, phases = rng.normal(size=(n_dims, len(sizes))) * sizes, rng.uniform(0, 7, len(sizes))
    return lambda X: np.cos(X @ waves + phases) @ sizes**-0.8


def survey_lines(rng: Rng) -> Problem:
    X = np.c_[np.linspace(0, 1, 12).repeat(150), np.tile(np.linspace(0, 1, 150), 12)]
    return observed(X + rng.normal(0, 1e-3, X.shape), rng.random((N_TEST, 2)), rough(2, 20), 0.02, rng)


def around_a_hole(rng: Rng) -> Problem:
    points = rng.random((5000, 2))
    is_inside = np.hypot(*(points - 0.5).T) < 0.2
    return observed(points[~is_inside][:1500], points[is_inside], rough(2, 10), 0.02, rng)


def near_duplicates(rng: Rng) -> Problem:
    """Each measurement is entered five times, with its features slightly off."""
    first = scattered(functions.ishigami, 300, 3, 0.4, rng)
    return first._replace(X=first.X.repeat(5, axis=0) + rng.normal(0, 0.002, (1500, 3)), y=first.y.repeat(5))


def replicates(rng: Rng) -> Problem:
    sites = rng.random((40, 2))
    return observed(sites.repeat(8, axis=0), sites.repeat(50, axis=0), functions.franke, 0.4, rng)


def hourly_log(rng: Rng) -> Problem:
    """Features and noise both drift from hour to hour, so that neighbouring rows give each other away."""
    drifts = pd.DataFrame(rng.normal(size=(4000 + N_TEST, 7))).ewm(halflife=12).mean().to_numpy()
    X, noise = np.hsplit(drifts / drifts.std(axis=0), [6])
    truth = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2
    y = truth + 0.5 * noise[:, 0]
    return Problem(X[:4000], y[:4000], X[4000:], y[4000:], truth[4000:])


def few_directions(rng: Rng) -> Problem:
    X, directions = rng.normal(size=(15_000 + N_TEST, 60)), rng.normal(0, 0.07, (60, 4))
    return observed(*np.split(X, [15_000]), lambda rows: functions.twisted_front(rows @ directions), 0.05, rng)


def wide_and_linear(rng: Rng) -> Problem:
    X = (rng.normal(size=(400 + N_TEST, 30)) @ rng.normal(size=(30, 2500))).astype(np.float32)
    slopes = rng.normal(size=2500)
    return observed(
        *np.split(X + rng.normal(size=X.shape).astype(np.float32), [400]), lambda rows: rows @ slopes, 0.2, rng
    )


def many_outputs(rng: Rng) -> Problem:
    times = np.linspace(0, 4, 100)
    return scattered(
        lambda X: np.exp(-X[:, :1] * times) * np.cos((1 + 3 * X[:, 1:2]) * times + X[:, 2:]), 500, 3, 0.02, rng
    )


def thresholds(rng: Rng) -> Problem:
    def steps(X: np.ndarray) -> np.ndarray:
        return 2.0 * (X[:, 0] > 0.3) - (X[:, 1] > 0.6) + (X[:, 2] > 0.5) * (X[:, 3] < 0.7) + np.abs(X[:, 4] - 0.4)

    return scattered(steps, 2000, 8, 0.2, rng)


def useless_columns(rng: Rng) -> Problem:
    return scattered(lambda X: functions.ishigami(X[:, :3]), 1500, 80, 0.1, rng)


def ripple_in_one_column(rng: Rng) -> Problem:
    return scattered(lambda X: 4 * X[:, 0] * X[:, 2] + 0.5 * np.sin(100 * X[:, 1]), 4000, 4, 0.05, rng)


def correlated_columns(rng: Rng) -> Problem:
    """What matters is a small difference between them."""
    first, mixing = scattered(functions.ishigami, 1000, 3, 0.1, rng), 1 + 0.003 * rng.normal(size=(3, 12))
    return first._replace(X=first.X @ mixing, X_test=first.X_test @ mixing)


def pure_noise(rng: Rng) -> Problem:
    X, y = rng.normal(size=(400 + N_TEST, 5)), rng.normal(size=400 + N_TEST)
    return Problem(X[:400], y[:400], X[400:], y[400:])


def rare_counts(rng: Rng) -> Problem:
    X = rng.random((5000 + N_TEST, 6))
    rate = 0.15 * np.exp(2 * X[:, 0] - X[:, 1] + X[:, 2] ** 2)
    y = rng.poisson(rate)
    return Problem(X[:5000], y[:5000], X[5000:], y[5000:], rate[5000:], options={"loss": "poisson"})


def mixed_table(rng: Rng) -> Problem:
    """A threshold, a category whose levels each have a slope of their own, and gaps."""
    n_rows, (levels, slopes) = 5000 + N_TEST, rng.normal(size=(2, 30))
    shop, (price, age, size) = rng.integers(30, size=n_rows), rng.normal(size=(3, n_rows))
    truth = levels[shop] + 0.5 * slopes[shop] * price + (age > 0.5) + np.sin(size)
    table = pd.DataFrame({"shop": [f"shop {each}" for each in shop], "price": price, "age": age, "size": size})
    table.loc[rng.random(n_rows) < 0.05, "size"] = np.nan
    y = truth + 0.3 * rng.normal(size=n_rows)
    return Problem(table[:5000], y[:5000], table[5000:], y[5000:], truth[5000:])


def real(data: datasets.Dataset, rng: Rng) -> Problem:
    """Split afresh, from its training rows alone."""
    rows = rng.permutation(len(data.X_train))[:12_000]
    test, train = np.split(rows, [len(rows) // 4])
    estimator = "HyperBFClassifier" if data.classifies else "HyperBFRegressor"
    return Problem(data.X_train[train], data.y_train[train], data.X_train[test], data.y_train[test], None, estimator)


def noisy_classes(rng: Rng) -> Problem:
    X, y = shipped.make_classification(
        4000 + N_TEST, n_informative=6, n_classes=3, flip_y=0.1, random_state=rng.integers(99)
    )
    return Problem(X[:4000], y[:4000], X[4000:], y[4000:], None, "HyperBFClassifier")


def problems() -> dict[str, Callable[[Rng], Problem]]:
    found: dict[str, Callable[[Rng], Problem]] = {
        "smooth, 30,000 rows": partial(scattered, functions.telescopic_arm, 30_000, 8, 0, low=-1),
        "smooth, 2,500 rows": partial(scattered, functions.ishigami, 2500, 3, 0),
        "smooth, 3,500 rows": partial(scattered, functions.ishigami, 3500, 3, 0),
        "noisy, 10,000 rows": partial(scattered, functions.smooth_quotient, 10_000, 6, 0.3, low=-1),
        "exact design": partial(scattered, functions.borehole, 80, 8, 0),
        "noisy design": partial(scattered, functions.franke, 150, 2, 0.2),
        "field in two dimensions": partial(scattered, rough(2, 150), 20_000, 2, 0),
        "field in three dimensions": partial(scattered, rough(3, 25), 20_000, 3, 0),
    }
    others = survey_lines, near_duplicates, replicates, hourly_log, few_directions, wide_and_linear, many_outputs
    awkward = thresholds, useless_columns, ripple_in_one_column, correlated_columns, pure_noise
    makers = *others, *awkward, rare_counts, mixed_table, noisy_classes
    found |= {make.__name__.replace("_", " "): make for make in makers}
    found |= {
        "plain RBF, around a hole": plain(around_a_hole),
        "plain RBF, near duplicates": plain(near_duplicates),
        "kriging, replicates": plain(replicates, centers="all", metric="diag"),
    }
    stored = filter(None, map(datasets.named, STORED))
    return found | {data.name: partial(real, data) for data in (*datasets.shipped(), *stored)}
