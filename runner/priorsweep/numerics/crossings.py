"""Where a condition flips along a line, between the points of a grid as well as across them.

A condition is made of comparisons. Each has a truth (1, 0 or NaN) and a margin, by which its
left side exceeds its right. A comparison changes where its truth differs between neighbours, or
where a peak or dip of its margin, once refined, turns out to cross 0.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Index, Mask
from priorsweep.numerics.peaks import refine_peaks
from priorsweep.numerics.roots import narrow_bracket


@dataclass(frozen=True)
class Verdicts:
    """`truths` and `margins` have a row for each comparison."""

    holds: Mask
    truths: Array
    margins: Array


def margin(left: Array, right: Array) -> Array:
    """A log ratio if there is one: no difference shows that 1e-200 is nearer 0.8 than 1e-300 is."""
    log_ratio = np.sign(right) * np.log(left / right)
    return np.where(np.isfinite(log_ratio), log_ratio, left - right)


Judge = Callable[[Array, Index], Verdicts]
"""The verdicts at some places, each on a line of its own."""


@dataclass(frozen=True)
class Flips:
    """Sorted by line, then by place."""

    line: Index
    place: Array
    holds_after: Mask


def find_flips(grid: Array, on_grid: Verdicts, judge: Judge) -> Flips:
    """`grid` ascends along its first axis, and has a column for each line."""
    states = np.nan_to_num(on_grid.truths, nan=-1.0)
    comparison, row, line = np.nonzero(states[:, 1:] != states[:, :-1])
    brackets = [(comparison, line, grid[row, line], grid[row + 1, line])]
    brackets += _hidden_brackets(grid, states, on_grid.margins, judge)
    comparison, line, low, high = (np.concatenate(part) for part in zip(*brackets, strict=True))
    if not line.size:
        return Flips(line, low, np.zeros(0, dtype=bool))
    each = np.arange(len(line))
    at_low = judge(low, line)
    before = np.nan_to_num(at_low.truths[comparison, each], nan=-1.0)

    def side(verdicts: Verdicts) -> Array:
        """The margin's size, negative while the comparison is as it was at the low end."""
        unchanged = np.nan_to_num(verdicts.truths[comparison, each], nan=-1.0) == before
        size = np.fmax(abs(verdicts.margins[comparison, each]), 1e-300)
        return np.where(unchanged, -size, size)

    def side_at(x: Array) -> Array:
        return side(judge(x, line))

    tolerance = np.clip(
        1e-13 * np.minimum(abs(low), abs(high)), 1e-18 * (high - low), 1e-11 * (high - low)
    )
    place, _ = narrow_bracket(side_at, low, high, side(at_low), side_at(high), tolerance)
    order = np.lexsort((place, line))
    line, place, tolerance = line[order], place[order], tolerance[order]
    distinct = np.append(
        True, (np.diff(line) != 0) | (np.diff(place) > (1e3 * tolerance + 5e-14 * abs(place))[1:])
    )
    line, place = line[distinct], place[distinct]
    # The whole condition is constant between one change and the next on the same line.
    first, last = np.append(True, np.diff(line) != 0), np.append(np.diff(line) != 0, True)
    after = on_grid.holds[-1, line]
    if not last.all():
        after[~last] = judge(((place[:-1] + place[1:]) / 2)[~last[:-1]], line[~last]).holds
    flipped = after != np.where(first, on_grid.holds[0, line], np.roll(after, 1))
    return Flips(line[flipped], place[flipped], after[flipped])


def _hidden_brackets(
    grid: Array, states: Array, margins: Array, judge: Judge
) -> list[tuple[Index, Index, Array, Array]]:
    """Pairs of changes that lie between two neighbours."""
    nearness = -abs(margins)
    padded = np.pad(np.nan_to_num(nearness, nan=-np.inf), ((0, 0), (1, 1), (0, 0)), mode="edge")
    left, right = padded[:, :-2], padded[:, 2:]
    alike = np.pad(states[:, 1:] == states[:, :-1], ((0, 0), (1, 1), (0, 0)), constant_values=True)
    left, right = np.where(alike[:, :-1], left, nearness), np.where(alike[:, 1:], right, nearness)
    nearest = (nearness >= np.maximum(left, right)) & (
        nearness - np.minimum(left, right) > -1e-11 * nearness
    )
    comparison, row, line = np.nonzero(nearest & (margins != 0))
    if not line.size:
        return []
    each, toward_zero = np.arange(len(line)), -np.sign(margins[comparison, row, line])
    low = grid[np.maximum(row - alike[comparison, row, line], 0), line]
    high = grid[np.minimum(row + alike[comparison, row + 1, line], len(grid) - 1), line]

    def nearness_at(x: Array) -> Array:
        return toward_zero * judge(x, line).margins[comparison, each]

    peak, _ = refine_peaks(nearness_at, low, grid[row, line], high, nearness[comparison, row, line])
    state = np.nan_to_num(judge(peak, line).truths[comparison, each], nan=-1.0)
    changed = state != states[comparison, row, line]
    found = comparison[changed], line[changed]
    return [(*found, low[changed], peak[changed]), (*found, peak[changed], high[changed])]
