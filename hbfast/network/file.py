"""Archives of arrays and JSON in one `.npz`, and the model file built on them (docs/file-format.md)."""

import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 2
Archive = tuple[dict[str, Any], dict[str, np.ndarray]]


def is_stream(path: str | os.PathLike[str], descriptor: int) -> bool:
    """Whether this is the file that is open under that number, as /dev/stdout is under 1."""
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except OSError:
        return False


def check_destination(path: str | os.PathLike[str]) -> Path:
    target, folder = Path(path).resolve(), Path(path).parent.resolve()
    if is_stream(path, 1) or is_stream(path, 2) or folder == Path("/dev/fd").resolve():
        raise OSError(f"Cannot write {path}: it is an open stream, and to replace it would lose what it holds.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` only once it is whole and on disk."""
    target = check_destination(path)
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_archive(path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    members: dict[str, Any] = {"header": np.array(json.dumps(header | {"arrays": sorted(arrays)}).encode()), **arrays}
    with replacing(path) as draft, draft.open("wb") as stream:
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
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # Checked first, since NumPy would allocate whatever the header claims.
        if math.prod(shape) * dtype.itemsize > archive.getinfo(f"{name}.npy").file_size:
            raise ValueError(f"its array {name} is truncated")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def write_model(path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    write_archive(path, {"format": "hbfast model", "version": FORMAT_VERSION} | header, arrays)


def read_model(path: str | os.PathLike[str]) -> AbstractContextManager[Archive]:
    return read_archive(path, "hbfast model", FORMAT_VERSION)
