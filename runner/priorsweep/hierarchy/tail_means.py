"""Means that depend on the far tails of a group's parameter.

The table of the parameter's density ends where the lattice does. With a heavy tail, or a formula
that grows fast, much of a mean can lie beyond that end, or the mean can be infinite. So the tails'
part is integrated at each node, on a lattice that grows until it suffices. The bulk's part still
comes from the table, where quadrature can be split at a kink in the formula.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
from scipy import special

from priorsweep.arrays import Array, Index, Mask, Numbers, Shape, floats, leading
from priorsweep.distributions.base import Distribution, OnLink, on_link
from priorsweep.distributions.density import NO_CUTS, Density, SignedOnLink, with_limits
from priorsweep.distributions.numerical import Numerical
from priorsweep.errors import Inexact
from priorsweep.hierarchy.lattice import QUADRATURE, VOID, Lattice
from priorsweep.hierarchy.new_group import NewGroup
from priorsweep.hierarchy.population import bulk_on
from priorsweep.model.joint import Values
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog, log_difference, signed_sum

WIDTHS = np.arange(-8.0, 9.0, 2.0)  # from a prior's centre: where a function's size is judged
LOG_LARGEST = float(np.log(np.finfo(float).max))
BULK = 6.0
"""The tails begin this many widths from the centre. The change is gradual, by a normal CDF."""
NARROW = 1e-5  # a prior with so small a share of the whole width is a point, to ten digits
INTEGRALS_AT_ONCE = 1024
SLACK = 100.0
"""The factor by which a node's integral may relax its tolerance, to match the lattice's."""


@dataclass(frozen=True, eq=False)
class NodeByNode:
    """One component of a group's parameter, given the hyperparameters at a lattice's nodes."""

    new: NewGroup
    given: Callable[[Values], Distribution]
    """The component's distribution, given the hyperparameters and any data of the group."""
    log_shares: Callable[[Lattice], Array]
    """The log of the component's probability given each node, divided by its overall probability.
    """
    log_likelihood: OnLink
    """The log-likelihood of the group's own data, less its maximum."""
    bound: Density | None
    """A density that has no lighter tails, as a hyperparameter's prior has beside its posterior."""

    def log_at_ends(self, lattice: Lattice, f: SignedOnLink, link: Link, shape: Shape) -> Array:
        """The log of the most that an end of the lattice adds to the mean of |f|, roughly."""
        if not lattice.ends.any():
            return floats(-np.inf)
        point = {name: leading(x[lattice.ends], shape) for name, x in lattice.nodes.items()}
        log_weight, prior = self.new.prior(point)
        (centre, width), z = bulk_on(link, prior), leading(WIDTHS, (1, *shape))
        u = centre + z * width
        logs = f(link, u)[0] - z * z / 2 + log_weight + self.log_likelihood(link, u)
        logs = logs + leading(lattice.log_weights[lattice.ends], shape)
        return floats(np.fmax.reduce(logs, axis=(0, 1)))

    def _integrable(
        self, lattice: Lattice, nodes: Index, shape: Shape
    ) -> tuple[Index, Density] | None:
        """The nodes at which the parameter can be integrated, and its distribution at those.

        At the others it has mass beyond the range that the link covers, as under a gamma shape of
        1e-12. They count as 0. If they matter, the lattice's error estimate sees the jump that this
        leaves, and the mean is refused.
        """
        if not len(nodes):
            return None
        given = self.given({name: leading(x[*nodes.T], shape) for name, x in lattice.nodes.items()})
        assert isinstance(given, Density)
        endless = np.broadcast_to(given.whole.endless.reshape(given.shape), (len(nodes), *shape))
        if np.any(is_lost := endless.reshape(len(nodes), -1).any(axis=1)):
            return self._integrable(lattice, nodes[~is_lost], shape)
        return nodes, given

    def mean(
        self, f: SignedOnLink, link: Link, cuts: Array | None, shape: Shape, scale: float
    ) -> SignedLog:
        """The mean of f. `cuts` and `scale`, the parameter's width, are under `link`."""

        def at(lattice: Lattice) -> SignedLog:
            found = np.zeros((2, *lattice.log_weights.shape, *shape))
            found[0] = -np.inf
            if np.all(overflows := self.log_at_ends(lattice, f, link, shape) > LOG_LARGEST):
                return found[0] + np.nan, found[1]

            def g(link: Link, u: Array) -> SignedLog:
                log_size, sign = f(link, u)
                return np.where(overflows, np.nan, log_size), sign

            is_heavy = lattice.log_weights > -VOID * lattice.depth
            centre, width = self.new.bulk_at(lattice, link)
            is_point = is_heavy & (width < NARROW * scale)
            found[0, is_point], found[1, is_point] = f(link, leading(centre[is_point], shape))
            nodes = np.argwhere(is_heavy & ~is_point)
            for some in np.array_split(nodes, len(nodes) * prod(shape) // INTEGRALS_AT_ONCE + 1):
                if integrable := self._integrable(lattice, some, shape):
                    some, given = integrable
                    own = (
                        None
                        if cuts is None
                        else link.convert(leading(cuts, (1, *shape)), given.link)
                    )
                    found[0, *some.T], found[1, *some.T] = given.signed_expect(g, own, SLACK)
            shares = self.log_shares(lattice)
            between = tuple(range(2, 2 + found[0].ndim - shares.ndim))
            return found[0] + np.expand_dims(shares, between), found[1]

        exists = self.bound is not None and np.isfinite(self.bound.signed_expect(f)[0])
        return self.new.lattice.mean(at, exists)[1]


@dataclass(frozen=True, eq=False)
class Averaged(Numerical):
    """A group's parameter, with the hyperparameters integrated out."""

    nodes: NodeByNode = field(kw_only=True)
    is_new: Mask = field(kw_only=True)
    """The cells whose group has no data."""
    scale: float = field(kw_only=True)
    """The width of the groups' population, in the link's coordinate."""
    far_tails: Callable[[], OnLink] | None = field(kw_only=True)
    """For a group without data, the log density with accurate far tails."""

    def logpdf(self, x: Numbers) -> Array:
        return with_limits(super().logpdf, x, self)

    def with_far_tails(self) -> Distribution:
        return replace(self, log_f=self.far_tails()) if self.far_tails else self

    @property
    def _has_tails(self) -> bool:
        """Whether some cell's group has no data, and the parameter's range is unbounded."""
        return bool(np.any(self.is_new) and not np.isfinite(floats(self.limits)).all())

    def _moment(self, index: int, own: Callable[[], Array]) -> Array:
        """The mean (`index` 0) or the variance (1): by `own`, or from the nodes for a new group."""
        if not self._has_tails:
            return own()
        others = np.nan if np.all(self.is_new) else own()
        return np.where(self.is_new, self.nodes.new.moments[index], others)

    def mean(self) -> Array:
        return self._moment(0, super().mean)

    def var(self) -> Array:
        return self._moment(1, super().var)

    def signed_expect(
        self,
        f: SignedOnLink,
        cuts: Array | None = None,
        slack: float = 1.0,
        log_negligible: Numbers = -np.inf,
    ) -> SignedLog:
        try:
            log_size, sign = super().signed_expect(f, cuts, slack, log_negligible)
        except Inexact:
            shape = self._shape_with(lambda *at: f(*at)[0], NO_CUTS if cuts is None else cuts)
            log_size = sign = np.full(shape, np.nan)
        shape, least = log_size.shape, np.maximum(log_size + np.log(QUADRATURE), log_negligible)
        at_ends = self.nodes.log_at_ends(self.nodes.new.lattice, f, self.link, shape)
        is_far = (at_ends > least) | ~(log_size < LOG_LARGEST)
        if not np.any(is_far):
            return log_size, sign
        near = super().signed_expect(self._part(f, True), cuts, slack, log_negligible)
        if not np.any(is_far & ~np.isnan(near[0])):  # it is undefined, or has a pole
            return np.where(is_far, np.nan, log_size), sign
        far = self.nodes.mean(self._part(f, False), self.link, cuts, shape, self.scale)
        both = signed_sum(*(floats(pair) for pair in zip(near, far, strict=True)))
        return np.where(is_far, both[0], log_size), np.where(is_far, both[1], sign)

    def _part(self, f: SignedOnLink, is_near: bool) -> SignedOnLink:
        """The part of f in the bulk, or in the tails. The two are smooth, and add up to f."""
        centre = on_link(self.link, *self.bulk()[0])[0]

        def part(link: Link, u: Array) -> SignedLog:
            (log_size, sign), z = f(link, u), (link.convert(u, self.link) - centre) / self.scale
            log_far = np.logaddexp(special.log_ndtr(z - BULK), special.log_ndtr(-z - BULK))
            log_near = log_difference(*(special.log_ndtr(x * BULK - abs(z)) for x in (1, -1)))
            return log_size + (log_near if is_near else log_far), sign

        return part
