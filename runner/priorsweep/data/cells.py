"""One cell of a source's table as text, a number or a date, whatever type the source gave it."""

import datetime
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal

from priorsweep.data.source import folded

MISSING = frozenset({"", "na", "n/a", "nan", "null"})
TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\ufeff"
"""Stripped from cells: every Unicode space (the last is U+3000), NUL and a byte-order mark."""
NO_DATE, SWAPPABLE = -1, -2
SWAPPABLE_REMEDY = (
    "in which day and month could be swapped. Write dates year first, like 2024-01-31."
)

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_MONTHS = {
    spelling: number
    for number, name in enumerate(
        ("january", "february", "march", "april", "may", "june", "july", "august", "september",
         "october", "november", "december"), 1)
    for spelling in (name, name[:3], name[:4])
}  # fmt: skip
_DATE = re.compile(r"(\w+)[-/. ]+(\w+)(?:[-/., ]+(\d+))?(?:[t, ]+(\d\d?:.*))?", re.ASCII)


class _Swappable(ValueError):
    """A date whose day and month could be swapped."""


def text_of(value: object) -> str:
    """A value as a text file would hold it, without the spaces around it."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer() and abs(value) < 1e16:  # from there, str writes 1e+16
            return str(int(value))
        case datetime.datetime(tzinfo=None):
            return str(value).removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", str(value).strip(PADDING))


def number_of(text: str, decimal: str = ".") -> Decimal | None:
    """The number that a text spells, if any. It is exact, so long identifiers stay distinct."""
    text = text.replace(decimal, ".")
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def timestamp_of(text: str) -> int:
    """A date as microseconds since the year 1, in UTC if it has a zone; or NO_DATE or SWAPPABLE."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        try:
            moment = _written_date(text.lower())
        except (ValueError, OverflowError) as error:
            return SWAPPABLE if isinstance(error, _Swappable) else NO_DATE
    elapsed = moment.replace(tzinfo=None) - datetime.datetime.min
    return (elapsed - (moment.utcoffset() or datetime.timedelta())) // elapsed.resolution


def _written_date(text: str) -> datetime.datetime:
    if not (found := _DATE.fullmatch(text)):
        raise ValueError(text)
    first, second, third, clock = found.groups()
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third or "1"
    elif third is None:
        year, month, day = second, first, "1"
    elif first in _MONTHS or (second.isdigit() and int(second) > 12):
        year, month, day = third, first, second
    elif second in _MONTHS or int(first) > 12 or int(first) == int(second):
        year, month, day = third, second, first
    else:
        raise _Swappable(text)
    if len(year) != 4:
        raise ValueError(text)
    date = datetime.date(int(year), _MONTHS.get(month) or int(month), int(day))
    time = re.sub(r"^(\d:)", r"0\1", (clock or "00:00").upper())
    if half := re.fullmatch(r"(0[1-9]|1[0-2])(.*?) ?([AP])M", time):
        time = f"{int(half[1]) % 12 + 12 * (half[3] == 'P'):02}{half[2]}"
    return datetime.datetime.combine(date, datetime.time.fromisoformat(time))


def matcher(values: Iterable[object], decimal: str) -> Callable[[str], bool]:
    """Whether a cell holds one of a spec's values: text as written, others by their meaning."""
    values = list(values)
    texts = {text_of(value) for value in values} | ({"null", "NULL"} if None in values else set())
    truths = {value for value in values if isinstance(value, bool)}
    numbers = {number_of(text_of(v)) for v in values if type(v) in (int, float)} - {None}
    dates = {timestamp_of(text_of(v)) for v in values if isinstance(v, datetime.date)}

    return lambda text: (
        text in texts
        or (bool(truths) and TRUTHS.get(text.lower()) in truths)
        or (bool(numbers) and number_of(text, decimal) in numbers)
        or (bool(dates) and timestamp_of(text) in dates)
    )


def meaning_of(text: str, decimal: str = ".") -> str | Decimal:
    """What outcomes and missing values are compared by: 1.0 is 1, and Yes is yes."""
    number = number_of(text, decimal)
    return folded(text) if number is None else number
