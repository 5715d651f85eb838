"""Level sets of any density: where it peaks, and where it stands above a height."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Numbers, floats, leading, pick, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Distribution, Interval, flat_bulk, limits_on
from priorsweep.errors import Inexact, require
from priorsweep.numerics.batches import flat
from priorsweep.numerics.peaks import maximise, polish_peak, turning_points
from priorsweep.numerics.roots import Function, narrow_bracket

MOST_PEAKS = 1000
DEEPEST = 1e6  # below the top, in logs: a lower peak cannot matter, and is apt to be rounding
NEWTON_STEPS = 12
SLOPE_STEP = 1e-5  # of an interval's length. The slope's error only slows Newton's method


class LevelSets:
    """A density's peaks and the valleys between them. On each slope it crosses a height once.

    Places are coordinates under the distribution's link. Cells with fewer peaks repeat their end.
    """

    def __init__(self, distribution: Distribution, broadcast_with: Numbers = 0.0) -> None:
        self.distribution, self.link = distribution, distribution.link
        shape = np.broadcast_shapes(distribution.shape, np.shape(broadcast_with))
        limits = limits_on(self.link, *distribution.reliable_range())
        low, high = (flat(self.link.coordinate(self.link.inside(u)), shape) for u in limits)
        near = flat_bulk(self.link, distribution.bulk(), shape).within(low, high)
        self.low, self.high = low.reshape(shape), high.reshape(shape)
        self.finest = near.scale.min(axis=0).reshape(shape)
        # A cliff has a peak of no width, which says nothing of the slopes.
        self.scale = np.maximum(near.scale.min(axis=0), 1e-5 * near.scale.max(axis=0)).reshape(
            shape
        )
        cuts = np.sort(distribution.flat_cuts(shape), axis=0)
        between_cuts = np.fmin(np.fmax((cuts[1:] + cuts[:-1]) / 2, low), high)
        nodes = np.vstack([near.grid(low, high, 97), between_cuts])
        self.nodes = np.sort(nodes, axis=0).reshape(-1, *shape)
        self.heights = heights = self._heights_of_sorted(self.nodes)
        floor = np.max(heights, axis=0, where=heights < np.inf, initial=-np.inf) - DEEPEST
        marks = turning_points(np.fmax(heights, floor), 100 * distribution.noise)
        message = f"the density has over {MOST_PEAKS} peaks. Use median and interval."
        require(marks[0].sum(axis=0) <= MOST_PEAKS, message, Inexact)
        count = int(marks[0].sum(axis=0).max(initial=1))
        first, last = (np.argsort(~mark, axis=0, kind="stable")[:count] for mark in marks)
        self.real = np.take_along_axis(marks[0], first, 0)
        first, last = (np.where(self.real, index, len(heights) - 1) for index in (first, last))
        self._tops, self._centres = (first, last), near.centre.reshape(-1, *shape)

    @cached_property
    def valleys(self) -> Array:
        (first, last), heights = self._tops, self.heights
        order = leading(np.arange(len(heights)), self.low.shape)
        between = (order > last[:-1, None]) & (order <= first[1:, None])
        lowest = self._at(np.argmin(np.where(between, heights, np.inf), axis=1))
        if len(first) > 1:
            lowest = self._refined(lambda u: -self.height(u), lowest, lowest, lowest)
        inner = np.where(self.real[1:], lowest, self.high)
        return np.concatenate([self.low[None], inner, self.high[None]])

    @property
    def peaks(self) -> Array:
        return self._summits[1]

    def _at(self, index: Index) -> Array:
        return np.take_along_axis(self.nodes, index, 0)

    def _refined(self, f: Function, first: Array, start: Array, last: Array) -> Array:
        """The maximum of f between the neighbours of a run of nodes."""
        before = np.maximum(np.sum(self.nodes < first[:, None], axis=1) - 1, 0)
        after = np.minimum(np.sum(self.nodes <= last[:, None], axis=1), len(self.nodes) - 1)
        return maximise(f, self._at(before), start, self._at(after), f(start), 1e-9 * self.finest)[
            0
        ]

    @cached_property
    def _summits(self) -> tuple[Mask, Array]:
        """Whether each top is a plateau, and its peak or its middle."""
        (first, last), bulk = map(self._at, self._tops), self._centres
        left, right = self.link.inside(first), self.link.inside(last)
        # A density that only levels off towards an end has no plateau.
        stretch = np.max(self.link.log_jacobian(bulk) + 0 * bulk, axis=0)
        stretch = np.maximum(self.link.log_jacobian(first), stretch)
        wide = right - left > 0.05 * self.scale * np.exp(stretch)
        middle = np.where(wide, self.link.coordinate((left + right) / 2), first)
        plateau = wide & (self.height(middle) <= self.height(first) + 200 * self.distribution.noise)
        peaks = self._refined(self.height, first, middle, last)
        peaks = np.where(first == self.low, self.low, np.where(last == self.high, self.high, peaks))
        return plateau, np.where(plateau, middle, peaks)

    def height(self, u: Array) -> Array:
        return floats(
            self.distribution.logpdf(np.clip(self.link.inside(u), *self.distribution.support()))
        )

    def _heights_of_sorted(self, u: Array) -> Array:
        """Many nodes are piled at the ends, where a height can be costly. One of each is enough."""
        is_new = np.diff(u, axis=0, prepend=np.nan) != 0
        rows = np.where(is_new, leading(np.arange(len(u)), u.shape[1:]), 0).astype(np.intp)
        heights = self.height(np.where(is_new, u, np.nan))
        return np.take_along_axis(heights, np.maximum.accumulate(rows), 0)

    def position(self, u: Array) -> Array:
        low, high = self.distribution.support()
        return np.where(u <= self.low, low, np.where(u >= self.high, high, self.link.position(u)))

    def mode(self) -> Array:
        heights = np.where(self.real, self.height(self.peaks), -np.inf)
        # A density that still climbs at the last double is infinite at that end.
        inward = np.where(self.peaks <= self.low, 1, -1) * (
            (self.peaks <= self.low) | (self.peaks >= self.high)
        )
        x, ends = self.position(self.peaks), self.distribution.ends()
        climbing = ((x == ends[0]) | (x == ends[1])) & (
            heights > self.height(self.peaks + inward) + 1e-6
        )
        heights = np.where(climbing, np.inf, heights)
        best = np.argmax(heights, axis=0)
        tied = np.sum(heights >= pick(heights, best) - 100 * self.distribution.noise, axis=0) > 1
        peak = pick(self.peaks, best)
        inner = (peak > self.low) & (peak < self.high)
        peak = np.where(inner, polish_peak(self.height, peak, self.scale), peak)
        is_plateau = pick(self._summits[0], best).astype(bool)
        return np.where(tied | is_plateau, np.nan, self.position(peak))

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        """The places and heights along every slope, from its peak down to its foot."""
        feet = floats([self.valleys[:-1], self.valleys[1:]])
        nodes, heights = (
            floats([rows[::-1], rows]).swapaxes(0, 1)[:, :, None]
            for rows in (self.nodes, self.heights)
        )
        outward = leading([-1, 1], feet.shape[1:])
        before, past = outward * (nodes - self.peaks) <= 0, outward * (nodes - feet) >= 0
        at_peak, at_foot = self.height(self.peaks), self.height(feet)
        places = np.where(before, self.peaks, np.where(past, feet, nodes))
        heights = np.where(before, at_peak, np.where(past, at_foot, heights))
        return (
            stacked([self.peaks, *places, feet]),
            stacked([at_peak, *heights, at_foot]),
        )

    def above(self, height: Numbers) -> Array:
        """The lows and the highs of the stretches, one for each peak, that stand above a height."""

        def excess(t: Array) -> Array:
            over = self.height(self.peaks + self.scale * np.sinh(t)) - height
            return np.where(abs(over) < self.distribution.noise / 100, 0.0, over)

        places, heights = self._slopes
        under = ~(heights > height)
        outer = np.argmax(under, axis=0)
        ends = np.maximum(outer - 1, 0), outer
        inner_t, outer_t = (
            np.arcsinh((pick(places, end) - self.peaks) / self.scale) for end in ends
        )
        at_inner, at_outer = (pick(heights, end) - height for end in ends)
        t, _ = narrow_bracket(excess, inner_t, outer_t, at_inner, at_outer, 1e-14)
        crossing = np.where(under[0], self.peaks, self.peaks + self.scale * np.sinh(t))
        return self.position(np.where(under.any(axis=0), crossing, places[-1]))

    def _mass(self, stretches: Array) -> Array:
        below, _ = self.distribution.log_tails(stretches)
        return floats(np.sum(np.exp(below[1]) - np.exp(below[0]), axis=0))

    def holding(self, level: Numbers) -> tuple[Array, Array]:
        """The highest stretches that hold this much probability; NaN for a peak that has none."""
        # Less than 1 - level can lie below this height, half of it outside the wide interval.
        wide = self.distribution.interval((1 + level) / 2)
        floor = np.log((1 - level) / np.maximum(wide.high - wide.low, 1e-300)) - 2
        top = self._slopes[1][0].max(axis=(0, 1))
        tolerance = 10 * self.distribution.noise

        def excess(height: Array) -> Array:
            """As a log of the mass left out, which is nearly linear in the height."""
            over = np.log((1 - level) / np.maximum(1 - self._mass(self.above(height)), 1e-17))
            return np.where(abs(over) < tolerance / 10, 0.0, over)

        one, other = narrow_bracket(excess, floor, top, excess(floor), np.log1p(-level), tolerance)
        found = self.above(one)
        if np.any(missed := abs(self._mass(found) - level) > 10 * tolerance):
            found = np.where(missed, self._across_plateau(one, other, level), found)
        lows, highs = np.where(found[1] > found[0], found, np.nan)
        return lows, highs

    def _across_plateau(self, one: Array, other: Array, level: Numbers) -> Array:
        """The mass jumps between two heights: go the same share of the way on every slope."""
        tolerance = 10 * self.distribution.noise
        inner, outer = (
            self.above(np.maximum(one, other) + tolerance),
            self.above(np.minimum(one, other) - tolerance),
        )

        def blend(share: Array) -> Array:
            return np.where(inner == outer, inner, inner + share * (outer - inner))

        share, _ = narrow_bracket(
            lambda share: self._mass(blend(share)) - level,
            0.0,
            1.0,
            self._mass(inner) - level,
            self._mass(outer) - level,
            1e-13,
        )
        return blend(share)

    def log_mass_below(self, height: Numbers) -> Array:
        lows, highs = self.above(height)
        starts, stops = [floats(-np.inf), *highs], [*lows, floats(np.inf)]
        pieces = (
            np.where(b > a, self.distribution.log_between(a, b), -np.inf)
            for a, b in zip(starts, stops, strict=True)
        )
        return floats(np.minimum(reduce(np.logaddexp, pieces), 0))


def highest_density(distribution: Distribution, level: Numbers) -> Interval:
    """One peak needs only Newton's method. A scan looks for more, unless there can be none."""
    shape = np.broadcast_shapes(distribution.shape, np.shape(level))
    has_one_peak, sets = distribution.has_one_peak, None
    if not np.all(has_one_peak):
        sets = LevelSets(distribution, level)
        has_one_peak = has_one_peak | (sets.real.sum(axis=0) == 1)
    ends = _around_one_peak(distribution, np.where(has_one_peak, level, np.nan) + np.zeros(shape))
    if not np.any(unsolved := np.isnan(ends[0])):
        return joined(ends[:1], ends[1:])
    stretches = np.where(unsolved, (sets or LevelSets(distribution, level)).holding(level), np.nan)
    lows, highs = np.concatenate([ends[:, None], stretches], axis=1)
    return joined(lows, highs)


def _around_one_peak(distribution: Distribution, level: Array) -> Array:
    """Newton's method for ends of equal height, from equal tails. NaN unless it settles."""
    found, tolerance = np.full((2, *level.shape), np.nan), 10 * distribution.noise
    if np.isnan(level).all():
        return found
    start = distribution.interval(np.nan_to_num(level, nan=0.5))
    ends, (low, high) = stacked([start.low, start.high]) + 0 * level, distribution.reliable_range()
    for _ in range(NEWTON_STEPS):
        if not np.any(is_open := (low < ends[0]) & (ends[0] < ends[1]) & (ends[1] < high)):
            break
        ends = np.where(is_open, ends, np.nan)
        inward = leading([SLOPE_STEP, -SLOPE_STEP], level.shape) * (ends[1] - ends[0])
        heights, beside = distribution.logpdf(floats([ends, ends + inward]))
        slopes, densities = (beside - heights) / inward, np.exp(heights)
        below, above = distribution.log_tails(ends)
        lack, tilt = np.exp(below[0]) + np.exp(above[1]) - (1 - level), heights[1] - heights[0]
        determinant = densities[1] * slopes[0] - densities[0] * slopes[1]
        step = (lack * slopes[::-1] + tilt * densities[::-1]) / determinant
        # A skewed peak can send the step past an end of the support.
        ends = ends + np.clip(step, 0.75 * (low - ends), 0.75 * (high - ends))
        is_steep = np.all(beside - heights > 100 * tolerance, axis=0)  # else it may be level there
        is_done = (abs(lack) < tolerance * level * (1 - level)) & (abs(tilt) < tolerance)
        found = np.where(is_steep & is_done, ends, found)
        ends = np.where(is_steep & ~is_done, ends, np.nan)
    return found


def joined(
    lows: Array, highs: Array, is_gap: Callable[[Array, Array], Mask] | None = None
) -> Interval:
    """Stretches in any order (NaN for none) as the ends of their union and the gaps in it."""
    order = np.argsort(lows, axis=0)
    lows, highs = np.take_along_axis(lows, order, 0), np.take_along_axis(highs, order, 0)
    reached = np.fmax.accumulate(highs, axis=0)
    open_ = lows[1:] > reached[:-1]
    if is_gap is not None:
        open_ &= is_gap(reached[:-1], lows[1:])
    first = np.argsort(~open_, axis=0, kind="stable")[: int(open_.sum(axis=0).max(initial=0))]
    ends = [
        np.take_along_axis(np.where(open_, end, np.nan), first, 0)
        for end in (reached[:-1], lows[1:])
    ]
    return Interval(lows[0], reached[-1], np.stack(ends, axis=1))
