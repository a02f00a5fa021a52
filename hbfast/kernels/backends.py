"""Choosing between the Cython and Numba kernels."""

from collections.abc import Iterable

from hbfast.kernels.bases import Basis
from hbfast.kernels.layout import Shape

BACKENDS = ("auto", "cython", "numba")
FORWARD_KERNELS = ("distances", "activate", "combine")
GRADIENT_KERNELS = (*FORWARD_KERNELS, "backward")
JACOBIAN_KERNELS = ("jacobians", "jacobians_backward")


def resolve_backend(backend: str, basis: str | Basis) -> str:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {BACKENDS}, not {backend!r}.")
    if isinstance(basis, Basis):
        if backend == "cython":
            raise ValueError("A hbfast.Basis runs in the Numba kernels only. Use backend='numba' or 'auto'.")
        return "numba"
    return "cython" if backend == "auto" else backend


def fixed(basis: str | Basis) -> str | Basis:
    """The basis as it is now, whatever happens later to the globals that it reads."""
    if isinstance(basis, str):
        return basis
    from hbfast.kernels.numba.bases import compiled_now

    return compiled_now(basis)


def replacement_kernels(shape: Shape, backend: str, names: Iterable[str]) -> dict[str, int]:
    """The addresses with which `backend` replaces the Cython kernels of these names."""
    if resolve_backend(backend, shape.basis) == "cython":
        return {}
    from hbfast.kernels.numba.kernels import compiled

    return {name: compiled(name, shape).address for name in names}
