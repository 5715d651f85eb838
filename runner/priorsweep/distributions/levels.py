"""Level sets of any density: where it peaks, and where it stands above a height."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, floats, leading, pick
from priorsweep.distributions.base import Distribution, Interval, flat_landmarks, limits_on
from priorsweep.numerics.batches import flat
from priorsweep.numerics.peaks import maximise, polish_peak, turning_points
from priorsweep.numerics.roots import narrow_bracket

MOST_PEAKS = 32


class Terrain:
    """A density's peaks and the valleys between them. On each slope it crosses a height once.

    Places are coordinates on the distribution's line. Cells with fewer peaks repeat their end.
    """

    def __init__(self, distribution: Distribution, broadcast_with: Numbers = 0.0) -> None:
        self.distribution, self.line = distribution, distribution.line
        self.shape = shape = np.broadcast_shapes(distribution.shape, np.shape(broadcast_with))
        low, high = (
            self.line.coordinate(self.line.inside(u))
            for u in limits_on(self.line, *distribution.support())
        )
        self.low, self.high = low, high = np.broadcast_arrays(low, high, np.empty(shape))[:2]
        near = flat_landmarks(self.line, distribution.bulk(), shape)
        self.scale = (
            near.within(flat(low, shape), flat(high, shape)).scale.min(axis=0).reshape(shape)
        )
        u = near.grid(flat(low, shape), flat(high, shape), 97).reshape(-1, *shape)
        heights = self.height(u)
        first, last = turning_points(heights, 100 * distribution.noise)
        count = int(np.clip(first.sum(axis=0).max(initial=1), 1, MOST_PEAKS))
        start, stop = (np.argsort(~mark, axis=0, kind="stable")[:count] for mark in (first, last))
        self.real = np.take_along_axis(first, start, 0)
        start, stop = (np.where(self.real, index, len(u) - 1) for index in (start, stop))

        def at(index: np.typing.NDArray[np.intp]) -> Array:
            return np.take_along_axis(u, index, 0)

        def around(left: Array, right: Array) -> tuple[Array, Array]:
            before = np.sum(u < left[:, None], axis=1) - 1
            after = np.sum(u <= right[:, None], axis=1)
            return at(np.maximum(before, 0)), at(np.minimum(after, len(u) - 1))

        left, right = self.line.inside(at(start)), self.line.inside(at(stop))
        # A density that only levels off towards an end has no plateau.
        self.plateau = right - left > 0.05 * self.scale * np.exp(
            self.line.log_jacobian(at(start)).clip(
                min=self.line.log_jacobian(near.centre[0].reshape(shape))
            )
        )
        middle = np.where(self.plateau, self.line.coordinate((left + right) / 2), at(start))
        self.plateau &= self.height(middle) <= self.height(at(start)) + 200 * distribution.noise
        before, after = around(at(start), at(stop))
        peaks, _ = maximise(
            self.height, before, middle, after, self.height(middle), 1e-9 * self.scale
        )
        peaks = np.where(at(start) == low, low, np.where(at(stop) == high, high, peaks))
        self.peaks = np.where(self.plateau, middle, peaks)

        order = leading(np.arange(len(u)), shape)
        between = (order > stop[:-1, None]) & (order <= start[1:, None])
        lowest = at(np.argmin(np.where(between, heights, np.inf), axis=1))
        if count > 1:
            before, after = around(lowest, lowest)
            lowest, _ = maximise(
                lambda u: -self.height(u),
                before,
                lowest,
                after,
                -self.height(lowest),
                1e-9 * self.scale,
            )
        self.valleys = np.concatenate(
            [low[None], np.where(self.real[1:], lowest, high), high[None]]
        )

    def height(self, u: Array) -> Array:
        return floats(
            self.distribution.logpdf(np.clip(self.line.inside(u), *self.distribution.support()))
        )

    def position(self, u: Array) -> Array:
        low, high = self.distribution.support()
        return np.where(u <= self.low, low, np.where(u >= self.high, high, self.line.position(u)))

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
        return np.where(tied | pick(self.plateau, best).astype(bool), np.nan, self.position(peak))

    def above(self, height: Numbers) -> Array:
        """The lows and the highs of the stretches, one for each peak, that stand above a height."""
        feet = floats([self.valleys[:-1], self.valleys[1:]])

        def excess(t: Array) -> Array:
            return self.height(self.peaks + self.scale * np.sinh(t)) - height

        at_peak, at_foot = self.height(self.peaks) - height, self.height(feet) - height
        t, _ = narrow_bracket(
            excess, 0.0, np.arcsinh((feet - self.peaks) / self.scale), at_peak, at_foot, 1e-14
        )
        crossing = np.where(at_foot >= 0, feet, self.peaks + self.scale * np.sinh(t))
        return self.position(np.where(at_peak > 0, crossing, self.peaks))

    def _mass(self, stretches: Array) -> Array:
        below, _ = self.distribution.log_tails(stretches)
        return floats(np.sum(np.exp(below[1]) - np.exp(below[0]), axis=0))

    def holding(self, level: Numbers) -> tuple[Array, Array]:
        """The highest stretches that hold this much probability; NaN for a peak that has none."""
        # Less than 1 - level can lie below this height, half of it outside the wide interval.
        wide = self.distribution.interval((1 + level) / 2)
        floor = np.log((1 - level) / np.maximum(wide.high - wide.low, 1e-300)) - 2
        top = self.height(self.peaks).max(axis=0)

        def excess(height: Array) -> Array:
            return self._mass(self.above(height)) - level

        tolerance = 10 * self.distribution.noise
        one, other = narrow_bracket(excess, floor, top, excess(floor), -level, tolerance)
        # Across a plateau the mass jumps: go the same share of the way on every slope.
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
        lows, highs = blend(share)
        return np.where(highs > lows, lows, np.nan), np.where(highs > lows, highs, np.nan)

    def log_mass_below(self, height: Numbers) -> Array:
        lows, highs = self.above(height)
        starts, stops = [floats(-np.inf), *highs], [*lows, floats(np.inf)]
        pieces = (
            np.where(b > a, self.distribution.log_between(a, b), -np.inf)
            for a, b in zip(starts, stops, strict=True)
        )
        return floats(np.minimum(reduce(np.logaddexp, pieces), 0))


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
