"""Integrals over dependent parameters whose density is smooth and has one peak.

Each is a product rule about the peak, far cheaper than nested quadrature. Every method gives None
where it does not apply or cannot vouch for its result, and the caller then nests.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, Shape, floats, stacked
from priorsweep.caching import cached_property
from priorsweep.formulas.algebra import ONE, derivative, has, substituted
from priorsweep.formulas.bounds import bounds
from priorsweep.formulas.concavity import Concavity
from priorsweep.formulas.isolation import shape_at
from priorsweep.formulas.tree import (
    Call,
    Known,
    Name,
    Node,
    names_in,
    walk,
)
from priorsweep.model.grid.coordinates import Coordinates, is_piecewise, singularities
from priorsweep.model.grid.inequalities import Box, both, boxes_of, cases_of
from priorsweep.model.grid.margin import TOLERANCE, Margin
from priorsweep.model.integrand import Extent, Integrand
from priorsweep.model.joint import Values
from priorsweep.numerics.batches import flat, on_batch
from priorsweep.numerics.extended import Extended
from priorsweep.numerics.logs import SignedLog, signed_sum
from priorsweep.numerics.one_peak import Peaks, climbed, integrals, other_summits

REMOTE = np.sinh([-14, -9, -6, -4.5, 0, 4.5, 6, 9, 14])
"""The distances from the peak, in sds, at which a factor must not bring a tail back to life."""
FAR_REGION = 8.0
"""A region whose greatest log density is this far below the peak's may have peaks of its own."""
NO_RIVAL = 20.0
"""A second peak that is this far below the first adds nothing to it."""


@dataclass(frozen=True, eq=False)
class SinglePeak:
    """A density in the coordinates `whole`, with any other parameters `fixed`."""

    whole: Coordinates
    fixed: Values
    peaks: Peaks
    concavity: Concavity | None

    @cached_property
    def mode(self) -> dict[str, Array]:
        """The parameters at the peak of the coordinates' density."""
        return self._at(self.peaks.centre)

    @cached_property
    def _inner(self) -> Array:
        """The peak's coordinates, moved off any limit, where a formula may be degenerate."""
        margin = np.minimum(self.peaks.sd / 2, (self.peaks.high - self.peaks.low) / 4)
        return np.clip(self.peaks.centre, self.peaks.low + margin, self.peaks.high - margin)

    def _at(self, u: Array) -> dict[str, Array]:
        return self.whole.point(list(u.reshape(-1, *self.whole.shape)))[0]

    @cached_property
    def log_total(self) -> Array | None:
        tolerance = np.full(len(self.peaks.height), TOLERANCE)
        log, _, error = integrals(self.whole.log_density, self.peaks, tolerance)
        return log.reshape(self.whole.shape) if np.all(error <= TOLERANCE) else None

    def extent(self, name: str) -> Extent:
        axis, index = self.whole.axes[name], list(self.whole.axes).index(name)
        u, sd = (x[index].reshape(self.whole.shape) for x in (self.peaks.centre, self.peaks.sd))
        width = sd * np.exp(axis.link.log_jacobian(u))
        return Extent(axis.low, axis.high, [(self.mode[name], width)])

    def _free(self, formula: Node) -> Node:
        """The formula with the values of the fixed parameters."""
        return substituted(formula, {Name(name): Known(x) for name, x in self.fixed.items()})

    def _within(self, box: Box, shape: Shape = ()) -> Iterator[Margin]:
        """Coordinates in which the box is made of limits: the likeliest to do, and then any
        others that solve for a parameter in which the formulas are linear."""
        clearance = dict(zip(self.whole.axes, self.peaks.clearance.min(axis=1), strict=True))
        preferred = sorted(clearance, key=lambda name: -min(clearance[name], 30))
        wide = replace(self.whole, shape=np.broadcast_shapes(self.whole.shape, shape))
        while coordinates := wide.with_ranges(box, self._at(self._inner), preferred):
            yield from filter(None, [self._margin_in(coordinates)])
            if not coordinates.replaced:
                return
            preferred.remove(coordinates.replaced[0])
            preferred = [n for n in preferred if not any(has(derivative(f, n), n) for f in box)]

    def _margin_in(self, coordinates: Coordinates) -> Margin | None:
        """The margin of the first of these coordinates, if they have one peak and it is found."""

        def located(u: Array) -> Array:
            return floats([flat(x, coordinates.shape) for x in coordinates.of(self._at(u))])

        centre, steps = (
            located(self._inner),
            0.01 * np.einsum("iim->im", self.peaks.precision) ** -0.5,
        )
        ways = np.eye(len(steps))[..., None]
        moves = [100 * abs(located(self._inner + way * steps) - centre) for way in ways]
        low, high = coordinates.limits
        if not np.all((low < high) & np.isfinite(centre) & ((width := np.max(moves, 0)) > 0)):
            return None
        peaks = climbed(coordinates.log_density, centre[:, None], width, low, high)
        region = replace(self, whole=coordinates, peaks=peaks)
        if not np.all(peaks.is_found) or (self._is_far(region) and region._has_rival()):
            return None
        return Margin(coordinates, peaks)

    def _is_far(self, region: "SinglePeak") -> bool:
        """Whether a peak that is nothing beside the whole could be much of this region."""
        wide = replace(self.whole, shape=(shape := region.whole.shape))
        u = floats([flat(x, shape) for x in wide.of(region.mode)])
        heights = wide.log_density(u[:, None], np.arange(prod(shape)))[0].reshape(shape)
        return bool(np.any(heights < self.peaks.height.reshape(self.whole.shape) - FAR_REGION))

    def _has_rival(self) -> bool:
        """Whether climbs from afar find a second peak, in the same smooth piece as the first."""
        places, heights = other_summits(self.whole.log_density, self.peaks)
        for low, high in self.whole.pieces():
            own, theirs = (
                np.all((low[:, None] <= u) & (u <= high[:, None]), axis=0)
                for u in (self.peaks.centre[:, None], places)
            )
            if np.any(own & theirs & (heights > self.peaks.height - NO_RIVAL)):
                return True
        return False

    def margins(self, formula: Node, event: Node = ONE) -> Iterator[Margin]:
        """The density along `formula` where `event` holds, in each way that it can be had."""
        formula, boxes = self._free(formula), boxes_of(self._free(event))
        if boxes and len(boxes) == 1 and names_in(formula):
            yield from self._within({formula: (-np.inf, np.inf)} | boxes[0])

    def integral(self, integrand: Integrand) -> SignedLog | None:
        """The integral of `integrand` times the unnormalised density."""
        factor, boxes = self._free(integrand.factor), boxes_of(self._free(integrand.event))
        if integrand.function or integrand.surface or not boxes:
            return None
        each, parts = [], [(box, factor) for box in boxes]
        if cases := cases_of(factor):
            parts = [(both(box, own), case) for box in boxes for own, case in cases]
        for box, case in parts:
            if (found := self._in_box(box, case)) is None:
                return None
            each.append(np.broadcast_arrays(*found))
        return signed_sum(*(stacked(part) for part in zip(*each, strict=True)))

    def _in_box(self, box: Box, factor: Node) -> SignedLog | None:
        """A cell whose box is empty or undefined takes the whole range, and is then given 0."""
        limits = {name: (axis.low, axis.high) for name, axis in self.whole.axes.items()}
        is_empty, ranges = np.asarray(False), Box()
        for formula, (low, high) in box.items():
            least, most = bounds(formula, limits)
            is_empty = is_empty | ~(np.maximum(low, least) < np.minimum(high, most))
        for formula, (low, high) in box.items():
            ranges[formula] = np.where(is_empty, -np.inf, low), np.where(is_empty, np.inf, high)
        for part in walk(factor):
            is_empty = is_empty | (isinstance(part, Known) and np.isnan(part.value))
        if np.all(is_empty := is_empty | (isinstance(factor, Known) and factor.value == 0)):
            return np.full(is_empty.shape, -np.inf), 1.0
        if factor is not ONE and not box and self._has_pole(factor):
            return np.full(np.broadcast_shapes(self.whole.shape, shape_at([factor], {})), np.nan), 1
        for margin in self._within(ranges, shape_at([factor], {})):
            shape = margin.coordinates.shape
            if factor is not ONE:
                found = self._weighted(margin, factor, flat(is_empty, shape) == 1)
            else:
                found = (table.log_total, 1.0) if (table := margin.table()) else None
            if found:
                log, sign = (x.reshape(shape) for x in np.broadcast_arrays(*found))
                return np.where(is_empty, -np.inf, log), sign
        return None

    def _has_pole(self, factor: Node) -> bool:
        """Whether, in every cell, it divides by a parameter that has some density at 0."""
        match factor:
            case Call("neg", (x,)) | Call("+" | "-" | "*" | "/", (x, Known())):
                return self._has_pole(x) and all(np.all(k.value != 0) for k in _known(factor))
            case Call("+" | "-" | "*", (Known(), x)):
                return self._has_pole(x) and all(np.all(k.value != 0) for k in _known(factor))
            case Call("/", (x, Name(name))) if names_in(x) and name not in names_in(x):
                at = {**self.mode, name: floats(0.0)}
                log = self.whole.priors[name].logpdf(0.0) + self.whole.log_rest(at)
                size = Integrand(factor=x).at({n: Extended(v) for n, v in at.items()})[0]
                return bool(np.all(np.isfinite(log + size)))
        return False

    def _weighted(self, margin: Margin, factor: Node, is_idle: Array) -> SignedLog | None:
        """The integral of a factor that is smooth throughout the parameters' ranges."""
        coordinates, peaks = margin.coordinates, margin.peaks
        inner = {
            name: (axis.link.inside(axis.link.coordinate(end)) for end in (axis.low, axis.high))
            for name, axis in self.whole.axes.items()
        }
        box = {name: tuple(ends) for name, ends in inner.items()}
        each = (bounds(x, box) for x in singularities(factor))  # type: ignore[arg-type]
        has_zero = any(np.any((low < 0) & (high > 0)) for low, high in each)
        if has_zero or is_piecewise(factor) or coordinates.splits:
            return None

        def at(*u: Array) -> SignedLog:
            values = coordinates.point(u)[0]
            return Integrand(factor=factor).at({name: Extended(x) for name, x in values.items()})

        def value(u: Array, cell: Index) -> Array:
            found = on_batch(lambda *u: _signed(*at(*u)), coordinates.shape, cell, *u)
            return np.where(is_idle[cell], 1.0, found)

        cell = np.arange(prod(coordinates.shape))
        tolerance = np.full(len(cell), TOLERANCE)
        log, mean, error = integrals(coordinates.log_density, peaks, tolerance, value)
        if not np.all(error <= TOLERANCE):
            return None
        z = floats(list(product(REMOTE, repeat=len(peaks.centre)))).T
        root = np.linalg.cholesky(peaks.covariance)
        u = peaks.centre[:, None] + np.einsum("mij,jn->inm", root, z)
        u = np.clip(u, peaks.low[:, None], peaks.high[:, None])
        mass = coordinates.log_density(u, cell) - peaks.height + np.log1p(abs(z)).sum(0)[:, None]
        sizes = on_batch(lambda *u: at(*u)[0], coordinates.shape, cell, *u)
        near = abs(value(peaks.centre[:, None] + peaks.sd[:, None] * floats([[0], [1e-3]]), cell))
        gain = sizes - np.log(np.maximum(near.max(axis=0), abs(mean)))
        if np.any((mass < -40) & (mass + gain > -20)):
            return None
        return log + np.log(abs(mean)), np.where(mean < 0, -1.0, 1.0)


def _signed(log_size: Array, sign: Array | float) -> Array:
    return floats(sign * np.exp(log_size))


def _known(formula: Call) -> list[Known]:
    return [x for x in formula.arguments if isinstance(x, Known)]
