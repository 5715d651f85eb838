"""Where the posterior of the hyperparameters has its peaks, along each axis of a lattice.

Under a population with light tails, each slice has one peak. It is found by climbing from the peak
of the central slice. Under heavy tails some groups may be outliers, and each choice of outliers can
make a peak. Then every slice is scanned over the hyperprior's whole range, and also at the values
that centre the population on each group.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from priorsweep.arrays import Array, floats
from priorsweep.caching import cached_property
from priorsweep.errors import Inexact, require
from priorsweep.hierarchy.axis import FARTHEST_VALUE, Axis
from priorsweep.hierarchy.evidence import Evidence
from priorsweep.hierarchy.population import bulk_on
from priorsweep.model.joint import Values
from priorsweep.numerics.batches import Batched
from priorsweep.numerics.bulk import FlatBulk, find_peaks
from priorsweep.numerics.logs import log_sum
from priorsweep.numerics.trapezoid import climbed

MOST_PEAKS = 32
CONFLICT = 20.0
"""If a log hyperprior is this far down at a peak, the other one may give way at a second."""
TOO_MANY = (
    f"the posterior of the hyperparameters has {MOST_PEAKS} peaks or more, about one for each "
    "group. Allow the population a larger spread."
)


@dataclass(frozen=True)
class SlicePeaks:
    """The peaks of some slices, the heaviest first: a row for each, and a column for each slice."""

    bulk: FlatBulk
    log_masses: Array
    """Laplace's approximation to each peak's mass. It is -inf in rows that only pad a column."""

    def heavier_than(self, log_least: Array | float, fewest: int = 1) -> FlatBulk:
        """The peaks whose log mass is above `log_least`, in at least `fewest` rows.

        A slice with fewer peaks than there are rows repeats its heaviest.
        """
        matters = self.log_masses > log_least
        count = max(matters.sum(axis=0).max(), fewest)
        require(count < MOST_PEAKS, TOO_MANY, Inexact)
        centre, scale = (np.where(matters, x, x[0]) for x in (self.bulk.centre, self.bulk.scale))
        rows = np.where(np.arange(count) < len(centre), np.arange(count), 0)
        return FlatBulk(centre[rows], scale[rows])


@dataclass(frozen=True, eq=False)
class Surface:
    """The unnormalised posterior of two hyperparameters. A slice fixes the outer one."""

    outer: Axis
    inner: Axis
    evidence: Evidence
    has_light_tails: bool
    """Whether the populations and the inner hyperprior have light tails, along the slices."""

    def point(self, outer: Array, inner: Array) -> dict[str, Array]:
        """The hyperparameters' values at some coordinates."""
        pairs = (self.outer, outer), (self.inner, inner)
        return {axis.name: axis.value(u) for axis, u in pairs if axis.name}

    def log_density(self, outer: Array, inner: Array) -> Array:
        """The log of the evidence times the inner hyperprior, but not the outer one."""
        outer, inner = np.broadcast_arrays(outer, inner)
        logs = self.evidence.log_total(self.point(outer.ravel(), inner.ravel()), outer.size)
        return floats(np.fmax(logs.reshape(outer.shape) + self.inner.log_prior(inner), -np.inf))

    @cached_property
    def _central(self) -> SlicePeaks:
        """The peaks of the slice at the centre of the outer hyperprior."""
        return self._scanned_slices(self.outer.centre.reshape(1))

    @cached_property
    def has_one_peak(self) -> bool:
        """Whether every slice can be taken to have one peak, so that climbing finds it.

        Light tails are not enough: a formula such as mean = mu**2 makes two peaks.
        """
        return self.has_light_tails and len(self._central.log_masses) == 1

    def slice_peaks(self, outer: Array) -> SlicePeaks:
        """The peaks of the slices at these outer coordinates."""
        if self.outer.is_table and len(self.outer.rows) == 1:
            return self._central
        if not self.has_one_peak:
            return self._scanned_slices(outer)
        start = self._central.bulk.of(np.zeros(len(outer), np.intp))
        reach = np.full(len(outer), self.inner.reach)
        found = climbed(
            lambda u, i: self.log_density(outer[i], u),
            start.centre[0],
            start.scale[0],
            -reach,
            reach,
        )
        centre, width = found.centre, self.inner.capped(found.width)
        log_mass = found.height + np.log(width)
        if (lost := ~found.is_found).any():
            scanned = self._scanned_slices(outer[lost])
            centre[lost], width[lost] = scanned.bulk.centre[0], scanned.bulk.scale[0]
            log_mass[lost] = scanned.log_masses[0]
        return SlicePeaks(FlatBulk(centre[None], width[None]), log_mass[None])

    def rough_marginal(self, outer: Array) -> Array:
        """The log density of the outer coordinate, by Laplace's approximation in each slice."""
        if self.inner.is_table:
            logs = self.log_density(outer.ravel(), self.inner.rows[:, None])
        else:
            logs = self.slice_peaks(outer.ravel()).log_masses
        return log_sum(logs).reshape(outer.shape) + self.outer.log_prior(outer)

    def outer_peaks(self) -> SlicePeaks:
        """The peaks of `rough_marginal`, as one column."""

        def scanned(nodes: int) -> SlicePeaks:
            point_at = partial(self.point, inner=self.inner.centre)
            return self._scanned(
                self.outer, lambda u, _: self.rough_marginal(u), 1, point_at, nodes
            )

        found = scanned(25)
        return scanned(201) if self._is_in_conflict(found.bulk.centre[0]) else found

    def _is_in_conflict(self, outer: Array) -> bool:
        """Whether the peak of this slice is far out in the tail of either hyperprior."""
        places = [(self.outer, outer)]
        if not self.inner.is_table:
            places.append((self.inner, self.slice_peaks(outer).bulk.centre[0]))
        return any(x.log_prior(u) < x.log_prior(x.centre) - CONFLICT for x, u in places)

    def _scanned_slices(self, outer: Array) -> SlicePeaks:
        return self._scanned(
            self.inner,
            lambda u, i: self.log_density(outer[i], u),
            len(outer),
            lambda u: self.point(outer, u),
            17 if len(outer) > 1 else 25,
        )

    def _scanned(
        self,
        axis: Axis,
        log_f: Batched,
        count: int,
        point_at: Callable[[Array], Values],
        nodes: int,
    ) -> SlicePeaks:
        """The peaks of `count` functions along an axis, found by a scan of its whole range.

        `point_at` gives the values of all the hyperparameters at coordinates of this axis.
        """
        near = FlatBulk(*(np.full((1, count), x) for x in bulk_on(axis.link, axis.prior)))
        farthest = np.log(FARTHEST_VALUE) if axis.link.curved else np.inf
        reach, probes = np.full(count, min(axis.reach, farthest)), []
        if not (self.has_light_tails and axis.has_light_tails):
            rows = self.evidence.probes(axis.name, point_at, near.grid(-reach, reach, 33))
            places = np.sort(np.nan_to_num(floats(rows), nan=float(axis.centre)), axis=0)
            probes = [*places, *(places[1:] + places[:-1]) / 2]  # a valley must show between two
        found = find_peaks(log_f, -reach, reach, near, nodes, MOST_PEAKS, probes)[0]
        width = axis.capped(found.scale)
        logs = np.fmax(log_f(found.centre, np.arange(count)) + np.log(width), -np.inf)
        is_repeat = np.tril(found.centre.T[:, :, None] == found.centre.T[:, None], -1).any(axis=2).T
        logs = np.where(is_repeat, -np.inf, logs)
        order = np.argsort(-logs, axis=0, kind="stable")[: np.sum(~is_repeat, axis=0).max()]
        centre, width, logs = (np.take_along_axis(x, order, 0) for x in (found.centre, width, logs))
        return SlicePeaks(FlatBulk(centre, width), logs)
