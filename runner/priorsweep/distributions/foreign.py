"""scipy.stats distributions, old or new, and any others with their methods, as our own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from priorsweep.arrays import Array, Numbers, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Bulk, Distribution
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.density import ClosedForm
from priorsweep.numerics.logs import complementary


class Frozen(Protocol):
    """With `logpdf` for a continuous distribution, or `logpmf` for one of counts."""

    def support(self) -> Any: ...
    def logcdf(self, x: Any) -> Any: ...
    def logsf(self, x: Any) -> Any: ...
    def ppf(self, q: Any) -> Any: ...
    def mean(self) -> Any: ...
    def var(self) -> Any: ...


class Newer(Protocol):
    """As `scipy.stats.Normal`, and what `make_distribution`, `truncate` and `Mixture` give."""

    def support(self) -> Any: ...
    def logccdf(self, x: Any, /) -> Any: ...
    def icdf(self, p: Any, /) -> Any: ...


DistributionLike: TypeAlias = Distribution | Frozen | Newer


def adopt(distribution: DistributionLike) -> Distribution:
    if isinstance(distribution, Distribution):
        return distribution
    if hasattr(distribution, "icdf"):
        # Each has both logpdf and logpmf, and scipy does not export the classes that differ.
        is_discrete = any(c.__name__ == "DiscreteDistribution" for c in type(distribution).__mro__)
        return NewerCounts(distribution) if is_discrete else NewerDensity(distribution)
    is_continuous = hasattr(getattr(distribution, "dist", distribution), "logpdf")
    return ForeignDensity(distribution) if is_continuous else ForeignCounts(distribution)


def native(distribution: Distribution) -> Any:
    """A distribution as the plugin that made it knows it."""
    return distribution.frozen if isinstance(distribution, _Foreign) else distribution


@dataclass(frozen=True, eq=False)
class _Foreign:
    frozen: Any

    def support(self) -> tuple[Numbers, Numbers]:
        low, high = self.frozen.support()
        return floats(low), floats(high)

    @cached_property
    def _quartiles(self) -> list[Array]:
        return [self._own_quantile(q) for q in (0.25, 0.5, 0.75)]

    def _own_quantile(self, p: float) -> Array:
        return floats(self.frozen.ppf(p))

    def _own_tails(self, x: Numbers) -> tuple[Array, Array]:
        return floats(self.frozen.logcdf(x)), floats(self.frozen.logsf(x))

    def mean(self) -> Array:
        return _finite(self.frozen.mean())

    def var(self) -> Array:
        return _finite(self.frozen.var())


class ForeignDensity(_Foreign, ClosedForm):
    def bulk(self) -> Bulk:
        lower, median, upper = self._quartiles
        return [(median, np.maximum(0.7 * (upper - lower), 1e-150))]

    def logpdf(self, x: Numbers) -> Array:
        return floats(self.frozen.logpdf(x))

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        below, above = self._own_tails(x)
        low, high = self.support()
        # Far tails are often 1 - cdf, or underflow: there the density is integrated instead.
        tail = np.minimum(below, above)
        ulps = np.exp(tail) * 2.0**53
        rounded = (tail < -12) & (abs(ulps - np.round(ulps)) <= 1e-13 * ulps) | (tail < -700)
        if np.any(far := rounded & (x > low) & (x < high)):
            lower = below < above
            found = self._tail_integral(np.where(far, self.link.coordinate(x), np.nan), lower)
            exact = found.log.reshape(far.shape)
            better = far & np.isfinite(exact) & (found.error < self.promise).reshape(far.shape)
            below, above = (
                np.where(better & lower, exact, below),
                np.where(better & ~lower, exact, above),
            )
        return complementary(below, above)


class ForeignCounts(_Foreign, Counts):
    def bulk(self) -> Bulk:
        lower, median, upper = self._quartiles
        return [(median, 1 + 0.7 * (upper - lower))]

    def logpmf(self, k: Array) -> Array:
        return floats(self.frozen.logpmf(k))

    def count_tails(self, k: Array) -> tuple[Array, Array]:
        return complementary(*self._own_tails(k))


class _Newer(_Foreign):
    def _own_quantile(self, p: float) -> Array:
        return floats(self.frozen.icdf(p))

    def _own_tails(self, x: Numbers) -> tuple[Array, Array]:
        return floats(self.frozen.logcdf(x)), floats(self.frozen.logccdf(x))

    def _moment(self, name: str, derived: Callable[[Any], Array]) -> Array:
        """Without a formula scipy would integrate, and say nothing if that failed."""
        try:
            return _finite(getattr(self.frozen, name)(method="formula"))
        except NotImplementedError:
            return derived(self)

    def mean(self) -> Array:
        return self._moment("mean", Distribution.mean)

    def var(self) -> Array:
        return self._moment("variance", Distribution.var)


class NewerDensity(_Newer, ForeignDensity):
    def bulk(self) -> Bulk:
        parts = getattr(self.frozen, "components", ())
        return [peak for part in parts for peak in adopt(part).bulk()] or super().bulk()


class NewerCounts(_Newer, ForeignCounts):
    pass


def components(distribution: Distribution) -> list[tuple[Array, Distribution]]:
    """Those of a scipy `Mixture`, with their log weights. Any other has none."""
    made = native(distribution)
    if not isinstance(distribution, NewerDensity) or not hasattr(made, "components"):
        return []
    return list(zip(np.log(made.weights), map(adopt, made.components), strict=True))


def _finite(moment: Any) -> Array:
    return np.where(np.isfinite(moment), moment, np.nan)
