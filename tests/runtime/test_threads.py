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
from hbfast.runtime import cgroups, threads
from hbfast.runtime.blas import single_threaded_blas
from hbfast.runtime.parallel import allotted, in_teams, in_threads


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_thread_count_does_not_change_evaluation(dtype):
    rng = np.random.default_rng(0)
    net = random_network(rng, 70, 5, 2, "full", dtype=dtype)
    X, Y = rng.normal(size=(20_001, 5)), rng.normal(size=(20_001, 2))

    def results(n_threads):
        loss, gradient = net.loss_and_gradient(X, Y, n_threads=n_threads)
        return [loss, *gradient, net.predict(X, n_threads=n_threads), net.jacobian(X, n_threads=n_threads)]

    for n_threads in (2, 3, 16, 22, 43, 1024):
        np.testing.assert_equal(results(n_threads), results(1))


@pytest.mark.parametrize(
    "model",
    [
        HyperBFRegressor(effort=0.3),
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


def test_steps_wide_enough_for_a_large_machine_give_the_same_fit():
    X = np.random.default_rng(0).uniform(-1, 1, (16_384, 6))
    model = HyperBFRegressor(256, metric="full", max_iter=3, batch_size=8192, random_state=0)
    weights = [model.set_params(n_threads=n).fit(X, np.sin(X.sum(axis=1))).network_.weights for n in (1, 22, 43, 128)]
    np.testing.assert_array_equal(weights[1:], [weights[0]] * 3)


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
    models = hbfast.HyperBFRegressor(64, metric="full", max_iter=5), hbfast.RBFRegressor(32, basis="cubic")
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


def test_only_limits_meant_for_it_limit_hbfast(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: range(8))
    monkeypatch.setattr(threads, "_core_quota", lambda: 6)
    for asked, most, expected in [("", "", 6), ("4,2", "", 4), ("many", "3", 3), ("0", "", 6), (" 5", "7", 5)]:
        monkeypatch.setenv("OMP_NUM_THREADS", asked)
        monkeypatch.setenv("OMP_THREAD_LIMIT", most)
        with threadpool_limits(1, "blas"):
            assert threads.resolve_threads(None) == expected
    with threadpool_limits(1, "openmp"):
        assert threads.resolve_threads(None) == 1
    assert threads.resolve_threads(None) == 5


@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_openmps_binding_of_the_main_thread_takes_no_cores_away(python, binding):
    code = """
import os
given = os.sched_getaffinity(0)
import sklearn.cluster, hbfast
from hbfast.runtime import affinity, parallel
bound, seen = os.sched_getaffinity(0), []
hbfast.HyperBFRegressor._adopt = lambda *_: seen.append(os.sched_getaffinity(0)) or 1 / 0
try:
    hbfast.HyperBFRegressor(2, metric="diag").fit([[0], [1], [2]], [0, 1, 4])
except ZeroDivisionError:
    seen += parallel.in_threads(os.sched_getaffinity, [0, 0], 2)
print(len(bound), [affinity.usable_cores(), *seen] == 4 * [given], os.sched_getaffinity(0) == bound)
"""
    assert python(code, **binding) == "1 True True"


def blas_limits(*_):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_is_held_whichever_thread_fits_and_whichever_ends_last():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        guards = {pool: single_threaded_blas() for pool in (first, second)}
        for pool, guard in guards.items():
            pool.submit(guard.__enter__).result()
            assert pool.submit(lambda: [blas_limits(), *in_threads(blas_limits, "ab", 2)]).result() == 3 * [{1}]
        first.submit(guards[first].__exit__, None, None, None).result()
        assert second.submit(blas_limits).result() == {1}
        second.submit(guards[second].__exit__, None, None, None).result()
        assert blas_limits() == {2}
        with threadpool_limits(1, "blas"):
            assert blas_limits() == {1}


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "a/b/memory.max": "max"}, 3, np.inf),
        ("0::/elsewhere", {"cpu.max": "50000 100000", "memory.max": "4096"}, 1, 4096),
        ("2:cpu,cpuacct:/a", {"cpu,cpuacct/a/cpu.cfs_quota_us": 8, "cpu,cpuacct/a/cpu.cfs_period_us": 2}, 4, np.inf),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, np.inf, np.inf),
        ("1:memory:/a/b", {"memory/a/b/memory.limit_in_bytes": 9, "memory/a/memory.limit_in_bytes": 7}, np.inf, 7),
    ],
)
def test_cgroup_limits_are_read(tmp_path, monkeypatch, membership, files, cores, memory):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    assert (cgroups.core_limit(), cgroups.memory_limit()) == (cores, memory)


@pytest.mark.parametrize("options", [{"n_units": 512, "metric": "full"}, {}], ids=["one run", "search and members"])
def test_ctrl_c_stops_a_fit_and_leaves_it_unfitted(options, request):
    # A background job inherits an ignored SIGINT, and this fit would then never end.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    # Numba would swallow a signal that came while it compiled.
    model = HyperBFRegressor(max_iter=10**6, backend="cython", **options)
    before = set(threading.enumerate())
    threading.Timer(1.0, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0])
    assert not hasattr(model, "n_features_in_")
    deadline = time.monotonic() + 60
    while set(threading.enumerate()) - before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert set(threading.enumerate()) <= before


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
    assert shown.endswith("threads:         1")
    with pytest.raises(AssertionError, match="HBFAST_ISA is 'mmx'"):
        python("import hbfast", HBFAST_ISA="mmx")


def test_a_job_is_allotted_the_threads_of_those_that_have_ended():
    both = threading.Barrier(2)

    def job(is_long, n_threads):
        both.wait(60)
        while is_long and allotted(n_threads) < 5:
            time.sleep(0.001)
        return n_threads, allotted(n_threads)

    assert (in_teams(job, [True, False], 5), allotted(1)) == ([(2, 5), (2, 2)], 1)
