"""Test error against training time on one core, beside LightGBM and a perceptron: `python -m benches.frontier`."""

import math
import os
import time
from collections.abc import Callable

import lightgbm
import numpy as np
from matplotlib import pyplot

from benches import datasets, perceptron
from benches.tables import DOCS, publish, rmse, table
from hbfast import HyperBFRegressor

Predictor = Callable[[np.ndarray], np.ndarray]
Curve = list[tuple[float, float]]  # seconds and test error

PERCEPTRONS = [(48, 1000, 0.04), (64, 4000, 0.03), (96, 10_000, 0.02)]  # width, steps and rate


def hyperbf(X: np.ndarray, y: np.ndarray, effort: float) -> Predictor:
    return HyperBFRegressor(effort=effort, random_state=0).fit(X, y).predict


def small_hyperbf(X: np.ndarray, y: np.ndarray, effort: float) -> Predictor:
    return HyperBFRegressor(64, metric="full", effort=effort, random_state=0).fit(X, y).predict


def trees(X: np.ndarray, y: np.ndarray, n_trees: float) -> Predictor:
    options = {"num_leaves": 127, "learning_rate": min(0.3, 60 / n_trees), "n_jobs": 1}
    return lightgbm.LGBMRegressor(n_estimators=int(n_trees), verbose=-1, **options).fit(X, y).predict


def perceptron_curve(data: datasets.Dataset) -> Curve:
    fits = (perceptron.fit(data.X_train, data.y_train, [width] * 3, *rest) for width, *rest in PERCEPTRONS)
    return [(seconds, rmse(predict(data.X_test), data.y_test)) for predict, seconds in fits]


def curve(fit: Callable[..., Predictor], budgets: tuple[float, ...], data: datasets.Dataset) -> Curve:
    points = []
    for budget in budgets:
        start = time.perf_counter()
        predict = fit(data.X_train, data.y_train, budget)
        points.append((time.perf_counter() - start, rmse(predict(data.X_test), data.y_test)))
    return points


def seconds_to(error: float, points: Curve) -> float:
    """Between the points on either side, on logarithmic scales. Infinity if none is so good."""
    reached = next((place for place, (_, own) in enumerate(points) if own <= error), None)
    if not reached:
        return math.inf if reached is None else points[0][0]
    seconds, errors = np.log([points[reached], points[reached - 1]]).T
    return float(np.exp(np.interp(math.log(error), errors, seconds)))


def main() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # before JAX counts the cores
    sets = {
        "kin40k": (datasets.named("kin40k") or datasets.generated_arm(), (0.03, 0.1, 0.3, 1, 3, 10)),
        "a million rows": (datasets.generated_arm(1_250_000), (0.01, 0.03, 0.1, 0.3, 1, 3)),
    }
    figure, axes = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    rows = []
    for ax, (title, (data, efforts)) in zip(axes, sets.items(), strict=True):
        ours = {
            "hbfast, by effort": curve(hyperbf, efforts, data),
            "hbfast, 64 units": curve(small_hyperbf, (0.03, 0.1, 0.3, 1), data),
        }
        rivals = {
            "LightGBM": curve(trees, (100, 400, 1600), data),
            "SOAP perceptron": perceptron_curve(data),
        }
        for name, points in (ours | rivals).items():
            ax.loglog(*np.transpose(points), marker="o", markersize=4, label=name)
        ax.set(title=f"{title} ({data.name})".replace(f" ({title})", ""), xlabel="seconds to fit", ylabel="test RMSE")
        ax.grid(alpha=0.3)
        matched = [("LightGBM", min(rivals["LightGBM"], key=lambda point: point[1]))]
        for name, (seconds, error) in matched + [("SOAP perceptron", point) for point in rivals["SOAP perceptron"]]:
            own = min(seconds_to(error, points) for points in ours.values())
            longest = f"not in {max(points[-1][0] for points in ours.values()):.0f}"
            rows.append([title, name, error, seconds, *([own, seconds / own] if own < math.inf else [longest, ""])])
    axes[0].legend()
    figure.savefig(DOCS / "frontier.png", dpi=90)
    header = ["data", "rival", "its RMSE", "its seconds", "hbfast's seconds to match", "times sooner"]
    publish("performance.md", "frontier", table(header, rows))


if __name__ == "__main__":
    main()
