"""A network as C source, with a header and a Fortran module."""

import math
import os
import re
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from hbfast.embed import require_network
from hbfast.kernels.bases import require_built_in
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network
from hbfast.runtime.files import replacing

# Fortran allows 63 characters, from a letter on, and the longest suffix is "_predict_with_jacobian".
IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
# With its folder on the include path, an export would hide these system headers, or else Fortran's names.
TAKEN = """
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign stdarg stdatomic
    stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn string tgmath threads time uchar wchar wctype
    aio cpio dirent dlfcn endian fcntl fmtmsg fnmatch ftw glob grp iconv langinfo libgen libintl monetary mqueue ndbm
    netdb nl_types poll pthread pwd regex sched search semaphore spawn strings syslog tar termios ulimit unistd utime
    utmpx wordexp alloca byteswap elf err error execinfo features getopt link malloc memory paths syscall ucontext
    values wait cpuid immintrin mpi omp openacc unwind
    c_bool c_double ieee_arithmetic ieee_exceptions ieee_features iso_c_binding iso_fortran_env omp_lib
"""


def export_c(network: Network, folder: str | os.PathLike[str], name: str = "model") -> list[Path]:
    """Write a network as C source, with a header and a Fortran module.

    They define `<name>_predict(x, y)`, `<name>_jacobian(x, jacobian)` and `<name>_is_inside(x)` in double
    precision, and need only C99 and libm.

    Parameters
    ----------
    network : Network
        Such as a fitted model's `network_`. Its basis must be a built-in one.
    folder : str or path-like
        It is made if need be.
    name : str, default="model"
        Of the files, and the prefix of the functions.

    Returns
    -------
    list of Path
        `<name>.h`, `<name>.c` and `<name>.f90`.

    Examples
    --------
    >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
    >>> [path.name for path in hbfast.export_c(net, "source", name="bump")]
    ['bump.h', 'bump.c', 'bump.f90']
    """
    basis = require_built_in(require_network(network).basis, "exported")
    if not isinstance(name, str) or not IDENTIFIER.fullmatch(name):
        raise ValueError(f"name must be an identifier: a letter, then up to 39 letters, digits or _. Not {name!r}.")
    if name.lower() in TAKEN.split():
        raise ValueError(f"The name {name!r} would hide a system header or Fortran module. Take '{name}_model'.")
    fields = _fields(network) | _hidden_fields(network) | {"name": name, "basis": basis.upper()}
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, name + suffix) for suffix in (".h", ".c", ".f90")]
    with ExitStack() as drafts:
        for path in paths:
            template = files("hbfast.embed").joinpath("templates", f"model{path.suffix}.in").read_text()
            stream = drafts.enter_context(replacing(path, "w"))
            stream.write(Template(template).substitute(fields))
            stream.flush()  # so that a full disk is found before any of the files is replaced
    return paths


def _fields(network: Network) -> dict[str, object]:
    metric, (n_units, n_dims) = METRICS[network.metric], network.centers.shape
    # Long enough to vectorise, and short enough that a block's scratch fits any stack.
    lanes = min(n_units, 32 if n_dims <= 64 else 4)

    def blocks(units: np.ndarray) -> str:
        padded = np.zeros((math.ceil(n_units / lanes) * lanes, units.shape[1]))
        padded[:n_units] = units
        return _initialiser(padded.reshape(-1, lanes, units.shape[1]).mT)

    factors = metric.expand(network.factors, n_units, n_dims)
    linear = np.zeros((n_dims, network.n_outputs)) if network.linear is None else network.linear
    # Only characters that cannot end a comment, continue a line or form a trigraph.
    names = [re.sub(r"[^A-Za-z0-9 _.,:=()%+/<>-]", "_", name)[:200] for name in network.feature_names or ()]
    below = "".join(f"{len(layer.factors)} hidden units, " for layer in network.hidden)
    return {
        "summary": f"{below}{n_units} {network.metric} units, {network.basis} basis",
        "notice": "\n * Its centres are the training rows, which anyone with this code can read."
        * network.centers_are_rows,
        "feature_names": "".join(f"\n *   x[{number}]: {name}" for number, name in enumerate(names)),
        "n_features": network.n_features,
        "n_outputs": network.n_outputs,
        "n_dims": n_dims,
        "n_factors": factors.shape[1],
        "n_blocks": math.ceil(n_units / lanes),
        "lanes": lanes,
        "triangular": int(metric.triangular),
        "rank": metric.rank(network.factors),
        "mixes_features": network.input_transform.ndim - 1,
        "offset": _initialiser(network.input_offset),
        "transform": _initialiser(network.input_transform.reshape(network.n_features, -1)),
        "has_ranges": int(network.input_ranges is not None),
        "ranges": _initialiser(
            np.zeros((network.n_features, 2)) if network.input_ranges is None else network.input_ranges
        ),
        "bias": _initialiser(network.bias),
        "linear": _initialiser(linear),
        "centers": blocks(network.centers),
        "factors": blocks(factors),
        "weights": blocks(network.weights),
    }


def _hidden_fields(network: Network) -> dict[str, object]:
    """Each group of units is a call with constants, which the compiler can specialise."""
    n_components = network.n_components
    calls, matrices, start, inputs, n_kept = [], [np.empty(0)], 0, 0, n_components
    for layer in network.hidden:
        n_groups, n_inputs, n_units, rank, limit = layer.shape
        if limit:
            calls.append(f"SQUEEZE{(n_groups * n_inputs, limit, inputs, n_kept)}")
            inputs, n_kept = n_kept, n_kept + n_groups * n_inputs
        z, values = n_kept, n_kept + n_groups * n_units * rank
        for group, matrix in enumerate(layer.matrix()):
            places = start, inputs + group * n_inputs, z + group * n_units * rank, values + group * n_units
            calls.append(f"UNITS{(n_inputs, n_units, rank, *places)}")
            matrices.append(matrix.ravel())
            start += matrix.size
        inputs, n_kept = values, values + n_groups * n_units
    return {
        "n_components": n_components,
        "n_hidden": len(network.hidden),
        "n_kept": n_kept,
        "upward": "".join(f"\n    {call};" for call in calls),
        "downward": "".join(f"\n        {call.replace('(', '_SLOPES(')};" for call in reversed(calls)),
        "matrices": _initialiser(np.concatenate(matrices)),
    }


def _initialiser(array: np.ndarray) -> str:
    if array.ndim > 1:
        return "{\n" + ",\n".join(map(_initialiser, array)) + "}"
    numbers = list(map(repr, array.tolist()))
    return "{" + ",\n ".join(", ".join(numbers[start : start + 4]) for start in range(0, len(numbers), 4)) + "}"
