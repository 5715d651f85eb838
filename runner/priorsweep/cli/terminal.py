"""What the terminal shows. Users' text is never read as markup or as a control sequence."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import typer

from priorsweep.cli import github
from priorsweep.errors import SpecError
from priorsweep.results import Results
from priorsweep.results.words import (
    aligned,
    check_sentence,
    distinct_digits,
    number,
    place,
    value_of,
)

MOST_ROWS, MOST_SCENARIOS, MOST_PROBLEMS = 12, 4, 20
MARKS = {"holds": ("ok", "green"), "warns": ("warn", "yellow"), "fails": ("FAIL", "red")}
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def say(text: str = "", colour: str | None = None, bold: bool = False, error: bool = False) -> None:
    # A CI runner obeys a line that starts with "::", and "##[" anywhere.
    plain = re.sub(r"^(\s*):(?=:)", r"\1: ", CONTROL.sub(" ", text)).replace("##[", "## [")
    styled = (colour or bold) and not os.environ.get("NO_COLOR")
    with suppress(BrokenPipeError):  # a reader such as head may leave; the run goes on
        typer.echo(typer.style(plain, fg=colour, bold=bold) if styled else plain, err=error)


def complain(error: SpecError) -> int:
    for problem in error.problems[:MOST_PROBLEMS]:
        say(str(problem), "red", error=True)
        github.annotate("error", problem.message, problem.file, problem.line)
    if len(error.problems) > MOST_PROBLEMS:
        say(f"And {len(error.problems) - MOST_PROBLEMS} more.", "red", error=True)
    return 2


@contextmanager
def unexpected_as_errors(file: Path) -> Iterator[None]:
    """Exit code 1 means that a check failed, so no other fault may end in it."""
    try:
        yield
    except SpecError:
        raise
    except Exception as error:
        if os.environ.get("PRIORSWEEP_DEBUG"):
            raise
        raise SpecError(
            f"priorsweep failed unexpectedly ({type(error).__name__}: {error}). This is its own "
            "fault: set PRIORSWEEP_DEBUG=1 to see where, and report it.",
            file=str(file),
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


def show_results(results: Results, folder: Path, reports: Sequence[Path]) -> None:
    say(results.title, bold=True)
    _show_rows(results)
    _show_extremes(results)
    if results.checks or results.warnings:
        say()
    for check in results.checks.values():
        word, colour = MARKS[check.status]
        say(f"{word}: {check_sentence(check, results.rows)}", colour)
    for warning in results.warnings:
        say(f"Warning: {warning}", "yellow")
    say()
    say(f"Wrote {results.rows:,} row{'s' * (results.rows > 1)} to {folder}{os.sep}")
    for report in reports[:1]:
        say(f"Report: {report}")
    say()


def _show_rows(results: Results) -> None:
    """The whole of a small table; else the baseline, or the first rows."""
    whole = results.rows <= MOST_ROWS
    from_baseline = results.baseline.height > 0 and (
        not whole or (results.rows == 1 and not results.axes)
    )
    baseline = results.baseline.with_columns(results.baseline_logs).lazy()
    frame = baseline if from_baseline else results.stored.scan(logs=True)
    rows = frame.head(MOST_ROWS).collect().to_dicts()
    cells = [[*(number(row[k], 6) for k in results.keys), *_printed(results, row)] for row in rows]
    summaries = [heading for heading in results.headings if not heading.is_check]
    headings = [*results.keys, *(h.name for h in summaries)]
    say()
    if not whole:
        total = results.baseline.height if from_baseline else results.rows
        cut = f" (the first {len(rows)} of {total:,} rows)" if total > len(rows) else ""
        say(("Baseline" if from_baseline else "Table") + cut, bold=True)
    if len(rows) == 1:
        formulas = [*[""] * len(results.keys), *(h.formula for h in summaries)]
        _show_table(list(zip(headings, cells[0], formulas, strict=True)))
    else:
        _show_table([headings, *cells])


def _printed(results: Results, row: dict[str, Any]) -> list[str]:
    texts = []
    for heading in (h for h in results.headings if not h.is_check):
        low, high = row.get(f"{heading.owner}_low"), row.get(f"{heading.owner}_high")
        digits = (
            distinct_digits(low, high - low)
            if heading.is_interval and low is not None and high is not None
            else 4
        )
        texts.append(value_of(heading.scale, row[heading.name], row.get(heading.log_name), digits))
    return texts


def _show_extremes(results: Results) -> None:
    if not results.extremes:
        return
    say()
    ranges = [axis for axis in results.axes if axis.is_range]
    spans = (f"{axis.name} from {number(axis.low)} to {number(axis.high)}" for axis in ranges)
    say(f"Across {' and '.join(spans)}", bold=True)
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
    _show_table(lines)
    if any(len(extremes) > MOST_SCENARIOS for extremes in results.extremes.values()):
        say("  More scenarios are in results.json.")


def _show_table(rows: Sequence[Sequence[str]]) -> None:
    for line in aligned(rows):
        say(line)
