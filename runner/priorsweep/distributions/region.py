"""A set of values of one quantity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, floats, leading, stacked

Signs = Sequence[Array]
"""For each threshold, whether a piece of the line lies below (-1), at (0) or above (1) it."""

SIGNS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Region:
    """The line cut at some thresholds into open stretches and points, each in or out."""

    stretches: list[tuple[Array, Array, Mask]]
    points: list[tuple[Array, Mask]]

    @classmethod
    def where(cls, holds: Callable[[Signs], Mask], thresholds: Sequence[Numbers]) -> "Region":
        edges = list(np.sort(stacked(thresholds), axis=0)) if thresholds else []

        def just_above(x: Array) -> Mask:
            return holds([np.where(x >= c, 1.0, -1.0) for c in thresholds])

        above = [just_above(floats(-np.inf))]
        at: list[Mask] = []
        shape = np.broadcast_shapes(above[0].shape, *map(np.shape, thresholds))
        count = max(1, SIGNS_AT_ONCE // max(1, prod(shape) * len(edges)))
        for start in range(0, len(edges), count):
            x = leading(floats(edges[start : start + count]), shape)
            above.extend(just_above(x))
            at.extend(holds([(x > c) * 1.0 - (x < c) for c in thresholds]))
        ends = pairwise([floats(-np.inf), *edges, floats(np.inf)])
        stretches = [(*pair, inside) for pair, inside in zip(ends, above, strict=True)]
        return cls(stretches, list(zip(edges, at, strict=True)))

    @classmethod
    def everywhere(cls) -> "Region":
        return cls.where(lambda signs: np.asarray(True), [])

    def complement(self) -> "Region":
        return Region(
            [(low, high, ~inside) for low, high, inside in self.stretches],
            [(x, ~inside) for x, inside in self.points],
        )

    def included_stretches(self) -> list[tuple[Array, Array, Mask]]:
        found = [(low, high, inside & (high > low)) for low, high, inside in self.stretches]
        return [stretch for stretch in found if np.any(stretch[2])]

    def included_points(self) -> list[tuple[Array, Mask]]:
        """Equal thresholds give one point, not two."""
        found = [
            (x, inside & (x > low))
            for (x, inside), (low, _, _) in zip(self.points, self.stretches, strict=False)
        ]
        return [point for point in found if np.any(point[1])]

    def misses_only_points(self) -> bool:
        return not self.complement().included_stretches()
