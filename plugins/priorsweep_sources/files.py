"""The `file` source. A file's extension gives its format; any unknown one is a text table."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from priorsweep.plugin import Reading, Request, Source, SpecError, Table
from priorsweep.plugin.internal import dotted, folded
from priorsweep_sources.delimited import delimited_batches
from priorsweep_sources.frames import read_ahead
from priorsweep_sources.records import json_batches
from priorsweep_sources.text import TextFile
from priorsweep_sources.workbook import workbook_batches

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET_ROWS = 2**19
EXPORT = "Export it as CSV or Parquet."
NOT_TEXT = {
    b"\x1f\x8b": "gzipped. End its name with .gz.",
    b"PK\3\4": "a zip archive or a workbook. Unzip it, or end a workbook's name with .xlsx.",
    b"\xd0\xcf\x11\xe0": "an old workbook. End its name with .xls.",
    b"BZh[1-9]1AY&SY": "compressed with bzip2. Unpack it, or compress it with gzip.",
    b"\xfd7zXZ\0": "compressed with xz. Unpack it, or compress it with gzip.",
    rb"\(\xb5/\xfd": "compressed with Zstandard. Unpack it, or compress it with gzip.",
    rb"\$FL[23]|.{40}SPSS PORT FILE|.{40}ASCII SPSS PORT": f"an SPSS data file. {EXPORT}",
    b"<stata_dta>|[\x66-\x73][\1\2]\1\0": f"a Stata data file. {EXPORT}",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": f"a SAS data file. {EXPORT}",
    b"PAR1\x15": "Parquet. End its name with .parquet.",
    b"SQLite format 3\0": "a SQLite database. Give it as {data}.sqlite, with a {data}.query.",
}
"""Patterns for the first bytes of formats that get mistaken for text."""

Sheet = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]


class FileOptions(Table):
    file: str = Field(
        description="Relative to the spec: CSV, TSV or space-aligned text (also gzipped), "
        "Parquet, JSON, JSON Lines or xlsx."
    )
    sheet: Sheet | None = Field(None, description="The name of a workbook's sheet.")
    encoding: str | None = Field(None, description='Of a text file, like "cp1252". Default UTF-8.')
    decimal: SkipJsonSchema[object] = None
    thousands: SkipJsonSchema[object] = None
    """Keys of every source. Here it only matters whether the spec gives them."""


def read_file(options: FileOptions, request: Request) -> Reading:
    path = request.path("file", options.file)
    name = path.name.lower()
    if options.sheet is not None and not name.endswith(WORKBOOKS):
        raise request.error("sheet", f"has no effect: {options.file} is no workbook. Remove it.")
    if options.encoding is not None and name.endswith(WORKBOOKS + PARQUET):
        raise request.error("encoding", f"has no effect: {options.file} is not text. Remove it.")
    warnings: list[str] = []
    if name.endswith(WORKBOOKS):
        batches = workbook_batches(path, options.file, options.sheet, request, warnings)
    elif name.endswith(PARQUET):
        batches = _parquet_batches(path, options.file, request)
    else:
        if not name.endswith(".gz"):
            _require_text(path, options.file, request)
        text = TextFile(path, options.file, options.encoding, request)
        if name.removesuffix(".gz").endswith(JSON):
            batches = read_ahead(json_batches(text))
        else:
            marks_given = bool(options.decimal or options.thousands)
            batches = read_ahead(delimited_batches(text, marks_given, warnings))
    typed = name.removesuffix(".gz").endswith(WORKBOOKS + JSON)
    return Reading(options.file, batches, file=path, warnings=warnings, fixed_decimal=typed)


def _require_text(path: Path, written: str, request: Request) -> None:
    with path.open("rb") as file:
        start = file.read(64)
    for signature, remedy in NOT_TEXT.items():
        if re.match(signature, start, re.DOTALL):
            raise SpecError(f"The file is {remedy.format(data=dotted(request.key))}", file=written)


def _parquet_batches(path: Path, written: str, request: Request) -> Iterator[pl.DataFrame]:
    wanted = set(map(folded, request.columns))
    try:
        table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        schema = table.collect_schema()
        if request.absent_from(schema):
            raise SpecError(request.lacking(schema.names()), file=written)
        needed = [
            index
            for index, (name, kind) in enumerate(schema.items())
            if folded(name) in wanted or kind in (pl.String, pl.Categorical, pl.Enum)
        ]
        unread = table.select(pl.len()).collect().item()
        for batch in table.select(pl.nth(needed)).collect_batches(chunk_size=PARQUET_ROWS):
            unread -= batch.height
            yield batch
        if unread:
            raise OSError("its pages and its footer disagree on the number of rows")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise SpecError(f"This is not a readable Parquet file ({reason}).", file=written) from None


FILE = Source("file", FileOptions, read_file)
