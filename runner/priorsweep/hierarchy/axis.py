"""One hyperparameter as an axis of a lattice, and the nodes that are laid along it.

Nodes are evenly spaced in t, a sum of terms asinh(distance / width) from the density's peaks. So
they are close together at every peak, and ever sparser away from all. The map is smooth, and the
trapezoid rule in t converges exponentially.
"""

from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Index, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution
from priorsweep.hierarchy.population import bulk_on
from priorsweep.numerics.bulk import FlatBulk
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import log_sum
from priorsweep.numerics.roots import solve_increasing
from priorsweep.numerics.trapezoid import EVEN, error_of, gathered, interpolation_error, spread

FARTHEST_VALUE = 1e55  # no peak is sought, and no improper hyperprior followed, beyond it
LEAST_LOG = -1e6
"""The floor under log weights, which keeps -inf out of an interpolation."""
NEWTON_STEPS = 5
SETTLED = 1e-7  # a step of Newton's method from so near a value of t leaves only rounding


@dataclass(frozen=True, eq=False)
class Axis:
    """A hyperparameter and its prior.

    Its coordinate u is its value under the link of the prior's support, such as log(tau). If the
    prior is a table of values, u is the number of a row.
    """

    name: str
    prior: Distribution
    has_light_tails: bool = False
    """Whether the prior is too light-tailed to make a second peak, far from the data's."""

    @property
    def is_table(self) -> bool:
        return isinstance(self.prior, Atoms)

    @property
    def rows(self) -> Array:
        assert isinstance(self.prior, Atoms)
        return floats(np.arange(self.prior.values.size))

    @cached_property
    def link(self) -> Link:
        return Link(*self.prior.support())

    @cached_property
    def centre(self) -> Array:
        """A coordinate that the prior makes likely."""
        if isinstance(self.prior, Atoms):
            return floats(np.argmax(self.prior.log_weights))
        return bulk_on(self.link, self.prior)[0]

    @cached_property
    def reach(self) -> float:
        """The largest absolute coordinate at which the density is evaluated."""
        farthest = np.log(FARTHEST_VALUE) if self.link.curved else FARTHEST_VALUE
        return float(self.link.reach() if np.all(self.prior.proper) else farthest)

    def value(self, u: Array) -> Array:
        if isinstance(self.prior, Atoms):
            return floats(self.prior.values.ravel()[u.astype(np.intp)])
        return self.link.inside(u)

    def log_prior(self, u: Array) -> Array:
        if isinstance(self.prior, Atoms):
            return floats(self.prior.log_weights.ravel()[u.astype(np.intp)])
        return self.prior.link_logpdf(self.link, u)

    def capped(self, width: Array) -> Array:
        """A peak's width. It is at most 1 under a log or a logit link, which bends that fast."""
        return np.where(width > 0, np.minimum(width, 1 if self.link.curved else np.inf), 1)


NO_AXIS = Axis("", Atoms.point(0.0), True)
"""An axis with a single node, which fills the place of a hyperparameter that the model lacks."""


def _terms(peaks: FlatBulk) -> list[tuple[float, Array, Array]]:
    """The sign, the centre and the width of each term of t.

    Each peak after the first adds two terms: one with its own width, minus one with the spacing
    that the earlier peaks already give there. So it adds nodes only where they are lacking.
    """
    terms = [(1.0, peaks.centre[0], peaks.scale[0])]
    for k, (centre, width) in enumerate(zip(peaks.centre[1:], peaks.scale[1:], strict=True), 1):
        given = np.hypot(peaks.scale[:k], (centre - peaks.centre[:k]) / EVEN).min(axis=0)
        terms += [(1.0, centre, width), (-1.0, centre, np.maximum(width, given))]
    return terms


def t_of(u: Array, peaks: FlatBulk) -> Array:
    """The value of t at some coordinates, whose last axes match the columns of the peaks."""
    return floats(sum(sign * gathered((u - c) / w) for sign, c, w in _terms(peaks)))


def coordinates(t: Array, peaks: FlatBulk, near: Array | None = None) -> tuple[Array, Array]:
    """The inverse of `t_of`, with a row for each t: the coordinates u, and log du/dt.

    Newton's method is tried first, from values that are `near` those if any are known.
    """
    if len(peaks.centre) == 1:
        distance, log_slope = spread(t[:, None])
        return peaks.centre + peaks.scale * distance, log_slope + np.log(peaks.scale)

    def slope(u: Array) -> Array:
        return floats(sum(sign / np.hypot(w, (u - c) / EVEN) for sign, c, w in _terms(peaks)))

    near = _roughly(t, peaks) if near is None else near
    for _ in range(NEWTON_STEPS):
        excess = t_of(near, peaks) - t[:, None]
        near = near - excess / slope(near)
        if np.all(abs(excess) < SETTLED):
            return near, -np.log(slope(near))
    u = solve_increasing(lambda u: t_of(u, peaks) - t[:, None], peaks.centre[0], peaks.scale[0])
    return u, -np.log(slope(u))


def _roughly(t: Array, peaks: FlatBulk) -> Array:
    """The inverse of `t_of`, by linear interpolation between points about every peak."""
    most = abs(t).max() + 2
    distance = spread(np.linspace(-most, most, 2 * int(most) + 1))[0][:, None, None]
    u = np.sort((peaks.centre + peaks.scale * distance).reshape(-1, peaks.centre.shape[1]), axis=0)
    return floats([np.interp(t, *pair) for pair in zip(t_of(u, peaks).T, u.T, strict=True)]).T


@dataclass(frozen=True)
class AxisNodes:
    """Nodes along one axis: a row for each node, and a column for each of some slices."""

    t: Array
    peaks: FlatBulk
    """The peaks that the nodes are laid about, the heaviest first."""
    u: Array
    log_steps: Array
    """The logs of the trapezoid rule's weights."""
    log_terms: Array
    """The logs of the density times those weights."""

    @classmethod
    def at(cls, t: Array, step: float, peaks: FlatBulk, near: Array | None = None) -> "AxisNodes":
        """The nodes at these values of t, with the terms of a density that is 1 everywhere."""
        u, log_slope = coordinates(t, peaks, near)
        return cls(t, peaks, u, log_slope + np.log(step), log_slope + np.log(step))

    @property
    def step(self) -> float:
        return float(self.t[1] - self.t[0])

    def interleaved(self, other: "AxisNodes") -> "AxisNodes":
        """These slices, with one of the other's between each two."""

        def both(first: Array, second: Array) -> Array:
            return np.insert(first, np.arange(1, first.shape[1]), second, axis=1)

        return AxisNodes(
            self.t,
            FlatBulk(
                both(self.peaks.centre, other.peaks.centre),
                both(self.peaks.scale, other.peaks.scale),
            ),
            both(self.u, other.u),
            both(self.log_steps, other.log_steps),
            both(self.log_terms, other.log_terms),
        )

    def joined(self, other: "AxisNodes") -> "AxisNodes":
        """These nodes and more, in order."""
        order = np.argsort(np.append(self.t, other.t))
        t, *rest = (
            np.concatenate([getattr(self, name), getattr(other, name)])[order]
            for name in ("t", "u", "log_steps", "log_terms")
        )
        return AxisNodes(t, self.peaks, *rest)

    def place(self, u: Array, column: Index | int) -> Array:
        """The position of each coordinate in its slice, `column`, as a fractional node number."""
        t = t_of(u, self.peaks.of(np.asarray(column)))
        return floats((t - self.t[0]) / self.step)

    def error(self, shares: Array) -> float:
        """The error of summing and of interpolating, given the slices' shares of the mass."""
        logs = np.maximum(self.log_terms - log_sum(self.log_terms), LEAST_LOG)
        terms = np.exp(logs)
        between = np.sum(terms * np.minimum(interpolation_error(logs), 1), axis=0)
        return float(np.nansum((error_of(terms) + between) * shares))
