"""What this installation runs on."""

from hbfast.kernels import driver, isa
from hbfast.kernels.threads import resolve_threads


def show_config() -> None:
    """Print the instruction set, back ends and threads in use."""
    from importlib.metadata import version

    threading = "OpenMP" if driver.has_openmp else "built without OpenMP, so always one"
    print(f"instruction set: {isa.ACTIVE} (this CPU runs {', '.join(isa.SUPPORTED)})")
    print(f"back ends:       cython, numba {version('numba')}")
    print(f"threads:         {resolve_threads(None)} ({threading})")
