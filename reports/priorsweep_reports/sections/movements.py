"""In sentences: how far the summaries move over the run, and whether the verdict does."""

from collections.abc import Iterator

from priorsweep.plugin import Axis, Heading, listed, words
from priorsweep_reports import phrases
from priorsweep_reports.grid import GROUP, PRIOR, Grid
from priorsweep_reports.parts import Paragraph
from priorsweep_reports.reach import End, Reach, numeric, reaches
from priorsweep_reports.text import clipped, quoted


def title_of(grid: Grid) -> str:
    results = grid.results
    if results.axes or grid.counts[PRIOR] > 1:
        return "Sensitivity"
    return "Step by step" if results.cumulative else "Groups"


def movements(grid: Grid, most: int) -> Iterator[Paragraph]:
    every = numeric(grid.results) if grid.results.rows > 1 else []
    whole = [heading for heading in every if heading.name == heading.owner]
    found = sorted(reaches(grid, whole[:most] or every[:2]), key=lambda reach: reach.is_level)
    if found:
        first, *others = (_movement(grid, reach) for reach in found)
        text = f"Across {_swept(grid)}, {first}.{_robustness(found[0])}"
        yield Paragraph(text, title_of(grid))
        if others:
            yield Paragraph(f"Over the same cells, {'; and '.join(others)}.")


def _values_of(axis: Axis) -> str:
    low, high = phrases.exactly(axis.low), phrases.exactly(axis.high)
    is_pair = axis.count == 2 and not axis.is_range
    return f"{axis.name} = {low} or {high}" if is_pair else f"{axis.name} from {low} to {high}"


def _swept(grid: Grid) -> str:
    counts = {"groups": grid.counts[GROUP], "priors": grid.counts[PRIOR]}
    swept = [f"the {count:,} {name}" for name, count in counts.items() if count > 1]
    swept += ["the steps"] if grid.results.cumulative else []
    return listed(swept + [_values_of(a) for a in grid.results.axes if a.count > 1], "and", 6)


def _subject(heading: Heading) -> str:
    if heading.name != heading.owner:
        return f"the {heading.name.rpartition('_')[2]} end of {clipped(heading.formula, 100)}"
    is_long = len(heading.formula) > 50 and heading.function != "bf"
    return quoted(heading.name) if is_long else phrases.meaning(heading)


def _movement(grid: Grid, reach: Reach) -> str:
    heading, (low, high) = reach.heading, (reach.least.value, reach.greatest.value)
    digits = words.distinct_digits(low, high - low)
    keys = [*grid.varying_keys(), "step"]

    def told(end: End) -> str:
        value = phrases.cell(heading, end.value, end.log, digits)
        at = phrases.place({key: each for key, each in end.at.items() if key in keys}, 4)
        return f"{'about ' * reach.is_rough}{value}{f' ({at})' * bool(at)}"

    if reach.is_level:
        return f"{_subject(heading)} stays at {phrases.cell(heading, low, reach.least.log)}"
    ends = f"a low of {told(reach.least)} and a high of {told(reach.greatest)}"
    return f"{_subject(heading)} has {ends}"


def _robustness(reach: Reach) -> str:
    least, greatest = reach.least.log, reach.greatest.log
    if reach.heading.function != "bf" or least is None or greatest is None or reach.is_level:
        return ""
    low, high = (phrases.verdict(log, *reach.heading.hypotheses) for log in (least, greatest))
    if low == high:
        return f" That is {low} throughout."
    differs = "side" if least < -1e-9 and greatest > 1e-9 else "strength, but not its side,"
    return f" The low is {low} and the high is {high}, so the verdict's {differs} varies."
