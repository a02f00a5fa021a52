"""`callback`, `max_time` and the held-out curve."""

import itertools
import math
import time

import numpy as np
import pytest

import hbfast
from hbfast import HyperBFRegressor, plot

X = np.random.default_rng(0).uniform(-1, 1, (11_000, 5))
Y = np.sin(2 * X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1)) + 0.003 * np.random.default_rng(1).normal(size=len(X))
ROWS, NEW = (X[:10_000], Y[:10_000]), (X[10_000:], Y[10_000:])


def test_a_callback_sees_the_curve_and_changes_nothing(tmp_path):
    calls = []
    watched = HyperBFRegressor(effort=0.1, random_state=0, callback=lambda *now: calls.append(now)).fit(*ROWS)
    np.testing.assert_array_equal(
        watched.predict(X), HyperBFRegressor(effort=0.1, random_state=0).fit(*ROWS).predict(X)
    )
    progress, losses = np.transpose(calls)
    assert (np.diff(progress) >= 0).all() and 0 < progress[0] < 0.5 and progress[-1] == pytest.approx(1)
    assert losses[-1] == pytest.approx(1 - watched.score(*NEW), rel=0.5) and losses[-1] < losses[0] / 2
    watched.save(tmp_path / "model.npz")
    loaded = hbfast.load(tmp_path / "model.npz")
    assert loaded.callback is None and set(map(tuple, loaded.validation_curve_)) <= set(calls)
    assert plot.loss_curve(loaded).lines[1].get_ydata().tolist() == watched.validation_curve_[:, 1].tolist()


@pytest.mark.parametrize("until", [0, 0.45, 0.9])
def test_a_callback_stops_the_fit_with_the_best_model_so_far(until):
    calls = []

    def stop(progress, loss):
        calls.append(loss)
        return progress >= until

    model = HyperBFRegressor(effort=0.1, dtype="float32", random_state=0, callback=stop).fit(*ROWS)
    assert model.network_.dtype == np.float32
    assert 1 - model.score(*NEW) < 1.5 * min(calls) < 0.1
    assert model.validation_error_ == pytest.approx(np.std(model.predict(NEW[0]) - NEW[1]), rel=0.3)
    assert model.partial_fit(*ROWS).score(*NEW) > 0.9


def test_a_callbacks_exception_leaves_the_estimator_unfitted():
    with pytest.raises(ZeroDivisionError):
        (model := HyperBFRegressor(8, metric="diag", callback=lambda *_: 1 / 0)).fit(*ROWS)
    assert not hasattr(model, "network_")


def test_a_fit_with_nothing_held_out_reports_no_loss_and_stops_too():
    calls = []
    model = HyperBFRegressor(8, metric="diag", max_iter=50, callback=lambda *now: calls.append(now) or len(calls) == 3)
    assert len(model.fit(*ROWS).loss_curve_) == len(calls) == 3 and math.isnan(calls[0][1])


@pytest.mark.parametrize(
    "options", [{"effort": 50}, {"n_units": 32, "metric": "full", "effort": 50}, {"max_error": 0.02}], ids=str
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_time_limit_ends_a_long_fit_with_a_usable_model(monkeypatch, options):
    """By a clock that ticks whenever it is read."""
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 200)
    model = HyperBFRegressor(max_time=0.3, random_state=0, n_threads=1, **options)
    assert model.fit(*ROWS).score(*NEW) > 0.9 and next(ticks) < 80
