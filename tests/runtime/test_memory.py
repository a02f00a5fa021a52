import numpy as np
import pytest

from hbfast import RBFRegressor
from hbfast.runtime import cgroups, memory


@pytest.mark.parametrize(("cap", "name"), [("RLIMIT_AS", "ulimit -v"), ("RLIMIT_DATA", "ulimit -d")])
def test_under_a_real_cap_what_cannot_fit_is_refused_and_the_rest_runs(python, cap, name):
    code = f"""
import resource, numpy as np
resource.setrlimit(resource.{cap}, (2_500_000_000, -1))
import hbfast
X = np.random.default_rng(0).normal(size=(20_000, 3))
print(hbfast.RBFRegressor(50, basis="thin_plate").fit(X, X[:, 0]).score(X, X[:, 0]) > 0.9)
try:
    hbfast.RBFRegressor(7100).fit(X, X[:, 0])
except ValueError as error:
    print(error)
"""
    fits, refusal = python(code, OMP_NUM_THREADS="2").splitlines()
    assert (fits, f"would need about 2.42 GB of memory, and {name} leaves" in refusal) == ("True", True)


def test_a_cgroups_limit_counts(monkeypatch):
    monkeypatch.setattr(cgroups, "memory_limit", lambda: 1e9)
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    with pytest.raises(ValueError, match="the limit of this job or container"):
        RBFRegressor(5000).fit(X, X[:, 0])


def test_a_process_name_cut_in_mid_character_does_no_harm(monkeypatch, tmp_path):
    (tmp_path / "status").write_bytes(b"Name:\t\xd0\xbe\xd0\nRssAnon:\t 500000 kB\n")
    monkeypatch.setattr(memory, "STATUS", tmp_path / "status")
    monkeypatch.setattr(cgroups, "memory_limit", lambda: 1e9)
    with pytest.raises(ValueError, match=r"leaves 0\.49 GB"):
        memory.require_memory(6e8, "This", "")
