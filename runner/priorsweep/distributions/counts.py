"""Distributions on the whole numbers from 0."""

from abc import abstractmethod
from functools import reduce
from itertools import pairwise
from math import prod

import numpy as np

from priorsweep.arrays import Array, Numbers, floats, leading, shape_of, stacked, trimmed
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import SAME, Distribution, Interval, OnLink
from priorsweep.errors import require
from priorsweep.numerics.batches import spend
from priorsweep.numerics.logs import EPSILON, log_sum
from priorsweep.numerics.peaks import turning_points
from priorsweep.numerics.roots import LARGEST_COUNT, Function, first_whole

MOST_ENUMERATED = 2_000_000
FEW = 2000  # so many outcomes are sooner listed than searched or integrated over
NEGLIGIBLE = 1e-16
AGREED = 1e-6  # a sketch with so small an error is as good a judge of a tie as the integral


class Counts(Distribution):
    """Needs `support`, `bulk`, `logpmf` and `count_tails`."""

    discrete = True

    @abstractmethod
    def logpmf(self, k: Array) -> Array: ...

    @abstractmethod
    def count_tails(self, k: Array) -> tuple[Array, Array]:
        """log P(X <= k) and log P(X > k), for a whole k in the support."""

    def _inside(self, k: Array) -> Array:
        return floats(np.clip(k, 0, np.minimum(self.support()[1], LARGEST_COUNT)))

    def log_atom(self, x: Numbers) -> Array:
        k = self._inside(np.round(x))
        return np.where(_snapped(x) == k, self.logpmf(k), np.where(np.isnan(x), np.nan, -np.inf))

    def logpdf(self, x: Numbers) -> Array:
        return self.log_atom(x)

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        k = np.floor(_snapped(x))
        none, every = k < 0, k >= self.support()[1]
        below, above = floats(0.0), floats(0.0)
        if not np.all(none | every):
            below, above = self.count_tails(self._inside(k))
        return (
            np.where(none, -np.inf, np.where(every, 0.0, below)),
            np.where(none, 0.0, np.where(every, -np.inf, above)),
        )

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        first, last = np.floor(_snapped(low)) + 1, np.ceil(_snapped(high)) - 1
        mass = super().log_between(first - 1, last)
        if np.any(few := (last - first < 64) & (last >= first)):  # where tails would cancel
            shape = np.broadcast_shapes(self.shape, few.shape)
            k = first + leading(np.arange(np.max(last - first, where=few, initial=0) + 1), shape)
            mass = np.where(few, log_sum(np.where(k <= last, self.log_atom(k), -np.inf)), mass)
        return np.where(last < first, -np.inf, mass)

    def quantile(self, p: Numbers, upper: bool = False) -> Array:
        from_above, target = np.not_equal(upper, np.greater(p, 0.5)), np.log(np.minimum(p, 1 - p))

        def reached(k: Array) -> np.typing.NDArray[np.bool_]:
            below, above = self.log_tails(k)
            return np.where(from_above, target - above, below - target) >= -self.noise

        high = np.broadcast_to(self.support()[1], np.broadcast_shapes(self.shape, np.shape(p)))
        k = first_whole(reached, 0.0, high)
        return np.where(
            np.isnan(p + self.bulk()[0][0]), np.nan, np.where(k > LARGEST_COUNT - 2, np.inf, k)
        )

    def span(self, negligible: float = NEGLIGIBLE) -> tuple[Numbers, Numbers]:
        """The least and the greatest count, but for tails too light to matter."""
        if np.all(np.less(high := self.support()[1], FEW)):
            return 0.0, high
        return self.quantile(negligible), self.quantile(negligible, upper=True)

    def enumerated(self, span: tuple[Numbers, Numbers] | None = None) -> Atoms:
        low, high = span or self.span()
        width = np.nan_to_num(np.subtract(high, low)) + 1
        require(
            width <= MOST_ENUMERATED,
            "this needs a sum over {n} outcomes, and the limit is 2,000,000.",
            n=width,
        )
        k = low + leading(np.arange(np.max(width)), self.shape)
        spend(len(k) * prod(self.shape))
        return Atoms(np.minimum(k, high), np.where(k <= high, self.log_atom(k), -np.inf))

    def expect(self, g: Function) -> Array:
        return self.enumerated().expect(g)

    def log_expect(self, log_g: OnLink) -> Array:
        return self.enumerated().log_expect(log_g)

    def mode(self) -> Array:
        return self.enumerated().mode()

    def hpd(self, level: Numbers) -> Interval:
        return self.enumerated().hpd(level)

    def outline(self) -> list[Array]:
        """Sorted counts between which the probabilities only rise or only fall."""
        shape, high = self.shape, self._inside(floats(np.inf))
        even = leading(np.linspace(-1, 1, 65), shape)
        scans = [centre + width * np.sinh(4 * even + 4 * even**5) for centre, width in self.bulk()]
        scans += [
            leading([0, 1, 2], shape),
            np.where(high < LARGEST_COUNT, high, 2) - leading([0, 1, 2], shape),
        ]
        k = np.sort(
            np.concatenate(
                [np.broadcast_to(self._inside(np.round(s)), (len(s), *shape)) for s in scans]
            ),
            axis=0,
        )
        heights, turns = self.logpmf(k), []
        for sign in (1, -1):
            marks = turning_points(sign * heights, 100 * self.noise)
            count = int(marks[0].sum(axis=0).max())
            start, stop = (np.argsort(~mark, axis=0, kind="stable")[:count] for mark in marks)
            left = np.take_along_axis(k, np.maximum(start - 1, 0), 0)
            right = np.take_along_axis(k, np.minimum(stop + 1, len(k) - 1), 0)
            right = np.where(np.take_along_axis(k, stop, 0) == k[-1], left, right)

            def turned(k: Array, sign: int = sign) -> np.typing.NDArray[np.bool_]:
                return sign * self.logpmf(self._inside(k + 1)) <= sign * self.logpmf(k)

            turns += list(self._inside(first_whole(turned, left, right - 1)))
        return list(np.sort(stacked([0.0, *turns, high]), axis=0))

    def _log_tie(self, x: Numbers) -> Array:
        """The greatest log probability of a count that is no likelier than x, but for rounding."""
        seen = self.log_atom(x)
        return seen + np.where(seen == -np.inf, 0.0, self.noise + 4 * EPSILON * abs(seen))

    def sketch(self, x: Numbers) -> "Counts":
        """Nearly the same probabilities, much sooner, for those about as likely as x; or itself."""
        return self

    def log_rarer(self, x: Numbers) -> Array:
        runs = (sketch := self.sketch(x))._rarer_runs(x)
        if sketch is not self:  # its runs stand only if the true probabilities agree at their ends
            ends = stacked([k for low, high in runs for k in (low, low + 1, high - 1, high)])
            ends = trimmed(
                np.where((ends >= 0) & (ends < self._inside(floats(np.inf)) + 1), ends, np.nan)
            )
            true, rough = self.log_atom(ends), sketch.log_atom(ends)
            is_misplaced = (true > self._log_tie(x)) != (rough > sketch._log_tie(x))
            runs = (
                self._rarer_runs(x) if np.any(is_misplaced & (abs(true - rough) > AGREED)) else runs
            )
        each = (self.log_between(low, high) for low, high in runs)
        return floats(np.minimum(reduce(np.logaddexp, each), 0))

    def _rarer_runs(self, x: Numbers) -> list[tuple[Array, Array]]:
        """The limits between which counts are no likelier than x, a pair for each slope."""
        bar, outline, runs = self._log_tie(x), self.outline(), []
        for start, last in pairwise([floats(-1.0), *outline]):
            # On each slope the rarer counts are a run from its low end.
            first = np.minimum(start + 1, last)
            endless = last == LARGEST_COUNT
            falls = endless | (self.logpmf(first) > self.logpmf(np.where(endless, first, last)))

            def switched(
                k: Array, falls: np.typing.NDArray[np.bool_] = falls
            ) -> np.typing.NDArray[np.bool_]:
                return np.asarray((self.logpmf(self._inside(k)) <= bar) == falls)

            switch = first_whole(switched, np.broadcast_to(first, shape_of(first, bar)), last)
            low, high = np.where(falls, switch - 1, start), np.where(falls, last + 1, switch)
            high = np.where(high > LARGEST_COUNT - 2, np.inf, high)
            runs.append((low, np.where(last > start, high, low)))
        return runs


class Unimodal(Counts):
    """Counts with one peak, which is the floor of `peak`."""

    @abstractmethod
    def peak(self) -> Array: ...

    def outline(self) -> list[Array]:
        return [self._inside(np.floor(self.peak())), self._inside(floats(np.inf))]

    def mode(self) -> Array:
        peak = _snapped(self.peak())
        tied = (peak == np.floor(peak)) & (peak > 0) & (peak <= self.support()[1])
        return np.where(tied, np.nan, self._inside(np.floor(peak)))


def _snapped(x: Numbers) -> Array:
    whole = np.round(x)
    return np.where(abs(x - whole) <= np.minimum(SAME * abs(whole), 1e-3), whole, x)
