"""Shares under a Dirichlet prior, against its closed forms and single integrals."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from asking import expect, table_of

COUNTS = np.array([9, 4, 6, 2, 3])
A = COUNTS + 2
TOTAL, MEAN = A.sum(), A / A.sum()
POLL = """
family = "dirichlet-multinomial"
prior.dirichlet = { a = 2 }
data.counts = { p = 9, q = 4, r = 6, s = 2, t = 3 }
"""
COVARIANCE = (np.diag(MEAN) - np.outer(MEAN, MEAN)) / (TOTAL + 1)
STARS = np.arange(1, 6)


def area(f, low, high):
    return integrate.quad(f, low, high, epsabs=0, epsrel=1e-11, limit=200)[0]


def lead_below(d):
    """p - q is their total, times twice p's part of it less 1."""
    total, part = stats.beta(17, TOTAL - 17), stats.beta(11, 6)
    return total.cdf(d) + area(lambda x: total.pdf(x) * part.cdf((1 + d / x) / 2), d, 1)


def all_below(x, shapes):
    return np.prod(stats.gamma.cdf(x, shapes))


def log_beta(a):
    return special.gammaln(a).sum() - special.gammaln(np.sum(a))


WAYS = special.gammaln(25) - special.gammaln(COUNTS + 1).sum()
WHOLE = WAYS + log_beta(A) - log_beta([2] * 5)
P_LEADS = area(lambda x: stats.gamma.pdf(x, 11) * all_below(x, A[1:]), 0, 80)
HYPOTHESES = """
[hypotheses]
pinned = "p == 0.25"
level = "p == q"
three = "p == q and q == r and s == 0.1"
law = "p == 0.4 and q == 0.1 and r == 0.3 and s == 0.1"
differ = "p != q"
ahead = "p > q"
first = "p > max(q, r, s, t)"
"""


@table_of(
    (POLL, {
        "interval(q, 0.9)": list(stats.beta.interval(0.9, 6, TOTAL - 6)),
        "median(p + q + r + s)": stats.beta.median(TOTAL - 5, 5),
        "prob(p > q)": stats.beta.sf(0.5, 11, 6),
        "prob(p + q > s + t)": stats.beta.sf(0.5, 17, 9),
        "median(p / (p + q))": stats.beta.median(11, 6),
        "prob(p - q < 0.1)": lead_below(0.1),
        "median(p - q)": optimize.brentq(lambda d: lead_below(d) - 0.5, 0.01, 0.5, xtol=1e-12),
        "sd(p - q)": np.sqrt(COVARIANCE[0, 0] + COVARIANCE[1, 1] - 2 * COVARIANCE[0, 1]),
        "mean(p * q * r)": 11 * 6 * 8 / (TOTAL * (TOTAL + 1) * (TOTAL + 2)),
        "prob(p > max(q, r, s, t))": P_LEADS,
        "prob(p > q and p > r and p > s and p > t)": P_LEADS,
        "mean(max(p, q, r, s, t) - p)": area(lambda x: 1 - all_below(x, A), 0, 90) / TOTAL - MEAN[0],
        "mean(p + 2 * q + 3 * r + 4 * s + 5 * t)": STARS @ MEAN,
        "var(p + 2 * q + 3 * r + 4 * s + 5 * t)": STARS @ COVARIANCE @ STARS,
        "mode(p + q)": 16 / (TOTAL - 2),
        "density(p / (p + q), 0.6)": stats.beta.pdf(0.6, 11, 6),
        "prior(mean(p))": 0.2,
        "log_marginal()": WHOLE,
        "mean(future(3))": "no ",
    }),
    (POLL + HYPOTHESES, {
        "log_marginal(pinned)": WAYS + 9 * np.log(0.25) + 15 * np.log(0.75)
        + log_beta(A[1:]) - log_beta([2] * 4),
        "log_bf(level, differ)": stats.beta.logpdf(0.5, 11, 6) - stats.beta.logpdf(0.5, 2, 2),
        "log_marginal(three)": WAYS + 2 * np.log(0.1) + 22 * np.log(0.9) - 19 * np.log(3)
        + log_beta([25, 5]) - log_beta([6, 2]),
        "log_marginal(law)": stats.multinomial.logpmf(COUNTS, 24, [0.4, 0.1, 0.3, 0.1, 0.1]),
        "bf(ahead, differ)": 2 * stats.beta.sf(0.5, 11, 6),
        "bf(first, differ)": 5 * P_LEADS,
        "median(q, given=pinned)": 0.75 * stats.beta.median(6, TOTAL - 17),
        "mean(p, given=level)": 17 / TOTAL / 2,
        "prob(p == q, given=level)": 1,
        "mean(t, given=law)": 0.1,
        "mean(p, given=ahead)": 11 / TOTAL * stats.beta.sf(0.5, 12, 6) / stats.beta.sf(0.5, 11, 6),
        "median(r, given=ahead)": stats.beta.median(8, TOTAL - 8),
    }),
)  # fmt: skip
def test_a_poll(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-7)


def test_two_categories_are_a_binomial():
    spec = """
    family = "dirichlet-multinomial"
    data.counts = { yes = 7, no = 3 }
    prior.mixture = [
        { weight = 0.3, dirichlet.a = { no = 1, yes = 9 } },
        { weight = 0.7, jeffreys = {} },
    ]
    """
    weights = [0.3 * stats.betabinom.pmf(7, 10, 9, 1), 0.7 * stats.betabinom.pmf(7, 10, 0.5, 0.5)]
    expect(spec, "mean(yes - no)", 2 * np.average([16 / 20, 7.5 / 11], weights=weights) - 1)
    expect(spec, "log_marginal()", np.log(sum(weights)))


def test_a_history_and_no_data():
    spec = """
    family = "dirichlet-multinomial"
    prior = { dirichlet.a = { x = 1, y = 2 }, history.counts = { y = 10, x = 4 }, power = 0.5 }
    """
    expect(spec, "mean(x)", 0.3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ('hypotheses.h = "p == 0.7 and q == 0.4"', "sum to 1.1"),
        ('hypotheses.h = "p == 1.5"', "between 0 and 1"),
        ("hypotheses.h.prior.dirichlet.a = { p = 1, q = 1 }", "Give p, q, r, s and t"),
        ("arms = { a = {}, b = {} }", "no arms"),
    ],
)
def test_mistakes(change, words):
    expect(POLL + change, "mean(p)", words)


def test_means_of_arms_with_their_own_variances():
    spec = """
    family = "normal-inverse-gamma"
    prior = "jeffreys"
    arms.a.data = { mean = 3, n = 5, sample_sd = 2 }
    arms.b.data = { mean = 1, n = 9, sample_sd = 6 }
    """
    a, b = stats.t(4, 3, 2 / np.sqrt(5)), stats.t(8, 1, 2)
    expect(spec, "prob(a > b)", area(lambda x: a.pdf(x) * b.cdf(x), -np.inf, np.inf), 1e-9)
    expect(spec, "var(a - b)", a.var() + b.var())
    expect(spec + 'hypotheses.same = "a == b"', "mean(a)", "t-test")
