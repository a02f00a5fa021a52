from concurrent.futures import ThreadPoolExecutor

CODE = """
import numpy as np, hbfast
from hbfast.kernels.numba.kernels import compiled
net = hbfast.Network(np.zeros((1, {0})), 1.0, [[1.0]], metric="global")
q = net.squared_distances(np.ones((1, {0})), backend="numba")
print(q[0, 0], compiled("distances", net._evaluator.layout.shape).cache_hits)
"""


def test_processes_that_start_cold_together_fill_a_cache_that_later_ones_use(python, tmp_path):
    def run(n_dims):
        return python(CODE.format(n_dims), NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    with ThreadPoolExecutor(3) as pool:
        assert [printed.split()[0] for printed in pool.map(run, [2, 2, 3])] == ["2.0", "2.0", "3.0"]
    assert [run(2), run(3)] == ["2.0 1", "3.0 1"]


def test_kernels_compile_when_no_cache_can_be_written(python, tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert python(CODE.format(2), **nowhere) == "2.0 0"
