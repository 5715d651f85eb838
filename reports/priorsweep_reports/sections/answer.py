"""The answer, in plain sentences made from the numbers."""

from collections.abc import Iterator

import numpy as np

from priorsweep.plugin import words
from priorsweep.plugin.internal import (
    CheckResult,
    Estimate,
    PrimaryAnalysis,
    SummaryStatistics,
    decision_now,
)
from priorsweep_reports import phrases
from priorsweep_reports.grid import GROUP, Grid
from priorsweep_reports.parts import Paragraph, Part, ReportTable
from priorsweep_reports.ranges import passing, passing_sentence, sizes_for
from priorsweep_reports.sections.design import outline, overall
from priorsweep_reports.sections.evidence import disagreements, evidence_sentence, weighing
from priorsweep_reports.sections.movements import movements
from priorsweep_reports.sections.sweep_tables import MOST_FOLLOWED, groups_table
from priorsweep_reports.text import clipped, counted, quoted

MOST_SAID = 3
MOST_NOTICES = 30
MOST_GROUPS = 8
LEADS = {"holds": "Holds", "warns": "Warns", "fails": "Fails"}


def answer(grid: Grid) -> Iterator[Part]:
    results, portrait, evidence = grid.results, grid.results.portrait, weighing(grid)
    has_groups, details = grid.counts[GROUP] > 1, list(_scope(grid))
    only = f", first {grid.group_word} only" * has_groups
    whose = "" if portrait.is_hierarchical else only  # its hypotheses are about all the groups
    if evidence:
        details.append(Paragraph(evidence_sentence(evidence, results), f"Evidence{whose}"))
    if not grid.is_plan and (estimates := _estimates(grid)):
        text = " ".join(estimates) + _ignored(portrait) + phrases.units(portrait)
        details.append(Paragraph(text, ("Estimate" if portrait.has_data else "Prior") + only))
    if now := decision_now(results.design):
        yield Paragraph(clipped(now[1], 1500), now[0])
    elif results.design:
        yield Paragraph(clipped(outline(results.design), 1500), "Design")
        yield from overall(grid)
    summaries_lead = not results.axes and not has_groups
    if summaries_lead:
        yield from _summaries(grid)
    if has_groups:
        yield from [part for view in grid.views if view.is_overall for part in _summaries(view)]
        yield from [groups_table(grid)] if grid.headings else []
        yield from [*_checks(grid), *movements(grid, MOST_SAID), *details]
    elif _has_one_answer(grid):
        yield from [*details, *movements(grid, MOST_SAID), *_checks(grid)]
    else:
        yield from [*movements(grid, MOST_SAID), *_checks(grid), *details]
    for warning in results.warnings[:MOST_NOTICES]:
        yield Paragraph(clipped(warning, 1500), "Warning", "warns")
    if (more := len(results.warnings) - MOST_NOTICES) > 0:
        yield Paragraph(f"results.json has {counted(more, 'more warning')}.", "Warning", "warns")
    for text in disagreements(evidence, portrait) if evidence else ():
        yield Paragraph(text, f"Note{whose}")
    if not summaries_lead:
        yield from _summaries(grid)


def headline(grid: Grid) -> str:
    """A sentence or two, for an index."""
    if now := decision_now(grid.results.design):
        return clipped(". ".join(now), 1500)
    for check in grid.results.checks.values():
        if text := _along_sizes(grid, check) or _failing_groups(grid, check):
            return f"The check {check.title} is {clipped(check.that, 200)}. {text}"
    if not _has_one_answer(grid):
        for paragraph in movements(grid, 1):
            return paragraph.text
    if grid.results.design:
        return clipped(outline(grid.results.design), 1500)
    if evidence := weighing(grid):
        return evidence.in_brief
    return next(iter(_estimates(grid)), "")


def _has_one_answer(grid: Grid) -> bool:
    """If not, as with groups or a study's plan, the whole table is the answer."""
    portrait = grid.results.portrait
    return portrait.is_baseline and portrait.has_data and grid.counts[GROUP] == 1


def _scope(grid: Grid) -> Iterator[Paragraph]:
    results, portrait = grid.results, grid.results.portrait
    at = phrases.place(portrait.at)
    if grid.is_plan and results.design:
        return  # its captions say where they are taken
    if not portrait.is_baseline:
        text = f"The spec names no primary analysis, so the details below are for {at}."
        yield Paragraph(text, "First cell")
    elif grid.counts[GROUP] > 1 and portrait.is_hierarchical:
        text = f"The groups are analysed together. The estimate that follows is for {at}."
        yield Paragraph(text, "First group")
    elif grid.counts[GROUP] > 1:
        text = f"Each {grid.group_word} has its own analysis. What follows is only for {at}."
        yield Paragraph(text, f"First {grid.group_word}")
    elif at:
        yield Paragraph(f"{at}.", "Primary analysis")
    if not portrait.has_data and not grid.is_plan:
        there = " there" if results.rows > 1 and results.document.content.get("data") else ""
        yield Paragraph(f"Nothing has been seen{there}, so only the prior speaks.", "No data")


def _located(figures: SummaryStatistics) -> str:
    stated = phrases.stated(figures)
    centre = "Mean" if figures.mean is not None and np.isfinite(figures.mean) else "Median"
    if figures.low is not None and figures.low == figures.high:
        return f"a {centre.lower()} of {stated[centre]}, with at least 95% at {stated['Median']}"
    return f"a {centre.lower()} of {stated[centre]} and a 95% interval of {stated['95% interval']}"


def _estimate(estimate: Estimate, portrait: PrimaryAnalysis) -> str:
    scope = "Under the spec's own prior, " * (portrait.ignores_hypotheses and portrait.has_data)
    scope = "Averaged over the hypotheses, " if estimate.averaged else scope
    scope = f"Under {quoted(estimate.given)}, " if estimate.given else scope
    text = f"{scope}{'the' if scope else 'The'} {'posterior' if portrait.has_data else 'prior'} of "
    text += f"{estimate.name} has {_located(estimate.figures)}."
    if len(estimate.given_each) == 1:
        ((name, figures),) = estimate.given_each.items()
        text += f" Under {quoted(name)} alone it has {_located(figures)}."
    if estimate.log_above_zero is not None:
        chance = phrases.share(
            estimate.log_above_zero,
            estimate.log_below_zero if not len(estimate.posterior.spikes) else None,
        )
        text += f" The probability that {estimate.name.replace(' - ', ' exceeds ')} is {chance}."
    return text


def _estimates(grid: Grid) -> list[str]:
    portrait = grid.results.portrait
    said = (portrait.contrasts or portrait.estimates)[:MOST_SAID]
    return [_estimate(estimate, portrait) for estimate in said]


def _ignored(portrait: PrimaryAnalysis) -> str:
    if not portrait.ignores_hypotheses:
        return ""
    points = [quoted(h.name) for h in portrait.hypotheses if h.is_point]
    too = f", the point null {points[0]} too" if len(points) == 1 else ", the point nulls too"
    return f" The spec's own prior ignores the hypotheses{too * bool(points)}."


def _along_sizes(grid: Grid, check: CheckResult) -> str:
    if not (axis := sizes_for(grid, check)):
        return ""
    said = [passing_sentence(each, axis.name) for each in passing(grid, check, axis, MOST_FOLLOWED)]
    if (more := grid.scenarios(axis.name, MOST_FOLLOWED)[1] - len(said)) > 0:
        said.append(f"The table has {counted(more, 'more scenario')}.")
    return " ".join(said)


def _failing_groups(grid: Grid, check: CheckResult) -> str:
    results, count = grid.results, grid.counts[GROUP]
    if check.holds or count == 1 or check.repeats > 1 or not results.baseline.height:
        return ""
    if not len(rows := np.flatnonzero(grid.primary.numbers(check.name) != 1)):
        return f"At the baseline it holds in every {grid.group_word}."
    names = [phrases.place(grid.primary.label(int(r), results.by)) for r in rows[:MOST_GROUPS]]
    names += [f"and {len(rows) - len(names):,} more"] * (len(rows) > len(names))
    some = f"{len(rows):,} of {count:,} {grid.group_word}s"
    return f"At the baseline it fails in {some}: {'; '.join(names)}."


def _checks(grid: Grid) -> Iterator[Paragraph]:
    results = grid.results
    urgency = list(reversed(LEADS))
    checks = sorted(results.checks.values(), key=lambda c: urgency.index(c.status))
    for check in checks[:MOST_NOTICES]:
        text, tone = phrases.check_sentence(check, results.rows), check.status
        if sizes := _along_sizes(grid, check):
            head = f"{check.title} ({clipped(check.that, 200)})"
            text = f"{head} fails in {check.failed_rows:,} of {results.rows:,} cells. {sizes}"
        if results.rows > grid.counts[GROUP]:  # or else the cells just named are the groups
            text = f"{text} {_failing_groups(grid, check)}".rstrip()
        yield Paragraph(text, LEADS[tone], tone)
    if (more := len(checks) - MOST_NOTICES) > 0:
        yield Paragraph(f"results.json has {counted(more, 'more check')}.")


def _summaries(grid: Grid) -> Iterator[ReportTable]:
    headings = [h for h in grid.headings if not h.is_check]
    formulas = {h.owner: h.formula for h in headings}
    titles = words.titles(headings)
    if headings:
        values = grid.primary.record(headings, 0)
        at = phrases.place(grid.results.portrait.at)
        caption = f"The summaries that the spec asks for{', at ' + at if at else ''}."
        if grid.is_overall:
            caption = f"The summaries that all groups share{phrases.at_shared(grid.results)}."
        yield ReportTable.of(
            caption,
            [
                {"Summary": titles[name], "Value": values[name], "Formula": formulas[name]}
                for name in values
            ],
        )
