"""The answer, in plain sentences made from the numbers."""

from collections.abc import Iterator

import numpy as np

from priorsweep.plugin import Axis, Estimate, Figures, listed, words
from priorsweep_reports import phrases
from priorsweep_reports.grid import GROUP, PRIOR, Grid
from priorsweep_reports.parts import Paragraph, Part, Table
from priorsweep_reports.reach import (
    End,
    Reach,
    numeric,
    passing,
    passing_sentence,
    reaches,
    sizes_for,
)
from priorsweep_reports.sections.evidence import disagreements, evidence_sentence, weighing
from priorsweep_reports.text import clipped, counted

MOST_SAID = 3
MOST_NOTICES = 30
LEADS = {"holds": "Holds", "warns": "Warns", "fails": "Fails"}


def answer(grid: Grid) -> Iterator[Part]:
    results, portrait = grid.results, grid.results.portrait
    if scope := _scope(grid):
        yield Paragraph(scope, "Scope")
    if evidence := weighing(grid):
        yield Paragraph(evidence_sentence(evidence, portrait), "Evidence")
    if estimates := _estimates(grid):
        yield Paragraph(" ".join(estimates), "Estimate" if portrait.has_data else "Prior")
    if results.rows > 1 and (moves := _sensitivity(grid)):
        yield Paragraph(moves, "Sensitivity")
    yield from _checks(grid)
    for warning in results.warnings[:MOST_NOTICES]:
        yield Paragraph(clipped(warning, 1500), "Warning", "warns")
    if (more := len(results.warnings) - MOST_NOTICES) > 0:
        yield Paragraph(f"results.json has {counted(more, 'more warning')}.", "Warning", "warns")
    for text in disagreements(evidence, portrait) if evidence else ():
        yield Paragraph(text, "Note")
    yield from _summaries(grid)


def headline(grid: Grid) -> str:
    """One sentence, for an index."""
    results, portrait = grid.results, grid.results.portrait
    is_typical = portrait.is_baseline and portrait.has_data and grid.counts[GROUP] == 1
    if results.rows > 1 and not is_typical:
        for reach in reaches(grid, numeric(results)[:1]):
            return f"Across {_swept(grid)}, {_movement(grid, reach)}"
    if evidence := weighing(grid):
        return evidence.in_brief
    return next(iter(_estimates(grid)), "")


def _scope(grid: Grid) -> str:
    results, portrait = grid.results, grid.results.portrait
    at, groups, said = phrases.place(portrait.at), grid.counts[GROUP], []
    if groups > 1:
        said.append(f"Each of {groups:,} groups has its own analysis.")
    if not portrait.is_baseline:
        said.append(
            f"The spec names no primary analysis, so single figures are for the first cell: {at}."
        )
    elif at:
        whose = "the first group" if groups > 1 else "the primary analysis"
        said.append(f"Single figures are for {whose}: {at}.")
    if not portrait.has_data:
        there = " there" if results.rows > 1 and results.document.content.get("data") else ""
        said.append(f"No data have been seen{there}, so the results rest on the prior alone.")
    return " ".join(said)


def _located(figures: Figures) -> str:
    stated = phrases.stated(figures)
    centre = "Mean" if figures.mean is not None and np.isfinite(figures.mean) else "Median"
    return f"a {centre.lower()} of {stated[centre]} and a 95% interval of {stated['95% interval']}"


def _estimate(estimate: Estimate, has_data: bool) -> str:
    scope = "Averaged over the hypotheses, " if estimate.averaged else ""
    scope = f"Under {estimate.given}, " if estimate.given else scope
    text = f"{scope}{'the' if scope else 'The'} {'posterior' if has_data else 'prior'} of "
    text += f"{estimate.name} has {_located(estimate.figures)}."
    if len(estimate.given_each) == 1:
        ((name, figures),) = estimate.given_each.items()
        text += f" Under {name} alone it has {_located(figures)}."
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


def _values_of(axis: Axis) -> str:
    low, high = phrases.exactly(axis.low), phrases.exactly(axis.high)
    return (
        f"{axis.name} = {low} or {high}"
        if axis.count == 2 and not axis.is_range
        else f"{axis.name} from {low} to {high}"
    )


def _swept(grid: Grid) -> str:
    counts = {"groups": grid.counts[GROUP], "priors": grid.counts[PRIOR]}
    swept = [f"the {count:,} {name}" for name, count in counts.items() if count > 1]
    swept += ["the steps"] if grid.results.cumulative else []
    return listed(swept + [_values_of(a) for a in grid.results.axes if a.count > 1], "and", 6)


def _movement(grid: Grid, reach: Reach) -> str:
    heading, (low, high) = reach.heading, (reach.least.value, reach.greatest.value)
    digits = words.distinct_digits(low, high - low)
    keys = [*grid.varying_keys(), "step"]

    def told(end: End) -> str:
        asides = [phrases.place({key: value for key, value in end.at.items() if key in keys}, 4)]
        if heading.function == "bf" and end.log is not None:
            asides.insert(0, phrases.verdict(end.log, *heading.hypotheses))
        value = phrases.cell(heading, end.value, end.log, digits)
        return f"{'about ' * reach.is_rough}{value} ({', at '.join(asides)})"

    name = f"{heading.name}, {phrases.meaning(heading)},"
    if reach.is_level:
        return f"{name} stays at {phrases.cell(heading, low, reach.least.log)}."
    return f"{name} runs from {told(reach.least)} to {told(reach.greatest)}."


def _robustness(reach: Reach) -> str:
    least, greatest, sides = reach.least.log, reach.greatest.log, reach.heading.hypotheses
    if reach.heading.function != "bf" or least is None or greatest is None or reach.is_level:
        return ""
    if least < -1e-9 and greatest > 1e-9:
        return " So which hypothesis is favoured changes along the way."
    if phrases.verdict(least, *sides) == phrases.verdict(greatest, *sides):
        return f" The evidence is {phrases.verdict(least, *sides)} throughout."
    return " The strength of the evidence changes, but not its direction."


def _sensitivity(grid: Grid) -> str:
    found = reaches(grid, numeric(grid.results)[:MOST_SAID])
    said = [_movement(grid, reach) + _robustness(reach) for reach in found]
    return (
        f"Across {_swept(grid)}, {' Also, '.join(said[:2])} {' '.join(said[2:])}".strip()
        if said
        else ""
    )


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
