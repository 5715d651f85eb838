"""Integrals in up to three dimensions of smooth functions that have one peak, many at once.

Newton's method finds each peak, and its curvature gives coordinates in which the peak is round.
There a product rule is taken at rising orders, until two in a row agree.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import combinations

import numpy as np

from priorsweep.arrays import Array, Index, Mask, floats, stacked

LogDensity = Callable[[Array, Index], Array]
"""A function of coordinates, by dimension, node and problem; and of each problem's number."""
Factor = Callable[[Array, Index], Array]

STEP = 0.004  # of the finite differences, in conditional sds
AFAR = floats([6, 20, 70, 300, 3000])  # in sds
MOST_STEPS = 80
HERMITE = {5: np.inf, 8: 1e5, 12: 1e3, 17: 30.0, 24: 0.0}
"""The orders of Gauss-Hermite rules. After each, the most tolerances of error to go on with."""
STRETCHED = {
    1: (16, 23, 32, 45, 64, 91, 128, 181, 256),
    2: (16, 23, 32, 45, 64),
    3: (16, 23, 32, 45, 64),
}
"""The nodes in each dimension of the rules in t = asinh(z / STRETCH), by number of dimensions."""
FOR_A_FACTOR = (77, 108)
"""Further orders, for an integral that cannot be taken slice by slice."""
STRETCH = 2.0
FIRST_REACH, FARTHEST = 2.3, 25.0  # in t
CLEAR = 6.5
"""Hermite's rule takes no notice of a limit that is this many sds away."""
NODES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Peaks:
    """A peak for each problem, within its limits. Problems lie on the last axis."""

    centre: Array
    precision: Array
    """Minus the Hessian; at a limit, plus the square of the slope."""
    height: Array
    is_found: Mask
    low: Array
    high: Array

    def __getitem__(self, index: Index | Mask) -> "Peaks":
        return Peaks(*(getattr(self, f.name)[..., index] for f in fields(self)))

    @property
    def covariance(self) -> Array:
        """By problem, and then by two dimensions."""
        unit = np.einsum("iim->mi", self.precision) ** -0.5
        both = unit[:, :, None] * unit[:, None]
        return floats(np.linalg.inv(np.moveaxis(self.precision, -1, 0) * both) * both)

    @property
    def sd(self) -> Array:
        return floats(np.sqrt(np.einsum("mii->im", self.covariance)))

    @property
    def clearance(self) -> Array:
        """How many sds away the nearer limit is, in each dimension."""
        return floats(np.minimum(self.centre - self.low, self.high - self.centre) / self.sd)


def _derivatives(log_f: LogDensity, u: Array, step: Array, index: Index) -> tuple[Array, Array]:
    """The gradient and minus the Hessian, per `step`, with the problems on the first axis."""
    size, pairs = len(u), list(combinations(range(len(u)), 2))
    eye = np.eye(size)
    ways = floats([*eye, *(eye[i] + eye[j] for i, j in pairs)]).T
    moves = np.hstack([np.zeros((size, 1)), ways, -ways])
    logs = log_f(u[:, None] + moves[:, :, None] * step[:, None], index)
    ahead, behind = np.split(logs[1:] - logs[0], 2)
    bends, precision = -(ahead + behind), np.empty((len(index), size, size))
    precision[:, range(size), range(size)] = bends[:size].T
    for (i, j), bend in zip(pairs, bends[size:], strict=True):
        precision[:, i, j] = precision[:, j, i] = (bend - bends[i] - bends[j]) / 2
    return (ahead - behind)[:size].T / 2, precision


def climbed(log_f: LogDensity, starts: Array, width: Array, low: Array, high: Array) -> Peaks:
    """Each problem's peak between `low` and `high`, from the highest of its `starts`.

    `width` is a guess at the sd in each dimension, given the others.
    """
    size, _, count = starts.shape
    index, eye = np.arange(count), np.eye(size)
    starts = np.clip(starts, low[:, None], high[:, None])
    heights = log_f(starts, index)
    centre, height = starts[:, heights.argmax(axis=0), index], heights.max(axis=0)
    height[np.any(low >= high, axis=0)] = -np.inf
    width, trust = np.minimum(width, high - low), np.ones(count)
    found, is_found = np.repeat(eye[..., None], count, -1), np.zeros(count, dtype=bool)
    index = index[np.isfinite(height)]
    for _ in range(MOST_STEPS):
        if not len(index):
            break
        u, first, last, unit = (x[:, index] for x in (centre, low, high, width))
        share = np.clip(1e-5 * np.sqrt(abs(height[index])), STEP, 0.3)  # well above rounding
        inner = np.clip(u, first + 1.5 * share * unit, last - 1.5 * share * unit)
        slope, precision = _derivatives(log_f, inner, share * unit, index)
        slope, precision = slope / share[:, None], precision / share[:, None, None] ** 2
        is_finite = np.all(abs(precision) + abs(slope)[:, None] < 1e100, axis=(1, 2))  # and squares
        slope[~is_finite], precision[~is_finite] = 0.0, 1e4 * eye
        slope += np.einsum("mij,jm->mi", precision, (inner - u) / unit)
        is_held = ((u <= first).T & (slope < 0)) | ((u >= last).T & (slope > 0))
        precision += eye * np.where(is_held, slope**2, 0.0)[:, None]
        bend = np.clip(abs(np.einsum("mii->mi", precision)), 1 / 16, 1e8)
        is_free = ~is_held[:, None] & ~is_held[..., None]
        inverse = _made_positive(np.where(is_free, precision, eye), -1)
        slope = np.where(is_held, 0.0, slope)
        step = np.einsum("mij,mj->im", inverse, slope)
        is_flat = abs(np.einsum("im,mi->m", step, slope)) < 1e-3
        is_done = is_finite & is_flat & np.all(bend < 25, axis=1)
        precision = _made_positive(precision + eye * (unit / (last - first)).T[:, None] ** 2, 1)
        found[..., index] = np.moveaxis(precision, 0, -1) / (unit * unit[:, None])
        is_found[index] = is_done
        width[:, index] = np.minimum(unit / np.sqrt(bend.T), last - first)
        index, u, step = index[~is_done], u[:, ~is_done], (step * unit)[:, ~is_done]
        if not len(index):
            break
        shares = np.vstack([np.ones(len(index)), np.outer([3, 0.3, 0.03], trust[index])])
        tries = u[:, None] + shares * step[:, None]
        tries = np.clip(tries, low[:, None, index], high[:, None, index])
        heights = log_f(tries, index)
        best = heights.argmax(axis=0), np.arange(len(index))
        rises = heights[best] > height[index]
        centre[:, index] = np.where(rises, tries[:, best[0], best[1]], u)
        height[index] = np.fmax(heights[best], height[index])
        trust[index] = np.where(rises, shares[best], trust[index] / 300)
        index = index[(trust[index] > 1e-14) & np.isfinite(height[index])]
    return Peaks(centre, found, height, is_found, low, high)


def other_summits(log_f: LogDensity, peaks: Peaks) -> tuple[Array, Array]:
    """Where climbs end that start far from each peak along each axis, and how high that is.

    The height is -inf for a climb that returns to the peak, or that stalls below it.
    """
    size, count = peaks.centre.shape
    moves = np.kron(np.eye(size), [*-AFAR, *AFAR])
    own = np.tile(np.arange(count), moves.shape[1])
    starts = (peaks.centre[:, None] + moves[..., None] * peaks.sd[:, None]).reshape(size, 1, -1)
    first = peaks[own]
    ends = climbed(lambda u, i: log_f(u, own[i]), starts, first.sd, first.low, first.high)
    is_apart = np.any(abs(ends.centre - first.centre) > first.sd, axis=0)
    counts = is_apart & (ends.is_found | (ends.height > first.height))
    heights = np.where(counts, ends.height, -np.inf)
    return ends.centre.reshape(size, -1, count), heights.reshape(-1, count)


def _made_positive(matrices: Array, power: int) -> Array:
    """A power of symmetric matrices, whose eigenvalues are first made positive."""
    values, vectors = np.linalg.eigh(matrices)
    values = np.maximum(abs(values), 1e-11 * (1 + abs(values).max(axis=1, keepdims=True)))
    return floats(np.einsum("mik,mk,mjk->mij", vectors, values**power, vectors))


@cache
def _hermite(order: int, size: int) -> tuple[Array, Array]:
    """The nodes and log weights of a product rule for a plain integral, less its far corners."""
    x, weights = np.polynomial.hermite_e.hermegauss(order)
    choice = np.indices((order,) * size).reshape(size, -1)
    z, log_weights = x[choice], np.log(weights)[choice].sum(axis=0)
    kept = log_weights > -14 - 1.8 * order  # a fixed depth would hide the same tail from every rule
    return z[:, kept], (log_weights + (z**2).sum(axis=0) / 2)[kept]


@cache
def _on_unit_interval(order: int) -> tuple[Array, Array]:
    """The nodes and the weights, each of the midpoint rule and then of Gauss-Legendre."""
    x, weights = np.polynomial.legendre.leggauss(order)
    even = (np.arange(order) + 0.5) / order
    return floats([even, (1 + x) / 2]), floats([np.full(order, 1 / order), weights / 2])


class _Rules:
    """Product rules about some peaks, and the latest result of each problem.

    In u = centre + root z the root is triangular, with the nearest limits first. So each limit is a
    limit on one z, given those before it.
    """

    def __init__(self, log_f: LogDensity, peaks: Peaks, factor: Factor | None) -> None:
        self.log_f, self.peaks, self.factor = log_f, peaks, factor
        size, count = peaks.centre.shape
        order, every = np.argsort(np.minimum(peaks.clearance, 30), 0, "stable"), np.arange(count)
        self.order, self.size = order, size
        ordered = peaks.covariance[every[:, None, None], order.T[:, :, None], order.T[:, None]]
        sd = peaks.sd[order, every].T
        correlation = _made_positive(ordered / sd[:, :, None] / sd[:, None], 1)
        self.root = np.moveaxis(np.linalg.cholesky(correlation) * sd[:, :, None], 0, -1)
        self.limits = floats([(x - peaks.centre)[order, every] for x in (peaks.low, peaks.high)])
        self.reach = np.full((2, size, count), FIRST_REACH)
        self.results, self.error = np.full((4, count), -np.inf), np.full(count, np.inf)
        self.log, self.mean, self.moments = self.results[0], self.results[1], self.results[2:]

    def _summed(self, z: Array, log_weights: Array, index: Index) -> Array:
        """Record a rule's results and their change. Returns each node's density over the total."""
        peaks, root = self.peaks[index], self.root[..., index]
        z = np.broadcast_to(z, (self.size, z.shape[1], len(index)))
        moves = floats([sum(root[i, j] * z[j] for j in range(i + 1)) for i in range(self.size)])
        if np.any(self.order[:, index] != np.arange(self.size)[:, None]):
            moves = np.take_along_axis(moves, np.argsort(self.order[:, None, index], 0), 0)
        u = peaks.centre[:, None] + moves
        inside = np.clip(u, peaks.low[:, None], peaks.high[:, None])
        logs = np.where((u == inside).all(axis=0), self.log_f(inside, index), -np.inf)
        top = (logs + log_weights).max(axis=0)
        terms = np.exp(logs + log_weights - top)
        total = terms.sum(axis=0)
        shares, density = terms / total, np.exp(logs - top) / total
        log = top + np.log(total) + np.log(np.einsum("iim->im", root)).sum(axis=0)
        # Two rules may agree on the total by chance, but hardly on these means as well.
        checks = z.sum(axis=0), (z**2).sum(axis=0)
        checks = checks[0] / np.sqrt(1 + checks[1] / 100), checks[1] / (1 + checks[1] / 100)
        moments = floats([(shares * x).sum(axis=0) for x in checks])
        error = np.maximum(
            abs(log - self.log[index]), abs(moments - self.moments[:, index]).max(axis=0) / 100
        )
        if self.factor:
            values = np.where(shares > 0, self.factor(inside, index), 0.0)
            mean, size = ((shares * x).sum(axis=0) for x in (values, abs(values)))
            error = np.maximum(error, abs(mean - self.mean[index]) / size)
            self.mean[index], density = mean, density * np.maximum(1, abs(values) / size)
        self.log[index], self.moments[:, index] = log, moments
        self.error[index] = np.where(np.isnan(error), np.inf, error)
        return floats(density)

    def hermite(self, order: int, index: Index) -> None:
        z, log_weights = _hermite(order, self.size)
        for part in _parts(index, len(log_weights)):
            self._summed(z[..., None], log_weights[:, None], part)

    def stretched(self, order: int, index: Index, cutoff: Array, across: int = 0) -> Index:
        """Take the rule, and fit its reach to where the density in t is above `cutoff`.

        With `across`, every dimension but the first has Hermite's rule of that order instead.
        Returns the problems for which some reach is enough.
        """
        before, short = self.results.copy(), index
        while len(short):
            self.results[:, short] = before[:, short]
            parts = _parts(short, order * (across or order) ** (self.size - 1))
            short = short[np.hstack([self._stretched(order, x, cutoff[x], across) for x in parts])]
            self.error[short] = np.inf
            short = short[self.reach[..., short].max(axis=(0, 1)) < FARTHEST]
        return np.asarray(index[self.reach[..., index].max(axis=(0, 1)) < FARTHEST])

    def _stretched(self, order: int, index: Index, cutoff: Array, across: int) -> Mask:
        """The midpoint rule is the better one, unless a limit cuts the density short.

        Returns whether the reach was too short.
        """
        nodes, weights = (x[:, :, None] for x in _on_unit_interval(order))
        reach, root = self.reach[..., index], self.root[..., index]
        t, log_weights = np.empty((0, 1, len(index))), np.zeros((1, len(index)))
        for i in range(1 if across else self.size):
            shift = np.einsum("jm,jnm->nm", root[i, :i], STRETCH * np.sinh(t))
            ends = np.arcsinh((self.limits[:, i][:, None, index] - shift) / root[i, i] / STRETCH)
            first, last = np.clip(ends, -reach[0, i], reach[1, i])[:, :, None]
            is_cut = (first > -reach[0, i]) | (last < reach[1, i])
            own = first + (last - first) * np.where(is_cut, nodes[1], nodes[0])
            lengths = (last - first) * np.where(is_cut, weights[1], weights[0])
            log_weights = (log_weights[:, None] + np.log(lengths)).reshape(-1, len(index))
            t = np.concatenate([np.repeat(t, order, axis=1), own.reshape(1, -1, len(index))])
        stretch = (STRETCH * np.cosh(t)).prod(axis=0)
        z, log_weights = STRETCH * np.sinh(t), log_weights + np.log(stretch)
        if across:
            others, more = _hermite(across, self.size - 1)
            t, z, stretch = (np.repeat(x, len(more), axis=-2) for x in (t, z, stretch))
            others = np.tile(others, order)[..., None] + 0 * z
            z, reach = np.concatenate([z, others]), reach[:, :1]
            log_weights = (log_weights[:, None] + more[:, None]).reshape(-1, len(index))
        matters = ~(self._summed(z, log_weights, index) * stretch < cutoff)
        needed = floats([np.max(s * t, axis=1, where=matters, initial=0.0) for s in (-1, 1)])
        spacing = reach.sum(axis=0) / order
        is_short = needed > reach - 0.75 * spacing
        fitted = np.where(is_short, 1.25 * reach + 0.3, needed + 1.4 * spacing)
        self.reach[:, : len(t), index] = fitted
        return np.asarray(is_short.any(axis=(0, 1)))


def _parts(index: Index, nodes: int) -> list[Index]:
    size = max(1, NODES_AT_ONCE // nodes)
    return [index[start : start + size] for start in range(0, len(index), size)]


def integrals(
    log_f: LogDensity,
    peaks: Peaks,
    tolerance: Array,
    factor: Factor | None = None,
) -> tuple[Array, Array, Array]:
    """The log of each integral, the mean of any `factor`, and the relative error of both.

    The error is the change from the rule before, and is over `tolerance` where none settled.
    """
    rules = _Rules(log_f, peaks, factor)
    is_open = np.isfinite(peaks.height)
    rules.error[peaks.height == -np.inf] = 0.0
    limits, cutoff = np.sum(~(peaks.clearance > CLEAR), axis=0), tolerance / 100
    for count in range(min(rules.size, 2)):  # of the dimensions in which a limit is near
        index = np.flatnonzero(is_open & peaks.is_found & (limits == count))
        for (order, most), along in zip(HERMITE.items(), STRETCHED[rules.size], strict=False):
            if count:
                index = rules.stretched(along, index, cutoff, order)
            else:
                rules.hermite(order, index)
            excess = rules.error[index] / tolerance[index]
            index = index[(excess > 1) & (excess <= most)]
    index = np.flatnonzero(is_open & (rules.error > tolerance))
    rules.moments[:, index], rules.reach[..., index] = np.nan, FIRST_REACH
    for order in STRETCHED[rules.size] + (FOR_A_FACTOR if factor else ()):
        index = rules.stretched(order, index, cutoff)
        index = index[rules.error[index] > tolerance[index]]
    if rules.size > 1 and not factor and len(index := np.flatnonzero(rules.error > tolerance)):
        log, error = _by_slices(
            lambda u, some: log_f(u, index[some]), peaks[index], tolerance[index]
        )
        is_met = error <= tolerance[index]
        rules.log[index[is_met]], rules.error[index[is_met]] = log[is_met], error[is_met]
    return rules.log, rules.mean, rules.error


def ridge_starts(peaks: Peaks, u: Array) -> tuple[Array, Array]:
    """Starts and widths from which to climb in the other dimensions, with the first held at u."""
    covariance = peaks.covariance
    ridge = (covariance[:, 1:, 0] / covariance[:, :1, 0]).T * (u - peaks.centre[0])
    z = abs(u - peaks.centre[0]) / peaks.sd[0] + 1e-9
    bent = np.arcsinh(z) / z  # far out, a ridge may rise only as a log
    starts = peaks.centre[1:, None] + stacked([1, 0.3, 4 * bent, bent, 0]) * ridge[:, None]
    return starts, np.einsum("iim->im", peaks.precision)[1:] ** -0.5


def held(log_f: LogDensity, u: Array, problem: Index) -> LogDensity:
    """The function of the other dimensions, with the first held at each u of these problems."""

    def log_slice(others: Array, index: Index) -> Array:
        first = np.broadcast_to(u[index], (1, *others.shape[1:]))
        return log_f(np.concatenate([first, others]), problem[index])

    return log_slice


def _by_slices(log_f: LogDensity, peaks: Peaks, tolerance: Array) -> tuple[Array, Array]:
    """Where a ridge bends too much for one rule, each slice across it gets a rule of its own.

    The slices hold the last dimension, which is where models tend to list a shape or a scale.
    """
    worst, turned = np.zeros(len(tolerance)), np.roll(np.arange(len(peaks.centre)), 1)
    rows = {name: getattr(peaks, name)[turned] for name in ("centre", "low", "high")}
    peaks = replace(peaks, precision=peaks.precision[turned][:, turned], **rows)

    def log_margin(nodes: Array, index: Index) -> Array:
        found, is_alive = np.zeros(nodes.shape[1:]), worst[index] <= tolerance[index]
        if not is_alive.any():
            return floats(found - nodes[0] ** 2)  # no more work goes into what has failed
        u, problem = nodes[0][:, is_alive].ravel(), np.tile(index[is_alive], len(found))
        each = peaks[problem]
        log_slice = held(lambda u, some: log_f(np.roll(u, -1, axis=0), some), u, problem)
        own = climbed(log_slice, *ridge_starts(each, u), each.low[1:], each.high[1:])
        stretch = np.hypot(1, (u - each.centre[0]) / each.sd[0])
        share = np.clip(np.exp(own.height - each.height + 3) * stretch, 1e-30, 1)
        logs, _, errors = integrals(log_slice, own, tolerance[problem] / share)
        np.maximum.at(worst, problem, np.minimum(errors, 1e3) * share * (1 - 1e-9))
        found[:, is_alive] = np.fmax(logs, -np.inf).reshape(len(found), -1)
        return found

    first = replace(
        peaks,
        centre=peaks.centre[:1],
        precision=peaks.sd[None, :1] ** -2,
        is_found=np.zeros(len(worst), dtype=bool),  # Hermite's rule would not do
        low=peaks.low[:1],
        high=peaks.high[:1],
    )
    log, _, error = integrals(log_margin, first, tolerance)
    return log, np.maximum(error, worst)
