"""Whole fits and threads. HBFAST_DATA names a folder with kin40k.npz; without it a generated arm stands in."""

import subprocess
import sys
from functools import partial

import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor

from benches import datasets
from benches.conftest import Race
from benches.peak import fma_loop
from benches.problems import CASES
from benches.tables import publish, rmse, table
from hbfast import HyperBFRegressor
from hbfast.kernels import isa


@pytest.fixture(scope="module")
def arm() -> datasets.Dataset:
    return datasets.named("kin40k") or datasets.generated_arm()


def test_against_a_multilayer_perceptron(race: Race, arm: datasets.Dataset) -> None:
    models = {
        '`HyperBFRegressor(n_units=64, metric="full")`': HyperBFRegressor(64, metric="full", random_state=0),
        "`MLPRegressor((128, 128), early_stopping=True)`": MLPRegressor(
            hidden_layer_sizes=(128, 128), early_stopping=True, random_state=0
        ),
    }
    times = race({name: partial(model.fit, arm.X_train, arm.y_train) for name, model in models.items()}, rounds=2)
    rows = ([name, rmse(model.predict(arm.X_test), arm.y_test), times[name]] for name, model in models.items())
    publish("performance.md", "perceptron", table([arm.name, "test RMSE", "seconds to fit"], rows))


def test_two_threads(race: Race, arm: datasets.Dataset) -> None:
    jobs = {}
    for n_threads in (1, 2):
        jobs["FMA loop", n_threads] = fma_loop(isa.ACTIVE, n_threads)[0]
        for case in CASES:
            jobs[f"full pass: {case}", n_threads] = partial(
                case.network().loss_and_gradient, *case.rows(), n_threads=n_threads
            )
        model = HyperBFRegressor(256, metric="full", random_state=0, n_threads=n_threads)
        jobs[f"Adam fit of {arm.name}, 256 units", n_threads] = partial(model.fit, arm.X_train, arm.y_train)
    times = race(dict(sorted(jobs.items())), rounds=15)
    gains = {name: times[name, 1] / times[name, 2] for name, _ in jobs}
    gains["FMA loop"] *= 2  # each of its threads does the whole job
    rows = ([name, gain, f"{gain / gains['FMA loop']:.0%}"] for name, gain in gains.items())
    publish("performance.md", "threads", table(["job", "speed-up on two threads", "share of the FMA loop's"], rows))


def test_crowded_cores(race: Race, arm: datasets.Dataset) -> None:
    def beside_a_busy_process(model: HyperBFRegressor) -> None:
        with subprocess.Popen([sys.executable, "-Sc", "for _ in range(10**10): pass"]) as busy:
            try:
                model.fit(arm.X_train, arm.y_train)
            finally:
                busy.kill()

    def in_a_grid_search(model: HyperBFRegressor) -> None:
        GridSearchCV(model, {"alpha": [0.01, 0.1]}, cv=2, n_jobs=2, refit=False).fit(arm.X_train, arm.y_train)

    places = {"beside a busy process": beside_a_busy_process, "under `GridSearchCV(n_jobs=2)`": in_a_grid_search}
    models = {
        n_threads: HyperBFRegressor(128, metric="full", random_state=0, n_threads=n_threads)
        for n_threads in (1, 2, None)
    }
    times = race(
        {(name, n): partial(fit, model) for name, fit in places.items() for n, model in models.items()}, rounds=3
    )
    rows = ([name, *(times[name, n] / times[name, 1] for n in (2, None))] for name in places)
    publish("performance.md", "crowded", table(["time, relative to one thread", "`n_threads=2`", "default"], rows))
