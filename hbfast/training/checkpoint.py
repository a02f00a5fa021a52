"""A file from which a killed fit goes on to the same bits. Rank 0 alone reads and writes it."""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from hbfast.network.file import read_archive, write_archive
from hbfast.training.rows import Rows

KIND, VERSION = "hbfast checkpoint", 1


def digest(*arrays: np.ndarray | None) -> str:
    hasher = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        if array is not None:
            hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


class Checkpoint:
    """Holds the state of each named run, and the fit's seed. `settings` must be JSON."""

    def __init__(
        self, path: str | os.PathLike[str], interval: float, rows: Rows, settings: dict[str, Any], seed: int
    ) -> None:
        self._path, self._interval, self._ranks = path, interval, rows.ranks
        data = rows.ranks.gather(digest(np.array([digest(*batch) for batch in rows.chunks()], "S")))
        self._header: dict[str, Any] = {
            "format": KIND,
            "version": VERSION,
            "settings": json.loads(json.dumps(settings | {"number of ranks": rows.ranks.size})),
            "data": data,
            "seed": seed,
        }
        self._arrays: dict[str, np.ndarray] = {}
        with self._ranks.failing_together():
            if self._ranks.rank == 0 and os.path.exists(path):
                self._read()
        self._header, self._arrays = self._ranks.first((self._header, self._arrays))
        self._write(due=not self._arrays)  # now, so that a bad path is found before the work
        self._written_at = -math.inf

    @property
    def seed(self) -> int:
        return int(self._header["seed"])

    def state_of(self, run: str) -> dict[str, np.ndarray]:
        prefix = f"{run}."
        return {name.removeprefix(prefix): array for name, array in self._arrays.items() if name.startswith(prefix)}

    def offer(self, run: str, state: Callable[[], dict[str, np.ndarray]], last: bool) -> None:
        """Save a run's state if the interval has passed, or the run has ended."""
        due = last or time.monotonic() - self._written_at >= self._interval
        if due:
            self._arrays |= {f"{run}.{name}": array for name, array in state().items()}
            self._written_at = time.monotonic()
        self._write(due)

    def _write(self, due: bool) -> None:
        with self._ranks.failing_together():
            if due and self._ranks.rank == 0:
                write_archive(self._path, self._header, self._arrays)

    def _read(self) -> None:
        ours: dict[str, Any] = self._header
        with read_archive(self._path, KIND, VERSION) as (header, arrays):
            theirs = {name: header[name] for name in ours}
        changes = [
            f"{name} was {theirs['settings'].get(name)!r} and is now {value!r}"
            for name, value in ours["settings"].items()
            if theirs["settings"].get(name) != value
        ]
        if changes or theirs["data"] != ours["data"]:
            reason = f"other settings ({'; '.join(changes)})" if changes else "other data"
            raise ValueError(f"The checkpoint {self._path} was made with {reason}. Delete it, or use another path.")
        self._header, self._arrays = theirs, arrays
