"""Reading back what was saved."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from hbfast.estimators import format_1
from hbfast.estimators.hyperbf import HyperBF, HyperBFClassifier, HyperBFRegressor
from hbfast.estimators.rbf import RBFClassifier, RBFRegressor
from hbfast.estimators.regressor import Regressor
from hbfast.estimators.saving import RECORDS, is_fitted_attribute
from hbfast.network import file
from hbfast.network.model import Network
from hbfast.network.records import Records, require_known
from hbfast.training.state import State

ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind for kind in (HyperBFClassifier, HyperBFRegressor, RBFClassifier, RBFRegressor)
}
SECTIONS = ("class", "parameters", "fitted", "state")
OPTIONAL = {"encoder_": object, "error_bars_": Regressor, "max_error_": HyperBFRegressor}  # None if a file lacks them


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that this or any earlier release saved.

    Parameters
    ----------
    path : str or path-like
        A file from an estimator's or a network's `save`, or from `hbfast fit`.

    Returns
    -------
    estimator or Network
        Whichever was saved.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent or from a later release.

    Examples
    --------
    >>> hbfast.HyperBFRegressor(8, metric="diag").fit(X, y).save("model.npz")
    >>> hbfast.load("model.npz").n_units_
    8
    """
    with file.read_model(path) as (header, arrays):
        network = Network._from_contents(header, arrays)
        if "estimator" not in header:
            return network
        saved, records = header["estimator"], Records(arrays, RECORDS)
        kind = ESTIMATORS[saved["class"]]
        require_known("a part", saved, SECTIONS)
        require_known("a parameter", saved["parameters"], kind().get_params())
        parameters, fitted = (
            {name: records.decode(value) for name, value in saved[part].items()} for part in ("parameters", "fitted")
        )
        estimator = kind(**parameters)
        fitted = {name: None for name, owner in OPTIONAL.items() if isinstance(estimator, owner)} | fitted
        if isinstance(estimator, HyperBF):
            fitted.setdefault("validation_curve_", np.zeros((0, 2)))
        _check_fits(network, fitted, hasattr(estimator, "predict_proba"))
        vars(estimator).update(fitted, network_=network)
        if header["version"] == 1:
            format_1.complete(estimator)
        else:
            estimator._state = records.decode(saved["state"])
        # Plans of release 0.2.0 lack the names.
        estimator.plan_ = replace(estimator.plan_, feature_names=estimator._feature_names() or ())
        if "centers_are_rows" not in header["network"]:  # their networks lack this
            header["network"]["centers_are_rows"] = estimator.plan_.centers_are_rows
            estimator.network_ = Network._from_contents(header, arrays)
        try:
            _try_out(estimator)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"its parts do not work together ({error})") from error
        return estimator


def _check_fits(network: Network, fitted: dict[str, Any], classifies: bool) -> None:
    names = tuple(fitted["feature_names_in_"]) if "feature_names_in_" in fitted else None
    if classifies:
        outputs_fit = isinstance(fitted["classes_"], np.ndarray) and fitted["classes_"].shape == (network.n_outputs,)
    else:
        outputs_fit = fitted["y_ndim_"] == 2 or (fitted["y_ndim_"], network.n_outputs) == (1, 1)
    if encoder := fitted["encoder_"]:
        inputs_fit = (fitted["n_features_in_"], network.n_features) == (encoder.n_columns, len(encoder.input_names))
    else:
        inputs_fit = (fitted["n_features_in_"], names) == (network.n_features, network.feature_names)
    if not (outputs_fit and inputs_fit and all(map(is_fitted_attribute, fitted))):
        raise ValueError("its estimator is inconsistent with its network")


def _try_out(estimator: Any) -> None:
    """Use every part once, so that an edited one fails here and not in the middle of the user's work."""
    encoder, network, loss = estimator._table_encoder(), estimator.network_, estimator.plan_.loss
    texts = [text for column in encoder.columns for text in (column.name, *column.levels)]
    if not all(isinstance(text, str) for text in [*texts, *getattr(estimator, "target_names_", ())]):
        raise TypeError("a name is not text")
    if not isinstance(estimator._state, State | None) or estimator.n_units_ != network.n_units:
        raise TypeError("the training state or the number of units is another model's")
    if hasattr(estimator, "feature_importances_"):
        estimator.feature_importances_.reshape(estimator.n_features_in_)
    rows = np.zeros((2, len(encoder.columns)))
    encoder.surprises(rows[0] + 1)
    with np.errstate(all="ignore"):
        loss.link(network.predict(inputs := encoder(rows), n_threads=1))
        if (bars := getattr(estimator, "error_bars_", None)) is not None:
            if len(bars.sizes) != network.n_outputs:
                raise ValueError("the error bars are for other outputs")
            bars.with_intervals(inputs, network, loss, 1, 0.9)
