"""Delimited text: its separator, its header, and rows that are either whole or refused."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from hbfast.data.tables.spelling import NUMBER, loosely

SEPARATORS = ("\t", ";", ",", "|")
TITLE_ROWS, LONGEST_CELL = 50, 1 << 24


class Header(NamedTuple):
    fit: tuple[bool, bool, int, int]  # the better, the likelier the separator
    separator: str
    names: list[str]
    n_title_rows: int
    n_lines: int  # up to its end


class Delimited:
    """Python's reader is the one at hand that refuses a stray quote. Others take the rest of the file for one cell."""

    def __init__(self, path: Path, encoding: str, separator: str | None, known_name: str | None) -> None:
        csv.field_size_limit(LONGEST_CELL)
        self._path, self._encoding = path, encoding
        with closing(self._lines()) as lines:
            self._top = list(islice(lines, 2 * TITLE_ROWS))
        if not any(map(str.strip, self._top)):
            raise ValueError("it is empty")
        separators = [separator.replace("\\t", "\t")] if separator else SEPARATORS
        self._header = max(_header(self._top, each, known_name) for each in separators)
        self.names, self.separator, self.passed_over = self._header.names, self._header.separator, Counter[str]()

    @property
    def advice(self) -> str:
        return f" It begins {''.join(self._top)[:100]!r}. If it is cut wrongly, name its --separator or --encoding."

    def cells(self, count: int, keeps_empty_rows: bool) -> Iterator[list[str]]:
        """About so many at a time, of whole rows."""
        width, cells, n_rows, line = len(self.names), [], 0, 0
        self.passed_over, n_skipped = Counter({"above the header": self._header.n_title_rows}), self._header.n_lines
        looked_at = ("", self.names[0], "\N{BYTE ORDER MARK}" + self.names[0])
        reader = _reader(islice(self._lines(), n_skipped, None), self._header.separator, strict=True)
        try:
            for row in reader:
                if reader.line_num > line + 1 and _are_several_rows(row, self._header.separator):
                    raise csv.Error("it takes in the rows below")
                line = reader.line_num
                if len(row) != width or row[0].strip() in looked_at:
                    if reason := self._why_no_data(row, keeps_empty_rows):
                        self.passed_over[reason] += 1
                        continue
                    if len(row) < width or any(map(str.strip, row[width:])):
                        raise ValueError(
                            f"data row {n_rows + 1}, on line {n_skipped + line}, does not have the header's {width} "
                            f"cells. Mend or remove it.{self.advice * (n_rows == 0)}"
                        )
                    del row[width:]
                cells += row
                n_rows += 1
                if len(cells) >= count:
                    yield cells
                    cells = []
        except csv.Error as error:
            raise ValueError(
                f"line {n_skipped + line + 1} has a stray quote ({error}). Remove it, or quote the cell and double it"
            ) from None
        if cells:
            yield cells

    def _why_no_data(self, row: list[str], keeps_empty_rows: bool) -> str | None:
        cells = [cell.strip().lstrip("\N{BYTE ORDER MARK}") for cell in row]
        if not any(cells):
            return None if keeps_empty_rows and len(cells) >= len(self.names) else "with no cell filled"
        is_header = cells[: len(self.names)] == self.names and not any(map(NUMBER.fullmatch, cells))
        return "that repeat the header" if is_header and len(self.names) > 1 else None

    def _lines(self) -> Any:
        """Arrow unpacks by the suffix, and refuses a truncated file."""
        with io.TextIOWrapper(pa.input_stream(str(self._path)), self._encoding) as stream:
            yield stream.readline().removeprefix("\N{BYTE ORDER MARK}")
            yield from stream


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    if len(separator) > 1:
        given, separator = separator, "\x1f"
        lines = (line.replace(given, separator) for line in lines)
    after_quote = re.compile(f'" +(?={re.escape(separator)}|$)' if separator != " " else '" +$')
    tidied = (after_quote.sub('"', line) if '" ' in line else line for line in lines)
    return csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=strict)


def _header(top: list[str], separator: str, known_name: str | None) -> Header:
    """The first row that names the known column and is as wide as most. Rows above it are a title."""
    reader = _reader(top, separator, strict=False)
    rows = [(cells, reader.line_num) for row in reader if any(cells := [cell.strip() for cell in row])] or [([""], 1)]
    spans = [max((place + 1 for place, cell in enumerate(cells) if cell), default=1) for cells, _ in rows]
    usual = max(Counter(spans).items(), key=lambda pair: pair[::-1])[0]
    naming = [
        number
        for number, (cells, _) in enumerate(rows[:TITLE_ROWS])
        if known_name is not None and loosely(known_name) in map(loosely, cells)
        # A row of data may hold the name too.
        if not (any(map(NUMBER.fullmatch, cells)) and max(spans[:number], default=0) >= spans[number] > 1)
    ]
    number = next(chain((number for number in naming if spans[number] >= usual), naming, [0]))
    names, n_lines = rows[number][0][: spans[number]], rows[number][1]
    n_alike = sum(
        len(cells) >= len(names) >= span for (cells, _), span in zip(rows[number:], spans[number:], strict=True)
    )
    return Header((bool(naming), len(names) > 1, n_alike, len(names)), separator, names, number, n_lines)


def _are_several_rows(row: list[str], separator: str) -> bool:
    """Whether two stray quotes have made one row of several: its first and last lines, and most, are then whole."""
    lines = [line.split(separator) for line in separator.join(row).split("\n") if line]
    whole = [len(cells) >= len(row) and not any(cells[len(row) :]) for cells in lines]
    return len(row) > 1 and whole[0] and whole[-1] and 2 * sum(whole) > len(whole)
