"""How soon networks with given layers reach each error of a perceptron, on one core: `python -m benches.layers`.

The settings were chosen on a split of the training rows.
"""

import math
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benches import datasets, functions, perceptron
from benches.frontier import PERCEPTRONS, Curve, seconds_to
from benches.tables import geometric_mean, publish, rmse, table
from hbfast import HyperBFClassifier, HyperBFRegressor

Settings = dict[str, Any]
DEEP = [([width] * 3, n_steps, rate) for width, n_steps, rate in PERCEPTRONS]


def layers(width: int, depth: int, rank: int, **others: Any) -> Settings:
    """The depth counts the last layer."""
    return {
        "hidden": (width,) * (depth - 1),
        "n_units": width,
        "metric": "lowrank",
        "rank": rank,
        "batch_size": 256,
    } | others


def smooth_ladder(n_rows: int, **others: Any) -> list[Settings]:
    """Ever longer runs, by the millions of rows that each sees."""
    rungs = [(16, 0.1), (24, 0.2), (24, 0.4), (24, 0.8), (32, 1.6), (32, 3.2), (32, 6.4)]
    return [layers(width, 4, 3, max_iter=round(1e6 * seen / n_rows), **others) for width, seen in rungs]


def fashion_ladder() -> list[Settings]:
    brief = layers(32, 2, 3, n_components=40, scale=False, learning_rate=0.04, alpha=0.1, metric_alpha=0.1)
    long = brief | layers(48, 2, 3, n_components=48, max_iter=10)
    return [brief | {"max_iter": count} for count in (2, 4)] + [long | {"n_members": count} for count in (1, 2, 3)]


def intents_ladder() -> list[Settings]:
    """A linear term beside a few classic units, which here beats any projection."""
    linear = {"n_units": 8, "metric": "diag", "linear": True, "batch_size": 256, "learning_rate": 0.02, "alpha": 0.5}
    return [linear | {"max_iter": count} for count in (2, 3, 5, 10)]


def contests() -> Iterator[tuple[str, datasets.Dataset, Sequence[Any], list[Settings]]]:
    """The kind of data, the data, and the settings of the perceptron and of hbfast."""
    for data in (
        datasets.named("kin40k"),
        datasets.sampled("arm8", functions.telescopic_arm, 8),
        datasets.sampled("smooth6", functions.smooth_quotient, 6),
        datasets.sampled("front4", functions.twisted_front, 4),
    ):
        if data:
            yield "smooth", data, DEEP, smooth_ladder(len(data.X_train))
    data = datasets.five_directions()
    yield "wide", data, DEEP, smooth_ladder(len(data.X_train), n_components=8)
    if data := datasets.fashion():
        yield "wide", data, [([256], 400, 0.004), ([256, 128], 1500, 0.003)], fashion_ladder()
    if data := datasets.named("intents"):
        yield "wide", data, [([256], 300, 0.004)], intents_ladder()


def error_of(predictions: np.ndarray, data: datasets.Dataset) -> float:
    return float(np.mean(predictions != data.y_test)) if classifies(data) else rmse(predictions, data.y_test)


def classifies(data: datasets.Dataset) -> bool:
    return data.y_train.dtype.kind in "iu"


def estimator(data: datasets.Dataset, n_members: int = 1, **settings: Any) -> Any:
    """Only a plan can ask for an average."""
    kind = HyperBFClassifier if classifies(data) else HyperBFRegressor
    if n_members == 1:
        return kind(**settings)
    plan = kind(**settings).fit(data.X_train[:1000], data.y_train[:1000]).plan_
    return kind(plan=replace(plan, n_members=n_members))


def climb(data: datasets.Dataset, ladder: list[Settings], enough: float) -> Curve:
    """The time of the whole fit, and the error, until that is low `enough`. Each is the median of three seeds."""
    points = []
    for settings in ladder:
        model, runs = estimator(data, **settings), []
        for seed in range(3):
            start = time.perf_counter()
            model.set_params(random_state=seed).fit(data.X_train, data.y_train)
            runs.append((time.perf_counter() - start, error_of(model.predict(data.X_test), data)))
        points.append(tuple(np.median(runs, axis=0).tolist()))
        if points[-1][1] <= enough:
            break
    return points


def main() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # before JAX counts the cores
    rows, gains = [], {"smooth": [], "wide": []}
    for kind, data, theirs, ours in contests():
        fits = (perceptron.fit(data.X_train, data.y_train, *settings) for settings in theirs)
        rival = [(seconds, error_of(predict(data.X_test), data)) for predict, seconds in fits]
        own = climb(data, ours, min(error for _, error in rival))
        print(data.name, "; ".join(f"{error:.3g} in {seconds:.2g} s" for seconds, error in own), flush=True)
        matched = [seconds_to(error, own) for _, error in rival]
        ratios = [max(seconds / needed, 0.1) for (seconds, _), needed in zip(rival, matched, strict=True)]
        gains[kind].append(geometric_mean(ratios))
        for (seconds, error), needed, ratio in zip(rival, matched, ratios, strict=True):
            missed = [f"not in {own[-1][0]:.2g}", "counted as 0.1"]
            rows.append([data.name, error, seconds, *([needed, ratio] if needed < math.inf else missed)])
    rows += [[f"geometric mean of the {kind} sets", "", "", "", geometric_mean(each)] for kind, each in gains.items()]
    header = ["data", "the perceptron's error", "its seconds", "hbfast's seconds to match", "times sooner"]
    publish("performance.md", "layers", table(header, rows))


if __name__ == "__main__":
    main()
