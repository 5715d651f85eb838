"""The named distributions of counts."""

from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Numbers, floats
from priorsweep.distributions.base import Bulk
from priorsweep.distributions.counts import Unimodal
from priorsweep.numerics import counts


class _KnownMoments(Unimodal):
    def support(self) -> tuple[Numbers, Numbers]:
        return 0.0, np.inf

    def bulk(self) -> Bulk:
        return [(self.mean(), np.sqrt(self.var() + 1))]


@dataclass(frozen=True, eq=False)
class Binomial(_KnownMoments):
    trials: Numbers
    chance: Numbers

    def support(self) -> tuple[Numbers, Numbers]:
        return 0.0, self.trials

    def logpmf(self, k: Array) -> Array:
        return counts.binomial_logpmf(k, self.trials, self.chance)

    def count_tails(self, k: Array) -> tuple[Array, Array]:
        return counts.binomial_log_tails(k, self.trials, self.chance)

    def peak(self) -> Array:
        return floats((self.trials + 1) * self.chance)

    def mean(self) -> Array:
        return floats(self.trials * self.chance)

    def var(self) -> Array:
        return self.mean() * (1 - self.chance)


@dataclass(frozen=True, eq=False)
class Poisson(_KnownMoments):
    expected: Numbers

    def logpmf(self, k: Array) -> Array:
        return counts.poisson_logpmf(k, self.expected)

    def count_tails(self, k: Array) -> tuple[Array, Array]:
        return counts.poisson_log_tails(k, self.expected)

    def mean(self) -> Array:
        return floats(self.expected)

    peak = var = mean


@dataclass(frozen=True, eq=False)
class NegativeBinomial(_KnownMoments):
    """Events in an exposure, at a rate drawn from Gamma(alpha, rate)."""

    exposure: Numbers
    alpha: Numbers
    rate: Numbers

    def logpmf(self, k: Array) -> Array:
        return counts.gamma_poisson_logpmf(k, self.exposure, self.alpha, self.rate)

    def count_tails(self, k: Array) -> tuple[Array, Array]:
        return counts.gamma_poisson_log_tails(k, self.exposure, self.alpha, self.rate)

    def peak(self) -> Array:
        return floats((self.alpha - 1) * self.exposure / self.rate)

    def mean(self) -> Array:
        return floats(self.alpha * self.exposure / self.rate)

    def var(self) -> Array:
        return self.mean() * (1 + self.exposure / self.rate)
