"""Python values as JSON beside a set of arrays, without pickle (docs/file-format.md).

A *record* is a dataclass or named tuple, stored by its class's name and its fields' names. A field that a file
lacks takes its default, so a record can grow without a new format version.
"""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import numpy as np


def field_names(kind: type) -> list[str] | None:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields) if hasattr(kind, "_fields") else None


class Records:
    """Encodes into `arrays` and decodes from them. Only records of these `kinds` are written or built."""

    def __init__(self, arrays: dict[str, np.ndarray], kinds: Iterable[type] = ()) -> None:
        self._arrays, self._kinds = arrays, {kind.__name__: kind for kind in kinds}

    def encode(self, value: Any, name: str) -> Any:
        """`name` is for the error message."""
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
        if type(value) in self._kinds.values():
            fields = {field: self.encode(getattr(value, field), name) for field in field_names(type(value)) or ()}
            return {"record": [type(value).__name__, fields]}
        if isinstance(value, list):
            return [self.encode(item, name) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value), name)}
        if isinstance(value, dict):
            return {"dict": self.encode([list(item) for item in value.items()], name)}
        if not hasattr(value, "__array__"):
            kind = type(value).__name__
            raise ValueError(f"Cannot save {name}, which holds a {kind}. Use text or numbers, or pickle.")
        array = np.asarray(value)
        if array.dtype.hasobject:
            return {"objects": self.encode(array.tolist(), name)}
        key = f"estimator_{len(self._arrays)}"
        self._arrays[key] = array
        return {"array": key}

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((container, content),) = value.items()
        if container == "record":
            return self._record(*content)
        builders: dict[str, Any] = {
            "tuple": tuple,
            "dict": dict,
            "objects": lambda items: np.array(items, object),
            "array": self._arrays.__getitem__,
        }
        return builders[container](self.decode(content))

    def _record(self, name: str, fields: dict[str, Any]) -> Any:
        require_known("a record", [name], self._kinds)
        require_known(f"a field of {name}", fields, field_names(self._kinds[name]) or ())
        return self._kinds[name](**{field: self.decode(value) for field, value in fields.items()})


def require_known(what: str, names: Iterable[str], known: Iterable[str]) -> None:
    """To pass over something that a later release wrote could change what the model means."""
    if strangers := sorted(set(names) - set(known)):
        raise ValueError(f"it has {what}, {strangers[0]!r}, that this release does not know, so upgrade hbfast")
