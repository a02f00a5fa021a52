"""The Python side of `hbfast/__init__.pxd`."""

from pathlib import Path

from hbfast.embed import require_network
from hbfast.kernels.bases import require_built_in
from hbfast.network.model import Network


def get_include() -> str:
    """Find the folder to put on Cython's include path, so that `cimport hbfast` works.

    Returns
    -------
    str
        For `cythonize(..., include_path=[folder])`.

    Examples
    --------
    >>> import pathlib
    >>> pathlib.Path(hbfast.get_include(), "hbfast", "__init__.pxd").exists()
    True
    """
    return str(Path(__file__).parents[2])


def entry_point(network: Network) -> tuple[int, int, int, int]:
    """The fields of a `Surrogate`."""
    require_built_in(require_network(network).basis, "called from Cython")
    return *network._evaluator.engine("cython", ()).entry_point(), network.n_features, network.n_outputs
