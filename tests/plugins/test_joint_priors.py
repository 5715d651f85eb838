"""Conjugate priors of three parameters, and what a point hypothesis leaves of them."""

import sys
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from asking import assert_close, run, table_of
from priorsweep.plugin import Beta, Family, Inline, Kind, Numbers, Prior, hookimpl

API_VERSION = 1


def log_beta(*shapes):
    return sum(map(special.gammaln, shapes)) - special.gammaln(sum(shapes))


def log_powers(shares, powers):
    """Of the shares and of what they leave, which must not be negative."""
    rest = 1 - sum(shares)
    terms = map(special.xlogy, powers, (*shares, np.maximum(rest, 0)))
    return np.where(rest > 0, sum(terms), -np.inf)


@dataclass(frozen=True)
class Dirichlet:
    a: Numbers
    b: Numbers
    c: Numbers
    d: Numbers
    proper = True

    @property
    def shapes(self):
        return self.a, self.b, self.c, self.d

    def logpdf(self, *values):
        return log_powers(values, [shape - 1 for shape in self.shapes]) - log_beta(*self.shapes)

    def marginals(self):
        return [Beta(shape, sum(self.shapes) - shape) for shape in self.shapes[:3]]


@dataclass(frozen=True)
class Shares(Family):
    """A sequence of n draws from four kinds, of which i, j and k are of the first three."""

    name, conjugate = "shares", "four_shares"
    parameters = dict.fromkeys("pqr", (0.0, 1.0))
    outcome, size = "i", "n"
    layouts = (Inline(dict.fromkeys("ijkn", Kind.COUNT)),)
    i: Numbers = 0.0
    j: Numbers = 0.0
    k: Numbers = 0.0
    n: Numbers = 0.0

    @property
    def counts(self):
        return self.i, self.j, self.k, self.n - self.i - self.j - self.k

    def log_likelihood(self, *parameters):
        """It leaves it to the prior to rule out shares that sum to more than 1."""
        return sum(map(special.xlogy, self.counts, (*parameters, abs(1 - sum(parameters)))))

    def update(self, prior):
        return Dirichlet(*map(np.add, prior.shapes, self.counts))


@hookimpl
def priorsweep_families():
    return [Shares]


@hookimpl
def priorsweep_priors():
    return [Prior("four_shares", [Dirichlet])]


SHARES = """
family = "shares"
prior.four_shares = { a = 2, b = 3, c = 4, d = 3 }
data = { i = 3, j = 5, k = 2, n = 14 }
"""
WHOLE = log_beta(5, 8, 6, 7) - log_beta(2, 3, 4, 3)
# Given p, the other shares are 1 - p times a Dirichlet(3, 4, 3), which the data make (8, 6, 7).
AT_A_POINT = 3 * np.log(0.4) + 11 * np.log(0.6) + log_beta(8, 6, 7) - log_beta(3, 4, 3)


@table_of(
    (SHARES, {
        "log_marginal()": WHOLE,
        "mean(q)": 8 / 26,
    }),
    (SHARES + """
        hypotheses.point = "p == 0.4"
        hypotheses.free = "p != 0.4"
    """, {
        "log_marginal(point)": AT_A_POINT,
        "log_bf(point, free)": stats.beta.logpdf(0.4, 5, 21) - stats.beta.logpdf(0.4, 2, 10),
        "mean(q, given=point)": 0.6 * 8 / 21,
        "mean(q * r, given=point)": 0.6**2 * 8 * 6 / (21 * 22),
        "prior(mean(q * r, given=point))": 0.6**2 * 3 * 4 / (10 * 11),
        "prob(q > r, given=point)": stats.beta.sf(0.5, 8, 6),
        "prob(q + r < 0.4, given=point)": stats.beta.cdf(0.4 / 0.6, 14, 7),
        "prob(q > 0.6, given=point)": 0,
        "prior(prob(q + r > 0.6, given=point))": 0,
    }),
    (SHARES + 'hypotheses.point = "p == 0.4 and q == 0.1"', {
        "log_marginal(point)": np.log(0.4**3 * 0.1**5 * 0.5**6) + log_beta(6, 7) - log_beta(4, 3),
        "median(r, given=point)": 0.5 * stats.beta.median(6, 7),
    }),
)  # fmt: skip
def test_shares_of_a_whole(spec, formula, wanted):
    results = run(f'{spec}\nsummaries.answer = "{formula}"', plugins=[sys.modules[__name__]])
    assert_close(results.table["answer"].item(), wanted, 1e-6)
