"""The `sqlite` source: one query that may do nothing but read."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import polars as pl
from pydantic import Field

from priorsweep.plugin import Reading, Request, Source, Table
from priorsweep_sources.frames import chunks, distinct, number_text

READ_ONLY = "The database is read-only: give one SELECT statement."


class SqliteOptions(Table):
    sqlite: str = Field(description="A SQLite file, relative to the spec.")
    query: str = Field(description="One SELECT statement.")


def read_sqlite(options: SqliteOptions, request: Request) -> Reading:
    path = request.path("sqlite", options.sqlite)
    return Reading(options.sqlite, _batches(path, options, request), path, options.query)


def _batches(path: Path, options: SqliteOptions, request: Request) -> Iterator[pl.DataFrame]:
    import sqlite3

    # Even a read-only connection lets ATTACH and VACUUM INTO make files.
    reads = {
        sqlite3.SQLITE_SELECT,
        sqlite3.SQLITE_READ,
        sqlite3.SQLITE_FUNCTION,
        sqlite3.SQLITE_RECURSIVE,
    }
    try:
        with closing(sqlite3.connect(_address(path), uri=True)) as database:
            database.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in reads else sqlite3.SQLITE_DENY
            )
            database.set_progress_handler(lambda: None, 1_000_000)  # Lets Ctrl-C through.
            cursor = database.execute(options.query)
            names = distinct(column[0] for column in cursor.description or ())
            for rows in chunks(cursor):
                columns = zip(names, zip(*rows, strict=True), strict=True)
                yield pl.DataFrame(_column(name, cells, request) for name, cells in columns)
    except (sqlite3.Error, ValueError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        if code in ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_CANTOPEN"):
            raise request.error("sqlite", f'"{options.sqlite}" cannot be read: {error}.') from None
        refused = "authoriz" in str(error) or "one statement" in str(error)
        message = f"was refused. {READ_ONLY}" if refused else f"failed: {error}."
        raise request.error("query", message) from None


def _address(path: Path) -> str:
    """Merely opening a database that is in WAL mode but at rest would make files beside it."""
    with path.open("rb") as file:
        # Bytes 18 and 19 of the header are 2 in write-ahead mode.
        at_rest = file.read(20)[18:] == b"\2\2" and not Path(f"{path}-wal").exists()
    return f"{path.as_uri()}?mode=ro&immutable={int(at_rest)}"


def _column(name: str, cells: Sequence[object], request: Request) -> pl.Series:
    """SQLite types each cell, not each column, so a column of mixed types is read as text."""
    if len(kinds := {*map(type, cells)} - {type(None)}) == 1 and kinds <= {int, float, str}:
        return pl.Series(name, cells)
    texts = [
        number_text(cell, request.decimal) if isinstance(cell, float) else cell for cell in cells
    ]
    return pl.Series(name, [None if text is None else str(text) for text in texts], pl.String)


SQLITE = Source("sqlite", SqliteOptions, read_sqlite, ordered=False)
