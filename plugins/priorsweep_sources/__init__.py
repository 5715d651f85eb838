"""The built-in sources of rows: files, SQLite and PostgreSQL."""

from priorsweep.plugin import Source, hookimpl
from priorsweep_sources.files import FILE
from priorsweep_sources.postgres import POSTGRES
from priorsweep_sources.sqlite import SQLITE

API_VERSION = 1


@hookimpl
def priorsweep_sources() -> list[Source]:
    return [FILE, SQLITE, POSTGRES]
