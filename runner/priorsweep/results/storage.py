"""A table of any size: in memory while it is small, else streamed to a Parquet file."""

import io
import os
import queue
import shutil
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from priorsweep.arrays import Index

MOST_IN_MEMORY = 1_000_000
ROW_GROUP = 262_144
PARQUET: dict[str, Any] = {"compression": "lz4", "row_group_size": ROW_GROUP, "statistics": False}


@dataclass(frozen=True)
class StoredTable:
    source: pl.DataFrame | Path

    def scan(self) -> pl.LazyFrame:
        return (
            pl.scan_parquet(self.source, glob=False)
            if isinstance(self.source, Path)
            else self.source.lazy()
        )

    def rows_at(self, rows: Index) -> pl.DataFrame:
        """In the table's order."""
        wanted = pl.col("\0row").is_in(pl.Series(rows, dtype=pl.get_index_type()).implode())
        return (
            self.scan()
            .with_row_index("\0row")
            .filter(wanted)
            .drop("\0row")
            .collect(engine="streaming")
        )

    def save(self, path: Path) -> None:
        if isinstance(self.source, pl.DataFrame):
            self.source.rechunk().write_parquet(content := io.BytesIO(), **PARQUET)
            path.write_bytes(content.getbuffer())
            return
        try:
            os.link(self.source, path)
        except OSError:
            shutil.copyfile(self.source, path)


class TableWriter:
    """Takes blocks in order. With a path, another thread writes them as they come."""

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

    def finish(self) -> StoredTable:
        if self.path is None or self.sink is None:
            return StoredTable(pl.concat(self.frames, rechunk=True))
        self._put(None)
        self.sink.result()
        return StoredTable(self.path)

    def abandon(self) -> None:
        self.abandoned = True
