"""Where each check flips along a range, and the stretches on which it holds."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.arrays import Array, Index, Mask, floats
from priorsweep.formulas.tree import Name
from priorsweep.numerics.crossings import Flips, Verdicts, find_flips
from priorsweep.plan.plan import Plan
from priorsweep.sweep.cells import Block, Cells
from priorsweep.sweep.evaluation import Arrays, explore
from priorsweep.sweep.search.resolution import Job, subdivided


@dataclass(frozen=True)
class CheckPath:
    """A check along one range. A line is one combination of the other columns."""

    axis: int
    holds_at_low_end: Mask
    flips: Flips

    def cells(self, plan: Plan, lines: Index) -> Cells:
        """These lines' cells, less the range itself."""
        others = (*plan.shape[: self.axis], 1, *plan.shape[self.axis + 1 :])
        cells = Cells.at(plan, np.unravel_index(lines, others))
        name = list(plan.variables)[self.axis - 2]
        return replace(cells, variables={k: v for k, v in cells.variables.items() if k != name})

    def stretches(self, low: float, high: float, holding: bool) -> tuple[Index, Array, Array]:
        """The line, start and end of each stretch on which the check holds, or fails."""
        lines = np.concatenate([np.arange(len(self.holds_at_low_end)), self.flips.line])
        order = np.argsort(lines, kind="stable")
        starts = np.concatenate([np.full(len(self.holds_at_low_end), low), self.flips.place])[order]
        holds = np.concatenate([self.holds_at_low_end, self.flips.holds_after])[order]
        ends = np.where(np.diff(lines[order], append=-1) == 0, np.roll(starts, -1), high)
        return lines[order][holds == holding], starts[holds == holding], ends[holds == holding]


def _ask(checks: list[str], evaluator: Evaluator) -> Arrays:
    answers: Arrays = {}
    for name in checks:
        v = evaluator.verdicts(Name(name))
        answers |= {name: v.holds, f"*truths {name}": v.truths, f"*margins {name}": v.margins}
    return answers


def _verdicts(answers: Arrays, name: str) -> Verdicts:
    return Verdicts(
        answers[name] == 1, floats(answers[f"*truths {name}"]), floats(answers[f"*margins {name}"])
    )


def verdicts_at(plan: Plan, cells: Cells, name: str) -> Verdicts:
    return _verdicts(explore(plan, cells, partial(_ask, [name])), name)


def _search_block(plan: Plan, task: tuple[Block, int]) -> dict[str, tuple[Mask, Flips]]:
    block, parts = task
    plan = subdivided(plan, block.axis, parts)
    name, variable = list(plan.variables.items())[block.axis - 2]
    coordinates = block.coordinates(plan)
    points = coordinates[block.axis]
    coordinates[block.axis] = (
        points if variable.start < variable.stop else variable.count - 1 - points
    )
    cells = Cells.at(plan, coordinates)
    answers = explore(plan, cells, partial(_ask, list(plan.checks)))
    grid, found = np.broadcast_to(cells.variables[name], cells.shape).T, {}
    for check in plan.checks:

        def judge(x: Array, line: Index, check: str = check) -> Verdicts:
            return verdicts_at(plan, cells[line * len(points)].moved(**{name: x}), check)

        v = _verdicts(answers, check)
        with np.errstate(all="ignore"):
            flips = find_flips(
                grid, Verdicts(v.holds.T, v.truths.swapaxes(1, 2), v.margins.swapaxes(1, 2)), judge
            )
        found[check] = (
            v.holds[:, 0],
            Flips(flips.line + block.lines.start, flips.place, flips.holds_after),
        )
    return found


def follow_checks(job: Job, axis: int) -> dict[str, CheckPath]:
    parts = job.subdivisions(axis)
    tasks = ((block, parts) for block in job.finer_blocks(axis, parts))
    starts: dict[str, list[Mask]] = {name: [] for name in job.plan.checks}
    flips: dict[str, list[Flips]] = {name: [] for name in job.plan.checks}
    for (block, _), found in job.workers.map(_search_block, tasks):
        for name, (holds, some) in found.items():
            starts[name] += [holds] if block.points.start == 0 else []
            flips[name] += [some] if len(some.line) or not flips[name] else []
    return {n: CheckPath(axis, np.concatenate(starts[n]), _joined(flips[n])) for n in starts}


def _joined(parts: list[Flips]) -> Flips:
    by_field = zip(*((part.line, part.place, part.holds_after) for part in parts), strict=True)
    return Flips(*map(np.concatenate, by_field))
