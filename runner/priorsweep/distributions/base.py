"""What every distribution answers, and the answers that follow from its tails."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, shape_of
from priorsweep.caching import cached_property
from priorsweep.distributions.region import Region
from priorsweep.numerics.batches import admit, flat
from priorsweep.numerics.landmarks import Landmarks
from priorsweep.numerics.line import Line
from priorsweep.numerics.logs import complementary, log_difference
from priorsweep.numerics.roots import Function, solve_increasing

Bulk = list[tuple[Array, Array]]
"""The place and width of each lump of probability. They guide methods, and may be rough."""

OnLine = Callable[[Line, Array], Array]
"""A function of the quantity, given its coordinate on a line."""

SAME = 1e-13  # numbers this close differ by a formula's rounding


class Chances(NamedTuple):
    """The logs of an event's probability and of its complement's."""

    log_true: Array
    log_false: Array

    @classmethod
    def certain(cls, truth: Array) -> "Chances":
        """Of an event that is already known to be true (1) or false (0)."""
        return cls(np.log(truth), np.log(1 - truth))


@dataclass(frozen=True)
class Interval:
    """`gaps` has the shape (stretches left out, 2, *cells), and NaN where a cell has fewer."""

    low: Array
    high: Array
    gaps: Array | None = None


class Distribution(ABC):
    @abstractmethod
    def support(self) -> tuple[Numbers, Numbers]: ...

    @abstractmethod
    def bulk(self) -> Bulk: ...

    @abstractmethod
    def logpdf(self, x: Numbers) -> Array:
        """The log density, or the log probability of a discrete value."""

    @abstractmethod
    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        """log P(X <= x) and log P(X > x)."""

    @abstractmethod
    def expect(self, g: Function) -> Array:
        """The mean of g(X), or NaN if it has none."""

    @abstractmethod
    def log_expect(self, log_g: OnLine) -> Array:
        """The log of the mean of a positive function, however small."""

    def log_chance(self, log_p: OnLine) -> Array:
        """The same for a probability, which cannot make a remote tail matter more than it is."""
        return self.log_expect(log_p)

    @abstractmethod
    def mode(self) -> Array:
        """NaN unless there is exactly one."""

    @abstractmethod
    def hpd(self, level: Numbers) -> Interval: ...

    @abstractmethod
    def log_rarer(self, x: Numbers) -> Array:
        """The log probability of the values that are no likelier than x."""

    discrete = False
    score_tolerance = 0.0
    """How near a quantile's normal score must come. At 0, a level CDF gives its near end."""
    noise = 1e-12
    """The relative error of its density, within which two values tie."""

    @property
    def proper(self) -> Mask | bool:
        return True

    @cached_property
    def shape(self) -> Shape:
        return shape_of(*self.support(), *(value for lump in self.bulk() for value in lump))

    def reliable_range(self) -> tuple[Numbers, Numbers]:
        """Where a scan may ask for the density."""
        return self.support()

    def ends(self) -> tuple[Numbers, Numbers]:
        """The range at whose ends the density may be infinite. It contains the support."""
        return self.support()

    @cached_property
    def line(self) -> Line:
        centre, width = self.bulk()[0]
        low, high = self.ends()
        offset = np.isinf(low) & np.isinf(high) & (abs(centre) > 1e4 * width)
        return Line(low, high, np.where(offset, centre, 0.0) if offset.any() else 0.0)

    def drawn_density(self, x: Array) -> Array:
        """Good enough for a figure."""
        return np.exp(self.logpdf(x))

    def log_atom(self, x: Numbers) -> Array:
        """log P(X == x)."""
        return floats(-np.inf)

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        """log P(low < X < high), subtracting in whichever tail is smaller."""
        if np.all(high == np.inf):
            return self.log_tails(low)[1]
        if np.all(low == -np.inf):
            return self.log_tails(high)[0]
        (below_low, above_low), (below_high, above_high) = map(self.log_tails, (low, high))
        lower = log_difference(below_high, below_low)
        return np.where(below_high < above_low, lower, log_difference(above_low, above_high))

    def log_mass(self, region: Region) -> Array:
        terms = [
            np.where(inside, self.log_between(low, high), -np.inf)
            for low, high, inside in region.included_stretches()
        ]
        terms += [
            np.where(inside, self.log_atom(x), -np.inf) for x, inside in region.included_points()
        ]
        return floats(reduce(np.logaddexp, terms, floats(-np.inf)))

    def chances(self, region: Region) -> Chances:
        return Chances(*complementary(self.log_mass(region), self.log_mass(region.complement())))

    def line_logpdf(self, line: Line, u: Array) -> Array:
        """The log density of the coordinate u."""
        return line.log_along(self.logpdf, u) + line.log_jacobian(u)

    def line_tails(self, line: Line, u: Array) -> tuple[Array, Array]:
        return line.chances_along(self.log_tails, u)

    def quantile(self, p: Numbers, upper: bool = False) -> Array:
        """The least x whose CDF reaches p; with `upper`, reaches 1 - p."""
        low, high = self.support()
        x = np.clip(self.line.position(self.line_quantile(p, upper)), low, high)
        first, last = (high, low) if upper else (low, high)
        return np.where(p == 0, first, np.where(p == 1, last, x))

    def line_quantile(self, p: Numbers, upper: bool = False) -> Array:
        return self._solve_tails(lambda u: self.line_tails(self.line, u), p, upper)

    def _solve_tails(
        self, tails: Callable[[Array], tuple[Array, Array]], p: Numbers, upper: bool
    ) -> Array:
        from_above = np.not_equal(upper, np.greater(p, 0.5))
        target = special.ndtri(np.where((p > 0) & (p < 1), np.minimum(p, 1 - p), np.nan))

        def excess(u: Array) -> Array:
            """As a normal score, which is nearly linear."""
            below, above = tails(u)
            over = special.ndtri_exp(np.minimum(np.where(from_above, above, below), 0)) - target
            if self.score_tolerance:
                over = np.where(abs(over) < self.score_tolerance, 0.0, over)
                return np.where(from_above, -over, over)
            # The nudge picks the near end of a stretch over which the CDF is level.
            return floats(np.where(from_above, -over, over) + 3e-15)

        return solve_increasing(excess, *on_line(self.line, *self.bulk()[0]))

    def mean(self) -> Array:
        origin = self.line.origin
        return origin + self.expect(lambda x: x - origin)

    def var(self) -> Array:
        mean = self.mean()
        # The second term mends the rounding of a mean that is large beside its spread.
        if np.any(abs(mean) > 1e6 * self.bulk()[0][1]):
            return self.expect(lambda x: (x - mean) ** 2) - self.expect(lambda x: x - mean) ** 2
        return self.expect(lambda x: (x - mean) ** 2)

    def interval(self, level: Numbers) -> Interval:
        tail = (1 - level) / 2
        return Interval(self.quantile(tail), self.quantile(tail, upper=True))


def on_line(line: Line, centre: Array, width: Array) -> tuple[Array, Array]:
    """A lump's place and width as coordinates. One at or past an end is moved inside."""
    outside = np.maximum(np.maximum(line.low - centre, centre - line.high), 0)
    margin = np.minimum(width / (1 + outside / width), (line.high - line.low) / 2)
    centre = np.where(centre <= line.low, line.low + margin, centre)
    centre = np.where(centre >= line.high, line.high - margin, centre)
    u = line.coordinate(line.inside(line.coordinate(centre)))
    scale = width / np.exp(line.log_jacobian(u))
    return u, np.maximum(
        np.where(line.curved, np.fmin(scale, 1), scale), 4 * np.spacing(abs(u)) + 1e-150
    )


def typical(distribution: Distribution) -> Array:
    """A value that it may well take."""
    if distribution.discrete:
        return distribution.quantile(0.5)
    return distribution.line.inside(on_line(distribution.line, *distribution.bulk()[0])[0])


def limits_on(line: Line, low: Numbers, high: Numbers) -> tuple[Array, Array]:
    reach = line.reach()
    return np.clip(line.coordinate(low), -reach, reach), np.clip(
        line.coordinate(high), -reach, reach
    )


def flat_landmarks(line: Line, bulk: Bulk, shape: Shape) -> Landmarks:
    admit(shape)
    lumps = [on_line(line, *lump) for lump in bulk]
    return Landmarks(*(floats([flat(lump[part], shape) for lump in lumps]) for part in (0, 1)))
