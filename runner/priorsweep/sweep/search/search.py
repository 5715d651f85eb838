"""The search of a run's ranges. Checks and extremes take their answers from the same points.

1. Survey the table's lines along each range.
2. With several ranges, survey a finer lattice, and climb from the best places across the ranges.
3. Survey the lines through each summit, and climb again if one of them goes higher.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.arrays import Array, Index, Mask, floats
from priorsweep.errors import listed
from priorsweep.formulas.tree import Name
from priorsweep.numerics.crossings import Flips
from priorsweep.numerics.trace import NOISE
from priorsweep.plan.hierarchy import MODELS_KEPT
from priorsweep.plan.plan import Plan
from priorsweep.spec.limits import MOST_WHOLE_VALUES
from priorsweep.sweep.cells import Block, Cells, blocks
from priorsweep.sweep.search.extremes import MOST_PEAKS, Candidates, RunningBest, climb
from priorsweep.sweep.search.resolution import (
    FEWEST_CLOSER,
    Budget,
    axis_of,
    posterior_bulk,
    subdivided,
    whole_values,
)
from priorsweep.sweep.search.signals import Signals, jumping
from priorsweep.sweep.search.steps import too_many_steps
from priorsweep.sweep.search.survey import Lines, Seen, survey
from priorsweep.sweep.table import scenario_of
from priorsweep.sweep.workers import Workers

MOST_CLIMBS = 4
UNBROKEN = 64  # points of a line that are searched together, however costly each is
POINTS_FOR_A_SIGNAL = 5  # on a line, on average: most have no peak or root to solve


def searches(plan: Plan, workers: Workers, budget: Budget) -> list["Search"]:
    """One for the columns that depend on the group, and one for those that do not."""
    own = [name for name in plan.columns if name not in plan.overall]
    overall = [name for name in plan.columns if name in plan.overall]
    return [Search(plan, workers, budget, columns) for columns in (own, overall) if columns]


class Search:
    """Made before the table is, so that a search past its limit is refused at once."""

    def __init__(
        self, plan: Plan, workers: Workers, budget: Budget, columns: Sequence[str]
    ) -> None:
        self.plan, self.workers, self.budget = plan, workers, budget
        self.columns, self.signals = columns, Signals.of(plan, columns)
        self.units = plan.units_of(columns[0])
        """The units whose lines are searched. Those that share a model are neighbours."""
        self._steps = {name: whole_values(plan, name) for name in plan.ranges}
        self._also = np.zeros(0)
        self.warnings = [*too_many_steps(plan, self._steps), *self._jump_warnings()]
        self.best = Candidates.none(plan)
        """The extremes so far."""
        self.failures: dict[str, Cells] = {}
        """For each check that the search saw fail, the first such place."""
        self.skipped: Cells | None = None
        self.paths: dict[str, tuple[Mask, Flips]] = {}
        """Each check along the table's lines of the first range: how they start, and its flips."""

    @property
    def _surveyed(self) -> list[str]:
        """The ranges along which every line of the table is."""
        is_small = self.plan.cells_of(self.columns[0]) <= self.budget.cells
        every = is_small or self.signals.checks or self._groups_share_models
        return [name for name in self.plan.ranges if every or self._stepped(name)]

    @property
    def _groups_share_models(self) -> bool:
        """Whether a survey, which reuses the table's models, beats a climb for each group."""
        plan, count = self.plan, len(self.units)
        if not (plan.hierarchy and len(plan.ranges) == 1 and count > 1):
            return False
        is_kept = plan.cells_of(self.columns[0]) <= MODELS_KEPT * count
        return is_kept and plan.ranges[0] in plan.hierarchy.variables

    def _jump_warnings(self) -> Iterator[str]:
        nodes = [Name(column) for column in self.columns]
        for name in self.plan.ranges:
            if found := [self.columns[i] for i in jumping(self.plan, nodes, name)]:
                yield (
                    f"Along {name}, the search knows {listed(found, 'and')} only at the places "
                    "that it tried: with counts there are many jumps, and each place needs the "
                    f"model to be solved again. Give {name} more points to see more."
                )

    @property
    def likely_cells(self) -> int:
        """About how many it will evaluate."""
        plan, budget, total = self.plan, self.budget, 0
        for name in self._surveyed if self.signals.all else ():
            points = plan.variables[name].count
            lines = plan.cells_of(self.columns[0]) // points
            solving = (
                POINTS_FOR_A_SIGNAL * len(self.signals.all)
                + self._stepped(name) * self._steps[name]
            )
            total += lines * (points * budget.subdivisions(lines, points) + int(solving))
            total += min(lines * budget.closer(lines), FEWEST_CLOSER)
        if len(plan.ranges) > 1 and (lattice := budget.lattice(plan)):
            total += len(plan.ranges) * lattice.cells_of(self.columns[0])
        return total

    def run(self, table_best: Mapping[tuple[str, int], RunningBest], focus: Evaluator) -> None:
        plan = self.plan
        if not (plan.ranges and self.signals.all):
            return
        self._also = posterior_bulk(focus)
        starts = [
            self._of_table(name, sign, best)
            for (name, sign), best in table_best.items()
            if name in self.signals.objectives
        ]
        self._keep(*starts)
        surveyed = self._surveyed
        starts += [self._survey_table(plan, name, subdivide=True) for name in surveyed]
        if surveyed and len(plan.ranges) == 1:
            return
        if lattice := self.budget.lattice(plan):
            starts += [self._survey_table(lattice, name, subdivide=False) for name in plan.ranges]
        summits = Candidates.joined(starts)
        for _ in range(MOST_CLIMBS):
            self._climb(summits)
            if not surveyed:
                break
            before = self.best
            for name in sorted(plan.ranges):
                self._survey_through(before, name)
            gain = self.best.score - before.score if len(self.best) == len(before) else np.inf
            higher = np.broadcast_to(gain > NOISE * abs(self.best.score), len(self.best))
            if not len(summits := self.best[np.flatnonzero(higher)]):
                break

    def _stepped(self, name: str) -> bool:
        return 0 < self._steps[name] <= MOST_WHOLE_VALUES

    def _keep(self, *found: Candidates) -> None:
        self.best = Candidates.joined([self.best, *found]).best(1)

    def _note(self, seen: Seen) -> None:
        self.failures = seen.failures | self.failures
        self.skipped = self.skipped or seen.skipped

    def _of_table(self, name: str, sign: int, best: RunningBest) -> Candidates:
        scenarios = np.arange(len(best.row)).reshape(self.plan.shape[0], -1)[self.units].ravel()
        cells = Cells.of_rows(self.plan, best.row[scenarios])
        places = [np.broadcast_to(cells.variables[each], cells.shape) for each in self.plan.ranges]
        row = self.signals.objectives[name]
        return Candidates.of(row, sign, scenarios, best.score[scenarios], floats(places))

    def _survey_table(self, plan: Plan, name: str, subdivide: bool) -> Candidates:
        """Every line of a table along one range. Gives the best few places."""
        axis, variable = axis_of(plan, name), plan.variables[name]
        count, stepped = (
            plan.cells_of(self.columns[0]) // variable.count,
            subdivide and self._stepped(name),
        )
        if subdivide:
            plan = subdivided(plan, {name: self.budget.subdivisions(count, variable.count)})
        variable = plan.variables[name]
        share = variable.count / (variable.count + stepped * self._steps[name])
        size = max(int(self.budget.block_size * share), min(variable.count, UNBROKEN))
        every = list(blocks(plan, axis, size, overlap=1, cells=count * variable.count))

        def lines(block: Block) -> Lines:
            coordinates = [np.ravel(index) for index in block.coordinates(plan)]
            points, coordinates[axis] = coordinates[axis], np.zeros(len(block.lines), np.intp)
            grid, coordinates[0] = variable.ascending(points), self.units[coordinates[0]]
            closer = subdivide * self.budget.closer(count) * len(points) // variable.count
            scenario = scenario_of(plan, coordinates)
            return Lines(
                name,
                Cells.at(plan, coordinates),
                scenario,
                grid,
                closer,
                stepped,
                self._also,
                self.columns,
            )

        best = Candidates.none(plan)
        starts: dict[str, list[Mask]] = defaultdict(list)
        flips: dict[str, list[tuple[Index, Array, Mask]]] = defaultdict(list)
        for block, seen in zip(every, self._surveys(map(lines, every)), strict=True):
            best = Candidates.joined([best, seen.best])
            best = best.best(MOST_PEAKS) if len(plan.ranges) > 1 else best
            for check, found in seen.flips.items():
                starts[check] += [seen.starts[check]] if block.points.start == 0 else []
                flips[check].append(
                    (found.line + block.lines.start, found.place, found.holds_after)
                )
        if subdivide and name == plan.ranges[0]:
            order = np.arange(count).reshape(len(self.units), -1)[np.argsort(self.units)].ravel()
            for check in starts:
                line, place, holds_after = map(np.concatenate, zip(*flips[check], strict=True))
                in_order = np.argsort(line := np.argsort(order)[line], kind="stable")
                joined = Flips(line[in_order], place[in_order], holds_after[in_order])
                self.paths[check] = np.concatenate(starts[check])[order], joined
        self._keep(best)
        return best

    def _survey_through(self, summits: Candidates, name: str) -> None:
        """The lines along one range that pass through these places, unless they are the table's."""
        plan, variable = self.plan, self.plan.variables[name]
        others = [i for i, each in enumerate(plan.ranges) if each != name]
        on_table = [plan.variables[plan.ranges[i]].has(summits.places[i]) for i in others]
        summits = summits[np.flatnonzero(~np.all(on_table, axis=0))]
        keys = np.vstack([summits.scenario, summits.places[others]])
        summits = summits[np.unique(keys, axis=1, return_index=True)[1]]
        if not (count := len(summits)):
            return
        variable = variable.subdivided(self.budget.subdivisions(count, variable.count))
        grid, stepped = variable.ascending(np.arange(variable.count)), self._stepped(name)
        size = int(self.budget.block_size // (len(grid) + stepped * self._steps[name])) or 1
        closer = self.budget.closer(count)
        lines = (
            Lines(
                name,
                some.cells(plan),
                some.scenario,
                grid,
                closer,
                stepped,
                self._also,
                self.columns,
            )
            for some in _batches(summits, np.arange(count), size)
        )
        self._keep(*(seen.best for seen in self._surveys(lines)))

    def line_through(self, cell: Cells, name: str, check: str) -> tuple[bool, Flips]:
        """A check along one range, through any cell: whether it holds at first, and its flips."""
        variable, budget = self.plan.variables[name], self.budget
        variable = variable.subdivided(budget.subdivisions(1, variable.count))
        grid, scenario = variable.ascending(np.arange(variable.count)), np.zeros(1, np.intp)
        stepped, closer = self._stepped(name), budget.closer(1)
        line = Lines(name, cell, scenario, grid, closer, stepped, self._also, [check])
        seen = survey(self.plan, line)
        return bool(seen.starts[check][0]), seen.flips[check]

    def _surveys(self, lines: Iterator[Lines]) -> Iterator[Seen]:
        for _, seen in self.workers.map(survey, lines):
            self._note(seen)
            yield seen

    def _climb(self, starts: Candidates) -> None:
        keys = np.vstack([starts.row, starts.sign, starts.scenario, starts.places])
        if len(self.plan.ranges) > 1:
            starts = starts[np.sort(np.unique(keys, axis=1, return_index=True)[1])]
        nodes = [signal.node for signal in self.signals.all]
        jumps = [row for name in self.plan.ranges for row in jumping(self.plan, nodes, name)]
        for row in np.setdiff1d(starts.row, jumps):
            batches = _batches(starts, np.flatnonzero(starts.row == row), self.budget.block_size)
            task = partial(climb, self.signals.all[row])
            self._keep(*(reached for _, reached in self.workers.map(task, batches)))


def _batches(candidates: Candidates, chosen: Index, size: int) -> Iterator[Candidates]:
    return (candidates[chosen[first : first + size]] for first in range(0, len(chosen), size))
