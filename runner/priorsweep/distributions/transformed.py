"""A monotone formula of a random quantity."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, leading, shape_of
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import (
    Bulk,
    Distribution,
    Formula,
    Interval,
    OnLine,
    flat_landmarks,
    limits_on,
    on_line,
)
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.density import Continuous
from priorsweep.distributions.mixture import Mixture, mix
from priorsweep.distributions.monotone import rises
from priorsweep.distributions.transformed_counts import TransformedCounts
from priorsweep.errors import require
from priorsweep.numerics.batches import flat, spend
from priorsweep.numerics.line import Line
from priorsweep.numerics.logs import log_difference
from priorsweep.numerics.roots import Function, solve_increasing


def transform(base: Distribution, g: Formula) -> Distribution:
    if isinstance(base, Atoms):
        return Atoms(*base.at_each(g))
    if isinstance(base, Counts):
        return TransformedCounts(base, g)
    if isinstance(base, Mixture):
        return mix((w, transform(part, g)) for w, part in base.parts)
    return Transformed(base, g)


@dataclass(frozen=True, eq=False)
class Transformed(Continuous):
    """All the work is done on the base's line, where the base keeps its digits."""

    base: Distribution
    g: Formula

    @property
    def noise(self) -> float:  # type: ignore[override]
        return max(self.base.noise, 1e-11)

    @cached_property
    def shape(self) -> Shape:
        return np.broadcast_shapes(self.base.shape, shape_of(self.g(self.base.bulk()[0][0])))

    def _at(self, u: Numbers) -> Array:
        return self.base.line.along(self.g, u)[0]

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        return limits_on(self.base.line, *self.base.support())

    @cached_property
    def rises(self) -> Mask:
        line, shape = self.base.line, self.shape
        low, high = (flat(limit, shape) for limit in self._limits)
        near = flat_landmarks(line, self.base.bulk(), shape)
        # Sample near the mass, and evenly across the range where formulas keep their digits.
        even = flat(line.coordinate(np.where(line.curved, np.nan, 0.0)), shape)
        spread = np.nan_to_num(even) + np.sinh(np.linspace(-3.4, 3.4, 81))[:, None]
        u = np.sort(np.vstack([near.grid(low, high, 41)[1:-1], spread]), axis=0)
        centre = np.where(flat(line.curved, shape), near.centre[0], 0.0)
        reach = np.where(
            flat(line.curved, shape), 30.0, 1e6 * (abs(near.centre[0]) + near.scale[0])
        )
        u = np.clip(
            np.clip(u, np.minimum(centre, 0) - reach, np.maximum(centre, 0) + reach), low, high
        )
        spend(len(u))
        first, last = self.base.support()
        x = np.clip(
            line.inside(u.reshape(-1, *shape)),
            np.nextafter(first, np.inf),
            np.nextafter(last, -np.inf),
        )
        return rises(np.where(np.isnan(x), 0.0, self.g(x)))

    @cached_property
    def _support(self) -> tuple[Array, Array]:
        ends = []
        for limit, x in zip(self._limits, self.base.support(), strict=True):
            endless = abs(limit) >= self.base.line.reach()
            last, before = self._at(limit), self._at(limit / 2)
            value = np.where(
                endless & (abs(last) > 1.001 * abs(before)), np.sign(last) * np.inf, last
            )
            exact = self.g(floats(x))
            ends.append(np.where(np.isfinite(exact), exact, value))
        return np.where(self.rises, ends[0], ends[1]), np.where(self.rises, ends[1], ends[0])

    def support(self) -> tuple[Array, Array]:
        return self._support

    def bulk(self) -> Bulk:
        lumps = []
        for lump in self.base.bulk():
            u, scale = on_line(self.base.line, *lump)
            left, centre, right = (
                self._at(np.clip(u + step * scale, *self._limits)) for step in (-1, 0, 1)
            )
            width = np.fmin(
                *(np.where(side != centre, abs(side - centre), np.nan) for side in (left, right))
            )
            lumps.append((centre, np.where(np.isfinite(width), width, 1.0)))
        return lumps

    def _inverse(self, y: Numbers, strict: bool = False) -> Array:
        """The coordinate that parts g <= y from the rest; with `strict`, g < y."""
        sign, (low, high) = np.where(self.rises, 1.0, -1.0), self.support()
        reachable = np.where((y < low) | (y > high) | (y == (low if strict else high)), np.nan, y)

        def excess(u: Array) -> Array:
            over = self._at(np.clip(u, *self._limits)) - reachable
            return sign * np.where(over == 0, 1e-300 if strict else -1e-300, over)

        u = solve_increasing(excess, *on_line(self.base.line, *self.base.bulk()[0]))
        return np.where(
            np.isnan(reachable),
            sign * np.where((y > high) | (y == high) & (not strict), np.inf, -np.inf),
            u,
        )

    def preimage(self, y: Numbers) -> Array:
        return self.base.line.position(self._inverse(y))

    def _tails_at(self, u: Array) -> tuple[Array, Array]:
        low, high = self._limits
        below, above = self.base.line_tails(
            self.base.line, np.where((u > low) & (u < high), u, np.nan)
        )
        below = np.where(u <= low, -np.inf, np.where(u >= high, 0.0, below))
        above = np.where(u <= low, 0.0, np.where(u >= high, -np.inf, above))
        return np.where(self.rises, below, above), np.where(self.rises, above, below)

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self._tails_at(self._inverse(x))

    def _log_mass_of(self, start: Array, stop: Array) -> Array:
        """Between two coordinates, given in the order of the formula's values."""
        (below_start, above_start), (below_stop, above_stop) = map(self._tails_at, (start, stop))
        mass = np.where(
            below_stop < above_start,
            log_difference(below_stop, below_start),
            log_difference(above_start, above_stop),
        )
        if np.any(narrow := (mass < np.minimum(below_stop, above_start) - 7) & (start != stop)):
            ends = (
                self.base.line.position(end)
                for end in (np.minimum(start, stop), np.maximum(start, stop))
            )
            mass = np.where(narrow, self.base.log_between(*ends), mass)
        return mass

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        return self._log_mass_of(self._inverse(low), self._inverse(high, strict=True))

    def log_atom(self, x: Numbers) -> Array:
        """A formula with a level stretch, such as max(x, 0), has a point mass there."""
        start, stop = self._inverse(x, strict=True), self._inverse(x)
        inner = np.clip(
            (np.clip(start, -50, 50) + np.clip(stop, -50, 50)) / 2,
            np.minimum(start, stop),
            np.maximum(start, stop),
        )
        level = (start != stop) & (self.g.slope(self.base.line.inside(inner)) == 0)
        return (
            np.where(level, self._log_mass_of(start, stop), -np.inf)
            if level.any()
            else floats(-np.inf)
        )

    def logpdf(self, x: Numbers) -> Array:
        line, (low, high) = self.base.line, self.support()
        u = np.clip(self._inverse(x), *self._limits)
        log_slope = line.log_along(lambda x: np.log(abs(self.g.slope(x))), u)
        density = line.log_along(lambda x: self.base.logpdf(np.clip(x, *self.base.support())), u)
        return np.where((x < low) | (x > high) | (density == -np.inf), -np.inf, density - log_slope)

    def quantile(self, p: Numbers, upper: bool = False) -> Array:
        def side(upper: bool) -> Array:
            x, line = self.base.quantile(p, upper), self.base.line
            coarse = line.curved & (
                np.minimum(x - line.low, line.high - x) < 1e-4 * abs(x) + 1e-150
            )
            if not coarse.any():
                return self.g(x)
            return np.where(coarse, self._at(self.base.line_quantile(p, upper)), self.g(x))

        rising = side(upper) if self.rises.any() else np.nan
        y = np.where(self.rises, rising, np.nan if self.rises.all() else side(not upper))
        first, last = self.support()[::-1] if upper else self.support()
        return np.where(p == 0, first, np.where(p == 1, last, y))

    def expect(self, g: Function) -> Array:
        return self.base.expect(lambda x: g(self.g(x)))

    def log_expect(self, log_g: OnLine, kinks: Sequence[Array] = ()) -> Array:
        return self.base.log_expect(lambda line, u: log_g(Line(), line.along(self.g, u)[0]))

    def mode(self) -> Array:
        self._require_density()
        return super().mode()

    def hpd(self, level: Numbers) -> Interval:
        self._require_density()
        return super().hpd(level)

    def _require_density(self) -> None:
        probes = self.base.quantile(leading(np.linspace(0.02, 0.98, 9), self.shape))
        atoms = reduce(np.maximum, map(self.log_atom, self.support()))
        require(
            ~np.any(self.g.slope(probes) == 0, axis=0) & (atoms == -np.inf),
            "the formula is level in places, so it has no density. Use interval or quantile.",
        )
