"""The noncentral t distribution."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from priorsweep.arrays import Array, Numbers, floats
from priorsweep.distributions.base import Bulk
from priorsweep.distributions.density import ClosedForm
from priorsweep.distributions.named import Gamma
from priorsweep.numerics import student
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import log1mexp


@dataclass(frozen=True, eq=False)
class NoncentralT(ClosedForm):
    """(Z + shift) / sqrt(V), for a standard normal Z and V ~ Gamma(df / 2, df / 2)."""

    df: Numbers
    shift: Numbers
    noise = 1e-10

    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def bulk(self) -> Bulk:
        return [(floats(self.shift), np.hypot(1, self.shift / np.sqrt(2 * self.df)))]

    def logpdf(self, x: Numbers) -> Array:
        return student.noncentral_logpdf(x, self.df, self.shift)

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        way = np.where(np.greater(x, self.shift), -1.0, 1.0)

        def log_normal_tail(link: Link, u: Array) -> Array:
            z = way * (x * np.sqrt(link.inside(u)) - self.shift)
            return floats(special.log_ndtr(np.maximum(z, -1e6)))

        far = Gamma(self.df / 2, self.df / 2).log_expect(log_normal_tail)
        far = np.where(np.isinf(x), -np.inf, far)
        return np.where(way > 0, far, log1mexp(far)), np.where(way > 0, log1mexp(far), far)

    def _inverse_root_mean(self) -> Array:
        half = np.divide(self.df, 2)
        return np.where(half > 0.5, np.sqrt(half) / special.poch(half - 0.5, 0.5), np.nan)

    def mean(self) -> Array:
        return self.shift * self._inverse_root_mean()

    def var(self) -> Array:
        second = (1 + np.square(self.shift)) * np.divide(self.df, np.subtract(self.df, 2))
        return np.where(np.greater(self.df, 2), second - self.mean() ** 2, np.nan)
