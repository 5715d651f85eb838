"""The sum, difference, product or ratio of two independent quantities."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, floats, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Bulk, Distribution
from priorsweep.distributions.density import ClosedForm
from priorsweep.distributions.mixture import Mixture, weighted_log_sum
from priorsweep.numerics.logs import log1mexp
from priorsweep.numerics.roots import Function

COMBINE = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
UNDO = {"+": np.subtract, "-": np.add, "*": np.divide, "/": np.multiply}

PARTNER: dict[str, Callable[[Array, Numbers], Array]] = {  # y, from x and the contrast's value
    "+": lambda x, c: c - x,
    "-": lambda x, c: x - c,
    "*": lambda x, c: c / x,
    "/": lambda x, c: x / c,
}


@dataclass(frozen=True, eq=False)
class Contrast(ClosedForm):
    """P(X - Y <= c) is the mean over Y of P(X <= c + Y), and likewise for the others."""

    left: Distribution
    operator: str
    right: Distribution
    noise = 1e-10

    @cached_property
    def _support(self) -> tuple[Array, Array]:
        (a, b), (c, d) = self.left.support(), self.right.support()
        d = np.where(np.equal(d, 0), -0.0, d)
        corners = stacked([COMBINE[self.operator](x, y) for x in (a, b) for y in (c, d)])
        pole = (self.operator == "/") & np.less(c, 0) & (d > 0)
        return np.where(pole, -np.inf, np.fmin.reduce(corners)), np.where(
            pole, np.inf, np.fmax.reduce(corners)
        )

    def support(self) -> tuple[Array, Array]:
        return self._support

    def ends(self) -> tuple[Numbers, Numbers]:
        return np.where(self._support[0] == 0, 0.0, -np.inf), np.inf

    def bulk(self) -> Bulk:
        combine, lumps = COMBINE[self.operator], []
        for x, x_width in self.left.bulk()[:3]:
            for y, y_width in self.right.bulk()[:3]:
                y = np.where(y == 0, y_width, y) if self.operator in "*/" else y
                centre = combine(x, y)
                moves = (
                    combine(x + x_width, y) - centre,
                    combine(x, y + np.copysign(y_width, y)) - centre,
                )
                lumps.append((centre, np.hypot(*moves)))
        return lumps

    def _kinks(self, c: Numbers) -> list[Array]:
        """The values of Y at which X would have to be at an end of its range."""
        ends = [floats(end) for end in self.left.support() if np.any(np.isfinite(end))]
        return [PARTNER[self.operator](end, c) for end in ends]

    def _log_tail(self, c: Numbers, above: Mask) -> Array:
        def tails(y: Array) -> tuple[Array, Array]:
            below_x, above_x = self.left.log_tails(UNDO[self.operator](c, y))
            upper = ((self.operator in "*/") & (y < 0)) != above
            return np.where(upper, above_x, below_x), np.where(upper, below_x, above_x)

        return self.right.log_chance(
            lambda line, u: line.chances_along(tails, u)[0], self._kinks(c)
        )

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        low, high = self._support
        inner = np.where((x > low) & (x < high), x, np.nan)
        above = inner > self.bulk()[0][0]
        near = self._log_tail(inner, above)
        far = log1mexp(near)
        if np.any(lopsided := near > -0.05):
            far = np.where(lopsided, self._log_tail(np.where(lopsided, inner, np.nan), ~above), far)
        return (
            np.where(x <= low, -np.inf, np.where(x >= high, 0.0, np.where(above, far, near))),
            np.where(x <= low, 0.0, np.where(x >= high, -np.inf, np.where(above, near, far))),
        )

    def logpdf(self, x: Numbers) -> Array:
        if isinstance(self.left, Mixture):  # a narrow component could hide beside a wide one
            return weighted_log_sum(
                (w, replace(self, left=part).logpdf(x)) for w, part in self.left.parts
            )
        unbounded = any(np.any(self.left.logpdf(end) == np.inf) for end in self.left.support())
        over_right = self._density_share(x, self.right, self.left, unbounded)
        if not unbounded:
            return over_right
        return floats(np.logaddexp(over_right, self._density_share(x, self.left, self.right, True)))

    def _density_share(
        self, c: Numbers, outer: Distribution, inner: Distribution, shared: bool
    ) -> Array:
        """The mean, over one side, of the other's density.

        Only a side's own line can integrate across its infinite density. So if the inner one has
        any, each takes the share of every point that its density has of their sum.
        """
        over_right = outer is self.right and inner is self.left

        def log_inner(z: Array) -> Array:
            other = UNDO[self.operator](c, z) if over_right else PARTNER[self.operator](z, c)
            log_density = inner.logpdf(other)
            if shared:
                log_density = -np.logaddexp(-log_density, -outer.logpdf(z))
            if self.operator in "+-":
                return log_density
            stretch = 1 / z if self.operator == "*" else z if over_right else z / np.square(c)
            return floats(log_density + np.log(abs(stretch)))

        kinks = (
            self._kinks(c)
            if over_right
            else [UNDO[self.operator](c, floats(end)) for end in inner.support()]
        )
        return outer.log_expect(lambda line, u: line.log_along(log_inner, u), kinks)

    def reliable_range(self) -> tuple[Numbers, Numbers]:
        """Nearer to an end, the rounding of c + y leaves too few digits of the overlap."""
        (low, high), margin = self._support, 1e-5 * self.bulk()[0][1]
        is_ratio = self.operator in "*/"
        return np.where(is_ratio & (low == 0), 1e-30 * margin, low + margin), np.minimum(
            high - margin, 1e30 * margin
        )

    def expect(self, g: Function) -> Array:
        combine = COMBINE[self.operator]
        return self.right.expect(lambda y: self.left.expect(lambda x: g(combine(x, y))))

    def _factor_moments(self) -> tuple[Array, Array]:
        if self.operator != "/":
            return self.right.mean(), self.right.var()
        low, high = self.right.support()
        mean = np.where(
            np.less(low, 0) & np.greater(high, 0) & (not self.right.discrete),
            np.nan,
            self.right.expect(lambda y: 1 / y),
        )
        return mean, self.right.expect(lambda y: (1 / y - mean) ** 2)

    def mean(self) -> Array:
        other = self._factor_moments()[0] if self.operator == "/" else self.right.mean()
        return floats(COMBINE[self.operator.replace("/", "*")](self.left.mean(), other))

    def var(self) -> Array:
        if self.operator in "+-":
            return self.left.var() + self.right.var()
        mean, variance = self._factor_moments()
        return self.left.var() * (variance + mean**2) + self.left.mean() ** 2 * variance
