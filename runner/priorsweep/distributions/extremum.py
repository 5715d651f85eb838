"""The greatest or the least of independent continuous quantities."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from priorsweep.arrays import Array, Numbers, floats
from priorsweep.distributions.base import Bulk, Distribution
from priorsweep.distributions.density import ClosedForm
from priorsweep.numerics.link import Link


@dataclass(frozen=True, eq=False)
class Extremum(ClosedForm):
    """The greatest is below x when all are: its CDF is the product of theirs."""

    parts: Sequence[Distribution]
    greatest: bool
    noise = 1e-10

    def support(self) -> tuple[Numbers, Numbers]:
        lows, highs = zip(*(part.support() for part in self.parts), strict=True)
        choose = np.maximum if self.greatest else np.minimum
        return reduce(choose, lows), reduce(choose, highs)

    def ends(self) -> tuple[Numbers, Numbers]:
        lows, highs = zip(*(part.ends() for part in self.parts), strict=True)
        return reduce(np.minimum, lows), reduce(np.maximum, highs)

    def bulk(self) -> Bulk:
        return [peak for part in self.parts for peak in part.bulk()]

    def _combined(self, tails: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
        way = 1 if self.greatest else -1
        below, above = reduce(_both_hold, (pair[::way] for pair in tails))[::way]
        return below, above

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self._combined(part.log_tails(x) for part in self.parts)

    def link_tails(self, link: Link, u: Array) -> tuple[Array, Array]:
        return self._combined(part.link_tails(link, u) for part in self.parts)

    def logpdf(self, x: Numbers) -> Array:
        behind = [part.log_tails(x)[not self.greatest] for part in self.parts]
        terms = (
            part.logpdf(x) + sum(behind[:index] + behind[index + 1 :])
            for index, part in enumerate(self.parts)
        )
        return floats(reduce(np.logaddexp, terms))


def _both_hold(first: tuple[Array, ...], second: tuple[Array, ...]) -> tuple[Array, ...]:
    """The log chances of two independent events together, and of not both, from those of each."""
    return first[0] + second[0], np.logaddexp(first[1], first[0] + second[1])
