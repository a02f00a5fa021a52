"""Markdown tables, written between marker comments in the docs."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from hbfast.kernels import isa

DOCS = Path(__file__).parents[1] / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"

    return "\n".join("| " + " | ".join(map(cell, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def publish(page: str, name: str, text: str) -> None:
    """Print `text`, and put it between `<!-- name -->` and `<!-- end -->` in a docs page."""
    print(f"\n{name}\n{text}", flush=True)
    path = DOCS / page
    pattern = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    updated, count = pattern.subn(lambda match: f"{match[1]}{text}\n{match[2]}", path.read_text())
    if count != 1:
        sys.exit(f"{path} has no single place for the table {name!r}.")
    path.write_text(updated)


def machine() -> str:
    info = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family)\s*: (.*)$", info, re.MULTILINE))
    cpu = f"{fields['model name']} (family {fields['cpu family']})" if len(fields) == 2 else platform.machine()
    cores = len(os.sched_getaffinity(0))
    return f"{cpu}, {cores} cores, {isa.ACTIVE}; Python {platform.python_version()}, NumPy {np.__version__}"


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def rmse(predicted: np.ndarray, actual: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted.reshape(actual.shape) - actual) ** 2)))
