"""Compiling a kernel as a C function with the signature in `contract.pxd`, and caching it on disk."""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types

from hbfast.kernels.layout import Shape
from hbfast.kernels.numba import backward, bases, combine, distances, point
from hbfast.kernels.numba.vector import JIT_OPTIONS, Vector

# Arguments after the shape: v is a pointer to vectors, r to reals, d to doubles, i to indices; n is a count.
KERNELS = {
    "distances": (distances.distances, "vrnv"),
    "activate": (bases.activate, "vvn"),
    "combine": (combine.combine, "vinvnr"),
    "backward": (backward.backward, "vrvvrnvv"),
    "point": (point.point, "vnrddv"),
    "hessian": (point.hessian, "vvnrdv"),
}
SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[1] / "layout.py"]
SOURCE_DIGEST = hashlib.sha256(b"".join(source.read_bytes() for source in SOURCES)).hexdigest()


def compiled(name: str, shape: Shape) -> Any:
    """The `cfunc` for this kernel. Shapes that differ in nothing it depends on share it."""
    if name == "activate":
        shape = replace(shape, n_dims=1, n_outputs=1, triangular=False, rank=0)
    elif name not in ("point", "hessian"):
        shape = replace(shape, basis="gaussian")
    return _compile(name, shape)


@cache  # also keeps the machine code alive while engines point to it
def _compile(name: str, shape: Shape) -> Any:
    specialise, arguments = KERNELS[name]
    real = getattr(types, shape.dtype)
    pointees = {"v": Vector(real, shape.lanes), "r": real, "d": types.float64, "i": types.int64}
    signature = types.void(
        types.voidptr, *(types.int64 if code == "n" else types.CPointer(pointees[code]) for code in arguments)
    )
    kernel = specialise(shape)
    # Numba names cache files after the function and numbers the variants within, so two processes could
    # each claim a number for different code. One name per variant rules that out, and stale helpers too.
    variant = f"{shape}{SOURCE_DIGEST}{numba.core.registry.cpu_target.target_context.codegen().magic_tuple()}"
    kernel.__qualname__ = f"{name}_{hashlib.sha256(variant.encode()).hexdigest()[:20]}"
    if isinstance(shape.basis, str):
        try:
            return numba.cfunc(signature, cache=True, **JIT_OPTIONS)(kernel)
        except (RuntimeError, OSError):
            pass  # no writeable place for the cache
    return numba.cfunc(signature, **JIT_OPTIONS)(kernel)
