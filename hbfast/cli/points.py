"""Whether the points in a file's numbers are decimal points, or could all stand between thousands."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from hbfast.data.tables.cells import Chunk
from hbfast.data.tables.columns import NUMBER, UNUSED, Column
from hbfast.data.tables.spelling import THOUSANDS

ADVICE = "Pass --decimal-comma if points stand between thousands, or --decimal-point if they do not."


class Points:
    """One number such as 0.125 or 4.95 settles it for the whole file."""

    def __init__(self) -> None:
        self._are_decimal = False
        self._doubts: dict[str, str] = {}  # by column
        self._with_whole_numbers: set[str] = set()

    def add(self, columns: Sequence[Column], values: np.ndarray, chunk: Chunk) -> None:
        """A chunk of text, and its coded values."""
        used = [(place, column) for place, column in enumerate(columns) if column.kind != UNUSED]
        for (place, column), cells in zip(used, chunk.columns, strict=False):
            if self._are_decimal or column.kind != NUMBER:
                continue
            is_number, has_point = ~np.isnan(values[:, place]), np.asarray(pc.match_substring(cells, "."))
            if (is_number & ~has_point).any():
                self._with_whole_numbers.add(column.name)
            if len(rows := np.flatnonzero(is_number & has_point)):
                texts = pc.utf8_trim_whitespace(cells.take(rows))
                self._are_decimal = not pc.all(pc.match_substring_regex(texts, f"^{THOUSANDS.pattern}$")).as_py()
                self._doubts.setdefault(
                    column.name,
                    f"Column {column.name!r} has {texts[0].as_py()!r} in data row {chunk.rows[rows[0]]}, "
                    "whose point could stand between thousands.",
                )

    def conclude(self) -> list[str]:
        """Refuse 4.950 beside 950. Three decimals in every number are a common format, and only get a note."""
        doubts = {} if self._are_decimal else self._doubts
        if refused := [doubt for name, doubt in doubts.items() if name in self._with_whole_numbers]:
            raise ValueError(f"{refused[0]} {ADVICE}")
        return [f"{doubt} It is read as a decimal point. {ADVICE}" for doubt in list(doubts.values())[:1]]
