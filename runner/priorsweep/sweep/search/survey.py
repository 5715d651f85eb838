"""The search along some lines of one range, for every check and every summary at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, Mask, floats
from priorsweep.formulas.tree import COMPARISONS, is_call
from priorsweep.numerics.crossings import Flips, StateChanges
from priorsweep.numerics.interpolating_probe import InterpolatingProbe
from priorsweep.numerics.trace import Trace
from priorsweep.plan.plan import Plan
from priorsweep.sweep.cells import Cells
from priorsweep.sweep.search.extremes import MOST_PEAKS, Candidates
from priorsweep.sweep.search.resolution import FEWEST_CLOSER
from priorsweep.sweep.search.signals import Signals, holds_at_zeros, jumping, signals_at
from priorsweep.sweep.search.steps import beside_steps, between_steps, steps_of

AMONG_JUMPS = 16  # places that are added for a signal that no number of them would resolve
TOWARDS_ZERO = 3.0 ** -np.arange(1, 7)
SMALLEST_BATCH = 8192  # points are evaluated a grid's worth at a time, or this many


@dataclass(frozen=True)
class Lines:
    """Lines along the range `name`. `cells` has one cell of each, which is tried too."""

    name: str
    cells: Cells
    scenario: Index
    grid: Array
    """The ascending places at which each is evaluated first."""
    closer: int
    """The points that each may add where it is not resolved."""
    every_step: bool
    also: Array
    """More places to try on each, if it can afford to look closer."""
    columns: Sequence[str]
    """The summaries and checks that are followed."""

    def at(self, x: Array, line: Index) -> Cells:
        return self.cells[line].moved(**{self.name: x})

    def models(self, plan: Plan) -> Index:
        """A number for each line, which is the same for those that have one model at each place."""
        cells, numbers = self.cells.moved(**{self.name: self.grid[0]}), np.zeros(len(self.scenario))
        for number, some in enumerate(cells.by_model(plan)[1]):
            numbers[some] = number
        return np.asarray(numbers * len(plan.prior_names or [""]) + cells.prior, np.intp)

    def between(self, most: int) -> Array:
        """Extra places, no more than `most`, that cut each step of the grid into equal parts."""
        parts = 1 + most // (len(self.grid) - 1)
        cuts = np.outer(np.arange(1, parts) / parts, np.diff(self.grid))
        return floats(self.grid[:-1] + cuts).ravel()

    def on_grid(self) -> Cells:
        def column(values: Array) -> Array:
            return values[:, None] if np.ndim(values) else values

        cells = self.cells
        variables = {name: column(x) for name, x in cells.variables.items()}
        shape = (*cells.shape, len(self.grid))
        unit, prior = (
            index[:, None] if index.ndim else index for index in (cells.unit, cells.prior)
        )
        return Cells(unit, prior, {**variables, self.name: self.grid}, shape)


@dataclass(frozen=True)
class Seen:
    """What a survey found. For each check, its truth at the low end of each line, and its flips."""

    starts: dict[str, Mask]
    flips: dict[str, Flips]
    failures: dict[str, Cells]
    """A place at which each check fails, if it does."""
    best: Candidates
    skipped: Cells | None
    """A place at which something could not be computed."""


def aims(plan: Plan, signals: Signals) -> list[int]:
    """The rows whose extremes are sought. With several ranges, a margin's may be on no line."""
    compared = (row for row in signals.margins if is_call(signals.all[row].node, *COMPARISONS))
    margins = [row for row in compared if row not in signals.follows]
    return list(dict.fromkeys([*signals.objectives.values(), *margins * (len(plan.ranges) > 1)]))


@np.errstate(all="ignore")
def survey(plan: Plan, lines: Lines) -> Seen:
    signals = Signals.of(plan, lines.columns)
    trace = _traced(plan, signals, lines)
    starts, flips, failures = {}, {}, {}
    for check in signals.checks:
        # A check fails only where it is seen to: a gap in what was computed takes no side.
        holds = _bridged(trace, signals.checks[check])
        changes = StateChanges.of(trace, [*signals.signs[check], signals.checks[check]])
        holds_at = _holds_at(plan, signals, lines, check, changes, holds)
        starts[check] = holds[np.searchsorted(trace.line, np.arange(trace.lines))]
        flips[check] = changes.flips(holds, holds_at)
        if (failure := _failure(lines, starts[check], flips[check])) is not None:
            failures[check] = failure
    skipped = np.flatnonzero(trace.skipped.any(axis=0))[:1]
    return Seen(
        starts,
        flips,
        failures,
        _best(plan, trace, lines, aims(plan, signals)),
        lines.at(trace.x[skipped], trace.line[skipped]) if skipped.size else None,
    )


def _on_grid(plan: Plan, signals: Signals, lines: Lines, jumps: Sequence[int]) -> Trace:
    """The signals at the grid's places, ready to be evaluated at others."""
    grid = lines.on_grid()

    def look(rows: Sequence[int], x: Array, line: Index) -> tuple[Array, Mask]:
        wanted, most = [signals.all[row] for row in rows], max(prod(grid.shape), SMALLEST_BATCH)
        batches = (slice(first, first + most) for first in range(0, len(x), most))
        parts = [signals_at(plan, lines.at(x[some], line[some]), wanted) for some in batches]
        return np.hstack([values for values, _ in parts]), np.hstack([lost for _, lost in parts])

    places, variable = np.broadcast_to(lines.grid, grid.shape), plan.variables[lines.name]
    values, skipped = signals_at(plan, grid, signals.all)
    trace = Trace(look, places, values, skipped, variable.is_log)
    if lines.name in plan.model_variables and not variable.roundings:
        kinds = signals.signed, signals.checks.values(), jumps
        probe = InterpolatingProbe(trace, lines.models(plan), *kinds)
        trace = Trace(probe, places, values, skipped, variable.is_log)
    trace.follows = signals.follows
    changes_design = bool(plan.looks) and lines.name in plan.design_variables
    trace.is_costly = lines.name in plan.model_variables or (
        changes_design and lines.closer <= FEWEST_CLOSER
    )
    return trace


def _traced(plan: Plan, signals: Signals, lines: Lines) -> Trace:
    """The signals at every place that the search finds worth trying."""
    jumps = jumping(plan, [signal.node for signal in signals.all], lines.name)
    trace = _on_grid(plan, signals, lines, jumps)
    own = np.broadcast_to(lines.cells.variables[lines.name], lines.cells.shape)
    also = lines.also if len(lines.also) <= lines.closer else np.zeros(0)
    if not all(map(trace.is_resolved, jumps)):
        also = np.append(also, lines.between(min(lines.closer, AMONG_JUMPS)))
    if lines.name in plan.model_variables and not trace.is_log and lines.grid[0] >= 0:
        # A scale acts where it meets the data's own, which may be far inside a first step from 0.
        also = np.append(also, lines.grid[1] * TOWARDS_ZERO)
    more = np.column_stack([own, np.tile(also, (len(own), 1))])
    inside = (lines.grid[0] < more) & (more < lines.grid[-1])
    trace.add(more[inside], np.nonzero(inside)[0])
    if lines.every_step:
        steps = steps_of(plan, lines.on_grid(), lines.name)
        trace.add(*between_steps(plan, lines.name, steps))
        for row in signals.margins:  # a margin that changes sign across a step mostly does so at it
            trace.add(*beside_steps(steps, *trace.changes(row)))
    objectives = list(signals.objectives.values())
    numbers = [row for row in dict.fromkeys([*objectives, *signals.sides]) if row not in jumps]
    if not (lines.every_step and plan.variables[lines.name].is_stepwise):
        trace.look_closer(numbers, lines.closer)
        for again in (False, True):  # a peak's flanks may have peaks of their own
            if again and not trace.look_closer(numbers, lines.closer):
                break
            smooth = [row for row in objectives if row not in jumps]
            trace.climb([(row, sign, MOST_PEAKS) for row in smooth for sign in (-1, 1)])
            trace.climb([(row, None, None) for row in signals.margins if row not in jumps])
        for row in objectives:
            trace.solve(row, signed=False)
    seen = 0
    for _ in signals.signed:  # the points that one row adds may show a change in another
        if seen == (seen := len(trace.x)):
            break
        for row in signals.signed:
            trace.solve(row)
    for row in signals.checks.values() if trace.skipped.any() else ():
        flips = (np.diff(_bridged(trace, row)) != 0) & trace.neighbours()
        trace.narrow(row, True, np.flatnonzero(flips))
    return trace


def _bridged(trace: Trace, row: int) -> Mask:
    """A check's truth. Where it was skipped, it fails if it does on both sides."""
    holds, skipped = trace.values[row] == 1, trace.skipped[row]
    known, gaps = np.flatnonzero(~skipped), np.flatnonzero(skipped)
    if gaps.size:
        after = np.searchsorted(known, gaps)
        beside = np.pad(known, 1, constant_values=gaps[0])[np.array([after, after + 1])]
        fails = ~holds[beside] & ~skipped[beside] & (trace.line[beside] == trace.line[gaps])
        holds[gaps] = ~fails.all(axis=0)
    return np.asarray(holds)


def _holds_at(
    plan: Plan, signals: Signals, lines: Lines, check: str, changes: StateChanges, holds: Mask
) -> Mask:
    """A check's truth at each change that has it true on both sides."""
    between = holds[changes.first] & holds[changes.last]
    holds_at = ~changes.any(~holds)
    if not between.any():
        return holds_at
    inner = replace(changes, first=changes.first[between], last=changes.last[between])
    zeros = {
        signal.node: inner.zeros(row)
        for row in signals.signs[check]
        if not (signal := signals.all[row]).is_margin or is_call(signal.node, *COMPARISONS)
    }
    if zeros and (some := np.any(list(zeros.values()), axis=0)).any():
        cells = lines.at(inner.place[some], inner.line[some])
        marks = {node: zero[some] for node, zero in zeros.items()}
        holds_at[np.flatnonzero(between)[some]] = holds_at_zeros(plan, cells, check, marks)
    return holds_at


def _failure(lines: Lines, starts: Mask, flips: Flips) -> Cells | None:
    """The middle of the first stretch on which a check fails."""
    line, low, high = flips.stretches(starts, lines.grid[0], lines.grid[-1], holding=False)
    return lines.at((low + high)[:1] / 2, line[:1]) if line.size else None


def _best(plan: Plan, trace: Trace, lines: Lines, rows: list[int]) -> Candidates:
    """Each row's least and greatest value on each line; of equals, the first that was seen."""
    first = np.searchsorted(trace.line, np.arange(trace.lines))
    found = [Candidates.none(plan)]
    for row in rows:
        for sign in (-1, 1):
            score = sign * trace.values[row]
            top = np.flatnonzero(score == np.fmax.reduceat(score, first)[trace.line])
            top = top[np.argsort(trace.order[top])]
            line, chosen = np.unique(trace.line[top], return_index=True)
            top = top[chosen]
            cells = lines.at(trace.x[top], line)
            places = floats([np.broadcast_to(cells.variables[r], cells.shape) for r in plan.ranges])
            found.append(Candidates.of(row, sign, lines.scenario[line], score[top], places))
    return Candidates.joined(found).best(MOST_PEAKS)
