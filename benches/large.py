"""Many rows, many units and two ranks: `python -m benches.large`. Needs 17 GB of disk and 10 GB of memory."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benches import datasets
from benches.functions import robot_arm
from benches.problems import Case
from benches.tables import machine, publish, rmse, table
from hbfast import HyperBFRegressor

SIZES = (10**6, 10**7, 10**8)


def timed(job: Callable[[], object], repeat: int = 3) -> float:
    return min(timeit.repeat(job, number=1, repeat=repeat))


def evict(path: Path) -> None:
    """Drop a file from the page cache, so that it really is read from the disk."""
    with path.open("rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def fit_in_this_process(folder: str, n_rows: str, where: str) -> None:
    """Print the seconds for a fit of two passes, its peak anonymous memory and its error."""
    peak = 0

    def watch_memory() -> None:
        nonlocal peak
        while True:
            peak = max(peak, int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]))
            time.sleep(0.02)

    threading.Thread(target=watch_memory, daemon=True).start()
    X, y = (np.load(Path(folder, name), mmap_mode="r")[: int(n_rows)] for name in ("X.npy", "y.npy"))
    if where == "memory":
        X, y = np.array(X), np.array(y)
    model = HyperBFRegressor(64, metric="full", max_iter=2, backend="cython", random_state=0)
    seconds = timed(lambda: model.fit(X, y), 1)
    queries = np.random.default_rng(1).random((10_000, X.shape[1]))
    print(json.dumps([seconds, peak / 1024, rmse(model.predict(queries), robot_arm(queries))]))


def write_rows(folder: Path, n_rows: int, n_columns: int) -> None:
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (n_rows, n_columns))
    y = np.lib.format.open_memmap(folder / "y.npy", "w+", np.float32, (n_rows,))
    for part, rows in enumerate(slice(start, start + 10**6) for start in range(0, n_rows, 10**6)):
        X[rows] = np.random.default_rng([0, part]).random((10**6, n_columns), np.float32)
        y[rows] = robot_arm(X[rows])


def fit_cold(folder: Path, n_rows: int, where: str) -> list[float]:
    for name in ("X.npy", "y.npy"):
        evict(folder / name)
    return json.loads(subprocess.check_output([sys.executable, "-m", __spec__.name, str(folder), str(n_rows), where]))


def a_billion_rows(folder: Path) -> str:
    write_rows(folder, 10**9, 3)
    seconds, megabytes, error = fit_cold(folder, 10**9, "disk")
    return (
        f"A billion rows of three joints (16 GB) take {seconds / 2:.0f} s per pass in {megabytes:.0f} MB, "
        f"to a test RMSE of {error:.2g}."
    )


def many_rows(folder: Path) -> str:
    write_rows(folder, SIZES[-1], 8)
    rows = []
    for n_rows in SIZES:
        (seconds, megabytes, error), (in_memory, *_) = (
            min(fit_cold(folder, n_rows, where) for _ in range(2)) for where in ("disk", "memory")
        )
        rows.append(
            [f"{n_rows:,}", seconds / 2, 2e-6 * n_rows / seconds, f"{in_memory / seconds:.0%}", megabytes, error]
        )
    return table(
        ["rows", "seconds per pass", "million rows/s", "of the in-memory rate", "anonymous MB", "test RMSE"], rows
    )


def beyond_32_bits(folder: Path) -> str:
    net, n_rows = Case("full", 8, 16).network(), 2**28 + 1000
    X = np.memmap(folder / "sparse", np.float32, "w+", shape=(n_rows, 8))
    X[-500:] = last = np.random.default_rng(0).normal(size=(500, 8)).astype(np.float32)
    outputs = net.predict(X, out=np.memmap(folder / "outputs", np.float32, "w+", shape=(n_rows, 1)))
    loss = net.loss_and_gradient(X, np.broadcast_to(np.float32(0), (n_rows, 1)))[0]
    expected = np.sum(net.predict(last) ** 2) + (n_rows - 500) * net.predict(np.zeros((2, 8)))[0, 0] ** 2
    np.testing.assert_allclose(outputs[-500:], net.predict(last), rtol=1e-6)
    np.testing.assert_allclose(loss, expected, rtol=1e-5)
    return f"On an array of {X.size:,} elements, the last rows' predictions and the loss over all rows are right."


def mapped_against_memory(folder: Path) -> str:
    data = datasets.named("flights") or datasets.generated_arm()
    np.save(folder / "features.npy", data.X_train), np.save(folder / "target.npy", data.y_train)
    mapped = [np.load(folder / name, mmap_mode="r") for name in ("features.npy", "target.npy")]
    rows = [
        [where, rmse(HyperBFRegressor(random_state=0).fit(*arrays).predict(data.X_test), data.y_test)]
        for where, arrays in (("in memory", (data.X_train, data.y_train)), ("memory map", mapped))
    ]
    return table([f"{data.name}, default settings", "test RMSE"], [[where, f"{error:.4f}"] for where, error in rows])


def many_units() -> str:
    data, arm = (
        datasets.named("terrain") or datasets.shipped_terrain(),
        datasets.named("kin40k") or datasets.generated_arm(),
    )
    yardstick = timed(lambda: HyperBFRegressor(64, metric="full", random_state=0).fit(arm.X_train, arm.y_train))
    queries = np.random.default_rng(0).uniform(data.X_test.min(axis=0), data.X_test.max(axis=0), (200_000, 2))

    def row(n_units: int, skipping: str) -> list[Any]:
        os.environ["HBFAST_SKIP"] = skipping
        model = HyperBFRegressor(n_units, random_state=0)
        seconds = timed(lambda: model.fit(data.X_train, data.y_train), 2)
        predicting = 1e9 * timed(lambda: model.predict(queries), 5) / len(queries)
        del os.environ["HBFAST_SKIP"]
        return [
            f"{n_units:,}",
            skipping,
            rmse(model.predict(data.X_test), data.y_test),
            seconds,
            seconds / yardstick,
            predicting,
        ]

    header = [
        "units",
        "skipping",
        "test RMSE, m",
        "seconds to fit",
        f"x the 64-unit {arm.name} fit",
        "prediction, ns per row",
    ]
    return table(header, [row(1024, "on"), row(4096, "on"), row(4096, "off"), row(16384, "on")])


def two_ranks() -> str:
    def on(n_ranks: int) -> dict[str, Any]:
        launcher = [str(Path(sys.executable).with_name("mpiexec")), "-hosts", "127.0.0.1", "-n", str(n_ranks)]
        command = [*launcher, sys.executable, "-m", "mpi4py", "-m", "benches.ranks"]
        return json.loads(subprocess.check_output(command, env=os.environ | {"HYDRA_IFACE": "lo"}))

    one, two = on(1), on(2)
    allowed, gain = 2 * one["peak"] / two["peak"], one["fit"] / two["fit"]
    difference = np.abs(np.subtract(one["gradient"], two["gradient"])).max() / np.abs(one["gradient"]).max()
    return table(
        [
            "a million rows",
            "seconds to fit",
            "speed-up",
            "share of the FMA loop's",
            "test RMSE",
            "gradient's relative difference",
        ],
        [
            ["one process", one["fit"], "", "", one["error"], ""],
            ["two ranks", two["fit"], gain, f"{gain / allowed:.0%}", two["error"], f"{difference:.0e}"],
        ],
    )


def main() -> None:
    publish("performance.md", "machine", f"Measured on {machine()}.")
    publish("performance.md", "many units", many_units())
    publish("performance.md", "two ranks", two_ranks())
    for name, measure in (
        ("mapped", mapped_against_memory),
        ("beyond 32 bits", beyond_32_bits),
        ("many rows", many_rows),
        ("a billion rows", a_billion_rows),
    ):
        with tempfile.TemporaryDirectory() as folder:
            publish("performance.md", name, measure(Path(folder)))


if __name__ == "__main__":
    fit_in_this_process(*sys.argv[1:]) if sys.argv[1:] else main()
