"""A detailed field, by default settings, beside two thin-plate splines: `python -m benches.terrain`."""

import time
import timeit
from collections.abc import Callable

import numpy as np
from ferreus_rbf import RBFInterpolator as MultipoleInterpolator
from ferreus_rbf import interpolant_config
from scipy.interpolate import RBFInterpolator

from benches import datasets
from benches.tables import publish, rmse, table
from hbfast import HyperBFRegressor

Predictor = Callable[[np.ndarray], np.ndarray]


def multipole(X: np.ndarray, y: np.ndarray) -> Predictor:
    settings = interpolant_config.InterpolantSettings(interpolant_config.RBFKernelType.ThinPlateSpline)
    spline = MultipoleInterpolator(X, y[:, None], settings)
    # Its quickest way to answer many calls; the tree is built once, as part of the fit.
    spline.build_evaluator(np.concatenate([X.min(axis=0) - 1, X.max(axis=0) + 1]))
    return spline.evaluate_targets


MODELS: dict[str, Callable[[np.ndarray, np.ndarray], Predictor]] = {
    "hbfast": lambda X, y: HyperBFRegressor(random_state=0).fit(X, y).predict,
    "`ferreus_rbf`, a spline on every row": multipole,
    "SciPy's `RBFInterpolator(neighbors=30)`": lambda X, y: RBFInterpolator(X, y, neighbors=30),
}


def main() -> None:
    data = datasets.named("terrain") or datasets.shipped_terrain()
    X, y, queries = (np.ascontiguousarray(each, np.float64) for each in (data.X_train, data.y_train, data.X_test))
    rows = []
    for name, fit in MODELS.items():
        start = time.perf_counter()
        predict = fit(X, y)
        seconds = time.perf_counter() - start
        predicting = min(timeit.repeat(lambda: predict(queries), number=1, repeat=3))  # noqa: B023
        rows.append([name, rmse(predict(queries), data.y_test), seconds, 1e6 * predicting / len(queries)])
    header = ["model", "test RMSE, m", "seconds to fit", "prediction, microseconds per row"]
    publish("performance.md", "terrain", table(header, rows))


if __name__ == "__main__":
    main()
