from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hbfast.data.tables.cells import Chunk, Table
from hbfast.data.tables.columns import Column, coded_chunks
from hbfast.data.tables.kinds import find_columns
from hbfast.data.tables.spelling import Spelling, time_of
from hbfast.runtime.ranks import Ranks

FORMS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%a, %d %b %Y",
]
MANY = [str(row / 8) for row in range(100)]


def read(cells, name="a", **spelling):
    """The column, its notes and its values, which Arrow's route and Python's must agree on."""
    found = []
    for table in (Table(pa.table({name: cells})), Table(np.array(cells, object)[:, None])):
        columns, notes = find_columns(table.chunks, [name], (), Spelling(**spelling), Ranks())
        chunks = table.chunks([0] * (columns[0].kind != "unused"))
        found.append((columns[0], " ".join(notes), next(coded_chunks(chunks, columns, Spelling(**spelling)))[0]))
    assert found[0][:2] == found[1][:2]
    np.testing.assert_allclose(found[0][2], found[1][2], rtol=1e-15)
    return found[0][0], found[0][1], found[0][2][:, 0]


@pytest.mark.parametrize("clock", ["", " %H:%M", "T%H:%M:%S.%f", " %I:%M:%S %p"])
@pytest.mark.parametrize("form", FORMS)
def test_dates_are_read_as_strptime_reads_them(form, clock):
    seconds = np.random.default_rng(0).uniform(0, 2e9, 60)
    texts = [datetime.fromtimestamp(each, UTC).strftime(form + clock) for each in seconds]
    expected = [datetime.strptime(text, form + clock).replace(tzinfo=UTC).timestamp() / 86400 for text in texts]
    column, _, days = read([*texts, "NA"])
    assert column.kind == "time"
    np.testing.assert_allclose(days, [*expected, np.nan], rtol=1e-14)


def test_offsets_are_applied_and_an_ambiguous_order_must_be_given():
    assert time_of("2024-01-31 10:00-05", "dmy") == time_of("31JAN2024:15:00:00 GMT", "dmy")
    assert read(["1970-01-02T06:00+06:00", "1970-01-02T12:00Z"])[2].tolist() == [1, 1.5]
    assert [read(["01/02/1970"], order=order)[2][0] for order in ("dmy", "mdy")] == [31, 1]
    with pytest.raises(ValueError, match="'01/02/1970' in row 2, which has day, month and year in an unknown order"):
        read(["01/01/1970", "", "01/02/1970"])
    with pytest.raises(ValueError, match="not a date"):
        read(["13/01/1970", "01/13/1970"])


def test_a_year_of_two_digits_is_last_if_the_first_number_runs_through_a_month():
    days = [datetime.fromordinal(738_000 + 9 * step) for step in range(100)]
    assert np.ptp(read([day.strftime("%d-%m-%y") for day in days])[2]) == 891
    assert np.ptp(read([day.strftime("%y/%m/%d") for day in days], order="ymd")[2]) == 891
    with pytest.raises(ValueError, match="unknown order"):
        read([day.strftime("%y/%m/%d") for day in days])


@pytest.mark.parametrize("form", ["%y/%m/%d", "%y-%m-%d 12:00", "%y.%m.%d"])
@pytest.mark.parametrize(("start", "step"), [("2015", "MS"), ("2015", "ME"), ("2001", "QS"), ("2010", "YE")])
def test_months_and_years_with_the_year_first_are_not_taken_for_days(form, start, step):
    dates = pd.date_range(start, "2024-12-31", freq=step)
    with pytest.raises(ValueError, match="unknown order"):
        read(dates.strftime(form).tolist())
    assert np.ptp(read(dates.strftime(form).tolist(), order="ymd")[2]) == (dates[-1] - dates[0]).days


@pytest.mark.parametrize(
    ("form", "n_days"), [("%d/%m/%y", 28), ("%d.%m.%y", 400), ("%m/%d/%y", 15), ("%-d/%-m/%y", 15)]
)
def test_the_order_of_daily_dates_is_found_from_all_chunks_together(form, n_days):
    texts = pd.date_range("2023-02-01", periods=n_days).strftime(form).tolist()
    chunks = [Chunk([pa.array([text])], [row]) for row, text in enumerate(texts)]
    columns, _ = find_columns(lambda some: chunks, ["a"], (), Spelling(), Ranks())
    days = [values.item() for values, _ in coded_chunks(chunks, columns, Spelling())]
    assert days == list(range(19389, 19389 + n_days))


def test_the_first_and_last_dates_of_all_keep_their_values():
    assert read(["0001-01-01"])[2] == (datetime(1, 1, 1) - datetime(1970, 1, 1)).days
    column = Column("a", "time", zone="Asia/Tokyo")
    found = column.coded(np.array(["9999/12/31 23:00 -05:00"], object), Spelling())
    assert found == pytest.approx((datetime(9999, 12, 31) - datetime(1970, 1, 1)).days + 37 / 24, abs=1e-6)


def test_numbers_gaps_and_booleans():
    cells = [" 1.5", "+2e3", "\N{MINUS SIGN}3", ".5", "TRUE", "false", "", "N/A", "null", "?", "#N/A", None]
    np.testing.assert_array_equal(read(cells)[2], [1.5, 2000, -3, 0.5, 1, 0, *[np.nan] * 6])
    found = read(["3,14", "-1", "1.234", "-1.234.567,5"], decimal_comma=True)[2]
    assert found.tolist() == [3.14, -1, 1234, -1234567.5]
    with pytest.raises(ValueError, match=r"'0\.234' in row 1"):
        read(["3,14", "0.234"], decimal_comma=True)


@pytest.mark.parametrize(
    "cells",
    [
        [*MANY, "$2,875"],
        [*MANY, "2020_01"],
        [*MANY, *["pending"] * 300],
        ["1", "2", "3"] * 30 + ["x"],
        [text.replace(".", ",") for text in MANY],
        [f"{text}%" for text in MANY],
        [f"${row * 1000:,}" for row in range(100)],
        [f"{text} kg" for text in MANY],
        [f"{row}kg" for row in range(30)] * 3,
    ],
    ids=lambda cells: cells[-1],
)
def test_numbers_that_are_oddly_written_are_never_categories(cells):
    with pytest.raises(ValueError, match=r"Column 'a' has .* in row \d+, which is not a number"):
        read(cells)


@pytest.mark.parametrize(
    ("name", "cells", "kind", "note"),
    [
        ("a", ["2020_01", "2020_02"] * 20, "category", ""),
        ("a", ["36 months", "60 months"] * 20, "category", ""),
        ("a", ["0", "1", "2", "3+"] * 20, "category", "numbers beside text such as '3+'"),
        ("a", [f"person {row}" for row in range(40)], "unused", "identifier or free text"),
        ("a", ["", "NA"], "unused", "is empty"),
        ("CustomerID", list(map(str, range(40))), "unused", "numbers the rows"),
        ("store_id", list(map(str, range(20))) * 2, "number", ""),
        ("step", list(map(str, range(40))), "number", ""),
        ("acid", list(map(str, range(40))), "number", ""),
    ],
)
def test_what_a_column_holds(name, cells, kind, note):
    column, notes, _ = read(cells, name)
    assert (column.kind, note in notes, bool(notes)) == (kind, True, bool(note))


def test_a_level_is_found_by_its_gist_unless_it_is_known_as_it_is_spelt():
    column = Column("a", "category", ("NA", "007", "OSLO", "Oslo", "True"))
    found = [column.place_of(text) for text in ("na", "7", "Oslo", "OSLO", "true", "Bergen")]
    np.testing.assert_array_equal(found, [0, 1, 3, 2, 4, np.nan])


@pytest.mark.parametrize(
    ("levels", "place"),
    [
        (("NA", "AS", "EU"), np.nan),
        (("NA", "APAC", "Europe"), np.nan),
        (("None", "Mild", "Severe"), np.nan),
        (("Na", "Cl"), np.nan),
        (("-", "+"), np.nan),
        (("NA", "red", "blue"), 0),
        (("NA", "1", "2"), 0),
        (("", "AS", "EU"), 0),
        (("NA", "null", "EU"), 1),
        (("None", "", "Mild"), 1),
    ],
)
def test_a_missing_cell_matches_only_a_level_that_cannot_be_a_real_value(levels, place):
    cells = np.array([None, np.nan, "", "?", "missing", "N/A", "NaN", levels[0], levels[0].lower()], object)
    np.testing.assert_array_equal(Column("a", "category", levels).coded(cells, Spelling()), [place] * 7 + [0, 0])


def test_a_level_that_looks_missing_is_found_in_a_chunk_of_its_own():
    chunks = [Chunk([pa.array(cells * 5)], range(10)) for cells in (["AS", "EU"], ["NA", "NA"])]
    assert find_columns(lambda _: chunks, ["a"], (), Spelling(), Ranks())[0][0].levels == ("NA", "AS", "EU")
