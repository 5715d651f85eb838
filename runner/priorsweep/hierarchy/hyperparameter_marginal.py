"""The distribution of one hyperparameter, interpolated between a lattice's nodes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from priorsweep.arrays import Array, Numbers, floats, leading
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution, OnLink
from priorsweep.distributions.density import SignedOnLink, with_limits
from priorsweep.distributions.numerical import Numerical
from priorsweep.errors import Inexact, require
from priorsweep.hierarchy.axis import LEAST_LOG, Axis, AxisNodes, t_of
from priorsweep.hierarchy.lattice import (
    FINEST,
    INEXACT,
    MOST_ENLARGEMENTS,
    PROMISE,
    QUADRATURE,
    TAIL,
    TOLERANCE,
    Lattice,
)
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog, log_sum
from priorsweep.numerics.trapezoid import EVEN, extended, interpolation_error, stencil

BEYOND = 100.0
"""The relative error of an extrapolated tail, as a multiple of the last change in its slope."""
LEVEL = 1e-4
"""A smaller change in a log density, or in its slope, counts as no change."""


def hyperparameter_marginal(lattice: Lattice, enlargements: int = 0) -> Distribution:
    """The posterior of the outer hyperparameter, or of the inner one if the outer is fixed."""
    axis, nodes, logs = lattice.outer, lattice.marginal_nodes, log_sum(lattice.log_weights)
    if nodes is None and len(logs) == 1:
        axis, logs = lattice.inner, lattice.log_weights[:, 0]
        nodes = replace(lattice.slices, log_terms=lattice.log_weights)
    if isinstance(axis.prior, Atoms):
        return Atoms(axis.prior.values.ravel(), logs)
    assert nodes
    errors = np.minimum(interpolation_error(_logs_at(nodes)), 1)
    if np.max(errors * np.minimum(np.exp(logs) / TAIL, 1)) > TOLERANCE and nodes.step > FINEST:
        finer = lattice.finer if axis is lattice.outer else lattice.denser
        return hyperparameter_marginal(finer, enlargements)
    # Past the last nodes the density is extrapolated. That is accurate only if its log has a
    # constant slope by then, so the last change of slope measures the error.
    slopes = np.diff(_logs_at(nodes)) / np.diff(nodes.u[:, 0] if axis.link.curved else nodes.t)
    errors[[0, -1]] = np.minimum(BEYOND * abs(np.diff(slopes)[[0, -1]]), 1)

    def larger() -> Distribution:
        require(enlargements < MOST_ENLARGEMENTS, INEXACT, Inexact)
        return hyperparameter_marginal(lattice.larger, enlargements + 1)

    link, peaks = axis.link, zip(nodes.peaks.centre[:, 0], nodes.peaks.scale[:, 0], strict=True)
    return Interpolated(
        _log_density(axis, nodes, lattice.depth),
        (link.low, link.high),
        (link.low, link.high),
        [(link.inside(u), width * np.exp(link.log_jacobian(u))) for u, width in peaks],
        tolerance=QUADRATURE,
        promise=PROMISE,
        nodes=nodes.u[:, 0],
        log_masses_at=logs,
        errors=errors,
        larger=cache(larger),
        is_enlarged=enlargements > 0,
    )


@dataclass(frozen=True, eq=False)
class Interpolated(Numerical):
    """A density that is interpolated between a lattice's nodes.

    A mean that depends on the extrapolated tails is worked out again on a larger lattice.
    """

    nodes: Array = field(kw_only=True)
    """The coordinates of the nodes."""
    log_masses_at: Array = field(kw_only=True)
    """The log posterior weight of each node."""
    errors: Array = field(kw_only=True)
    """The relative error of the density beside each node."""
    larger: Callable[[], Distribution] = field(kw_only=True)
    """A function that gives the same density from a larger lattice."""
    is_enlarged: bool = field(kw_only=True)

    def logpdf(self, x: Numbers) -> Array:
        return with_limits(super().logpdf, x, self)

    def signed_expect(
        self,
        f: SignedOnLink,
        cuts: Array | None = None,
        slack: float = 1.0,
        log_negligible: Numbers = -np.inf,
    ) -> SignedLog:
        log_size, sign = super().signed_expect(f, cuts, slack, log_negligible)
        u, logs, errors = (
            leading(x, log_size.shape) for x in (self.nodes, self.log_masses_at, self.errors)
        )
        terms = np.nan_to_num(f(Link(*self.range_ends), u)[0] + logs, nan=-np.inf, posinf=-np.inf)
        # A mean that seems to diverge in an extrapolated tail is NaN only if it also does on a
        # larger lattice.
        size = (np.maximum if self.is_enlarged else np.fmax)(log_sum(terms), log_size)
        least = np.maximum(size + np.log(TOLERANCE), log_negligible)
        if not np.any(is_rough := log_sum(terms + np.log(errors)) > least):
            return log_size, sign
        larger = self.larger()
        assert isinstance(larger, Interpolated)
        own_size, own_sign = larger.signed_expect(f, cuts, slack, log_negligible)
        return np.where(is_rough, own_size, log_size), np.where(is_rough, own_sign, sign)


def _logs_at(nodes: AxisNodes) -> Array:
    """The log density of the coordinate, at the nodes."""
    return floats(np.maximum(nodes.log_terms - nodes.log_steps, LEAST_LOG)[:, 0])


def _log_density(axis: Axis, nodes: AxisNodes, depth: float) -> OnLink:
    """The log density of the coordinate: interpolated, and extended past the last nodes."""
    logs = _logs_at(nodes)
    kept = np.flatnonzero(logs > logs.max() - 3 * depth)
    ends, last = (kept[0], kept[-1]), len(logs) - 1
    is_smooth = interpolation_error(logs) < 1e-2

    def log_f(link: Link, u: Array) -> Array:
        own = link.convert(u, axis.link)
        place = nodes.place(own, 0)
        rows, weights = stencil(np.clip(place, *ends), len(logs))
        found = np.sum(weights * logs[rows], axis=0)
        nearest = np.clip(np.nan_to_num(place), 0, last).round().astype(np.intp)
        found = np.where(is_smooth[nearest], found, np.interp(place, np.arange(last + 1), logs))
        for side, end in zip((-1, 1), ends, strict=True):
            if np.any(is_beyond := side * (place - end) > 0):
                found = np.where(is_beyond, _log_tail(axis, nodes, end, side, own), found)
        return floats(found + link.log_slope(u, axis.link))

    return log_f


def _log_tail(axis: Axis, nodes: AxisNodes, end: int, side: int, u: Array) -> Array:
    """The log density past the node `end`, on the side -1 or 1.

    The hyperprior is known there. So the likelihood alone is extrapolated, and multiplied by the
    hyperprior. Under a normal hyperprior the tail is then no heavier than a normal one, whatever
    the nodes suggest.
    """
    outermost = end - side * np.array([2, 1, 0])
    places, logs = nodes.u[outermost, 0], _logs_at(nodes)[outermost]
    unit = side * EVEN  # far out, t over this is asinh(widths)
    beyond = t_of(u, nodes.peaks.of(np.asarray(0))) / unit

    def slope(logs: Array) -> Array:
        return floats((logs[2] - logs[1]) / (places[2] - places[1]))

    def continued(logs: Array) -> Array:
        if axis.link.curved and abs(slope(logs) - np.round(slope(logs))) < LEVEL:
            # A whole power of the value is a straight line in its log.
            return floats(logs[2] + np.round(slope(logs)) * (u - places[2]))
        return extended(nodes.t[outermost] / unit, logs, beyond)

    log_likelihood = logs - axis.log_prior(places)
    if log_likelihood[2] < log_likelihood[1] + LEVEL:
        return floats(axis.log_prior(u) + continued(log_likelihood))
    # One that is still rising is followed no faster than in a straight line.
    straight = log_likelihood[2] + slope(log_likelihood) * (u - places[2])
    return floats(np.minimum(continued(logs), axis.log_prior(u) + straight))
