"""A register-only loop of fused multiply-adds: the most that a core can do."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types

from hbfast.kernels.isa import VECTOR_BYTES
from hbfast.kernels.layout import aligned_zeros
from hbfast.kernels.numba.vector import Pointer, Vector, registers

CHAINS = 12  # more than latency x units on any current core, and few enough for 16 registers
TURNS = 20_000_000


@cache
def _loop(lanes: int) -> Any:
    @numba.cfunc(types.void(types.CPointer(Vector(types.float32, lanes)), types.int64))
    def loop(memory: Pointer, turns: int) -> None:
        sums, scale, shift = registers(memory), memory[0], memory[1]
        for chain in range(CHAINS):
            sums[chain] = memory[chain]
        for _ in range(turns):
            for chain in range(CHAINS):
                sums[chain] = sums[chain] * scale + shift
        for chain in range(CHAINS):
            memory[chain] = sums[chain]

    return loop


def fma_loop(isa: str, n_threads: int = 1) -> tuple[Callable[[], object], int]:
    """A job to time, and the number of float32 multiply-adds in it."""
    lanes = VECTOR_BYTES[isa] // 4
    loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(_loop(lanes).address)

    def run(_: int) -> None:
        memory = aligned_zeros(CHAINS * lanes, np.float32)
        memory[:] = np.random.default_rng(0).uniform(0.3, 0.9, memory.size)
        loop(memory.ctypes.data, TURNS)

    def job() -> None:
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(run, range(n_threads)))

    return job, n_threads * TURNS * CHAINS * lanes
