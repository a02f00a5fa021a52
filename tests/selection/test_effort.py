"""Spending the budget: on effort, on the size of a field, and on batches."""

import numpy as np
import pytest

from hbfast import HyperBFRegressor
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.monitor import Monitor


@pytest.mark.parametrize("options", [{}, {"n_units": 48, "metric": "full", "solver": "adam"}], ids=str)
def test_error_falls_as_effort_rises(options):
    X, queries = np.split(np.random.default_rng(0).uniform(-1, 1, (8000, 3)), [6000])
    y, truth = (np.tanh(5 * (x[:, 0] + 0.5 * np.sin(3 * x[:, 1]) * x[:, 2])) for x in (X, queries))
    models = [HyperBFRegressor(effort=effort, random_state=0, **options).fit(X, y) for effort in (0.03, 0.2, 1)]
    errors = [np.std(model.predict(queries) - truth) for model in models]
    assert errors[2] < 0.9 * errors[1] < 0.81 * errors[0]


def test_the_work_of_the_whole_fit_follows_the_effort(monkeypatch):
    X = np.random.default_rng(0).uniform(-1, 1, (20_000, 5))
    y, works, run = np.sin(3 * X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1)), [], Monitor.run

    def counted(monitor, solver, *others):
        works[-1] += solver.objective.plan.work(solver.objective.data.rows.n_rows, 1)
        return run(monitor, solver, *others)

    monkeypatch.setattr(Monitor, "run", counted)
    for effort in (0.002, 0.02, 0.2):
        works.append(0)
        HyperBFRegressor(effort=effort, random_state=0).fit(X, y)
    assert np.divide(works[1:], works[:-1]) == pytest.approx([10, 10], rel=0.35)


def test_effort_lengthens_a_given_plan_but_not_given_passes(wave):
    X, y, *_ = wave
    plan = HyperBFRegressor(8, metric="diag", solver="adam").fit(X, y).plan_
    assert HyperBFRegressor(plan=plan, effort=0.5).fit(X, y).plan_.n_steps == np.ceil(plan.n_steps / 2)
    assert HyperBFRegressor(8, metric="diag", max_iter=7, effort=5).fit(X, y).n_iter_ == 7


def test_a_field_gets_as_many_units_as_its_noise_allows():
    rng = np.random.default_rng(0)
    X, waves = rng.uniform(0, 1, (22_000, 2)), rng.normal(size=(2, 60)) * np.geomspace(5, 90, 60)
    height = np.cos(X @ waves + np.arange(60)) @ np.geomspace(0.4, 0.04, 60)
    clean, noisy = (
        HyperBFRegressor(effort=0.5, random_state=0).fit(X[2000:], height[2000:] + noise * rng.normal(size=20_000))
        for noise in (0, 0.25)
    )
    assert clean.plan_.n_members == 1
    assert clean.plan_.n_units > 2 * noisy.plan_.n_units
    assert np.std(clean.predict(X[:2000]) - height[:2000]) < 0.04
    assert np.std(noisy.predict(X[:2000]) - height[:2000]) < 0.16


def test_a_larger_batch_takes_fewer_steps_but_more_rows():
    plans = [unsearched_plan(HyperBFOptions(n_units=64, batch_size=size), 10**6, 8) for size in (256, 4096, 32_768)]
    steps = np.array([plan.n_steps for plan in plans])
    assert (np.diff(steps) < 0).all()
    assert (np.diff(steps * [256, 4096, 32_768]) > 0).all()


def test_a_long_run_takes_the_same_rows_in_larger_batches():
    short, long = (unsearched_plan(HyperBFOptions(n_units=64, effort=effort), 50_000, 8) for effort in (0.1, 10))
    assert long.batch_rows(50_000) > 4 * short.batch_rows(50_000)
    rows = [plan.n_steps * plan.batch_rows(50_000) for plan in (short, long)]
    assert rows[1] == pytest.approx(100 * rows[0], rel=0.01)
