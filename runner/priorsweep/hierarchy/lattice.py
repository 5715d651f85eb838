"""The posterior of one or two hyperparameters, as weights on a lattice.

One hyperparameter is the outer axis and the other the inner axis. A slice is the set of inner nodes
at one value of the outer hyperparameter, and is laid about that slice's own peaks. Both axes use
the trapezoid rule in the variable t, which `axis.py` defines.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from priorsweep.arrays import Array, Mask, floats
from priorsweep.caching import cached_property
from priorsweep.errors import Inexact, SpecError, require
from priorsweep.hierarchy.axis import FARTHEST_VALUE, LEAST_LOG, NO_AXIS, Axis, AxisNodes, t_of
from priorsweep.hierarchy.evidence import Evidence
from priorsweep.hierarchy.peaks import Surface
from priorsweep.numerics.bulk import FlatBulk
from priorsweep.numerics.logs import LOG_HALF, SignedLog, log_sum
from priorsweep.numerics.trapezoid import STENCIL, error_of, stencil

TOLERANCE = 5e-7
"""The relative error that refinement aims at."""
PROMISE = 1e-6
"""The relative error above which a result is refused."""
QUADRATURE = 1e-9  # the tolerance of integrals over a density interpolated from the lattice
TAIL = 1e-4  # tails are relatively accurate down to this mass, and absolutely beyond it
DEPTH = 27.0  # the log of how much lighter than the heaviest node the outermost ones are
VOID = 4
"""A node whose log weight is below -VOID * depth is left out, whatever is being averaged."""
DIVERGENT = 1e-3
"""A sum is taken to diverge if its outermost terms make up more than this share of it."""
SURELY = 10.0  # the margin for a sum whose terms are too sparse to be interpolated
VANISHING = 1.5  # between the powers 1 and 2, of a level density and of one that falls linearly
MOST_ENLARGEMENTS = 3
FINEST = 1 / 64
"""The smallest step in t. Near a peak, t is measured in that peak's widths."""
INEXACT = (
    f"the integral over the hyperparameters cannot reach a relative error of {PROMISE:g}. Look "
    "for a jump or a spike in the prior or its hyperpriors."
)


class ImproperPosterior(SpecError):
    """A hyperparameter's posterior is improper. That is the fault of no one cell."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"the posterior of {name} is improper: the groups say too little to go with an "
            "improper hyperprior. Give it a proper one, such as half_normal, or more groups.",
            ("hyperpriors", name),
        )


@dataclass(frozen=True, eq=False)
class Lattice:
    """Nodes and weights for the hyperparameters' posterior, each worked out when first needed."""

    surface: Surface
    step: float = 0.25
    """The step in t of the outer axis."""
    depth: float = DEPTH
    """The lattice extends until its outermost nodes have less than exp(-depth) of the mass."""
    coarser: "Lattice | None" = None
    """The lattice that this one refines. Its search for the mass and its nodes are reused.

    If the two have the same `step`, the inner axis is refined. Otherwise the outer one is.
    """
    start: "tuple[Lattice, AxisNodes] | None" = None
    """A lattice of nearly the same posterior whose nodes are taken over, and the terms on them."""

    @classmethod
    def over(cls, axes: Sequence[Axis], evidence: Evidence) -> "Lattice":
        """A lattice that is fine enough for the posterior. The last axis is the inner one."""
        *_, outer, inner = NO_AXIS, NO_AXIS, *axes
        return cls(
            Surface(outer, inner, evidence, evidence.has_light_tails and inner.has_light_tails)
        ).solved()

    @property
    def outer(self) -> Axis:
        return self.surface.outer

    @property
    def inner(self) -> Axis:
        return self.surface.inner

    def _extended(
        self, axis: Axis, nodes: AxisNodes, log_f: Callable[[Array], Array], log_weights: Array
    ) -> AxisNodes:
        """The nodes, and more on either side until every slice's outermost terms are negligible."""
        step = nodes.step
        for side, end in ((-1, 0), (1, -1)):
            while True:
                edge = nodes.log_terms[end] + log_weights
                edge = edge - log_sum(log_sum(nodes.log_terms) + log_weights)
                edge = np.nan_to_num(edge, nan=-np.inf)
                if not np.any((edge > -self.depth) & (side * nodes.u[end] < axis.reach)):
                    if np.any(edge > -DEPTH / 2):
                        require(~np.all(axis.prior.proper), INEXACT, Inexact)
                        raise ImproperPosterior(axis.name)
                    break
                count = round(max(1.5, abs(nodes.t[end]) / 4) / step)
                more = nodes.t[end] + side * step * np.arange(1, count + 1)
                nodes = nodes.joined(_evaluated(axis, more, step, nodes.peaks, log_f))
        return nodes

    @cached_property
    def _survey(self) -> AxisNodes:
        """Coarse nodes of the outer axis, with Laplace's approximation to each slice's mass."""
        if earlier := self.coarser or (self.start and self.start[0]):
            return earlier._survey
        found, log_f = self.surface.outer_peaks(), self.surface.rough_marginal
        peaks = found.heavier_than(found.log_masses[0] - self.depth)
        nodes = _evaluated(self.outer, _steps(peaks, 5, 1.0), 1.0, peaks, log_f)
        return self._extended(self.outer, nodes, log_f, np.zeros(1))

    def transposed(self) -> "Lattice":
        """The same posterior, with the inner hyperparameter outside."""
        turned = Lattice(Surface(self.inner, self.outer, self.surface.evidence, False)).solved()
        require(abs(turned.log_total - self.log_total) < 10 * PROMISE, INEXACT, Inexact)
        return turned

    @cached_property
    def outer_nodes(self) -> AxisNodes | None:
        """The nodes of the outer axis, unless it is a table."""
        if self.outer.is_table:
            return None
        if self.start and not self.coarser:
            return self.start[0].outer_nodes
        rough = self._survey
        if self.coarser and (old := self.coarser.outer_nodes):
            t = np.arange(old.t[0], old.t[-1] + self.step / 2, self.step)
            return AxisNodes.at(t, self.step, rough.peaks)
        heavy = np.flatnonzero(rough.log_terms[:, 0] > rough.log_terms.max() - self.depth)
        if not len(heavy):
            raise SpecError("the data are impossible at every value of the hyperparameters.")
        fall = rough.log_terms.max() - rough.log_terms[heavy[-1], 0]
        first = rough.t[heavy[0]] - 1
        last = rough.t[heavy[-1]] + (0.5 if fall > self.depth / 2 else 1)
        t = np.arange(first, max(last, first + 2 * STENCIL * self.step) + self.step / 2, self.step)
        return AxisNodes.at(t, self.step, rough.peaks)

    @cached_property
    def outer_coordinates(self) -> Array:
        if (nodes := self.outer_nodes) is None:
            return self.outer.rows
        return floats(np.clip(nodes.u[:, 0], -self.outer.reach, self.outer.reach))

    @cached_property
    def _log_outer_weights(self) -> Array:
        """The outer hyperprior's weight at each slice."""
        log_steps = self.outer_nodes.log_steps[:, 0] if self.outer_nodes else 0.0
        return self.outer.log_prior(self.outer_coordinates) + log_steps

    @cached_property
    def slices(self) -> AxisNodes:
        """The nodes of the inner axis, with a column for each node of the outer one.

        They are extended until their ends are negligible, and their step is halved until the error
        is within the tolerance.
        """
        outer, axis = self.outer_coordinates, self.inner

        def log_f(u: Array) -> Array:
            return self.surface.log_density(outer, u)

        if axis.is_table:
            u, no_peaks = axis.rows[:, None] + 0 * outer, np.empty((0, len(outer)))
            return AxisNodes(axis.rows, FlatBulk(no_peaks, no_peaks), u, 0 * u, log_f(u))
        nodes = self._refined_slices() if self.coarser else self.start and self.start[1]
        if nodes is None:
            found = self.surface.slice_peaks(outer)
            log_total = log_sum(self._log_outer_weights + log_sum(found.log_masses))
            peaks = found.heavier_than(log_total - self._log_outer_weights - self.depth)
            step = 0.25 if axis.link.curved else 0.5
            nodes = _evaluated(axis, _steps(peaks, 9, step), step, peaks, log_f)
        while True:
            nodes = self._extended(axis, nodes, log_f, self._log_outer_weights)
            log_masses = log_sum(nodes.log_terms) + self._log_outer_weights
            error = nodes.error(np.exp(log_masses - log_sum(log_masses)))
            if error < TOLERANCE or nodes.step <= FINEST:
                require(error < PROMISE, INEXACT, Inexact)
                return nodes
            nodes = _halved(axis, nodes, log_f)

    def _refined_slices(self) -> AxisNodes | None:
        """The coarser lattice's slices, with new nodes in each or new slices between them.

        It is None if the new slices have more peaks than the old.
        """
        assert self.coarser
        old, outer = self.coarser.slices, self.outer_coordinates
        if self.step == self.coarser.step:
            return _halved(self.inner, old, partial(self.surface.log_density, outer))
        log_least = self.coarser.log_total - self._log_outer_weights[1::2] - self.depth
        count = len(old.peaks.centre)
        peaks = self.surface.slice_peaks(outer[1::2]).heavier_than(log_least, count)
        if len(peaks.centre) > count:
            return None
        log_f = partial(self.surface.log_density, outer[1::2])
        return old.interleaved(_evaluated(self.inner, old.t, old.step, peaks, log_f))

    @cached_property
    def inner_coordinates(self) -> Array:
        if self.inner.is_table:
            return self.slices.u
        return floats(np.clip(self.slices.u, -self.inner.reach, self.inner.reach))

    @cached_property
    def log_total(self) -> Array:
        """The log of the integral of the hyperpriors times the evidence."""
        return log_sum(log_sum(self.slices.log_terms) + self._log_outer_weights)

    @cached_property
    def log_weights(self) -> Array:
        """The log posterior weights: a row for each inner node, and a column for each slice."""
        return self.slices.log_terms + self._log_outer_weights - self.log_total

    def log_densities(self, inner: Array) -> Array:
        """The log of each slice's weight times its density, by slice and inner coordinate."""
        rule, outer = self.slices, np.arange(self.log_weights.shape[1])[:, None]
        place, last = rule.place(inner, outer), len(rule.t) - 1
        rows, weights = stencil(np.clip(place, 0, last), last + 1)
        logs = np.maximum(self.log_weights - rule.log_steps, LEAST_LOG)[rows, outer]
        return np.where((place >= 0) & (place <= last), np.sum(weights * logs, axis=0), -np.inf)

    @cached_property
    def nodes(self) -> dict[str, Array]:
        """The hyperparameters' values, in the shape of the weights."""
        both = np.broadcast_arrays(self.outer_coordinates, self.inner_coordinates)
        return self.surface.point(*both)

    @cached_property
    def marginal_nodes(self) -> AxisNodes | None:
        """The nodes of the outer axis, with each slice's weight as its term."""
        nodes = self.outer_nodes
        return nodes and replace(nodes, log_terms=log_sum(self.log_weights)[:, None])

    @property
    def is_on_a_ridge(self) -> bool:
        """Whether each slice has one peak, which moves on average over half a width per slice.

        The two hyperparameters are then strongly dependent.
        """
        (centre, *others), (width, *_) = self.slices.peaks.centre, self.slices.peaks.scale
        moves = abs(np.diff(centre)) / width[1:]
        return not others and bool(np.exp(log_sum(self.log_weights))[1:] @ moves > 0.5)

    @property
    def reaches_a_limit(self) -> bool:
        """Whether the inner hyperparameter's density fails to vanish at an end of its range.

        That of its coordinate then falls no faster than the distance from that end.
        """
        rule, link = self.slices, self.inner.link
        logs, ends = rule.log_terms - rule.log_steps, []
        for limit, (end, next_) in ((link.low, (0, 1)), (link.high, (-1, -2))):
            power = (logs[next_] - logs[end]) / abs(rule.u[next_] - rule.u[end])
            ends.append(np.isfinite(limit) and np.any(power < VANISHING))
        return any(ends)

    @property
    def is_finest(self) -> bool:
        return self.step <= FINEST

    @cached_property
    def finer(self) -> "Lattice":
        """The lattice with half the step along the outer axis."""
        return replace(self, step=self.step / 2, coarser=self)

    @cached_property
    def denser(self) -> "Lattice":
        """The lattice with half the step along its slices."""
        return replace(self, coarser=self)

    @cached_property
    def larger(self) -> "Lattice":
        """The lattice with twice the depth, and with half the step along the outer axis."""
        return Lattice(self.surface, self.step / 2, 2 * self.depth)

    def solved(self) -> "Lattice":
        """The first refinement that is fine enough for sums over the posterior.

        Interpolating between its slices may need a finer one, which is made only when needed.
        """
        error = 0.0
        if nodes := self.marginal_nodes:
            error = min(nodes.error(np.ones(1)), SURELY * error_of(np.exp(nodes.log_terms))[0])
        if error > TOLERANCE and not self.is_finest:
            return self.finer.solved()
        require(error < PROMISE, INEXACT, Inexact)
        return self

    def mean(
        self, at: Callable[["Lattice"], SignedLog], exists: Mask | bool = False, least: float = 0.0
    ) -> tuple["Lattice", SignedLog]:
        """The first lattice that is good enough for a function's posterior mean, and that mean.

        `at` gives the function's values at a lattice's nodes. The mean is NaN if it diverges: that
        is, if its terms are still large at the ends of an enlarged lattice, unless it is known that
        it `exists`. Its error is measured against `least`, if it is smaller than that.
        """
        logs, signs = at(self)
        weights = np.expand_dims(self.log_weights, tuple(range(2, logs.ndim)))
        is_void = (weights < -VOID * self.depth) & ~(logs < np.inf)
        logs = np.where(is_void, -np.inf, logs + weights)
        top = np.nan_to_num(logs.max(axis=(0, 1)), nan=np.nan, neginf=0.0)
        terms = signs * np.exp(logs - top)
        size, total = abs(terms).sum(axis=(0, 1)), terms.sum(axis=(0, 1))
        size, errors = np.maximum(size, np.exp(np.log(least) - top)), self._errors(terms)
        # Past FARTHEST_VALUE a prior's arguments are held constant, which would hide a divergence.
        # So a mean also diverges if too much of it comes from out there.
        most = max(DIVERGENT, np.exp(self.log_weights[self._is_far]).sum() / DIVERGENT**2)
        diverges = (errors[0] > DIVERGENT * size) & (self.depth > DEPTH)
        diverges |= abs(terms[self._is_far]).sum(axis=0) > most * size
        diverges &= np.logical_not(exists)
        edges, inner, outer = (
            np.fmax.reduce(np.where(diverges, 0.0, x / size), axis=None, initial=0.0)
            for x in errors
        )
        if edges + inner + outer > TOLERANCE:
            if edges > TOLERANCE / 3 and self.depth < DEPTH * 2**MOST_ENLARGEMENTS:
                return self.larger.mean(at, exists, least)
            if inner > max(outer, edges) and self.slices.step > FINEST:
                return self.denser.mean(at, exists, least)
            if outer > edges and not self.is_finest:
                return self.finer.mean(at, exists, least)
        require(edges + inner + outer < PROMISE, INEXACT, Inexact)
        return self, (np.where(diverges, np.nan, top + np.log(abs(total))), np.sign(total))

    @property
    def ends(self) -> Mask:
        """A mask of the nodes at either end of each axis that is not a table."""
        found = np.zeros(self.log_weights.shape, dtype=bool)
        found[:, [0, -1]] |= not self.outer.is_table
        found[[0, -1]] |= not self.inner.is_table
        return found

    @property
    def _is_far(self) -> Mask:
        """A mask of the nodes that lie beyond `FARTHEST_VALUE`, under a log or a logit link."""
        is_far = np.zeros(self.log_weights.shape, dtype=bool)
        for axis, u in ((self.outer, self.outer_coordinates), (self.inner, self.inner_coordinates)):
            if not axis.is_table and axis.link.curved:
                is_far |= abs(u) > np.log(FARTHEST_VALUE)
        return is_far

    def _errors(self, terms: Array) -> tuple[Array, Array, Array]:
        """The errors of a sum over the nodes: from its ends, its inner step and its outer step."""
        edges = inner = outer = np.zeros(terms.shape[2:])
        if not self.inner.is_table:
            inner, edges = error_of(terms).sum(axis=0), abs(terms[[0, -1]]).sum(axis=(0, 1))
        if not self.outer.is_table:
            outer = error_of(terms.sum(axis=0))
            edges = edges + abs(terms[:, [0, -1]]).sum(axis=(0, 1))
        return edges, inner, outer


def _steps(peaks: FlatBulk, widths: float, step: float) -> Array:
    """Evenly spaced values of t that reach `widths` widths to either side of every peak."""
    t = t_of(np.vstack([peaks.centre + k * peaks.scale for k in (-widths, widths)]), peaks)
    return floats(step * np.arange(np.floor(t.min() / step), np.ceil(t.max() / step) + 1))


def _halved(axis: Axis, nodes: AxisNodes, log_f: Callable[[Array], Array]) -> AxisNodes:
    """The nodes, and one more between each two."""
    step = nodes.step / 2
    old = replace(nodes, log_steps=nodes.log_steps + LOG_HALF, log_terms=nodes.log_terms + LOG_HALF)
    near = (nodes.u[1:] + nodes.u[:-1]) / 2
    return old.joined(_evaluated(axis, nodes.t[:-1] + step, step, nodes.peaks, log_f, near))


def _evaluated(
    axis: Axis,
    t: Array,
    step: float,
    peaks: FlatBulk,
    log_f: Callable[[Array], Array],
    near: Array | None = None,
) -> AxisNodes:
    """The nodes at these values of t, with the terms of the density whose log is `log_f`."""
    nodes = AxisNodes.at(t, step, peaks, near)
    logs = log_f(np.clip(nodes.u, -axis.reach, axis.reach))
    return replace(nodes, log_terms=logs + nodes.log_steps)
