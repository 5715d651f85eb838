"""Continuous distributions. Given a log density, quadrature supplies all the rest."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Numbers, Shape, floats, leading, shape_of
from priorsweep.caching import cached_property
from priorsweep.distributions import levels
from priorsweep.distributions.base import (
    Distribution,
    Interval,
    OnLine,
    SquaredDeviation,
    flat_landmarks,
    limits_on,
    on_line,
)
from priorsweep.errors import Inexact, require
from priorsweep.numerics.allowance import Allowance
from priorsweep.numerics.batches import admit, batched, flat, signed_on_batch
from priorsweep.numerics.cumulative import Cumulative
from priorsweep.numerics.landmarks import Landmarks, find_peaks
from priorsweep.numerics.line import Line
from priorsweep.numerics.logs import complementary
from priorsweep.numerics.quadrature import Integral, Panels, integrate, refine, unsigned
from priorsweep.numerics.roots import Function

GAUSS_NODES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(12)


class Continuous(Distribution):
    """Level sets of the density give the mode, the HPD set and the two-sided tail."""

    def mode(self) -> Array:
        return levels.Terrain(self).mode()

    def hpd(self, level: Numbers) -> Interval:
        return levels.joined(*levels.Terrain(self, level).holding(level))

    def log_rarer(self, x: Numbers) -> Array:
        return levels.Terrain(self, x).log_mass_below(self.logpdf(x) + self.noise)


class Density(Continuous):
    """Needs `support`, `bulk` and `logpdf`."""

    tolerance = 2e-11
    """What quadrature aims for."""
    promise = 1e-8
    """What it must reach, or else refuse."""
    noise = 1e-10
    has_no_gaps = True

    def log_ratio(self, x: Numbers, anchor: Numbers) -> Array:
        """logpdf(x) - logpdf(anchor). Override it to keep digits where both are huge."""
        return self.logpdf(x) - self.logpdf(anchor)

    @cached_property
    def whole(self) -> Integral:
        """The integral of the density, whose panels serve tails and moments too."""
        return self._integrate(lambda u: self.line_logpdf(self.line, u), self.shape)

    @cached_property
    def _cumulative(self) -> Cumulative:
        self._vouch(self.whole, self.shape, in_logs=False)
        return Cumulative(self.whole.panels, prod(self.shape))

    def _integrate(
        self,
        log_f: Function,
        shape: Shape,
        limits: tuple[Array, Array] | None = None,
        kinks: Sequence[Array] | None = None,
    ) -> Integral:
        low, high = (
            flat(limit, shape) for limit in limits or limits_on(self.line, *self.support())
        )
        near, f = flat_landmarks(self.line, self.bulk(), shape), batched(log_f, shape)
        if kinks is not None:  # the integrand is not the density, and may peak elsewhere
            near += find_peaks(f, low, high, near, nodes=21, most=2)[0]
        for kink in kinks or ():
            u = flat(self.line.coordinate(kink), shape)
            near += Landmarks(np.where((u > low) & (u < high), u, near.centre[:1]), near.scale[:1])
        return integrate(unsigned(f), low, high, near, self.tolerance)

    def _vouch(
        self, integral: Integral, shape: Shape, in_logs: bool = True, bounded: bool = False
    ) -> Array:
        """Its log. Part of a proper density is `bounded`: it cannot diverge."""
        error = np.where(integral.endless & (not bounded), np.inf, integral.error)
        # Below the least double only a log is left, and its error counts relative to itself.
        slack = np.where(in_logs & (abs(integral.log) > 700), abs(integral.log), 1)
        require(
            ~(error > self.promise * slack).reshape(shape),
            f"quadrature cannot reach a relative error of {self.promise:g} (it reached {{error}}). "
            "Look for a spike, a jump or an endless tail in the prior or the likelihood.",
            Inexact,
            error=np.round(error, 10).reshape(shape),
        )
        return integral.log.reshape(shape)

    def _probe(self) -> Array:
        return on_line(self.line, *self.bulk()[0])[0]

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self._tails_at(self.line.coordinate(x))

    def line_tails(self, line: Line, u: Array) -> tuple[Array, Array]:
        return self._tails_at(line.convert(u, self.line))

    def _tabulated_tails(self, u: Array) -> tuple[Array, Array, Array]:
        cell = np.arange(prod(self.shape)).reshape(self.shape)
        low, high = limits_on(self.line, *self.support())
        below, above, error = self._cumulative.tails(*np.broadcast_arrays(u, cell))
        total = self.whole.log.reshape(self.shape)
        below = np.where(u <= low, -np.inf, np.where(u >= high, 0.0, below - total))
        above = np.where(u <= low, 0.0, np.where(u >= high, -np.inf, above - total))
        below, above = below + 0 * total, above + 0 * total  # an undefined density has no tails
        return below, above, np.where((u > low) & (u < high), error - total, -np.inf)

    def _integral_between(self, start: Array, stop: Array) -> Integral:
        """Between two coordinates; nothing where either is NaN."""
        shape = np.broadcast_shapes(self.shape, shape_of(start, stop))
        return self._integrate(lambda u: self.line_logpdf(self.line, u), shape, (start, stop))

    def _tail_integral(self, u: Array, lower: Mask) -> Integral:
        low, high = limits_on(self.line, *self.support())
        return self._integral_between(np.where(lower, low, u), np.where(lower, u, high))

    def _is_rough(self, below: Array, above: Array, log_error: Array) -> Mask:
        return np.asarray(log_error > np.minimum(below, above) + np.log(self.promise / 2))

    def _tails_at(self, u: Array) -> tuple[Array, Array]:
        below, above, log_error = self._tabulated_tails(u)
        rough = self._is_rough(below, above, log_error)
        if (allowance := Allowance.current()) is not None:
            rough &= ~allowance.covers(np.where(rough, log_error, -np.inf))
        if rough.any():  # a far tail gets panels of its own
            lower = below < above
            tail = self._tail_integral(np.where(rough, u, np.nan), lower)
            exact = self._vouch(tail, rough.shape, bounded=True)
            below, above = (
                np.where(rough & lower, exact, below),
                np.where(rough & ~lower, exact, above),
            )
        return complementary(below, above)

    def line_quantile(self, p: Numbers, upper: bool = False) -> Array:
        u = self._solve_tails(lambda u: self._tabulated_tails(u)[:2], p, upper)
        rough = self._is_rough(*self._tabulated_tails(u))
        return (
            np.where(rough, super().line_quantile(np.where(rough, p, np.nan), upper), u)
            if rough.any()
            else u
        )

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        mass = super().log_between(low, high)
        if np.all(np.isinf(low) | np.isinf(high)):
            return mass
        # Tails that nearly cancel leave few digits, but then the density is nearly level.
        first, last = self.support()
        low, high = np.maximum(low, first), np.minimum(high, last)
        narrow = (high > low) & (mass < np.minimum(*self.log_tails(low)) - 3)
        if not narrow.any():
            return mass
        start, stop = limits_on(self.line, low, high)
        tiny = (
            narrow
            & (high - low < 1e-3 * np.minimum(low - first, last - high))
            & (high - low < 1e-3 * abs(low))
        )
        middle, half = (low + high) / 2, (high - low) / 2
        ratios = self.log_ratio(middle + half * leading(GAUSS_NODES, narrow.shape), middle)
        gauss = self.logpdf(middle) + np.log(half * np.tensordot(GAUSS_WEIGHTS, np.exp(ratios), 1))
        tiny &= np.ptp(ratios, axis=0) < 0.2
        piece = self._integral_between(np.where(narrow & ~tiny, start, np.nan), stop)
        return np.where(
            tiny, gauss, np.where(narrow, self._vouch(piece, narrow.shape, bounded=True), mass)
        )

    def log_expect(self, log_g: OnLine, kinks: Sequence[Array] = ()) -> Array:
        line = self.line
        shape = np.broadcast_shapes(self.shape, np.shape(log_g(line, self._probe())))

        def log_f(u: Array) -> Array:
            density = self.line_logpdf(line, u)
            return np.where(density == -np.inf, -np.inf, density + log_g(line, u))

        # Tails read inside the integrand need only be accurate beside the result.
        allowance = Allowance(np.log(1e-10))
        while True:
            with allowance.granted():
                integral = self._integrate(log_f, shape, kinks=kinks)
            needed = np.log(1e-9) + np.fmin.reduce(integral.log, initial=0.0)
            if not allowance.log_used > needed:
                return self._vouch(integral, shape)
            allowance = Allowance(
                needed - 3 if allowance.log_limit > -25 and needed > -50 else -np.inf
            )

    def log_chance(self, log_p: OnLine, kinks: Sequence[Array] = ()) -> Array:
        """On the density's own panels, less the remote ones, unless the result is small."""
        line = self.line
        shape = np.broadcast_shapes(self.shape, np.shape(log_p(line, self._probe())))
        admit(shape)
        panels = self._main_panels.spread_to(self.shape, shape)
        chance = batched(lambda u: log_p(line, u), shape)
        integrand = batched(lambda u: self.line_logpdf(line, u) + log_p(line, u), shape)
        with Allowance(np.log(1e-10)).granted() as allowance:
            weighted = panels.times(unsigned(chance), panels.nodes()[0])
            integral = refine(weighted, unsigned(integrand), prod(shape), self.tolerance)
        least = max(np.log(1e-7), allowance.log_used - np.log(1e-9))
        if np.any((integral.log < least) | (integral.error > self.promise / 10)):
            return self.log_expect(log_p, kinks)
        return integral.log.reshape(shape)

    @cached_property
    def _main_panels(self) -> Panels:
        self._vouch(self.whole, self.shape, in_logs=False)
        panels = self.whole.panels
        return panels[panels.log_terms.max(axis=0, initial=-np.inf) > -45]

    def expect(self, g: Function) -> Array:
        line = self.line
        shape = np.broadcast_shapes(self.shape, shape_of(g(line.inside(self._probe()))))
        density = batched(lambda u: self.line_logpdf(line, u), shape)

        def factor(u: Array, cell: Index, log_density: Array) -> tuple[Array, Array]:
            log_size, sign = signed_on_batch(lambda u: _along(line, g, u)[::-1], shape, cell, u)
            # A formula that overflows where there is no probability left does no harm.
            return np.where((log_density < -720) & ~(log_size < np.inf), -np.inf, log_size), sign

        def integrand(u: Array, cell: Index) -> tuple[Array, Array]:
            log_density = density(u, cell)
            log_size, sign = factor(u, cell, log_density)
            return np.where(log_density == -np.inf, -np.inf, log_density + log_size), sign

        if prod(shape) == prod(self.shape):
            self._vouch(self.whole, shape, in_logs=False)
            panels = self.whole.panels.rescaled(-self.whole.log)
            u, stretch = panels.nodes()
            weighted = panels.times(
                lambda u, cell: factor(u, cell, panels.log_terms - np.log(stretch)), u
            )
            integral = refine(weighted, integrand, prod(shape), self.tolerance)
        else:
            low, high = (flat(limit, shape) for limit in limits_on(line, *self.support()))
            integral = integrate(
                integrand, low, high, flat_landmarks(line, self.bulk(), shape), self.tolerance
            )
        diverges = integral.endless | ~(integral.error < 1e-2)  # a heavy tail, or a pole
        self._vouch(integral.without(diverges), shape)
        return np.where(diverges, np.nan, integral.sign * np.exp(integral.log)).reshape(shape)


def _along(line: Line, g: Function, u: Array) -> tuple[Array, Array]:
    if not isinstance(g, SquaredDeviation):
        return line.along(g, u)
    value, log_size = line.along(g.g, u)
    deviation = value - g.centre
    return deviation**2, 2 * np.where(np.isinf(value), log_size, np.log(abs(deviation)))


class ClosedForm(Density):
    """A density that also has a formula for `log_tails`, and usually for `quantile`."""

    noise = 1e-12
    line_tails: Callable[..., tuple[Array, Array]] = Distribution.line_tails
    line_quantile: Callable[..., Array] = Distribution.line_quantile


class Symmetric(ClosedForm):
    """One peak at `centre`, with the same fall on both sides."""

    @property
    def centre(self) -> Array:
        return self.bulk()[0][0]

    def support(self) -> tuple[Numbers, Numbers]:
        return -np.inf, np.inf

    def mode(self) -> Array:
        return self.centre

    def hpd(self, level: Numbers) -> Interval:
        interval = self.interval(level)
        return Interval(interval.low, interval.high, np.empty((0, 2)))

    def log_rarer(self, x: Numbers) -> Array:
        return floats(np.minimum(np.log(2) + np.minimum(*self.log_tails(x)), 0))
