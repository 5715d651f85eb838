"""Differences of lgamma and of digamma that keep their digits where the argument is huge."""

import numpy as np
from scipy import special

from priorsweep.arrays import Array, floats

LARGE = 100.0  # from here three terms of Stirling's series are good to 1e-17


def log_rising(x: Array, n: Array) -> Array:
    """lgamma(x + n) - lgamma(x)."""

    def series(z: Array) -> Array:
        return floats((1 / 12 - (1 / 360 - 1 / (1260 * z * z)) / (z * z)) / z)

    end = x + n
    stirling = (x - 0.5) * np.log1p(n / x) + n * (np.log(end) - 1) + (series(end) - series(x))
    plain = special.gammaln(end) - special.gammaln(x)
    return floats(np.where(np.minimum(x, end) > LARGE, stirling, plain))


def log_rising_slope(x: Array, n: Array) -> Array:
    """digamma(x + n) - digamma(x), to nine digits."""
    end = x + n
    series = np.log1p(n / x) + n / x / end * (0.5 + (1 / x + 1 / end) / 12)
    return np.where(np.minimum(x, end) > LARGE, series, special.digamma(end) - special.digamma(x))
