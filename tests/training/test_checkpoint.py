import numpy as np
import pytest

from hbfast import HyperBFRegressor
from hbfast.training import checkpoint


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "options",
    [
        {"effort": 0.15, "metric": "full"},
        {"n_units": 8, "metric": "tied", "early_stopping": True},
        {"hidden": (6,), "n_components": 2, "max_iter": 60, "early_stopping": True},
        {"n_units": 500, "metric": "full", "max_iter": 30},
        {"n_units": 8, "metric": "full", "solver": "lm", "max_iter": 20},
        {"n_units": 8, "metric": "full", "solver": "lbfgs", "max_iter": 400},
        {"n_units": 8, "metric": "full", "solver": "gd", "max_iter": 100},
    ],
    ids=str,
)
def test_a_fit_stopped_again_and_again_ends_with_the_same_bits(wave, tmp_path, monkeypatch, options):
    X, y = np.c_[wave[0], wave[0] ** 2] if options.get("metric") == "tied" else wave[0][:, :2], wave[1]
    if options.get("n_units") == 500:
        monkeypatch.setattr("hbfast.data.passes.WINDOW_BYTES", 2500)
    whole = HyperBFRegressor(random_state=0, **options).fit(X, y)
    writes, write_archive = [], checkpoint.write_archive

    def write_then_die(*arguments):
        write_archive(*arguments)
        writes.append(1)
        if len(writes) in (2, 4, 75):
            raise Killed

    monkeypatch.setattr(checkpoint, "write_archive", write_then_die)
    model, n_kills = HyperBFRegressor(random_state=0, checkpoint=tmp_path / "c", checkpoint_interval=0, **options), 0
    while not hasattr(model, "network_"):
        try:
            model.set_params(n_threads=1 + n_kills % 2).fit(X, y)
        except Killed:
            n_kills += 1
    assert n_kills >= 2
    np.testing.assert_equal(model.network_.__getstate__(), whole.network_.__getstate__())
    assert (model.loss_curve_, model.n_iter_) == (whole.loss_curve_, whole.n_iter_)


def test_a_killed_process_goes_on_where_it_was(python):
    code = """
import os, signal, numpy as np, hbfast
from hbfast.training.solvers.adam import Adam
X = np.random.default_rng(0).normal(size=(500, 3))
def fit(**options):
    model = hbfast.HyperBFRegressor(8, metric="full", solver="adam", random_state=0, **options)
    return model.fit(X, X[:, 0]).predict(X)
rounds, advance = [], Adam.advance
def counted(solver):
    rounds.append(1)
    if len(rounds) == 21 and is_child:
        os.kill(os.getpid(), signal.SIGKILL)
    return advance(solver)
Adam.advance, is_child = counted, os.fork() == 0
if not is_child:
    os.wait()
resumed, n_rounds = fit(checkpoint="c", checkpoint_interval=0), len(rounds)
print((resumed == fit()).all(), len(rounds) - 2 * n_rounds)
"""
    assert python(code) == "True 20"


def test_a_checkpoint_of_other_data_or_settings_is_refused_and_kept(wave, tmp_path):
    X, y, *_ = wave
    options = {"n_units": 8, "metric": "diag", "max_iter": 5, "checkpoint": tmp_path / "c"}
    first = HyperBFRegressor(**options).fit(X, y).predict(X)
    saved = (tmp_path / "c").read_bytes()
    with pytest.raises(ValueError, match="other data"):
        HyperBFRegressor(**options).fit(X, y + (np.arange(500) == 321))
    with pytest.raises(ValueError, match="n_units was 8 and is now 9"):
        HyperBFRegressor(**options | {"n_units": 9}).fit(X, y)
    assert (tmp_path / "c").read_bytes() == saved
    np.testing.assert_array_equal(HyperBFRegressor(**options).fit(X, y).predict(X), first)


def test_another_file_is_not_overwritten_by_a_checkpoint(wave, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="as an hbfast checkpoint"):
        HyperBFRegressor(checkpoint=tmp_path / "notes").fit(*wave[:2])
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_warm_start_goes_on_from_a_checkpoint_too(wave, tmp_path, monkeypatch):
    X, y, *_ = wave
    whole, stopped = (HyperBFRegressor(8, metric="full", warm_start=True, random_state=0).fit(X, y) for _ in range(2))
    writes, write_archive = [], checkpoint.write_archive

    def write_then_die(*arguments):
        write_archive(*arguments)
        writes.append(1)
        if len(writes) == 9:
            raise Killed

    monkeypatch.setattr(checkpoint, "write_archive", write_then_die)
    stopped.set_params(checkpoint=tmp_path / "c", checkpoint_interval=0)
    with pytest.raises(Killed):
        stopped.fit(X, y + X[:, 2])
    np.testing.assert_array_equal(stopped.fit(X, y + X[:, 2]).predict(X), whole.fit(X, y + X[:, 2]).predict(X))
