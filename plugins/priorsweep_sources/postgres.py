"""The `database_env` source: one query of a PostgreSQL server, in a read-only transaction."""

import math
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import polars as pl
from pydantic import Field

from priorsweep.plugin import Reading, Request, Source, Table
from priorsweep_sources.queries import READ_ONLY, Limits, statement
from priorsweep_sources.records import decoder, record_batches

CONNECTION_FAULTS = {
    "authentication failed": "the server refused the user or the password",
    "no password": "the server wants a password",
    "does not exist": "the database or the user does not exist",
    "refused": "no server answers at that host and port",
    "timeout": "the server did not answer in time",
    "host name": "the host is unknown",
    "SSL": "no secure connection could be made",
    "pg_hba": "the server does not admit this user from here",
}
# In milliseconds, of which the server counts at most 2^31 - 1. Its own limit stays if stricter.
TIME_LIMIT = """
PERFORM set_config('statement_timeout', least(nullif(setting::int, 0), {}, 2147483647)::text, true)
FROM pg_settings WHERE name = 'statement_timeout'
"""


class PostgresOptions(Table):
    database_env: str = Field(
        description="The name of an environment variable that holds a PostgreSQL URL."
    )
    query: str = Field(description="One SELECT statement.")


def read_postgres(options: PostgresOptions, request: Request) -> Reading:
    name = options.database_env
    if not re.fullmatch(r"\w+", name):
        message = "must be the name of an environment variable, like DATABASE_URL, not a URL."
        raise request.error("database_env", message)
    url = os.environ.get(name, "").strip()
    if not url.startswith(("postgresql://", "postgres://")):
        state = "does not hold a PostgreSQL URL" if url else "is not set"
        remedy = "Set it to a URL like postgresql://user@host/database."
        raise request.error("database_env", f"names {name}, which {state}. {remedy}")
    decode = decoder(request.decimal).decode
    records = ((None, decode(row)) for row in _json_rows(url, options, request))
    return Reading(name, record_batches(records, name, request), query=options.query)


def _json_rows(url: str, options: PostgresOptions, request: Request) -> Iterator[str]:
    """The server writes each row as JSON, which is exact and spells out every type it has."""
    try:
        from adbc_driver_postgresql import dbapi  # type: ignore[import-untyped]
    except ImportError:
        remedy = 'In a clone of priorsweep, run: pip install ".[postgres]"'
        raise request.error("database_env", f"needs the PostgreSQL driver. {remedy}") from None
    try:
        connection = dbapi.connect(url, autocommit=True)
    except dbapi.Error as error:
        # The driver quotes parts of the URL, and a malformed one puts the password in any part.
        faults = (fault for sign, fault in CONNECTION_FAULTS.items() if sign in str(error))
        fault = next(faults, "its URL is malformed, or the server cannot be reached")
        message = f"names {options.database_env}, but could not connect: {fault}."
        raise request.error("database_env", message) from None
    query, limits = statement(options.query), Limits(request)
    with connection, connection.cursor() as cursor:
        try:
            cursor.execute("BEGIN READ ONLY")
            cursor.execute("SET LOCAL client_encoding = 'UTF8'")
            cursor.execute(
                f"DO $$ BEGIN {TIME_LIMIT.format(math.ceil(1000 * limits.seconds))}; END $$"
            )
            cursor.execute("SET LOCAL extra_float_digits = 3")
            # The server prepares this before it runs it, and prepares only single statements.
            cursor.execute(f"SELECT row_to_json(query.*)::text FROM (\n{query}\n) AS query")
            yield from _cells(cursor, limits)
        except (dbapi.Error, OSError, pl.exceptions.PolarsError) as error:
            limits.check()
            reason = _reason(str(error), url)
            remedy = f" {READ_ONLY}" if re.search("syntax|read-|WITH|multiple", reason) else ""
            raise request.error("query", f"failed: {reason}.{remedy}") from None


def _cells(cursor: Any, limits: Limits) -> Iterator[str]:
    batches = pl.scan_arrow_c_stream(cursor.fetch_arrow()).collect_batches()
    for batch in batches:
        try:
            limits.check()
            yield from batch.to_series()
        except BaseException:
            # polars reads ahead on a thread, which must end before the cursor is freed.
            with suppress(Exception):
                cursor.adbc_cancel()
                deque(batches, maxlen=0)
            raise


def _reason(error: str, url: str) -> str:
    """The server's own words, without the password."""
    reason = error.partition("ERROR:")[2] or error
    passwords = re.findall(r"^\w+://[^:]*:(.*)@|[?&]password=([^&]*)", url)
    secrets = [*map("".join, passwords), os.environ.get("PGPASSWORD", "")]
    for secret in filter(None, [*secrets, *map(unquote, secrets)]):
        reason = reason.replace(secret, "***")
    return reason.strip().partition("\n")[0].rstrip(".")


POSTGRES = Source("database_env", PostgresOptions, read_postgres, ordered=False)
