"""Checks and extremes, from the sweep's tallies and the searches to plain records."""

from collections.abc import Mapping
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
from priorsweep.sweep.search.resolution import Job, range_axes
from priorsweep.sweep.search.tipping import CheckPath, follow_checks, verdicts_at
from priorsweep.sweep.table import Tally


class Search:
    """The searches of one run. Extremes come first, for checks are also tried at them."""

    def __init__(self, job: Job) -> None:
        self.job, self.plan = job, job.plan
        self._lists: dict[str, list[pl.DataFrame]] = {}
        self._peaks: list[Candidates] = []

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
        found = find_extremes(self.job, self.plan.objectives, table_best) if table_best else {}
        self._peaks += [candidates for ends in found.values() for candidates in ends]
        return {name: self._extremes_of(name, ends) for name, ends in found.items()}

    def _extremes_of(self, name: str, ends: tuple[Candidates, Candidates]) -> list[Extreme]:
        plan, is_log, columns = self.plan, name in self.plan.logs, {}
        for end, candidates in zip(("min", "max"), ends, strict=True):
            objective = candidates.sign * candidates.score + 0.0
            keys = {key.name: key for key in candidates.cells(plan).keys(plan)}
            columns[end] = np.exp(objective) if is_log else objective
            columns[f"log_{end}"] = objective if is_log else np.full(len(objective), np.nan)
            for each in plan.ranges:
                columns[f"arg{end}.{each}"] = np.where(np.isnan(objective), np.nan, keys.pop(each))

        def extreme(at: Label, row: dict[str, Any]) -> Extreme:
            low, high = ({r: row[f"arg{end}.{r}"] for r in plan.ranges} for end in ("min", "max"))
            return Extreme(at, row["min"], low, row["max"], high, row["log_min"], row["log_max"])

        kept = self._keep("extremes", {"of": name}, list(keys.values()), **columns)
        return [extreme(at, row) for at, row in kept]

    def checks(
        self,
        failures: Mapping[str, Tally],
        baseline: pl.DataFrame,
        document: Document,
        focus: Evaluator,
    ) -> dict[str, CheckResult]:
        plan, found = self.plan, {}
        paths = [follow_checks(self.job, axis) for axis in range_axes(plan) if plan.checks]
        keys = [name for name in baseline.columns if name not in plan.headings]
        for name, column in plan.checks.items():
            tally, between = failures[name], None
            if paths and not tally.count:
                places = (self._failing_place(along[name]) for along in paths)
                between = next(filter(None, places), None) or self._failing_peak(name, focus)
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
        if not len(lines):
            return None
        middle = path.cells(self.plan, lines[:1]).moved(**{name: (starts + ends)[:1] / 2})
        return middle.labels(self.plan)[0]

    def _failing_peak(self, check: str, focus: Evaluator) -> Label | None:
        """At the summaries' extremes; and at the margins', which may lie on no line of a grid."""
        objectives: dict[str, Node] = {}
        for atom in focus.atoms(Name(check)) if len(self.plan.ranges) > 1 else ():
            if isinstance(atom, Call) and atom.function in COMPARISONS:
                varying = [side for side in atom.arguments if not isinstance(side, Number)]
                objective = varying[0] if len(varying) == 1 else call("-", *atom.arguments)
                if not (isinstance(objective, Name) and objective.name in self.plan.objectives):
                    objectives[str(len(objectives))] = objective
        found = find_extremes(self.job, objectives, {}) if objectives else {}
        peaks = [*self._peaks, *(candidates for ends in found.values() for candidates in ends)]
        if not peaks:
            return None
        candidates = Candidates.joined(peaks)
        candidates = candidates[np.flatnonzero(np.any(candidates.places % 1 != 0, axis=0))]
        for first in range(0, len(candidates.sign), self.job.block_size):
            cells = candidates[first : first + self.job.block_size].cells(self.plan)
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
