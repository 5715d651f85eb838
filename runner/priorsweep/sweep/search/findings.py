"""Checks and extremes, from the sweep's tallies and the searches to plain records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.arrays import Array, Index
from priorsweep.formulas.evaluate import CONSTANTS, OPERATIONS
from priorsweep.formulas.tree import COMPARISONS, Call, Name, Node, Number, call, walk
from priorsweep.model.summary import Gives
from priorsweep.plan.plan import Plan
from priorsweep.plan.usage import names_reached
from priorsweep.plan.variables import DIGITS, significant
from priorsweep.results.findings import (
    MOST_LISTED,
    CheckResult,
    Extreme,
    Label,
    Stretch,
    Threshold,
    TippingPoint,
    failures_in,
)
from priorsweep.spec.document import Document
from priorsweep.sweep.cells import Cells
from priorsweep.sweep.search.extremes import Candidates, RunningBest, find_extremes
from priorsweep.sweep.search.resolution import range_axes
from priorsweep.sweep.search.tipping import CheckPath, follow_checks, verdicts_at
from priorsweep.sweep.table import Tally
from priorsweep.sweep.workers import Workers


@dataclass
class Search:
    """The searches of one run. `size` is a block's, and `effort` a cell's nodes of quadrature."""

    plan: Plan
    workers: Workers
    size: int
    effort: int
    _lists: dict[str, list[pl.DataFrame]] = field(default_factory=dict)
    _peaks: list[Candidates] = field(default_factory=list)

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

    def extremes(
        self, table_best: Mapping[tuple[str, int], RunningBest]
    ) -> dict[str, list[Extreme]]:
        plan, found = self.plan, {}
        for name, ends in (
            find_extremes(
                plan, plan.objectives, table_best, self.workers, self.size, self.effort
            ).items()
            if table_best
            else ()
        ):
            self._peaks += ends
            is_log, columns = name in plan.logs, {}
            for end, candidates in zip(("min", "max"), ends, strict=True):
                objective, keys = (
                    candidates.sign * candidates.score + 0.0,
                    candidates.cells(plan).keys(plan),
                )
                columns[end] = np.exp(objective) if is_log else objective
                columns[f"log_{end}"] = objective if is_log else np.full(len(objective), np.nan)
                columns |= {
                    f"arg{end}.{key.name}": np.where(np.isnan(objective), np.nan, key)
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
        paths = (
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
                        for along in paths
                        if (place := self._failing_place(along[name])) is not None
                    ),
                    None,
                )
                between = self._failing_peak(name, focus) if between is None and paths else between
            found[name] = CheckResult(
                name,
                column.text,
                column.severity or "error",
                document.line_of(column.key),
                *_compared(plan, focus, name),
                tally.count,
                Cells.of_rows(plan, np.array(tally.rows, dtype=np.intp)).labels(plan),
                failures_in(baseline.lazy(), name, keys),
                between,
                bool(paths),
                **(self._along_first_range(name, paths[0][name]) if paths else {}),
            )
        return found

    def _stretches(self, path: CheckPath, holding: bool) -> tuple[str, Index, Array, Array]:
        name, variable = list(self.plan.variables.items())[path.axis - 2]
        low, high = sorted(variable.at(np.array([0, variable.count - 1])))
        return name, *path.stretches(low, high, holding)

    def _failing_place(self, path: CheckPath) -> Label | None:
        name, lines, starts, ends = self._stretches(path, holding=False)
        return (
            path.cells(self.plan, lines[:1])
            .moved(**{name: (starts + ends)[:1] / 2})
            .labels(self.plan)[0]
            if len(lines)
            else None
        )

    def _failing_peak(self, check: str, focus: Evaluator) -> Label | None:
        """At the summaries' extremes; and at the margins', which may lie on no line of a grid."""
        objectives: dict[str, Node] = {}
        for atom in focus.atoms(Name(check)) if len(self.plan.ranges) > 1 else ():
            if isinstance(atom, Call) and atom.function in COMPARISONS:
                varying = [side for side in atom.arguments if not isinstance(side, Number)]
                objective = varying[0] if len(varying) == 1 else call("-", *atom.arguments)
                if not (isinstance(objective, Name) and objective.name in self.plan.objectives):
                    objectives[str(len(objectives))] = objective
        found = (
            find_extremes(self.plan, objectives, {}, self.workers, self.size, self.effort)
            if objectives
            else {}
        )
        peaks = [*self._peaks, *(candidates for ends in found.values() for candidates in ends)]
        if not peaks:
            return None
        candidates = Candidates.joined(peaks)
        candidates = candidates[np.flatnonzero(np.any(candidates.places % 1 != 0, axis=0))]
        for first in range(0, len(candidates.sign), self.size):
            cells = candidates[first : first + self.size].cells(self.plan)
            if (fails := ~verdicts_at(self.plan, cells, check).holds).any():
                return cells[np.flatnonzero(fails)[:1]].labels(self.plan)[0]
        return None

    def _along_first_range(self, check: str, path: CheckPath) -> dict[str, Any]:
        name, lines, starts, ends = self._stretches(path, holding=True)
        owner, flips = {"check": check, "variable": name}, path.flips
        points = self._keep(
            "tipping_points",
            owner,
            path.cells(self.plan, flips.line).keys(self.plan),
            value=significant(flips.place, DIGITS),
            holds_above=flips.holds_after,
        )
        stretches = self._keep(
            "stretches",
            owner,
            path.cells(self.plan, lines).keys(self.plan),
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


def _compared(plan: Plan, focus: Evaluator, check: str) -> tuple[list[str], list[Threshold]]:
    """The columns in a check's comparisons, and the fixed numbers with which it compares them."""
    # A check may spell a summary out in place of naming it.
    columns: dict[Node, str] = {
        c.node: c.name
        for c in plan.columns.values()
        if c.gives is Gives.NUMBER and isinstance(c.node, Call)
    }
    columns |= {Name(name): name for name in plan.headings}
    fixed = {*CONSTANTS, *plan.values} - plan.variables.keys()

    def is_fixed(node: Node) -> bool:
        functions = {part.function for part in walk(node) if isinstance(part, Call)}
        return functions <= OPERATIONS.keys() and names_reached(plan, [node]) <= fixed

    atoms = focus.atoms(Name(check))
    parts = (part for atom in atoms for part in walk(atom, lambda parent: parent not in columns))
    thresholds = [
        Threshold(columns[side], float(np.ravel(focus.value(other))[0]))
        for atom in atoms
        if isinstance(atom, Call) and atom.function in COMPARISONS
        for side, other in (atom.arguments, atom.arguments[::-1])
        if side in columns and is_fixed(other)
    ]
    reads = dict.fromkeys(columns[part] for part in parts if part in columns)
    return list(reads), [each for each in thresholds if np.isfinite(each.value)]
