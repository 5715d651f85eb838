"""Counts in several categories, with a Dirichlet prior on their shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import numpy as np

from priorsweep.plugin import Array, Binomial, Dirichlet, Family, Kind, Mask, Numbers, Prior


def dirichlet(a: Sequence[Array]) -> Dirichlet:
    for each in a:
        Kind.POSITIVE.require(a=each)
    return Dirichlet(a)


DIRICHLET = Prior("dirichlet", [dirichlet], by_category=True)


@dataclass(frozen=True)
class DirichletMultinomial(Family):
    name, conjugate, has_categories = "dirichlet-multinomial", "dirichlet", True
    parameters = {}
    size = "total"
    example = {
        "data": {"counts": {"yes": 12, "no": 5, "unsure": 3}},
        "prior": {"dirichlet": {"a": 2}},
    }

    counts: Sequence[Numbers] = ()

    @property
    def total(self) -> Numbers:
        return sum(self.counts)

    @property
    def informative(self) -> Mask:
        return np.asarray(np.greater(self.total, 0))

    def log_likelihood(self, *parameters: Array) -> Array:
        """Each count is binomial among those that the later categories leave."""
        total, left, share = np.asarray(0.0), self.counts[-1], parameters[-1]
        for count, own in zip(self.counts[-2::-1], parameters[-2::-1], strict=True):
            left, share = left + count, share + own
            total = total + Binomial(left, np.where(share > 0, own / share, 0.0)).logpdf(count)
        return total

    def update(self, prior: Dirichlet) -> Dirichlet:
        return Dirichlet([a + count for a, count in zip(prior.a, self.counts, strict=True)])

    def log_evidence(self, prior: Dirichlet) -> Array:
        return prior.log_chance(self.counts)

    def future(self, size: Numbers) -> NoReturn:
        raise self.lacks("future data. For one category, use beta-binomial")

    def unseen(self) -> Self:
        return replace(self, counts=[0.0] * len(self.counts))

    def pooled(self, other: Self) -> Self:
        return replace(self, counts=[a + b for a, b in zip(self.counts, other.counts, strict=True)])

    def tempered(self, power: Array) -> Self:
        return replace(self, counts=[count * power for count in self.counts])

    def flat(self) -> Dirichlet:
        return Dirichlet([1.0] * len(self.counts))

    def jeffreys(self) -> Dirichlet:
        return Dirichlet([0.5] * len(self.counts))
