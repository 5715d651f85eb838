"""The distribution of the highest or the lowest group, with the hyperparameters integrated out.

It is the average of the extreme's densities at a rule's nodes. But where the population is narrow
beside the spacing of a slice's nodes, that sum would have a spike at each. Along such a slice each
quantile of the extreme still moves smoothly. So there the hyperparameter is integrated out at each
of some fixed quantiles, by a change of variables, and the sum is over the quantiles.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from priorsweep.arrays import Array, Index, Mask, Numbers, floats, pick
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Bulk, Distribution
from priorsweep.distributions.density import ClosedForm, with_limits
from priorsweep.errors import Inexact, require
from priorsweep.hierarchy.lattice import INEXACT, PROMISE, QUADRATURE
from priorsweep.hierarchy.ranks.panels import GroupPanels, Layout, Refinement
from priorsweep.hierarchy.ranks.rules import Rule, converged
from priorsweep.numerics.bulk import FlatBulk
from priorsweep.numerics.link import Link
from priorsweep.numerics.trapezoid import STENCIL, stencil

LOG_LIGHTEST = float(np.log(1e-12))
SCORES = np.arange(-6.0, 6.1, 0.5)
"""The normal scores of the quantiles."""
COMB = 0.8
"""A slice is summed by quantiles if the extreme moves by more of its sds from node to node."""
SHIFTING = 10.0
"""It must also move by so many times the change in its sd, or some quantiles would stand still."""
COARSEST = 0.8  # the greatest step of a rule along whose slices one may interpolate
TOLERANCE = 2e-8
SMALL_CHANCE = 0.02
CHECKED = floats([0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999])
VALUES_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class AveragedExtreme(ClosedForm):
    """A density on one column of panels, in the coordinate of `scale`. Its mean needs no panels."""

    tabulate: Callable[[], GroupPanels]
    scale: Link
    known_mean: Callable[[], Array]
    heaviest: Callable[[], Distribution] | None
    """A distribution that has a variance only if this one has."""
    tolerance, promise, noise = QUADRATURE, PROMISE, PROMISE
    shape = ()

    @cached_property
    def panels(self) -> GroupPanels:
        return self.tabulate()

    def mean(self) -> Array:
        return self.known_mean()

    def var(self) -> Array:
        if self.heaviest and not np.isfinite(self.heaviest().var()):
            return floats(np.nan)
        return super().var()

    def support(self) -> tuple[Numbers, Numbers]:
        return self.scale.low, self.scale.high

    @cached_property
    def _quartiles(self) -> Array:
        return self.panels.quantiles(floats([0.25, 0.5, 0.75]), np.zeros(3, np.intp))[0]

    def bulk(self) -> Bulk:
        low, middle, high = self.scale.inside(self._quartiles)
        return [(floats(middle), floats((high - low) / 1.35))]

    def _place(self, u: Array) -> tuple[Array, Index]:
        """The coordinates, kept finite, and their column."""
        return np.clip(u, -self.scale.reach(), self.scale.reach()), np.zeros(np.shape(u), np.intp)

    def link_logpdf(self, link: Link, u: Array) -> Array:
        density = self.panels.density_at(*self._place(link.convert(u, self.scale)))
        return floats(np.log(density) + link.log_slope(u, self.scale))

    def logpdf(self, x: Numbers) -> Array:
        return with_limits(self._logpdf, x, self)

    def _logpdf(self, x: Numbers) -> Array:
        is_outside = np.less_equal(x, self.scale.low) | np.greater_equal(x, self.scale.high)
        return np.where(is_outside, -np.inf, self.link_logpdf(Link(), floats(x)))

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        below, above = self.panels.tails_at(*self._place(self.scale.coordinate(x)))
        return np.log(below), np.log(above)


def tabulated_extreme(
    rules: Iterable[Rule], at_nodes: Callable[[Rule, Mask], Iterator[GroupPanels]], link: Link
) -> GroupPanels:
    """The extreme's density, from its densities `at_nodes` of the first rule that suffices."""
    tables: list[GroupPanels] = []

    def cdf(rule: Rule) -> Array:
        tables.append(_tabulated(rule, at_nodes, link))
        first = np.zeros(len(CHECKED), np.intp)
        return floats(tables[-1].tails_at(tables[0].quantiles(CHECKED, first)[0], first))

    converged((r for r in rules if r.step < COARSEST), cdf, lambda _: floats(SMALL_CHANCE))
    require(abs(tables[-1].log_totals.item()) < 10 * PROMISE, INEXACT, Inexact)
    return tables[-1]


def _tabulated(
    rule: Rule, at_nodes: Callable[[Rule, Mask], Iterator[GroupPanels]], link: Link
) -> GroupPanels:
    """The averaged density by one rule."""
    is_heavy = wanted = rule.log_weights > LOG_LIGHTEST
    if can_interpolate := rule.has_slices and len(is_heavy) >= STENCIL:
        rows = np.flatnonzero(is_heavy.any(axis=1))
        near = abs(np.arange(len(is_heavy))[:, None] - rows).min(axis=1) <= STENCIL // 2
        wanted = near[:, None] & is_heavy.any(axis=0)
    panels = _together(list(at_nodes(rule, wanted)))
    column = np.cumsum(wanted).reshape(wanted.shape) - 1
    weights = np.exp(rule.log_weights[wanted])
    median, height = panels.quantiles(np.full(len(weights), 0.5), column[wanted])
    lines, is_summed = None, is_heavy
    if can_interpolate:
        grid = np.ix_(wanted.any(axis=1), wanted.any(axis=0))
        logs, columns = np.maximum(rule.log_weights[grid], -1e6), column[grid]
        moves = abs(np.gradient(median[columns], axis=0)) * height[columns] * np.sqrt(2 * np.pi)
        at_peak = pick(moves, peak_row := logs.argmax(axis=0))
        widens = abs(np.gradient(np.log(height[columns]), axis=0))
        is_comb = at_peak > np.maximum(COMB * rule.step, SHIFTING * pick(widens, peak_row))
        if is_comb.any():
            lines = _Lines.of(panels, columns[:, is_comb], logs[:, is_comb])
            is_summed = is_heavy.copy()
            is_summed[:, grid[1].ravel()[is_comb]] = False
    summed = column[is_summed]

    def density(u: Array) -> Array:
        found = weights[summed] @ panels.density_at(u + np.zeros((len(summed), 1)), summed[:, None])
        return floats(found + (lines.density(u) if lines else 0.0))

    def log_density(u: Array, _: Index) -> Array:
        count = u.size * (len(summed) + (lines.places.shape[1] if lines else 0))
        parts = np.array_split(u.ravel(), min(count // VALUES_AT_ONCE + 1, u.size))
        return floats(np.log(np.concatenate([density(part) for part in parts]))).reshape(
            1, *u.shape
        )

    def middle(x: Array) -> Array:
        return floats([[np.quantile(x, 0.5, weights=weights, method="inverted_cdf")]])

    centre = middle(median)
    peak = FlatBulk(centre, middle(np.hypot(median - centre[0], 0.4 / height)))
    low, high = floats([-link.reach()]), floats([link.reach()])
    layout = Layout.about(peak, low, high, np.empty((0, 1)))
    return Refinement(log_density, low, high, floats([TOLERANCE])).of(layout)[0]


def _together(each: Sequence[GroupPanels]) -> GroupPanels:
    """The columns of several sets of panels, side by side."""
    layouts = [panels.layout for panels in each]
    offsets = np.cumsum([0, *(len(layout.centre) for layout in layouts)])
    centre, scale, start, stop = (
        np.concatenate([getattr(layout, name) for layout in layouts])
        for name in ("centre", "scale", "start", "stop")
    )
    column = np.concatenate([x.column + k for x, k in zip(layouts, offsets, strict=False)])
    logs = np.concatenate([panels.logs for panels in each], axis=1)
    return GroupPanels(Layout(centre, scale, column, start, stop), logs)


@dataclass(frozen=True, eq=False)
class _Lines:
    """Quantiles of the extreme along slices: a row for each node, and a column for each line."""

    places: Array
    log_weights: Array

    @classmethod
    def of(cls, panels: GroupPanels, columns: Index, log_weights: Array) -> "_Lines":
        """The lines of the slices whose nodes have these `columns` of the panels."""
        shares = np.exp(-(SCORES**2) / 2)
        logs = (log_weights[..., None] + np.log(shares / shares.sum())).reshape(len(columns), -1)
        line = np.flatnonzero(logs.max(axis=0) > LOG_LIGHTEST)
        own, score = np.divmod(line, len(SCORES))
        p = special.ndtr(SCORES[score]) + np.zeros((len(columns), 1))
        return cls(panels.quantiles(p, columns[:, own])[0], logs[:, line])

    def density(self, u: Array) -> Array:
        """The sum, wherever a line passes u, of its weight there over its speed."""
        is_below = self.places[..., None] <= u
        matters = np.maximum(self.log_weights[1:], self.log_weights[:-1]) > LOG_LIGHTEST - 2
        node, line, which = np.nonzero((is_below[1:] != is_below[:-1]) & matters[..., None])
        target, count = u[which], len(self.places)

        def at(values: Array, place: Array) -> Array:
            nodes, weights = stencil(place, count)
            return floats(np.einsum("kn,kn->n", weights, values[nodes, line]))

        left = self.places[node, line]
        speed = self.places[node + 1, line] - left
        place = node + (target - left) / speed
        for _ in range(2):
            place = np.clip(place - (at(self.places, place) - target) / speed, node, node + 1)
        for _ in range(2):  # Newton's method, whose last step leaves the speed at the root
            before, after = at(self.places, place - 1e-3), at(self.places, place + 1e-3)
            speed = (after - before) / 2e-3
            place = np.clip(place - ((before + after) / 2 - target) / speed, node, node + 1)
        return floats(np.bincount(which, np.exp(at(self.log_weights, place)) / abs(speed), len(u)))
