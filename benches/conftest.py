"""Timing rivals in turns, so that a noisy machine treats them alike."""

import time
from collections.abc import Callable
from typing import Any

import pytest

Race = Callable[..., dict[Any, float]]


@pytest.fixture
def race(benchmark: Any) -> Race:
    """Run named jobs in turn, round after round, and record each one's best time with the benchmark."""

    def run(jobs: dict[Any, Callable[[], object]], rounds: int = 7) -> dict[Any, float]:
        best = dict.fromkeys(jobs, float("inf"))

        def one_round() -> None:
            for name, job in jobs.items():
                start = time.perf_counter()
                job()
                best[name] = min(best[name], time.perf_counter() - start)

        benchmark.pedantic(one_round, rounds=rounds, warmup_rounds=1)
        benchmark.extra_info.update({str(name): seconds for name, seconds in best.items()})
        return best

    return run
