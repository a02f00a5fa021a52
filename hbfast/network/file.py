"""Archives of arrays and JSON in one `.npz`, and the model file built on them (docs/file-format.md)."""

import io
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from hbfast.runtime.files import replacing

FORMAT_VERSION = 2
Archive = tuple[dict[str, Any], dict[str, np.ndarray]]


def write_archive(path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    members: dict[str, Any] = {"header": np.array(json.dumps(header | {"arrays": sorted(arrays)}).encode()), **arrays}
    with replacing(path) as stream:
        np.savez(stream, allow_pickle=False, **members)


@contextmanager
def read_archive(path: str | os.PathLike[str], kind: str, version: int) -> Iterator[Archive]:
    """Yield the header and arrays. A fault in reading them, or in the caller's use of them, names the file."""
    with open(path, "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                header = json.loads(_read_array(archive, "header").item())
                if header["format"] != kind:
                    raise ValueError(f"it is a {header['format']}")
                if not isinstance(header["version"], int) or header["version"] < 1:
                    raise ValueError(f"its format version is {header['version']!r}")
                if header["version"] > version:
                    raise ValueError(
                        f"it has format version {header['version']}, newer than this release's {version}, "
                        "so upgrade hbfast"
                    )
                arrays = {name: _read_array(archive, name) for name in header["arrays"]}
            yield header, arrays
        except MemoryError:
            raise
        except Exception as error:
            reasons = {
                KeyError: f"a part is missing ({error})",
                zipfile.BadZipFile: f"it is truncated or corrupt ({error})",
            }
            reason = reasons.get(type(error), str(error)).rstrip(".")
            raise ValueError(f"Cannot read {path} as an {kind}: {reason}.") from error


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    # Read to its end, which is where the checksum is tested, before anything in it is believed.
    content = archive.read(f"{name}.npy")
    member = io.BytesIO(content)
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    # NumPy would allocate whatever the header claims.
    if member.tell() + math.prod(shape) * dtype.itemsize != len(content) and not dtype.hasobject:
        raise ValueError(f"its array {name} does not have the size that it claims")
    member.seek(0)
    return np.lib.format.read_array(member, allow_pickle=False)


def write_model(path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    write_archive(path, {"format": "hbfast model", "version": FORMAT_VERSION} | header, arrays)


def read_model(path: str | os.PathLike[str]) -> AbstractContextManager[Archive]:
    return read_archive(path, "hbfast model", FORMAT_VERSION)
