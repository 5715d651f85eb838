"""Densities that are known only up to a constant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
from scipy import special

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Bulk, OnLink, flat_bulk, limits_on, on_link
from priorsweep.distributions.density import ClosedForm, Density
from priorsweep.numerics.batches import batched, flat
from priorsweep.numerics.bulk import find_peaks
from priorsweep.numerics.link import Link
from priorsweep.numerics.quadrature import Integral


@dataclass(frozen=True, eq=False)
class Numerical(Density):
    """`log_f` is the unnormalised log density of a link's coordinate. Nothing is done until asked.

    `outline` is a cheaper function with much the same peaks, if there is one. `probes` are
    places where it may have a spike that shows from nowhere else.
    """

    log_f: OnLink
    limits: tuple[Numbers, Numbers]
    range_ends: tuple[Numbers, Numbers]
    rough_bulk: Bulk
    outline: OnLink | None = None
    tolerance: float = field(default=Density.tolerance)
    promise: float = field(default=Density.promise)
    probes: Sequence[Array] = ()
    cuts: Sequence[Array] = ()
    needless: Mask | bool = False

    @property
    def noise(self) -> float:  # type: ignore[override]
        return 5 * self.tolerance

    def support(self) -> tuple[Numbers, Numbers]:
        return self.limits

    def ends(self) -> tuple[Numbers, Numbers]:
        return self.range_ends

    @cached_property
    def shape(self) -> Shape:
        link = Link(*self.range_ends)
        bulk = [value for peak in self.rough_bulk for value in peak]
        probe = (self.outline or self.log_f)(link, on_link(link, *self.rough_bulk[0])[0])
        return np.broadcast_shapes(*map(np.shape, [probe, *bulk, *self.limits, *self.range_ends]))

    @cached_property
    def _peaks(self) -> Bulk:
        link, log_f, nodes = (
            Link(*self.range_ends),
            self.outline or self.log_f,
            21 if self.outline else 81,
        )
        return peaks_of(
            lambda u: log_f(link, u),
            link,
            self.limits,
            self.rough_bulk,
            self.shape,
            nodes,
            self.probes,
        )

    def bulk(self) -> Bulk:
        return self._peaks if self.outline else self._peaks + self.rough_bulk[:1]

    @cached_property
    def _unnormalised(self) -> Integral:
        return self._integrate(lambda u: self._defined(self.link, u), self.shape)

    def _defined(self, link: Link, u: Array) -> Array:
        """Overflow far from the mass, as in inf - inf, counts as no density."""
        values = self.log_f(link, u)
        return np.where(np.isnan(values) & ~np.isnan(u), -np.inf, values)

    @property
    def proper(self) -> Mask:
        return (~self._unnormalised.endless & (self._unnormalised.error < 1e-2)).reshape(self.shape)

    @cached_property
    def log_total(self) -> Array:
        return self._vouch(self._unnormalised, self.shape)

    @cached_property
    def _log_remainder(self) -> Array:
        """What rounding took from a large `log_total`."""
        panels = self._unnormalised.panels.rescaled(-self.log_total.ravel())
        top, sums = panels.sums()[:2]
        total = np.bincount(panels.cell, np.exp(top) * sums, prod(self.shape))
        return np.where(total > 0, np.log(total), 0.0).reshape(self.shape)

    @cached_property
    def whole(self) -> Integral:
        raw, total = self._unnormalised, self.log_total.ravel()
        panels = raw.panels.rescaled(-total).rescaled(-self._log_remainder.ravel())
        return replace(raw, log=raw.log - total, panels=panels)

    def link_logpdf(self, link: Link, u: Array) -> Array:
        return self._defined(link, u) - self.log_total - self._log_remainder

    def drawn_density(self, x: Array) -> Array:
        """Where each point is itself an integral, the slope of the tabulated CDF is cheaper."""
        if self.outline is None:
            return super().drawn_density(x)
        step = 1e-3 * np.min(stacked([width for _, width in self.bulk()]), axis=0)
        left, right = np.clip(x - step, *self.limits), np.clip(x + step, *self.limits)
        below = [
            np.exp(self._tabulated_tails(self.link.coordinate(end))[0]) for end in (left, right)
        ]
        return np.where(right > left, np.maximum(below[1] - below[0], 0) / (right - left), 0.0)

    def mode(self) -> Array:
        self._vouch(self.whole, self.shape, in_logs=False)  # rounding would move the peak too
        return super().mode()

    def logpdf(self, x: Numbers) -> Array:
        low, high = self.limits
        return np.where((x < low) | (x > high), -np.inf, self.link_logpdf(Link(), floats(x)))


def peaks_of(
    log_f: Callable[[Array], Array],
    link: Link,
    limits: tuple[Numbers, Numbers],
    rough_bulk: Bulk,
    shape: Shape,
    nodes: int,
    probes: Sequence[Array] = (),
) -> Bulk:
    """The peaks of a function of a link's coordinate, as peaks of the quantity itself."""
    low, high = (flat(limit, shape) for limit in limits_on(link, *limits))
    near = flat_bulk(link, rough_bulk, shape)
    found, _ = find_peaks(
        batched(log_f, shape),
        low,
        high,
        near,
        nodes,
        32,
        [np.fmax(flat(link.coordinate(x), shape), low) for x in probes],
    )
    bulk = []
    for centre, scale in zip(found.centre, found.scale, strict=True):
        u = link.coordinate(link.inside(centre.reshape(shape)))
        bulk.append((link.inside(u), scale.reshape(shape) * np.exp(link.log_jacobian(u))))
    return bulk


@dataclass(frozen=True, eq=False)
class Improper(ClosedForm):
    """x ** power above 0; with `complement_power`, times that power of 1 - x, below 1.

    With `signed` it is flat on the whole line. `limit` is the conjugate prior that it is a limit
    of, such as Gamma(1/2, 0) for a power of -1/2.
    """

    power: float = 0.0
    complement_power: float | None = None
    signed: bool = False
    limit: Density | None = None

    @property
    def proper(self) -> bool:
        return False

    def support(self) -> tuple[Numbers, Numbers]:
        return -np.inf if self.signed else 0.0, np.inf if self.complement_power is None else 1.0

    def bulk(self) -> Bulk:
        return [(floats(0.0 if self.signed else 0.5), floats(0.5))]

    def logpdf(self, x: Numbers) -> Array:
        low, high = self.support()
        level = special.xlogy(self.power, x) + special.xlog1py(self.complement_power or 0.0, -x)
        return np.where(np.less(x, low) | np.greater(x, high), -np.inf, level)

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        first, last = self.support()
        low, high, rise = np.maximum(low, first), np.minimum(high, last), self.power + 1
        if self.complement_power is None:
            log_mass = np.log((high**rise - low**rise) / rise if rise else np.log(high / low))
            log_mass = np.where((low == 0) & (rise <= 0), np.inf, log_mass)
        else:
            integral = self._integral_between(*limits_on(self.link, low, high))
            log_mass = np.where(integral.endless, np.inf, integral.log).reshape(
                np.shape(high - low)
            )
        return np.where(high > low, log_mass, -np.inf)


@dataclass(frozen=True, eq=False)
class OnScale(ClosedForm):
    """The quantity whose coordinate on `scale`, its log or logit, has the `base` density."""

    base: Density
    scale: Link

    @property
    def proper(self) -> Mask | bool:
        return self.base.proper

    def support(self) -> tuple[Numbers, Numbers]:
        low, high = self.base.support()
        return self.scale.position(low), self.scale.position(high)

    def ends(self) -> tuple[Numbers, Numbers]:
        return self.scale.low, self.scale.high

    def bulk(self) -> Bulk:
        return [
            (self.scale.inside(u), np.minimum(width, 1) * np.exp(self.scale.log_jacobian(u)))
            for u, width in self.base.bulk()
        ]

    def logpdf(self, x: Numbers) -> Array:
        u = self.scale.coordinate(self.scale.inside(self.scale.coordinate(x)))
        outside = np.less(x, self.scale.low) | np.greater(x, self.scale.high)
        return np.where(outside, -np.inf, self.base.logpdf(u) - self.scale.log_jacobian(u))

    def link_logpdf(self, link: Link, u: Array) -> Array:
        return self.base.logpdf(link.convert(u, self.scale)) + link.log_slope(u, self.scale)

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self.base.log_tails(self.scale.coordinate(x))

    def link_tails(self, link: Link, u: Array) -> tuple[Array, Array]:
        return self.base.log_tails(link.convert(u, self.scale))

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        mass = self.base.log_between(self.scale.coordinate(low), self.scale.coordinate(high))
        return mass + self.scale.log_rounding(low, high)

    def link_quantile(self, p: Numbers, upper: bool = False) -> Array:
        return self.base.quantile(p, upper)
