"""`hbfast fit` on a large CSV file with gaps, categories and dates: `python -m benches.files [GIGABYTES]`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benches.tables import publish, table

NOISE, BLOCK_ROWS = 0.1, 20_000  # small blocks, since a child starts with its parent's peak of memory


def block(rng: np.random.Generator) -> pa.Table:
    X, shops, kinds = rng.random((16, BLOCK_ROWS)).round(7), *(rng.integers(n, size=BLOCK_ROWS) for n in (3000, 5))
    y = np.sin(3 * X[0]) + X[1] * kinds + np.sin(shops) + NOISE * rng.normal(size=BLOCK_ROWS)
    numbers = {f"x{place}": pa.array(x, mask=(place == 3) & (x < 0.05)) for place, x in enumerate(X)}
    others = {
        "id": rng.integers(1 << 60, size=BLOCK_ROWS),
        "shop": np.char.add("shop ", shops.astype(str)),
        "kind": np.array(list("abcde"))[kinds],
        "when": (1_600_000_000 + rng.integers(90_000_000, size=BLOCK_ROWS)).astype("M8[s]"),
    }
    return pa.table(numbers | others | {"y": y.round(5)})


def main() -> None:
    size, rng = 1e9 * float(sys.argv[1] if sys.argv[1:] else 2), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        with csv.CSVWriter(str(path), block(rng).schema) as writer:
            while path.stat().st_size < size:
                writer.write(block(rng))
        command = [sys.executable, "-m", "hbfast", "fit", path, "--target", "y", "--json", "-o", Path(folder, "m.npz")]
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.PIPE)
        _, status, usage = os.wait4(child.pid, 0)
        if status or child.stdout is None:
            sys.exit("The fit failed.")
        seconds, report = time.perf_counter() - start, json.load(child.stdout)
    n_rows, fitting = report["training_rows"] + report["held_out_rows"], report["fit_seconds"]
    figures = {
        "file": f"{size / 1e9:g} GB, {n_rows:,} x 21",
        "seconds to read": seconds - fitting,
        "seconds to fit": fitting,
        "peak memory (MB)": usage.ru_maxrss * 1024 / 1e6,
        "held-out RMSE over the noise": report["held_out_rmse"] / NOISE,
    }
    publish("performance.md", "files", table(list(figures), [list(figures.values())]))


if __name__ == "__main__":
    main()
