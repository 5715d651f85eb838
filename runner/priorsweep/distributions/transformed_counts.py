"""A monotone formula of a count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, leading, shape_of
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import (
    SAME,
    Bulk,
    Distribution,
    Formula,
    Interval,
    OnLine,
)
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.monotone import rises
from priorsweep.numerics.roots import LARGEST_COUNT, Function, first_whole


@dataclass(frozen=True, eq=False)
class TransformedCounts(Distribution):
    base: Counts
    g: Formula
    discrete = True

    @cached_property
    def shape(self) -> Shape:
        return np.broadcast_shapes(self.base.shape, shape_of(self.g(floats(1.0))))

    @cached_property
    def _last(self) -> Array:
        return floats(
            np.broadcast_to(np.minimum(self.base.support()[1], LARGEST_COUNT - 2), self.shape)
        )

    @cached_property
    def rises(self) -> Mask:
        k = np.minimum(np.round(leading(np.sinh(np.linspace(0, 30, 200)), self.shape)), self._last)
        return rises(self.g(np.sort(np.concatenate([k, self._last - k]), axis=0)))

    def support(self) -> tuple[Array, Array]:
        ends = self.g(floats(0.0)), self.g(self._last)
        return np.minimum(*ends), np.maximum(*ends)

    def bulk(self) -> Bulk:
        return [
            (self.g(centre), abs(self.g(centre + width) - self.g(centre)))
            for centre, width in self.base.bulk()
        ]

    def _log_mass_within(self, low: Numbers, high: Numbers) -> Array:
        """Of the counts at which low < g <= high."""
        last = np.broadcast_to(self._last, shape_of(self._last, low, high))

        def first_past(y: Numbers) -> Array:
            return first_whole(
                lambda k: ((self.g(k) > y) | (y == -np.inf)) == self.rises, 0.0, last
            )

        ends = first_past(low), first_past(high)
        stop = np.maximum(*ends)
        return self.base.log_between(np.minimum(*ends) - 1, np.where(stop > last, np.inf, stop))

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        return self._log_mass_within(_nudged(low, 1), _nudged(high, -1))

    def log_atom(self, x: Numbers) -> Array:
        return self._log_mass_within(_nudged(x, -1), _nudged(x, 1))

    def logpdf(self, x: Numbers) -> Array:
        return self.log_atom(x)

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self.log_between(-np.inf, _nudged(x, 2)), self.log_between(x, np.inf)

    def quantile(self, p: Numbers, upper: bool = False) -> Array:
        # Falling, the least value of g belongs to the greatest count that leaves p beyond it.
        nudge = 1 + (100 if upper else -100) * self.base.noise
        falling = self.base.quantile(p * nudge, not upper) if not self.rises.all() else np.nan
        return self.g(np.where(self.rises, self.base.quantile(p, upper), falling))

    def _atoms(self) -> Atoms:
        return Atoms(*self.base.enumerated().at_each(self.g))

    def expect(self, g: Function) -> Array:
        return self._atoms().expect(g)

    def log_expect(self, log_g: OnLine, kinks: Sequence[Array] = ()) -> Array:
        return self._atoms().log_expect(log_g)

    def mode(self) -> Array:
        return self._atoms().mode()

    def hpd(self, level: Numbers) -> Interval:
        return self._atoms().hpd(level)

    def log_rarer(self, x: Numbers) -> Array:
        return self._atoms().log_rarer(x)


def _nudged(y: Numbers, way: int) -> Array:
    return np.where(np.isfinite(y), y + way * (SAME * np.abs(y) + 1e-300), y)
