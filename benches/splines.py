"""Thin-plate interpolation beside SciPy's, and classic plain RBF by size: `python -m benches.splines`."""

import timeit
from collections.abc import Callable, Mapping

import numpy as np
from scipy.interpolate import RBFInterpolator

from benches import datasets
from benches.tables import publish, rmse, table
from hbfast import RBFRegressor
from hbfast.inspection.comparison import CLASSIC

N_POINTS, N_QUERIES, N_ROUNDS = 5000, 20_000, 3


def in_turns(jobs: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    rounds = [[timeit.timeit(job, number=1) for job in jobs.values()] for _ in range(N_ROUNDS)]
    return dict(zip(jobs, np.min(rounds, axis=0).tolist(), strict=True))


def interpolation() -> str:
    X, queries = np.split(np.random.default_rng(0).uniform(-1, 1, (N_POINTS + N_QUERIES, 3)), [N_POINTS])
    y, truth = (np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1]) + np.abs(x[:, 2]) ** 3 for x in (X, queries))

    def ours(**options: object) -> Callable[[], Callable[[np.ndarray], np.ndarray]]:
        return lambda: RBFRegressor(centers="all", random_state=0, **options).fit(X, y).predict

    fits = {
        "SciPy's `RBFInterpolator`": lambda: RBFInterpolator(X, y),
        '`basis="thin_plate", scale=False`': ours(basis="thin_plate", scale=False),
        "the same on one thread": ours(basis="thin_plate", scale=False, n_threads=1),
        '`basis="auto"`': ours(),
        'kriging, `metric="diag"`': ours(metric="diag"),
    }
    models = {name: fit() for name, fit in fits.items()}
    fitting = in_turns(fits)
    evaluating = in_turns({name: lambda predict=predict: predict(queries) for name, predict in models.items()})
    peer, spline, *_ = models
    np.testing.assert_allclose(models[spline](queries), models[peer](queries), rtol=0, atol=1e-8)
    rows = []
    for name, predict in models.items():
        speed = 1e6 * evaluating[name] / N_QUERIES, evaluating[peer] / evaluating[name]
        rows.append([name, rmse(predict(queries), truth), fitting[name], *speed])
    return table(["model", "RMSE", "seconds to fit", "microseconds per point", "x SciPy's rate"], rows)


def placed_units() -> str:
    data = datasets.named("terrain") or datasets.shipped_terrain()
    models = {
        (n_units, n_threads): RBFRegressor(n_units, n_threads=n_threads, random_state=0, **CLASSIC)
        for n_units in (256, 1024, 2048)
        for n_threads in (1, None)
    }
    seconds = {
        key: timeit.timeit(lambda model=model: model.fit(data.X_train, data.y_train), number=1)
        for key, model in models.items()
    }
    rows = (
        [f"{n_units:,}", rmse(model.predict(data.X_test), data.y_test), seconds[n_units, 1], seconds[n_units, None]]
        for (n_units, n_threads), model in models.items()
        if n_threads is None
    )
    return table(["Gaussian units", "test RMSE, m", "seconds, one thread", "seconds, all cores"], rows)


def main() -> None:
    publish("performance.md", "splines", interpolation())
    publish("performance.md", "plain units", placed_units())


if __name__ == "__main__":
    main()
