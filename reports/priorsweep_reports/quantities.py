"""The summaries of a run, as things to draw."""

import re
from dataclasses import dataclass

import numpy as np

from priorsweep.plugin import Array, Gives, Results, words
from priorsweep.plugin.internal import CheckResult, Heading, SweepAxis
from priorsweep_reports import phrases
from priorsweep_reports.figures.scales import ChartAxis, evidence_scale, linear_scale, log_scale
from priorsweep_reports.grid import Excerpt

MOST_QUANTITIES = 6
THRESHOLD = re.compile(r"\s*(\w+)\s*[<>]=?\s*(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


@dataclass(frozen=True)
class Quantity:
    """A number, an interval, or an interval with its centre."""

    centre: Heading | None
    interval: Heading | None

    @property
    def heading(self) -> Heading:
        heading = self.centre or self.interval
        assert heading is not None
        return heading

    @property
    def columns(self) -> list[str]:
        ends = [f"{self.interval.owner}_{end}" for end in ("low", "high")] if self.interval else []
        return [self.centre.name, *ends] if self.centre else ends

    @property
    def is_ratio(self) -> bool:
        return self.heading.function in ("bf", "odds")

    @property
    def title(self) -> str:
        if self.heading.function == "bf":
            return f"Bayes factor, {' over '.join(self.heading.hypotheses)}"
        heading = self.heading
        return heading.formula if self.centre and self.interval else heading.owner

    @property
    def meaning(self) -> str:
        each = (phrases.meaning(h) for h in (self.centre, self.interval) if h)
        return " with ".join(each)

    def coordinates(self, excerpt: Excerpt, column: str) -> Array:
        """Ratios are drawn as their common logarithms."""
        return excerpt.log(column) / np.log(10) if self.is_ratio else excerpt.numbers(column)

    def coordinate_of(self, value: float | None, log: float | None = None) -> float:
        if value is None or not self.is_ratio:
            return np.nan if value is None else value
        return float((np.log(value) if log is None else log) / np.log(10))

    def scale(self, coordinates: Array) -> ChartAxis:
        if self.heading.function == "bf":
            return evidence_scale(self.title, coordinates, self.heading.hypotheses)
        if self.is_ratio:
            return log_scale(self.title, coordinates, margin=0.06)
        return linear_scale(self.title, coordinates, margin=0.06)

    def spoken(self, coordinates: Array) -> str:
        """For alt text."""
        if not len(finite := coordinates[np.isfinite(coordinates)]):
            return "with no finite value"
        low, high = (
            words.from_log(end * np.log(10), 3) if self.is_ratio else words.number(end, 3)
            for end in (float(finite.min()), float(finite.max()))
        )
        return f"from {low} to {high}"

    def checks(self, results: Results) -> list[CheckResult]:
        """Those that name it, or that name no summary at all."""
        every = {heading.name for heading in results.headings}
        named = {c.name: every & set(re.findall(r"\w+", c.that)) for c in results.checks.values()}
        return [results.checks[c] for c in named if not named[c] or named[c] & set(self.columns)]

    def thresholds(self, results: Results) -> list[float]:
        """The coordinates with which checks compare it."""
        matches = filter(None, (THRESHOLD.fullmatch(c.that) for c in results.checks.values()))
        found = {
            self.coordinate_of(float(match[2])) for match in matches if match[1] in self.columns
        }
        return sorted(filter(np.isfinite, found))[:6]


def quantities_of(results: Results) -> list[Quantity]:
    """An interval is joined with the mean or median of the same thing. Bayes factors come first."""
    numbers = [heading for heading in results.headings if heading.gives is Gives.NUMBER]
    by_formula = {heading.formula.replace(" ", ""): heading for heading in numbers}
    found = []
    for heading in results.headings:
        if heading.gives in (Gives.INTERVAL, Gives.SET) and heading.name == f"{heading.owner}_low":
            match = re.fullmatch(
                r"(?:interval|hpd)\((.*),[^,]*\)", heading.formula.replace(" ", "")
            )
            wanted = [f"{centre}({match[1]})" for centre in ("mean", "median")] if match else []
            centre = next((by_formula[each] for each in wanted if each in by_formula), None)
            found.append(Quantity(centre, heading))
    joined = {quantity.centre for quantity in found}
    found += [Quantity(heading, None) for heading in numbers if heading not in joined]
    return sorted(found, key=lambda quantity: quantity.heading.function != "bf")


def list_to_follow(results: Results) -> SweepAxis | None:
    """Without a range: the list that gives a planned size, or else the longest."""
    if any(axis.is_range and axis.count > 1 for axis in results.axes):
        return None
    formulas = " ".join(heading.formula for heading in results.headings)
    sizes = set(re.findall(r"\w+", " ".join(re.findall(r"after\s*=([^,)]*)", formulas))))
    lists = [a for a in results.axes if a.count >= (2 if a.name in sizes else 4)]
    return max(lists, key=lambda axis: (axis.name in sizes, axis.count), default=None)
