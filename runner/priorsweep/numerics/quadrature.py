"""Adaptive quadrature in logs, with an estimate of its own error.

The range is divided among the integrand's peaks, halfway between each two. About a peak,
u = centre + scale * sinh(t), and the integral is taken over panels of t by a Clenshaw-Curtis rule.
That rule's nodes include a panel's ends, so no flank of a peak hides between panels, and its last
Chebyshev coefficients estimate the error. Panels are halved until a cell's error meets the
tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache
from math import prod

import numpy as np
from numpy.polynomial import chebyshev

from priorsweep.arrays import Array, Index, Mask, Numbers, Shape, floats
from priorsweep.numerics.batches import Batched
from priorsweep.numerics.bulk import FlatBulk
from priorsweep.numerics.link import ENDLESS, FARTHEST
from priorsweep.numerics.logs import EPSILON

Signed = Callable[[Array, Index], tuple[Array, Numbers]]
"""An integrand on a batch (see batches.py). It gives the log of its size, and its sign."""

MOST_PANELS = 3000
HAIR = 1e-11
"""The share of a panel by which its end nodes are moved inwards.

It is more than the rounding of a cut, and too little to change the panel's sum.
"""


@dataclass(frozen=True)
class PanelRule:
    """The number of nodes in a panel, and the values of |t| at which the first panels meet."""

    nodes: int
    breaks: tuple[float, ...]


FINE, COARSE = PanelRule(25, (0.0, 1.5, 3.0, 6.0, np.inf)), PanelRule(17, (0.0, 1.6, 3.0, np.inf))


@cache
def chebyshev_rule(nodes: int) -> tuple[Array, Array, Array]:
    """Clenshaw-Curtis nodes on [-1, 1], weights, and the matrix from values to coefficients."""
    x = -np.cos(np.pi * np.arange(nodes) / (nodes - 1))
    to_coefficients = np.linalg.inv(chebyshev.chebvander(x, nodes - 1))
    integrals = np.array([0.0 if k % 2 else 2 / (1 - k * k) for k in range(nodes)])
    return x, integrals @ to_coefficients, floats(to_coefficients)


def chebyshev_sum(coefficients: Array, series: Index, x: Array) -> Array:
    """The values of Chebyshev series, by Clenshaw's recurrence.

    Each column of `coefficients` is a series, and `series` gives the column for each x.
    """
    series, x = np.broadcast_arrays(series, x)
    twice, first, second = 2 * x, coefficients[-1].take(series), floats(0.0)
    for row in coefficients[-2:0:-1]:
        term = row.take(series)
        term -= second
        term += twice * first
        first, second = term, first
    return floats(coefficients[0].take(series) + x * first - second)


@dataclass(frozen=True)
class Panels:
    """Panels of quadrature, a column for each, which run from `start` to `stop` in t.

    `log_terms` and `signs` have a row for each node. They hold the integrand times du/dx, where x
    runs over [-1, 1] across the panel.
    """

    cell: Index
    centre: Array
    scale: Array
    start: Array
    stop: Array
    log_terms: Array
    signs: Array

    def __getitem__(self, index: Index | Mask) -> "Panels":
        return Panels(*(getattr(self, f.name)[..., index] for f in fields(self)))

    def __add__(self, other: "Panels") -> "Panels":
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return Panels(*(np.concatenate(pair, axis=-1) for pair in pairs))

    def nodes(self) -> tuple[Array, Array]:
        """Each node's u, and du/dx.

        The end nodes lie just inside, on this panel's side of any jump.
        """
        half = (self.stop - self.start) / 2
        stretch = self.scale * half * np.cosh(np.minimum(abs(self.start), abs(self.stop)))
        hair = np.clip(4 * EPSILON * abs(self.centre) / stretch, HAIR, np.sqrt(HAIR))
        x = np.clip(chebyshev_rule(len(self.log_terms))[0][:, None], hair - 1, 1 - hair)
        growth = np.exp(self.start + half * (1 + x))
        shrinkage = 1 / growth
        return (
            self.centre + (growth - shrinkage) * (self.scale / 2),
            (growth + shrinkage) * (self.scale * half / 2),
        )

    def evaluated(self, f: Signed) -> "Panels":
        """The same panels, holding the integrand f."""
        u, stretch = self.nodes()
        return replace(self, log_terms=np.log(stretch), signs=np.ones_like(u)).times(f, u)

    def times(self, f: Signed, u: Array) -> "Panels":
        """The same panels, with their integrand multiplied by f. u must be their `nodes`."""
        log_size, sign = f(u, self.cell)
        log_terms = np.where(self.log_terms == -np.inf, -np.inf, self.log_terms + log_size)
        for end, neighbour in ((0, 1), (-1, -2)):  # an end node may round onto a singular point
            is_singular = ~(log_terms[end] < np.inf) & (log_terms[neighbour] < np.inf)
            log_terms[end, is_singular] = -np.inf
        return replace(self, log_terms=log_terms, signs=self.signs * sign)

    def spread_to(self, own: Shape, wider: Shape) -> "Panels":
        """The panels of cells of the shape `own`, copied as those cells broadcast to `wider`."""
        source = np.broadcast_to(np.arange(prod(own)).reshape(own), wider).ravel()
        targets = np.argsort(source, kind="stable").reshape(prod(own), -1)
        copies = self[np.repeat(np.arange(len(self.cell)), targets.shape[1])]
        return replace(copies, cell=targets[self.cell].ravel())

    def rescaled(self, log_factor: Array) -> "Panels":
        """The same panels, with their integrand multiplied by a constant for each cell."""
        return replace(self, log_terms=self.log_terms + log_factor[self.cell])

    def split_at(self, cuts: Array) -> tuple["Panels", "Panels"]:
        """The panels that contain no cut, and the pieces of the others, not yet evaluated.

        `cuts` has a row for each cut and a column for each cell.
        """
        t = np.arcsinh((cuts[:, self.cell] - self.centre) / self.scale)
        t = np.where((t > self.start) & (t < self.stop), t, self.stop)
        is_cut = np.any(t < self.stop, axis=0)
        edges = np.vstack([self.start, np.sort(t, axis=0), self.stop])
        row, column = np.nonzero((edges[1:] > edges[:-1]) & is_cut)
        pieces = replace(self[column], start=edges[row, column], stop=edges[row + 1, column])
        return self[~is_cut], pieces

    @property
    def divisible(self) -> Mask:
        """Whether the nodes of each panel's halves would still be distinct doubles."""
        start, stop = (self.scale * np.sinh(t) for t in (self.start, self.stop))
        return np.asarray(
            stop - start > 512 * EPSILON * np.maximum(abs(start), abs(self.centre + start))
        )

    def halved(self) -> "Panels":
        """Each panel cut in two. The parts are yet to be evaluated."""
        # A long panel is an outer tail, whose near end matters most.
        length = self.stop - self.start
        near = np.where(length > 12, 3 + length / 8, length / 2)
        cut = np.where(self.start >= 0, self.start + near, self.stop - near)
        return replace(self, stop=cut) + replace(self, start=cut)

    def sums(self) -> Array:
        """Four rows: each panel's greatest log term, and then three numbers in units of that term.

        They are the integral, the integral of the absolute value, and the estimated error.
        """
        _, weights, to_coefficients = chebyshev_rule(len(self.log_terms))
        top = self.log_terms.max(axis=0, initial=-np.inf)
        sizes = np.exp(self.log_terms - np.where(top == -np.inf, 0.0, top))
        terms = sizes * self.signs
        error = np.abs(np.einsum("kn,np->kp", to_coefficients[-3:], terms)).sum(axis=0) / 3
        rounding = 8 * EPSILON * abs(top)
        error = np.where(top - self.log_terms.min(axis=0, initial=np.inf) < rounding, 0.0, error)
        totals = np.einsum("n,np->p", weights, terms), np.einsum("n,np->p", weights, sizes)
        return floats([top, *totals, error])


@dataclass(frozen=True)
class Integral:
    """An integral in each cell: the log of its size, its sign, and its relative error.

    The error is relative to the integral of the integrand's absolute value.
    """

    log: Array
    sign: Array
    error: Array
    endless: Mask
    """Whether it diverges: the integrand has not died away at a limit that stands for infinity."""
    panels: Panels

    def without(self, unwanted: Mask) -> "Integral":
        """The same integral with no error in the `unwanted` cells, whose result is not used."""
        return replace(
            self, error=np.where(unwanted, 0.0, self.error), endless=self.endless & ~unwanted
        )


def unsigned(log_f: Batched) -> Signed:
    """A positive integrand, from its log."""
    return lambda u, cell: (log_f(u, cell), 1.0)


def integrate(
    f: Signed,
    low: Array,
    high: Array,
    near: FlatBulk,
    tolerance: Numbers,
    rule: PanelRule = FINE,
    cuts: Array | None = None,
) -> Integral:
    """Integrate f from `low` to `high` in each cell, to a relative `tolerance`.

    `near` says where its peaks are. Panels meet at the `cuts`, so that a jump or a narrow peak
    there cannot be missed. A cell whose range is empty gives 0.
    """
    return refine(first_panels(low, high, near, rule, cuts).evaluated(f), f, len(low), tolerance)


def plainly_endless(panels: Panels, cells: int) -> Mask:
    """Whether the integrand, at a limit that stands for infinity, is within e^5 of its greatest."""
    top = np.full(cells, -np.inf)
    np.maximum.at(top, panels.cell, panels.log_terms.max(axis=0, initial=-np.inf))
    return np.asarray(_at_endless_limits(panels, cells) > top - 5)


def has_pole(f: Signed, cuts: Array, low: Array, high: Array, scale: Array) -> Mask:
    """Whether f grows like 1 / distance or faster towards one of a cell's cuts, and so diverges.

    The power is measured at three distances, which are tiny beside `scale`. A fourth, near the
    rounding of the cut, tells a pole from a narrow peak.
    """
    row, cell = np.nonzero((cuts >= low) & (cuts <= high) & (abs(cuts) < FARTHEST))
    at, ratio = cuts[row, cell], 16.0
    distances = ratio ** -np.arange(3)[:, None] * (1e-6 * scale[cell] + 1e-9 * abs(at))
    distances = np.vstack([distances, 1e-20 * scale[cell] + 1e-14 * abs(at)])
    u = at + np.vstack([-distances, distances])
    logs = f(np.where((u > low[cell]) & (u < high[cell]), u, np.nan), cell)[0] if len(cell) else u
    rises = np.diff(logs.reshape(2, 4, -1), axis=1).swapaxes(0, 1)
    outer, inner, last = rises / -np.diff(np.log(distances), axis=0)[:, None]
    steep = (outer > 0.99) & (inner > 0.999) & (inner > outer - 0.01) & (outer < np.inf)
    steep &= ~((last < 0.5) & (last > -np.inf))
    return np.asarray(np.bincount(cell, steep.any(axis=0), len(low)) > 0)


def refine(
    panels: Panels, f: Signed, cells: int, tolerance: Numbers, log_negligible: Numbers = -np.inf
) -> Integral:
    """Halve the worst of some evaluated panels of f until each cell meets the relative `tolerance`.

    An absolute error below exp(`log_negligible`) counts as none. A cell that cannot meet the
    tolerance is not refused here: the caller must look at the result's error.
    """
    settled = [panels[:0]]  # type: ignore[index]
    result = np.zeros((4, cells))
    result[0] = -np.inf
    sums = panels.sums()
    is_undefined = np.bincount(panels.cell, np.isnan(sums[1]), cells) > 0
    for attempt in range(100, -1, -1):
        cell = panels.cell
        top = np.full(cells, -np.inf)
        np.maximum.at(top, cell, sums[0])
        unit = np.where(sums[0] == -np.inf, 0.0, np.exp(sums[0] - top[cell]))
        total, size, error = (np.bincount(cell, unit * row, cells) for row in sums[1:])
        error = np.where(top + np.log(error) < log_negligible, 0.0, error)
        count = np.bincount(cell, minlength=cells)
        # Rounding in the integrand sets a floor; a cell that has needed many panels is near it.
        # If the logs are so large that they have no decimals left, refining gains nothing.
        rounding = 30 * EPSILON * abs(top)
        goal = np.maximum(
            tolerance * np.clip((count / 40) ** 3, 1, 200),
            np.where(rounding > 1e-2, np.inf, np.minimum(rounding, 1e-3)),
        )
        wanting = (error > goal * size) & (count < MOST_PANELS) & (attempt > 0)
        split = wanting[cell] & (unit * sums[3] >= (goal * size / count)[cell]) & panels.divisible
        wanting &= np.bincount(cell, split, cells) > 0
        done = (count > 0) & ~wanting
        result[:, done] = top[done], total[done], size[done], error[done]
        settled.append(panels[~wanting[cell]] if wanting.any() else panels)
        if not wanting.any():
            break
        kept, halves = wanting[cell] & ~split, panels[split].halved().evaluated(f)
        panels, sums = panels[kept] + halves, np.hstack([sums[:, kept], halves.sums()])
    joined = Panels(
        *(np.concatenate([getattr(p, f.name) for p in settled], axis=-1) for f in fields(Panels))
    )
    unit, value, extent, doubt = result
    endless = _at_endless_limits(joined, cells) - unit > np.log(1e-10 * extent)
    relative = np.where(extent == 0, 0.0, doubt / extent)
    # A NaN that only the finest panels meet is a failure to compute, not a proof of no integral.
    relative = np.where(np.isnan(relative) & ~is_undefined, np.inf, relative)
    return Integral(unit + np.log(abs(value)), np.sign(value), relative, endless, joined)


def _at_endless_limits(panels: Panels, cells: int) -> Array:
    """The log of the integrand, per unit of t, at limits that stand for infinity."""
    highest = np.full(cells, -np.inf)
    for node, side, t in ((0, -1, panels.start), (-1, 1, panels.stop)):
        reached = side * (panels.centre + panels.scale * np.sinh(t))
        np.fmax.at(outermost := np.full(cells, -np.inf), panels.cell, reached)
        is_endless = np.any(abs(abs(reached) / ENDLESS[:, None] - 1) < 1e-9, axis=0)
        at = np.flatnonzero(is_endless & (reached == outermost[panels.cell]))
        per_unit = panels.log_terms[node, at] - np.log((panels.stop - panels.start)[at] / 2)
        np.maximum.at(highest, panels.cell[at], per_unit)
    return highest


def first_panels(
    low: Array, high: Array, near: FlatBulk, rule: PanelRule, cuts: Array | None
) -> Panels:
    """The unevaluated panels with which `integrate` starts: about each peak, split at the cuts."""
    near = near.within(low, high)
    order = np.argsort(near.centre, axis=0, kind="stable")
    centre, scale = (np.take_along_axis(v, order, 0) for v in (near.centre, near.scale))
    # A wide peak beside a narrow one must still resolve the narrow one's flank.
    for j in [*range(1, len(centre)), *range(1 - len(centre), 0)]:
        here, there = (j, j - 1) if j > 0 else (-j - 1, -j)
        scale[here] = np.minimum(scale[here], scale[there] + abs(centre[here] - centre[there]))
    borders = np.vstack([low, (centre[1:] + centre[:-1]) / 2, high])
    breaks = np.array([-b for b in rule.breaks[:0:-1]] + list(rule.breaks))[:, None, None]
    t = np.clip(
        breaks,
        np.arcsinh((borders[:-1] - centre) / scale),
        np.arcsinh((borders[1:] - centre) / scale),
    )
    place = np.nonzero((t[1:] > t[:-1]) & (high > low))
    blank = np.empty((rule.nodes, len(place[0])))
    panels = Panels(
        place[2], centre[place[1:]], scale[place[1:]], t[:-1][place], t[1:][place], blank, blank
    )
    return panels if cuts is None or not len(cuts) else Panels.__add__(*panels.split_at(cuts))
