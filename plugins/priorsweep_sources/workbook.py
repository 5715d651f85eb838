"""Spreadsheets. A row's line is its number in the sheet."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from xml.etree import ElementTree

import polars as pl

from priorsweep.plugin import LINE, Request, SpecError
from priorsweep.plugin.internal import folded, listed, suggestion
from priorsweep_sources.frames import distinct, without_empty_rows
from priorsweep_sources.header import HEADER_LINES

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def workbook_batches(
    path: Path, written: str, sheet: str | None, request: Request
) -> Iterator[pl.DataFrame]:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        sheets = book.sheet_names if sheet is None else [_named(sheet, book.sheet_names, request)]
        tables = {name: _cells(book, name, request.decimal) for name in sheets}
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        remedy = "If it is text, end its name with .csv. Otherwise open it and save it as xlsx."
        message = f"This is not a readable workbook. {remedy} ({reason})"
        raise SpecError(message, file=written) from None
    headers = {name: _header(cells, request) for name, cells in tables.items() if cells.height}
    if not headers:
        return
    fitting = [name for name, (_, names) in headers.items() if not request.absent_from(names)]
    if len(fitting) > 1:
        choices = listed(f'"{name}"' for name in fitting)
        raise request.error("sheet", f"is needed, since several hold the columns. Use {choices}.")
    if not fitting:
        name = min(headers, key=lambda name: _distance(headers[name][1], request))
        line, names = headers[name]
        raise SpecError(f'sheet "{name}": {request.lacking(names)}', file=written, line=line)
    line, names = headers[fitting[0]]
    rows = tables[fitting[0]].slice(line)
    rows.columns = distinct(names)
    rows = rows.with_columns(pl.row_index(LINE) + line + 1)
    if rows.height and (filled := without_empty_rows(rows)).height < rows.height:
        columns = book.load_sheet(fitting[0], header_row=None, n_rows=1).selected_columns
        wanted = set(map(folded, request.columns))
        used = {columns[0].absolute_index + i for i, n in enumerate(names) if folded(n) in wanted}
        failed = [line for column, line in _errors(path, fitting[0]) if column in used]
        rows = rows.filter(pl.col(LINE).is_in([*filled[LINE], *failed]))
    yield rows


def _errors(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """The column and line of each cell like #DIV/0! in an xlsx. fastexcel reads it as empty."""
    try:
        with zipfile.ZipFile(path) as book:
            parts = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
            sheets, links = (ElementTree.fromstring(book.read(part)) for part in parts)
            ids = [
                x.attrib.values() for x in sheets.findall("*/{*}sheet") if x.get("name") == sheet
            ]
            target = next(link.attrib["Target"] for link in links if link.get("Id") in ids[0])
            cells = book.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except (zipfile.BadZipFile, LookupError, StopIteration, ElementTree.ParseError):
        return
    for letters, line in re.findall(rb'<c r="([A-Z]+)(\d+)"[^>]* t="e"', cells):
        yield sum((x - 64) * 26**place for place, x in enumerate(letters[::-1])) - 1, int(line)


def _named(sheet: str, sheets: list[str], request: Request) -> str:
    for name in sheets:
        if name.strip().casefold() == sheet.strip().casefold():
            return name
    raise request.error("sheet", f'"{sheet}" is not in the workbook. {suggestion(sheet, sheets)}')


def _cells(book: "ExcelReader", sheet: str, decimal: str) -> pl.DataFrame:
    """Every cell as text. fastexcel would round numbers to 9 decimals, so they are read apart."""

    def load(kind: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    columns = []
    # Only numbers and booleans have a truth value, which tells 7 from the text 007.
    for text, number, truth in zip(load("string"), load("float"), load("boolean"), strict=True):
        numeric = truth.is_not_null() & ~text.is_in(["true", "false"])
        exact = number.cast(pl.String).str.strip_suffix(".0").str.replace(r"\.", decimal)
        other = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
        columns.append(exact.zip_with(numeric.fill_null(False), other))
    return pl.DataFrame(columns)


def _header(cells: pl.DataFrame, request: Request) -> tuple[int, list[str]]:
    """The first row that holds all of the spec's columns, or else the nearest, with its line."""
    rows = [[cell or "" for cell in row] for row in cells.head(HEADER_LINES).rows()]
    return min(enumerate(rows, 1), key=lambda row: _distance(row[1], request))


def _distance(names: list[str], request: Request) -> tuple[int, int]:
    absent = len(request.absent_from(names))
    return absent, -sum(map(bool, names)) if absent else 0
