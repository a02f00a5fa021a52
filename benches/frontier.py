"""Test error against training time, beside LightGBM and a PyTorch perceptron: `python -m benches.frontier`."""

import time
from collections.abc import Callable
from functools import partial

import lightgbm
import numpy as np
import torch
from matplotlib import pyplot

from benches import datasets
from benches.tables import DOCS, publish, rmse, table
from hbfast import HyperBFRegressor
from hbfast.runtime.threads import resolve_threads

Predictor = Callable[[np.ndarray], np.ndarray]
Curve = list[tuple[float, float]]  # seconds and test error

TUNING_STEPS = 2000
PERCEPTRONS = [(width, rate) for width in (64, 192) for rate in (0.003, 0.01)]


def hyperbf(X: np.ndarray, y: np.ndarray, effort: float) -> Predictor:
    return HyperBFRegressor(effort=effort, random_state=0).fit(X, y).predict


def small_hyperbf(X: np.ndarray, y: np.ndarray, effort: float) -> Predictor:
    return HyperBFRegressor(64, metric="full", effort=effort, random_state=0).fit(X, y).predict


def trees(X: np.ndarray, y: np.ndarray, n_trees: float) -> Predictor:
    options = {"num_leaves": 127, "learning_rate": min(0.3, 60 / n_trees), "n_jobs": resolve_threads(None)}
    return lightgbm.LGBMRegressor(n_estimators=int(n_trees), verbose=-1, **options).fit(X, y).predict


def perceptron(X: np.ndarray, y: np.ndarray, n_steps: float, width: int, rate: float) -> Predictor:
    """Three hidden layers of SiLU on standardised data, by Adam under a one-cycle schedule."""
    torch.manual_seed(0)
    mean, spread = X.mean(axis=0), X.std(axis=0)
    inputs, targets = (
        torch.tensor(each, dtype=torch.float32) for each in ((X - mean) / spread, (y - y.mean()) / y.std())
    )
    hidden = [layer for size in (X.shape[1], width, width) for layer in (torch.nn.Linear(size, width), torch.nn.SiLU())]
    net = torch.nn.Sequential(*hidden, torch.nn.Linear(width, 1), torch.nn.Flatten(0))
    adam = torch.optim.Adam(net.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, rate, total_steps=int(n_steps), pct_start=0.1)
    for _ in range(int(n_steps)):
        rows = torch.randint(len(X), (512,))
        adam.zero_grad()
        torch.nn.functional.mse_loss(net(inputs[rows]), targets[rows]).backward()
        adam.step()
        schedule.step()

    def predict(queries: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return net(torch.tensor((queries - mean) / spread, dtype=torch.float32)).numpy() * y.std() + y.mean()

    return predict


def tuned_perceptron(data: datasets.Dataset) -> Callable[..., Predictor]:
    """The width and rate that do best on a tenth of the training rows. This time is not counted."""
    (X, X_held), (y, y_held) = (np.split(each, [len(each) * 9 // 10]) for each in (data.X_train, data.y_train))
    width, rate = min(PERCEPTRONS, key=lambda pair: rmse(perceptron(X, y, TUNING_STEPS, *pair)(X_held), y_held))
    return partial(perceptron, width=width, rate=rate)


def curve(fit: Callable[..., Predictor], budgets: tuple[float, ...], data: datasets.Dataset) -> Curve:
    points = []
    for budget in budgets:
        start = time.perf_counter()
        predict = fit(data.X_train, data.y_train, budget)
        points.append((time.perf_counter() - start, rmse(predict(data.X_test), data.y_test)))
    return points


def main() -> None:
    torch.set_num_threads(resolve_threads(None))
    sets = {
        "kin40k": (datasets.named("kin40k") or datasets.generated_arm(), (0.03, 0.1, 0.3, 1, 3, 10, 30)),
        "a million rows": (datasets.generated_arm(1_250_000), (0.01, 0.03, 0.1, 0.3, 1)),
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
            "PyTorch perceptron": curve(tuned_perceptron(data), (400, 2000, 12_000), data),
        }
        for name, points in (ours | rivals).items():
            ax.loglog(*np.transpose(points), marker="o", markersize=4, label=name)
        ax.set(title=f"{title} ({data.name})".replace(f" ({title})", ""), xlabel="seconds to fit", ylabel="test RMSE")
        ax.grid(alpha=0.3)
        for name, points in rivals.items():
            seconds, error = min(points, key=lambda point: point[1])
            times = [time for each in ours.values() for time, own in each if own <= error]
            rows.append(
                [title, name, error, seconds, *([min(times), seconds / min(times)] if times else ["not reached", ""])]
            )
    axes[0].legend()
    figure.savefig(DOCS / "frontier.png", dpi=90)
    header = ["data", "rival", "its best RMSE", "its seconds", "hbfast's seconds to match", "times sooner"]
    publish("performance.md", "frontier", table(header, rows))


if __name__ == "__main__":
    main()
