"""The numbers behind the figures of a sweep."""

from collections.abc import Iterator

import numpy as np

from priorsweep.plugin import words
from priorsweep.plugin.internal import Heading, Label
from priorsweep_reports import phrases
from priorsweep_reports.grid import GROUP, Excerpt, Grid, thinned
from priorsweep_reports.parts import MOST_ROWS, ReportTable
from priorsweep_reports.ranges import moves, numeric, passing, sizes_for

SAMPLED_ROWS = 11
MOST_FOLLOWED = 4


def sweep_tables(grid: Grid) -> Iterator[ReportTable]:
    results = grid.results
    if extremes := [r for heading in numeric(results) for r in _extremes(grid, heading)]:
        caption = "The extremes of each summary, refined between the points."
        if "extremes" in results.long_lists:
            caption += f" These are the first {MOST_ROWS}: extremes.parquet has them all."
            extremes = extremes[:MOST_ROWS]
        yield ReportTable.of(caption, extremes)
    tips = [
        {
            "Check": check.title,
            "Scenario": phrases.place(point.at),
            "Tips at": f"{point.variable} = {words.number(point.value, 6)}",
            "Above that, it": "holds" if point.holds_above else "fails",
        }
        for check in results.checks.values()
        for point in check.tipping_points[:MOST_ROWS]
    ]
    if tips:
        count = sum(check.tipping_count for check in results.checks.values())
        yield ReportTable.of(
            "Where checks tip." + f" There are {count:,} such places." * (count > len(tips)), tips
        )
    for view in grid.views or [grid]:
        yield from _sampled_cells(view)


def _sampled_cells(grid: Grid) -> Iterator[ReportTable]:
    results = grid.results
    count = results.rows // results.shape[0] if grid.is_overall else results.rows
    if count > grid.counts[GROUP]:
        rows = thinned(count, count if count <= 24 else SAMPLED_ROWS)
        for check in results.checks.values():
            if axis := sizes_for(grid, check):
                found = passing(grid, check, axis, MOST_FOLLOWED)
                marked = [row for each in found for row in each.rows][: MOST_ROWS - len(rows)]
                rows = np.union1d(rows, marked).astype(np.intp)
        caption = "Every cell."
        if len(rows) < count:
            caption = f"{len(rows)} of the {count:,} cells. table.parquet has them all."
        caption += " These results do not depend on the group." * grid.is_overall
        yield _cells(grid, grid.excerpt(rows), grid.keys, caption)


def _extremes(grid: Grid, heading: Heading) -> Iterator[dict[str, str]]:
    def end(value: float | None, log: float | None, at: Label, digits: int) -> str:
        text = phrases.cell(heading, value, log, digits)
        return text if value is None or not at else f"{text} at {phrases.place(at, 4)}"

    for e in grid.results.extremes.get(heading.name, []):
        least = greatest = end(e.min, e.log_min, {}, 4)
        if e.min is not None and e.max is not None and moves(heading, e):
            digits = words.distinct_digits(e.min, e.max - e.min)
            least = end(e.min, e.log_min, e.argmin, digits)
            greatest = end(e.max, e.log_max, e.argmax, digits)
        yield {
            "Summary": heading.title,
            "Scenario": phrases.place(e.at),
            "Least": least,
            "Greatest": greatest,
        }


def groups_table(grid: Grid) -> ReportTable:
    primary, fails = grid.primary, np.zeros(len(grid.primary), dtype=bool)
    for name in (heading.name for heading in grid.headings if heading.is_check):
        fails |= primary.numbers(name) != 1
    caption = (
        f"Each {grid.group_word}."
        if len(primary) <= MOST_ROWS
        else f"{MOST_ROWS} of the {len(primary):,} groups. table.parquet has them all."
    )
    caption += phrases.units(grid.results.portrait)
    caption += " Those in which a check fails come first." * bool(fails.any())
    order = np.argsort(~fails, kind="stable")[:MOST_ROWS]
    return _cells(grid, primary[order], grid.results.keys, caption)


def _cells(grid: Grid, excerpt: Excerpt, keys: list[str], caption: str) -> ReportTable:
    titles = words.titles(grid.headings, keys)
    records = [
        {key: words.number(value, 6) for key, value in excerpt.label(row, keys).items()}
        | {titles[name]: text for name, text in excerpt.record(grid.headings, row).items()}
        for row in range(len(excerpt))
    ]
    return ReportTable.of(caption, records)
