"""Every way of calling a network from other code, against `Network` and the NumPy oracle."""

import ctypes
import gc
import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import oracle
import pytest
from oracle import assert_close

import hbfast

EXAMPLES = Path(__file__).parents[2] / "examples"
STRICT = ["-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]
ALL = [(metric, basis) for metric in oracle.METRICS for basis in oracle.BASES]
LAYERED = [("hidden", "gaussian"), ("grouped", "multiquadric"), ("projected", "matern52")]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def network_and_points(metric, basis):
    """Inputs around a Unix time: ordinary rows, one at a centre and one far from all."""
    number = (ALL + LAYERED).index((metric, basis))
    rng = np.random.default_rng(number)
    options = {"basis": basis, "linear": number % 3 > 0, "transform": "matrix" if number % 5 % 2 else "diagonal"}
    if (metric, basis) in ALL:
        net = oracle.random_network(rng, [3, 70][number % 2], 5, 2, metric, **options)
    else:
        below = {"grouped": {"n_groups": 3, "limit": 0.7}, "projected": {"transform": "matrix"}}.get(metric, {})
        net = oracle.with_hidden(rng, oracle.random_network(rng, 11, 6, 2, "lowrank", **options), 7, [21], **below)
    X = 1.7e9 + rng.normal(size=(6, net.n_features))
    X[1] = 1e15
    net = oracle.rebuilt(net, input_offset=net.input_offset + 1.7e9)
    return oracle.rebuilt(net, centers=np.vstack([net.transform(X[:1]), net.centers[1:]])), X


def check(net, X, values, jacobians):
    for row, x in enumerate(X[:, None]):
        assert_close(values[row], net.predict(X)[row], 1e-12)
        assert_close(values[row], oracle.predict(net, x)[0], 1e-12)
        assert_close(jacobians[row], oracle.jacobian(net, x)[0], 1e-9)
    steps = 2.0**-14 * np.eye(X.shape[1])
    assert_close(jacobians[2], (net.predict(X[2] + steps) - net.predict(X[2] - steps)).T * 2.0**13, 1e-6)


def empty_results(net, X):
    return np.empty((len(X), net.n_outputs)), np.empty((len(X), net.n_outputs, net.n_features))


@pytest.mark.parametrize(("metric", "basis"), ALL + LAYERED)
def test_python_one_point_at_a_time(metric, basis):
    net, X = network_and_points(metric, basis)
    check(net, X, [net.predict(x)[0] for x in X[:, None]], [net.jacobian(x)[0] for x in X[:, None]])


def test_one_point_starts_no_threads(python):
    code = """
import os, numpy as np, hbfast
net = hbfast.Network(np.zeros((20000, 40)), 1.0, np.ones(20000), metric="global")
before = os.listdir("/proc/self/task")
for call in net.predict, net.jacobian, net.hessian, net.activations:
    call(np.ones((1, 40)), n_threads=4)
print(os.listdir("/proc/self/task") == before)
"""
    assert python(code) == "True"


@pytest.mark.parametrize(("metric", "basis"), [*ALL[::13], ("full", "multiquadric"), LAYERED[1]])
def test_numba(metric, basis):
    net, X = network_and_points(metric, basis)
    compiled, (values, jacobians) = hbfast.jit(net), empty_results(net, X)
    for row, x in enumerate(X):
        compiled.predict(x, values[row])
        compiled.jacobian(x, jacobians[row])
    check(net, X, values, jacobians)
    with pytest.raises(ValueError, match="x must have shape"):
        compiled.predict(X[0, 1:], values[0])
    with pytest.raises(ValueError, match="Jacobian must have shape"):
        compiled.jacobian(X[0], jacobians[0, :1])
    compiled.predict(X[0] * np.nan, values[0])
    assert np.isnan(values[0]).all()


def test_numba_functions_outlive_their_network():
    net, X = network_and_points("diag", "gaussian")
    expected, predict = net.predict(X), hbfast.jit(oracle.rebuilt(net)).predict
    caller = numba.njit("void(float64[:], float64[:])")(lambda x, out: predict(x, out))
    predict = None
    gc.collect()
    litter = [np.full(size, np.nan) for size in range(1, 3000, 7)]
    caller(np.asfortranarray(X)[2], litter[1][:2])
    assert_close(litter[1][:2], expected[2], 1e-12)


def test_numba_functions_run_in_prange_and_allocate_nothing(python):
    code = """
import numba, numpy as np, hbfast
from numba.core.runtime import rtsys
rng = np.random.default_rng(0)
net = hbfast.Network(rng.normal(size=(20, 3)), 0.5, rng.normal(size=(20, 2)), metric="global")
compiled = hbfast.jit(net)
@numba.njit(parallel=True)
def tabulate(X, values, jacobians):
    for row in numba.prange(len(X)):
        compiled.predict(X[row], values[row])
        compiled.jacobian(X[row], jacobians[row])
X, values, jacobians = rng.normal(size=(5000, 3)), np.empty((5000, 2)), np.empty((5000, 2, 3))
tabulate(X, values, jacobians)
n_allocations = rtsys.get_allocation_stats().alloc
print(np.allclose(values, net.predict(X)), np.allclose(jacobians, net.jacobian(X)), n_allocations < 50)
"""
    assert python(code, NUMBA_NRT_STATS="1") == "True True True"


def test_a_wrong_shape_inside_prange_leaves_no_output_unwritten(python):
    code = """
import numba, numpy as np, hbfast
compiled = hbfast.jit(hbfast.Network([[0.0, 0.0]], 1.0, [[2.0]], metric="global"))
def tabulate(X, widths, values):
    for row in numba.prange(len(X)):
        compiled.predict(X[row, : widths[row]], values[row])
X, widths, values = np.zeros((100, 2)), np.tile([1, 2], 50), np.zeros((100, 1))
numba.njit(parallel=True)(tabulate)(X, widths, values)
print(np.isnan(values[::2]).all(), (values[1::2] == 2).all())
try:
    numba.njit(tabulate)(X, widths, values)
except ValueError as error:
    print(error)
"""
    assert python(code) == "True True\nx must have shape (2,)."


def test_cython(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "caller.pyx", tmp_path)
    monkeypatch.setenv("CFLAGS", "-O0")
    build = f"ext_modules=Cython.Build.cythonize('caller.pyx', include_path=[{hbfast.get_include()!r}])"
    run(
        sys.executable,
        "-Ic",
        f"import setuptools, Cython.Build; setuptools.setup({build})",
        "build_ext",
        "-i",
        cwd=tmp_path,
    )
    monkeypatch.syspath_prepend(tmp_path)
    tabulate = importlib.import_module("caller").tabulate
    for net, X in (network_and_points(*pair) for pair in ALL + LAYERED):
        results = empty_results(net, X)
        tabulate(net, X, *results)
        check(net, X, *results)
    with pytest.raises(TypeError, match="network_"):
        tabulate("model", X, *results)


def test_exported_models_compile_cleanly_into_one_library(tmp_path):
    cases = {f"{metric}_{basis}": network_and_points(metric, basis) for metric, basis in ALL[::2] + LAYERED}
    for name, (net, _) in cases.items():
        hbfast.export_c(net, tmp_path, name)
    run(
        "cc",
        "-std=c99",
        *STRICT,
        "-shared",
        "-fPIC",
        *(f"{name}.c" for name in cases),
        "-lm",
        "-o",
        "all.so",
        cwd=tmp_path,
    )
    library = ctypes.CDLL(tmp_path / "all.so")
    for name, (net, X) in cases.items():
        values, jacobians = empty_results(net, X)
        for row, x in enumerate(X):
            library[f"{name}_predict"](x.ctypes, values[row].ctypes)
            library[f"{name}_jacobian"](x.ctypes, jacobians[row].ctypes)
        check(net, X, values, jacobians)
        values, jacobians = empty_results(net, X)
        for row, x in enumerate(X):
            library[f"{name}_predict_with_jacobian"](x.ctypes, values[row].ctypes, jacobians[row].ctypes)
        check(net, X, values, jacobians)


@pytest.mark.parametrize(
    ("compiler", "arguments"),
    [
        ("cc", ["-std=c99", "-I.", EXAMPLES / "main.c"]),
        ("c++", ["-I.", "-x", "c++", EXAMPLES / "main.c", "-x", "none"]),
        ("gfortran", ["-std=f2008", "model.f90", EXAMPLES / "main.f90"]),
    ],
)
def test_example_programs_print_the_networks_values_whatever_its_feature_names(tmp_path, compiler, arguments):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    names = ["*/ #error out /*", "line\n#error out\\", "é??/"]
    rng = np.random.default_rng(0)
    net = oracle.with_hidden(rng, oracle.random_network(rng, 40, 3, 2, "full", feature_names=names), 3, [5], limit=0.5)
    hbfast.export_c(net, tmp_path)
    run("cc", "-std=c99", *STRICT, "-c", "model.c", "-o", "model_c.o", cwd=tmp_path)
    run(compiler, *STRICT, *arguments, "model_c.o", "-lm", cwd=tmp_path)
    x = np.array([[0.1, 0.2, 0.3]])
    assert_close(
        np.array(run("./a.out", cwd=tmp_path).split(), float), np.r_[net.predict(x)[0], net.jacobian(x).ravel()], 1e-12
    )


RANGE_PROGRAMS = {
    "main.c": """
        #include <stdio.h>
        #include "model.h"
        int main(void) {
            double low[2], high[2], points[][2] = {{0, 5}, {2, 7}, {2.01, 6}, {1, 4.9}};
            model_ranges(low, high);
            printf("%g %g %g %g", low[0], low[1], high[0], high[1]);
            for (int i = 0; i < 4; i++) printf(" %d", model_is_inside(points[i]));
        }""",
    "main.f90": """
        use model
        real(8) :: low(2), high(2), points(2, 4) = reshape([0d0, 5d0, 2d0, 7d0, 2.01d0, 6d0, 1d0, 4.9d0], [2, 4])
        call model_ranges(low, high)
        print *, low, high, (merge(1, 0, model_is_inside(points(:, i))), i = 1, 4)
        end""",
}


@pytest.mark.parametrize(("compiler", "sources"), [("cc", ["main.c"]), ("gfortran", ["model.f90", "main.f90"])])
def test_exported_code_knows_the_ranges_of_all_the_training_so_far(tmp_path, compiler, sources):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    X = np.linspace([0, 7], [2, 5], 200)
    model = hbfast.HyperBFRegressor(4).partial_fit(X[:100], X[:100, 0]).partial_fit(X[100:], X[100:, 0])
    model.save(tmp_path / "model.npz")
    (tmp_path / sources[-1]).write_text(RANGE_PROGRAMS[sources[-1]])
    net = hbfast.Network.load(tmp_path / "model.npz")
    for each, expected in (
        (net, [0, 5, 2, 7, 1, 1, 0, 0]),
        (oracle.rebuilt(net, input_ranges=None), [np.nan] * 4 + [0] * 4),
    ):
        hbfast.export_c(each, tmp_path)
        run("cc", "-c", "model.c", "-o", "model_c.o", cwd=tmp_path)
        run(compiler, *sources, "model_c.o", "-lm", cwd=tmp_path)
        np.testing.assert_equal(np.array(run("./a.out", cwd=tmp_path).split(), float), expected)


@pytest.mark.parametrize(
    "name", ["", "1st", "a-b", "../up", "é", "ok\n", "_hidden", "x" * 60, "math", "time", "Signal"]
)
def test_a_name_that_is_not_a_usable_identifier_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="name"):
        hbfast.export_c(network_and_points("diag", "gaussian")[0], tmp_path, name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "printed"), [("minimise", "minimum at 0.30 -0.50"), ("pendulum", "angle after one period 1.00")]
)
def test_python_examples_find_the_known_answers(tmp_path, script, printed):
    assert run(sys.executable, EXAMPLES / f"{script}.py", cwd=tmp_path).strip() == printed
