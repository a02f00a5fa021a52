"""Kernels on one core, beside the FMA peak and the peers. Run in a process of its own: it pins itself."""

import os
import subprocess
import sys
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from benches.conftest import Race
from benches.peak import fma_loop
from benches.peers import CHUNK_ROWS, PEERS, Job
from benches.problems import CASES, N_ROWS, Case
from benches.tables import geometric_mean, machine, publish, table
from hbfast import Network
from hbfast.kernels import isa

BACKENDS = ("cython", "numba")
TIMES: dict[str, dict[Case, dict[str, float]]] = {"gradient": {}, "predict": {}}


@pytest.fixture(scope="module", autouse=True)
def on_one_core() -> Iterator[None]:
    publish("performance.md", "machine", f"Measured on {machine()}.")
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # before JAX counts the cores
    with threadpool_limits(1):
        yield
    if all(len(times) == len(CASES) for times in TIMES.values()):
        publish_tables()


def at_their_best(net: Network, X: np.ndarray, y: np.ndarray | None) -> dict[str, Job]:
    """Each peer with the chunk size that suits it."""

    def seconds(name: str, chunk: int) -> float:
        job = PEERS[name](net, X[: N_ROWS // 8], None if y is None else y[: N_ROWS // 8], chunk)
        return min(timeit.repeat(job, number=1, repeat=4))

    return {name: peer(net, X, y, min(CHUNK_ROWS, key=partial(seconds, name))) for name, peer in PEERS.items()}


def assert_agree(actual: object, expected: np.ndarray) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("case", CASES, ids=str)
def test_loss_and_gradient(race: Race, case: Case, monkeypatch: pytest.MonkeyPatch) -> None:
    net, (X, Y) = case.network(), case.rows()
    variants = {"": (net, X, Y), " float64": (case.network(dtype="float64"), *case.rows(dtype="float64"))}
    peaks = {"peak": fma_loop(isa.ACTIVE)}
    if isa.ACTIVE == "avx512":
        with monkeypatch.context() as patch:
            patch.setattr(isa, "ACTIVE", "avx2")
            variants[" avx2"], peaks["peak avx2"] = (case.network(), X, Y), fma_loop("avx2")
    jobs = {
        backend + name: partial(each.loss_and_gradient, *data, backend=backend)
        for name, (each, *data) in variants.items()
        for backend in BACKENDS
    }
    loss, gradient = jobs["cython float64"]()
    peers = at_their_best(net, X, Y[:, 0])
    for answer in [(found[0], *found[1]) for found in (job() for job in jobs.values())] + [
        job() for job in peers.values()
    ]:
        for actual, expected in zip(answer[:4], (loss, *gradient[:3]), strict=True):
            assert_agree(actual, expected)
    times = race({name: job for name, (job, _) in peaks.items()} | jobs | peers)
    # What the case's multiply-adds would take at the peak rate.
    ideal = {
        name: times[name] / count * case.multiply_adds * N_ROWS * case.n_units for name, (_, count) in peaks.items()
    }
    TIMES["gradient"][case] = times | ideal | {"peak rate": peaks["peak"][1] / times["peak"]}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_predict(race: Race, case: Case) -> None:
    net, (X, _) = case.network(), case.rows()
    jobs = {backend: partial(net.predict, X, backend=backend) for backend in BACKENDS} | at_their_best(net, X, None)
    expected = case.network(dtype="float64").predict(X).ravel()
    for job in jobs.values():
        assert_agree(np.ravel(np.asarray(job())), expected)
    TIMES["predict"][case] = race(jobs)


def test_vjp(race: Race) -> None:
    peak, count = fma_loop(isa.ACTIVE)
    jobs: dict[object, Job] = {"peak": peak}
    for case in CASES:
        net, (X, cotangent) = case.network(), case.rows()
        assert_agree(net.vjp(X, cotangent)[1], cotangent * net.jacobian(X)[:, 0])
        jobs[case, "vjp"] = partial(net.vjp, X, cotangent)
        jobs[case, "parameters"] = partial(net.loss_and_gradient, X, cotangent)
        jobs[case, "jacobian"] = partial(net.jacobian, X)
    times, rows = race(jobs, rounds=5), []
    for case in CASES:
        own, parameters, jacobian = (times[case, name] for name in ("vjp", "parameters", "jacobian"))
        pairs = N_ROWS * case.n_units
        share = times["peak"] / count * (case.multiply_adds + case.input_multiply_adds) * pairs / own
        rows.append([str(case), 1e9 * own / pairs, f"{share:.0%}", own / parameters, (parameters + jacobian) / own])
    header = ["metric, d, K", "ns", "of the peak", "over `loss_and_gradient`", "times as fast as that and `jacobian`"]
    publish("performance.md", "vjp", table(header, rows))


def test_outputs_underflow_bases_and_rank(race: Race) -> None:
    case = Case("full", 16, 128)
    narrow, (X, Y) = case.network(narrowness=8), case.rows()
    assert (narrow.activations(X[:1000]) == 0).mean() > 0.98
    wide = Case("diag", 64, 128), Case("diag", 256, 128)
    variants = {
        "full, 16, 128": (case.network(), X, Y),
        "ten outputs": (case.network(10), *case.rows(10)),
        "nearly every activation underflows": (narrow, X, Y),
        **{basis: (case.network(basis=basis), X, Y) for basis in ("inverse_multiquadric", "matern52", "wendland")},
    }
    for each in wide:
        diagonal = each.network()
        factors = np.repeat(diagonal.factors[:, None], 5, axis=1) * np.array([1, 0.1, 0.1, 0.1, 0.1])[:, None]
        low_rank = Network(diagonal.centers, factors, diagonal.weights, metric="lowrank", dtype="float32")
        variants[f"lowrank, rank 4, d = {each.n_dims}"] = (low_rank, *each.rows())
    times = race(
        {
            (name, backend): partial(net.loss_and_gradient, *data, backend=backend)
            for name, (net, *data) in variants.items()
            for backend in BACKENDS
        }
    )
    rows = (
        [name, *(times[name, backend] / times["full, 16, 128", backend] for backend in BACKENDS)] for name in variants
    )
    publish("performance.md", "variations", table(["time, relative to the first row", "Cython", "Numba"], rows))


def test_numba_start_up(race: Race, tmp_path: Path) -> None:
    code = (
        "import time, numba; from benches.problems import Case; import numpy as np;"
        "net = Case('full', 10, 64).network();"
        "start = time.perf_counter(); net.loss_and_gradient(np.ones((9, 10)), np.ones(9), backend='numba');"
        "print(time.perf_counter() - start)"
    )
    seconds: list[float] = []

    def process() -> None:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / str(len(seconds) // 2))}
        seconds.append(float(subprocess.check_output([sys.executable, "-c", code], env=environment)))

    race({"first": process, "second": process}, rounds=2)
    rows = [["first process: compiles", min(seconds[::2])], ["second process: reads the cache", min(seconds[1::2])]]
    publish(
        "performance.md",
        "numba start-up",
        table(["gradient kernels, full, d = 10", "seconds beyond importing Numba"], rows),
    )


def publish_tables() -> None:
    def better(times: dict[str, float], variant: str = "") -> float:
        return min(times[backend + variant] for backend in BACKENDS)

    for name, cases in TIMES.items():
        rows = [
            [
                str(case),
                *(1e9 * times[backend] / N_ROWS / case.n_units for backend in BACKENDS),
                *(times[peer] / better(times) for peer in PEERS),
            ]
            for case, times in cases.items()
        ]
        rows.append(
            ["geometric mean", "", "", *(geometric_mean(column) for column in list(zip(*rows, strict=True))[3:])]
        )
        publish(
            "performance.md",
            name,
            table(["metric, d, K", "Cython, ns", "Numba, ns", *(f"x {peer}" for peer in PEERS)], rows),
        )
    variants = {"": "", " avx2": ", AVX2 beside its own peak"} if isa.ACTIVE == "avx512" else {"": ""}
    rows = [
        [
            str(case),
            times["peak rate"] / 1e9,
            *(f"{times['peak' + each] / times[backend + each]:.0%}" for each in variants for backend in BACKENDS),
            better(times, " float64") / better(times),
        ]
        for case, times in TIMES["gradient"].items()
    ]
    shares = [backend.title() + label for label in variants.values() for backend in BACKENDS]
    publish("performance.md", "peak", table(["metric, d, K", "peak, G FMA/s", *shares, "float64 / float32"], rows))
