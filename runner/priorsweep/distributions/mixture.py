"""Weighted components: mixture priors, spikes, unions of regions and model averages."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, leading, shape_of, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import (
    SAME,
    Bulk,
    Chances,
    Distribution,
    Interval,
    OnLink,
    on_link,
)
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.density import Continuous, Density
from priorsweep.distributions.levels import joined
from priorsweep.distributions.named import Beta, Gamma, Normal
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog, complementary, log_sum, signed_sum
from priorsweep.numerics.roots import Function, solve_increasing

Component = tuple[Array, Distribution]
"""A log weight and its component. Where the weight is 0 the component may be nonsense."""
FEWEST_IN_A_BATCH = 4


def mix(parts: Iterable[Component]) -> Distribution:
    """The simplest distribution that is this mixture."""
    flat: list[Component] = []
    for log_weight, part in parts:
        flat += [(_weighted(log_weight, share), component) for share, component in components(part)]
    flat = [part for part in flat if not np.all(part[0] == -np.inf)] or flat[:1]
    if len(flat) == 1 and np.all(flat[0][0] == 0):
        return flat[0][1]
    if all(isinstance(part, Atoms) for _, part in flat):
        return _pooled(flat)
    return (
        MixedCounts(flat)
        if all(isinstance(part, Counts) for _, part in flat)
        else MixedDistribution(flat)
    )


def components(distribution: Distribution) -> Sequence[Component]:
    return (
        distribution.parts
        if isinstance(distribution, MixedDistribution)
        else [(floats(0.0), distribution)]
    )


def has_atoms(distribution: Distribution) -> bool:
    return any(isinstance(part, Atoms) for _, part in components(distribution))


def weighted_mean(terms: Iterable[tuple[Array, Numbers]]) -> Array:
    return floats(sum(np.where(w == -np.inf, 0.0, np.exp(w) * value) for w, value in terms))


def mixed_variance(terms: Sequence[tuple[Array, Array, Array]]) -> Array:
    """From each component's log weight, mean and variance."""
    overall = weighted_mean((w, mean) for w, mean, _ in terms)
    return weighted_mean((w, variance + (mean - overall) ** 2) for w, mean, variance in terms)


def weighted_log_sum(terms: Iterable[tuple[Array, Numbers]]) -> Array:
    return floats(reduce(np.logaddexp, (_weighted(*term) for term in terms), floats(-np.inf)))


def weighted_signed_sum(terms: Iterable[tuple[Array, SignedLog]]) -> SignedLog:
    logs, signs = zip(*((_weighted(w, log), sign) for w, (log, sign) in terms), strict=True)
    if len(logs) == 1:
        return logs[0], signs[0]
    shape = shape_of(*logs, *signs)
    return signed_sum(stacked(logs, shape), stacked(signs, shape))


def mixed_chances(terms: Iterable[tuple[Array, tuple[Array, Array]]]) -> Chances:
    each = list(terms)
    return Chances(
        *complementary(*(weighted_log_sum((w, pair[side]) for w, pair in each) for side in (0, 1)))
    )


def _weighted(log_weight: Array, log_value: Numbers) -> Array:
    return np.where(log_weight == -np.inf, -np.inf, log_weight + log_value)


def _pooled(parts: Sequence[Component]) -> Atoms:
    tables = [(w, part) for w, part in parts if isinstance(part, Atoms)]
    shape = np.broadcast_shapes(
        *(np.shape(w) for w, _ in tables), *(part.shape for _, part in tables)
    )
    values, logs = [], []
    for log_weight, part in tables:
        size = (len(part.values), *shape)
        values.append(np.broadcast_to(leading(part.values, shape), size))
        logs.append(np.broadcast_to(_weighted(log_weight, leading(part.log_weights, shape)), size))
    return Atoms(np.concatenate(values), np.concatenate(logs))


@dataclass(frozen=True, eq=False)
class MixedDistribution(Continuous):
    parts: Sequence[Component]

    def _log_sum(self, f: Callable[[Distribution], Array]) -> Array:
        return weighted_log_sum((log_weight, f(part)) for log_weight, part in self.parts)

    def _span(self, ends: Callable[[Distribution], tuple[Numbers, Numbers]]) -> tuple[Array, Array]:
        pairs = [
            np.where(w == -np.inf, np.nan, stacked(ends(part), np.shape(w)))
            for w, part in self.parts
        ]
        return reduce(np.fmin, (p[0] for p in pairs)), reduce(np.fmax, (p[1] for p in pairs))

    @property
    def cuts(self) -> Sequence[Array]:  # type: ignore[override]
        return [cut for _, part in self.parts for cut in part.cuts]

    @property
    def noise(self) -> float:  # type: ignore[override]
        return max(part.noise for _, part in self.parts)

    @property
    def score_tolerance(self) -> float:  # type: ignore[override]
        """Closed forms are solved to the last digit, for the CDF may be level between them."""
        loosest = max(part.score_tolerance for _, part in self.parts)
        return loosest if loosest > Density.score_tolerance else 0.0

    @property
    def proper(self) -> Mask:
        return np.asarray(
            reduce(np.logical_and, ((w == -np.inf) | part.proper for w, part in self.parts))
        )

    @cached_property
    def shape(self) -> Shape:
        return np.broadcast_shapes(
            *(np.shape(w) for w, _ in self.parts), *(p.shape for _, p in self.parts)
        )

    def support(self) -> tuple[Array, Array]:
        return self._span(lambda part: part.support())

    def ends(self) -> tuple[Array, Array]:
        return self._span(lambda part: part.ends())

    def bulk(self) -> Bulk:
        ordered = sorted(self.parts, key=lambda part: isinstance(part[1], Atoms))
        bulk = [
            np.where(w == -np.inf, np.nan, stacked(peak, np.shape(w)))
            for w, part in ordered
            for peak in part.bulk()
        ]
        # A component without weight borrows the first peak that has some.
        spare = [
            reduce(lambda a, b: np.where(np.isnan(a), b, a), (peak[i] for peak in bulk))
            for i in (0, 1)
        ]
        return [
            (np.where(np.isnan(c), spare[0], c), np.where(np.isnan(c), spare[1], w))
            for c, w in bulk
        ]

    def logpdf(self, x: Numbers) -> Array:
        """The density of all but the point masses. Where two regions meet, the higher side's."""
        return self._log_density(x, lambda part: part.logpdf(x))

    def drawn_density(self, x: Array) -> Array:
        return np.exp(self._log_density(x, lambda part: np.log(part.drawn_density(x))))

    def _log_density(self, x: Numbers, log_of: Callable[[Distribution], Array]) -> Array:
        terms = [
            (w, log_of(part), part.support())
            for w, part in self.parts
            if not isinstance(part, Atoms)
        ]
        sides = [
            weighted_log_sum(
                (w, np.where(x == support[side], -np.inf, log)) for w, log, support in terms
            )
            for side in (
                (0, 1) if any(np.any(x == end) for *_, ends in terms for end in ends) else (0,)
            )
        ]
        return floats(reduce(np.maximum, sides))

    def log_atom(self, x: Numbers) -> Array:
        return self._log_sum(lambda part: part.log_atom(x))

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        return self._log_sum(lambda part: part.log_between(low, high))

    def _tails(self, f: Callable[[Distribution], tuple[Array, Array]], *at: Numbers) -> Chances:
        """The weighted tails. Many components of one named family are worked out as one batch."""
        family = type(self.parts[0][1])
        alike: list[Any] = [x for x in self.parts if type(x[1]) is family]
        shape = np.broadcast_shapes(self.shape, shape_of(*at))
        if family not in (Beta, Gamma, Normal) or len(alike) < FEWEST_IN_A_BATCH:
            return mixed_chances((w, f(part)) for w, part in self.parts)
        names = [field.name for field in fields(family)]
        numbers = (stacked([getattr(part, name) for _, part in alike]) for name in names)
        weights = leading(stacked([w for w, _ in alike]), shape)
        tails = f(family(*(leading(x, shape) for x in numbers)))
        below, above = (np.logaddexp.reduce(_weighted(weights, tail), axis=0) for tail in tails)
        others = [(w, f(part)) for w, part in self.parts if type(part) is not family]
        return mixed_chances([(floats(0.0), (below, above)), *others])

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self._tails(lambda part: part.log_tails(x), x)

    def link_tails(self, link: Link, u: Array) -> tuple[Array, Array]:
        return self._tails(
            lambda part: part.link_tails(link, u), u, link.low, link.high, link.origin
        )

    def expect(self, g: Function) -> Array:
        return weighted_mean((w, part.expect(g)) for w, part in self.parts)

    def log_expect(self, log_g: OnLink) -> Array:
        return self._log_sum(lambda part: part.log_expect(log_g))

    def log_chance(self, log_p: OnLink) -> Array:
        return self._log_sum(lambda part: part.log_chance(log_p))

    def mean(self) -> Array:
        return weighted_mean((w, part.mean()) for w, part in self.parts)

    def var(self) -> Array:
        return mixed_variance([(w, part.mean(), part.var()) for w, part in self.parts])

    def spikes(self) -> Atoms | None:
        """The point masses, with their weights in the whole."""
        found = [part for part in self.parts if isinstance(part[1], Atoms)]
        return _pooled(found) if found else None

    def slab(self) -> tuple[Array, Distribution]:
        """The log weight of all but the point masses, and that part renormalised."""
        rest = [part for part in self.parts if not isinstance(part[1], Atoms)]
        total = log_sum(stacked([w for w, _ in rest]))
        share = [np.where(total == -np.inf, -np.log(len(rest)), w - total) for w, _ in rest]
        return total, mix(zip(share, (part for _, part in rest), strict=True))

    def quantile(self, p: Numbers, upper: bool = False) -> Array:
        if (spikes := self.spikes()) is None:
            return super().quantile(p, upper)
        values, log_weights = spikes.rows(np.zeros(self.shape) + p)
        below, above = (np.exp(tail) for tail in self.log_tails(values))
        mass = np.exp(self.log_atom(values))
        start = above if upper else below - mass
        on_spike = (
            (log_weights > -np.inf) & (start <= p * (1 + SAME)) & (start + mass >= p * (1 - SAME))
        )
        spike = np.fmin.reduce(np.where(on_spike, values, np.nan), axis=0)
        elsewhere = super().quantile(np.where(np.isnan(spike), p, np.nan), upper)
        return np.where(np.isnan(spike), elsewhere, spike)

    def link_quantile(self, p: Numbers, upper: bool = False) -> Array:
        """Where whole components add up to p, far tails decide that the CDF would round away."""
        u = super().link_quantile(p, upper)
        passed = [np.greater(*part.link_tails(self.link, u)) for _, part in self.parts]
        share = weighted_mean(
            (w, 1.0 * (is_passed != upper))
            for (w, _), is_passed in zip(self.parts, passed, strict=True)
        )
        if not np.any(between := abs(share - p) < 1e-15):
            return u

        def balance(u: Array) -> Array:
            tails = [
                (w, is_passed, *part.link_tails(self.link, u))
                for (w, part), is_passed in zip(self.parts, passed, strict=True)
            ]
            gained = weighted_log_sum(
                (w, np.where(is_passed, -np.inf, below)) for w, is_passed, below, _ in tails
            )
            lacking = weighted_log_sum(
                (w, np.where(is_passed, above, -np.inf)) for w, is_passed, _, above in tails
            )
            return np.where(
                between & (np.minimum(gained, lacking) > -np.inf), gained - lacking, np.nan
            )

        balanced = solve_increasing(balance, u, on_link(self.link, *self.bulk()[0])[1])
        return np.where(abs(balance(balanced)) < 1e-6, balanced, u)

    def mode(self) -> Array:
        """A point mass outranks any density."""
        if (spikes := self.spikes()) is None:
            return super().mode()
        weight = log_sum(spikes.log_weights)
        heaviest = Atoms(spikes.values, spikes.log_weights - weight).mode()
        return (
            np.where(weight > -np.inf, heaviest, self.slab()[1].mode())
            if np.any(weight == -np.inf)
            else heaviest
        )

    def hpd(self, level: Numbers) -> Interval:
        if (spikes := self.spikes()) is None:
            return super().hpd(level)
        log_weight, slab = self.slab()
        left = 1 - (1 - level) / np.exp(log_weight)
        rest = slab.hpd(np.where(left > SAME, left, 0.5))
        gaps = [] if rest.gaps is None else list(rest.gaps)
        lows = stacked([rest.low, *(gap[1] for gap in gaps)], np.shape(left))
        highs = stacked([*(gap[0] for gap in gaps), rest.high], np.shape(left))
        highs = np.where(np.isnan(lows), np.nan, np.where(np.isnan(highs), rest.high, highs))
        points = spikes.heaviest(level)
        shape = shape_of(lows[0], points[0])
        ends = [
            stacked([*np.where(left > SAME, end, np.nan), *points], shape) for end in (lows, highs)
        ]
        return joined(ends[0], ends[1])


class MixedCounts(MixedDistribution, Counts):
    def logpmf(self, k: Array) -> Array:
        return self.log_atom(k)

    def sketch(self, x: Numbers) -> Counts:
        parts = [(w, p.sketch(x) if isinstance(p, Counts) else p) for w, p in self.parts]
        is_same = all(new is old for (_, new), (_, old) in zip(parts, self.parts, strict=True))
        return self if is_same else replace(self, parts=parts)

    def count_tails(self, k: Array) -> tuple[Array, Array]:
        return self.log_tails(k)

    logpdf, quantile, mode, hpd = Counts.logpdf, Counts.quantile, Counts.mode, Counts.hpd
    log_rarer, discrete = Counts.log_rarer, True
