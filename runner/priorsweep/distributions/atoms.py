"""A distribution on finitely many values: a point mass, or a table."""

from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, leading, pick, shape_of
from priorsweep.distributions.base import SAME, Bulk, Distribution, Interval, OnLink
from priorsweep.distributions.levels import joined
from priorsweep.numerics.batches import spend
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import complementary, log_sum
from priorsweep.numerics.roots import Function


@dataclass(frozen=True, eq=False)
class Atoms(Distribution):
    """`values` and `log_weights` have a row for each atom."""

    values: Array
    log_weights: Array
    discrete = True

    @classmethod
    def point(cls, value: Numbers) -> "Atoms":
        return cls(floats(value)[None], np.zeros(1))

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(self.values.shape[1:], self.log_weights.shape[1:])

    def rows(self, *others: Numbers) -> tuple[Array, Array]:
        """The values and log weights, ready to broadcast against other arrays of cells."""
        shape = np.broadcast_shapes(self.shape, shape_of(*others))
        spend(len(self.values))
        return leading(self.values, shape), leading(self.log_weights, shape)

    def at_each(self, f: Function) -> tuple[Array, Array]:
        """f at every atom, and the log weights."""
        values, log_weights = self.rows(f(self.values[0]))
        results, log_weights = np.broadcast_arrays(f(values), log_weights)
        return floats(results), log_weights

    def _log_total(self, chosen: Mask, log_weights: Array) -> Array:
        return log_sum(np.where(chosen, log_weights, -np.inf))

    def _sides(self, x: Numbers) -> tuple[Array, Array]:
        """Whether each atom lies below (-1), at (0) or above (1) x."""
        values, log_weights = self.rows(x)
        same = (values == x) | (abs(values - x) < SAME * abs(values))
        return np.where(same, 0.0, np.sign(values - x)), log_weights

    def support(self) -> tuple[Array, Array]:
        values, log_weights = self.rows()
        possible = np.where(log_weights > -np.inf, values, np.nan)
        return np.fmin.reduce(possible, axis=0), np.fmax.reduce(possible, axis=0)

    def bulk(self) -> Bulk:
        low, high = self.support()
        return [
            ((low + high) / 2, np.where(high > low, (high - low) / 2, (1e-3 + abs(low)) * 1e-2))
        ]

    def log_atom(self, x: Numbers) -> Array:
        side, log_weights = self._sides(x)
        return self._log_total(side == 0, log_weights)

    def logpdf(self, x: Numbers) -> Array:
        return self.log_atom(x)

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        side, log_weights = self._sides(x)
        return complementary(
            self._log_total(side <= 0, log_weights), self._log_total(side > 0, log_weights)
        )

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        low, high = np.broadcast_arrays(low, high)
        side, log_weights = self._sides(low)
        return self._log_total((side > 0) & (self._sides(high)[0] < 0), log_weights)

    def selected(self, holds: Function) -> tuple["Atoms", Array]:
        """The atoms at which a condition holds, renormalised, and their log mass."""
        truths, log_weights = self.at_each(holds)
        log_weights = np.where(truths == 1, log_weights, -np.inf)
        log_mass = log_sum(log_weights)
        return Atoms(self.values, log_weights - log_mass), log_mass

    def quantile(self, p: Numbers, upper: bool = False) -> Array:
        values, log_weights = np.broadcast_arrays(*self.rows(p))
        order = np.argsort(values, axis=0)
        values, weights = (
            np.take_along_axis(values, order, 0),
            np.exp(np.take_along_axis(log_weights, order, 0)),
        )
        if upper:
            beyond = np.cumsum(weights[::-1], axis=0)[::-1]
            reached = np.concatenate([beyond[1:], np.zeros_like(beyond[:1])]) <= p * (1 + 10 * SAME)
        else:
            reached = np.cumsum(weights, axis=0) >= p * (1 - 10 * SAME)
        found = pick(values, np.argmax(reached & (weights > 0), axis=0))
        found = np.where(p == (0 if upper else 1), self.support()[1], found)
        return np.where(np.isnan(weights[0] + p), np.nan, found)

    def expect(self, g: Function) -> Array:
        results, log_weights = self.at_each(g)
        return floats(
            np.sum(np.where(log_weights == -np.inf, 0.0, np.exp(log_weights) * results), axis=0)
        )

    def log_expect(self, log_g: OnLink) -> Array:
        logs, log_weights = self.at_each(lambda x: log_g(Link(), x))
        return log_sum(np.where(log_weights == -np.inf, -np.inf, log_weights + logs))

    def mean(self) -> Array:
        return self.expect(lambda x: x)

    def merged(self, *others: Numbers) -> tuple[Array, Array]:
        """Sorted values and their weights, with equal values pooled in the last of them."""
        values, log_weights = np.broadcast_arrays(*self.rows(*others), *others)[:2]
        order = np.argsort(values, axis=0)
        values, weights = (
            np.take_along_axis(values, order, 0),
            np.exp(np.take_along_axis(log_weights, order, 0)),
        )
        repeats = abs(np.diff(values, axis=0)) <= SAME * abs(values[1:])
        for row in np.flatnonzero(repeats.any(axis=tuple(range(1, repeats.ndim)))):
            moved = np.where(repeats[row], weights[row], 0.0)
            weights[row + 1] += moved
            weights[row] -= moved
        return values, weights

    def mode(self) -> Array:
        values, weights = self.merged()
        single = np.sum(weights >= weights.max(axis=0) * (1 - self.noise), axis=0) == 1
        return np.where(single, pick(values, np.argmax(weights, axis=0)), np.nan)

    def heaviest(self, level: Numbers) -> Array:
        """The fewest values that hold this much probability, and NaN for the others.

        Of equally likely values the more central go first.
        """
        values, weights = self.merged(level)
        off_centre = abs(np.cumsum(weights, axis=0) - weights / 2 - 0.5)
        order = np.lexsort(
            (off_centre.round(12), -np.log(weights / weights.max(axis=0)).round(10)), axis=0
        )
        values, weights = (
            np.take_along_axis(values, order, 0),
            np.take_along_axis(weights, order, 0),
        )
        before = np.cumsum(weights, axis=0) - weights
        return np.where((before < level * (1 - 10 * SAME)) & (weights > 0), values, np.nan)

    def hpd(self, level: Numbers) -> Interval:
        chosen = self.heaviest(level)
        # Only a stretch with a value in it is a gap: number the values to see where one is skipped.
        values, weights = self.merged(level)
        both = np.concatenate([np.where(weights > 0, values, np.nan), chosen])
        order = np.argsort(both, axis=0, kind="stable")
        passed = np.cumsum(order < len(values), axis=0)
        taken = np.argsort(order < len(values), axis=0, kind="stable")[: len(chosen)]
        skips = np.diff(np.take_along_axis(passed, taken, 0), axis=0) > 1
        return joined(chosen, chosen, lambda low, high: skips)

    def log_rarer(self, x: Numbers) -> Array:
        _, weights = self.merged(x)
        rarer = weights <= np.exp(self.log_atom(x)) * (1 + self.noise)
        return floats(np.minimum(np.log(np.sum(weights * rarer, axis=0)), 0))
