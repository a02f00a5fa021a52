"""hbfast's defaults against its rivals: `python -m benches.accuracy [FOLDER]`. Writes docs/accuracy.md."""

import pickle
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
from benches.rivals import HYPERBF, RIVALS, Fit
from benches.tables import geometric_mean, machine, publish, rmse, table

SEEDS = (0, 1, 2)
FIELDS = ("terrain",)  # surfaces for benches.large, not tables


class Result(NamedTuple):
    error: float
    fit_seconds: float
    predict_microseconds: float
    kilobytes: float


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
    return Result(error, seconds, 1e6 * fastest / len(batch), len(pickle.dumps(model)) / 1e3)


def run(data: datasets.Dataset) -> dict[str, Result]:
    results = {
        name: Result(*np.mean([measure(fit, data, seed) for seed in SEEDS], axis=0)) for name, fit in HYPERBF.items()
    }
    results |= {name: result for name, fit in RIVALS.items() if (result := measure(fit, data, SEEDS[0]))}
    print(data.name, {name: f"{result.error:.4g}" for name, result in results.items()}, file=sys.stderr, flush=True)
    return results


def summary(sets: list[datasets.Dataset], results: list[dict[str, Result]]) -> str:
    rows, ratios = [], {False: [], True: []}
    for data, found in zip(sets, results, strict=True):
        best = min(RIVALS.keys() & found.keys(), key=lambda name: found[name].error)
        ratios[data.classifies].append(found["hbfast"].error / found[best].error)
        size = "{:,} x {}".format(*data.X_train.shape)
        measure_name = "error rate" if data.classifies else "RMSE"
        rows.append(
            [
                data.name,
                data.origin,
                size,
                measure_name,
                found["hbfast"].error,
                best,
                found[best].error,
                ratios[data.classifies][-1],
            ]
        )
    lines = [
        f"- {task}: error over the best rival's has a geometric mean of {geometric_mean(values):.2f} "
        f"and is at worst {max(values):.2f}."
        for task, values in zip(("Regression", "Classification"), ratios.values(), strict=True)
        if values
    ]
    ours, trees = ([found[name] for found in results] for name in ("hbfast", "LightGBM strong"))
    seconds = [sum(result.fit_seconds for result in each) for each in (ours, trees)]
    speed = geometric_mean(b.predict_microseconds / a.predict_microseconds for a, b in zip(ours, trees, strict=True))
    regressions = [found for data, found in zip(sets, results, strict=True) if not data.classifies]
    wins = sum(found["hbfast, 64 units"].error < found["plain RBF, 1,024"].error for found in regressions)
    lines += [
        f"- Fitting all sets takes {seconds[0]:.1f} s, against {seconds[1]:.1f} s for LightGBM strong "
        f"({seconds[0] / seconds[1]:.2f}x).",
        f"- Batch prediction is {speed:.0f}x as fast as LightGBM strong (geometric mean).",
        f"- 64 HyperBF units beat 1,024 plain ones on {wins} of {len(regressions)} regression sets.",
    ]
    header = ["set", "origin", "training rows", "measure", "hbfast", "best rival", "its error", "ratio"]
    return "\n\n".join([f"Measured on {machine()}.", "\n".join(lines), table(header, rows)])


def details(sets: list[datasets.Dataset], results: list[dict[str, Result]]) -> str:
    titles = ("Test error", "Fit time, seconds", "Prediction, microseconds per row", "Pickled size, kB")
    names = [*HYPERBF, *RIVALS]

    def part(field: int) -> str:
        rows = (
            [data.name, *(found[name][field] if name in found else "" for name in names)]
            for data, found in zip(sets, results, strict=True)
        )
        return f"### {titles[field]}\n\n{table(['set', *names], rows)}"

    return "\n\n".join(map(part, range(len(titles))))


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
        row = [name]
        for n_units in ("auto", 64):
            start = time.perf_counter()
            models = [hbfast.HyperBFRegressor(n_units, random_state=seed).fit(X, y) for seed in SEEDS]
            seconds = (time.perf_counter() - start) / len(SEEDS)
            error = np.mean([rmse(model.predict(queries), truth) for model in models]) / truth.std()
            row.append(f"{error:.1e} (up to {max(model.n_units_ for model in models):,} units, {seconds:.0f} s)")
        rows.append([*row, f"{plain:.1e}", f"{tuned:.1e}"])
    return table(["function", "hbfast", "`n_units=64`", "SciPy, best kernel", "SciPy, best kernel and epsilon"], rows)


def small_fit() -> str:
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 4))
    clean = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]
    rows = []
    for name, y in (("noisy", clean + 0.1 * rng.normal(size=600)), ("noise-free", clean)):
        fits = (lambda n=n, y=y: hbfast.HyperBFRegressor(n_threads=n, random_state=0).fit(X, y) for n in (1, None))
        rows.append([name, *(min(timeit.repeat(fit, number=1, repeat=3)) for fit in fits)])
    return table(["600 rows x 4 columns", "seconds, one thread", "seconds, all cores"], rows)


def main() -> None:
    warnings.simplefilter("ignore")  # the rivals' notes on convergence
    paths = sorted(Path(sys.argv[1]).glob("*.npz")) if len(sys.argv) > 1 else None
    sets = datasets.shipped() if paths is None else [datasets.read(path) for path in paths if path.stem not in FIELDS]
    if not sets:
        sys.exit(f"{sys.argv[1]} holds no .npz sets.")
    publish("accuracy.md", "small fit", small_fit())
    publish("accuracy.md", "noise-free", noise_free())
    results = [run(data) for data in sets]
    publish("accuracy.md", "summary", summary(sets, results))
    publish("accuracy.md", "details", details(sets, results))


if __name__ == "__main__":
    main()
