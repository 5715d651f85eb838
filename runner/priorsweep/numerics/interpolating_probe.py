"""A stand-in for costly functions along some lines, which interpolates wherever that is accurate.

The groups of a hierarchy have their peaks at different places of a range, and each place needs the
whole model to be solved. Here intervals are halved instead, until a polynomial through the nearest
points is as good as the functions themselves. All the lines then ask for the same few places.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Index, Mask, floats
from priorsweep.numerics.polynomials import Polynomial
from priorsweep.numerics.trace import Trace, keys_of

STENCIL = 8  # the points through which a polynomial passes
MOST_HALVINGS = 7
TOLERANCE = 1e-9
"""The limit on the estimated error, relative to the values. It is well above the true error."""
JUMP = 0.02, 1e-4
"""A polynomial spans a jump if it misses by these shares of the values' spread and their size."""
CLEAR_OF_ZERO = 1e3  # in units of the error that is allowed


@dataclass(frozen=True)
class InterpolatingProbe:
    """A `Probe` that answers from the points of `known`, and adds to them where they are few."""

    known: Trace
    """The points at which every function has really been evaluated."""
    model: Index
    """The model of each line. A place that is new on one line is tried on all that share it."""
    signs: Collection[int]
    """The rows whose zeros are sought. Those are never interpolated, and so keep all their digits.
    """
    checks: Collection[int]
    """The rows that are true or false, and change only where one of `signs` does."""
    jumps: Collection[int]
    """The rows that are known not to be smooth."""

    def __call__(self, rows: Sequence[int], x: Array, line: Index) -> tuple[Array, Mask]:
        values, skipped = np.empty((len(rows), len(x))), np.zeros((len(rows), len(x)), bool)
        todo, is_done = np.arange(len(x)), np.zeros(len(x), bool)
        while len(todo):
            after, is_known = self._place(x[todo], line[todo])
            same = np.ix_(np.asarray(rows), after[is_known])
            values[:, todo[is_known]] = self.known.values[same]
            skipped[:, todo[is_known]] = self.known.skipped[same]
            is_done[todo[is_known]] = True
            todo, after = todo[~is_known], after[~is_known]
            values[:, todo], is_done[todo], is_smooth = self._between(rows, x[todo], after)
            low, high = self.known.x[after - 1], self.known.x[after]
            is_wide = high - low > self.known.step[line[todo]] / 2**MOST_HALVINGS
            goes_on = ~is_done[todo] & is_smooth & is_wide
            todo = todo[goes_on]
            middles = np.unique(keys_of(self.model[line[todo]], (low + high)[goes_on] / 2))
            which, lines = np.nonzero(middles.real[:, None] == self.model)
            self.known.add(middles.imag[which], lines)
        if len(rest := np.flatnonzero(~is_done)):
            values[:, rest], skipped[:, rest] = self.known.look(rows, x[rest], line[rest])
        return values, skipped

    def _place(self, x: Array, line: Index) -> tuple[Index, Mask]:
        """The first known point that is not before each place, and whether it is that place."""
        after = np.searchsorted(keys_of(self.known.line, self.known.x), keys_of(line, x))
        ends = np.searchsorted(self.known.line, [line, line + 1])
        after = np.clip(after, ends[0], ends[1] - 1)
        is_known = self.known.x[after] == x
        return np.where(is_known, after, np.maximum(after, ends[0] + 1)), is_known

    def _between(self, rows: Sequence[int], x: Array, after: Index) -> tuple[Array, Mask, Mask]:
        """The rows' polynomials at some places, each of which lies before the point `after`.

        It also says where all of them are accurate, and where more points may make them so.
        """
        known, line = self.known, self.known.line[after]
        first, stop = np.searchsorted(known.line, [line, line + 1])
        start = np.maximum(np.minimum(after - STENCIL // 2, stop - STENCIL), first)
        points = np.minimum(every := start + np.arange(STENCIL)[:, None], stop - 1)
        coordinate = np.log if known.is_log else floats
        nodes, place = np.where(every < stop, coordinate(known.x[points]), np.nan), coordinate(x)
        width = coordinate(known.x[after]) - coordinate(known.x[after - 1])
        values, is_good = np.empty((len(rows), len(x))), np.ones(len(x), bool)
        is_smooth = ~known.skipped[:, points][list(rows)].any(axis=(0, 1))
        is_smooth &= set(self.jumps).isdisjoint(rows)
        for found, row in zip(values, rows, strict=True):
            f, (left, right) = known.values[row, points], known.values[row, [after - 1, after]]
            is_level = np.all(f == left, axis=0) | np.isnan(f).all(axis=0)
            if row in self.checks:
                found[:] = left
                is_smooth &= (left == right) & set(self.signs).issubset(rows)
                continue
            value, error = _with_error(Polynomial(nodes, f, place), place, width)
            found[:], size = np.where(is_level, left, value), abs(f).max(axis=0)
            is_good &= is_level | (error <= (allowed := TOLERANCE * size))
            is_smooth &= is_level | (error < JUMP[0] * np.ptp(f, axis=0) + JUMP[1] * size)
            if row in self.signs:
                is_clear = (left * right > 0) & (value * np.sign(left) > CLEAR_OF_ZERO * allowed)
                is_smooth &= is_level | is_clear
        return values, is_good & is_smooth, np.asarray(is_smooth)


def _with_error(polynomial: Polynomial, x: Array, width: Array) -> tuple[Array, Array]:
    """A polynomial's value, and its error: how far its value and slope move without its last point.

    By a symmetry, that point may happen to move nothing. So the one before it counts a little too.
    """
    (value, slope), *lower = (polynomial.at(x, without)[:2] for without in range(3))
    last, both = (np.maximum(abs(v - value), abs(s - slope) * width / 4) for v, s in lower)
    return value, np.maximum(last, both / 100)
