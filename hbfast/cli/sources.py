"""Files of named columns, read a chunk at a time: delimited text, Parquet and `.npy`."""

import base64
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hbfast.cli.points import Points
from hbfast.cli.text import Delimited
from hbfast.data.tables.cells import Chunk, Table, categorical_columns, index_columns, plain_arrow
from hbfast.data.tables.columns import Column, coded_chunks
from hbfast.data.tables.spelling import Spelling, matches
from hbfast.wording import counted

CHUNK_CELLS = 1 << 18
UNREADABLE = (".xlsx", ".xls", ".ods", ".npz", ".zip", ".xz", ".json")


class Source(ABC):
    """Rows are numbered from 1, after the header."""

    path: Path
    names: list[str]
    index: Sequence[str] = ()  # the columns that hold a pandas index
    categorical: Collection[str] = ()  # by their type
    keeps_empty_rows = False  # of separators alone, which else are a spreadsheet's padding

    @abstractmethod
    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]: ...

    def coded(
        self, chunks: Iterable[Chunk], columns: Sequence[Column], spelling: Spelling
    ) -> Iterator[tuple[np.ndarray, Chunk]]:
        """`coded_chunks`, for chunks of this file."""
        return coded_chunks(chunks, columns, spelling)

    @property
    def notes(self) -> list[str]:
        """On what was passed over, once all has been read."""
        return []

    @property
    def advice(self) -> str:
        return ""

    def find(self, name: str) -> int:
        return self.find_all([name])[0]

    def find_all(self, names: Sequence[str]) -> list[int]:
        found = matches(names, self.names)
        for name, places in zip(names, found, strict=True):
            if len(places) > 1:
                raise ValueError(f"{self.path} has {len(places)} columns named {name!r}. Rename all but one.")
            if not places:
                shown = ", ".join(repr(own[:40]) for own in self.names[:20]) + ", ..." * (len(self.names) > 20)
                raise ValueError(f"{self.path} has no column {name!r}. Its columns are {shown}.{self.advice}")
        return [places[0] for places in found]


class Array(Source):
    """A `.npy` file: columns are the fields of a structured array, or else 0, 1, 2 and so on."""

    def __init__(self, path: Path) -> None:
        self.path, array = path, _mapped(path)
        if array.ndim != (1 if array.dtype.names else 2):
            raise ValueError(f"{path} must hold a table of rows and columns, not an array of shape {array.shape}.")
        self.names, self._n_rows = list(array.dtype.names or map(str, range(array.shape[1]))), len(array)

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        for start in range(0, self._n_rows, step := 1 + 4 * CHUNK_CELLS // len(self.names)):
            for cells, rows in Table(np.array(_mapped(self.path)[start : start + step])).chunks(columns):
                yield Chunk(cells, range(start + rows[0] + 1, start + rows[-1] + 2))


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            schema = file.schema_arrow
            self.names, self.index = schema.names, index_columns(schema)
            # Arrow stores the types that it wrote, but gives a dictionary of numbers back as plain numbers.
            if written := (file.metadata.metadata or {}).get(b"ARROW:schema"):
                schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
            self.categorical = categorical_columns(schema)

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        names, start = [self.names[column] for column in columns], 1
        with self._opened() as file:
            for batch in file.iter_batches(1 + 4 * CHUNK_CELLS // len(names), columns=list(set(names))):
                cells = [plain_arrow(batch.column(name)) for name in names]
                yield Chunk(cells, range(start, start := start + len(batch)))

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        """In the default unit, nanoseconds, Spark's INT96 times would wrap around beyond the year 2262."""
        with (
            _reading(self.path),
            pq.ParquetFile(pa.OSFile(str(self.path)), pre_buffer=False, coerce_int96_timestamp_unit="us") as file,
        ):
            yield file


class Text(Source):
    """Every cell is read as text, so that nothing is retyped behind the user's back."""

    def __init__(self, path: Path, arguments: Namespace, known_name: str | None) -> None:
        self.path = path
        with _reading(path):
            self._file = Delimited(path, arguments.encoding, arguments.separator, known_name)
        self.names, self._notes = self._file.names, list[str]()
        # Where points stand between thousands, commas are decimal and do not separate cells.
        self._knows_points = arguments.decimal_comma or arguments.decimal_point or self._file.separator == ","

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        start, width = 1, len(self.names)
        with _reading(self.path):
            for cells in self._file.cells(CHUNK_CELLS, self.keeps_empty_rows):
                texts = (pa.array(cells[column::width], pa.string()) for column in columns)
                yield Chunk(list(texts), range(start, start := start + len(cells) // width))

    def coded(
        self, chunks: Iterable[Chunk], columns: Sequence[Column], spelling: Spelling
    ) -> Iterator[tuple[np.ndarray, Chunk]]:
        points = Points()
        for values, chunk in coded_chunks(chunks, columns, spelling):
            if not self._knows_points:
                points.add(columns, values, chunk)
            yield values, chunk
        self._notes = points.conclude()

    @property
    def notes(self) -> list[str]:
        return self._notes + [
            f"Passed over {counted(n, 'row')} of {self.path} {which}."
            for which, n in self._file.passed_over.items()
            if n
        ]

    @property
    def advice(self) -> str:
        return self._file.advice


def open_source(path: Path, arguments: Namespace, known_name: str | None) -> Source:
    """`known_name` is a column that the file should have."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if (suffix := path.suffix.lower()) in UNREADABLE:
        raise ValueError(f"Cannot read {path}. Save it as CSV, TSV, Parquet or .npy.")
    if suffix in (".npy", ".parquet", ".pq"):
        return Array(path) if suffix == ".npy" else Parquet(path)
    return Text(path, arguments, known_name)


def spelling_of(arguments: Namespace, may_change_roles: bool) -> Spelling:
    commas = (
        "With --decimal-comma a point can only stand between thousands."
        if arguments.decimal_comma
        else "For 3,14 or 1.234.567 pass --decimal-comma."
    )
    roles = " Or name the column in --categorical or --drop; for a target of classes, pass --task classification."
    return Spelling(
        arguments.decimal_comma,
        arguments.dates,
        "data row",
        f"Write plain numbers, and leave gaps blank. {commas}{roles * may_change_roles}",
        f"Write dates as 2024-01-31, or pass --dates dmy, mdy or ymd.{roles * may_change_roles}",
    )


def _mapped(path: Path) -> np.ndarray:
    with _reading(path):
        return np.lib.format.open_memmap(path, mode="r")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {path}: {error}. Name its --encoding, such as cp1252 for Windows, or utf-16."
        ) from None
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"Cannot read {path}: {str(error).rstrip('.')}.") from None
