"""An estimator in a model file: its network, parameters, fitted attributes and state (docs/file-format.md)."""

import os
from collections.abc import Iterable
from typing import Any

from hbfast.data.tables.encoder import ENCODER_RECORDS
from hbfast.losses import LOSSES
from hbfast.network import file
from hbfast.network.records import Records
from hbfast.training.plan import HyperBFPlan, Part, RBFPlan
from hbfast.training.state import STATE_RECORDS
from hbfast.uncertainty.bars import ERROR_BAR_RECORDS

# All the classes that a file may name.
RECORDS = (HyperBFPlan, RBFPlan, Part, *LOSSES.values(), *STATE_RECORDS, *ENCODER_RECORDS, *ERROR_BAR_RECORDS)


def save(estimator: Any, kind: str, parameter_names: Iterable[str], path: str | os.PathLike[str]) -> None:
    header, arrays = estimator.network_._contents()
    records = Records(arrays, RECORDS)
    fitted = {name: value for name, value in vars(estimator).items() if is_fitted_attribute(name)}
    header["estimator"] = {
        "class": kind,
        "parameters": {
            name: records.encode(getattr(estimator, name), name) for name in parameter_names if name != "callback"
        },
        "fitted": {name: records.encode(value, name) for name, value in fitted.items()},
        "state": records.encode(estimator._state, "the training state"),
    }
    file.write_model(path, header, arrays)


def is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_") and name != "network_"
