"""`contract.pxd` for Python: its constants, basis codes and kernel signatures, read from the file itself."""

import re
import zlib
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".pxd")
CHECKSUM = zlib.crc32(SOURCE.read_bytes())


def _body(declaration: str) -> str:
    """The indented lines under `cdef <declaration>:`, without comments."""
    (lines,) = re.findall(rf"^cdef {declaration}:.*\n((?:(?: .*)?\n)+)", SOURCE.read_text(), re.MULTILINE)
    return re.sub("#.*", "", lines)


_CONSTANTS = {name: int(value) for name, value in re.findall(r"(\w+) = (\d+)", _body("enum"))}
TILE_ROWS = _CONSTANTS["TILE_ROWS"]
ROW_MULTIPLE = _CONSTANTS["ROW_MULTIPLE"]
VALUES_STRIDE = _CONSTANTS["VALUES_STRIDE"]
KEPT_BESIDE_PULLS = _CONSTANTS["KEPT_BESIDE_PULLS"]
MAX_SPATIAL_DIMS = _CONSTANTS["MAX_SPATIAL_DIMS"]

BASIS_CODES = {name.lower(): code for code, name in enumerate(_body("enum BasisCode").split())}
SHAPE_FIELDS = _body("struct Shape").split()[1::2]
LAYER_FIELDS = {
    name: {"index": "i8", "double": "f8"}[kind] for kind, name in re.findall(r"(\w+) (\w+)", _body("struct Layer"))
}
# Each kernel's argument types, such as "vec*" and "index", in the order of the struct.
SIGNATURES = {
    name: [argument.split()[-2] for argument in arguments.split(",")]
    for name, arguments in re.findall(r"\(\*(\w+)\)\(([^)]*)\)", _body("struct Kernels"))
}


def require_current(module: str, checksum: int) -> None:
    """A module built to another contract would read and write the wrong memory."""
    if checksum != CHECKSUM:
        raise ImportError(f"{module} was built to another {SOURCE.name} than the one installed. Reinstall hbfast.")
