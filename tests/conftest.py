import gc
import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import hbfast

os.environ["MPLBACKEND"] = "Agg"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores; tests of threads ask for their own
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    threadpool_limits(1, "blas")  # NumPy's, which has already read that variable
os.environ["PYTHONPATH"] = str(Path(hbfast.__file__).parents[1])


def pytest_collection_finish():
    """The libraries are imported by now, and the collector need not walk through them again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def no_entropy(monkeypatch):
    """Unseeded generators still differ from each other, but are the same in every run."""
    seeded, seeds = np.random.default_rng, itertools.count()
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: seeded(next(seeds) if seed is None else seed))


@pytest.fixture
def python(tmp_path):
    """Run code in a fresh interpreter and return what it printed."""

    def run(code, **environment):
        done = subprocess.run(
            [sys.executable, "-c", code],
            cwd=tmp_path,
            env=os.environ | environment,
            text=True,
            capture_output=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def wave():
    """(X, y) to train on, and (X, y) without noise to test on."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (900, 3))
    y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2
    return X[:500], y[:500] + 0.05 * rng.normal(size=500), X[500:], y[500:]


@pytest.fixture
def mpiexec(tmp_path):
    """Run Python on real ranks, which talk over the loopback interface only."""

    def run(n_ranks, *arguments):
        launcher = [Path(sys.executable).with_name("mpiexec"), "-hosts", "127.0.0.1", "-n", str(n_ranks)]
        environment = os.environ | {"HYDRA_IFACE": "lo", "MPIEXEC_TIMEOUT": "200", "OMP_NUM_THREADS": "1"}
        # A rank that spins while it waits would take the core from the one that it waits for.
        environment |= {
            "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
            "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "200",
        }
        command = [*launcher, sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, text=True, capture_output=True)

    return run
