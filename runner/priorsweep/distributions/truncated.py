"""A distribution cut to a region and renormalised."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Bulk, Distribution
from priorsweep.distributions.density import ClosedForm, Density
from priorsweep.distributions.region import Region
from priorsweep.numerics.allowance import before_dividing, no_allowance
from priorsweep.numerics.extended import Extended
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog, complementary

FAR = -300.0  # a log mass below this has cost digits


@dataclass(frozen=True, eq=False)
class Truncated(Density):
    base: Density
    low: Array
    high: Array

    @property
    def tolerance(self) -> float:  # type: ignore[override]
        return self.base.tolerance

    @property
    def promise(self) -> float:  # type: ignore[override]
        return self.base.promise

    @property
    def cuts(self) -> Sequence[Array]:  # type: ignore[override]
        return self.base.cuts

    @cached_property
    def _log_mass(self) -> Array:
        with no_allowance():
            return self.base.log_between(self.low, self.high)

    @property
    def proper(self) -> Mask:
        return np.asarray(self._log_mass < np.inf)

    @property
    def log_kept(self) -> Array:
        """The base's log mass here; 0 if that is infinite, for then it stays unnormalised."""
        return np.where(self.proper, self._log_mass, 0.0)

    def support(self) -> tuple[Array, Array]:
        low, high = self.base.support()
        return np.maximum(low, self.low), np.minimum(high, self.high)

    @cached_property
    def anchor(self) -> Array:
        """The point of the piece that is nearest to the base's bulk."""
        return floats(np.clip(self.base.bulk()[0][0], *self.support()))

    @cached_property
    def is_far(self) -> Mask:
        return np.asarray((self._log_mass < FAR) & np.isfinite(self.base.logpdf(self.anchor)))

    def ends(self) -> tuple[Numbers, Numbers]:
        """A far tail is piled against the cut, and is measured from there."""
        if not np.all(self.base.proper) or not self.is_far.any():
            return self.base.ends()
        (low, high), (first, last) = self.support(), self.base.ends()
        return (
            np.where(self.is_far & (self.anchor == low), low, first),
            np.where(self.is_far & (self.anchor == high), high, last),
        )

    def bulk(self) -> Bulk:
        low, high = self.support()
        bulk = []
        for centre, width in self.base.bulk():
            place = np.clip(centre, low, high)
            bulk.append((place, np.minimum(width / (1 + abs(place - centre) / width), high - low)))
        return bulk

    def _relative(self, link: Link, u: Array) -> Array:
        return link.log_along(lambda x: self.base.log_ratio(x, self.anchor), u) + link.log_jacobian(
            u
        )

    @cached_property
    def _log_mills(self) -> Array:
        """log(mass / density at the anchor), which stays small however far out the region is."""
        low, high = self.support()
        known = self.base.log_mills(self.anchor, np.where(self.anchor == low, high, low))
        if known is not None and not np.any(np.isnan(known) & self.is_far):
            return known
        integral = self._integrate(lambda u: self._relative(self.link, u), self.shape)
        return self._vouch(
            integral.without(~np.broadcast_to(self.is_far, self.shape).ravel()), self.shape
        )

    def extended_logpdf(self, x: Numbers) -> Array:
        """The formula of the log density, inside the region or not."""
        plain = self.base.logpdf(x) - self.log_kept
        if not self.is_far.any():
            return plain
        return np.where(self.is_far, self.base.log_ratio(x, self.anchor) - self._log_mills, plain)

    def logpdf(self, x: Numbers) -> Array:
        return np.where((x < self.low) | (x > self.high), -np.inf, self.extended_logpdf(x))

    def link_logpdf(self, link: Link, u: Array) -> Array:
        plain = self.base.link_logpdf(link, u) - self.log_kept
        if not self.is_far.any():
            return plain
        return np.where(self.is_far, self._relative(link, u) - self._log_mills, plain)

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        low, high = np.maximum(low, self.low), np.minimum(high, self.high)
        if self.is_far.any():
            return np.where(high > low, super().log_between(low, high), -np.inf)
        with before_dividing(self.log_kept):
            return np.where(high > low, self.base.log_between(low, high) - self.log_kept, -np.inf)

    @cached_property
    def _mean_offset(self) -> Array:
        """From the anchor, for a far piece may be narrower than the doubles there."""
        return self.expect(lambda x: x - self.anchor)

    @cached_property
    def _known_moments(self) -> tuple[Array, Array] | None:
        return self.base.moments_between(self.low, self.high)

    def mean(self) -> Array:
        if self._known_moments:
            return self._known_moments[0]
        return self.anchor + self._mean_offset if self.is_far.any() else super().mean()

    def var(self) -> Array:
        if self._known_moments:
            return self._known_moments[1]
        if not self.is_far.any():
            return super().var()

        def log_square(link: Link, u: Array) -> SignedLog:
            offset = (link.value(u) - Extended(self.anchor)).rounded
            return 2 * np.log(abs(offset - self._mean_offset)), 1.0

        return np.exp(self.signed_expect(log_square)[0])

    @cached_property
    def _uses_base(self) -> bool:
        """Whether the base's own formulas serve. If not, the piece is integrated afresh."""
        return isinstance(self.base, ClosedForm) and bool(
            np.all(self.base.proper) and np.all(self._log_mass > -30)
        )

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        if not self._uses_base:
            return super().log_tails(x)
        below, above = self.log_between(-np.inf, x), self.log_between(x, np.inf)
        return complementary(below + 0 * np.sign(x), above + 0 * np.sign(x))

    def link_tails(self, link: Link, u: Array) -> tuple[Array, Array]:
        return (
            link.chances_along(self.log_tails, u)
            if self._uses_base
            else super().link_tails(link, u)
        )

    def quantile(self, p: Numbers, upper: bool = False) -> Array:
        if not self._uses_base:
            return super().quantile(p, upper)
        shares = (1 - p, p) if upper else (p, 1 - p)
        outside = self.base.log_tails(self.low)[0], self.base.log_tails(self.high)[1]
        below, above = (
            np.exp(log) + share * np.exp(self.log_kept)
            for log, share in zip(outside, shares, strict=True)
        )
        lower = below < above
        x = np.where(
            lower,
            self.base.quantile(np.where(lower, below, 0.5)) if lower.any() else np.nan,
            np.nan if lower.all() else self.base.quantile(np.where(lower, 0.5, above), upper=True),
        )
        # Very near a cut, the piece's share is lost in the rounding of the mass outside.
        lost = np.minimum(*shares) * np.exp(self.log_kept) < 1e-4 * np.minimum(below, above)
        return np.where(lost, super().quantile(p, upper), x) if lost.any() else x


def pieces(density: Density, region: Region) -> list[tuple[Array, Distribution]]:
    """The density on each stretch of a region, with the log mass that it had there."""
    if region.misses_only_points():
        return [(floats(0.0), density)]
    found = [_piece(density, *stretch) for stretch in region.included_stretches()]
    return found or [(floats(-np.inf), density)]


def _piece(base: Density, low: Array, high: Array, inside: Mask) -> tuple[Array, Distribution]:
    first, last = base.support()
    inside = inside & (np.minimum(high, last) > np.maximum(low, first))
    # Where the piece is empty it keeps the whole range, with no weight, so that nothing is NaN.
    low, high = np.where(inside, low, -np.inf), np.where(inside, high, np.inf)
    if np.all((low <= first) & (high >= last)):
        return np.where(inside, 0.0, -np.inf), base
    if isinstance(base, Truncated):
        piece = Truncated(base.base, np.maximum(low, base.low), np.minimum(high, base.high))
        return np.where(inside, piece.log_kept - base.log_kept, -np.inf), piece
    piece = Truncated(base, low, high)
    return np.where(inside, piece.log_kept, -np.inf), piece
