"""JSON and JSON Lines. Numbers stay as written, so no column's type is ever guessed."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import polars as pl

from priorsweep.plugin import Request, SpecError
from priorsweep.plugin.internal import folded
from priorsweep_sources.frames import chunks, number_text, text_frame
from priorsweep_sources.text import BYTE_ORDER_MARK, TextFile

SHAPE = 'Give a list of objects, like [{"events": 3}], or an object on each line.'


class Record(list[tuple[str, Any]]):
    """A JSON object, with any repeated keys."""


def decoder(decimal: str) -> json.JSONDecoder:
    return json.JSONDecoder(
        object_pairs_hook=Record,
        parse_float=lambda number: number_text(number, decimal),
        parse_int=str,
        parse_constant=str,
    )


def json_batches(file: TextFile) -> Iterator[pl.DataFrame]:
    with file.open() as stream:
        lines = chain([stream.readline().removeprefix(BYTE_ORDER_MARK)], stream)
        yield from record_batches(_records(lines, file), file.written, file.request)


def record_batches(
    records: Iterable[tuple[int | None, Record]], origin: str, request: Request
) -> Iterator[pl.DataFrame]:
    """Batches of records, each with its line or None. A key that a record lacks is missing."""
    names: dict[str, str] = {}
    wanted = set(map(folded, request.columns))
    for chunk in chunks(records):
        keys = dict.fromkeys(key for _, record in chunk for key, _ in record)
        for key in keys:
            names.setdefault(folded(key), key)
        places = {name: place for place, name in enumerate(names)}
        columns = {key: places[folded(key)] for key in keys}
        rows = []
        for line, record in chunk:
            row: list[str | None] = [None] * len(names)
            for key, value in record:
                if row[columns[key]] is not None and folded(key) in wanted:
                    message = f'2 columns are named "{key}". Rename one.'
                    raise SpecError(message, file=origin, line=line)
                row[columns[key]] = _text(value)
            rows.append(row)
        lines = [line for line, _ in chunk if line is not None]
        yield text_frame(list(names.values()), rows, lines)


def _records(lines: Iterator[str], file: TextFile) -> Iterator[tuple[int | None, Record]]:
    """Reads a line at a time if the first is a whole row, and otherwise one document."""
    decode = decoder(file.request.decimal).decode
    by_line = False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            if not by_line and not _is_row(line):
                document = decode(line + "".join(lines))
                yield from ((None, record) for record in _rows_of(document, file) if record)
                return
            by_line, record = True, decode(line.rstrip())
        except json.JSONDecodeError as error:
            message = f"This is not valid JSON: {error.msg} at column {error.colno}."
            raise file.error(message, number + error.lineno - 1) from None
        except RecursionError:
            raise file.error(f"The JSON is nested too deeply. {SHAPE}", number) from None
        if not isinstance(record, Record):
            raise file.error(f"This line is not an object. {SHAPE}", number)
        if record:
            yield number, record


def _is_row(line: str) -> bool:
    """Whether the line is an object that has a plain value and no list of objects."""
    try:
        record = json.loads(line, parse_int=str) if line.lstrip().startswith("{") else {}
    except ValueError:
        return False
    lists = [value for value in record.values() if isinstance(value, list)]
    plain = any(not isinstance(value, list | dict) for value in record.values())
    return plain and not any(isinstance(x, dict) for x in chain(*lists))


def _rows_of(document: Any, file: TextFile) -> list[Record]:
    """The rows of a list of objects, of an object that holds such a list, or of columns or rows."""
    if isinstance(document, Record):
        lists = {key: value for key, value in document if type(value) is list}
        tables = [rows for rows in lists.values() if rows and isinstance(rows[0], Record)]
        if len(tables) == 1:
            document = tables[0]
        elif not tables and len({*map(len, lists.values())}) == 1:
            rows = zip(*lists.values(), strict=True)
            document = [Record(zip(lists, row, strict=True)) for row in rows]
        elif all(isinstance(value, Record) for _, value in document):
            document = _indexed_rows(document, file.request)
    if type(document) is not list or not all(isinstance(row, Record) for row in document):
        raise file.error(f"The JSON is not one table. {SHAPE}")
    return document


def _indexed_rows(document: Record, request: Request) -> list[Record]:
    """An object of objects, as pandas writes columns or rows. The index may label a total."""
    keys = [key for key, _ in document]
    if len(request.absent_from(keys)) == len(request.columns):
        inner = (key for _, row in document for key, _ in row)
        if len(request.absent_from(inner)) < len(request.columns):
            return [Record([("", index), *row]) for index, row in document]
    rows: dict[str, Record] = {}
    for name, column in document:
        for index, value in column:
            rows.setdefault(index, Record([("", index)])).append((name, value))
    return list(rows.values())


def _text(value: Any) -> str | None:
    if isinstance(value, Record):
        return "{...}"
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    return None if value is None else json.dumps(value)
