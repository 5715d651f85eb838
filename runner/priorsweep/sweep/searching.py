"""Checks and extremes, from the sweep's tallies and the searches to plain records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.arrays import Array, Index
from priorsweep.formulas.tree import COMPARISONS, Call, Name, Node, Number, call
from priorsweep.plan.plan import Plan
from priorsweep.plan.variables import DIGITS, significant
from priorsweep.results.findings import (
    MOST_LISTED,
    CheckResult,
    Extreme,
    Label,
    Stretch,
    TippingPoint,
)
from priorsweep.spec.document import Document
from priorsweep.sweep.cells import Cells
from priorsweep.sweep.executors import Workers
from priorsweep.sweep.extremes import Climbs, Leaders, find_extremes
from priorsweep.sweep.search import range_axes
from priorsweep.sweep.table import FIRST_FEW, Tally
from priorsweep.sweep.tipping import Course, follow_checks, verdicts_at


@dataclass
class Search:
    plan: Plan
    workers: Workers
    size: int
    effort: int
    _lists: dict[str, list[pl.DataFrame]] = field(default_factory=dict)
    _summits: list[Climbs] = field(default_factory=list)

    def long_lists(self) -> dict[str, pl.DataFrame]:
        return {
            name: pl.concat(frames)
            for name, frames in self._lists.items()
            if any(frame.height > MOST_LISTED for frame in frames)
        }

    def _keep(
        self, name: str, owner: dict[str, str], at: list[pl.Series], **columns: Any
    ) -> list[tuple[Label, dict[str, Any]]]:
        """Store a whole list, and give its first entries with their labels."""
        frame = pl.DataFrame({**{f"at.{key.name}": key for key in at}, **columns}).fill_nan(None)
        self._lists.setdefault(name, []).append(
            frame.select(*(pl.lit(value).alias(key) for key, value in owner.items()), pl.all())
        )
        return [
            ({key.name: row[f"at.{key.name}"] for key in at}, row)
            for row in frame.head(MOST_LISTED).to_dicts()
        ]

    def extremes(self, leaders: Mapping[tuple[str, int], Leaders]) -> dict[str, list[Extreme]]:
        plan, found = self.plan, {}
        for name, ends in (
            find_extremes(plan, plan.heights, leaders, self.workers, self.size, self.effort).items()
            if leaders
            else ()
        ):
            self._summits += ends
            is_log, columns = plan.heights[name] != Name(name), {}
            for end, climbs in zip(("min", "max"), ends, strict=True):
                height, keys = climbs.sign * climbs.height + 0.0, climbs.cells(plan).keys(plan)
                columns[end] = np.exp(height) if is_log else height
                columns[f"log_{end}"] = height if is_log else np.full(len(height), np.nan)
                columns |= {
                    f"arg{end}.{key.name}": np.where(np.isnan(height), np.nan, key)
                    for key in keys
                    if key.name in plan.ranges
                }
            found[name] = [
                Extreme(
                    at,
                    row["min"],
                    _places(row, "argmin", plan),
                    row["max"],
                    _places(row, "argmax", plan),
                    row["log_min"],
                    row["log_max"],
                )
                for at, row in self._keep(
                    "extremes",
                    {"of": name},
                    [key for key in keys if key.name not in plan.ranges],
                    **columns,
                )
            ]
        return found

    def checks(
        self,
        failures: Mapping[str, Tally],
        baseline: pl.DataFrame,
        document: Document,
        focus: Evaluator,
    ) -> dict[str, CheckResult]:
        plan, found = self.plan, {}
        courses = (
            [
                follow_checks(plan, axis, self.workers, self.size, self.effort)
                for axis in range_axes(plan)
            ]
            if plan.checks
            else []
        )
        keys = [name for name in baseline.columns if name not in plan.headings]
        for name, column in plan.checks.items():
            tally, between = failures[name], None
            if not tally.count:
                between = next(
                    (
                        place
                        for along in courses
                        if (place := self._failing_place(along[name])) is not None
                    ),
                    None,
                )
                between = (
                    self._failing_summit(name, focus) if between is None and courses else between
                )
            failing = baseline.filter(~baseline[name]).head(FIRST_FEW)
            found[name] = CheckResult(
                name,
                column.text,
                column.severity or "error",
                document.line_of(column.key),
                tally.count,
                Cells.of_rows(plan, np.array(tally.rows, dtype=np.intp)).labels(plan),
                [{key: row[key] for key in keys} for row in failing.to_dicts()],
                between,
                bool(courses),
                **(self._along_first_range(name, courses[0][name]) if courses else {}),
            )
        return found

    def _stretches(self, course: Course, holding: bool) -> tuple[str, Index, Array, Array]:
        name, variable = list(self.plan.variables.items())[course.axis - 2]
        low, high = sorted(variable.at(np.array([0, variable.count - 1])))
        return name, *course.stretches(low, high, holding)

    def _failing_place(self, course: Course) -> Label | None:
        name, lines, starts, ends = self._stretches(course, holding=False)
        return (
            course.cells(self.plan, lines[:1])
            .moved(**{name: (starts + ends)[:1] / 2})
            .labels(self.plan)[0]
            if len(lines)
            else None
        )

    def _failing_summit(self, check: str, focus: Evaluator) -> Label | None:
        """At the summaries' extremes; and at the margins', which may lie on no line of a grid."""
        heights: dict[str, Node] = {}
        for atom in focus.atoms(Name(check)) if len(self.plan.ranges) > 1 else ():
            if isinstance(atom, Call) and atom.function in COMPARISONS:
                varying = [side for side in atom.arguments if not isinstance(side, Number)]
                height = varying[0] if len(varying) == 1 else call("-", *atom.arguments)
                if not (isinstance(height, Name) and height.name in self.plan.heights):
                    heights[str(len(heights))] = height
        found = (
            find_extremes(self.plan, heights, {}, self.workers, self.size, self.effort)
            if heights
            else {}
        )
        summits = [*self._summits, *(climbs for ends in found.values() for climbs in ends)]
        if not summits:
            return None
        climbs = Climbs.joined(summits)
        climbs = climbs[np.flatnonzero(np.any(climbs.places % 1 != 0, axis=0))]
        for first in range(0, len(climbs.sign), self.size):
            cells = climbs[first : first + self.size].cells(self.plan)
            if (fails := ~verdicts_at(self.plan, cells, check).holds).any():
                return cells[np.flatnonzero(fails)[:1]].labels(self.plan)[0]
        return None

    def _along_first_range(self, check: str, course: Course) -> dict[str, Any]:
        name, lines, starts, ends = self._stretches(course, holding=True)
        owner, flips = {"check": check, "variable": name}, course.flips
        points = self._keep(
            "tipping_points",
            owner,
            course.cells(self.plan, flips.line).keys(self.plan),
            value=significant(flips.place, DIGITS),
            holds_above=flips.holds_after,
        )
        stretches = self._keep(
            "stretches",
            owner,
            course.cells(self.plan, lines).keys(self.plan),
            **{"from": significant(starts, DIGITS), "to": significant(ends, DIGITS)},
        )
        return {
            "tipping_points": [
                TippingPoint(at, name, row["value"], row["holds_above"]) for at, row in points
            ],
            "tipping_count": len(flips.line),
            "stretches": [Stretch(at, name, row["from"], row["to"]) for at, row in stretches],
        }


def _places(row: Mapping[str, Any], prefix: str, plan: Plan) -> Label:
    return {name: row[f"{prefix}.{name}"] for name in plan.ranges}
