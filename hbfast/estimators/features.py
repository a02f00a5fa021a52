"""How an estimator takes X: as it is if that is finite numbers, and otherwise through its encoder."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from hbfast.data.dataset import Dataset, Derived
from hbfast.data.scaling import column_ranges
from hbfast.data.sparse import fit_projection, is_thin
from hbfast.data.tables.cells import Table, is_frame
from hbfast.data.tables.choice import encoded, for_training, widened
from hbfast.data.tables.columns import NUMBER, UNUSED, Coded, Column, coded_chunks
from hbfast.data.tables.encoder import Encoder
from hbfast.data.tables.inputs import Inputs, Projected, Value
from hbfast.data.tables.kinds import IDENTIFIER_NAME, find_columns
from hbfast.data.tables.spelling import Spelling, matches
from hbfast.losses import Loss
from hbfast.network import inputs
from hbfast.network.model import Network
from hbfast.runtime.memory import require_memory
from hbfast.runtime.ranks import Ranks

T = TypeVar("T")


class TableEstimator(BaseEstimator):
    plan: Any
    scale: bool
    network_: Network
    encoder_: Encoder | None

    def encode(self, X: Any) -> np.ndarray:
        """Give the numbers that `network_` takes for these rows. Its `feature_names` say what they are.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.

        Returns
        -------
        ndarray of shape (n_samples, network_.n_features)
            X itself, if that and the training rows are finite numbers.

        Examples
        --------
        >>> table = np.array([[0.5, "red"], [np.nan, "blue"]] * 20, object)
        >>> hbfast.RBFRegressor().fit(table, [1, 2] * 20).encode(table[:2]).tolist()
        [[0.5, 0.0, 1.0], [0.5, 1.0, 0.0]]
        """
        return self._encoded(self._fitted_queries(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _first_table(self, X: Any, min_rows: int) -> Table | Coded | csr_array:
        """Of a fresh fit, whose columns it records."""
        is_sparse = issparse(X) or self._plans_projection()
        table = X if isinstance(X, Coded) else (checked_sparse if is_sparse else checked_table)(X, min_rows, self)
        names = None if issparse(table) else table.names
        if repeated := [name for name, count in Counter(names or ()).items() if count > 1]:
            raise ValueError(f"X has several columns named {repeated[0]!r}. Rename all but one.")
        self.encoder_, self.n_features_in_ = None, table.shape[1]
        if names:
            self.feature_names_in_ = np.array(names, object)
        return table

    def _first_rows(
        self, table: Table | Coded | csr_array, dataset_of: Callable[[Any], Dataset], ranks: Ranks, streams: bool
    ) -> Dataset:
        """Fit an encoder, if the table needs one."""
        ranks.require_same("whether X is sparse", issparse(table))
        if isinstance(table, csr_array):
            if self._projects(table, ranks, streams):
                return self._projected(table, dataset_of)
            with ranks.failing_together():
                table = checked_table(table, 0, self)
        names, planned = self._column_names(), self._planned_inputs()
        values, n_gaps = table.values if isinstance(table, Coded) else table.array, None
        with ranks.failing_together():
            if values is not None:
                n_gaps = inputs.count_gaps(values, "X", self._feature_names())
        is_plain = all(ranks.gather(n_gaps is not None and not n_gaps.any())) and not planned
        if isinstance(table, Coded):
            columns = table.columns
        elif is_plain:
            rows = dataset_of(values)
            return rows if streams or not self.scale else _without_identifiers(rows, table)
        else:
            columns = columns_of(table, range(len(names)), names, ranks)
            with ranks.failing_together():
                values = _values_of(table, columns)
            n_gaps = n_gaps if values is table.array else None
        n_gaps = ranks.sum(inputs.count_gaps(values, "X") if n_gaps is None else n_gaps)
        if self.plan is not None and not planned and (n_gaps.any() or any(each.kind != NUMBER for each in columns)):
            planned = tuple(map(Value, range(len(columns))))
        self.encoder_, rows = encoded(
            dataset_of(values), Coded(values, columns), n_gaps, planned, self._loss().logarithmic
        )
        return rows.as_predicted() if self._holds_every_row() else rows

    def _projects(self, matrix: csr_array, ranks: Ranks, streams: bool) -> bool:
        if self.plan is not None:
            return self._plans_projection()
        return is_thin(matrix, ranks) and not (streams or self._holds_every_row())

    def _plans_projection(self) -> bool:
        return any(isinstance(each, Projected) for each in getattr(self.plan, "inputs", ()))

    def _projected(self, matrix: csr_array, dataset_of: Callable[[Any], Dataset]) -> Dataset:
        numbered = dataset_of(np.arange(float(matrix.shape[0]))[:, None])
        projection, dense = fit_projection(matrix, numbered, self.plan and self.plan.n_features)
        self.encoder_ = Encoder.after(projection)
        return dataset_of(dense).changed(X_as_predicted=projection(matrix), feature_names=self.encoder_.input_names)

    def _further_rows(self, values: Any, dataset_of: Callable[[Any], Dataset], ranks: Ranks) -> Dataset:
        """For the encoder that the first rows gave."""
        with ranks.failing_together():
            n_gaps = inputs.count_gaps(values, "X", self._feature_names())
        rows, n_gaps = dataset_of(values), ranks.sum(n_gaps)
        if not rows.n_rows or (self.encoder_ is None and not n_gaps.any()):
            return rows
        self.encoder_ = self.encoder_ and widened(self.encoder_, rows)
        self._warn_of_surprises(n_gaps, encoder := self._encoder())
        return for_training(encoder, rows, values)

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _holds_every_row(self) -> bool:
        """Whether there is a limit on each row's error."""
        return False

    def _planned_inputs(self) -> tuple[Inputs, ...]:
        """With their columns found by name, where both X and the plan have names."""
        if self.plan is None:
            return ()
        planned, names, given = self.plan.inputs, self.plan.feature_names, self._feature_names()
        if not (names and given) or names == given:
            return planned
        if not planned:  # the network takes the columns as they come
            raise ValueError(f"The plan is for the columns {list(names)}, in that order, but X has {list(given)}.")
        needed = sorted({place for each in planned for place in each.signs})
        places = dict(zip(needed, _by_name([Column(names[place]) for place in needed], given), strict=True))
        return tuple(each.moved(places) for each in planned)

    def _fitted_queries(self, X: Any) -> Any:
        if not hasattr(self, "network_"):  # scikit-learn's check is slow beside one row's prediction
            check_is_fitted(self)
        return self._queries(X)

    def _queries(self, X: Any, min_rows: int = 0) -> Any:
        """Coded, in the columns of the fit."""
        if isinstance(X, Coded):
            return self.encoder_.codes_of(X) if self.encoder_ else X.values
        if self.encoder_ and self.encoder_.projection:
            validate_data(self, matrix := checked_sparse(X, min_rows), reset=False, skip_check_array=True)
            return self.encoder_.projection(matrix)
        table = checked_table(X, min_rows, self)
        if hasattr(self, "columns_") and set(self.columns_["features"]) <= set(table.names or ()):
            encoder = self._table_encoder()
            values = coded(table, encoder.columns, _by_name(encoder.columns, table.names or ()))
            self._warn_of_surprises(inputs.count_gaps(values, "X"), encoder)
            return encoder(values)
        places = self._places(X, table)
        if table.array is not None and places is None and (self.encoder_ is None or self.encoder_.takes_numbers):
            return table.array
        return coded(table, self._columns(), places or range(table.shape[1]))

    def _places(self, X: Any, table: Table) -> list[int] | None:
        """Where the table has each column; None if in its own place. A model of plain numbers from Python keeps
        to scikit-learn's rules, and others find their columns by name."""
        names, given = self._feature_names(), table.names
        if given == names and table.shape[1] == self.n_features_in_:
            return None
        if not (given and names and (self.encoder_ or hasattr(self, "target_names_"))):
            shaped = X if hasattr(X, "columns") else np.empty((0, table.shape[1]))
            validate_data(self, shaped, reset=False, skip_check_array=True)
        return _by_name(self._columns(), given) if given and names else None

    def _encoded(self, values: Any, fills: np.ndarray | None = None) -> np.ndarray:
        n_gaps = inputs.count_gaps(values, "X", self._feature_names())
        if self.encoder_ is None and not n_gaps.any():
            return values[:]
        self._warn_of_surprises(n_gaps, encoder := self._encoder(fills))
        return encoder(values[:])

    def _evaluated(self, values: Any, evaluate: Callable[[np.ndarray], T], width: int = 0) -> Iterator[tuple[slice, T]]:
        """A chunk at a time. Gaps among plain numbers are looked for only once the kernels have met one."""
        encoder = self.encoder_
        if encoder:
            self._warn_of_surprises(inputs.count_gaps(values, "X", self._feature_names()), encoder)
        for rows in inputs.row_chunks(len(values), self.network_.n_features + 2 * self.network_.n_outputs + width):
            try:
                found = evaluate(encoder(values[rows]) if encoder else values[rows])
            except ValueError:
                if encoder or not (n_gaps := inputs.count_gaps(values, "X", self._feature_names())).any():
                    raise
                self._warn_of_surprises(n_gaps, encoder := self._encoder())
                found = evaluate(encoder(values[rows]))
            yield rows, found

    def _warn_of_surprises(self, n_gaps: np.ndarray, encoder: Encoder) -> None:
        if n_gaps.any() and (message := encoder.surprises(n_gaps)):
            warnings.warn(message, stacklevel=2)

    def _encoder(self, fills: np.ndarray | None = None) -> Encoder:
        """For plain numbers, one that fills gaps with the network's offsets, which are the medians."""
        fills = self.network_.input_offset if fills is None else fills
        return self.encoder_ or Encoder.filling(self._column_names(), fills)

    def _table_encoder(self) -> Encoder:
        """In format 1, a model from a file has the network's own features, and describes the file's in `columns_`."""
        described = getattr(self, "columns_", None)
        return Encoder.of_format_1(described, self.network_.input_offset) if described else self._encoder()

    def _columns(self) -> tuple[Column, ...]:
        return self.encoder_.columns if self.encoder_ else tuple(map(Column, self._column_names()))

    def _feature_names(self) -> tuple[str, ...] | None:
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _column_names(self) -> tuple[str, ...]:
        return self._feature_names() or numbered_names(self.n_features_in_)


def checked_table(X: Any, min_rows: int, estimator: Any = None) -> Table:
    if isinstance(X, Table):
        return X
    if hasattr(X, "collect_schema") and hasattr(X, "collect"):
        raise TypeError("X is a lazy frame, which has no rows yet. Pass X.collect().")
    if hasattr(X, "toarray"):
        size = X.shape[0] * X.shape[-1] * X.dtype.itemsize
        require_memory(
            size,
            f"A sparse X of shape {X.shape}, made dense,",
            "Fit on all the rows at once, without missing values or max_error, so that it can stay sparse.",
        )
        X = X.toarray()
    elif np.ma.is_masked(X):
        X = X.astype(object if X.dtype.kind in "OUS" else float).filled(np.nan)
    if not is_frame(X):
        X = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=min_rows, estimator=estimator)
    table = Table(X)
    if table.shape[0] < min_rows or not table.shape[1]:
        raise ValueError(f"X must have rows and columns, but has the shape {table.shape}.")
    return table


def checked_sparse(X: Any, min_rows: int, estimator: Any = None) -> csr_array:
    """Each cell has at most one entry, and none is zero."""
    matrix = csr_array(
        check_array(
            X,
            "csr",
            dtype=float,
            ensure_all_finite="allow-nan",
            ensure_min_samples=min_rows,
            copy=True,
            estimator=estimator,
        )
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def read_table(X: Any) -> Coded:
    """As a fresh fit would."""
    table = checked_table(X, min_rows=1)
    places = range(table.shape[1])
    columns = columns_of(table, places, table.names or numbered_names(len(places)), Ranks())
    return Coded(_values_of(table, columns), columns)


def numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{place}" for place in range(count))


def coded(table: Table, columns: Sequence[Column], places: Sequence[int]) -> np.ndarray:
    """`places` says where the table has each column."""
    used = [place for place, column in zip(places, columns, strict=True) if column.kind != UNUSED]
    values, start = np.empty((table.shape[0], len(columns))), 0
    for chunk, _ in coded_chunks(table.chunks(used), columns, Spelling()):
        values[start : (start := start + len(chunk))] = chunk
    return values


def columns_of(table: Table, places: Sequence[int], names: Sequence[str], ranks: Ranks) -> tuple[Column, ...]:
    """Those in these places."""
    declared = {number for number, place in enumerate(places) if place in table.declared}
    texts = {number for number, place in enumerate(places) if table.holds_text(place)}
    columns, notes = find_columns(
        lambda some: table.chunks([places[number] for number in some]),
        [names[place] for place in places],
        set().union(*ranks.gather(declared)),
        Spelling(),
        ranks,
        set().union(*ranks.gather(texts)),
    )
    if notes and ranks.rank == 0:
        warnings.warn(" ".join(notes), stacklevel=2)
    return columns


def _values_of(table: Table, columns: Sequence[Column]) -> np.ndarray:
    """Numbers are their own code, and are not copied."""
    if table.array is not None and all(column.kind in (NUMBER, UNUSED) for column in columns):
        return table.array
    return coded(table, columns, range(len(columns)))


def _without_identifiers(rows: Dataset, table: Table) -> Dataset:
    """A network must take plain numbers as they are, so a column that numbers the rows is ignored as a constant is."""
    names = table.names or ()
    suspects = [place for place, name in enumerate(names) if IDENTIFIER_NAME.fullmatch(name)]
    if not 0 < len(suspects) < len(names):
        return rows
    kept = np.ones(len(names), bool)
    kept[suspects] = [column.kind != UNUSED for column in columns_of(table, suspects, names, rows.ranks)]
    if kept.all():
        return rows
    blanked = rows.changed(X=Derived(lambda values: values * kept, (table.array,)))
    blanked.given_ranges = column_ranges(rows)
    return blanked


def _by_name(columns: Sequence[Column], names: Sequence[str]) -> list[int]:
    found = matches([column.name for column in columns], names)
    pairs = zip(columns, found, strict=True)
    if faulty := [column.name for column, places in pairs if column.kind != UNUSED and len(places) != 1]:
        raise ValueError(f"X must have the columns {faulty}, once each, as in the fit.")
    return [places[0] if places else -1 for places in found]
