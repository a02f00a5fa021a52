"""The rows that Adam needs to reach one error, by the size of its batches: `python -m benches.batches`."""

import time
from dataclasses import replace

import numpy as np

from benches import datasets
from benches.tables import publish, rmse, table
from hbfast import HyperBFRegressor

BATCHES = (256, 1024, 4096, 16384, 32768)
N_UNITS, REFERENCE_ROWS = 128, 1 << 21


def main() -> None:
    data = datasets.generated_arm(1_250_000)
    plan = HyperBFRegressor(N_UNITS, metric="full", effort=0.01).fit(data.X_train, data.y_train).plan_

    def fit(batch_size: int, n_rows: int) -> tuple[float, float]:
        steps = replace(plan, batch_size=batch_size, n_steps=n_rows // batch_size, n_passes=0)
        start = time.perf_counter()
        model = HyperBFRegressor(plan=steps, random_state=0).fit(data.X_train, data.y_train)
        seconds = time.perf_counter() - start
        return rmse(model.predict(data.X_test), data.y_test), seconds

    wanted, rows = fit(1024, REFERENCE_ROWS)[0], []
    for batch_size in BATCHES:
        runs = [(n_rows := 250 * max(batch_size, 2048), *fit(batch_size, n_rows))]
        while runs[-1][1] > wanted:
            runs.append((n_rows := 2 * runs[-1][0], *fit(batch_size, n_rows)))
        # Between the last two runs, on logarithmic scales.
        counts, errors, times = np.log(runs[:-3:-1]).T
        n_needed, seconds = (float(np.exp(np.interp(np.log(wanted), errors, each))) for each in (counts, times))
        rows.append([f"{batch_size:,}", n_needed / 1e6, n_needed / batch_size, seconds])
    heading = f"To a test RMSE of {wanted:.3g}."
    publish("performance.md", "batches", f"{heading}\n\n{table(['batch', 'million rows', 'steps', 'seconds'], rows)}")


if __name__ == "__main__":
    main()
