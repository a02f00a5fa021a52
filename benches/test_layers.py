"""Hidden layers and projections: a step beside the FMA peak, two threads, one point, and tied metrics."""

import time
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import hbfast
from benches import datasets
from benches.conftest import Race
from benches.peak import fma_loop
from benches.tables import publish, rmse, table
from benches.test_points import numba_loop
from hbfast.data.dataset import Dataset
from hbfast.kernels import isa
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.coordinates import transformed
from hbfast.training.resources import Resources
from hbfast.training.runs import objective_for
from hbfast.training.solvers.adam import Adam
from hbfast.training.start import first_state

N_ROWS, N_PASSES = 32_768, 4
# Features, components, the units of each layer, their rank, and the rows in a batch.
NETWORKS = [
    (8, 0, (48, 48, 48), 3, 512),
    (8, 0, (32, 32, 32), 4, 512),
    (8, 0, (28, 28, 28), 4, 512),
    (8, 0, (32, 32, 32, 32), 3, 256),
    (8, 0, (24, 24, 24, 24), 3, 256),
    (784, 48, (64, 64), 2, 256),
]


def step_jobs(
    n_features: int, n_components: int, widths: tuple[int, ...], rank: int, batch_size: int
) -> tuple[dict[str, Any], int]:
    """Jobs that each take N_PASSES over the rows, and the multiply-adds of the matrix products for one row."""
    X = np.random.default_rng(0).uniform(-1, 1, (N_ROWS, n_features)).astype(np.float32)
    Y = np.sin(X[:, :4].sum(axis=1, keepdims=True))
    sizes = {"hidden": widths[:-1], "n_units": widths[-1], "n_components": n_components, "rank": rank}
    # A run has 50 rounds.
    plan = unsearched_plan(HyperBFOptions(batch_size=batch_size, max_iter=50 * N_PASSES, **sizes), N_ROWS, n_features)
    data = transformed(Dataset(X, Y), plan)
    start = first_state(data, plan, np.random.default_rng(0))
    one, two = (objective_for(data, plan, start, Resources(n_threads)) for n_threads in (1, 2))
    jobs = {
        "kernels": lambda: [one.mean_loss.value_and_gradient(start.parameters) for _ in range(N_PASSES)],
        "step": Adam(one, 0).advance,
        "two threads": Adam(two, 0).advance,
    }
    first, *others = (shape.n_inputs * shape.n_columns for shape in plan.layer_shapes)
    return jobs, 2 * first + 3 * (sum(others) + widths[-1])


def test_steps(race: Race) -> None:
    (peak, count), (peak_of_two, _) = fma_loop(isa.ACTIVE), fma_loop(isa.ACTIVE, 2)
    found = {network: step_jobs(*network) for network in NETWORKS}
    jobs = {(network, name): job for network, (own, _) in found.items() for name, job in own.items()}
    times, rows = race(jobs | {"peak": peak, "peak of two": peak_of_two}, rounds=15), []
    for network, (_, multiply_adds) in found.items():
        n_features, n_components, widths, rank, batch_size = network
        kernels, step, two = (times[network, name] for name in ("kernels", "step", "two threads"))
        ideal, possible = (
            times["peak"] / count * multiply_adds * N_ROWS * N_PASSES,
            2 * times["peak"] / times["peak of two"],
        )
        sizes = ", ".join(str(size) for size in (n_features, n_components, *widths) if size)
        shares = f"{ideal / kernels:.0%}", f"{ideal / step:.0%}", step / two, f"{step / two / possible:.0%}"
        rows.append([sizes, rank, batch_size, 1e9 * step / N_ROWS / N_PASSES, *shares])
    header = ["widths", "rank", "batch", "ns per row", "kernels, of the peak", "whole step, of the peak"]
    publish(
        "performance.md", "layer steps", table([*header, "speed-up on two threads", "share of the FMA loop's"], rows)
    )


def point_jobs(net: hbfast.Network, X: np.ndarray) -> list[Any]:
    loop, y, J = numba_loop(net), np.empty((len(X), 1)), np.empty((len(X), 1, X.shape[1]))
    loop(X, y, J, True)
    np.testing.assert_allclose(y, net.predict(X), atol=1e-4)
    return [partial(loop, X, y, J, False), partial(loop, X, y, J, True), partial(net.predict, X, n_threads=1)]


def test_one_point_at_the_error_of_a_classic_fit(race: Race) -> None:
    data = datasets.named("kin40k") or datasets.generated_arm()
    X, small = data.X_test.astype(float), {"hidden": (20, 16, 12), "n_units": 8, "metric": "lowrank", "rank": 3}
    models = {
        "the best of one layer": hbfast.HyperBFRegressor(hidden=(), n_components=None),
        "`hidden=(20, 16, 12), n_units=8, rank=3`": hbfast.HyperBFRegressor(**small),
    }
    nets = {
        name: model.set_params(random_state=0).fit(data.X_train, data.y_train).network_
        for name, model in models.items()
    }
    times = race({(name, kind): job for name, net in nets.items() for kind, job in enumerate(point_jobs(net, X))})
    rows = [
        [
            name,
            net.n_parameters,
            rmse(net.predict(X), data.y_test),
            *(1e6 * times[name, kind] / len(X) for kind in range(3)),
        ]
        for name, net in nets.items()
    ]
    header = [data.name, "parameters", "test RMSE", "value, microseconds", "with the Jacobian", "in a batch"]
    publish("performance.md", "layer points", table(header, rows))


def test_tied_beside_full() -> None:
    rng, rows = np.random.default_rng(0), []
    for n_features in (8, 32, 128):
        X = rng.normal(size=(20_000, n_features))
        times = {}
        for metric in ("full", "tied"):
            model = hbfast.HyperBFRegressor(128, metric=metric, max_iter=10, n_threads=1, random_state=0)
            with threadpool_limits(1):
                start = time.perf_counter()
                model.fit(X, np.sin(X[:, 0] + X[:, 1]))
                fitted = time.perf_counter()
                model.predict(X)
                times[metric] = np.diff([start, fitted, time.perf_counter()])
        rows.append([n_features, *(times["full"] / times["tied"]).tolist()])
    publish("performance.md", "tied", table(["features", "times as fast to fit", "to predict"], rows))
