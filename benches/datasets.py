"""Data for the benchmarks: a folder of `.npz` sets, or those that the dependencies ship."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.cbook import get_sample_data
from sklearn import datasets

from benches.functions import robot_arm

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
    """A set from the folder that HBFAST_DATA names, if it names one."""
    folder = os.environ.get("HBFAST_DATA")
    return read(Path(folder, f"{name}.npz")) if folder else None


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
