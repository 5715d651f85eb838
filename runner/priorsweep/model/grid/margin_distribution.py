"""The distribution of a parameter or a formula, read from a table of its density.

The table has full accuracy only where the mass is. So each answer is checked for how much it owes
to the rest, and a far tail is worked out afresh.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Numbers, floats, leading
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Bulk, Distribution, Interval, OnLink, limits_on, on_link
from priorsweep.distributions.density import LOOSEST, NO_CUTS, Density, SignedOnLink, with_limits
from priorsweep.distributions.numerical import Numerical
from priorsweep.formulas.tree import Known, Name, call
from priorsweep.model.grid.margin import EXACT_DEPTH, TOLERANCE, LogWeight, Margin, Table
from priorsweep.model.integrand import Integrand
from priorsweep.model.joint import Joint
from priorsweep.model.quantities.derived import Derived
from priorsweep.model.quantities.tabulated import Tabulated
from priorsweep.numerics.allowance import Allowance
from priorsweep.numerics.batches import flat, flat_rows, on_batch, signed_on_batch
from priorsweep.numerics.link import TINY, Link
from priorsweep.numerics.logs import SignedLog, complementary
from priorsweep.numerics.quadrature import has_pole
from priorsweep.numerics.roots import Function

LOG_FAR = -EXACT_DEPTH - 2.5
"""A smaller probability is not read from the table, unless an error of LOG_ERROR is allowed."""
LOG_ERROR = -32.0
LOG_UNSEEN = -24.0  # a table ends soon after its tail has fallen to so little
MOST_DENSITIES, MOST_TAILS = 1000, 50
"""The most far values in a cell that are each integrated. More are read from a costlier table."""
BEYOND = np.arange(1, 200) / 4
"""The steps in t, past each end of the table, at which a tail is bounded."""


@dataclass(frozen=True, eq=False)
class Source:
    """The `margin` of a `joint` distribution, whose integral should be exp(`log_total`)."""

    joint: Joint
    margin: Margin
    log_total: Array
    is_concave: bool
    """Whether the log-likelihood is concave in the parameters, so that its tails fall as fast."""
    otherwise: Callable[[], Distribution]
    """The same distribution by the general route."""

    def distribution(self, log_weight: LogWeight | None = None) -> "FromTable | None":
        """None unless the table's total agrees, for then no mass has been missed."""
        margin, shape = self.margin, self.margin.coordinates.shape
        axis, table = margin.axis, margin.table(log_weight)
        if table is None:
            return None
        if not np.all(abs(table.log_total.reshape(shape) - self.log_total) < 2 * TOLERANCE):
            return None
        cells = np.arange(prod(shape)).reshape(shape)

        def log_f(link: Link, u: Array) -> Array:
            own = link.convert(u, axis.link)
            return table.continued(own, cells) + link.log_slope(u, axis.link)

        u, scale = (x.reshape(shape) for x in (table.centre, table.scale))
        bulk = [(axis.link.inside(u), scale * np.exp(axis.link.log_jacobian(u)))]
        ends = axis.link.low, axis.link.high
        if isinstance(axis.formula, Name):
            low, high = margin.coordinates.priors[axis.formula.name].ends()
            ends = np.maximum(low, ends[0]), np.minimum(high, ends[1])
        limits = axis.low, axis.high
        return FromTable(log_f, limits, ends, bulk, log_f, 1e-9, LOOSEST, source=self, table=table)


@dataclass(frozen=True, eq=False)
class FromTable(Numerical):
    source: Source = field(kw_only=True)
    table: Table = field(kw_only=True)

    @cached_property
    def _plain(self) -> Numerical:
        """The table alone, for what depends only on where the density is high."""
        return Numerical(**{f.name: getattr(self, f.name) for f in fields(Numerical)})

    @cached_property
    def general(self) -> Distribution:
        """The same distribution, without the table."""
        return self.source.otherwise()

    @cached_property
    def in_full(self) -> Density:
        """The same again, with a costly table that is accurate however far out."""
        found = Tabulated(self.general) if isinstance(self.general, Derived) else self.general
        assert isinstance(found, Density)
        return found

    @property
    def _is_parameter(self) -> bool:
        return isinstance(self.source.margin.axis.formula, Name)

    def bulk(self) -> Bulk:
        return self.rough_bulk

    def mode(self) -> Array:
        return self.general.mode() if self._has_pole else self._to_limits(self._plain.mode())

    def _to_limits(self, x: Array) -> Array:
        """A value at which the table stops short of a limit stands for that limit."""
        below, above, _ = self._tabulated_tails(self.link.coordinate(x))
        low, high = (np.where(np.isfinite(end), end, x) for end in self.limits)
        return np.where(below < LOG_UNSEEN, low, np.where(above < LOG_UNSEEN, high, x))

    @property
    def _has_pole(self) -> bool:
        """Whether it is a parameter whose prior is infinite at an end, which no table reaches."""
        axis, priors = self.source.margin.axis, self.source.margin.coordinates.priors
        if not isinstance(axis.formula, Name):
            return False
        return any(np.any(priors[axis.formula.name].logpdf(end) == np.inf) for end in self.limits)

    def hpd(self, level: Numbers) -> Interval:
        is_far = np.any(np.log1p(-floats(level)) < LOG_FAR + 2)
        if is_far or self._has_pole:
            return self.general.hpd(level)
        with Allowance(LOG_FAR - 7).granted():  # the search passes through tails that do not count
            found = self._plain.hpd(level)
        return Interval(self._to_limits(found.low), self._to_limits(found.high), found.gaps)

    def drawn_density(self, x: Array) -> Array:
        return np.exp(super().logpdf(x))

    def logpdf(self, x: Numbers) -> Array:
        return with_limits(self._logpdf, x, self)

    def _logpdf(self, x: Numbers) -> Array:
        """Far from the mass, each value is an integral of its own."""
        found, margin = super().logpdf(x), self.source.margin
        cells = np.arange(prod(self.shape)).reshape(self.shape)
        errors = self.table.error_at(*np.broadcast_arrays(margin.axis.link.coordinate(x), cells))
        is_far = (errors > 2 * TOLERANCE) & ~np.isnan(x)
        if not np.any(is_far := self._is_far(np.where(is_far, -np.inf, 0.0))):
            return found
        if is_far.sum() > MOST_DENSITIES * cells.size:
            return np.where(is_far, self.in_full.logpdf(x), found)
        logs = margin.log_density(np.where(is_far, x, np.nan)) - self.log_total
        if np.any(is_rough := is_far & np.isnan(logs)):
            logs = np.where(is_rough, self.general.logpdf(np.where(is_rough, x, np.nan)), logs)
        return np.where(is_far, logs, found)

    def _afresh(self, low: Numbers, high: Numbers, wanted: Mask) -> Array:
        """The log probability between two values, where it is `wanted`, by an integral."""
        formula = self.source.margin.axis.formula
        if np.size(wanted) > MOST_TAILS * prod(self.shape):
            return self.in_full.log_between(low, high)
        first, last = (Known(np.where(wanted, x, np.nan)) for x in (low, high))
        event = call("and", call(">", formula, first), call("<", formula, last))
        return self.source.joint.integral(Integrand(event))[0]

    def _is_far(self, log_p: Array) -> Mask:
        allowance = Allowance.current()
        is_far = np.asarray(log_p < LOG_FAR)
        if is_far.any() and allowance is not None:
            return is_far & ~allowance.covers(np.where(is_far, LOG_ERROR, -np.inf))
        return is_far

    def _is_rough(self, below: Array, above: Array, log_error: Array) -> Mask:
        return np.asarray(np.minimum(below, above) < LOG_FAR)

    def _tails_at(self, u: Array) -> tuple[Array, Array]:
        below, above, _ = self._tabulated_tails(u)
        (low, high), x = self.support(), self.link.position(u)
        if np.any(is_far := self._is_far(np.minimum(below, above)) & (x > low) & (x < high)):
            lower = below < above
            tail = self._afresh(np.where(lower, -np.inf, x), np.where(lower, x, np.inf), is_far)
            below, above = (
                np.where(is_far & lower, tail, below),
                np.where(is_far & ~lower, tail, above),
            )
        return complementary(below, above)

    def _mended(self, mass: Array, low: Numbers, high: Numbers, log_tail: Array) -> Array:
        """A short stretch of a far tail is an integral of its own."""
        is_far = self._is_far(log_tail) & (mass < log_tail - 1) & np.less(low, high)
        is_far &= np.greater(low, self.limits[0]) & np.less(high, self.limits[1])
        found = super()._mended(mass, low, high, np.where(log_tail < LOG_FAR, -np.inf, log_tail))
        return np.where(is_far, self._afresh(low, high, is_far), found) if is_far.any() else found

    def log_masses(self, edges: Array, wanted: Mask) -> Array:
        found, x = super().log_masses(edges, wanted), self.link.position(edges)
        is_far = self._is_far(found) & wanted & (edges[:-1] > edges[0]) & (edges[1:] < edges[-1])
        return (
            np.where(is_far, self._afresh(x[:-1], x[1:], is_far), found) if is_far.any() else found
        )

    def quantile(self, p: Numbers, upper: bool = False) -> Array:
        """A formula's support is only a bound, so the general route finds its two extremes."""
        found, is_end = super().quantile(p, upper), np.equal(p, 0) | np.equal(p, 1)
        if not np.any(is_end):
            return found
        return np.where(is_end, self.general.quantile(np.where(is_end, p, np.nan), upper), found)

    @cached_property
    def _doubts(self) -> tuple[Array, Array, Array]:
        """Nodes in and beyond the table, by cell; their log masses, and the log errors of those.

        Beyond the table, the prior is known. The rest of the density is bounded by going on at its
        last slope, as a power of the parameter or, if it is concave, as an exponential. A formula
        has no prior, and its density goes on as a power of its coordinate.
        """
        table, margin, shape = self.table, self.source.margin, self.shape
        link, (name, *_) = margin.axis.link, margin.coordinates.axes
        prior, cell = margin.coordinates.priors[name], np.arange(prod(shape))
        is_linear = flat(link.curved | self.source.is_concave, shape) * self._is_parameter == 1
        low, high = margin.peaks.low[0], margin.peaks.high[0]
        u, masses, errors = table.by_cell()
        rows = [[u, masses, masses + np.log(errors)]]
        for side, last_two in ((-1, [1, 0]), (1, [-2, -1])):
            panel = table.ends[last_two[1]]
            known, logs = table.t[last_two][:, panel], table.logs[last_two][:, panel]
            t = np.vstack([known, known[1] + side * BEYOND[:, None]])
            u = np.clip(table.centre + table.scale * np.sinh(t), low + TINY, high - TINY)
            t = np.arcsinh((u - table.centre) / table.scale)
            log_prior = 0 * u
            if self._is_parameter:
                log_prior = on_batch(partial(prior.link_logpdf, link), shape, cell, u)
            rest, way = logs - log_prior[:2], side * np.where(is_linear, u, t)
            slope = np.fmin((rest[1] - rest[0]) / (way[1] - way[0]), 0)
            bound = log_prior + rest[1] + slope * (way - way[1])
            steps = abs(np.diff(u[1:], axis=0))
            steps = np.where(steps > 1e-9 * table.scale, steps, 0.0)
            rows.append([u[2:], np.full(steps.shape, -np.inf), bound[2:] + np.log(steps)])
        u, masses, errors = (np.vstack(x).reshape(-1, *shape) for x in zip(*rows, strict=True))
        return u, masses, errors

    def _covers(self, log_size: OnLink) -> bool:
        """Whether the mean of a function of this log size owes little to the table's errors."""
        link = self.source.margin.axis.link
        shape = self._shape_with(log_size, NO_CUTS)
        u, masses, errors = (leading(x, shape) for x in self._doubts)
        sizes = np.minimum(log_size(link, u), 1e300)
        whole, error = (np.logaddexp.reduce(np.fmax(x + sizes, -np.inf)) for x in (masses, errors))
        is_rough = error > whole + np.log(2 * TOLERANCE)
        if (allowance := Allowance.current()) is not None:
            is_rough &= ~allowance.covers(np.where(is_rough, error, -np.inf))
        return not np.any(is_rough)

    def _for(self, log_size: OnLink) -> Density:
        """A distribution that is accurate enough for the mean of a function of this log size."""
        if self._covers(log_size):
            return self._plain
        if self._shape_with(log_size, NO_CUTS) == self.shape:
            link = self.source.margin.axis.link

            def log_weight(u: Array, cell: Index) -> Array:
                return floats(on_batch(lambda u: log_size(link, u), self.shape, cell, u))

            wider = self.source.distribution(log_weight)
            if wider and wider._covers(log_size):
                return wider._plain
        return self.in_full

    def signed_expect(
        self,
        f: SignedOnLink,
        cuts: Array | None = None,
        slack: float = 1.0,
        log_negligible: Numbers = -np.inf,
    ) -> SignedLog:
        found = self._for(lambda link, u: f(link, u)[0])
        own = None if cuts is None else self.link.convert(cuts, found.link)
        log_size, sign = found.signed_expect(f, own, slack, log_negligible)
        if cuts is None or not len(cuts):
            return log_size, sign
        # The table may stop short of a pole, but the density does not.
        shape = np.broadcast_shapes(np.shape(log_size), cuts.shape[1:])
        places = (*limits_on(self.link, *self.limits), on_link(self.link, *self.bulk()[0])[1])
        poles = has_pole(
            lambda u, cell: signed_on_batch(partial(f, self.link), shape, cell, u),
            flat_rows(np.where((cuts > places[0]) & (cuts < places[1]), cuts, np.nan), shape),
            *(flat(x, shape) for x in places),
        )
        return np.where(poles.reshape(shape), np.nan, log_size), sign

    def expect(self, g: Function) -> Array:
        if not self._is_parameter:  # it knows of any pole
            return self.general.expect(g)
        return self._for(lambda link, u: link.along(g, u)[1]).expect(g)

    def log_expect(self, log_g: OnLink, cuts: Array = NO_CUTS, slack: float = 1.0) -> Array:
        found = self._for(log_g)
        return found.log_expect(log_g, self.link.convert(cuts, found.link), slack)

    def log_chance(self, log_p: OnLink, cuts: Array = NO_CUTS, slack: float = 1.0) -> Array:
        found = self._plain.log_chance(log_p, cuts, slack)
        return self.log_expect(log_p, cuts, slack) if self._is_far(found).any() else found

    def mean(self) -> Array:
        return self._mean

    @cached_property
    def _mean(self) -> Array:
        return super().mean() if self._is_parameter else self.general.mean()

    def var(self) -> Array:
        return super().var() if self._is_parameter else self.general.var()
