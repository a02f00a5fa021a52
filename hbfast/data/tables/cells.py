"""Arrays and pandas, polars and Arrow tables, all as columns of cells that are read a chunk at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hbfast.data.tables.spelling import GAPS, text_of
from hbfast.network.inputs import column_names, row_chunks

Cells = Any  # a NumPy array or an Arrow one
CELL_SIZE = 4  # in floats, for text
USUAL_GAPS = pa.array(sorted({spelt for gap in GAPS for spelt in (gap, gap.upper(), gap.title())} | {"NaN"}))


class Chunk(NamedTuple):
    columns: list[Cells]
    rows: Sequence[int]  # their numbers, for messages


class Table:
    """`array` has all the cells if the columns' types are numbers. `declared` columns are categories by their type."""

    def __init__(self, X: Any) -> None:
        self.array: np.ndarray | None = None
        self.declared: set[int] = set()
        self._columns: Any
        self._has_types = is_frame(X)
        if hasattr(X, "iloc"):
            self._from_pandas(X)
        elif not isinstance(X, np.ndarray):
            X = X.to_arrow() if hasattr(X, "to_arrow") else pa.table(X)
            self._from_arrow(X := X.drop_columns(index_columns(X.schema)))
        elif X.dtype.names:
            self._columns = [X[name] for name in X.dtype.names]
        elif X.dtype.kind in "fiub":
            self.array, self._columns = X, X.T
        else:
            self._columns = list(X.T)
        self.names: tuple[str, ...] | None = X.dtype.names if isinstance(X, np.ndarray) else column_names(X)
        self.shape: tuple[int, int] = (len(X), len(self._columns) if self.array is None else self.array.shape[1])

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        for rows in row_chunks(self.shape[0], CELL_SIZE * len(columns)):
            yield Chunk([self._cells(column, rows) for column in columns], range(rows.start, rows.stop))

    def holds_text(self, column: int) -> bool:
        """Whether that is the column's own type, which in a plain array it cannot be."""
        if self.array is not None or not self._has_types or not self.shape[0]:
            return False
        cells = self._cells(column, slice(0, min(self.shape[0], 64)))
        return _holds_text(cells.type) if isinstance(cells, pa.Array) else any(isinstance(each, str) for each in cells)

    def _from_pandas(self, frame: Any) -> None:
        types = list(frame.dtypes)
        self.declared = {number for number, kind in enumerate(types) if is_categorical(kind)}
        if all(kind.kind in "fiub" for kind in types):
            plain = all(isinstance(kind, np.dtype) and kind.kind != "b" for kind in types)
            self._columns = _ByPlace(frame)  # since the array may round large whole numbers
            self.array = frame.to_numpy() if plain else frame.to_numpy(float, na_value=np.nan)
        else:
            is_exact = len(frame) == 1 and (row := frame.iloc[0]).dtype.kind == "O"
            self._columns = _single(row) if is_exact else [each.array for _, each in frame.items()]

    def _from_arrow(self, table: pa.Table) -> None:
        self._columns, types = table.columns, table.schema.types
        categorical = categorical_columns(table.schema)
        self.declared = {number for number, name in enumerate(table.column_names) if name in categorical}
        if types and not self.declared and all(map(_holds_numbers, types)):
            self.array = np.empty(table.shape, "f4" if set(types) == {pa.float32()} else "f8")
            for number, column in enumerate(self._columns):
                self.array[:, number] = as_floats(column.combine_chunks())
        elif len(table) == 1:
            self._columns = _single([column.to_pylist()[0] for column in self._columns])

    def _cells(self, column: int, rows: slice) -> Cells:
        cells = self._columns[column]
        cells = cells if rows.stop - rows.start == len(cells) else cells[rows]
        if hasattr(cells, "isna"):
            cells = _out_of_pandas(cells)
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        if isinstance(cells, pa.Array):
            return plain_arrow(cells)
        array = np.asarray(cells)
        return pa.array(array.astype(f"{array.dtype.kind}8[us]")) if array.dtype.kind in "mM" else array


class Stacked(Table):
    """The rows of one table, and then those of another, which has each of the first's columns in these `places`."""

    def __init__(self, first: Table, second: Table, places: Sequence[int]) -> None:
        self._first, self._second, self._places = first, second, places
        self.array, self.declared, self.names = None, first.declared, first.names
        self.shape = first.shape[0] + second.shape[0], first.shape[1]

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        yield from self._first.chunks(columns)
        yield from self._second.chunks([self._places[column] for column in columns])

    def holds_text(self, column: int) -> bool:
        return self._second.holds_text(self._places[column])


class _ByPlace:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __getitem__(self, column: int) -> Any:
        return self._frame.iloc[:, column].array


def is_frame(X: Any) -> bool:
    """Rather than something that NumPy should make an array of."""
    has_columns = hasattr(X, "columns") and (hasattr(X, "iloc") or hasattr(X, "__arrow_c_stream__"))
    return has_columns or (isinstance(X, np.ndarray) and X.ndim == 1 and bool(X.dtype.names))


def index_columns(schema: pa.Schema) -> list[str]:
    """Those in which pandas has stored its index."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if name in schema.names]


def is_categorical(kind: Any) -> bool:
    """Whether this type, from pandas or Arrow, is one of categories."""
    return hasattr(kind, "categories") or isinstance(getattr(kind, "pyarrow_dtype", kind), pa.DictionaryType)


def categorical_columns(schema: pa.Schema) -> set[str]:
    """By their type, or by the note that pandas leaves, since Parquet keeps that type only for text."""
    notes = (schema.pandas_metadata or {}).get("columns", ())
    noted = {each.get("field_name", each["name"]) for each in notes if each["pandas_type"] == "categorical"}
    return {each.name for each in schema if is_categorical(each.type) or each.name in noted}


def plain_arrow(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return plain_arrow(cells.dictionary).take(cells.indices)
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells


def distinct(cells: Cells) -> tuple[list[str], np.ndarray]:
    """Texts, which may repeat, and for each cell which of them it has."""
    try:
        if isinstance(cells, pa.Array):
            found = cells.dictionary_encode(null_encoding="encode")
            return list(map(text_of, found.dictionary.to_pylist())), found.indices.to_numpy()
        places: dict[object, int] = {}
        which = [places.setdefault(cell, len(places)) for cell in cells.tolist()]
    except (TypeError, pa.ArrowNotImplementedError) as error:
        raise TypeError(f"Each cell of the argument must be a string, a number or a date ({error}).") from None
    return list(map(text_of, places)), np.array(which, np.intp)


def are_booleans(cells: Cells) -> bool:
    return bool(cells.dtype == bool if isinstance(cells, np.ndarray) else pa.types.is_boolean(cells.type))


def as_floats(cells: Cells, decimal_comma: bool = False) -> np.ndarray | None:
    """All at once, with NaN for gaps and durations in seconds. None if some cells need a closer look."""
    if isinstance(cells, np.ndarray):
        return cells.astype(np.float64) if cells.dtype.kind in "fiub" else None
    if pa.types.is_duration(cells.type):
        return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if _holds_numbers(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if pa.types.is_decimal(cells.type):  # only by way of text are they rounded correctly
        return as_floats(cells.cast(pa.string()))
    if decimal_comma and _holds_text(cells.type):
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    numbers = _parsed(cells, pa.float64())
    return None if numbers is None else numbers.to_numpy(zero_copy_only=False)


def as_days(cells: Cells) -> tuple[np.ndarray, str | None] | None:
    """Likewise for times, as days since 1970, and their zone. Where there is one, the days are those of UTC."""
    if isinstance(cells, np.ndarray):
        return None
    typed = pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
    times = cells if typed else _parsed(cells, pa.timestamp("us")) or _parsed(cells, pa.timestamp("us", "UTC"))
    if times is None:
        return None
    since = times.to_numpy(zero_copy_only=False).astype("M8[us]") - np.datetime64(0, "us")
    return since / np.timedelta64(1, "D"), getattr(times.type, "tz", None)


def _out_of_pandas(cells: Any) -> Any:
    """NumPy would lose the zone of times, and round large integers if any are missing."""
    if hasattr(cells, "categories"):
        return cells.astype(object)
    is_nullable = cells.dtype.kind in "iu" and hasattr(cells, "__arrow_array__")
    return pa.array(cells) if is_nullable or cells.dtype.kind in "mM" or is_categorical(cells.dtype) else cells


def _single(row: Any) -> list[np.ndarray]:
    """One row is far quicker to read as Python's values than column by column."""
    return list(np.fromiter(row, object, len(row))[:, None])


def _parsed(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow is slow to fail, so a few cells go first."""
    if not _holds_text(cells.type):
        return None
    try:
        for some in (cells[:32], cells):
            trimmed = pc.ascii_trim_whitespace(some)
            found = pc.if_else(pc.is_in(trimmed, USUAL_GAPS), None, trimmed).cast(kind)
    except pa.ArrowInvalid:
        return None
    return found


def _holds_numbers(kind: pa.DataType) -> bool:
    return any(
        test(kind) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
    )


def _holds_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))
