"""Reading a [data] table's source, and reducing its rows to one set of data per analysis."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import polars as pl

from priorsweep.arrays import Array, Index
from priorsweep.data.batches import Batches
from priorsweep.data.cells import text_of
from priorsweep.data.dispersion import DispersionTest
from priorsweep.data.layouts import Rows
from priorsweep.data.options import parse
from priorsweep.data.sieve import Sieve
from priorsweep.data.source import Request, Source
from priorsweep.data.statistics import Reduction, running
from priorsweep.errors import Key, SpecError


@dataclass(frozen=True)
class Observed:
    """The data of each unit: a group, a step, a group's step, or else all the rows."""

    layout: Rows
    by: tuple[str, ...]
    cumulative: bool
    units: pl.DataFrame | None
    """A row for each unit: its labels in `by`, then its `step`. None if there is neither."""
    count: int
    statistics: dict[str, Array] = field(default_factory=dict)
    """A value for each unit."""
    rows: dict[str, Array] = field(default_factory=dict)
    """For a layout without statistics. Unit i has the rows from `start[i]` up to `stop[i]`."""
    start: Index = field(default_factory=lambda: np.zeros(0, np.intp))
    stop: Index = field(default_factory=lambda: np.zeros(0, np.intp))
    warnings: list[str] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)


@np.errstate(all="ignore")
def observe(
    raw: Mapping[str, Any], key: Key, source: Source, layouts: Sequence[Rows], folder: Path
) -> Observed:
    """Validate the [data] table at `key`, then read, check and reduce its rows in one pass."""
    options, own, layout = parse(raw, key, source, layouts)
    request = Request(folder, key, options.named_columns, options.decimal)
    batches = Batches(source.read(own, request), request, options.sha256)
    sieve = Sieve(batches, layout, options, key)
    streamed = layout.statistics is not None and not options.cumulative
    reduction = Reduction(layout.statistics or {})
    dispersion = DispersionTest(layout.dispersion) if layout.dispersion else None
    held = []

    @np.errstate(all="ignore")
    def add(rows: pl.DataFrame, groups: Index, count: int) -> None:
        if streamed:
            reduction.add(rows, groups, count)
        else:
            held.append((rows, groups))
        if dispersion:
            dispersion.add(rows, groups, count)

    # One batch is summed, on another core, while the next is checked.
    with ThreadPoolExecutor(1) as adder:
        added = adder.submit(lambda: None)
        for rows, groups in sieve:
            added.result()
            added = adder.submit(add, rows, groups, len(sieve.groups))
        added.result()

    labels = sieve.groups.labels(batches)
    warnings = sieve.warnings
    if dispersion:
        warnings += dispersion.warnings(batches.origin, labels, sieve.data)
    # The variance is often a lambda, which would not pickle, and the test is done.
    observed = Observed(
        replace(layout, dispersion=None),
        tuple(options.by),
        options.cumulative,
        labels if options.by else None,
        len(sieve.groups),
        provenance=_provenance(source, sieve),
    )
    if streamed:
        observed = replace(observed, statistics=reduction.result())
    else:
        observed = _row_by_row(observed, *_sorted(held, sieve, source))
    if not all(np.isfinite(values).all() for values in observed.statistics.values()):
        message = "The values are too large or too small to be summed. Change their units."
        raise SpecError(message, file=batches.origin)
    public = _public(batches.origin)
    return replace(observed, warnings=[text.replace(batches.origin, public) for text in warnings])


def _sorted(
    held: list[tuple[pl.DataFrame, Index]], sieve: Sieve, source: Source
) -> tuple[pl.DataFrame, Index]:
    rows = pl.concat(rows for rows, _ in held)
    groups = np.concatenate([groups for _, groups in held])
    ranks = sieve.ordering.ranks() if sieve.ordering else np.arange(len(groups))
    keys = groups * (len(groups) + 1) + ranks
    order = np.argsort(keys, kind="stable")
    if not source.ordered and not np.diff(keys[order]).all():
        sieve.warnings.append(
            f"{sieve.batches.origin}: some rows tie in {sieve.data}.order_by, so the steps among "
            "them are in no fixed order. Sort on a column without ties."
        )
    return rows[order], groups[order]


def _row_by_row(observed: Observed, rows: pl.DataFrame, groups: Index) -> Observed:
    edges = np.searchsorted(groups, np.arange(observed.count + 1))
    start, stop = edges[:-1], edges[1:]
    if observed.cumulative:
        start, stop = start[groups], np.arange(1, len(groups) + 1)
        steps = pl.Series("step", stop - start, pl.Int64)
        labels = [] if observed.units is None else observed.units[groups].get_columns()
        observed = replace(observed, units=pl.DataFrame([*labels, steps]), count=len(groups))
    if (statistics := observed.layout.statistics) is None:
        whole = {column.name: column.to_numpy() for column in rows}
        return replace(observed, rows=whole, start=start, stop=stop)
    so_far = {name: running(statistic, rows, groups) for name, statistic in statistics.items()}
    return replace(observed, statistics=so_far)


def _provenance(source: Source, sieve: Sieve) -> dict[str, Any]:
    batches, options = sieve.batches, sieve.options
    where_they_apply = {
        "query": batches.reading.query,
        "columns": options.columns,
        **{side: sorted(words) for side, words in sieve.fields.counted.items()},
        "order": [text_of(label) for label in options.order],
    }
    return {
        "source": _public(batches.origin),
        "kind": source.name,
        "sha256": batches.sha256,
        "rows_read": batches.rows,
        "rows_kept": sieve.kept,
        "rows_dropped": sieve.chosen - sieve.kept,
        "rows_filtered": batches.rows - sieve.chosen,
        **{name: value for name, value in where_they_apply.items() if value},
    }


def _public(origin: str) -> str:
    """Results may be committed, so they hold no absolute path."""
    path = PurePath(origin)
    return path.name if path.is_absolute() else origin
