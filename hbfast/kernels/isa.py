"""The instruction set in use: the best that this CPU has, unless HBFAST_ISA names another."""

import os
from importlib import import_module
from types import ModuleType

from hbfast.kernels.cpu import instruction_sets

VECTOR_BYTES = {"baseline": 16, "avx2": 32, "avx512": 64}
SUPPORTED = instruction_sets()
ACTIVE = os.environ.get("HBFAST_ISA") or SUPPORTED[-1]

if ACTIVE not in SUPPORTED:
    raise ImportError(f"HBFAST_ISA is {ACTIVE!r}, but this CPU runs only {', '.join(SUPPORTED)}.")


def variant(package: str, source: str, isa: str, dtype: str) -> ModuleType:
    """The build of a vectorised source for one instruction set and float type."""
    module = import_module(f"{package}._{source}_{isa}_{dtype}")
    if VECTOR_BYTES[isa] != module.BUILT_WIDTH:
        raise ImportError(
            f"{module.__name__} was built with vectors of {module.BUILT_WIDTH} bytes, not {VECTOR_BYTES[isa]}. "
            "Reinstall hbfast."
        )
    return module
