"""What the text in a cell means: a gap, a number, a time or just a word."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

SURE_GAPS = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "nat", "null", "\\n", "?"})
GAPS = SURE_GAPS | {"none", "nil", "missing", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}  # these may be classes
NULL_WORDS = frozenset({"NA", "NaN", "nan", "NaT", "NULL", "null"})  # as programs write them; "Na" is sodium
BOOLEANS = {"true": 1.0, "false": 0.0}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
THOUSANDS = re.compile("[-+\N{MINUS SIGN}]?" r"[1-9]\d{0,2}(\.\d{3})+(,\d*)?", re.ASCII)  # with points between them
INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
# With a currency, a percent sign, brackets, or other marks between its digits.
DRESSED_NUMBER = re.compile(
    r"[-+\u2212(]?(?:[A-Z]{0,2}[$€£¥₹]|[A-Z]{3}\s)?\s?[-\u2212]?"
    r"(\d*|\d{1,3}([,.'\u2019\s]\d{3})+)[.,]?\d*(?<=\d)([eE][-+]?\d+)?\s?[$€£¥₹%)-]?"
)
NUMBER_WITH_UNIT = re.compile(r"[-+<>]?\s?(\d+\s|\d*[.,]\d+\s?)[^\d\s]{0,8}|\d+[a-z°]{1,4}")

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
DATES = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>(19|20)\d\d)-(?P<month>\d\d)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<month>\d\d?|[a-z]{3,9})[-/ ](?P<year>(19|20)\d\d)",
        r"(\w+,? )?(?P<day>\d\d?)(st|nd|rd|th|\.)?[- /]?(?P<month>[a-z]{3,9})\.?,?[- /]?(?P<year>\d{4}|\d\d)",
        r"(\w+,? )?(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(st|nd|rd|th)?,? (?P<year>\d{4})",
    )
]
# With points, only as in 31.01.24: a longer year shows the order, and shorter parts make a version number.
ANY_ORDER = re.compile(r"(?=\d\d?[-/]|\d\d\.\d\d\.\d\d(?!\d))(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
ORDERS = ("dmy", "mdy", "ymd")
SHORTEST_MONTH = 28
CLOCK = re.compile(
    r"(?:^|t|,? +|(?<=\d{4}):)([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?"
    r"\s?([ap]m)? ?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?$"
)


class Spelling(NamedTuple):
    """What the user has said of the text, and how a message tells them to say more."""

    decimal_comma: bool = False
    order: str | None = None  # of day, month and year
    row: str = "row"
    number_advice: str = 'Write plain numbers, mark gaps with NaN, or make the column categories by astype("category").'
    date_advice: str = "Convert the column to dates first, write them as 2024-01-31, or make it categorical."

    def number(self, text: str) -> float | None:
        """NaN for a gap. With decimal commas a point can only mark thousands."""
        lower = text.lower().replace("\N{MINUS SIGN}", "-")
        if lower in GAPS:
            return math.nan
        if self.decimal_comma:
            lower = lower.replace(".", "" if THOUSANDS.fullmatch(lower) else "?").replace(",", ".")
        return float(lower) if NUMBER.fullmatch(lower) or INFINITY.fullmatch(lower) else BOOLEANS.get(lower)


def is_gap(text: str) -> bool:
    return text.lower() in GAPS


def is_null(text: str) -> bool:
    """Whether a program wrote this for a missing value. Other gaps, such as "None" and "-", may be real values."""
    return text in NULL_WORDS if text.isalpha() else text.lower() in SURE_GAPS


def text_of(cell: object) -> str:
    """As a file would spell it."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip().replace("\N{NO-BREAK SPACE}", " "))
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    text = str(cell.item() if isinstance(cell, np.floating) else cell)
    if text in ("None", "nan", "<NA>", "NaT"):
        return ""
    return text.lower() if text in ("True", "False") else _whole(text)


def loosely(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def matches(wanted: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """For each wanted name, the places of those like it: exactly, or else but for case, accents' coding and spaces."""
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[loosely(name)].append(place)
    exact = set(wanted)
    found = []
    for name in wanted:
        alike = places[loosely(name)]
        found.append([at for at in alike if names[at] == name] or [at for at in alike if names[at] not in exact])
    return found


def gist(text: str) -> str:
    """What stays the same when another program saves a category."""
    loose = loosely(text)
    if NUMBER.fullmatch(loose) or loose in BOOLEANS:
        is_whole = loose.lstrip("-+").isdecimal()
        return str(int(loose)) if is_whole else _whole(repr(float(BOOLEANS.get(loose, loose))))
    return "" if loose in GAPS else loose


def readings(texts: Sequence[str], order: str | None) -> dict[str, list[datetime | None]]:
    """By each order of day, month and year that suits these texts best. One is given if it makes no difference."""
    orders = [order] if order else ORDERS if any(map(ANY_ORDER.match, texts)) else [""]
    found = {each: [time_of(text, each or ORDERS[0]) for text in texts] for each in orders}
    fewest = min(times.count(None) for times in found.values())
    found = {each: times for each, times in found.items() if times.count(None) == fewest}
    # Most dates with two digits for the year could have it first. But days run through a month, and years do not.
    spans = {each: np.ptp([time.day for time in times if time] or [0]) + 1 for each, times in found.items()}
    if spans.get("ymd", SHORTEST_MONTH) < SHORTEST_MONTH <= max(spans.values()):
        del found["ymd"]
    return found


def time_of(text: str, order: str) -> datetime | None:
    """A time of day alone is taken to be on the first day of 1970."""
    lower = text.lower()
    clock = CLOCK.search(lower)
    date = lower[: clock.start()] or "1970-01-01" if clock else lower
    if numbers := ANY_ORDER.fullmatch(date):
        parts: Any = {name: numbers.group(1, 3, 4)[order.index(name[0])] for name in ("day", "month", "year")}
    elif not (parts := next((found.groupdict() for pattern in DATES if (found := pattern.fullmatch(date))), None)):
        return None
    if len(parts["year"]) < 2:
        return None
    year = int(parts["year"])
    year += (len(parts["year"]) == 2) * (2000 if year < 69 else 1900)  # as in POSIX
    try:
        midnight = datetime(year, _month(parts["month"]), int(parts.get("day", 1)))
        return _at(midnight, *clock.groups("")) if clock else midnight
    except ValueError:
        return None


def _whole(text: str) -> str:
    return text.removesuffix(".0")


def _month(text: str) -> int:
    return int(text) if text.isdecimal() else [name.startswith(text) for name in MONTHS].index(True) + 1


def _at(midnight: datetime, hour: str, minute: str, second: str, half: str, zone: str) -> datetime:
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    time = midnight + timedelta(hours=hours, minutes=int(minute), seconds=float(second.replace(",", ".") or 0))
    offset = "+0000" if zone.isalpha() else zone.ljust(5, "0")
    return time.replace(tzinfo=datetime.strptime(offset, "%z").tzinfo) if zone else time
