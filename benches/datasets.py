"""Data for the benchmarks: a folder of `.npz` sets, or those that the dependencies ship."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import datasets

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


def shipped() -> Iterator[Dataset]:
    for name in ("diabetes", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        test, train = np.split(np.random.default_rng(0).permutation(len(X)), [len(X) // 5])
        yield Dataset(name, X[train], y[train], X[test], y[test])
