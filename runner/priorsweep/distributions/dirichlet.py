"""The Dirichlet distribution of shares of a whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from priorsweep.arrays import Array, Mask, Numbers, floats
from priorsweep.distributions.named import Beta
from priorsweep.numerics import counts


@dataclass(frozen=True, eq=False)
class Dirichlet:
    a: Sequence[Numbers]
    """One for each category."""

    @property
    def proper(self) -> Mask:
        return np.asarray(np.all(np.broadcast_arrays(*(np.greater(a, 0) for a in self.a)), axis=0))

    def marginals(self) -> list[Beta]:
        return [Beta(a, sum([*self.a[:i], *self.a[i + 1 :]])) for i, a in enumerate(self.a)]

    def logpdf(self, *shares: Array) -> Array:
        terms = (
            special.xlogy(a - 1, x) - special.gammaln(a)
            for a, x in zip(self.a, shares, strict=True)
        )
        return floats(special.gammaln(sum(self.a)) + sum(terms))

    def log_chance(self, seen: Sequence[Numbers]) -> Array:
        """Of these counts, given their total: each is beta-binomial among those that are left."""
        total, left, weight = floats(0.0), seen[-1], self.a[-1]
        for count, a in zip(seen[-2::-1], self.a[-2::-1], strict=True):
            left = left + count
            total = total + counts.beta_binomial_logpmf(count, left, a, weight)
            weight = weight + a
        return total
