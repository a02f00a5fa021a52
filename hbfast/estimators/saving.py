"""An estimator in a model file: its network, parameters and fitted attributes (docs/file-format.md)."""

import os
from typing import Any

import numpy as np

from hbfast.kernels.layout import Basis
from hbfast.network import file
from hbfast.network.model import Network
from hbfast.training.checkpoint import digest


def load(path: str | os.PathLike[str]) -> Any:
    """What was saved at `path`: an estimator or a `Network`."""
    with file.read_model(path) as (header, arrays):
        network = Network._from_contents(header, arrays)
        if "estimator" not in header:
            return network
        saved = header["estimator"]
        parameters, fitted = (
            {name: _decode(value, arrays) for name, value in saved[part].items()} for part in ("parameters", "fitted")
        )
        estimator = _estimator_classes()[saved["class"]](**parameters)
        _check_fits(network, fitted, hasattr(estimator, "predict_proba"))
        vars(estimator).update(fitted, network_=network)
        return estimator


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    header, arrays = estimator.network_._contents()
    name, kind = next(pair for pair in _estimator_classes().items() if isinstance(estimator, pair[1]))
    parameters = {name: getattr(estimator, name) for name in kind().get_params()}
    fitted = {name: value for name, value in vars(estimator).items() if _is_fitted_attribute(name)}
    header["estimator"] = {
        "class": name,
        "parameters": {name: _encode(value, name, arrays) for name, value in parameters.items()},
        "fitted": {name: _encode(value, name, arrays) for name, value in fitted.items()},
    }
    file.write_model(path, header, arrays)


def describe(value: Any) -> Any:
    """A parameter as JSON that tells it from other values."""
    if isinstance(value, Basis):
        return [[float(function(q)) for q in (0.0, 0.3, 2.0)] for function in (value.value, value.derivative)]
    if isinstance(value, dict):
        return sorted([str(label), float(weight)] for label, weight in value.items())
    arrays: dict[str, np.ndarray] = {}
    encoded = _encode(value, "", arrays)
    return digest(*arrays.values()) if arrays else encoded


def _estimator_classes() -> dict[str, Any]:
    from hbfast.estimators.hyperbf import HyperBFClassifier, HyperBFRegressor
    from hbfast.estimators.rbf import RBFClassifier, RBFRegressor

    return {kind.__name__: kind for kind in (HyperBFClassifier, HyperBFRegressor, RBFClassifier, RBFRegressor)}


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_") and name != "network_"


def _check_fits(network: Network, fitted: dict[str, Any], classifies: bool) -> None:
    names = tuple(fitted["feature_names_in_"]) if "feature_names_in_" in fitted else None
    if classifies:
        outputs_fit = np.shape(fitted["classes_"]) == (network.n_outputs,) and isinstance(
            fitted["classes_"], np.ndarray
        )
    else:
        outputs_fit = fitted["y_ndim_"] == 2 or (fitted["y_ndim_"], network.n_outputs) == (1, 1)
    inputs_fit = (fitted["n_features_in_"], names) == (network.n_features, network.feature_names)
    if not (outputs_fit and inputs_fit and all(map(_is_fitted_attribute, fitted))):
        raise ValueError("its estimator is inconsistent with its network")


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `value`. Arrays go into `arrays`, and other containers say what they were."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # its state has moved on since the fit, and would not repeat it
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, name, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), name, arrays)}
    if isinstance(value, dict):
        return {"dict": _encode([list(item) for item in value.items()], name, arrays)}
    if not hasattr(value, "__array__"):
        raise ValueError(f"Cannot save {name}, which holds a {type(value).__name__}. Use text or numbers, or pickle.")
    array = np.asarray(value)
    if array.dtype.hasobject:
        return {"objects": _encode(array.tolist(), name, arrays)}
    key = f"estimator_{len(arrays)}"
    arrays[key] = array
    return {"array": key}


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    builders: dict[str, Any] = {
        "tuple": tuple,
        "dict": dict,
        "objects": lambda items: np.array(items, object),
        "array": arrays.__getitem__,
    }
    return builders[kind](_decode(content, arrays))
