"""Means for a group without data.

The table of its density ends where the lattice does. A heavy tail can have much of a mean beyond
there, or make it endless. So moments come from the lattice itself, and other such means from a
deeper one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, leading
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.density import Density, SignedOnLink
from priorsweep.distributions.numerical import Numerical
from priorsweep.model.groups import bulk_on
from priorsweep.model.joint import Values
from priorsweep.model.lattice import QUADRATURE, Lattice
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog

WIDTHS = np.arange(-8.0, 9.0, 2.0)  # from a prior's centre: where a function's size is judged
LOG_LARGEST = float(np.log(np.finfo(float).max))


@dataclass(frozen=True, eq=False)
class NewGroup:
    lattice: Lattice
    prior: Callable[[Values], tuple[Array, Distribution]]
    """One component at some hyperparameters, with its log weight."""

    def _mean_of(self, f: Callable[[Distribution], Array]) -> Array:
        def at(lattice: Lattice) -> SignedLog:
            log_weight, prior = self.prior(lattice.nodes)
            value = f(prior) + np.zeros_like(lattice.log_weights)
            return log_weight + np.log(abs(value)), np.sign(value)

        log_size, sign = self.lattice.mean(at)[1]
        return floats(sign * np.exp(log_size))

    @cached_property
    def _weight(self) -> Array:
        return self._mean_of(lambda _: floats(1.0))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance."""

        def width_of(prior: Distribution) -> Array:
            sd = np.sqrt(prior.var())
            return np.where(np.isnan(sd), prior.bulk()[0][1], sd)

        # Without a variance, the two tails may be too heavy for a mean although they balance.
        if np.isnan(self._mean_of(width_of)):
            return floats(np.nan), floats(np.nan)
        mean = self._mean_of(lambda prior: prior.mean()) / self._weight
        variance = self._mean_of(lambda prior: prior.var() + (prior.mean() - mean) ** 2)
        return mean, variance / self._weight

    def log_at_ends(self, f: SignedOnLink, link: Link, shape: Shape) -> Array:
        """Roughly, the greatest share in the mean of |f| that an end of the lattice has."""
        ends, nodes = self.lattice.ends, self.lattice.nodes
        log_weight, prior = self.prior({name: leading(x[ends], shape) for name, x in nodes.items()})
        if not ends.any() or not isinstance(prior, Density):
            return floats(-np.inf)
        centre, width = bulk_on(link, prior)
        z = leading(WIDTHS, (1, *shape))
        logs = f(link, centre + z * width)[0] - z * z / 2 + log_weight
        logs = logs + leading(self.lattice.log_weights[ends], shape)
        return floats(np.fmax.reduce(logs, axis=(0, 1)))


@dataclass(frozen=True, eq=False)
class Averaged(Numerical):
    """A group's parameter, with the hyperparameters integrated out."""

    new: NewGroup = field(kw_only=True)
    is_new: Mask = field(kw_only=True)
    """The cells whose group has no data."""
    deeper: Callable[[], Density] | None = field(kw_only=True)
    """The same from a deeper lattice, tabulated much further into its tails."""

    @property
    def _has_tails(self) -> bool:
        return bool(np.any(self.is_new) and not np.isfinite(floats(self.limits)).all())

    def _moment(self, index: int, own: Callable[[], Array]) -> Array:
        if not self._has_tails:
            return own()
        others = np.nan if np.all(self.is_new) else own()
        return np.where(self.is_new, self.new.moments[index], others)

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
        log_size, sign = super().signed_expect(f, cuts, slack, log_negligible)
        if self.deeper is None or not np.any(self.is_new):
            return log_size, sign
        shape, least = log_size.shape, np.maximum(log_size + np.log(QUADRATURE), log_negligible)
        is_far = (self.new.log_at_ends(f, self.link, shape) > least) | (log_size > LOG_LARGEST)
        if not np.any(is_far := is_far & self.is_new):
            return log_size, sign
        deeper = self.deeper()
        rows = None if cuts is None else self.link.convert(cuts, deeper.link)
        far_size, far_sign = deeper.signed_expect(f, rows, slack, log_negligible)
        return np.where(is_far, far_size, log_size), np.where(is_far, far_sign, sign)
