"""Compiling a kernel as a C function with the signature in `contract.pxd`, and caching it on disk."""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types

from hbfast.kernels import contract
from hbfast.kernels.layout import Shape
from hbfast.kernels.numba import backward, bases, combine, distances, jacobians, point
from hbfast.kernels.numba.vector import JIT_OPTIONS, Vector

KERNELS = {
    kernel.__name__: kernel
    for kernel in (
        *(distances.distances, bases.activate, combine.combine, backward.backward),
        *(point.point, point.hessian, jacobians.jacobians, jacobians.jacobians_backward),
    )
}
SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), contract.SOURCE, contract.SOURCE.with_name("layout.py")]
SOURCE_DIGEST = hashlib.sha256(b"".join(source.read_bytes() for source in SOURCES)).hexdigest()


def compiled(name: str, shape: Shape) -> Any:
    """The `cfunc` for this kernel. Shapes that differ in nothing it depends on share it."""
    if name == "activate":
        shape = replace(shape, n_dims=1, n_outputs=1, triangular=False, rank=0)
    elif name not in ("point", "hessian", "jacobians"):
        shape = replace(shape, basis="gaussian")
    return _compile(name, shape)


@cache  # also keeps the machine code alive while engines point to it
def _compile(name: str, shape: Shape) -> Any:
    real = getattr(types, shape.dtype)
    named = {"vec": Vector(real, shape.lanes), "real": real, "double": types.float64, "index": types.int64}
    named["Shape"] = types.uint8  # never read: the kernel is specialised to it
    signature = types.void(
        *(types.CPointer(named[each[:-1]]) if each[-1] == "*" else named[each] for each in contract.SIGNATURES[name])
    )
    kernel = KERNELS[name](shape)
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
