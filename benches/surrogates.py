"""Error bars, gradients and a limit on the error: `python -m benches.surrogates`."""

import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from benches.tables import publish, rmse, table
from hbfast import HyperBFRegressor, RBFRegressor
from hbfast.estimators import fitting


def timed(action: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return action(*arguments, **options), time.perf_counter() - start


def smooth(X: np.ndarray) -> np.ndarray:
    a, b, c, d, e, f = X.T[:6]
    return np.sin(2 * a * b + c) * np.exp(0.7 * d) / (1.5 + e * f)


def gradient(X: np.ndarray) -> np.ndarray:
    return np.stack([smooth(X + 1e-30j * step).imag / 1e-30 for step in np.eye(X.shape[1])], axis=1)


def error_bars() -> str:
    rows, rng, calibrate, seconds = [], np.random.default_rng(0), fitting.calibrate, []

    def watched(*arguments: Any) -> Any:
        bars, taken = timed(calibrate, *arguments)
        seconds.append(taken)
        return bars

    for n_rows in (300, 3000, 30_000):
        X = rng.uniform(-1, 1, (n_rows + 20_000, 6))
        noise = 0.05 + 0.15 * (1 + X[:, 5])
        y = smooth(X) + noise * rng.normal(size=len(X))
        for kind in (HyperBFRegressor, RBFRegressor):
            with patch.object(fitting, "calibrate", watched):
                model, whole = timed(kind(random_state=0).fit, X[:n_rows], y[:n_rows])
            (low, high), quiet = model.predict_interval(X[n_rows:]).T, X[n_rows:, 5] < 0
            inside = (low <= y[n_rows:]) & (y[n_rows:] <= high)
            shares = (inside[quiet].mean(), inside[~quiet].mean(), seconds[-1] / (whole - seconds[-1]))
            width = float(np.mean(high - low) / np.mean(2 * 1.645 * noise))
            rows.append([f"{n_rows:,}", kind.__name__, width, *(f"{share:.0%}" for share in shares)])
    header = ["rows", "model", "width over the noise's own", "covers the quiet half", "the noisy half", "time added"]
    return table(header, rows)


def gradients() -> str:
    rows, queries = [], np.random.default_rng(1).uniform(-1, 1, (10_000, 6))
    for n_rows in (100, 3000, 100_000):
        X = np.random.default_rng(0).uniform(-1, 1, (n_rows, 6))
        for given in (None, gradient(X)):
            model, seconds = timed(HyperBFRegressor(random_state=0).fit, X, smooth(X), gradients=given)
            errors = rmse(model.predict(queries), smooth(queries)), rmse(model.jacobian(queries), gradient(queries))
            rows.append([f"{n_rows:,}", "no" if given is None else "yes", *errors, seconds])
    return table(["rows", "gradients", "RMSE", "of the Jacobian", "seconds"], rows)


def passes() -> str:
    """A pass is the difference between a longer fit and a shorter one, at the best of three turns."""
    X, rows = np.random.default_rng(0).uniform(-1, 1, (200_000, 8)), []
    y, G = smooth(X), gradient(X)
    for n_units in (32, 128, 512):
        n_passes = 1024 // n_units
        fits = [HyperBFRegressor(n_units, metric="full", max_iter=1 + extra).fit for extra in (0, n_passes)]
        turns = [[[timed(fit, X, y, gradients=given)[1] for fit in fits] for given in (None, G)] for _ in range(3)]
        without, given = (np.diff(np.min(turns, axis=0)).ravel() / n_passes).tolist()
        rows.append([n_units, 1e3 * without, 1e3 * given, given / without])
    return table(["units", "ms for a pass", "with gradients", "ratio"], rows)


def rise(X: np.ndarray) -> np.ndarray:
    a, b, c = X.T
    front = (1 + np.tanh(30 * (a - 0.4 - 0.2 * b * b - 0.1 * np.sin(3 * c)))) / 2
    return (1 + 0.3 * c) * (1 - 0.2 * b) * front + 0.1 * a * np.sin(3 * b)


def limits() -> str:
    X = np.stack(np.meshgrid(*(np.linspace(0, 1, size) for size in (50, 40, 25))), axis=-1).reshape(-1, 3)
    y, between, rows = rise(X), np.random.default_rng(0).random((100_000, 3)), []
    for share in (1e-2, 1e-3):
        model, seconds = timed(HyperBFRegressor(max_error=share * np.ptp(y), random_state=0).fit, X, y)
        misses = (np.abs(model.predict(points) - rise(points)).max() / model.max_error for points in (X, between))
        rows.append([share, model.n_units_, f"{model.network_.n_parameters:,}", *map(float, misses), seconds])
    return table(
        ["limit over the range", "units", "parameters", "worst entry, in limits", "worst between", "seconds"], rows
    )


def main() -> None:
    publish("accuracy.md", "error bars", error_bars())
    publish("accuracy.md", "gradients", gradients())
    publish("performance.md", "passes with gradients", passes())
    publish("accuracy.md", "limits", limits())


if __name__ == "__main__":
    main()
