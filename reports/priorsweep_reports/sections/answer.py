"""The first screen: the answer, each check's verdict, the summaries, and their figure."""

from collections.abc import Iterator

from priorsweep.plugin import Results
from priorsweep.plugin.internal import decision_now, opening, titles_of
from priorsweep_reports import phrases
from priorsweep_reports.grid import GROUP, Grid
from priorsweep_reports.parts import Figure, Paragraph, Part, ReportTable
from priorsweep_reports.sections.choices import choices
from priorsweep_reports.sections.design import outline, overall
from priorsweep_reports.sections.sweep_tables import groups_table
from priorsweep_reports.text import clipped, counted

MOST_NOTICES = 30


def answer(grid: Grid, figure: Figure | None) -> Iterator[Part]:
    results = grid.results
    yield from [Paragraph(clipped(results.answer, 3000), tone="answer")] if results.answer else []
    yield from choices(grid)
    if now := decision_now(results.design, results.labels):
        yield Paragraph(clipped(now[1], 1500), now[0])
    yield from _checks(results)
    yield from _population(results)
    if results.baseline.height or results.portrait.choice is None:
        yield from _summaries(results)
    for standing in results.standings:
        whose = results.labels.place({key: standing.at[key] for key in results.by})
        yield Paragraph(clipped(opening.standing_sentence(results, standing), 1500), whose)
    for warning in results.warnings[:MOST_NOTICES]:
        yield Paragraph(clipped(warning, 1500), "Warning", "warns")
    if (more := len(results.warnings) - MOST_NOTICES) > 0:
        yield Paragraph(f"results.json has {counted(more, 'more warning')}.", "Warning", "warns")
    yield from [figure] if figure else []
    if results.design and not now:
        yield Paragraph(clipped(outline(results.design, results.labels), 1500), "Design")
        yield from overall(grid)
    if grid.counts[GROUP] > opening.MOST_SAID and grid.headings:
        yield groups_table(grid)


def _checks(results: Results) -> Iterator[Paragraph]:
    checks = opening.by_urgency(results)
    for check in checks[:MOST_NOTICES]:
        lead = clipped(check.label or f"{check.name} ({check.that})", 300)
        is_elsewhere = results.baseline.height and not check.baseline_failures
        reason = "Since it can turn false," if is_elsewhere else "So"
        outcome = f" {reason} this check {check.status}." * (not check.holds)
        yield Paragraph(clipped(check.statement, 3000) + outcome, lead, check.status)
    if (more := len(checks) - MOST_NOTICES) > 0:
        yield Paragraph(f"results.json has {counted(more, 'more check')}.")


def _population(results: Results) -> Iterator[Paragraph]:
    """Under hyperpriors, the groups' overall value and that of a new group."""
    labels = results.labels
    for forest in (each for each in results.portrait.forests if each.overall):
        name, each = forest.parameter, []
        for row, (median, low, high) in forest.overall.items():
            whose = "in a new group" if "new group" in row else "overall"
            interval = f"95% interval {labels.span(name, low, high)}"
            each.append(f"a median of {labels.value(name, median)} {whose} ({interval})")
        lead = clipped(labels.title(name), 300)
        lead += f" under {labels.title(forest.given)}" if forest.given else ""
        lead += f", for {labels.title(forest.metric)}" if forest.metric else ""
        yield Paragraph(f"{', and '.join(each)}.", lead)


def _scope(results: Results, main_rows: int) -> str:
    """What a summary's range over the whole table takes in."""
    only_steps = results.cumulative and results.shape[1] == 1 and not results.axes
    tried = "all the steps" if only_steps else "all that was tried"
    word = "group" if results.group_keys else "metric"
    return f"{tried}, in any {word}" if results.by and main_rows > 1 else tried


def _summaries(results: Results) -> Iterator[ReportTable]:
    """In the order written, with a column for each of a few groups, metrics or scenarios."""
    rows, titles, place = (
        opening.side_by_side(results),
        titles_of(results, with_formulas=True),
        results.labels.place,
    )
    is_swept = results.rows > rows.height
    hidden = ["step"] * bool(results.step_column)
    if all(heading.is_overall for heading in opening.asked(results)):
        rows, hidden = (
            results.in_first_groups(rows.lazy()).collect(),
            [*hidden, *results.group_keys],
        )
    keys = [key for key in results.keys if rows[key].n_unique() > 1]
    keys = [key for key in keys if key not in ("step", results.step_column)]
    is_few = rows.height <= opening.MOST_SAID
    each = {
        place({k: row[k][0] for k in keys}).removeprefix("metric = "): row
        for row in rows.iter_slices(1)
        if is_few
    }
    heading = "Main analysis" if is_swept else "Over the groups" if keys else "Value"
    columns = {name or heading: row for name, row in each.items()} or {heading: rows}
    scope, records = _scope(results, rows.height), []
    for name in opening.asked_names(results):
        record = {c: opening.across(results, name, row) for c, row in columns.items() if row.height}
        span, is_range = (
            opening.spread(results, name, None, not record) if is_swept else ("", False)
        )
        if is_range:
            record[f"Over {scope}"] = span
        elif not record:
            record["Value"] = span
        records.append({"Summary": titles[name]} | record)
    shared = (key for key in results.keys if key not in hidden)
    at = place({key: rows[key][0] for key in shared if rows[key].n_unique() == 1})
    said = [f"The main analysis has {at}."] if at and is_swept else []
    said += ["No data have been seen."] * (not results.portrait.has_data and rows.height == 1)
    said += ["No other prior or value was tried."] * (not is_swept and not results.axes)
    if not results.answer:  # which has its own words for these
        said += filter(None, [opening.meaning_sentence(results), phrases.rates(results.portrait)])
    yield from [ReportTable.of(clipped(" ".join(said), 1500), records)] if records else []
