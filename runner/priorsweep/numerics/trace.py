"""Several functions sampled along several lines, and three ways to add points where they matter.

`look_closer` adds points where a function is not yet resolved, `climb` at its peaks, and `solve`
where its state changes. A value's state is its sign, or null, or skipped. Every function is
evaluated at every point that is kept, so a feature that one function reveals is seen in all.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Numbers, floats
from priorsweep.numerics.batches import ranks
from priorsweep.numerics.logs import EPSILON
from priorsweep.numerics.peaks import PROBE, refine_peaks
from priorsweep.numerics.polynomials import Polynomial, likely_root, smooth_peaks
from priorsweep.numerics.roots import narrow_bracket, sparing

Probe = Callable[[Sequence[int], Array, Index], tuple[Array, Mask]]
"""Evaluates some functions, by their rows, at some places, each on the line that is given for it.

It returns their values, and a mask of those that could not be computed.
"""

NULL, SKIPPED = 2, 3  # the states of a value, besides its sign
SAME_PLACE = 1e-12  # places that differ by this share are one
LEVEL = 1e-11  # a rise of this share of a value is rounding, and makes no peak
NOISE = 1e-9  # the share of a value that may be the error of quadrature
RESOLVED = 1e-5  # five points are resolved if a cubic fits them to this share of their spread
SPLIT, MOST_SPLITS = 4, 6  # an unresolved interval is cut in four, up to six times over
WIDEST_RATIO = 3.01  # of two neighbours, if a cubic is fitted in their logs
ROUGHLY = 2e-3  # the same for costly points, of the whole line's spread. Their intervals are halved
FINEST_CUT = 2e-3
"""No interval shorter than this share of the grid's step is cut, for a jump is never resolved."""
TIED = 2e-14
"""In root finding a margin of exactly 0 counts as this size, which it has at the edge of a tie."""
BESIDE_TIE = 2.5 * TIED  # so far from a point in a tie, a margin has left it on both sides
WIDEST_TIE = 20  # in units of `blur`: the edges of a narrower tie are rounding, and are not sought
MOST_CHANGES = 16
"""The most changes of state that are solved between two neighbouring points."""
NEAREST = 3  # points on each side, through which a polynomial suggests where to look
CLEAR_SLOPE = 0.25  # the most that one point fewer may change a slope whose sign is trusted
RECLIMBED = 16  # a peak is climbed again if its neighbours have come this many times closer


class Trace:
    """The points seen so far, sorted by `line` and then by place `x`, with the functions' values.

    `values` has a row for each function and a column for each point. A value that could not be
    computed is NaN, as a null is, and is also marked in `skipped`.
    """

    def __init__(
        self, look: Probe, grid: Array, values: Array, skipped: Mask, is_log: bool = False
    ) -> None:
        """`grid` has an ascending row for each line, and `values` a column for each point of it."""
        self.look, self.values, self.skipped = look, values, skipped
        self.lines, self.x = len(grid), grid.ravel()
        self.line = np.repeat(np.arange(self.lines), grid.shape[1])
        self.order = np.arange(grid.size)
        """Each point's number in the order in which they were seen."""
        self.is_log = is_log
        """Whether the functions are likely to be smoother in the log of the place."""
        self.is_costly = False
        """Whether each point is so costly that a line is resolved only roughly."""
        self.follows: Mapping[int, int] = {}
        """For a row that is a monotone function of another, that other. They share their peaks."""
        self._climbed: dict[int, tuple[Array, Array]] = {}
        """By row, its peaks as sorted `keys_of`, and the width of the bracket that each was in."""
        self._opens = np.zeros(0, dtype=bool)
        steps = np.diff(grid)
        self.step = np.min(steps, axis=1, where=steps > 0, initial=np.inf)
        """The shortest step of each line's grid."""
        self.step[np.isinf(self.step)] = 0

    def add(self, x: Array, line: Index) -> None:
        """Evaluate every function at those places x on these lines that are new, and keep them."""
        if not x.size:
            return
        known, new = keys_of(self.line, self.x), np.unique(keys_of(line, x))
        at = np.searchsorted(known, new)
        unseen = known[np.minimum(at, len(known) - 1)] != new
        if not unseen.any():
            return
        at, x, line = at[unseen], new.imag[unseen], new.real[unseen].astype(np.intp)
        values, skipped = self.look(range(len(self.values)), x, line)
        self.order = np.insert(self.order, at, len(self.x) + np.arange(len(x)))
        self.x, self.line = np.insert(self.x, at, x), np.insert(self.line, at, line)
        self.values = np.insert(self.values, at, values, axis=1)
        self.skipped = np.insert(self.skipped, at, skipped, axis=1)

    def blur(self, points: Index | slice) -> Array:
        """For each of these points, the distance within which another counts as the same place."""
        return floats(SAME_PLACE * (abs(self.x[points]) + self.step[self.line[points]]))

    def neighbours(self) -> Mask:
        """Whether each point but the last is on the same line as the next."""
        return np.asarray(self.line[1:] == self.line[:-1])

    def states(self, row: int, signed: bool) -> Index:
        """A function's state at each point: NULL, SKIPPED, or its sign (0 unless `signed`)."""
        return _states(self.values[row], self.skipped[row], signed)

    def changes(self, row: int) -> tuple[Array, Array, Index]:
        """The ends and the line of each interval across which a function's state changes."""
        low = np.flatnonzero(np.diff(self.states(row, signed=True)) * self.neighbours())
        return self.x[low], self.x[low + 1], self.line[low]

    def look_closer(self, rows: Sequence[int], most: int) -> bool:
        """Add up to about `most` points to each line, first where these `rows` are least resolved.

        Returns whether any were added.
        """
        split = 2 if self.is_costly else SPLIT
        before, left = len(self.x), np.full(self.lines, most // (split - 1))
        for _ in range(MOST_SPLITS if left.any() and rows and before > 4 else 0):
            roughness = self._roughness(rows)
            rough = np.flatnonzero(roughness)
            rough = rough[np.argsort(-roughness[rough], kind="stable")]
            line = self.line[rough]
            rough = rough[2 * ranks(line, self.lines) < left[line]]  # half is kept for later
            if not rough.size:
                break
            left -= np.bincount(self.line[rough], minlength=self.lines)
            cuts = np.outer(np.arange(1, split) / split, self.x[rough + 1] - self.x[rough])
            self.add((self.x[rough] + cuts).ravel(), np.tile(self.line[rough], split - 1))
        return len(self.x) > before

    def is_resolved(self, row: int) -> bool:
        """Whether the points so far show all of a function's course."""
        return len(self.x) > 4 and not self._roughness([row]).any()

    def _roughness(self, rows: Sequence[int]) -> Array:
        """For each interval, by what share a cubic misses five points about it; 0 if resolved.

        The best cubic misses them by |sum(w f)| / sum(|w|), where w are the weights of the fourth
        divided difference. Costly points may fit a cubic either in the place or in its log, unless
        the log sets one of them so far from the rest that it has no weight.
        """
        scales = [np.log(self.x) if self.is_log else self.x]
        if self.is_costly and not self.is_log and self.x.min() > 0:
            is_apart = np.append(self.x[1:] > WIDEST_RATIO * self.x[:-1], False)
            scales.append(np.where(is_apart, np.nan, np.log(self.x)))
        weights, line = floats([_fourth_difference(x) for x in scales]), self.line[:-4]
        first = np.searchsorted(self.line, np.arange(self.lines))
        open_ = self._open()
        unbroken = open_[:-3] & open_[1:-2] & open_[2:-1] & open_[3:]
        roughness = np.zeros(len(open_))
        for row in rows:
            finite = np.isfinite(self.values[row])
            sizes = np.where(finite, abs(self.values[row]), 0)
            f, typical = _fives(self.values[row]), self._mean_by_line(sizes)[line]
            miss = np.fmin.reduce(abs(np.einsum("skp,kp->sp", weights, f)))
            some = np.flatnonzero(unbroken & (miss > NOISE * typical))
            miss, f = miss[some], f[:, some]
            size = abs(f).max(axis=0) + typical[some]
            allowed = RESOLVED * np.ptp(f, axis=0)
            if self.is_costly:
                own = np.where(finite, self.values[row], np.nan)
                spread = np.fmax.reduceat(own, first) - np.fmin.reduceat(own, first)
                allowed = ROUGHLY * spread[line[some]]
            share = np.where(miss > allowed + NOISE * size, miss / size, 0)
            for shift in range(4):
                roughness[some + shift] = np.maximum(roughness[some + shift], share)
            known = ~self.skipped[row]
            roughness[open_ & (finite[1:] != finite[:-1]) & known[1:] & known[:-1]] = 1
        return np.where(np.diff(self.x) > FINEST_CUT * self.step[self.line[1:]], roughness, 0)

    def _mean_by_line(self, values: Array) -> Array:
        """The mean of `values` on each line, by length, so that crowded points count little."""
        width = np.append(np.diff(self.x) * self.neighbours(), 0)
        least = np.minimum(values, np.roll(values, -1))
        first = np.searchsorted(self.line, np.arange(self.lines))
        return floats(np.add.reduceat(least * width, first) / np.add.reduceat(width, first))

    def _open(self) -> Mask:
        """Whether each interval has room for a search.

        Those about a solved change or a jump have none.
        """
        if len(self._opens) != len(self.x) - 1:
            self._opens = self.neighbours() & (np.diff(self.x) > 100 * self.blur(slice(1, None)))
        return self._opens

    def climb(self, aims: Sequence[tuple[int, float | None, int | None]]) -> None:
        """Add the peaks of several functions. Each aim is a (row, sign, most) for `_tops`.

        A top at the end of a stretch is a peak already, unless the function rises just beside it.
        The functions mostly share those ends, and so are tried there together.
        """
        every = [tops for aim in aims if len((tops := self._tops(*aim)).point)]
        if not every:
            return
        probes = [keys_of(self.line[each.point], each.probe)[each.at_end] for each in every]
        keys = np.unique(np.concatenate(probes))
        rows = sorted({each.row for each in every if each.at_end.any()})
        probed = self.look(rows, keys.imag, keys.real.astype(np.intp))[0] if rows else floats([])
        found = []
        for tops, own in zip(every, probes, strict=True):
            beside = np.full(len(tops.point), np.nan)
            if len(own):
                beside[tops.at_end] = probed[rows.index(tops.row), np.searchsorted(keys, own)]
            found.append(self._peaks(tops, beside))
        self.add(*map(np.concatenate, zip(*found, strict=True)))

    def _tops(self, row: int, sign: float | None, most: int | None) -> "_Tops":
        """The `most` highest local maxima of sign * row on each line, less those climbed before.

        Without a sign, they are the row's nearest approaches to 0, where it may cross and return.
        """
        values, states = self.values[row], self.states(row, signed=sign is None)
        height = -abs(values) if sign is None else sign * values
        alike = np.concatenate([[False], self._open() & (states[1:] == states[:-1]), [False]])
        rise = np.where(alike, np.diff(height, prepend=0, append=0), 0)
        top = np.flatnonzero((rise[:-1] >= 0) & (rise[1:] <= 0))
        top = top[np.maximum(rise[top], -rise[top + 1]) > LEVEL * abs(height[top])]
        top = top[values[top] != 0] if sign is None else top
        if sign is None and self.is_costly:  # a steady run up to a change of sign is no approach
            near = self._near(row, top)[1]
            rises = np.diff(near, axis=0)
            is_steady = ~(np.any(rises <= 0, axis=0) & np.any(rises >= 0, axis=0))
            top = top[~is_steady | np.isnan(near[NEAREST - 1] + near[NEAREST + 1])]
        if self.is_costly:
            rising = -np.sign(values[top]) if sign is None else sign
            top = top[~self._clearly_falls(row, top, rising, 1 * alike[top + 1] - alike[top])]
        if most is not None:
            top = top[np.argsort(-height[top], kind="stable")]
            top = top[ranks(self.line[top], self.lines) < most]
        low, high = self.x[top - alike[top]], self.x[top + alike[top + 1]]
        keys, widths = self._climbed.get(self.follows.get(row, row), (np.zeros(0),) * 2)
        if len(keys):
            own = keys_of(self.line[top], self.x[top])
            at = np.minimum(np.searchsorted(keys, own), len(keys) - 1)
            is_new = (keys[at] != own) | (RECLIMBED * (high - low) < widths[at])
            top, low, high = top[is_new], low[is_new], high[is_new]
        signs = -np.sign(values[top]) if sign is None else np.full(len(top), sign)
        return _Tops(row, top, signs, low, self.x[top], high)

    def _clearly_falls(self, row: int, points: Index, sign: Numbers, inward: Index) -> Mask:
        """Whether sign * row is seen to fall from each of some ends, without a try beside it.

        `inward` is the direction away from the end, or 0 for a point that is not at one.
        """
        (x, f), coordinate = self._near(row, points), np.log if self.is_log else floats
        polynomial = Polynomial(coordinate(x), f, here := coordinate(self.x[points]))
        slope, rough = (polynomial.at(here, without)[1] for without in (0, 1))
        is_clear = (polynomial.count > NEAREST) & (abs(slope - rough) < CLEAR_SLOPE * abs(slope))
        return np.asarray(is_clear & (sign * inward * slope < 0))

    def _peaks(self, tops: "_Tops", beside: Array) -> tuple[Array, Index]:
        """The places and lines of the peaks that lie off the `tops`, given the probes' values."""
        row, line, x = tops.row, self.line[tops.point], tops.start.copy()
        heights = tops.sign * self.values[row, tops.point]
        if len(some := np.flatnonzero(~tops.at_end | (tops.sign * beside > heights))):

            def height_at(x: Array, which: Index) -> Array:
                values = self.look([row], x, line[some[which]])[0][0]
                return floats(tops.sign[some[which]] * values)

            near, f = self._near(row, tops.point[some])
            # A probe becomes the middle point, and the end takes a place that is empty beyond it.
            ends = np.flatnonzero(tops.at_end[some])
            beyond = np.where(tops.start == tops.low, 0, -1)[some[ends]]
            for points, probes in ((near, tops.probe), (f, beside)):
                points[beyond, ends] = points[NEAREST, ends]
                points[NEAREST, ends] = probes[some[ends]]
            low, high = tops.low[some], tops.high[some]
            top, height, is_settled = smooth_peaks(
                height_at, near, tops.sign[some] * f, low, high, self.is_log
            )
            low, high = np.where(is_settled, top, [low, high])
            top, height = refine_peaks(sparing(height_at, top, height), low, top, high, height)
            gained = height - heights[some] > 4 * EPSILON * abs(heights[some])
            x[some[gained]] = top[gained]
        owner = self.follows.get(row, row)
        keys, widths = self._climbed.get(owner, (np.zeros(0),) * 2)
        keys, first = np.unique(np.append(keys_of(line, x), keys), return_index=True)
        self._climbed[owner] = keys, np.append(tops.high - tops.low, widths)[first]
        return x[x != tops.start], line[x != tops.start]

    def _near(self, row: int, points: Index) -> tuple[Array, Array]:
        """The places and a row's values about each of some points, which are in the middle row.

        They are NaN beyond the line's end, a value that is not finite, or a change that is solved.
        """
        each = np.clip(points + np.arange(-NEAREST, NEAREST + 1)[:, None], 0, len(self.x) - 1)
        f, is_open = self.values[row, each], np.append(self._open(), False)[each[:-1]]
        is_open &= np.isfinite(f[1:] + f[:-1]) & (each[1:] > each[:-1])
        before = np.logical_and.accumulate(is_open[NEAREST - 1 :: -1])[::-1]
        after = np.logical_and.accumulate(is_open[NEAREST:])
        is_near = np.vstack([before, np.ones(len(points), dtype=bool), after])
        return np.where(is_near, self.x[each], np.nan), np.where(is_near, f, np.nan)

    def solve(self, row: int, signed: bool = True) -> None:
        """Add points about each change of a function's state, until its two sides are at one place.

        One interval may hold several changes, as when false lies between null and true. A failure
        to compute is slow, so the edge of what is skipped is found only roughly.
        """
        for _ in range(MOST_CHANGES):
            states = self.states(row, signed)
            low = np.flatnonzero((states[1:] != states[:-1]) & self.neighbours())
            at_gap = self.skipped[row, low] | self.skipped[row, low + 1]
            enough = np.where(at_gap, FINEST_CUT * self.step[self.line[low]], self.blur(low))
            is_tie = np.ptp(self.values[row, [low, low + 1]], axis=0) < 4 * BESIDE_TIE
            is_tie &= np.any(self.values[row, [low, low + 1]] == 0, axis=0)
            wide = self.x[low + 1] - self.x[low] > enough * np.where(
                is_tie | (self.is_costly & ~at_gap), WIDEST_TIE, 1
            )
            if not wide.any():
                return
            self.narrow(row, signed, low[wide], (at_gap * enough / 4)[wide])

    def narrow(self, row: int, signed: bool, low: Index, slack: Numbers = 0.0) -> None:
        """After each of the points `low`, add points on both sides of where its state ends.

        A search stops early if it meets a place that is skipped. `slack` adds to its tolerance.
        """
        line, a, b = self.line[low], self.x[low], self.x[low + 1]
        before = _states(self.values[row, low], self.skipped[row, low], signed)
        at_gap = self.skipped[row, low] | self.skipped[row, low + 1]
        f_a, f_b = self.values[row, low], self.values[row, low + 1]
        tie = np.maximum(BESIDE_TIE * (b - a) / abs(f_b - f_a), self.blur(low) / 10)
        is_narrow = signed & (np.sign(f_a) == -np.sign(f_b)) & (tie < WIDEST_TIE * self.blur(low))
        nearest = np.array([a, b, a])  # the last places seen unchanged, changed and skipped

        def side(values: Array, skipped: Mask, before: Index) -> Array:
            """The value's size, negative while its state is as it was at the low end."""
            sized = np.isfinite(values) & signed & (before < NULL)
            size = np.where(sized, np.where(values == 0, TIED, abs(values)), 1.0)
            return np.where(_states(values, skipped, signed) == before, -size, size)

        def side_at(x: Array, which: Index) -> Array:
            (values,), (skipped,) = self.look([row], x, line[which])
            found, stops = side(values, skipped, before[which]), skipped & ~at_gap[which]
            nearest[np.where(stops, 2, found > 0), which] = x
            ties = (values == 0) & is_narrow[which]
            nearest[:, which[ties]] = x[ties] + np.outer([-1, 1, 0], tie[which[ties]])
            return np.where(stops | ties, np.nan, found)

        at_a, at_b = (
            side(self.values[row, i], self.skipped[row, i], before) for i in (low, low + 1)
        )
        step = self.step[line]
        tolerance = np.clip(1e-13 * np.minimum(abs(a), abs(b)), EPSILON * step / 100, 1e-11 * step)
        if self.is_costly:  # the last digit would take two more points
            tolerance = np.maximum(tolerance, np.minimum(self.blur(low), 1e-12 * abs(b)) * 4)
        guess = (likely_root(*self._near(row, low), self.is_log) - a) / (b - a)
        guess = np.where((guess > 0) & (guess < 1) & signed, guess, at_a / (at_a - at_b))
        guess = np.where((before < NULL) & np.isfinite(f_b), guess, 0.5)
        narrow_bracket(sparing(side_at, a, at_a), a, b, at_a, at_b, tolerance + slack, guess)
        self.add(np.clip(nearest, a, b).ravel(), np.tile(line, 3))


@dataclass(frozen=True)
class _Tops:
    """Points at `start`, at which `sign` times a row is no lower than at `low` and at `high`."""

    row: int
    point: Index
    sign: Array
    low: Array
    start: Array
    high: Array

    @property
    def at_end(self) -> Mask:
        return np.asarray((self.start == self.low) | (self.start == self.high))

    @property
    def probe(self) -> Array:
        """For a top at an end, the place just inside."""
        return self.start + PROBE * (self.low + self.high - 2 * self.start)


def keys_of(line: Index, x: Array) -> Array:
    """Points as complex numbers, which sort by their real parts first."""
    keys = np.empty(len(x), complex)
    keys.real, keys.imag = line, x
    return keys


def _states(values: Array, skipped: Mask, signed: bool) -> Index:
    states = (values > 0).astype(np.int8) - (values < 0) if signed else np.zeros(len(values), "i1")
    states[np.isnan(values)] = NULL
    states[skipped] = SKIPPED
    return np.asarray(states)


def _fourth_difference(x: Array) -> Array:
    """The weights of the fourth divided difference on each five points, scaled so sum(|w|) = 1."""
    x = _fives(x)
    unit, weights = 1 / (x[4] - x[0]), np.ones(x.shape)
    for i, j in combinations(range(5), 2):
        gap = (x[j] - x[i]) * unit
        weights[i] *= gap
        weights[j] *= gap
    np.reciprocal(weights, out=weights)
    weights /= weights.sum(axis=0)
    weights[1::2] *= -1
    return weights


def _fives(values: Array) -> Array:
    """Each run of five consecutive values, as a column."""
    return np.lib.stride_tricks.sliding_window_view(values, 5).T
