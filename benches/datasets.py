"""Data for the benchmarks: a folder of `.npz` sets, or those that the dependencies ship."""

import gzip
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.cbook import get_sample_data
from sklearn import datasets

from benches.functions import robot_arm

FASHION = Path("/usr/share/datasets/fashion-mnist")  # from Debian's package dataset-fashion-mnist
ORIGINS = {
    "airfoil": "Brooks, Pope and Marcolini",
    "breast_cancer": "Wolberg, Street and Mangasarian",
    "california": "Pace and Barry",
    "diabetes": "Efron, Hastie, Johnstone and Tibshirani",
    "digits": "Alpaydin and Kaynak",
    "elevators": "Camacho",
    "energy": "Tsanas and Xifara",
    "flights": "US Bureau of Transportation Statistics; Wickham",
    "kin40k": "Schwaighofer, after DELVE",
    "kin8nm": "Ghahramani, DELVE",
    "letter": "Frey and Slate",
    "magic": "Bock et al.",
    "naval": "Coraddu et al.",
    "optdigits": "Alpaydin and Kaynak",
    "pol": "Weiss and Indurkhya",
    "power": "Tufekci and Kaya",
    "protein": "Rana",
    "sarcos_small": "Vijayakumar and Schaal",
    "satimage": "Srinivasan, Statlog",
}


class Dataset(NamedTuple):
    name: str
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    @property
    def classifies(self) -> bool:
        """Text labels, or a few whole numbers stored as such."""
        kind = self.y_train.dtype.kind
        return kind in "USb" or (kind in "iu" and len(np.unique(self.y_train)) <= 100)

    @property
    def origin(self) -> str:
        return ORIGINS.get(self.name, "not recorded")


def read(path: Path) -> Dataset:
    with np.load(path) as arrays:
        return Dataset(path.stem, *(arrays[name] for name in Dataset._fields[1:]))


def named(name: str) -> Dataset | None:
    """A set from the folder that HBFAST_DATA names, if that has it."""
    folder = os.environ.get("HBFAST_DATA")
    return next(map(read, Path(folder).rglob(f"{name}.npz")), None) if folder else None


def split(name: str, X: np.ndarray, y: np.ndarray) -> Dataset:
    test, train = np.split(np.random.default_rng(0).permutation(len(X)), [len(X) // 5])
    return Dataset(name, X[train], y[train], X[test], y[test])


def shipped() -> list[Dataset]:
    names = ("diabetes", "breast_cancer", "digits")
    return [split(name, *getattr(datasets, f"load_{name}")(return_X_y=True)) for name in names]


def shipped_terrain() -> Dataset:
    heights = get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(float)
    return split("terrain", np.indices(heights.shape, np.float32).reshape(2, -1).T, heights.ravel())


def generated_arm(n_rows: int = 40_000) -> Dataset:
    X = np.random.default_rng(0).random((n_rows, 8), np.float32)
    return split("a generated arm", X, robot_arm(X))


def sampled(name: str, function: Callable[[np.ndarray], np.ndarray], n_columns: int) -> Dataset:
    """100,000 rows to train on and 20,000 to test on, between -1 and 1."""
    train, test = np.split(np.random.default_rng(0).uniform(-1, 1, (120_000, n_columns)), [100_000])
    return Dataset(name, train, function(train), test, function(test))


def five_directions() -> Dataset:
    """Likewise, but of 100 normal columns, in which the target changes along five directions."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120_000, 100)).astype(np.float32)
    u = X @ rng.normal(0, 0.1, (100, 5))
    y = u[:, 1] * np.sin(2 * u[:, 0]) + 3 * np.exp(-(u[:, 2:4] ** 2).sum(axis=1)) + np.tanh(2 * u[:, 0] * u[:, 4])
    return Dataset("directions100", X[:100_000], y[:100_000], X[100_000:], y[100_000:])


def fashion() -> Dataset | None:
    """Fashion-MNIST (Xiao, Rasul and Vollgraf), if it is installed."""

    def part(prefix: str) -> tuple[np.ndarray, np.ndarray]:
        images, labels = (
            np.frombuffer(gzip.decompress((FASHION / f"{prefix}-{kind}-ubyte.gz").read_bytes()), np.uint8)
            for kind in ("images-idx3", "labels-idx1")
        )
        return images[16:].reshape(-1, 28 * 28).astype(np.float32), labels[8:]

    return Dataset("fashion", *part("train"), *part("t10k")) if FASHION.exists() else None
