"""What the terminal shows. Users' text is never read as markup or as a control sequence."""

import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import typer

from priorsweep.cli import github
from priorsweep.cli.github import MOST_PROBLEMS
from priorsweep.errors import SpecError
from priorsweep.results import Results
from priorsweep.results.decision import decision_now
from priorsweep.results.findings import Heading
from priorsweep.results.words import (
    aligned,
    check_sentence,
    distinct_digits,
    number,
    place,
    value_of,
)

MOST_ROWS, MOST_SCENARIOS = 12, 4
MARKS = {"holds": ("ok", "green"), "warns": ("warn", "yellow"), "fails": ("FAIL", "red")}
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class Line(NamedTuple):
    """The arguments of `say`."""

    text: str = ""
    colour: str | None = None
    bold: bool = False


def say(text: str = "", colour: str | None = None, bold: bool = False, error: bool = False) -> None:
    # A CI runner obeys a line that starts with "::", and "##[" anywhere.
    plain = re.sub(r"^(\s*):(?=:)", r"\1: ", CONTROL.sub(" ", text)).replace("##[", "## [")
    styled = (colour or bold) and not os.environ.get("NO_COLOR")
    with suppress(OSError):  # a reader such as head may leave, or a log fill; the run goes on
        typer.echo(typer.style(plain, fg=colour, bold=bold) if styled else plain, err=error)


def complain(error: SpecError) -> int:
    for problem in error.problems[:MOST_PROBLEMS]:
        say(str(problem), "red", error=True)
        github.annotate("error", problem.message, problem.file, problem.line)
    if len(error.problems) > MOST_PROBLEMS:
        say(f"And {len(error.problems) - MOST_PROBLEMS} more.", "red", error=True)
    return 2


@contextmanager
def unexpected_as_errors(file: Path | None = None) -> Iterator[None]:
    """Exit code 1 means that a check failed, so no other fault may end in it."""
    try:
        yield
    except (SpecError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic in polars is no Exception, nor is a plugin's exit
        if os.environ.get("PRIORSWEEP_DEBUG"):
            traceback.print_exc()
        raise SpecError(
            f"priorsweep failed unexpectedly ({type(error).__name__}: {error}). This is its own "
            "fault: set PRIORSWEEP_DEBUG=1 to see where, and report it.",
            file=str(file) if file else None,
        ) from error


@contextmanager
def progress_bar(name: str) -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty() or os.environ.get("CI"):
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(CONTROL.sub(" ", name), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def lines_of(results: Results) -> Iterator[Line]:
    yield Line(results.title, bold=True)
    if now := decision_now(results.design):
        yield from [Line(), Line(f"{now[0]}.", bold=True), Line(now[1])]
    yield from _row_lines(results, overall=True)
    yield from _row_lines(results, overall=False)
    yield from _extreme_lines(results)
    if results.checks or results.warnings:
        yield Line()
    for check in results.checks.values():
        word, colour = MARKS[check.status]
        yield Line(f"{word}: {check_sentence(check, results.rows)}", colour)
    for warning in results.warnings:
        yield Line(f"Warning: {warning}", "yellow")


def show_results(lines: Sequence[Line], rows: int, folder: Path, reports: Sequence[Path]) -> None:
    for line in lines:
        say(*line)
    say()
    say(f"Wrote {rows:,} row{'s' * (rows > 1)} to {folder}{os.sep}")
    for report in reports[:1]:
        say(f"Report: {report}")
    say()


def _row_lines(results: Results, overall: bool) -> Iterator[Line]:
    """The whole of a small table; else the baseline, or the first rows.

    With `overall`, the summaries that do not depend on the group; without, the others.
    """
    summaries = [h for h in results.headings if not h.is_check and h.is_overall == overall]
    if not summaries and (overall or any(h.is_overall for h in results.headings)):
        return
    keys = [key for key in results.keys if not (overall and key in results.by)]
    repeats = results.shape[0] if overall else 1
    count, baselines = results.rows // repeats, results.baseline.height // repeats
    whole = count <= MOST_ROWS
    from_baseline = baselines > 0 and (not whole or (count == 1 and not results.axes))
    baseline = results.baseline.with_columns(results.baseline_logs).lazy()
    frame = baseline if from_baseline else results.stored.scan(logs=True)
    total = baselines if from_baseline else count
    rows = frame.head(min(total, MOST_ROWS)).collect().to_dicts()
    cells = [[*(number(row[k], 6) for k in keys), *_printed(summaries, row)] for row in rows]
    headings = [*keys, *(h.name for h in summaries)]
    yield Line()
    if not whole:
        cut = f" (the first {len(rows)} of {total:,} rows)" if total > len(rows) else ""
        yield Line(
            ("Baseline" if from_baseline else "Table") + ", for all groups" * overall + cut,
            bold=True,
        )
    if len(rows) == 1:
        formulas = [*[""] * len(keys), *(h.formula for h in summaries)]
        yield from _table_lines(list(zip(headings, cells[0], formulas, strict=True)))
    else:
        yield from _table_lines([headings, *cells])


def _printed(summaries: Sequence[Heading], row: dict[str, Any]) -> list[str]:
    texts = []
    for heading in summaries:
        low, high = row.get(f"{heading.owner}_low"), row.get(f"{heading.owner}_high")
        digits = (
            distinct_digits(low, high - low)
            if heading.is_interval and low is not None and high is not None
            else 4
        )
        texts.append(value_of(heading.scale, row[heading.name], row.get(heading.log_name), digits))
    return texts


def _extreme_lines(results: Results) -> Iterator[Line]:
    if not results.extremes:
        return
    yield Line()
    ranges = [axis for axis in results.axes if axis.is_range]
    spans = (f"{axis.name} from {number(axis.low)} to {number(axis.high)}" for axis in ranges)
    yield Line(f"Across {' and '.join(spans)}", bold=True)
    lines, scales = [], {heading.name: heading.scale for heading in results.headings}
    for name, extremes in results.extremes.items():
        for e in extremes[:MOST_SCENARIOS]:
            least, most = (
                value_of(scales[name], value, log)
                for value, log in ((e.min, e.log_min), (e.max, e.log_max))
            )
            span = (
                f"{least} throughout"
                if least == most
                else f"from {least} ({place(e.argmin, 4)}) to {most} ({place(e.argmax, 4)})"
            )
            lines.append((name, place(e.at), span))
    yield from _table_lines(lines)
    if any(len(extremes) > MOST_SCENARIOS for extremes in results.extremes.values()):
        yield Line("  More scenarios are in results.json.")


def _table_lines(rows: Sequence[Sequence[str]]) -> Iterator[Line]:
    return map(Line, aligned(rows))
