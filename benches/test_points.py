"""One point at a time from each language: 64 full-metric units, d = 8, float64."""

import ctypes
import importlib
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

import hbfast
from benches.conftest import Race
from benches.problems import Case
from benches.tables import publish, table

N_POINTS = 20_000
C_LOOPS = """
#include "model.h"
void values(long n, const double *X, double *y, double *J) {
    for (long i = 0; i < n; i++) model_predict(X + 8 * i, y + i);
}
void both(long n, const double *X, double *y, double *J) {
    for (long i = 0; i < n; i++) model_predict_with_jacobian(X + 8 * i, y + i, J + 8 * i);
}
"""
CYTHON_VALUES = """

def values(network, const double[:, ::1] X, double[:, ::1] y, jacobians):
    cdef hbfast.Surrogate net = hbfast.surrogate(network)
    cdef Py_ssize_t row
    with nogil:
        for row in range(X.shape[0]):
            hbfast.predict(&net, &X[row, 0], &y[row, 0])
"""


def numba_loop(net: hbfast.Network) -> Any:
    compiled = hbfast.jit(net)

    @numba.njit
    def loop(X: np.ndarray, y: np.ndarray, J: np.ndarray, both: bool) -> None:
        for row in range(len(X)):
            if both:
                compiled.predict_with_jacobian(X[row], y[row], J[row])
            else:
                compiled.predict(X[row], y[row])

    return loop


def test_one_point(race: Race, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    case = Case("full", 8, 64)
    net, X = case.network(dtype="float64"), case.rows(dtype="float64")[0][:N_POINTS]
    y, J, points = np.empty((N_POINTS, 1)), np.empty((N_POINTS, 1, 8)), list(X[:, None])

    hbfast.export_c(net, tmp_path)
    (tmp_path / "loops.c").write_text(C_LOOPS)
    subprocess.check_call(
        ["cc", "-O3", "-march=native", "-shared", "-fPIC", "model.c", "loops.c", "-lm", "-o", "loops.so"], cwd=tmp_path
    )
    in_c = ctypes.CDLL(tmp_path / "loops.so")

    caller = Path(shutil.copy(Path(__file__).parents[1] / "examples" / "caller.pyx", tmp_path))
    caller.write_text(caller.read_text() + CYTHON_VALUES)
    modules = f"Cython.Build.cythonize('caller.pyx', include_path=[{hbfast.get_include()!r}])"
    build = f"import setuptools, Cython.Build; setuptools.setup(ext_modules={modules})"
    subprocess.check_output([sys.executable, "-c", build, "build_ext", "-i"], cwd=tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    in_cython, in_numba = importlib.import_module("caller"), numba_loop(net)

    pointers = ctypes.c_long(N_POINTS), X.ctypes, y.ctypes, J.ctypes
    routes = {
        "Numba": (partial(in_numba, X, y, J, False), partial(in_numba, X, y, J, True)),
        "Cython": (partial(in_cython.values, net, X, y, J), partial(in_cython.tabulate, net, X, y, J)),
        "exported C, `-O3 -march=native`": (partial(in_c.values, *pointers), partial(in_c.both, *pointers)),
    }
    for values, both in routes.values():
        for job, result, expected in ((values, y, net.predict(X)), (both, J, net.jacobian(X))):
            result[:] = 0
            job()
            np.testing.assert_allclose(result, expected, atol=1e-12)
    routes["Python, `Network`"] = (
        lambda: list(map(net.predict, points)),
        lambda: (list(map(net.predict, points)), list(map(net.jacobian, points))),
    )
    scipy = RBFInterpolator(net.centers, net.weights, kernel="gaussian", epsilon=0.3)
    jobs = {(name, kind): job for name, pair in routes.items() for kind, job in enumerate(pair)}
    times = race(jobs | {"scipy": lambda: list(map(scipy, points))})
    each = {name: 1e6 * seconds / N_POINTS for name, seconds in times.items()}
    rows = [[name, each[name, 0], each[name, 1], each[name, 1] / each[name, 0]] for name in routes]
    rows.append(["SciPy's `RBFInterpolator` on 64 points", each["scipy"], "", ""])
    publish("performance.md", "one point", table(["microseconds", "value", "value and Jacobian", "ratio"], rows))
