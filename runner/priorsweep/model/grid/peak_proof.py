"""Showing that a posterior is smooth and has one peak, so that it may take the quick rules."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, Shape, floats, leading, stacked
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution, limits_on, on_link, typical
from priorsweep.distributions.density import ClosedForm
from priorsweep.distributions.truncated import Truncated
from priorsweep.formulas.concavity import Concavity, concavity, only_scales
from priorsweep.formulas.row_sum import RowSum
from priorsweep.formulas.tree import (
    Name,
)
from priorsweep.model.grid.coordinates import Axis, Coordinates, is_piecewise
from priorsweep.model.grid.margin import TOLERANCE
from priorsweep.model.grid.single_peak import SinglePeak
from priorsweep.model.joint import Values
from priorsweep.model.peak_search import MOST_ROUNDING
from priorsweep.numerics.batches import flat, on_batch
from priorsweep.numerics.chebyshev_box import chebyshev_box
from priorsweep.numerics.link import Link
from priorsweep.numerics.one_peak import Peaks, climbed

CONFLICT = 8.0
"""If a log prior or the log-likelihood is this far below its top, there may be a second peak."""
SCANNED = np.sinh(np.linspace(-5, 5, 51))
"""The logs of the multiples of a shape or scale at which its slices are compared."""
SCAN_DEPTH = 40.0
MANY_ROWS = 600
REACH = 14.5  # in sds: it takes in a table's first panels
MOST_NODES = {2: 36, 3: 26}
"""Of that polynomial along each parameter, by their number. With more it would not pay."""


def single_peak(
    axes: Mapping[str, Distribution],
    formula: RowSum,
    shape: Shape,
    search: Callable[[], Values | None],
) -> "SinglePeak | None":
    """The posterior under these priors, if it is smooth and is shown to have one peak.

    Where the formula's concavity does not show that, `search` is asked for the sole peak.
    """
    priors = {name: axis for name, axis in axes.items() if not isinstance(axis, Atoms)}
    tables = {name: axis for name, axis in axes.items() if isinstance(axis, Atoms)}
    if (
        len(priors) < 2
        or any(len(table.values) > 1 for table in tables.values())
        or not all(map(_is_smooth, priors.values()))
        or is_piecewise(formula.formula, formula.names)
    ):
        return None
    fixed = {name: table.values[0] for name, table in tables.items()}

    def log_rest(values: Values) -> Array:
        return formula.at({**values, **fixed})

    whole = _coordinates(priors, log_rest, shape)
    positive = [name for name, prior in priors.items() if np.all(floats(prior.support()[0]) >= 0)]
    concave = concavity(formula, fixed, positive)
    found = SinglePeak(whole, fixed, _joint_peaks(whole), concave)
    if (is_found := np.all(found.peaks.is_found)) and not concave:
        each = (_concavity_along(found, name, formula, positive) for name in positive)
        found = replace(found, concavity=next(filter(None, each), None))
    if not is_found or not _is_proved(found):
        if (start := search()) is None:
            return None
        found = replace(found, peaks=_joint_peaks(whole, start))
    peaks, rounding = found.peaks, formula.rounding({**found.mode, **fixed})
    if not np.all(peaks.is_found) or np.any(rounding > MOST_ROUNDING / 100):
        return None
    if prod(formula.shape) == 1 and all(x.size == 1 for x in fixed.values()):
        found = replace(found, whole=_interpolated(whole, peaks, len(formula.repeats)))
    return None if found.log_total is None else found


def peak_with_total(
    axes: Mapping[str, Distribution],
    log_rest: Callable[[Values], Array],
    shape: Shape,
    log_total: Array,
) -> SinglePeak | None:
    """A density whose integral is known, if the rule about its peak finds all of that."""
    if len(axes) < 2 or not all(map(_is_smooth, axes.values())):
        return None
    whole = _coordinates(axes, log_rest, shape)
    route = SinglePeak(whole, {}, _joint_peaks(whole), None)
    if not np.all(route.peaks.is_found) or route.log_total is None:
        return None
    return route if np.all(abs(route.log_total - log_total) < TOLERANCE) else None


def _coordinates(
    priors: Mapping[str, Distribution], log_rest: Callable[[Values], Array], shape: Shape
) -> Coordinates:
    centres = {name: typical(prior) for name, prior in priors.items()}
    axes = {name: _axis(name, prior, centres, log_rest) for name, prior in priors.items()}
    return Coordinates(priors, log_rest, axes, shape)


def _interpolated(whole: Coordinates, peaks: Peaks, rows: int) -> Coordinates:
    """With many rows, a polynomial stands in for their sum within REACH sds of the first peak.

    Such a sum is nearly quadratic there, so the degree is low, and lower the more rows it has.
    """
    links = {name: axis.link for name, axis in whole.axes.items()}
    if rows < MANY_ROWS or any(np.ndim(x.low) or np.ndim(x.high) for x in links.values()):
        return whole
    centre, root = peaks.centre[:, :1], REACH * np.linalg.cholesky(peaks.covariance[0])
    inverse = np.linalg.inv(root)

    def exact(u: Array) -> Array:
        pairs = zip(links.items(), u, strict=True)
        return whole.log_rest({n: leading(link.inside(x), whole.shape) for (n, link), x in pairs})

    size = len(links)
    series = chebyshev_box(
        lambda x: exact(centre + root @ x), size, MOST_NODES[size], TOLERANCE / 5
    )

    def log_rest(values: Values) -> Array:
        assert series
        u = stacked([link.coordinate(values[name]) for name, link in links.items()])
        x = inverse @ (u.reshape(size, -1) - centre)
        is_far, found = np.any(abs(x) > 1, axis=0), np.full(x.shape[1], np.nan)
        is_near = np.all(abs(x) <= 1, axis=0)
        found[is_near] = series.at(x[:, is_near])
        if is_far.any():
            far = {n: np.broadcast_to(values[n], u.shape[1:]).ravel()[is_far] for n in links}
            found[is_far] = whole.log_rest(
                {n: leading(x, whole.shape) for n, x in far.items()}
            ).ravel()
        return found.reshape(u.shape[1:])

    return replace(whole, log_rest=log_rest) if series else whole


def _is_smooth(prior: Distribution) -> bool:
    """Whether it is a named distribution, or part of one."""
    base = prior.base if isinstance(prior, Truncated) else prior
    return isinstance(base, ClosedForm) and not prior.cuts and len(prior.bulk()) == 1


def _axis(
    name: str, prior: Distribution, centres: Values, log_rest: Callable[[Values], Array]
) -> Axis:
    """A parameter's coordinate. Only an end at which the density is 0 or infinite is stretched.

    Any other is left as a limit, so that a ridge of the density stays straight.
    """
    support, ends = prior.support(), []
    for end, outer, none in zip(map(floats, support), prior.ends(), (-np.inf, np.inf), strict=True):
        if np.any(np.isfinite(end)):
            is_regular = np.isfinite(prior.logpdf(end) + log_rest({**centres, name: end}))
            end = np.where(is_regular, np.where(outer == end, none, outer), end)
        ends.append(end.flat[0] if np.all(end == end.flat[0]) else end)
    return Axis(Name(name), Link(*ends), *support)


def _joint_peaks(whole: Coordinates, start: Values | None = None) -> Peaks:
    """Climb from `start`; else from the priors' centres or from 0, where least overflows."""
    bulk = [on_link(whole.axes[n].link, *prior.bulk()[0]) for n, prior in whole.priors.items()]
    centre, width = (floats([flat(x[i], whole.shape) for x in bulk]) for i in (0, 1))
    if start:
        centre = floats([flat(u, whole.shape) for u in whole.of(start)])
    choices = floats(list(product((1,) if start else (1, 0), repeat=len(centre)))).T
    return climbed(whole.log_density, centre[:, None] * choices[..., None], width, *whole.limits)


def _is_proved(route: SinglePeak) -> bool:
    """Whether there can be no mass apart from this peak's.

    A concave likelihood falls away on every side of its top. If it and the prior are both nearly
    as high here as anywhere, then their product cannot rise again once it has died away.
    """
    if route.concavity is None:
        return False
    if not _is_log_concave(route) and np.any(_likelihood_gain(route) > CONFLICT):
        return False
    for name, prior in route.whole.priors.items():
        if not np.all(prior.proper):
            if name in route.concavity.may_level_off:
                return False
            continue
        here, top = (
            prior.link_logpdf(prior.link, prior.link.coordinate(x))
            for x in (route.mode[name], typical(prior))
        )
        is_level = prior.logpdf(route.mode[name]) > prior.logpdf(typical(prior)) - CONFLICT
        if not np.all((here > top - CONFLICT) | is_level) and not _is_log_concave(route):
            return False
    return True


def _likelihood_gain(route: SinglePeak) -> Array:
    """How much higher the log-likelihood can climb from the posterior's peak, in each cell."""
    whole, peaks = route.whole, route.peaks

    def log_likelihood(u: Array, cell: Index) -> Array:
        logs = on_batch(lambda *u: whole.log_rest(whole.point(u)[0]), whole.shape, cell, *u)
        return np.where(logs < np.inf, logs, -np.inf)

    start, width = peaks.centre[:, None], np.einsum("iim->im", peaks.precision) ** -0.5
    top = climbed(log_likelihood, start, width, *whole.limits).height
    return floats(top - log_likelihood(start, np.arange(len(top)))[0])


def _concavity_along(
    route: SinglePeak, name: str, formula: RowSum, positive: Collection[str]
) -> Concavity | None:
    """The formula's concavity at each value of this shape or scale, if a scan of those slices
    over the prior's whole range finds that they fall away on both sides."""
    prior, link, shape = route.whole.priors[name], route.whole.axes[name].link, route.whole.shape
    if not np.all(prior.proper) or not only_scales(formula, name):
        return None
    ((centre, width),) = route.extent(name).bulk
    u = link.coordinate(np.maximum(centre, width / 10) * np.exp(leading(SCANNED, shape)))
    u = np.clip(u, *limits_on(link, *prior.support()))
    logs = prior.link_logpdf(link, u)
    u = np.where(logs > logs[len(u) // 2] - 2 * SCAN_DEPTH, u, np.nan)
    slices = concavity(
        formula, {**route.fixed, name: np.where(np.isnan(u), centre, link.inside(u))}, positive
    )
    if not slices or not (margin := next(route.margins(Name(name)), None)):
        return None
    u = u.reshape(len(u), -1)
    heights, (row, cell) = np.full(u.shape, -np.inf), np.nonzero(~np.isnan(u))
    heights[row, cell] = margin.profile(u[row, cell], cell)
    rises = np.diff(np.maximum(heights - margin.peaks.height, -SCAN_DEPTH), axis=0)
    inward = np.sign(margin.peaks.centre[0] - u[1:]) + np.sign(margin.peaks.centre[0] - u[:-1])
    # Concave slices do not make the whole concave, so a prior in conflict may add a peak.
    return None if np.any(rises * inward < -0.1) else replace(slices, is_whole=False)


def _is_log_concave(route: SinglePeak) -> bool:
    priors = (p.base if isinstance(p, Truncated) else p for p in route.whole.priors.values())
    is_plain = route.concavity is not None and route.concavity.is_plain
    return is_plain and all(np.all(prior.is_log_concave) for prior in priors)
