"""Reading a [data] table's source, and reducing its rows to one set of data per analysis."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import polars as pl

from priorsweep.arrays import Array, Index
from priorsweep.data.batches import Batches
from priorsweep.data.cells import text_of
from priorsweep.data.fields import NotationFound
from priorsweep.data.filtering import Findings, RowFilter, TotalsFound
from priorsweep.data.layouts import Kind, Rows
from priorsweep.data.options import parse
from priorsweep.data.source import Request, Source
from priorsweep.data.statistics import DispersionTest, Reduction, running
from priorsweep.errors import Key, SpecError


@dataclass(frozen=True)
class Observed:
    """The data of each unit of analysis: a group, a step, a group's step, or all the rows."""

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
    dispersion: tuple[float, int] | None = None
    """Pearson's chi-squared of the pooled rows, and its degrees of freedom."""


@np.errstate(all="ignore")
def observe(
    raw: Mapping[str, Any], key: Key, source: Source, layouts: Sequence[Rows], folder: Path
) -> Observed:
    """Validate the [data] table at `key`, then read, check and reduce its rows."""
    options, own, layout = parse(raw, key, source, layouts)
    measured = [options.columns[f] for f, kind in layout.fields.items() if kind is not Kind.SAMPLE]
    filtered = [*options.where, *options.exclude]
    request = Request(folder, key, options.named_columns, options.decimal, measured, filtered)
    findings = Findings()
    while True:  # One pass, unless it finds something that changes the rows already summed.
        batches = Batches(lambda: source.read(own, request), request, options.sha256)
        with suppress(NotationFound, TotalsFound):
            return _reduced(RowFilter(batches, layout, options, key, findings), layout, source)


def _reduced(row_filter: RowFilter, layout: Rows, source: Source) -> Observed:
    batches, options = row_filter.batches, row_filter.options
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
    with ThreadPoolExecutor(1) as adder, row_filter.totals.background:
        added = adder.submit(lambda: None)
        for rows, groups in row_filter:
            added.result()
            added = adder.submit(add, rows, groups, len(row_filter.groups))
        added.result()

    labels = row_filter.groups.labels(batches)
    warnings = row_filter.warnings
    if dispersion:
        warnings += dispersion.warnings(batches.origin, labels, row_filter.data)
    # The variance is often a lambda, which would not pickle, and the test is done.
    observed = Observed(
        replace(layout, dispersion=None),
        tuple(options.by),
        options.cumulative,
        labels if options.by else None,
        len(row_filter.groups),
        provenance=_provenance(source, row_filter),
        dispersion=dispersion.total() if dispersion else None,
    )
    if streamed:
        observed = replace(observed, statistics=reduction.result())
    else:
        observed = _row_by_row(observed, *_sorted(held, row_filter, source))
    if not all(np.isfinite(values).all() for values in observed.statistics.values()):
        message = "The values are too large or too small to be summed. Change their units."
        raise SpecError(message, file=batches.origin)
    public = _public(batches.origin)
    return replace(observed, warnings=[text.replace(batches.origin, public) for text in warnings])


def _sorted(
    held: list[tuple[pl.DataFrame, Index]], row_filter: RowFilter, source: Source
) -> tuple[pl.DataFrame, Index]:
    rows = pl.concat(rows for rows, _ in held)
    groups = np.concatenate([groups for _, groups in held])
    ranks = row_filter.ordering.ranks() if row_filter.ordering else np.arange(len(groups))
    keys = groups * (len(groups) + 1) + ranks
    order = np.argsort(keys, kind="stable")
    if not source.ordered and not np.diff(keys[order]).all():
        row_filter.warnings.append(
            f"{row_filter.batches.origin}: some rows tie in {row_filter.data}.order_by, so the "
            "steps among them are in no fixed order. Sort on a column without ties."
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


def _provenance(source: Source, row_filter: RowFilter) -> dict[str, Any]:
    batches, options = row_filter.batches, row_filter.options
    where_they_apply = {
        "query": batches.reading.query,
        "files": {_public(name): sha256 for name, sha256 in batches.files.items()},
        "columns": options.columns,
        **{side: sorted(words) for side, words in row_filter.fields.counted.items()},
        "order": [text_of(label) for label in options.order],
    }
    return {
        "source": _public(batches.origin),
        "kind": source.name,
        "sha256": batches.sha256,
        "rows_read": batches.rows,
        "rows_kept": row_filter.kept,
        "rows_dropped": row_filter.chosen - row_filter.kept,
        "rows_filtered": batches.rows - row_filter.chosen,
        **{name: value for name, value in where_they_apply.items() if value},
    }


def _public(origin: str) -> str:
    """A source's name without the folders of an absolute path, for results may be committed."""
    path = PurePath(origin)
    return path.name if path.is_absolute() else origin
