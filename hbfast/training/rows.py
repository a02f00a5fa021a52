"""The training rows, in memory or on disk, read a bounded piece at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hbfast.network.inputs import as_table, require_some_weight, row_chunks
from hbfast.training.ranks import Ranks

WINDOW_BYTES = 1 << 24
WINDOW_BLOCKS = 256
INDEX_STEP = 1 << 12  # rows between entries of the index that counts rows of positive weight


@dataclass(frozen=True)
class Derived:
    """An array computed from others piece by piece, such as class numbers from labels."""

    function: Callable[..., np.ndarray]
    sources: tuple[np.ndarray, ...]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.function(*(source[rows] for source in self.sources))


class Batch(NamedTuple):
    """Rows in memory, in types that the kernels read."""

    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: slice | np.ndarray) -> "Batch":
        return Batch(self.X[rows], self.Y[rows], None if self.weights is None else self.weights[rows])

    @classmethod
    def join(cls, batches: list["Batch"]) -> "Batch":
        X, Y, weights = zip(*batches, strict=True)
        if all(part is None for part in weights):
            return cls(np.concatenate(X), np.concatenate(Y), None)
        filled = [np.ones(len(batch.X)) if batch.weights is None else batch.weights for batch in batches]
        return cls(np.concatenate(X), np.concatenate(Y), np.concatenate(filled))


class Rows:
    """One rank's rows of positive weight, numbered as if the others did not exist. Weights average 1."""

    def __init__(
        self,
        X: np.ndarray,
        Y: np.ndarray | Derived,
        weights: np.ndarray | Derived | None = None,
        ranks: Ranks | None = None,
        left_out: np.ndarray | None = None,
    ) -> None:
        self._X, self._Y, self._weights, self._left_out = X, Y, weights, left_out
        self.ranks = ranks or Ranks()
        self.n_features, self.n_targets = X.shape[1], Y[:0].shape[1]
        counts, weight_sum = [0], np.longdouble(0)
        for start in range(0, len(X), INDEX_STEP):
            span = slice(start, min(start + INDEX_STEP, len(X)))
            kept = None if weights is None and left_out is None else self._kept(span)
            counts.append(span.stop - start if kept is None else len(kept))
            weight_sum += counts[-1] if weights is None else weights[kept].sum(dtype=np.longdouble)  # type: ignore[index]
        self._kept_before = np.cumsum(counts)
        self.n_local = int(self._kept_before[-1])
        self.counts, weight_sums = zip(*self.ranks.gather((self.n_local, weight_sum)), strict=True)
        self.n_total: int = sum(self.counts)
        require_some_weight(self.n_total)
        self._mean_weight = float(sum(weight_sums) / self.n_total)

    def take(self, rows: slice | np.ndarray) -> Batch:
        """A slice of the rows, or those with these ascending numbers."""
        if self.n_local < len(self._X):
            rows = self._locate(np.arange(*rows.indices(self.n_local)) if isinstance(rows, slice) else rows)
        weights = None
        if self._weights is not None or self._mean_weight != 1:
            given = np.ones(len(self._X[rows])) if self._weights is None else self._weights[rows].astype(np.float64)
            # Rounding to float32 hides the last bits, in which the weights' overall scale would show.
            weights = (given / self._mean_weight).astype(np.float32)
        return Batch(as_table(self._X[rows]), as_table(self._Y[rows]), weights)

    def chunks(self, width: int = 0, least: int = 64) -> Iterator[Batch]:
        """All of this rank's rows in order, `least` or more at a time, leaving room for `width` numbers per row."""
        return (self.take(rows) for rows in row_chunks(self.n_local, self.n_features + self.n_targets + width, least))

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """The same random rows of all ranks on every rank; all rows if there are no more than `size`."""
        return Batch.join(self.ranks.gather(self.take(self._draw(size, rng))))

    def split(self, size: int, rng: np.random.Generator) -> tuple["Rows", Batch]:
        """The rows that remain, and `size` held out."""
        drawn = self._draw(size, rng)
        held_out = Batch.join(self.ranks.gather(self.take(drawn)))
        return Rows(self._X, self._Y, self._weights, self.ranks, self._locate(drawn)), held_out

    @property
    def n_windows(self) -> int:
        """Into how many pieces an epoch is cut. It ignores the rows' type, so that the fit does too."""
        return max(1, math.ceil(self.n_local * (self.n_features + self.n_targets) * 4 / WINDOW_BYTES))

    def window(self, number: int, seed: int) -> Batch:
        """Long runs of rows from all over the table. Each epoch's windows cover every row once."""
        if self.n_windows == 1:
            return self.take(slice(0, self.n_local))
        epoch, turn = divmod(number, self.n_windows)
        n_runs = min(WINDOW_BLOCKS, max(1, self.n_local // self.n_windows))
        offsets = np.random.default_rng([seed, epoch]).integers(self.n_windows, size=n_runs)
        runs = np.arange(n_runs) * self.n_windows + (offsets + turn) % self.n_windows
        starts, stops = ((runs + end) * self.n_local // (n_runs * self.n_windows) for end in (0, 1))
        if self.n_local < len(self._X):
            return self.take(np.concatenate(list(map(np.arange, starts, stops))))
        return Batch.join([self.take(slice(start, stop)) for start, stop in zip(starts, stops, strict=True)])

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """This rank's share of a sample of all ranks' rows: one from each of `size` equal stretches."""
        size = min(size, self.n_total)
        edges = np.arange(size + 1) * self.n_total // size
        drawn = rng.integers(edges[:-1], edges[1:]) - sum(self.counts[: self.ranks.rank])
        return drawn[(drawn >= 0) & (drawn < self.n_local)]

    def _kept(self, span: slice) -> np.ndarray:
        positions = np.arange(span.start, span.stop)
        if self._weights is not None:
            positions = positions[self._weights[span] > 0]
        if self._left_out is None:
            return positions
        inside = self._left_out[slice(*np.searchsorted(self._left_out, [span.start, span.stop]))]
        return np.setdiff1d(positions, inside, assume_unique=True) if len(inside) else positions

    def _locate(self, numbers: np.ndarray) -> np.ndarray:
        """Where in the arrays the rows with these ascending numbers are."""
        positions = np.empty_like(numbers)
        edges = np.searchsorted(numbers, self._kept_before)
        for step in np.flatnonzero(np.diff(edges)):
            kept = self._kept(slice(step * INDEX_STEP, min((step + 1) * INDEX_STEP, len(self._X))))
            inside = slice(edges[step], edges[step + 1])
            positions[inside] = kept[numbers[inside] - self._kept_before[step]]
        return positions
