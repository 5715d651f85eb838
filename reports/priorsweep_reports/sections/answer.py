"""The answer, in plain sentences made from the numbers."""

from collections.abc import Iterator

import numpy as np

from priorsweep.plugin import Estimate, Figures
from priorsweep_reports import phrases
from priorsweep_reports.grid import GROUP, Grid
from priorsweep_reports.parts import Paragraph, Part, Table
from priorsweep_reports.reach import (
    passing,
    passing_sentence,
    sizes_for,
)
from priorsweep_reports.sections.evidence import disagreements, evidence_sentence, weighing
from priorsweep_reports.sections.movements import movements
from priorsweep_reports.text import clipped, counted, quoted

MOST_SAID = 3
MOST_NOTICES = 30
LEADS = {"holds": "Holds", "warns": "Warns", "fails": "Fails"}


def answer(grid: Grid) -> Iterator[Part]:
    results, portrait, evidence = grid.results, grid.results.portrait, weighing(grid)
    details = list(_scope(grid))
    if evidence:
        details.append(Paragraph(evidence_sentence(evidence, results), "Evidence"))
    if estimates := _estimates(grid):
        details.append(Paragraph(" ".join(estimates), "Estimate" if portrait.has_data else "Prior"))
    if _has_one_answer(grid):
        yield from [*details, *movements(grid, MOST_SAID), *_checks(grid)]
    else:
        yield from [*movements(grid, MOST_SAID), *_checks(grid), *details]
    for warning in results.warnings[:MOST_NOTICES]:
        yield Paragraph(clipped(warning, 1500), "Warning", "warns")
    if (more := len(results.warnings) - MOST_NOTICES) > 0:
        yield Paragraph(f"results.json has {counted(more, 'more warning')}.", "Warning", "warns")
    for text in disagreements(evidence, portrait) if evidence else ():
        yield Paragraph(text, "Note")
    yield from _summaries(grid)


def headline(grid: Grid) -> str:
    """A sentence or two, for an index."""
    if not _has_one_answer(grid):
        for paragraph in movements(grid, 1):
            return paragraph.text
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
    if not portrait.is_baseline:
        text = f"The spec names no primary analysis, so the details below are for {at}."
        yield Paragraph(text, "First cell")
    elif grid.counts[GROUP] > 1:
        text = f"Each group has its own analysis. The details below are for {at}."
        yield Paragraph(text, "First group")
    elif at:
        yield Paragraph(f"{at}.", "Primary analysis")
    if not portrait.has_data:
        there = " there" if results.rows > 1 and results.document.content.get("data") else ""
        yield Paragraph(f"Nothing has been seen{there}, so only the prior speaks.", "No data")


def _located(figures: Figures) -> str:
    stated = phrases.stated(figures)
    centre = "Mean" if figures.mean is not None and np.isfinite(figures.mean) else "Median"
    if figures.low is not None and figures.low == figures.high:
        return f"a {centre.lower()} of {stated[centre]}, with at least 95% at {stated['Median']}"
    return f"a {centre.lower()} of {stated[centre]} and a 95% interval of {stated['95% interval']}"


def _estimate(estimate: Estimate, has_data: bool) -> str:
    scope = "Averaged over the hypotheses, " if estimate.averaged else ""
    scope = f"Under {quoted(estimate.given)}, " if estimate.given else scope
    text = f"{scope}{'the' if scope else 'The'} {'posterior' if has_data else 'prior'} of "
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
    return [_estimate(estimate, portrait.has_data) for estimate in said]


def _checks(grid: Grid) -> Iterator[Paragraph]:
    results = grid.results
    urgency = list(reversed(LEADS))
    checks = sorted(results.checks.values(), key=lambda c: urgency.index(phrases.tone_of(c)))
    for check in checks[:MOST_NOTICES]:
        text, tone = phrases.check_sentence(check, results.rows), phrases.tone_of(check)
        if axis := sizes_for(grid, check):
            sizes = [passing_sentence(each, axis.name) for each in passing(grid, check, axis, 4)]
            head = f"{check.name} ({clipped(check.that, 200)})"
            cells = f"{check.failed_rows:,} of {results.rows:,} cells"
            text = " ".join([f"{head} fails in {cells}.", *sizes])
            if (more := grid.scenarios(axis.name, 4)[1] - len(sizes)) > 0:
                text += f" The table has {counted(more, 'more scenario')}."
        yield Paragraph(text, LEADS[tone], tone)
    if (more := len(checks) - MOST_NOTICES) > 0:
        yield Paragraph(f"results.json has {counted(more, 'more check')}.")


def _summaries(grid: Grid) -> Iterator[Table]:
    headings = [h for h in grid.results.headings if not h.is_check]
    formulas = {h.owner: h.formula for h in headings}
    if headings:
        values = grid.primary.record(headings, 0)
        at = phrases.place(grid.results.portrait.at)
        yield Table.of(
            f"The summaries that the spec asks for{', at ' + at if at else ''}.",
            [
                {"Summary": name, "Value": values[name], "Formula": formulas[name]}
                for name in values
            ],
        )
