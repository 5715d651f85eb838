"""A parameter's range stretched over the whole line: by the logit, the log, or not at all.

A density that is infinite at an end of its range is a gentle exponential in this coordinate, u.
Doubles cannot come nearer to 1 than 1e-16, yet Beta(12, 0.01) has most of its mass there. So
functions are interpolated between the doubles near an end, and extended past the last one as the
power laws that they are there.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, floats
from priorsweep.numerics.roots import Function

TINY, HUGE = 1e-150, 1e150  # their squares are still doubles
FARTHEST = 1e12  # how far a logit or a log is followed
ENDLESS = np.array([np.log(HUGE), FARTHEST, HUGE])  # coordinates that stand for infinity
LOG_2 = float(np.log(2))


@dataclass(frozen=True)
class Line:
    low: Numbers = -np.inf
    high: Numbers = np.inf
    origin: Numbers = 0.0
    """Where u is 0 on an unbounded range: small differences on a large value keep their digits."""

    @cached_property
    def _bounded(self) -> tuple[Mask, Mask]:
        return np.asarray(np.isfinite(self.low)), np.asarray(np.isfinite(self.high))

    @cached_property
    def curved(self) -> Mask:
        return np.asarray(self._bounded[0] | self._bounded[1])

    def reach(self) -> Array:
        """How far out u is followed."""
        return np.where(self.curved, FARTHEST, HUGE)

    def coordinate(self, x: Numbers) -> Array:
        if not self.curved.any():
            return floats(x - self.origin)
        x = np.clip(x, self.low, self.high)
        return self._joined(x, np.log(x - self.low), np.log(self.high - x))

    def position(self, u: Numbers) -> Array:
        if not self.curved.any():
            return floats(u + self.origin)
        end, inward, log_distance = self._nearer_end(u)
        return np.where(self.curved, end + inward * np.exp(log_distance), u + self.origin)

    def inside(self, u: Numbers) -> Array:
        """The position, kept off the ends of the range."""
        if not self.curved.any():
            return floats(u + self.origin)
        end, inward, log_distance = self._nearer_end(u)
        distance = np.clip(np.exp(log_distance), _least_step(end), HUGE)
        return np.where(self.curved, end + inward * distance, u + self.origin)

    def log_jacobian(self, u: Numbers) -> Array:
        """log dx/du."""
        if not self.curved.any():
            return floats(0.0)
        _, _, log_distance = self._nearer_end(u)
        both = self._bounded[0] & self._bounded[1]
        farther = np.where(both, np.log1p(np.exp(-np.abs(u))), 0.0) if both.any() else 0.0
        return np.where(self.curved, log_distance - farther, 0.0)

    def convert(self, u: Numbers, other: "Line") -> Array:
        """The same points on another line, with no digits lost at an end that both share."""
        if np.all(self.low == other.low) and np.all(self.high == other.high):
            return floats(u + (self.origin - other.origin))
        x = np.clip(self.position(u), other.low, other.high)
        end, inward, log_distance = self._nearer_end(u)
        shared = self.curved & (end == np.where(inward > 0, other.low, other.high))
        above_low = np.where(shared & (inward > 0), log_distance, np.log(x - other.low))
        below_high = np.where(shared & (inward < 0), log_distance, np.log(other.high - x))
        return other._joined(x, above_low, below_high)

    def log_along(self, log_f: Function, u: Numbers) -> Array:
        """A log density, likelihood or tail at coordinates u."""
        samples = self._sample(log_f, u)
        return samples.values[0] if samples.exact else samples.power_law(*samples.values)

    def along(self, f: Function, u: Numbers) -> tuple[Array, Array]:
        """Any formula at coordinates u, and the log of its size, which cannot overflow."""
        samples = self._sample(f, u)
        if samples.exact:
            return samples.values[0], np.log(np.abs(samples.values[0]))
        logs = [np.log(np.abs(value)) for value in samples.values]
        is_power = samples.beyond & (_bend(*logs) < np.maximum(_bend(*samples.values), 1e-6))
        log_power, logarithmic = samples.power_law(*logs), samples.quadratic(*samples.values)
        return (
            np.where(is_power, np.sign(samples.values[0]) * np.exp(log_power), logarithmic),
            np.where(is_power, log_power, np.log(np.abs(logarithmic))),
        )

    def _joined(self, x: Numbers, log_above_low: Array, log_below_high: Array) -> Array:
        has_low, has_high = self._bounded
        u = np.where(has_low, log_above_low, 0.0) - np.where(has_high, log_below_high, 0.0)
        return np.where(self.curved, u, x - self.origin)

    def _nearer_end(self, u: Numbers) -> tuple[Array, Array, Array]:
        """The nearer finite end, the direction into the range, and the log of the distance."""
        has_low, has_high = self._bounded
        if has_low.all() and not has_high.any():
            return floats(self.low), floats(1.0), floats(u)
        from_low = has_low & (~has_high | np.less(u, 0))
        inward = np.where(from_low, 1.0, -1.0)
        share = np.log(self.high - self.low) - np.log1p(np.exp(-np.abs(u)))
        log_distance = inward * u + np.where(has_low & has_high, share, 0.0)
        return np.where(from_low, self.low, self.high), inward, log_distance

    def _sample(self, f: Function, u: Numbers) -> "_Samples":
        x = self.inside(u)
        if not self.curved.any() and not np.any(self.origin):
            return _Samples([f(x)])
        end, inward, log_distance = self._nearer_end(u)
        least, distance = _least_step(end), np.exp(log_distance)
        far = self.curved & (distance > HUGE)
        beyond = far | (self.curved & (distance < least))
        coarse = np.where(self.curved, (end != 0) & (distance < 1e11 * least), self.origin != 0)
        if not np.any(beyond | coarse):
            return _Samples([f(x)])
        ratio, offset = np.where(far, 0.5, 2.0), x - end
        step = np.where(
            beyond, (ratio - 1) * offset, np.where(self.curved, inward * least, np.spacing(x))
        )
        steps = np.where(
            self.curved,
            (log_distance - np.log(abs(offset))) / np.log1p(step / offset),
            (u - (x - self.origin)) / step,
        )
        second = f(np.where(beyond | coarse, x + step, np.nan))
        third = f(np.where(beyond, end + ratio**2 * offset, np.nan)) if beyond.any() else second
        return _Samples([f(x), second, third], np.where(beyond | coarse, steps, np.nan), beyond)


@dataclass(frozen=True)
class _Samples:
    """A function at the double nearest to u and at the next ones, `steps` of which lead to u.

    Beyond the last double each step doubles the distance d from the end.
    """

    values: list[Array]
    steps: Numbers = 0.0
    beyond: Mask | bool = False

    @property
    def exact(self) -> bool:
        return len(self.values) == 1

    def power_law(self, first: Array, second: Array, third: Array) -> Array:
        """Fit c + s log(d) + k d."""
        linear = np.where(
            self.beyond, _beyond_rounding(third - 2 * second + first, first, 4e-16), 0.0
        )
        power = second - first - linear
        power = np.where(self.beyond, _beyond_rounding(power, 1 + abs(first), 2e-14), power)
        return _corrected(
            first, power * self.steps + linear * np.expm1(LOG_2 * np.minimum(self.steps, 0))
        )

    def quadratic(self, first: Array, second: Array, third: Array) -> Array:
        """Fit a quadratic in log(d), as the log odds and their square are."""
        bend = np.where(
            self.beyond, _beyond_rounding(third - 2 * second + first, first, 1e-14), 0.0
        )
        return _corrected(first, self.steps * (second - first + (self.steps - 1) * bend / 2))


def _least_step(end: Array) -> Array:
    return floats(np.maximum(np.spacing(np.abs(end)), TINY))


def _bend(first: Array, second: Array, third: Array) -> Array:
    bend = abs((third - 2 * second + first) / (second - first))
    return np.where(np.isnan(bend), np.inf, bend)


def _beyond_rounding(difference: Array, size: Array, rounding: float) -> Array:
    return np.where(abs(difference) > rounding * abs(size), difference, 0.0)


def _corrected(value: Array, correction: Array) -> Array:
    return np.where(np.isnan(correction) | np.isinf(value), value, value + correction)
