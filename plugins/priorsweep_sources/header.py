"""Finding the header of a text table: the first line that holds all of the spec's columns."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from priorsweep_sources.text import TextFile

HEADER_LINES = 1000
SEPARATORS = (",", ";", "\t", "|")
SPACES = " "
WHOLE_LINE = "\x1f"
"""The separator of a table of one column, in which 1,5 is one value."""

_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_PHRASE = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+(?: \S+)*)')


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    end: int
    """The number of its last line."""


def find_header(lines: Sequence[str], file: TextFile) -> Header:
    request = file.request
    fitting = (header for header in _candidates(lines) if not request.absent_from(header.names))
    doubtful = None
    for header in fitting:
        if not _is_prose(header, lines):
            return header
        if not any(separator in lines[header.end - 1] for separator in SEPARATORS):
            doubtful = header
    if doubtful:
        return doubtful
    if not "".join(lines).strip():
        raise file.error("The file is empty: it has no header and no rows.")
    if "\0" in lines[0]:
        raise file.undecodable()
    others = (header for header in _candidates(lines) if request.absent_from(header.names))
    nearest = min(others, key=lambda header: _distance(header, file))
    raise file.error(request.lacking(nearest.names), nearest.end)


def spaced(line: str, width: int | None = None) -> list[str]:
    """The cells of a space-aligned line. If there are too many, only wide gaps part them."""
    cells = _cells(_WORD, line)
    if width is not None and len(cells) > width and len(phrases := _cells(_PHRASE, line)) == width:
        return phrases
    return cells


def _cells(pattern: re.Pattern[str], line: str) -> list[str]:
    return [bare or quoted.replace('""', '"') for quoted, bare in pattern.findall(line)]


def _candidates(lines: Sequence[str]) -> Iterator[Header]:
    """Each way to read each line as a header. Of one line's, those with most names are first."""
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        splits = []
        for separator in SEPARATORS:
            reader = csv.reader(lines[index:], delimiter=separator, skipinitialspace=True)
            try:
                splits.append(Header(next(reader), separator, index + reader.line_num))
            except csv.Error:
                continue
        splits.sort(key=lambda header: -len(header.names))
        yield from (header for header in splits if len(header.names) > 1)
        for names in (spaced(line), _cells(_PHRASE, line)):
            if len(names) > 1:
                yield Header(_row_names(names, lines[index : index + 4]) + names, SPACES, index + 1)
        yield from (Header(h.names, WHOLE_LINE, h.end) for h in splits if len(h.names) == 1)


def _row_names(names: list[str], lines: Sequence[str]) -> list[str]:
    """R and pandas number the rows in a first column that the header does not name."""
    indent, width = len(lines[0]) - len(lines[0].lstrip(" ")), len(names) + 1
    rows = [line for line in lines[1:] if line.strip()]
    numbered = all(re.match(r'"\d+" ', row) or re.match(r" *\d+ ", row[:indent]) for row in rows)
    return [""] if numbered and any(len(spaced(row, width)) == width for row in rows) else []


def _is_prose(header: Header, lines: Sequence[str]) -> bool:
    """Whether the line is a title that happens to mention the columns: no table follows it."""
    following = [line for line in lines[header.end :] if line.strip()][:2]
    if header.separator == SPACES:
        width = len(header.names)
        return any(len(spaced(line, width)) != width for line in following)
    if header.separator == WHOLE_LINE and following:
        name = header.names[0].strip().casefold()
        return any(name in (cell.strip().casefold() for cell in other.names)
                   for other in _candidates(following[:1]) if len(other.names) > 1)  # fmt: skip
    return False


def _distance(header: Header, file: TextFile) -> tuple[int, bool, int]:
    absent = len(file.request.absent_from(header.names))
    named = sum(bool(name.strip()) for name in header.names)
    numeric = any(re.fullmatch(r"[-+\d.,]+", name.strip()) for name in header.names)
    return absent, header.separator not in SEPARATORS, numeric - named
