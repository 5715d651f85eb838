"""Rows whose outcome and size are the sums of other rows', whatever their labels."""

from collections.abc import Iterator

import numpy as np
from scipy.special import pdtrc

from priorsweep.arrays import Array, Index, Mask

LEAST_OUTCOME = 20
"""A smaller outcome is too often a sum by chance."""
LONGEST_RUN = 1000
OUTCOME, SIZE, GROUP, ROW, LINE = range(5)
"""The entries of a row. One that is not kept has the group -1, and one without a line, line 0."""
CHUNK = 2**15
"""Rows searched at a time, few enough to stay in the processor's cache."""
CLASSES = LONGEST_RUN.bit_length() + 1
"""Runs are classed by the binary logarithm of their length."""


class SumOfAll:
    """Finds the row that sums all the others of its group, and so is the largest."""

    def __init__(self) -> None:
        self.sums, self.largest = np.zeros((3, 0)), np.zeros((5, 0))

    def add(self, rows: Array, groups: Index) -> None:
        count = max(int(groups.max(initial=0)) + 1, self.sums.shape[1])
        if more := count - self.sums.shape[1]:
            self.sums, self.largest = (
                np.pad(each, ((0, 0), (0, more))) for each in (self.sums, self.largest)
            )
        if count == 1:
            self.sums[:, 0] += rows[OUTCOME].sum(), rows[SIZE].sum(), len(groups)
        else:
            for sums, terms in zip(self.sums, (rows[OUTCOME], rows[SIZE], 1.0), strict=True):
                np.add.at(sums, groups, terms)
        if rows[OUTCOME].max(initial=0) < LEAST_OUTCOME:
            return
        larger = np.flatnonzero(rows[SIZE] > self.largest[SIZE].take(groups))
        np.maximum.at(self.largest[SIZE], groups[larger], rows[SIZE, larger])
        larger = larger[rows[SIZE, larger] == self.largest[SIZE].take(groups[larger])]
        self.largest[:, groups[larger]] = rows[:, larger]

    def totals(self) -> Array:
        (outcome, size, count), own = self.sums, self.largest
        enough = (count > 2) & (own[OUTCOME] >= LEAST_OUTCOME) & (own[GROUP] >= 0)
        equal = (outcome == 2 * own[OUTCOME]) & _equal(own[SIZE], size - own[SIZE], count - 1)
        return own[:, enough & equal]


class SumOfNeighbours:
    """Finds the rows that sum a run of rows just before or after them, one of their own group.

    Where a row's size is such a sum by chance, its outcome and the run's are independent, with one
    mean and a variance v, so they are equal with a probability of about 1 / sqrt(1 + 4 pi v).
    Matches count if that does not explain them, among the runs of similar length.
    """

    def __init__(self, bounded: bool) -> None:
        self.bounded = bounded
        """Whether the outcome is binomial, and not Poisson."""
        self.rows, self.searched = np.zeros((5, 0)), 0
        self.sizes, self.expected, self.matches = np.zeros((3, CLASSES))
        """In each class: matches of size, and of both size and outcome, expected and found."""
        self.found: list[tuple[Array, Index]] = []

    def add(self, rows: Array) -> None:
        for start in range(0, rows.shape[1], CHUNK):
            self.rows = np.concatenate([self.rows, rows[:, start : start + CHUNK]], axis=1)
            self._search(max(self.searched, self.rows.shape[1] - LONGEST_RUN))

    def totals(self) -> Iterator[Array]:
        self._search(self.rows.shape[1])
        unlikely = self.expected < 0.1
        most = self.matches > (self.expected + self.sizes) / 2
        # Thrice the expectation allows for outcomes that vary less than the model has it.
        many = pdtrc(np.maximum(self.matches - 1, 0), 3 * self.expected) < 1e-3
        for rows, classes in self.found:
            yield rows[:, (unlikely | most | many)[classes]]

    def _search(self, stop: int) -> None:
        count = self.rows.shape[1]
        if stop > self.searched and self.rows[OUTCOME].max() >= LEAST_OUTCOME:
            above = np.zeros((2, count + 1))
            self.rows[: SIZE + 1].cumsum(axis=1, out=above[:, 1:])
            self._search_before(self.rows, above, self.searched, stop)
            self._search_before(
                self.rows[:, ::-1], -above[:, ::-1], count - stop, count - self.searched
            )
        start = max(stop - LONGEST_RUN, 0)
        self.rows, self.searched = self.rows[:, start:], stop - start

    def _search_before(self, rows: Array, sums: Array, start: int, stop: int) -> None:
        """`sums` are those of the outcomes and sizes above each row, up to a constant."""
        outcome, size = rows[OUTCOME], rows[SIZE]
        if (start := max(start, 2)) >= stop:
            return
        own, one, two = (slice(start - back, stop - back) for back in range(3))
        large = (size[own] >= 0.99 * (size[one] + size[two])) & (outcome[own] >= LEAST_OUTCOME)
        if not len(at := start + np.flatnonzero(large)):
            return
        above = sums[SIZE]
        target = above[at] - size[at]
        # The nearest start. interp searches from its last answer, which is faster than bisection.
        first = np.rint(np.interp(target, above, np.arange(len(above), dtype=float))).astype(
            np.intp
        )
        length = at - first
        fits = _equal(size[at], above[at] - above[first], length)
        fits &= (length >= 2) & (length <= LONGEST_RUN)
        at, first, classes = at[fits], first[fits], np.log2(length[fits]).astype(np.intp)
        share = outcome[at] / size[at]
        variance = outcome[at] * np.where(self.bounded & (share <= 1), 1 - share, 1)
        self.sizes += np.bincount(classes, minlength=CLASSES)
        self.expected += np.bincount(classes, (1 + 4 * np.pi * variance) ** -0.5, CLASSES)
        above = sums[OUTCOME]
        match = np.flatnonzero(outcome[at] == above[at] - above[first])
        self.matches += np.bincount(classes[match], minlength=CLASSES)
        group = rows[GROUP]
        if pooled := [i for i in match if 0 <= group[at[i]] in group[first[i] : at[i]]]:
            self.found.append((rows[:, at[pooled]], classes[pooled]))


def _equal(size: Array, parts: Array, count: Array | Index) -> Mask:
    """Fractions may each be rounded to one decimal, if that makes less than 1% of a difference."""
    whole = (size == np.rint(size)) & (parts == np.rint(parts))
    slack = np.where(whole, 0, np.minimum(0.05 * (count + 1), 0.01 * size))
    return np.asarray(np.abs(size - parts) <= slack)
