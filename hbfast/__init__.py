"""Hyper basis function networks: RBF networks whose units each learn a centre and a metric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hbfast.config import show_config
from hbfast.embed.cython import get_include
from hbfast.kernels.bases import Basis
from hbfast.network.model import Network
from hbfast.version import __version__

if TYPE_CHECKING:
    from hbfast.embed.export import export_c
    from hbfast.embed.jit import jit
    from hbfast.estimators.hyperbf import HyperBFClassifier, HyperBFRegressor
    from hbfast.estimators.loading import load
    from hbfast.estimators.rbf import RBFClassifier, RBFRegressor
    from hbfast.inspection.comparison import compare

__all__ = [
    "Basis",
    "HyperBFClassifier",
    "HyperBFRegressor",
    "Network",
    "RBFClassifier",
    "RBFRegressor",
    "__version__",
    "compare",
    "export_c",
    "get_include",
    "jit",
    "load",
    "show_config",
]

# Imported on first use, so that evaluating a network needs neither scikit-learn, SciPy nor Numba.
_LAZY = {
    "HyperBFClassifier": "estimators.hyperbf",
    "HyperBFRegressor": "estimators.hyperbf",
    "RBFClassifier": "estimators.rbf",
    "RBFRegressor": "estimators.rbf",
    "compare": "inspection.comparison",
    "export_c": "embed.export",
    "jit": "embed.jit",
    "load": "estimators.loading",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("hbfast.plot")
    if name not in _LAZY:
        raise AttributeError(f"module 'hbfast' has no attribute {name!r}")
    return getattr(import_module(f"hbfast.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
