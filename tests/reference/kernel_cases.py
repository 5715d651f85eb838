"""Each kernel beside its frozen values. A row holds its arguments, then its exact results."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from priorsweep.numerics import beta, counts, gamma, student

FROZEN = Path(__file__).with_name("kernels")


@dataclass(frozen=True)
class Kernel:
    name: str
    function: Callable
    arity: int

    def load(self, folder=FROZEN):
        columns = np.loadtxt(folder / f"{self.name}.csv", delimiter=",").T.copy()
        return columns[: self.arity], columns[self.arity :]

    def __call__(self, *arguments):
        """The results, along a first axis."""
        results = self.function(*arguments)
        return np.array(results if isinstance(results, tuple) else [results])

    def errors(self, arguments, exact):
        """Each row's error: relative, or relative to max(1, |value|) for a log. NaN is infinite."""
        results = self(*arguments)
        scale = np.maximum(np.abs(exact), 1.0 if "log" in self.name else 0.0)
        errors = np.where(results == exact, 0.0, np.abs(results - exact) / scale)
        return np.where(np.isnan(errors), np.inf, errors).max(axis=0)


def either_side(quantile):
    """A quantile function whose last argument says, cell by cell, which tail is meant."""

    def function(*arguments):
        *rest, upper = arguments
        return np.where(upper == 1, quantile(*rest, upper=True), quantile(*rest)) + 0 * upper

    return function


def beta_level_points(level, a, b):
    """The two points of equal density: the set's ends, or its gap's."""
    low, high, gap_low, gap_high = beta.hpd(level, a, b)
    return np.where(a < 1, gap_low, low), np.where(a < 1, gap_high, high)


KERNELS = [
    Kernel("beta.logpdf", beta.logpdf, 3),
    Kernel("beta.log_ratio", beta.log_ratio, 4),
    Kernel("beta.log_tails", beta.log_tails, 3),
    Kernel("beta.quantile", either_side(beta.quantile), 4),
    Kernel("beta.hpd", beta_level_points, 3),
    Kernel("gamma.logpdf", gamma.logpdf, 3),
    Kernel("gamma.log_ratio", gamma.log_ratio, 4),
    Kernel("gamma.log_tails", gamma.log_tails, 3),
    Kernel("gamma.quantile", either_side(gamma.quantile), 4),
    Kernel("gamma.hpd", gamma.hpd, 3),
    Kernel("counts.binomial_logpmf", counts.binomial_logpmf, 3),
    Kernel("counts.binomial_log_tails", counts.binomial_log_tails, 3),
    Kernel("counts.poisson_logpmf", counts.poisson_logpmf, 2),
    Kernel("counts.poisson_log_tails", counts.poisson_log_tails, 2),
    Kernel("counts.beta_binomial_logpmf", counts.beta_binomial_logpmf, 4),
    Kernel("counts.gamma_poisson_logpmf", counts.gamma_poisson_logpmf, 4),
    Kernel("counts.gamma_poisson_log_tails", counts.gamma_poisson_log_tails, 4),
    Kernel("student.logpdf", student.logpdf, 2),
    Kernel("student.log_tails", student.log_tails, 2),
    Kernel("student.quantile", either_side(student.quantile), 3),
    Kernel("student.noncentral_logpdf", student.noncentral_logpdf, 3),
    Kernel("student.scale_mixture_logpdf", student.scale_mixture_logpdf, 4),
]
