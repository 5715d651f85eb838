"""Along each slice of a lattice, the integral of f(h) p(theta | h). `averaging.py` defines those.

Where p is narrower than the spacing of the inner nodes, as when tau nears 0, a sum over the lattice
would have a spike at each node. Such a sum is called a comb here. In its place log f, which is
smooth, is interpolated: onto denser nodes if those will do, and else onto nodes about p's own peak.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import scipy

from priorsweep.arrays import Array, Index, Mask, Numbers, floats, pick
from priorsweep.caching import cached_property
from priorsweep.hierarchy.axis import LEAST_LOG, coordinates
from priorsweep.hierarchy.lattice import TOLERANCE, VOID, Lattice
from priorsweep.model.joint import Values
from priorsweep.numerics.batches import spend
from priorsweep.numerics.bulk import FlatBulk
from priorsweep.numerics.logs import log_sum
from priorsweep.numerics.trapezoid import Peaks, climbed, error_of, nodes_for, stencil

NEGLIGIBLE = 3e-10
"""A slice with at most this share of the sum over all slices is left rough."""
SLICES = 20  # about how many slices share the error of that sum
MOST_SLACK = 1e5
ROUNDING = 1e-10  # with more noise than this, quadrature cannot reach its usual tolerance
WIDEST_SPACING = 0.8  # in a peak's widths: the trapezoid rule needs nodes at least this close
FEW_NODES = 96  # along a slice with more, nodes about a peak are soon quicker than denser ones
NARROW = 0.5
"""Across a peak with less than this share of a slice's width, the groups' factors change slowly."""
MOST_RISE = 1.0
"""How far an interpolated log may exceed its neighbours. Beside a cliff, a polynomial rings."""
CLIFF = 100.0  # logs with a smaller range do not ring enough to matter
LOG_UNSEEN = -36.0  # a term so much smaller than another changes no digit of their sum
PERIOD = 12  # `error_of` needs only the sums of every 3rd and of every 4th term
NODES_IN_A_BLOCK = 1500
VALUES_IN_CACHE, VALUES_AT_ONCE = 2**18, 2**21


class Component(NamedTuple):
    """A component p of a population, at some values of the hyperparameters."""

    log_weight: Array
    bulk: Callable[[], tuple[Array, Array]]
    """A function that gives its centre and its width, as coordinates."""
    log_density: Callable[[Numbers, Array], Array]
    """The log of its weight times its density at some coordinates, plus the first argument."""


class _Crossing(NamedTuple):
    """Where the centre of p passes each of some coordinates, along a slice."""

    is_placed: Mask
    """Whether it does, and p is narrow enough there for that to be the integrand's peak."""
    is_repeated: Mask
    """Whether it does so more than once. The rest is about the first time."""
    left: Index
    """The node before that place."""
    place: Array
    reach: Array
    """The width of p, as a distance along the slice."""
    spacing: Array
    """The distance between the nodes on either side, in those widths."""
    move: Array
    """How far the centre moves between the nodes on either side."""

    def of(self, some: Index) -> "_Crossing":
        return _Crossing(*(cast(Any, field)[some] for field in self))


class _Sums(NamedTuple):
    """Sums along slices, by slice and coordinate."""

    logs: Array
    """Their logs, with a further axis of columns."""
    bend: Array
    """Minus the second difference of the logs of their terms, at the highest."""
    error: Array
    """Their relative errors. It is infinite where the nodes may have missed a peak."""


@dataclass(frozen=True, eq=False)
class _Slices:
    """Some slices, ready to be summed. Its arrays are by slice, coordinate or column, and node."""

    prior: Component
    log_weights: Array
    log_factors: Array
    depth: float

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """Each slice's factors over their largest, so that none overflows; and that one's log.

        `PERIOD` further columns pick out evenly spaced terms.
        """
        logs = np.where(self.log_weights > -VOID * self.depth, self.log_factors, -np.inf)
        shift = np.nan_to_num(logs.max(axis=-1, keepdims=True), neginf=0.0)
        picks = np.arange(logs.shape[-1]) % PERIOD == np.arange(PERIOD)[:, None]
        both = np.concatenate([np.exp(logs - shift), np.tile(picks, (len(logs), 1, 1))], axis=1)
        return both.swapaxes(1, 2), shift.swapaxes(1, 2)

    @cached_property
    def _least_factors(self) -> Array:
        """The log of each node's smallest group factor, each relative to its largest value."""
        return floats(np.log(self._factors[0][..., :-PERIOD].min(axis=-1))[:, None])

    @cached_property
    def _between_nodes(self) -> tuple[Array, Array]:
        """The ranges of coordinates, in each slice, at which p's peak can fall between two nodes.

        If the integrand also has a broad peak, the values at the nodes may not show the narrow one.
        """
        centres, widths, _ = np.broadcast_arrays(*self.prior.bulk(), self.log_weights)
        slips = np.maximum(widths[..., 1:], widths[..., :-1]) < abs(np.diff(centres)) / 2
        ends = np.where(slips, [centres[..., 1:], centres[..., :-1]], np.nan)
        ends = ends[..., slips.any(axis=(0, 1))]
        return ends.min(axis=0), ends.max(axis=0)

    def sums(self, u: Array, is_table: bool = False) -> _Sums:
        """The sums at some coordinates. Those along a table of values are exact."""
        logs = self.prior.log_density(self.log_weights, u[:, None])
        best, (factors, shift) = logs.argmax(axis=-1, keepdims=True), self._factors
        top = np.take_along_axis(logs, best, -1)
        terms = logs - np.nan_to_num(top, neginf=0.0)
        # Most terms are far too small to count in any column, and are not worth an exponential.
        least = np.take_along_axis(self._least_factors, best, -1) + LOG_UNSEEN
        terms = np.exp(terms, out=np.zeros(terms.shape), where=~(terms < least))
        sums = terms @ factors
        found = np.log(sums[..., :-PERIOD]) + top + shift
        if is_table:
            return _Sums(found, *np.zeros((2, *top.shape[:2])))
        near = np.clip(best, 1, logs.shape[-1] - 2) + np.arange(-1, 2)
        bend = -np.diff(np.take_along_axis(logs, near, -1), 2)[..., 0]
        picked, (low, high) = np.moveaxis(sums[..., -PERIOD:], -1, 0), self._between_nodes
        error = error_of(picked)
        # More nodes cannot mend an error that comes of the slice's having ends.
        error = np.where(error < 2 * (terms[..., 0] + terms[..., -1]), 0.0, error)
        is_smooth = (bend < 1) & ~np.any((low <= u[:, None]) & (u[:, None] <= high), axis=-1)
        return _Sums(found, bend, np.where(is_smooth, error / picked.sum(axis=0), np.inf))


@dataclass(frozen=True, eq=False)
class SliceIntegrals:
    """The integrals for one component of a population, with a column for each of some groups."""

    lattice: Lattice
    given: Callable[[Values], Component]
    log_factors: Array
    """The log of f divided by the lattice's own density, by inner node, outer node and column."""
    log_remote: float
    """An integral with a smaller log need only be rough."""

    def _slices(self, outer: Array, inner: Array, log_weights: Array, factors: Array) -> _Slices:
        """The slices at some outer coordinates, from arrays that are laid out as a lattice's."""
        point = self.lattice.surface.point(outer[:, None, None], inner.T[:, None].copy())
        log_weights, factors = log_weights.T[:, None].copy(), factors.transpose(1, 2, 0)
        return _Slices(self.given(point), log_weights, factors, self.lattice.depth)

    @cached_property
    def _blocks(self) -> list[_Slices]:
        """The lattice's slices, few enough at a time that their terms stay in cache."""
        lattice, count = self.lattice, self.lattice.log_weights.shape[1]
        arrays = lattice.inner_coordinates, lattice.log_weights, self.log_factors
        blocks = min(count, lattice.log_weights.size // NODES_IN_A_BLOCK + 1)
        return [
            self._slices(lattice.outer_coordinates[some], *(x[:, some] for x in arrays))
            for some in np.array_split(np.arange(count), blocks)
        ]

    @cached_property
    def _at_nodes(self) -> Component:
        return self.given(self.lattice.nodes)

    @cached_property
    def _bulk(self) -> list[Array]:
        """The centres and the widths of p, in the shape of the lattice's weights."""
        return [np.broadcast_to(x, self.lattice.log_weights.shape) for x in self._at_nodes.bulk()]

    def at(self, u: Array, importance: Callable[[Array], Array]) -> Array:
        """The logs of the integrals, by slice, coordinate and column.

        Given rough logs of their sums over the slices, `importance` says how much an error counts
        at each coordinate.
        """
        each = (block.sums(u, self.lattice.inner.is_table) for block in self._blocks)
        found, bend, error = map(np.concatenate, zip(*each, strict=True))
        if not np.any(is_comb := ~(error < TOLERANCE)):
            return found
        # A comb needs only as many digits as its share of the sum over all the slices calls for.
        (outer, row), bend, error = np.nonzero(is_comb), bend[is_comb], error[is_comb]
        crossing = self._crossing(u[row], outer)
        most, least = self._bounds(crossing, outer, found[is_comb], bend)
        found[is_comb] = np.where((error < 0.1)[:, None], found[is_comb], least)
        shares = np.exp(np.fmax.reduce(most - log_sum(found)[row], axis=1))
        rough = found.copy()
        rough[is_comb] = most
        shares = np.minimum(shares, 1) * importance(log_sum(rough))[row]
        shares = np.where(np.isnan(shares), 1.0, shares)
        slack = np.clip(1 / (SLICES * shares), 1, MOST_SLACK)
        is_open = (shares > NEGLIGIBLE) & ~(error < TOLERANCE * slack)
        spacing = np.where(crossing.is_placed, crossing.spacing, np.sqrt(np.fmax(bend, 0)))
        some = np.flatnonzero(is_open & ~(spacing > WIDEST_SPACING * self._times))
        size = VALUES_IN_CACHE // (self._times * len(u) * len(self.lattice.slices.t)) + 1
        blocks = np.unique(outer[some], return_inverse=True)[1] // size
        for part in (some[blocks == block] for block in np.unique(blocks)):
            found[outer[part], row[part]], error[part] = self._on_denser(u[row[part]], outer[part])
        some = np.flatnonzero(is_open & ~(error < TOLERANCE * slack))
        size = VALUES_AT_ONCE // len(self.lattice.slices.t)
        for part in (some[start : start + size] for start in range(0, len(some), size)):
            found[outer[part], row[part]] = self._about_peaks(
                u[row[part]], outer[part], crossing.of(part), slack[part]
            )
        return found

    @property
    def _times(self) -> int:
        """How many times as many nodes the denser slices have."""
        return 4 if len(self.lattice.slices.t) <= FEW_NODES else 2

    @cached_property
    def _denser(self) -> tuple[Array, Array]:
        """The denser nodes, as fractional node numbers, and the matrix that interpolates there."""
        count = len(self.lattice.slices.t)
        places = np.arange(self._times * (count - 1) + 1) / self._times
        rows, weights = stencil(places, count)
        matrix = np.zeros((len(places), count))
        matrix[np.arange(len(places)), rows] = weights
        return places, matrix

    def _on_denser(self, u: Array, outer: Index) -> tuple[Array, Array]:
        """The log sums on the denser slices `outer`, each at its coordinate; and their errors."""
        lattice, rule, (places, matrix) = self.lattice, self.lattice.slices, self._denser
        some, outer = np.unique(outer, return_inverse=True)
        u, row = np.unique(u, return_inverse=True)
        left, right = (way(places).astype(np.intp) for way in (np.floor, np.ceil))

        def interpolated(logs: Array) -> Array:
            logs = np.clip(logs[:, some], LEAST_LOG, -LEAST_LOG)
            most = np.maximum(logs[left], logs[right]) + MOST_RISE
            return floats(np.minimum(np.tensordot(matrix, logs, 1), most))

        t, near = rule.t[0] + rule.step * places, matrix @ rule.u[:, some]
        inner, log_slope = coordinates(t, rule.peaks.of(some), near)
        sums = self._slices(
            lattice.outer_coordinates[some],
            np.clip(inner, -lattice.inner.reach, lattice.inner.reach),
            interpolated(lattice.log_weights - rule.log_steps) + log_slope + np.log(t[1] - t[0]),
            interpolated(self.log_factors),
        ).sums(u)
        return sums.logs[outer, row], sums.error[outer, row]

    def _crossing(self, u: Array, outer: Index) -> _Crossing:
        """Where p's centre passes each coordinate, along the slices `outer`."""
        (centres, widths), inner = self._bulk, self.lattice.inner_coordinates
        gaps = centres[:, outer] - u
        crosses = gaps[:-1] * gaps[1:] <= 0
        left, pair = np.argmax(crosses, axis=0), np.arange(len(u))
        step = inner[left + 1, outer] - inner[left, outer]
        slope = (gaps[left + 1, pair] - gaps[left, pair]) / step
        reach = np.maximum(widths[left, outer], 1e-4 * abs(slope) * step) / abs(slope)
        place = inner[left, outer] - gaps[left, pair] / slope
        is_placed = crosses.any(axis=0) & (reach < 3 * step)
        is_repeated, move = crosses.sum(axis=0) > 1, abs(slope) * step
        return _Crossing(is_placed, is_repeated, left, place, reach, step / reach, move)

    def _bounds(
        self, crossing: _Crossing, outer: Index, sums: Array, bend: Array
    ) -> tuple[Array, Array]:
        """Rough bounds on the logs of the integrals for which `sums` are combs, by column.

        A peak between two nodes exceeds both by at most an eighth of the log's second difference,
        `bend`. If it is p's own, its integral is about a node's weight over the move of p's centre.
        """
        log_weights = self.lattice.log_weights + self._at_nodes.log_weight
        left, right = (
            log_weights[node, outer, None] + self.log_factors[node, outer]
            for node in (crossing.left, crossing.left + 1)
        )
        is_placed, log_move = crossing.is_placed[:, None], np.log(crossing.move)[:, None]
        most = np.where(
            is_placed,
            np.fmax(sums, np.maximum(left, right) - log_move),
            sums + np.where(bend < np.inf, np.maximum(bend, 0) / 8, 0.0)[:, None],
        )
        least = np.where(is_placed, np.minimum(left, right) - log_move, -np.inf)
        return np.where(crossing.is_repeated[:, None], np.inf, most + 1), least - 1

    def _about_peaks(self, u: Array, outer: Index, crossing: _Crossing, slack: Array) -> Array:
        """The log integral along a slice, by new nodes about p's peak, where the sum is a comb.

        Integral k is for the slice `outer[k]` and the coordinate `u[k]`, and its tolerance is
        multiplied by `slack[k]`.
        """
        lattice, rule, inner = self.lattice, self.lattice.slices, self.lattice.inner_coordinates
        density = np.maximum(lattice.log_weights - rule.log_steps, LEAST_LOG).T.ravel()

        def log_f(v: Array, pair: Index) -> Array:
            nodes, weights, left = self._stencil(v, outer[pair])
            point = lattice.surface.point(lattice.outer_coordinates[outer[pair]], v)
            own = np.einsum(
                "k...,k...->...", weights, density.take(nodes + len(inner) * outer[pair])
            )
            left = left + len(inner) * outer[pair]
            own = np.minimum(own, np.maximum(density[left], density[left + 1]) + MOST_RISE)
            return self.given(point).log_density(own, u[pair])

        at_nodes = lattice.surface.point(lattice.outer_coordinates[outer], inner[:, outer])
        terms = self.given(at_nodes).log_density(lattice.log_weights[:, outer], u)
        # Start where the prior's centre passes the coordinate, or else at the heaviest node.
        best, is_placed = terms.argmax(axis=0), crossing.is_placed
        start = np.where(is_placed, crossing.place, inner[best, outer])
        spacing = np.gradient(inner, axis=0)[best, outer]
        width = np.where(is_placed, crossing.reach, spacing)
        # A peak at the end of a slice, where it has no weight left, needs no nodes.
        is_inside = is_placed | ((best > 0) & (best < len(inner) - 1))
        found = np.full((len(u), self.log_factors.shape[-1]), -np.inf)
        if not len(some := np.flatnonzero(is_inside)):
            return found
        outer, u = outer[some], u[some]
        low, high = inner[0, outer], inner[-1, outer]
        peaks = climbed(log_f, start[some], width[some], low, high)
        second, log_second = _other_peak(inner[:, outer], terms[:, some], peaks)
        rough = np.fmax(peaks.height + np.log(peaks.width), log_second)
        # Next to an end of its range, the hyperparameter's own rounding makes the integrand noisy.
        link = lattice.inner.link
        rounding = np.spacing(link.inside(peaks.centre)) / np.exp(link.log_jacobian(peaks.centre))
        slack = np.fmax(slack[some], np.fmin(abs(rounding) / peaks.width / ROUNDING, MOST_SLACK))
        slack = np.where(rough < self.log_remote, MOST_SLACK, slack)
        is_double = log_second > rough + np.log(TOLERANCE * slack) - 5
        cuts = np.where(is_double, [peaks.centre, second], np.nan)
        is_narrow = peaks.width < rule.peaks.scale.min(axis=0)[outer] * NARROW
        # The terms at the nodes show any broad peak, and a narrow one is p's own.
        others = FlatBulk(
            floats([start[some], inner[best[some], outer]]), floats([width[some], spacing[some]])
        )
        every = np.ones(len(some), dtype=bool)
        for nodes in nodes_for(
            log_f, peaks, others, low, high, every, is_narrow, cuts, slack, has_all_peaks=True
        ):
            logs = self._weighed(nodes.u, nodes.log_terms, outer[nodes.cell])
            np.logaddexp.at(found, some[nodes.cell], logs)
        return found

    def _stencil(self, v: Array, outer: Index) -> tuple[Index, Array, Index]:
        """The stencil at `v` in the slices `outer`, and the node before `v`."""
        rule = self.lattice.slices
        place = np.clip(rule.place(v, outer), 0, len(rule.t) - 1)
        left = np.minimum(np.nan_to_num(place).astype(np.intp), len(rule.t) - 2)
        return *stencil(place, len(rule.t)), left

    def _weighed(self, v: Array, log_terms: Array, outer: Index) -> Array:
        """The log of each integral's sum of terms at the nodes `v`, for each group.

        Every term is first multiplied by the group's factor, interpolated at its node.
        """
        if not self.log_factors.any():
            return log_sum(log_terms)[:, None] + np.zeros(self.log_factors.shape[-1])
        factors = np.clip(self.log_factors, LEAST_LOG, -LEAST_LOG).reshape(
            -1, self.log_factors.shape[-1]
        )
        has_cliffs = np.ptp(factors) > CLIFF
        found = [np.empty((0, self.log_factors.shape[-1]))]
        size = max(1, VALUES_AT_ONCE // (len(v) * self.log_factors.shape[-1]))
        for part in (slice(i, i + size) for i in range(0, len(outer), size)):
            nodes, weights, left = self._stencil(v[:, part], outer[part])
            nodes = nodes * self.log_factors.shape[1] + outer[part]
            entries = (np.moveaxis(x, 0, -1).ravel() for x in (weights, nodes))
            starts = np.arange(nodes[0].size + 1) * len(nodes)
            matrix = scipy.sparse.csr_array((*entries, starts), (nodes[0].size, len(factors)))
            logs = (matrix @ factors).reshape(*nodes.shape[1:], -1)
            if has_cliffs:
                left, count = (
                    left * self.log_factors.shape[1] + outer[part],
                    self.log_factors.shape[1],
                )
                logs = np.minimum(
                    logs, np.maximum(factors[left], factors[left + count]) + MOST_RISE
                )
            spend(logs.size)
            found.append(log_sum(logs + log_terms[:, part, None]))
        return np.concatenate(found)


def _other_peak(nodes: Array, terms: Array, peaks: Peaks) -> tuple[Array, Array]:
    """The coordinate and the log term of the highest local maximum that is away from `peaks`.

    There can be a second one: a gamma population makes a far value likely by having its mean there,
    but also by having a tiny shape.
    """
    is_top = (terms[1:-1] > terms[:-2]) & (terms[1:-1] > terms[2:])
    is_apart = (nodes[2:] < peaks.centre - peaks.width) | (nodes[:-2] > peaks.centre + peaks.width)
    others = np.where(is_top & is_apart, terms[1:-1], -np.inf)
    return pick(nodes[1:-1], others.argmax(axis=0)), others.max(axis=0)
