"""A table of any size: in memory while it is small, else streamed to a Parquet file."""

import io
import os
import queue
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from priorsweep.arrays import Index

MOST_IN_MEMORY = 1_000_000
ROW_GROUP = 262_144
PARQUET: dict[str, Any] = {"compression": "lz4", "row_group_size": ROW_GROUP, "statistics": False}
TABLE, LOGS = "table.parquet", "logs.parquet"

StoredRows = pl.DataFrame | Path | bytes
"""Rows in memory, a Parquet file, or such a file's content."""


class TemporaryFolder:
    """A temporary folder that is removed once no table refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="priorsweep-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass
class StoredTable:
    """A run's table, in memory or in files.

    If it has values that a double cannot hold, a second table with the same rows has their logs.
    """

    sources: dict[str, StoredRows]
    """The rows of each table, by the name of its file: TABLE, then any LOGS."""
    temporary: TemporaryFolder | None = field(default=None, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the content of any file, which it may outlive."""
        held = {n: s.read_bytes() if isinstance(s, Path) else s for n, s in self.sources.items()}
        return type(self), (held,)

    def scan(self, logs: bool = False) -> pl.LazyFrame:
        """The table, without loading it. With `logs`, any columns of logs stand beside it."""
        table = scanned(self.sources[TABLE])
        if logs and LOGS in self.sources:
            return pl.concat([table, scanned(self.sources[LOGS])], how="horizontal")
        return table

    def rows_at(self, rows: Index, logs: bool = False) -> pl.DataFrame:
        """The rows with these indices, in the table's order. `logs` is as for `scan`."""
        held = [self.sources[name] for name in (TABLE, LOGS)[: 1 + logs] if name in self.sources]
        if len(frames := [each for each in held if isinstance(each, pl.DataFrame)]) == len(held):
            return pl.concat([each[np.unique(rows)] for each in frames], how="horizontal")
        wanted = pl.col("\0row").is_in(pl.Series(rows, dtype=pl.get_index_type()).implode())
        numbered = self.scan(logs).with_row_index("\0row")
        return numbered.filter(wanted).drop("\0row").collect(engine="streaming")

    def follow(self, folder: Path) -> None:
        """Read any tables that are in files from `folder`, to which they have been saved."""
        self.sources |= {n: folder / n for n, s in self.sources.items() if isinstance(s, Path)}


def scanned(source: StoredRows) -> pl.LazyFrame:
    if isinstance(source, pl.DataFrame):
        return source.lazy()
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)


def save(source: StoredRows, path: Path) -> None:
    if isinstance(source, pl.DataFrame):
        source.rechunk().write_parquet(content := io.BytesIO(), **PARQUET)
        path.write_bytes(content.getbuffer())
    elif isinstance(source, bytes):
        path.write_bytes(source)
    else:
        try:
            os.link(source, path)
        except OSError:
            shutil.copyfile(source, path)


class TableWriter:
    """Collects a table's blocks in order: in memory, or with a `path` into a Parquet file.

    Another thread writes the file as the blocks come.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.frames: list[pl.DataFrame] = []
        self.queue: queue.Queue[pl.DataFrame | None] = queue.Queue(8)
        self.sink: Future[None] | None = None
        self.abandoned = False

    def add(self, frame: pl.DataFrame) -> None:
        if self.path is None:
            self.frames.append(frame)
            return
        if self.sink is None:
            pool = ThreadPoolExecutor(1)
            self.sink = pool.submit(self._write, self.path, frame.schema)
            pool.shutdown(wait=False)
        self._put(frame)

    def _put(self, frame: pl.DataFrame | None) -> None:
        while self.sink and not self.sink.done():
            try:
                return self.queue.put(frame, timeout=0.1)
            except queue.Full:
                continue
        return self.sink.result() if self.sink else None

    def _write(self, path: Path, schema: pl.Schema) -> None:
        def frames(*_: Any) -> Iterator[pl.DataFrame]:
            while not self.abandoned:
                try:
                    frame = self.queue.get(timeout=0.1)
                except queue.Empty:
                    continue
                if frame is None:
                    return
                yield frame

        try:
            register_io_source(frames, schema=schema).sink_parquet(path.absolute(), **PARQUET)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error)) from None

    def finish(self) -> StoredRows:
        if self.path is None or self.sink is None:
            return pl.concat(self.frames, rechunk=True)
        self._put(None)
        self.sink.result()
        return self.path

    def abandon(self) -> None:
        self.abandoned = True
