"""What this installation runs on."""

from hbfast.kernels import isa
from hbfast.runtime.threads import resolve_threads


def show_config() -> None:
    """Print the instruction set, back ends and threads in use.

    Examples
    --------
    >>> hbfast.show_config()  # doctest: +ELLIPSIS
    instruction set: ...
    """
    from importlib.metadata import version

    print(f"instruction set: {isa.ACTIVE} (this CPU runs {', '.join(isa.SUPPORTED)})")
    print(f"back ends:       cython, numba {version('numba')}")
    print(f"threads:         {resolve_threads(None)}")
