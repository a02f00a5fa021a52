"""The training rows in the user's units: in memory, on disk or spread over ranks, read a bounded piece at a time."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from mmap import mmap
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hbfast import tuning
from hbfast.data.disk import DiskArray
from hbfast.data.moments import Moments
from hbfast.kernels.driver import is_table
from hbfast.kernels.layout import ColumnMap
from hbfast.network.inputs import as_table, row_chunks
from hbfast.runtime.ranks import Ranks

SEARCH_ROWS = 1 << 17  # more than a trial gets through
NEGLIGIBLE_WEIGHT = 1e-3  # of the mean weight
SEARCH_VALUES = 1 << 25  # 128 MB of float32
INDEX_STEP = 1 << 12  # rows between entries of the index that counts rows of positive weight

Job = TypeVar("Job")
T = TypeVar("T")


@dataclass(frozen=True)
class Derived:
    """An array computed from others piece by piece, such as class numbers from labels."""

    function: Callable[..., np.ndarray]
    sources: tuple[Any, ...]
    width: int = 0  # of a row of the sources, where that is so much more than the result's that it needs smaller pieces

    def __len__(self) -> int:
        return len(self.sources[0])

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self[:0].shape[1:])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def dtype(self) -> np.dtype:
        return self[:0].dtype

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        pieces: list[Any] = [rows]
        if self.width:
            numbers = range(len(self))[rows] if isinstance(rows, slice) else rows
            spans = (numbers[some] for some in row_chunks(len(numbers), self.width))
            pieces = [slice(some.start, some.stop, some.step) if isinstance(some, range) else some for some in spans]
            pieces = pieces or [rows]
        found = [self.function(*(source[piece] for source in self.sources)) for piece in pieces]
        return found[0] if len(found) == 1 else np.concatenate(found)


Rows = np.ndarray | Derived | DiskArray


class Batch(NamedTuple):
    """Rows in memory, in types that the kernels read."""

    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray | None
    jacobians: np.ndarray | None = None  # the gradients given: [output][feature] in each row, or NaN

    def take(self, rows: slice | np.ndarray) -> "Batch":
        return Batch._make(None if part is None else part[rows] for part in self)

    def spaced(self, most: int) -> "Batch":
        """Every so many rows."""
        return self.take(slice(None, None, max(len(self.X) - 1, 0) // most + 1))

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """One value for each row, times its weight."""
        return values if self.weights is None else values * self.weights

    @property
    def masses(self) -> np.ndarray:
        """The weights, or ones."""
        return self.weighted(np.ones(len(self.X)))

    def heavy_weight(self) -> float:
        """The largest but for a few."""
        weights = np.sort(self.masses)
        return float(weights[-1 - min(tuning.HEAVIEST_ROWS, len(weights) // 4)])

    @property
    def validation_weights(self) -> np.ndarray:
        """Capped, or a few heavy rows would be all that counts."""
        return self.masses.clip(max=10 * self.heavy_weight())

    def is_weighty(self) -> np.ndarray:
        """Which rows count for more than next to nothing. A few huge weights do not make the others count for less,
        and a light row still counts if its target is far enough from the rest, as under weights of 1 / y^2."""
        weights = self.masses
        if self.weights is None:
            return weights > 0
        capped = weights.clip(max=self.heavy_weight())
        _, means, deviations = Moments.of(self.Y, capped)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = ((self.Y - means) / np.where(deviations > 0, deviations, np.inf)) ** 2
            return weights * np.fmax.reduce(squares, axis=1, initial=1) >= NEGLIGIBLE_WEIGHT * capped.mean()

    def without_negligible(self) -> "Batch":
        return self if self.weights is None else self.take(self.is_weighty())

    @classmethod
    def join(cls, batches: list["Batch"]) -> "Batch":
        X, Y, weights, jacobians = zip(*batches, strict=True)
        joined = cls(np.concatenate(X), np.concatenate(Y), None)
        if any(part is not None for part in weights):
            filled = [np.ones(len(batch.X)) if batch.weights is None else batch.weights for batch in batches]
            joined = joined._replace(weights=np.concatenate(filled))
        return joined if jacobians[0] is None else joined._replace(jacobians=np.concatenate(jacobians))


class Dataset:
    """The rows of positive weight, numbered as if the others did not exist, with weights scaled to average 1.

    Each rank holds its own part. `take` and `chunks` read that part; all else speaks for the whole, and every
    rank must call it. For classes Y is one column of class numbers, and `n_outputs` counts the classes.
    `groups` numbers the rows that are to be held out together, and `validation` is rows to judge by in place of any.
    `X_as_predicted` is what the finished network gets for these rows, where X has cross-fitted effects.
    """

    observations_per_row = 1.0  # against whose number the penalties are set
    lacks_targets = False  # whether some rows have NaN for some of several
    target_map: ColumnMap | None = None  # to the scale of training, where that is not to be measured
    trend: tuple[int, int] | None = None  # the features of a date whose trend is to go on, and of its overrun
    given_ranges: tuple[np.ndarray, np.ndarray] | None = None  # of the features, from before any were blanked out
    jacobian_scales: np.ndarray | None = None  # by which the errors of given Jacobians count as the scaled targets' do

    def __init__(
        self,
        X: Rows,
        Y: Rows,
        weights: np.ndarray | Derived | None = None,
        jacobians: Rows | None = None,
        *,
        ranks: Ranks | None = None,
        n_outputs: int | None = None,
        feature_names: tuple[str, ...] | None = None,
        left_out: np.ndarray | None = None,
        groups: np.ndarray | Derived | None = None,
        validation: Batch | None = None,
        X_as_predicted: Rows | None = None,
    ) -> None:
        self._X, self._Y, self._weights, self._left_out = X, Y, weights, left_out
        self._jacobians, self.has_jacobians = jacobians, jacobians is not None
        self.groups, self.validation, self._X_as_predicted = groups, validation, X_as_predicted
        self.ranks = ranks or Ranks()
        self.n_features, self.n_targets = X.shape[1], Y[:0].shape[1]
        self.n_outputs: int = n_outputs or self.n_targets
        self.feature_names = feature_names
        # Of the user's table: the column that each feature is from, and how many there are.
        self.sources, self.n_columns = np.arange(self.n_features), self.n_features
        self.is_date = np.zeros(self.n_features, bool)  # in days
        self._remembered: dict[Hashable, Any] = {}
        self.scales: dict[Hashable, Any] = {}  # by what they are for, once they have been measured
        counts, of_weights = [0], [Moments.of(np.empty((0, 1)))]
        for start in range(0, len(X), INDEX_STEP):
            span = slice(start, min(start + INDEX_STEP, len(X)))
            kept = None if weights is None and left_out is None else self._kept(span)
            counts.append(span.stop - start if kept is None else len(kept))
            if weights is not None:
                of_weights.append(Moments.of(weights[kept][:, None]))  # type: ignore[index]
        self._kept_before = np.cumsum(counts)
        self.n_given, self.n_local = len(X), int(self._kept_before[-1])  # on this rank, and without those of no weight
        own = Moments(self.n_local, np.ones(1), np.zeros(1)) if weights is None else Moments.join(of_weights)
        self._counts, of_ranks = zip(*self.ranks.gather((self.n_local, own)), strict=True)
        self.n_rows: int = sum(self._counts)
        self.mean_weight = float(Moments.join(of_ranks).mean[0])  # as given

    def of(self, batch: Batch) -> "Dataset":
        """Other rows for the same outputs, for this rank alone."""
        return self._inheriting(Dataset(*batch, n_outputs=self.n_outputs))

    def subset(self, batch: Batch) -> "Dataset":
        """Some of these rows, for this rank alone, which keep the scales that have been measured on all."""
        some = self.of(batch)
        some.scales = dict(self.scales)
        return some

    def dealt_out(self, batch: Batch) -> "Dataset":
        """Other rows for the same outputs, which all ranks have and now share out."""
        own = batch.take(slice(self.ranks.rank, None, self.ranks.size))
        return self._inheriting(Dataset(*own, ranks=self.ranks, n_outputs=self.n_outputs))

    def changed(self, **changes: Any) -> "Dataset":
        """With other arguments for the constructor."""
        given = {name: getattr(self, name) for name in ("ranks", "n_outputs", "feature_names", "groups", "validation")}
        arrays = ("X", "Y", "weights", "jacobians", "left_out", "X_as_predicted")
        given |= {name: getattr(self, f"_{name}") for name in arrays}
        return self._inheriting(Dataset(**given | changes))

    def as_predicted(self) -> "Dataset":
        return self if self._X_as_predicted is None else self.changed(X=self._X_as_predicted, X_as_predicted=None)

    def with_targets(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray], scale: ColumnMap) -> "Dataset":
        """The same rows, with amounts that are computed from X and Y in place of Y."""
        derived = Derived(
            lambda X, Y: function(as_table(X), as_table(Y)), (self._X, self._Y), self.n_features + self.n_targets
        )
        given = self.validation
        changed = self.changed(Y=derived, n_outputs=None, validation=given and given._replace(Y=function(*given[:2])))
        changed.target_map = scale
        return changed

    def with_jacobians_less(self, function: Callable[[np.ndarray], np.ndarray]) -> "Dataset":
        """Less a function of X, if any were given."""
        if self._jacobians is None:
            return self
        sources = self._X, self._jacobians
        return self.changed(
            jacobians=Derived(lambda X, given: given - function(as_table(X)), sources, self._row_values)
        )

    def reweighted(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "Dataset":
        """With weights that are computed from X and the given ones."""
        given = np.broadcast_to(1.0, len(self._X)) if self._weights is None else self._weights
        return self.changed(weights=Derived(function, (self._X, given), self.n_features))

    @property
    def n_observations(self) -> float:
        return self.n_rows * self.observations_per_row

    @property
    def search_size(self) -> int:
        """How many of the rows a search may hold in memory."""
        fitting = SEARCH_VALUES // (self._row_values - 1)
        return min(SEARCH_ROWS, max(tuning.MIN_SEARCH_ROWS, fitting))

    @property
    def has_classes(self) -> bool:
        return self.n_outputs != self.n_targets

    @property
    def has_groups(self) -> bool:
        return self.groups is not None

    @property
    def is_spread(self) -> bool:
        """Whether other processes hold some of the rows."""
        return self.ranks.size > 1

    @property
    def row_bytes(self) -> int:
        """As float32, whatever the rows' type, so that a fit does not depend on it."""
        return 4 * self._row_values

    @property
    def values_per_target(self) -> float:
        """The target itself, and those of its derivatives that are known."""
        given = None if self.jacobian_scales is None else self.summary.jacobians
        return 1.0 if given is None else 1 + self.n_features * float(np.mean(~np.isnan(given)))

    def total(self, sums: np.ndarray) -> np.ndarray:
        """Turn sums over this part into sums over all rows, in place."""
        return self.ranks.sum(sums)

    def agreed(self, value: T) -> T:
        """One value for all parts, where each has computed its own and their last bits may differ."""
        return self.ranks.first(value)

    def from_all_parts(self, value: T) -> list[T]:
        return self.ranks.gather(value)

    def decide(self, choose: Callable[[], T]) -> T:
        """Have one part make a choice for all, from samples already drawn."""
        return self.ranks.decide(choose)

    def share(self, run: Callable[[Job, int], T], jobs: Sequence[Job], n_threads: int) -> list[T]:
        """Have all parts share out jobs on samples already drawn. `run` is told how many threads it may use."""
        return self.ranks.share(run, jobs, n_threads)

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """For what both choosing a plan and following it need."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    def take(self, rows: slice | np.ndarray) -> Batch:
        """A slice of the rows, or those with these ascending numbers."""
        rows, weights = self._positions(rows), None
        if self._weights is not None or self.mean_weight != 1:
            given = np.ones(len(self._X[rows])) if self._weights is None else self._weights[rows].astype(np.float64)
            # Rounding to float32 hides the last bits, in which the weights' overall scale would show.
            weights = (given / self.mean_weight).astype(np.float32)
        jacobians = None if self._jacobians is None else as_table(self._jacobians[rows])
        return Batch(as_table(self._X[rows]), as_table(self._Y[rows]), weights, jacobians)

    def groups_at(self, rows: slice | np.ndarray) -> np.ndarray:
        assert self.groups is not None
        return self.groups[self._positions(rows)]

    def given_weights(self) -> Iterator[np.ndarray]:
        """This rank's, unscaled and in pieces."""
        for rows in row_chunks(len(self._X), 4):
            yield np.ones(rows.stop - rows.start) if self._weights is None else self._weights[rows].astype(np.float64)

    def chunks(self, width: int = 0, least: int = 64) -> Iterator[Batch]:
        """All of this rank's rows in order, `least` or more at a time, leaving room for `width` numbers per row."""
        return (self.take(rows) for rows in row_chunks(self.n_local, self._row_values + width, least))

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """The same random rows of all ranks on every rank; all rows if there are no more than `size`."""
        return Batch.join(self.ranks.gather(self.take(self._draw(size, rng))))

    def sample_with_groups(self, size: int, rng: np.random.Generator) -> tuple[Batch, np.ndarray | None]:
        drawn = self._draw(size, rng)
        groups = np.concatenate(self.ranks.gather(self.groups_at(drawn))) if self.has_groups else None
        return Batch.join(self.ranks.gather(self.take(drawn))), groups

    def weighty_sample(self, size: int, rng: np.random.Generator) -> Batch:
        """About `size` rows whose weights are not negligible."""
        if self._weights is None and not self.is_spread:
            return self.sample(size, rng)
        return self.sample(round(size / self.summary.is_weighty().mean()), rng).without_negligible()

    @cached_property
    def summary(self) -> Batch:
        """The sample from which scales and checks are read. It depends on the rows alone."""
        width = self._row_values if self.has_jacobians else self.n_features
        size = min(tuning.SUMMARY_ROWS, max(tuning.MIN_SUMMARY_ROWS, tuning.SAMPLE_VALUES // width))
        return self.sample(size, np.random.default_rng(0))

    def split(self, numbers: np.ndarray, size: int) -> tuple["Dataset", Batch]:
        """Without this rank's rows of these ascending numbers; and about `size` of those, from all ranks."""
        step = -(-sum(self.ranks.gather(len(numbers))) // size) or 1
        held_out = Batch.join(self.ranks.gather(self.take(numbers[::step])))
        rest = self.changed(left_out=self._locate(numbers))
        rest.scales = dict(self.scales)
        return rest, held_out

    def own(self, numbers: np.ndarray) -> np.ndarray:
        """Those of these numbers among all ranks' rows that are this rank's, as it numbers them."""
        numbers = numbers - sum(self._counts[: self.ranks.rank])
        return numbers[(numbers >= 0) & (numbers < self.n_local)]

    def in_place(self) -> Batch | None:
        """All the rows, if X is in memory as the kernels like it, so that it need not be copied."""
        X = owner = self._X
        while isinstance(owner, np.ndarray) and owner.base is not None:
            owner = owner.base
        is_plain = isinstance(X, np.ndarray) and not isinstance(owner, mmap) and is_table(X) and X.flags.c_contiguous
        return self.take(slice(None)) if is_plain and self.n_local == self.n_given else None

    def take_runs(self, starts: np.ndarray, stops: np.ndarray) -> Batch:
        """Ascending stretches of the rows, joined."""
        if self.n_local < len(self._X):
            return self.take(np.concatenate(list(map(np.arange, starts, stops))))
        return Batch.join([self.take(slice(start, stop)) for start, stop in zip(starts, stops, strict=True)])

    @property
    def _row_values(self) -> int:
        return self.n_features + self.n_targets * (1 + self.n_features * self.has_jacobians)

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """This rank's share of a sample of all ranks' rows: one from each of `size` equal stretches."""
        size = min(size, self.n_rows)
        edges = np.arange(size + 1) * self.n_rows // size
        return self.own(rng.integers(edges[:-1], edges[1:]))

    def _inheriting(self, other: "Dataset") -> "Dataset":
        other.observations_per_row, other.target_map = self.observations_per_row, self.target_map
        other.sources, other.n_columns = self.sources, self.n_columns
        other.is_date, other.trend = self.is_date, self.trend
        other.given_ranges, other.lacks_targets = self.given_ranges, self.lacks_targets
        other.jacobian_scales = self.jacobian_scales if other.has_jacobians else None
        return other

    def _positions(self, rows: slice | np.ndarray) -> slice | np.ndarray:
        if self.n_local == len(self._X):
            return rows
        return self._locate(np.arange(*rows.indices(self.n_local)) if isinstance(rows, slice) else rows)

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
