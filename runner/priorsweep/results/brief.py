"""Results in a few lines of plain text, for the terminal and for a notebook."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from priorsweep.data.options import LEFT_OUT
from priorsweep.errors import listed
from priorsweep.results import opening
from priorsweep.results.answer import in_words, stated, titles_of
from priorsweep.results.choices import ChosenRows, later_failure_sentence
from priorsweep.results.decision import decision_now
from priorsweep.results.record import RunRecord
from priorsweep.results.words import aligned, check_sentence

MOST_ROWS, MOST_SCENARIOS = 12, 4
MARKS = {"holds": ("ok", "green"), "warns": ("warn", "yellow"), "fails": ("FAIL", "red")}


class Line(NamedTuple):
    """A line of the terminal's output, with its style."""

    text: str = ""
    colour: str | None = None
    bold: bool = False
    cells: Sequence[str] = ()
    """If it is a row of a table, the text of each cell."""
    is_header: bool = False


def lines_of(results: RunRecord) -> Iterator[Line]:
    """What the terminal shows of a run: its answer, choices, checks, summaries and data."""
    yield Line(results.title, bold=True)
    yield from [Line(results.answer)] if results.answer else []
    for choice in results.choices.values():
        yield from _choice_lines(results, choice)
    if now := decision_now(results.design, results.labels):
        yield from [Line(), Line(f"{now[0]}.", bold=True), Line(now[1])]
    checks, summaries = [Line()] * bool(results.checks), []
    for check in opening.by_urgency(results):
        word, colour = MARKS[check.status]
        checks.append(Line(f"{word}: {check_sentence(check)}", colour))
    is_chosen = any(choice.rows.height for choice in results.choices.values())
    if not is_chosen or results.baseline.height or results.rows <= MOST_ROWS:
        summaries = [
            *_summary_lines(results, overall=True),
            *_summary_lines(results, overall=False),
        ]
    # Without an answer in words, the summaries are the answer.
    yield from checks + summaries if results.answer else summaries + checks
    notes = [*_note_lines(results), *_data_lines(results)]
    notes += [Line(f"Warning: {warning}", "yellow") for warning in results.warnings]
    yield from [Line(), *notes] if notes else []


def _note_lines(results: RunRecord) -> Iterator[Line]:
    """What the parameter means and, without summaries of the spec's own, which arm is highest."""
    yield from [Line(meaning)] if (meaning := opening.meaning_sentence(results)) else []
    if len(results.standings) == 1:
        yield Line(opening.standing_sentence(results, results.standings[0]))


def _data_lines(results: RunRecord) -> Iterator[Line]:
    """The rows read and kept, and each arm's size, so that a wrong filter shows at once."""
    sources = results.provenance["sources"]
    kept: dict[tuple[str, int], list[str]] = {}
    for source in sources:
        kept.setdefault((source["source"], source["rows_read"]), []).extend(_kept(source))
    for (name, read), parts in list(kept.items())[:MOST_ROWS]:
        rows = f"{read:,} row{'s' * (read != 1)}"
        yield Line(f"Read {rows} from {name}, and kept {listed(parts, 'and', MOST_ROWS)}.")
    if len(kept) > MOST_ROWS:
        yield Line(f"results.json describes all {len(kept):,} sources.")
    if results.coefficients:
        yield Line(f"Coefficients: {listed(results.coefficients, 'and', 50)}.")
    cell, sizes = results.arm_sizes
    at = results.labels.place(cell)
    if any(sizes.values()) or (sizes and sources):
        each = listed(
            (f"{results.labels.title(arm)} {size:,.10g}" for arm, size in sizes.items()),
            "and",
            MOST_ROWS,
        )
        yield Line(f"Sizes{f' at {at}' * bool(at)}: {each}.")


def _kept(source: Mapping[str, Any]) -> Iterator[str]:
    """Phrases that say how many of a source's rows were kept: one a metric, if those differ."""
    metrics = source.get("metrics", {})
    differ = len({each["rows_kept"] for each in metrics.values()}) > 1
    for metric, own in metrics.items() if differ else [(None, source)]:
        whose = "'s ".join(
            filter(None, [source.get("arm") or "earlier data" * ("prior" in source), metric])
        )
        missing = f" (without {own['rows_dropped']:,} that lack a value)"
        yield f"{own['rows_kept']:,}{f' for {whose}' * bool(whose)}" + missing * bool(
            own["rows_dropped"]
        )


def _summary_lines(results: RunRecord, overall: bool) -> Iterator[Line]:
    """The summaries as a table: all rows if they are few, or else those of the baseline.

    With `overall` it has the summaries that are the same for every group, and without it the
    others.
    """
    own = (h.owner for h in results.headings if not h.is_check and h.is_overall == overall)
    if not (names := list(dict.fromkeys(own))):
        return
    keys = [key for key in results.keys if not (overall and key in results.group_keys)]
    table, main = results.stored.scan(logs=True), results.baseline_with_logs.lazy()
    if overall:
        table, main = results.in_first_groups(table), results.in_first_groups(main)
    few, rows = table.head(MOST_ROWS + 1).collect(), main.collect()
    is_swept = few.height > rows.height or results.rows > results.baseline.height
    yield Line()
    if 1 < few.height <= MOST_ROWS and not any(axis.is_range for axis in results.axes):
        yield from _rows_as_table(results, keys, names, few.to_dicts())
    elif rows.height > 1:
        keys = [key for key in keys if key != LEFT_OUT]
        cut = f" (the first {MOST_ROWS} of {rows.height:,})" * (rows.height > MOST_ROWS)
        yield from [Line(f"Main analysis{cut}", bold=True)] * bool(is_swept or cut)
        yield from _rows_as_table(results, keys, names, rows.head(MOST_ROWS).to_dicts())
    else:
        titles, cells = titles_of(results, with_formulas=True), []
        for name in names:
            value = [opening.across(results, name, rows)] * rows.height
            span, is_range = opening.spread(results, name) if is_swept else ("", False)
            cells.append([titles[name], *value, span * (is_range or not value)])
        at = results.labels.place({key: rows[key][0] for key in keys if rows.height})
        heading = f"Main analysis{f' ({at})' * bool(at)}, and over" if rows.height else "Over"
        yield from [Line(f"{heading} all that was tried", bold=True)] * is_swept
        yield from _table_lines(cells)


def _choice_lines(results: RunRecord, choice: ChosenRows) -> Iterator[Line]:
    rows, count = choice.foremost(MOST_ROWS).to_dicts(), choice.rows.height
    cut = f" ({len(rows)} of {count:,} rows)" * (count > len(rows))
    yield from [Line(), Line(f"{choice.title}: {in_words(results, choice.rule)}{cut}", bold=True)]
    if not rows:
        yield Line("  Nothing that was tried qualifies.", "yellow")
        return
    names = list(dict.fromkeys(h.owner for h in results.headings if not h.is_check))
    yield from _rows_as_table(results, results.keys, names, rows)
    for failure in choice.fails_again[:MOST_SCENARIOS]:
        yield Line(f"  {later_failure_sentence(choice, failure, results.labels)}")


def _rows_as_table(
    results: RunRecord, keys: list[str], names: list[str], rows: list[dict[str, Any]]
) -> Iterator[Line]:
    """A line for each row; or of a single row, a line for each column."""
    labels, titles = results.labels, titles_of(results)
    headings = [
        *(labels.title(k) if k != LEFT_OUT else "Left out" for k in keys),
        *(titles[n] for n in names),
    ]
    cells = [
        [*(labels.value(k, row[k], 6) for k in keys), *(stated(results, n, row) for n in names)]
        for row in rows
    ]
    if len(rows) == 1:
        return _table_lines(list(zip(headings, cells[0], strict=True)))
    return _table_lines([headings, *cells], has_header=True)


def _table_lines(rows: Sequence[Sequence[str]], has_header: bool = False) -> Iterator[Line]:
    for index, text in enumerate(aligned(rows)):
        yield Line(text, cells=rows[index], is_header=has_header and not index)
