"""Priors and likelihoods that defeat a fixed grid, and models of several parameters."""

import numpy as np
from mpmath import atan, beta, exp, inf, log, mp, ncdf, npdf, pi, quad, sqrt, tan
from scipy import integrate, optimize, special, stats

from asking import expect, table_of


def area(f, *edges):
    return integrate.quad(
        f, edges[0], edges[-1], points=edges[1:-1] or None, epsabs=0, epsrel=1e-12, limit=400
    )[0]


with mp.workdps(20):
    ALL_TWELVE = quad(
        lambda u: 1 / (2.5 * pi * (1 + (u / 2.5) ** 2) * (1 + exp(-u)) ** 12),
        [-inf, -10, 0, 10, 100, inf],
    )
    NO_EVENTS = quad(lambda u: npdf(u, 0, 100) * exp(-exp(u)), [-2000, -500, -100, -10, 0, 5])
    CUT_NORMAL = quad(lambda t: npdf(t, 0.9, 0.3) * 10 * t**3 * (1 - t) ** 2, [0, 1]) / (
        ncdf(1, 0.9, 0.3) - ncdf(0, 0.9, 0.3)
    )
APART = [-50, -50.1, 70, 70.05]
APART_AREA = area(
    lambda t: np.prod([1 / (1 + ((y - t) / 0.01) ** 2) for y in APART]),
    *(-200, -51, -50.1, -50, -49, 69, 70, 70.05, 71, 200),
)


@table_of(
    ("""
        family = "grid"
        model.likelihood = "normal"
        prior.cauchy = { location = 0, scale = 1 }
    """, {
        "mean(theta)": None,
        "mean(abs(theta))": None,
        "mean(sqrt(abs(theta)))": sqrt(2),
    }),
    ("""
        family = "grid"
        model.likelihood = "poisson"
        prior.cauchy = { location = 0, scale = 1 }
    """, {
        "median(theta)": 1,
        "hpd(theta, 0.5)": [0, 1, []],
        "mean(future(1))": None,
    }),
    ("""
        family = "grid"
        model.likelihood = "binomial"
        prior = { on = "logit", cauchy = { location = 0, scale = 2.5 } }
        data = { successes = 12, trials = 12 }
    """, {
        "log_marginal()": log(ALL_TWELVE),
        "prob(logit(theta) > 100)": (0.5 - atan(40) / pi) / ALL_TWELVE,
        "quantile(logit(theta), 0.99)": 2.5 / tan(pi * ALL_TWELVE / 100),
    }),
    ("""
        family = "grid"
        model.likelihood = "poisson"
        prior.lognormal = { log_mean = 0, log_sd = 100 }
        data = { events = 0, exposure = 1 }
    """, {"log_marginal()": log(NO_EVENTS)}),
    ("""
        family = "grid"
        model.likelihood = "binomial"
        prior.density = { formula = "1 / sqrt(theta * (1 - theta))", low = 0, high = 1 }
        data = { successes = 12, trials = 12 }
    """, {
        "log_marginal()": log(beta(12.5, 0.5) / pi),
        "prob(future(3) == 3)": beta(15.5, 0.5) / beta(12.5, 0.5),
    }),
    ("""
        family = "grid"
        model.likelihood = "normal"
        prior.density = { formula = "exp(-theta**2 / 2)", low = "-inf", high = "inf" }
        data = { estimate = 100, se = 0.1 }
    """, {"mean(theta)": 100 / 1.01}),
    ("""
        family = "grid"
        model.likelihood = "binomial"
        prior.density.formula = "1 + 1e4 * exp(-((theta - 0.6137) / 1e-4)**2)"
        prior.density.low = 0
        prior.density.high = 1
    """, {"mean(theta)": (0.5 + 0.6137 * sqrt(pi)) / (1 + sqrt(pi))}),
    ("""
        family = "grid"
        model.log_likelihood = "log(1 + 1e4 * exp(-((y - theta) / 1e-4)**2))"
        data.y = [0.6137]
        prior.uniform = { low = 0, high = 1 }
    """, {"log_marginal()": log(1 + sqrt(pi))}),
    ("""
        family = "grid"
        model.likelihood = "poisson"
        prior.cauchy = { location = 0, scale = 1 }
        data = { events = 0, exposure = 0.001 }
    """, {"conflict()": 1}),
    ("""
        family = "grid"
        model.likelihood = "poisson"
        prior.gamma = { shape = 1, rate = 0.4 }
        data = { events = 7e7, exposure = 0.4 }
    """, {
        "var(log(theta))": special.polygamma(1, 7e7 + 1),
        "mean(theta)": (7e7 + 1) / 0.8,
    }),
    ("""
        family = "grid"
        model.log_likelihood = "y * log(theta) + (1e8 - y) * log1p(-theta)"
        data.y = [30000000.0]
        prior.beta = { a = 1, b = 1 }
    """, {"sd(approx(theta))": sqrt(0.21 / 1e8)}),
    ("""
        family = "grid"
        model.log_likelihood = "y * log(theta)"
        data.y = [10]
        prior.beta = { a = 0.1, b = 0.1 }
    """, {"mle()": 1}),
    ("""
        family = "grid"
        model.likelihood = "normal"
        prior.density = { formula = "1 / theta", low = 0, high = 1 }
    """, {"mean(theta)": "improper"}),
    ("""
        family = "grid"
        model.likelihood = "normal"
        prior.uniform = { low = -1e9, high = 1e9 }
        data = { estimate = 0.003, se = 0.001 }
    """, {
        "sd(theta)": 0.001,
        "log_marginal()": -log(2e9),
    }),
    ("""
        family = "grid"
        model.likelihood = "binomial"
        prior = { flat = {}, on = "logit" }
        data = { successes = 0, trials = 5 }
    """, {"mean(theta)": "improper"}),
    ("""
        family = "grid"
        model.likelihood = "binomial"
        prior.normal = { mean = 0.9, sd = 0.3 }
        data = { successes = 3, trials = 5 }
    """, {"log_marginal()": log(CUT_NORMAL)}),
    ("""
        family = "grid"
        model.likelihood = "binomial"
        prior.table = { values = [0.1, 0.2, 0.3, 0.4], weights = [4, 1, 0, 5] }
    """, {
        "hpd(theta, 0.85)": [0.1, 0.4, [[0.1, 0.4]]],
        "hpd(theta, 0.95)": [0.1, 0.4, []],
        "quantile(theta, 0.4)": 0.1,
        "prob(theta <= 0.3 - 0.1)": 0.5,
        "prob(theta < 0.2)": 0.4,
    }),
    ("""
        family = "grid"
        model.log_likelihood = "-log(1 + ((y - theta) / 0.01)**2)"
        data.y = [-50, -50.1, 70, 70.05]
        prior.uniform = { low = -200, high = 200 }
    """, {"log_marginal()": np.log(APART_AREA / 400)}),
    ("""
        family = "grid"
        model.log_likelihood = "log(y < theta) - log(theta)"
        data.y = [1, 2.5, 3]
        prior.uniform = { low = 0, high = 100 }
    """, {
        "mean(theta)": 2 / (1 / 3 + 0.01),
        "mode(theta)": 3,
    }),
    ("""
        family = "grid"
        model.log_likelihood = "y * log(theta) - theta"
        data.y = [1, 2]
        prior.normal = { mean = 1, sd = 1 }
    """, {"mean(theta)": "undefined"}),
    ("""
        family = "grid"
        model.log_likelihood = "y * log(theta) + (1 - y) * log(1 - theta)"
        data.y = [1, 1]
        prior.table = { values = [0, 0.5, 1] }
    """, {"mean(theta)": 0.9}),
    ("""
        family = "grid"
        model.log_likelihood = "y * log(theta) - theta"
        data.y = [1, 2, 6]
        prior.gamma = { shape = 2, rate = 1 }
    """, {
        "mle()": 3,
        'sd(approx(theta, at="mle"))': 1,
        "sd(approx(theta))": sqrt(10) / 4,
    }),
)  # fmt: skip
def test_one_parameter(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-8)


Y = np.array([4.1, 5.3, 3.8, 6.2, 5.5, 4.9])
SQUARES, ABOUT_4 = np.sum((Y - Y.mean()) ** 2), np.sum((Y - 4) ** 2)
MU, VARIANCE = stats.t(5, Y.mean(), stats.sem(Y)), stats.invgamma(2.5, scale=SQUARES / 2)
UNKNOWN_VARIANCE = f"""
family = "normal-inverse-gamma"
data.observations = {Y.tolist()}
"""
SHARED = special.gammaln(6) - special.gammaln(3) + 3 * np.log(2) - 3 * np.log(2 * np.pi)
# mu / s is below d as often as a t statistic of noncentrality d * sqrt(n) is above the one seen.
MEDIAN_EFFECT = optimize.brentq(
    lambda d: stats.nct.sf(Y.mean() / stats.sem(Y), 5, d * np.sqrt(6)) - 0.5, 4, 7
)


@table_of(
    ("""
        family = "grid"
        model.log_likelihood = "-log(s) - (y - mu)**2 / (2 * s**2)"
        data.y = [4.1, 5.3, 3.8, 6.2, 5.5, 4.9]
        prior.independent.mu = "flat"
        prior.independent.s = { flat = {}, on = "log" }
    """, {
        "hpd(mu, 0.9)": [*MU.interval(0.9), []],
        "mean(mu * s**2)": Y.mean() * VARIANCE.mean(),
        "sd(approx(mu))": np.sqrt(SQUARES / 7 / 6),
        "median(mu / s)": MEDIAN_EFFECT,
    }),
    (UNKNOWN_VARIANCE + """
        prior = "jeffreys"
        hypotheses.low = "mu < 5"
        hypotheses.high = "mu > 5"
    """, {
        "prob(high)": MU.sf(5),
        "bf(high, low)": "improper",
        "interval(future(1), 0.9)": stats.t.interval(0.9, 5, Y.mean(), np.sqrt(SQUARES * 7 / 30)),
        "mean(sigma2, given=high)": area(
            lambda v: v * VARIANCE.pdf(v) * stats.norm.sf(5, Y.mean(), np.sqrt(v / 6)), 0, np.inf
        ) / MU.sf(5),
    }),
    (UNKNOWN_VARIANCE + """
        prior.normal_inverse_gamma = { mean = 4, size = 2, shape = 3, scale = 2 }
        hypotheses.four = "mu == 4"
        hypotheses.other = "mu != 4"
    """, {
        "log_marginal(four)": SHARED - 6 * np.log(2 + ABOUT_4 / 2),
        "log_marginal(other)": (
            SHARED - np.log(2) - 6 * np.log(2 + SQUARES / 2 + 0.75 * (Y.mean() - 4) ** 2)
        ),
        "mean(sigma2, given=four)": (2 + ABOUT_4 / 2) / 5,
        "p_value(four)": stats.ttest_1samp(Y, 4).pvalue,
    }),
)  # fmt: skip
def test_two_parameters(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-7)
