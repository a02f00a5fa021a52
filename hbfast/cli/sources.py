"""Files of named columns, read a chunk at a time: CSV, TSV and Parquet through DuckDB, and `.npy`."""

import glob
import re
import unicodedata
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from hbfast.network.inputs import row_chunks

NUMERIC_TYPES = ("int", "float", "double", "decimal", "boolean")
# Padding short rows, with a null that no cell can spell, lets every line through as it is: the title, the
# header with its blank or repeated names, and ragged rows, which would otherwise mislead the reader's sniffer.
CSV_OPTIONS = (
    "all_varchar = true, header = false, null_padding = true, nullstr = chr(1), parallel = false, "
    """quote = '"', escape = '"', comment = '', hive_partitioning = false"""
)
MAX_TITLE_ROWS = 50
BLANK, WHOLE, RAGGED = range(3)


class Dialect(NamedTuple):
    """What the user may say of a text file."""

    decimal_comma: bool = False
    encoding: str = "utf-8"
    separator: str | None = None


class Chunk(NamedTuple):
    numbers: np.ndarray  # (rows, columns), NaN where a cell is not a number
    texts: np.ndarray  # (rows, columns) of str, "" where a cell is empty


class Source(ABC):
    path: Path
    names: list[str]
    n_title_rows = n_blank_rows = 0  # passed over: rows above the header, and rows with no cell filled

    @abstractmethod
    def chunks(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Chunk]:
        """These columns as numbers, and those as text."""

    def find(self, name: str) -> int:
        """The column of this name or, failing that, the one that differs only in case, accents' coding or spaces."""
        for matches in (
            [column for column, own in enumerate(self.names) if own == name],
            [column for column, own in enumerate(self.names) if loosely(own) == loosely(name)],
        ):
            if len(matches) > 1:
                raise ValueError(f"{self.path} has {len(matches)} columns named {name!r}. Rename all but one.")
            if matches:
                return matches[0]
        shown = ", ".join(repr(own[:40]) for own in self.names[:20]) + ", ..." * (len(self.names) > 20)
        raise ValueError(f"{self.path} has no column {name!r}. Its columns are {shown}.{self.advice}")

    @property
    def advice(self) -> str:
        return ""

    def cell(self, column: int, row: int) -> str:
        for _, texts in self.chunks([], [column]):
            if row < len(texts):
                break
            row -= len(texts)
        return texts[row, 0]


class Array(Source):
    """A `.npy` file: columns are the fields of a structured array, or else 0, 1, 2 and so on."""

    def __init__(self, path: Path) -> None:
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise ValueError(f"Cannot read {path} as an array of numbers or text: {error}") from None
        if array.ndim != (1 if array.dtype.names else 2):
            raise ValueError(f"{path} must hold a table of rows and columns, not an array of shape {array.shape}.")
        self.path, self.names = path, list(array.dtype.names or map(str, range(array.shape[1])))
        self._columns, self._n_rows = [array[name] for name in array.dtype.names or ()] or list(array.T), len(array)

    def chunks(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Chunk]:
        for rows in row_chunks(self._n_rows, len(numbers) + 8 * len(texts)):
            size = rows.stop - rows.start
            chunk = Chunk(np.full((size, len(numbers)), np.nan), np.empty((size, len(texts)), object))
            for place, column in enumerate(numbers):
                if self._columns[column].dtype.kind in "fiub":
                    chunk.numbers[:, place] = self._columns[column][rows]
            for place, column in enumerate(texts):
                values = self._columns[column][rows]
                chunk.texts[:, place] = np.where(values == values, values.astype(str), "")
            yield chunk


class Table(Source):
    """Every cell of a text file is read as text, so that nothing is retyped behind the user's back."""

    def __init__(self, path: Path, dialect: Dialect, known_name: str | None) -> None:
        self.path, self._dialect = path, dialect
        self._is_text = path.suffix.lower() not in (".parquet", ".pq")
        # An absolute, escaped path is one local file: never a pattern or a URL.
        self._arguments = {"path": glob.escape(str(path.resolve()))}
        self._reader = "read_parquet($path, hive_partitioning = false)"
        if self._is_text:
            self._arguments["encoding"] = dialect.encoding
            if separator := dialect.separator or ("\t" if path.suffix == ".tsv" else ";" * dialect.decimal_comma):
                self._arguments["delim"] = separator
            named = "".join(f", {name} = ${name}" for name in self._arguments if name != "path")
            self._reader = f"read_csv($path, {CSV_OPTIONS}{named})"
        with self._query("*", f"LIMIT {MAX_TITLE_ROWS * self._is_text}") as result:
            self._types = [str(column[1]).lower() for column in result.description]
            self.names = [column[0] for column in result.description]
            top = [[(cell or "").strip() for cell in row] for row in result.fetchall()]
        self._n_top_rows = 0
        if self._is_text:
            self._take_header(top, known_name)

    def _take_header(self, top: list[list[str]], known_name: str | None) -> None:
        """The header is the fullest of the first rows that name the column sought; rows above it are a title."""
        filled = [number for number, row in enumerate(top) if any(row)]
        if not filled:
            raise ValueError(f"{self.path} is empty.")
        naming = [number for number in filled if known_name and loosely(known_name) in map(loosely, top[number])]
        header = max(naming or filled[:1], key=lambda number: sum(map(bool, top[number])))
        self._n_top_rows, self.n_title_rows = header + 1, filled.index(header)
        self.names = top[header][: max(column for column, name in enumerate(top[header]) if name) + 1]

    @property
    def advice(self) -> str:
        if not self._is_text:
            return ""
        with self.path.open(encoding=self._dialect.encoding, errors="replace") as stream:
            start = stream.read(100)
        return f" It begins {start!r}. For numbers like 3,14 pass --decimal-comma; for other cuts, --separator."

    def chunks(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Chunk]:
        columns = [self._row_kind(), *map(self._number, numbers), *map(self._text, texts)]
        self.n_blank_rows = start = 0
        with self._query(", ".join(columns)) as result:
            result.fetchmany(self._n_top_rows)
            while rows := result.fetchmany(1 + 500_000 // len(columns)):
                cells = np.array(rows, object)
                cells = cells[cells[:, 0] != BLANK]
                self.n_blank_rows += len(rows) - len(cells)
                for row in np.flatnonzero(cells[:, 0] == RAGGED)[:1]:
                    raise ValueError(
                        f"Data row {start + row + 1} of {self.path} does not have the header's {len(self.names)} "
                        f"cells. Mend or remove it.{self.advice if start + row == 0 else ''}"
                    )
                start += len(cells)
                yield Chunk(cells[:, 1 : 1 + len(numbers)].astype(np.float64), cells[:, 1 + len(numbers) :])

    def _row_kind(self) -> str:
        if not self._is_text:
            return str(WHOLE)
        cells, width = [f"#{column + 1}" for column in range(len(self._types))], len(self.names)
        blank, no_more = (f"trim(concat({', '.join(part)}, '')) = ''" for part in (cells, ["''", *cells[width:]]))
        return f"CASE WHEN {blank} THEN {BLANK} WHEN #{width} NOT NULL AND {no_more} THEN {WHOLE} ELSE {RAGGED} END"

    def _text(self, column: int) -> str:
        return f"coalesce(nfc_normalize(trim(#{column + 1}::VARCHAR)), '')"

    def _number(self, column: int) -> str:
        if not self._is_text and any(kind in self._types[column] for kind in NUMERIC_TYPES):
            value = f"#{column + 1}"
        else:
            # With decimal commas a point may be a thousands mark, so it must not be read as anything.
            marks = ",." * self._dialect.decimal_comma
            value = f"translate({self._text(column)}, '\N{MINUS SIGN}{marks}', '-.?')"
        return f"coalesce(TRY_CAST({value} AS DOUBLE), 'nan'::DOUBLE)"

    @contextmanager
    def _query(self, columns: str, limit: str = "") -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield connection.execute(f"SELECT {columns} FROM {self._reader} {limit}", self._arguments)
        except duckdb.Error as error:
            # DuckDB goes on to list its own options, which this command does not have.
            reason = " ".join(re.split(r"Possible [fS]|The search space|\n\n", str(error))[0].split())[:400]
            advice = " Save it as UTF-8, or name its --encoding (latin-1 or utf-16)." * ("utf-8" in reason.lower())
            advice += " Look for an unclosed quote, or line ends of two kinds." * ("sniffing" in reason)
            raise ValueError(f"Cannot read {self.path}: {reason}{advice}") from None


def open_source(arguments: Namespace, known_name: str | None) -> Source:
    """`known_name` is a column that the file should have."""
    path, dialect = arguments.data, Dialect(arguments.decimal_comma, arguments.encoding, arguments.separator)
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".npz"):
        raise ValueError(f"Cannot read {path}. Save it as CSV, TSV, Parquet or .npy.")
    return Array(path) if path.suffix.lower() == ".npy" else Table(path, dialect, known_name)


def loosely(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
