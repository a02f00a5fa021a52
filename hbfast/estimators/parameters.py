"""What an estimator's parameters may be, and telling one value from another."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from hbfast.data.tables.encoder import ENCODER_RECORDS
from hbfast.kernels.bases import Basis
from hbfast.losses import LOSSES
from hbfast.network.records import Records
from hbfast.training.checkpoint import digest
from hbfast.training.plan import Plan


class InvalidParameter(ValueError, TypeError):
    """Both, as in scikit-learn, since a bad parameter may have the wrong value or the wrong type."""


class Allowed(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]


def one_of(names: Iterable[str]) -> Allowed:
    listed = tuple(names)
    return Allowed(", ".join(map(repr, listed)), lambda value: isinstance(value, str) and value in listed)


def instance_of(kind: Any, description: str) -> Allowed:
    return Allowed(description, lambda value: isinstance(value, kind))


AUTO = one_of(["auto"])
NONE = Allowed("None", lambda value: value is None)
BOOLEAN = instance_of(bool | np.bool_, "True or False")
COUNT = Allowed("a whole number from 1 up", lambda value: isinstance(value, Integral) and int(value) >= 1)
COUNTS = Allowed(
    "a tuple of whole numbers from 1 up, such as (28, 28)",
    lambda value: isinstance(value, tuple | list) and all(map(COUNT.accepts, value)),
)
POSITIVE = Allowed("a number above 0", lambda value: isinstance(value, Real) and 0 < float(value) < math.inf)
SHARE = Allowed("a number between 0 and 1", lambda value: isinstance(value, Real) and 0 < float(value) < 1)
NOT_NEGATIVE = Allowed("a number from 0 up", lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf)
WHOLE = Allowed(
    "a whole number from 0 to 2**32 - 1", lambda value: isinstance(value, Integral) and 0 <= int(value) < 2**32
)
ARRAY = Allowed(
    "an array", lambda value: (hasattr(value, "__len__") or hasattr(value, "__array__")) and not np.isscalar(value)
)

Constraints = Mapping[str, list[Allowed]]


def check_parameters(estimator: Any, constraints: Constraints) -> None:
    for name, choices in constraints.items():
        value = getattr(estimator, name)
        if not any(choice.accepts(value) for choice in choices):
            wanted = " or ".join(choice.description for choice in choices)
            raise InvalidParameter(
                f"The {name!r} parameter of {type(estimator).__name__} must be {wanted}, not {value!r}."
            )


def unless_auto(value: Any) -> Any:
    return None if AUTO.accepts(value) else value


def describe(value: Any) -> Any:
    """A parameter as JSON that tells it from other values."""
    if isinstance(value, Basis):
        return [[float(function(q)) for q in (0.0, 0.3, 2.0)] for function in (value.value, value.derivative)]
    if isinstance(value, Plan):
        return {field.name: describe(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return sorted([str(label), float(weight)] for label, weight in value.items())
    arrays: dict[str, np.ndarray] = {}
    encoded = Records(arrays, (*LOSSES.values(), *ENCODER_RECORDS)).encode(value, "a parameter")
    return digest(*arrays.values()) if arrays else encoded
