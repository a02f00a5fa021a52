"""Iterations that need all of a dataset's parts at each step, but must be steered by one."""

from collections.abc import Callable
from typing import TypeVar, cast

from hbfast.data.dataset import Dataset

Request = TypeVar("Request")
Answer = TypeVar("Answer")
T = TypeVar("T")


def led(rows: Dataset, iterate: Callable[[Callable[[Request], Answer]], T], answer: Callable[[Request], Answer]) -> T:
    """`iterate(answer)` from rank 0, on every rank. The others only join in each call of `answer`.

    Different CPUs round differently, so ranks that each iterated would stop at different steps, and wait for ever.
    Only `answer` may communicate, and no request may be None.
    """
    ranks, result = rows.ranks, None
    if ranks.rank == 0:
        result = iterate(lambda request: answer(ranks.first(request)))
        ranks.first(None)
    else:
        while (request := ranks.first(cast("Request | None", None))) is not None:
            answer(request)
    return cast(T, ranks.first(result))
