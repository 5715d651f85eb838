"""The `file` source. A file's extension gives its format; any unknown one is a text table."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
from pydantic import Field

from priorsweep.plugin import Reading, Request, Source, SpecError, Table, folded
from priorsweep_sources.delimited import delimited_batches
from priorsweep_sources.frames import read_ahead
from priorsweep_sources.records import json_batches
from priorsweep_sources.text import TextFile
from priorsweep_sources.workbook import workbook_batches

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET_ROWS = 2**19


class FileOptions(Table):
    file: str = Field(
        description="Relative to the spec: CSV, TSV or space-aligned text (also gzipped), "
        "Parquet, JSON, JSON Lines or xlsx."
    )
    sheet: str | None = Field(None, description="The name of a workbook's sheet.")
    encoding: str | None = Field(None, description='Of a text file, like "cp1252". Default UTF-8.')


def read_file(options: FileOptions, request: Request) -> Reading:
    path = request.path("file", options.file)
    name = path.name.lower()
    if options.sheet is not None and not name.endswith(WORKBOOKS):
        raise request.error("sheet", f"has no effect: {options.file} is no workbook. Remove it.")
    if options.encoding is not None and name.endswith(WORKBOOKS + PARQUET):
        raise request.error("encoding", f"has no effect: {options.file} is not text. Remove it.")
    if name.endswith(WORKBOOKS):
        batches = workbook_batches(path, options.file, options.sheet, request)
    elif name.endswith(PARQUET):
        batches = _parquet_batches(path, options.file, request)
    else:
        text = TextFile(path, options.file, options.encoding or "UTF-8", request)
        reader = json_batches if name.removesuffix(".gz").endswith(JSON) else delimited_batches
        batches = read_ahead(reader(text))
    return Reading(options.file, batches, file=path)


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
