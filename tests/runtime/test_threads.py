import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from oracle import random_network
from threadpoolctl import threadpool_info, threadpool_limits

from hbfast import HyperBFClassifier, HyperBFRegressor, RBFRegressor
from hbfast.runtime import openmp, threads


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_thread_count_does_not_change_evaluation(dtype):
    rng = np.random.default_rng(0)
    net = random_network(rng, 70, 5, 2, "full", dtype=dtype)
    X, Y = rng.normal(size=(20_001, 5)), rng.normal(size=(20_001, 2))

    def results(n_threads):
        loss, gradient = net.loss_and_gradient(X, Y, n_threads=n_threads)
        return [loss, *gradient, net.predict(X, n_threads=n_threads), net.jacobian(X, n_threads=n_threads)]

    for n_threads in (2, 3, 16):
        np.testing.assert_equal(results(n_threads), results(1))


@pytest.mark.parametrize(
    "model",
    [
        HyperBFRegressor(),
        HyperBFRegressor(200, metric="full", max_iter=20, batch_size=500),
        HyperBFRegressor(200, metric="tied", max_iter=20, batch_size=500),
        HyperBFRegressor(8, metric="full", solver="lm", max_iter=5),
        HyperBFClassifier(40, metric="diag", solver="lbfgs", max_iter=20),
        RBFRegressor(50),
    ],
    ids=repr,
)
def test_thread_count_does_not_change_the_fit(model, wave):
    X, y, queries, _ = wave
    y = y > 0 if isinstance(model, HyperBFClassifier) else y
    outputs = [model.set_params(n_threads=n, random_state=0).fit(X, y).network_.predict(queries) for n in (1, 2, 7)]
    np.testing.assert_array_equal(outputs[0], outputs[1])
    np.testing.assert_array_equal(outputs[0], outputs[2])


def test_python_threads_can_fit_and_predict_at_once(wave):
    X, y, queries, _ = wave

    def work(seed):
        return HyperBFRegressor(100, metric="full", max_iter=50, random_state=seed).fit(X, y).predict(queries)

    work(0)
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(8))), list(map(work, range(8))))
    assert threadpool_info() == before


def test_a_forked_child_fits_after_the_parent_has_used_threads(python):
    code = """
import multiprocessing, numpy as np, hbfast
X = np.random.default_rng(0).normal(size=(5000, 4))
def work():
    models = hbfast.HyperBFRegressor(64, metric="full", max_iter=5), hbfast.RBFRegressor(32)
    return [model.set_params(n_threads=2, random_state=0).fit(X, X[:, 0]).predict(X).sum() for model in models]
first = work()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(work).get(60) == first == work())
"""
    assert python(code) == "True"


def test_the_default_follows_the_environment_and_affinity(python):
    show = "from hbfast.runtime.threads import resolve_threads; print(resolve_threads(None))"
    assert python(show, OMP_NUM_THREADS="1") == "1"
    pin = "import os, hbfast; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
    assert python(pin + show, OMP_NUM_THREADS="8") == "1"
    with threadpool_limits(1):
        assert threads.resolve_threads(None) == 1


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/elsewhere", {"cpu.max": "50000 100000"}, 1),
        ("2:cpu,cpuacct:/a", {"cpu,cpuacct/a/cpu.cfs_quota_us": "400", "cpu,cpuacct/a/cpu.cfs_period_us": "100"}, 4),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, threads.MAX_THREADS),
    ],
)
def test_cgroup_quotas_are_read(tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cgroup_limit(tmp_path, tmp_path / "membership") == expected


@pytest.mark.parametrize("options", [{"n_units": 512, "metric": "full"}, {}], ids=["one run", "search and members"])
def test_ctrl_c_stops_a_fit_and_leaves_it_unfitted(options, request):
    # A background job inherits an ignored SIGINT, and this fit would then never end.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    # Numba would swallow a signal that came while it compiled.
    model = HyperBFRegressor(max_iter=10**6, backend="cython", **options)
    threading.Timer(1.0, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0])
    assert not hasattr(model, "n_features_in_")
    deadline = time.monotonic() + 60
    while threading.active_count() > 2 and time.monotonic() < deadline:  # the main thread, and tqdm's if any
        time.sleep(0.05)
    assert threading.active_count() <= 2


def test_importing_and_fitting_leave_the_process_as_it_was(python):
    code = """
import numpy as np
state = np.random.get_state()[1:3]
import hbfast
hbfast.HyperBFRegressor(4, metric="diag").fit(np.eye(3), [1, 2, 3])
np.testing.assert_equal(np.random.get_state()[1:3], state)
print(np.float64(1e-308) / 100 * 100 > 0)
"""
    assert python(code) == "True"


def test_show_config_reports_what_is_in_use(python):
    shown = python("import hbfast; hbfast.show_config()", HBFAST_ISA="baseline", OMP_NUM_THREADS="1")
    assert "instruction set: baseline" in shown
    assert ("1 (OpenMP)" if openmp.AVAILABLE else "without OpenMP") in shown
    with pytest.raises(AssertionError, match="HBFAST_ISA is 'mmx'"):
        python("import hbfast", HBFAST_ISA="mmx")
