"""The serial share of a default fit, which bounds what more cores can gain: `python -m benches.cores`."""

import os
import time

import numpy as np

from benches.functions import robot_arm
from benches.tables import publish, table
from hbfast import HyperBFRegressor

ROUNDS = {100_000: 5, 10_000_000: 2}


def serial_share(X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Seconds on two cores, and the share of the work that was done while the other core stood idle."""
    began, used = time.perf_counter(), time.process_time()
    HyperBFRegressor(n_threads=2, random_state=0).fit(X, y)
    elapsed, work = time.perf_counter() - began, time.process_time() - used
    return elapsed, (2 * elapsed - work) / work


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    rng, rows = np.random.default_rng(0), []
    for n_rows, n_rounds in ROUNDS.items():
        X = rng.random((n_rows, 8), np.float32)
        y = robot_arm(X) + rng.normal(0, 0.05, n_rows)
        seconds, share = min(serial_share(X, y) for _ in range(n_rounds))
        rows.append([f"{n_rows:,}", seconds, f"{share:.1%}", 1 / (share + (1 - share) / 16), 1 / share])
    header = ["rows", "seconds on two cores", "serial share", "most speed-up on 16 cores", "on any number"]
    publish("performance.md", "serial share", table(header, rows))


if __name__ == "__main__":
    main()
