"""hbfast's defaults against its rivals: `python -m benches.accuracy [FOLDER]`. Writes docs/accuracy.md."""

import sys
import time
import timeit
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RBFInterpolator

import hbfast
from benches import datasets
from benches.functions import NOISE_FREE
from benches.rivals import RIVALS, Fit, ours
from benches.tables import geometric_mean, machine, publish, rmse, table

SEEDS = (0, 1, 2)
FIELDS = ("terrain",)  # surfaces for benches.large, not tables


class Result(NamedTuple):
    error: float
    fit_seconds: float
    predict_microseconds: float


def measure(fit: Fit, data: datasets.Dataset, seed: int) -> Result | None:
    start = time.perf_counter()
    model = fit(data, seed)
    seconds = time.perf_counter() - start
    if model is None:
        return None
    predicted = model.predict(data.X_test).reshape(data.y_test.shape)
    error = float(np.mean(predicted != data.y_test)) if data.classifies else rmse(predicted, data.y_test)
    batch = np.resize(data.X_test, (10_000, data.X_test.shape[1]))
    once = timeit.timeit(lambda: model.predict(batch), number=1)
    fastest = min([once, *timeit.repeat(lambda: model.predict(batch), number=1, repeat=min(9, int(0.5 / once)))])
    return Result(error, seconds, 1e6 * fastest / len(batch))


def run(data: datasets.Dataset, rivals: list[str]) -> dict[str, Result]:
    results = {"hbfast": Result(*np.mean([measure(ours("HyperBF"), data, seed) for seed in SEEDS], axis=0))}
    results |= {name: result for name in rivals if (result := measure(RIVALS[name], data, SEEDS[0]))}
    print(data.name, *(f"{name} {result.error:.4g};" for name, result in results.items()), file=sys.stderr, flush=True)
    return results


def comparison(sets: list[datasets.Dataset], rivals: list[str]) -> str:
    results, rows, ratios = [run(data, rivals) for data in sets], [], {False: [], True: []}
    for data, found in zip(sets, results, strict=True):
        ratio = found["hbfast"].error / min(found[name].error for name in rivals if name in found)
        ratios[data.classifies].append(ratio)
        errors = [found[name].error if name in found else "" for name in ("hbfast", *rivals)]
        size = "{:,} x {}".format(*data.X_train.shape)
        rows.append([data.name + " (classes)" * data.classifies, data.origin, size, *errors, ratio])
    lines = [
        f"- {task}: error over the best rival's has a geometric mean of {geometric_mean(values):.2f} "
        f"and is at worst {max(values):.2f}."
        for task, values in zip(("Regression", "Classification"), ratios.values(), strict=True)
        if values
    ]
    pairs = [(found["hbfast"], found["LightGBM"]) for found in results]
    fitting = geometric_mean(own.fit_seconds / trees.fit_seconds for own, trees in pairs)
    predicting = geometric_mean(trees.predict_microseconds / own.predict_microseconds for own, trees in pairs)
    lines.append(
        f"- A fit takes {fitting:.1f} times as long as LightGBM's, and a batch is predicted {predicting:.1f} times "
        "as fast (geometric means)."
    )
    return "\n\n".join(["\n".join(lines), table(["set", "origin", "training rows", "hbfast", *rivals, "ratio"], rows)])


def noise_free() -> str:
    rows = []
    for name, (function, n_dims) in NOISE_FREE.items():
        X, queries = np.split(np.random.default_rng(0).random((6000, n_dims)), [2000])
        y, truth = function(X), function(queries)

        def interpolation_error(kernel: str, epsilon: float = 1.0) -> float:
            return rmse(RBFInterpolator(X, y, kernel=kernel, epsilon=epsilon)(queries), truth) / truth.std()  # noqa: B023

        plain = min(map(interpolation_error, ("linear", "thin_plate_spline", "cubic", "quintic")))
        shaped = ("gaussian", "multiquadric", "inverse_multiquadric", "inverse_quadratic")
        tuned = min(interpolation_error(kernel, 2.0**power) for kernel in shaped for power in range(-3, 5))
        start = time.perf_counter()
        models = [hbfast.HyperBFRegressor(random_state=seed).fit(X, y) for seed in SEEDS]
        seconds = (time.perf_counter() - start) / len(SEEDS)
        error = np.mean([rmse(model.predict(queries), truth) for model in models]) / truth.std()
        rows.append([name, f"{error:.1e}", seconds, f"{plain:.1e}", f"{tuned:.1e}"])
    return table(["function", "hbfast", "its seconds", "SciPy, best kernel", "SciPy, best kernel and epsilon"], rows)


def small_fit() -> str:
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 4))
    clean = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]
    rows = []
    for name, y in (("noisy", clean + 0.1 * rng.normal(size=600)), ("noise-free", clean)):
        fits = (lambda n=n, y=y: hbfast.HyperBFRegressor(n_threads=n, random_state=0).fit(X, y) for n in (1, None))
        rows.append([name, *(min(timeit.repeat(fit, number=1, repeat=3)) for fit in fits)])
    return table(["600 rows x 4 columns", "seconds, one thread", "seconds, all cores"], rows)


def sets_in(folder: str) -> list[datasets.Dataset]:
    sets = [datasets.read(path) for path in sorted(Path(folder).glob("*.npz")) if path.stem not in FIELDS]
    return sets or sys.exit(f"{folder} holds no .npz sets.")


def main() -> None:
    warnings.simplefilter("ignore")  # the rivals' notes on convergence
    known = sets_in(sys.argv[1]) if sys.argv[1:] else datasets.shipped()
    publish("accuracy.md", "machine", f"Measured on {machine()}.")
    publish("accuracy.md", "small fit", small_fit())
    publish("accuracy.md", "noise-free", noise_free())
    publish("accuracy.md", "known", comparison(known, list(RIVALS)))


if __name__ == "__main__":
    main()
