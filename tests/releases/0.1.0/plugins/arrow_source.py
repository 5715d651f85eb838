import polars as pl
from pydantic import Field

from priorsweep.plugin import Reading, Request, Source, Table, hookimpl

API_VERSION = 1


class ArrowOptions(Table):
    arrow: str = Field(description="An Arrow IPC file, relative to the spec.")


def read_arrow(options: ArrowOptions, request: Request) -> Reading:
    path = request.path("arrow", options.arrow)
    return Reading(options.arrow, [pl.read_ipc(path.read_bytes())], file=path)


@hookimpl
def priorsweep_sources() -> list[Source]:
    return [Source("arrow", ArrowOptions, read_arrow)]
