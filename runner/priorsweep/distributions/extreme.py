"""The greatest or the least of independent continuous quantities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from priorsweep.arrays import Array, Numbers, floats
from priorsweep.distributions.base import Bulk, Distribution
from priorsweep.distributions.density import ClosedForm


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
        return [lump for part in self.parts for lump in part.bulk()]

    def _each(self, x: Numbers) -> list[tuple[Array, Array]]:
        tails = [part.log_tails(x) for part in self.parts]
        return tails if self.greatest else [(above, below) for below, above in tails]

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        every, not_every = reduce(both_hold, self._each(x))
        return (every, not_every) if self.greatest else (not_every, every)

    def logpdf(self, x: Numbers) -> Array:
        behind = [tails[0] for tails in self._each(x)]
        terms = (
            part.logpdf(x) + sum(behind[:index] + behind[index + 1 :])
            for index, part in enumerate(self.parts)
        )
        return floats(reduce(np.logaddexp, terms))


def both_hold(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    """The log chances of two independent events together, and of not both, from those of each."""
    return first[0] + second[0], np.logaddexp(first[1], first[0] + second[1])
