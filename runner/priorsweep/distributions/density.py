"""Continuous distributions. Given a log density, quadrature supplies all the rest."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Numbers, Shape, floats, leading, shape_of, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions import levels
from priorsweep.distributions.base import (
    Distribution,
    Interval,
    OnLink,
    flat_bulk,
    limits_on,
    on_link,
)
from priorsweep.errors import Inexact, require
from priorsweep.numerics.allowance import Allowance
from priorsweep.numerics.batches import admit, batched, flat, flat_rows, signed_on_batch
from priorsweep.numerics.bulk import LOG_ROUNDING, find_peaks
from priorsweep.numerics.cumulative import Cumulative
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog, complementary, log1mexp, log_difference
from priorsweep.numerics.quadrature import (
    COARSE,
    Integral,
    Panels,
    Signed,
    chebyshev_rule,
    has_pole,
    integrate,
    plainly_endless,
    refine,
    unsigned,
)
from priorsweep.numerics.roots import Function

SignedOnLink = Callable[[Link, Array], SignedLog]

GAUSS_NODES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(12)


NO_CUTS = np.empty(0)
LOOSEST = 1e-6
"""The relative error that is allowed with three quantities, or dependent ones."""
LOG_COARSE = -1e13  # the difference of two logs below this is all rounding
LOG_ENDLESS = 1e6  # a mean with a greater log grew until its integrand overflowed
BESIDE_END, LEVEL = 1e-11, 1e-3
"""A density is level at an end if, from so many widths away, its log changes by no more."""
LOG_REMOTE = -45.0  # panels with less of the mass are left out, unless the result is small


class Continuous(Distribution):
    """Level sets of the density give the mode, the HPD set and the two-sided tail."""

    def mode(self) -> Array:
        return levels.LevelSets(self).mode()

    def hpd(self, level: Numbers) -> Interval:
        return levels.highest_density(self, level)

    def log_rarer(self, x: Numbers) -> Array:
        return levels.LevelSets(self, x).log_mass_below(self.logpdf(x) + self.noise)


def with_limits(logpdf: Callable[[Numbers], Array], x: Numbers, of: Distribution) -> Array:
    """A log density that cannot be evaluated at the very ends of its range, with its limits there.

    Near an end it is a power of the distance, which two places show. Only the power 0 leaves a
    limit that is neither 0 nor infinite.
    """
    low, high = of.ends()
    if not np.any(is_end := np.isfinite(x) & ((x == low) | (x == high))):
        return logpdf(x)
    step = np.maximum(BESIDE_END * of.bulk()[0][1], 16 * np.spacing(np.abs(x)))
    step = np.where(is_end, np.where(x == low, step, -step), 0.0)
    near, far = logpdf(x + step), logpdf(x + 100 * step)
    is_steep = (abs(near - far) > LEVEL) & (np.exp(near) > 0)  # a log that underflows may be rough
    return np.where(is_steep, np.copysign(np.inf, near - far), near)


class Density(Continuous):
    """Needs `support`, `bulk` and `logpdf`."""

    tolerance = 2e-11
    """What quadrature aims for."""
    promise = 1e-8
    """What it must reach, or else refuse."""
    noise = 1e-10
    score_tolerance = 1e-14
    needless: Mask | bool = False
    """The cells in which it is a component without weight, and so need not be accurate."""

    def log_ratio(self, x: Numbers, anchor: Numbers) -> Array:
        """logpdf(x) - logpdf(anchor). Override it to keep digits where both are huge."""
        return self.logpdf(x) - self.logpdf(anchor)

    def moments_between(self, low: Array, high: Array) -> tuple[Array, Array] | None:
        """The mean and the variance of the part between two limits, if a formula gives them."""
        return None

    def log_mills(self, near: Array, far: Array) -> Array | None:
        """log(mass from `near` to `far` in a tail / density at `near`), if there is a formula.

        It may be NaN in cells where the formula would lose digits.
        """
        return None

    @cached_property
    def whole(self) -> Integral:
        """The integral of the density, whose panels serve tails and moments too."""
        return self._integrate(lambda u: self.link_logpdf(self.link, u), self.shape)

    @cached_property
    def _cumulative(self) -> Cumulative:
        self._vouch(self.whole, self.shape, in_logs=False)
        return Cumulative(self.whole.panels, prod(self.shape))

    def _integrate(
        self,
        log_f: Function,
        shape: Shape,
        limits: tuple[Array, Array] | None = None,
        cuts: Array | None = None,
        slack: float = 1.0,
    ) -> Integral:
        low, high = (
            flat(limit, shape) for limit in limits or limits_on(self.link, *self.support())
        )
        near, f = flat_bulk(self.link, self.bulk(), shape), batched(log_f, shape)
        own = self.flat_cuts(shape)
        if cuts is not None:  # the integrand is not the density, and may peak elsewhere
            near += find_peaks(f, low, high, near, nodes=21, most=2)[0]
            own = np.vstack([own, flat_rows(cuts, shape)])
        return integrate(unsigned(f), low, high, near, self.tolerance * slack, cuts=own)

    def _promise(self, slack: float) -> float:
        return min(self.promise * slack, LOOSEST)

    def _vouch(
        self,
        integral: Integral,
        shape: Shape,
        in_logs: bool = True,
        bounded: bool = False,
        slack: float = 1.0,
    ) -> Array:
        """Its log. Part of a proper density is `bounded`: it cannot diverge."""
        error = np.where(integral.endless & (not bounded), np.inf, integral.error)
        # Below the least double only a log is left, and its error counts relative to itself.
        size = np.where(in_logs & (abs(integral.log) > 700), abs(integral.log), 1)
        promise = self._promise(slack)
        require(
            ~(error > promise * size).reshape(shape) | self.needless,
            f"quadrature cannot reach a relative error of {promise:g} (it reached {{error}}). "
            "Look for a spike, a pole, an endless tail or huge terms that cancel.",
            Inexact,
            error=np.round(error, 10).reshape(shape),
        )
        return integral.log.reshape(shape)

    def _centre(self) -> Array:
        return on_link(self.link, *self.bulk()[0])[0]

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self._tails_at(self.link.coordinate(x))

    def link_tails(self, link: Link, u: Array) -> tuple[Array, Array]:
        return self._tails_at(link.convert(u, self.link))

    def _tabulated_tails(self, u: Array) -> tuple[Array, Array, Array]:
        cell = np.arange(prod(self.shape)).reshape(self.shape)
        low, high = limits_on(self.link, *self.support())
        below, above, error = self._cumulative.tails(*np.broadcast_arrays(u, cell))
        total = self.whole.log.reshape(self.shape)
        below = np.where(u <= low, -np.inf, np.where(u >= high, 0.0, below - total))
        above = np.where(u <= low, 0.0, np.where(u >= high, -np.inf, above - total))
        below, above = below + 0 * total, above + 0 * total  # an undefined density has no tails
        return below, above, np.where((u > low) & (u < high), error - total, -np.inf)

    def _integral_between(self, start: Array, stop: Array) -> Integral:
        """Between two coordinates; nothing where either is NaN."""
        shape = np.broadcast_shapes(self.shape, shape_of(start, stop))
        return self._integrate(lambda u: self.link_logpdf(self.link, u), shape, (start, stop))

    def _tail_integral(self, u: Array, lower: Mask) -> Integral:
        low, high = limits_on(self.link, *self.support())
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

    def link_quantile(self, p: Numbers, upper: bool = False) -> Array:
        u = self._solve_tails(lambda u: self._tabulated_tails(u)[:2], p, upper)
        rough = self._is_rough(*self._tabulated_tails(u))
        return (
            np.where(rough, super().link_quantile(np.where(rough, p, np.nan), upper), u)
            if rough.any()
            else u
        )

    def _mended(self, mass: Array, low: Numbers, high: Numbers, log_tail: Array) -> Array:
        """Tails that nearly cancel leave few digits, but then the density is nearly level."""
        if np.all(np.isinf(low) | np.isinf(high)):
            return mass
        first, last = self.support()
        low, high = np.maximum(low, first), np.minimum(high, last)
        narrow = (high > low) & (mass < log_tail - 3)
        if np.any(is_coarse := narrow & (log_tail < LOG_COARSE)):
            # So far out, the ratio of the two tails is that of the densities.
            mass = np.where(is_coarse, log_tail + log1mexp(-abs(self.log_ratio(high, low))), mass)
            narrow = narrow & ~is_coarse
        if not narrow.any():
            return mass
        is_tiny = high - low < 1e-3 * np.minimum(np.minimum(low - first, last - high), abs(low))
        by_rule, is_smooth = self._by_rule(low, high, is_tiny, narrow.shape)
        mass = np.where(narrow & is_smooth, by_rule, mass)
        if not np.any(rough := narrow & ~is_smooth):
            return mass
        start, stop = limits_on(self.link, low, high)
        piece = self._integral_between(np.where(rough, start, np.nan), stop)
        found = self._vouch(piece, rough.shape, bounded=True) + self.link.log_rounding(low, high)
        return np.where(rough, found, mass)

    def _by_rule(self, low: Array, high: Array, is_tiny: Mask, shape: Shape) -> tuple[Array, Mask]:
        """The log mass by one panel, and whether the density is smooth enough for that."""
        nodes, weights, to_coefficients = chebyshev_rule(COARSE.nodes)
        middle, half = (low + high) / 2, (high - low) / 2
        inside = np.nextafter(low, high), np.nextafter(high, low)
        ratios = self.log_ratio(np.clip(middle + half * leading(nodes, shape), *inside), middle)
        terms, rise = np.exp(ratios), np.ptp(ratios, axis=0)
        error = abs(np.tensordot(to_coefficients[-3:], terms, 1)).sum(axis=0)
        # The nodes are rounded to doubles, as they would be in any coordinate.
        rounding = np.where(is_tiny, 4 * rise * np.spacing(abs(middle)) / half, 0.0)
        is_smooth = (rise < 1) & (error < self.tolerance + rounding)
        for cut in self.cuts:
            is_smooth = is_smooth & ~((low < cut) & (cut < high))
        for centre, width in self.bulk():
            is_smooth = is_smooth & ~((width < half / 4) & (abs(centre - middle) < 2 * half))
        return self.logpdf(middle) + np.log(half * np.tensordot(weights, terms, 1)), is_smooth

    def log_masses(self, edges: Array, wanted: Mask) -> Array:
        """Of the wanted stretches between sorted coordinates, from the first limit to the last."""
        low, high = edges[0], edges[-1]
        inner = np.where((edges > low) & (edges < high), edges, np.nan)[1:-1]
        tails = self.link_tails(self.link, inner) if len(inner) else (inner, inner)
        below, above = (stacked([np.nan, *tail, np.nan], edges.shape[1:]) for tail in tails)
        below = np.where(edges <= low, -np.inf, np.where(edges >= high, 0.0, below))
        above = np.where(edges <= low, 0.0, np.where(edges >= high, -np.inf, above))
        from_below = below[1:] < above[:-1]
        tail = np.where(from_below, below[1:], above[:-1])
        masses = log_difference(tail, np.where(from_below, below[:-1], above[1:]))
        if np.any(narrow := wanted & (masses < tail - 5)):  # the tails nearly cancel
            half = np.where(narrow, np.diff(edges, axis=0) / 2, np.nan)
            logs = self.link_logpdf(
                self.link, edges[:-1] + half * (1 + leading(GAUSS_NODES, half.shape))
            )
            gauss = logs[0] + np.log(half * np.tensordot(GAUSS_WEIGHTS, np.exp(logs - logs[0]), 1))
            masses = np.where(narrow & (np.ptp(logs, axis=0) < 0.2), gauss, masses)
        return np.where(wanted, masses, -np.inf)

    def _shape_with(self, f: Callable[[Link, Array], Array], cuts: Array) -> Shape:
        shape = np.shape(f(self.link, self._centre() + np.nan))
        admit(shape := np.broadcast_shapes(self.shape, shape, cuts.shape[1:]))
        return shape

    def log_expect(self, log_g: OnLink, cuts: Array = NO_CUTS, slack: float = 1.0) -> Array:
        """`cuts` are coordinates at which log_g is not smooth. `slack` widens the tolerance."""
        link, shape = self.link, self._shape_with(log_g, cuts)

        def log_f(u: Array) -> Array:
            density = self.link_logpdf(link, u)
            return np.where(density == -np.inf, -np.inf, density + log_g(link, u))

        # Tails read inside the integrand need only be accurate beside the result.
        allowance = Allowance(np.log(1e-10))
        while True:
            with allowance.granted():
                integral = self._integrate(log_f, shape, cuts=cuts, slack=slack)
            needed = np.log(1e-9) + np.fmin.reduce(integral.log, initial=0.0)
            if not allowance.log_used > needed:
                return self._vouch(integral, shape, slack=slack)
            allowance = Allowance(
                needed - 3 if allowance.log_limit > -25 and needed > -50 else -np.inf
            )

    def log_chance(self, log_p: OnLink, cuts: Array = NO_CUTS, slack: float = 1.0) -> Array:
        """On the density's own panels, less the remote ones, unless the result is small."""
        shape, panels = self._shape_with(log_p, cuts), self._own_panels
        panels = panels[panels.log_terms.max(axis=0, initial=-np.inf) > LOG_REMOTE]
        allowance, log_limit = Allowance.current(), np.log(1e-10)
        if allowance is not None and allowance.log_limit > LOG_REMOTE + 4:
            log_limit = min(log_limit, allowance.log_limit - 1)
        with Allowance(log_limit).granted() as inner:
            weighted = self._weighted(lambda *at: (log_p(*at), 1.0), panels, shape, cuts)
            integral = refine(*weighted, prod(shape), self.tolerance * slack, LOG_REMOTE)
        left_out = np.logaddexp(inner.log_used, LOG_REMOTE + 3)
        log_error = np.logaddexp(left_out, integral.log + np.log(integral.error))
        rough = log_error > integral.log + np.log(self._promise(slack) / 10)
        if allowance is not None:
            rough &= ~allowance.covers(np.where(rough, log_error, -np.inf))
        rough, found = rough.reshape(shape), integral.log.reshape(shape)
        if not rough.any():
            return found

        def where_rough(link: Link, u: Array) -> Array:
            return np.where(rough, log_p(link, np.where(rough, u, np.nan)), 0.0)

        return np.where(rough, self.log_expect(where_rough, cuts, slack), found)

    @cached_property
    def _own_panels(self) -> Panels:
        self._vouch(self.whole, self.shape, in_logs=False)
        return self.whole.panels.rescaled(-self.whole.log)

    @cached_property
    def _few_panels(self) -> Panels:
        """For integrals three deep, whose cost is the cube of the number of nodes."""
        self._vouch(self.whole, self.shape, in_logs=False)
        low, high = (flat(limit, self.shape) for limit in limits_on(self.link, *self.support()))
        f = unsigned(batched(partial(self.link_logpdf, self.link), self.shape))
        near = flat_bulk(self.link, self.bulk(), self.shape)
        return integrate(
            f, low, high, near, LOOSEST / 10, COARSE, self.flat_cuts(self.shape)
        ).panels.rescaled(-self.whole.log)

    def _weighted(
        self, f: SignedOnLink, panels: Panels, shape: Shape, cuts: Array
    ) -> tuple[Panels, Signed]:
        """Panels that hold the density, now times f; and that product as a function."""
        link = self.link
        density = batched(lambda u: self.link_logpdf(link, u), shape)

        def factor(u: Array, cell: Index, log_density: Array) -> SignedLog:
            log_size, sign = signed_on_batch(partial(f, link), shape, cell, u)
            # What overflows where there is no probability left does no harm.
            is_empty = (log_density < -720) & ~(log_size < np.inf)
            # Nor does anything past the last double, where such a density is only extrapolated.
            return np.where(is_empty | (log_density < LOG_ROUNDING), -np.inf, log_size), sign

        def integrand(u: Array, cell: Index) -> SignedLog:
            log_size, sign = factor(u, cell, log_density := density(u, cell))
            return np.where(log_density == -np.inf, -np.inf, log_density + log_size), sign

        whole, pieces = panels.spread_to(self.shape, shape).split_at(flat_rows(cuts, shape))
        u, stretch = whole.nodes()
        panels = whole.times(partial(factor, log_density=whole.log_terms - np.log(stretch)), u)
        return panels + pieces.evaluated(integrand) if len(pieces.cell) else panels, integrand

    def signed_expect(
        self,
        f: SignedOnLink,
        cuts: Array | None = None,
        slack: float = 1.0,
        log_negligible: Numbers = -np.inf,
    ) -> SignedLog:
        """The mean of f, or NaN if it has none. Any pole of f must be among the cuts, if given."""
        known = NO_CUTS if cuts is None else cuts
        shape = self._shape_with(lambda link, u: f(link, u)[0], known)
        panels, integrand = self._weighted(
            f, self._few_panels if slack > 1 else self._own_panels, shape, known
        )
        low, high = (flat(limit, shape) for limit in limits_on(self.link, *self.support()))
        scale = flat(on_link(self.link, *self.bulk()[0])[1], shape)
        poles = has_pole(integrand, flat_rows(known, shape), low, high, scale)
        tolerance = np.where(
            poles | plainly_endless(panels, len(poles)), np.inf, self.tolerance * slack
        )
        integral = refine(panels, integrand, prod(shape), tolerance, flat(log_negligible, shape))
        diverges = (
            poles | integral.endless | np.isnan(integral.error) | (integral.log > LOG_ENDLESS)
        )
        if cuts is None:
            diverges |= integral.error > 1e-2
        log_size = self._vouch(integral.without(diverges), shape, slack=slack)
        return np.where(diverges.reshape(shape), np.nan, log_size), integral.sign.reshape(shape)

    def expect(self, g: Function) -> Array:
        log_size, sign = self.signed_expect(lambda link, u: link.along(g, u)[::-1])
        return floats(sign * np.exp(log_size))


class ClosedForm(Density):
    """A density that also has a formula for `log_tails`, and usually for `quantile`."""

    noise = 1e-12
    link_tails: Callable[..., tuple[Array, Array]] = Distribution.link_tails
    link_quantile: Callable[..., Array] = Distribution.link_quantile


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
