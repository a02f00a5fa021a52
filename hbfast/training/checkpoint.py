"""A file from which a killed fit goes on to the same bits. Rank 0 alone reads and writes it."""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from hbfast.data.dataset import Dataset
from hbfast.network.file import read_archive, write_archive
from hbfast.network.records import Records
from hbfast.training.state import STATE_RECORDS

KIND, VERSION = "hbfast checkpoint", 2


def digest(*arrays: np.ndarray | None) -> str:
    hasher = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        if array is not None:
            hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


def _fingerprint(dataset: Dataset) -> str:
    pieces = np.array([digest(*batch) for batch in dataset.chunks()], "S")
    groups = dataset.groups_at(slice(None)) if dataset.has_groups else None
    return digest(pieces, groups, *dataset.validation or ())


class Checkpoint:
    """Holds the progress of each named run, and the fit's seed. `settings` must be JSON."""

    def __init__(
        self, path: str | os.PathLike[str], interval: float, dataset: Dataset, settings: dict[str, Any], seed: int
    ) -> None:
        self._path, self._interval, self._ranks = path, interval, dataset.ranks
        self._identity: dict[str, Any] = {
            "settings": json.loads(json.dumps(settings | {"number of ranks": self._ranks.size})),
            "data": self._ranks.gather(_fingerprint(dataset)),
        }
        self.seed, self.runs = self._ranks.decide(lambda: self._read() if os.path.exists(path) else (seed, {}))
        self._write(due=not self.runs)  # now, so that a bad path is found before the work
        self._written_at = -math.inf

    def offer(self, run: str, progress: Callable[[], Any], last: bool) -> None:
        """Save a run's progress if the interval has passed, or the run has ended."""
        due = last or time.monotonic() - self._written_at >= self._interval
        if due:
            self.runs[run] = progress()
            self._written_at = time.monotonic()
        self._write(due)

    def _write(self, due: bool) -> None:
        with self._ranks.failing_together():
            if due and self._ranks.rank == 0:
                arrays: dict[str, np.ndarray] = {}
                runs = Records(arrays, STATE_RECORDS).encode(self.runs, "the checkpoint")
                header = {"format": KIND, "version": VERSION, **self._identity, "seed": self.seed, "runs": runs}
                write_archive(self._path, header, arrays)

    def _read(self) -> tuple[int, dict[str, Any]]:
        with read_archive(self._path, KIND, VERSION) as (header, arrays):
            settings, data = header["settings"], header["data"]
            changes = [
                f"{name} was {settings.get(name)!r} and is now {value!r}"
                for name, value in self._identity["settings"].items()
                if settings.get(name) != value
            ]
            if not changes and data == self._identity["data"]:
                return int(header["seed"]), Records(arrays, STATE_RECORDS).decode(header["runs"])
        reason = f"other settings ({'; '.join(changes)})" if changes else "other data"
        raise ValueError(f"The checkpoint {self._path} was made with {reason}. Delete it, or use another path.")
