"""Formulas that are not monotone, or that hold several quantities, against single integrals."""

import numpy as np
from scipy import integrate, optimize, special, stats

from asking import expect, table_of

A, B = stats.beta(8, 4), stats.beta(4, 8)
ARMS = """
family = "beta-binomial"
prior = "flat"
arms.a.data = { successes = 7, trials = 10 }
arms.b.data = { successes = 3, trials = 10 }
"""
GRID = """
family = "grid"
model.log_likelihood = "k * log(a) + (10 - k) * log(1 - a) + m * log(b) + (10 - m) * log(1 - b)"
prior.independent.a.beta = { a = 1, b = 1 }
prior.independent.b.beta = { a = 1, b = 1 }
data = { k = [7], m = [3] }
"""
MARGIN = """
hypotheses.not_worse = "b > a - 0.1"
hypotheses.worse = "b <= a - 0.1"
"""
ODDS_RATIO = "a * (1 - b) / (b * (1 - a))"


def area(f, low=0, high=1):
    return integrate.quad(f, low, high, epsabs=0, epsrel=1e-12)[0]


def level(cdf, p, low, high):
    return optimize.brentq(lambda x: cdf(x) - p, low, high, xtol=1e-13)


def a_below(limit, low=0, high=1):
    """The probability that a < limit(b) and low < b < high."""

    def integrand(b):
        return b**3 * (1 - b) ** 7 * special.betainc(8, 4, np.clip(limit(b), 0, 1))

    return area(integrand, low, high) / special.beta(4, 8)


def difference_below(d):
    return a_below(lambda b: b + d, max(0, -d), min(1, 1 - d)) + B.sf(1 - d)


def odds_ratio_below(r):
    return a_below(lambda b: r * b / (1 - b + r * b))


NOT_WORSE, PRIOR_NOT_WORSE = difference_below(0.1), 1 - 0.9**2 / 2
# The odds of Beta(p, q) have mean p / (q - 1) and mean square p (p + 1) / ((q - 1) (q - 2)).
TWO_RATES = {
    f"mean({ODDS_RATIO})": (8 / 3) ** 2,
    f"var({ODDS_RATIO})": 12**2 - (8 / 3) ** 4,
    "mean(a / b**2)": 2 / 3 * (11 * 10) / (3 * 2),
    "mean(a / b**4)": None,
    f"prob({ODDS_RATIO} < 2)": odds_ratio_below(2),
    f"median({ODDS_RATIO})": level(odds_ratio_below, 0.5, 1, 20),
    f"interval({ODDS_RATIO}, 0.9)": [level(odds_ratio_below, p, 0.1, 99) for p in (0.05, 0.95)],
    f"mean(log({ODDS_RATIO}))": 2 * (special.digamma(8) - special.digamma(4)),
    "median(a - b)": level(difference_below, 0.5, 0, 0.9),
    "prob(abs(a - b) < 0.02)": difference_below(0.02) - difference_below(-0.02),
    "mean(abs(a - b) < 0.02)": difference_below(0.02) - difference_below(-0.02),
    "prob(a * b > 0.3)": B.sf(0.3) - a_below(lambda b: 0.3 / b, 0.3),
}
NON_INFERIORITY = {
    "prior(prob(not_worse))": PRIOR_NOT_WORSE,
    "prob(not_worse)": NOT_WORSE,
    "bf(not_worse, worse)": NOT_WORSE / (1 - NOT_WORSE) / (PRIOR_NOT_WORSE / (1 - PRIOR_NOT_WORSE)),
    "prob(b > a, given=not_worse)": difference_below(0) / NOT_WORSE,
    "mean(a, given=not_worse)": area(lambda a: a * A.pdf(a) * B.sf(a - 0.1)) / NOT_WORSE,
}


@table_of(
    (ARMS, TWO_RATES),
    (ARMS, {
        "mean(b * (a / b - 1))": 1 / 3,
        "density(abs(a - b), 0)": "turns, jumps or is level",
        "mean(1 / (a - b))": None,
    }),
    (ARMS + MARGIN, NON_INFERIORITY),
)  # fmt: skip
def test_two_arms(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-8)


@table_of((GRID, TWO_RATES), (GRID + MARGIN, NON_INFERIORITY))
def test_the_same_two_rates_on_a_grid(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-6)


SCREENING = """
family = "beta-binomial"
prior = "flat"
arms.sensitivity.data = { successes = 18, trials = 20 }
arms.specificity.data = { successes = 45, trials = 50 }
arms.prevalence.data = { successes = 10, trials = 100 }
"""
PREDICTIVE_VALUE = (
    "sensitivity * prevalence / (sensitivity * prevalence + (1 - specificity) * (1 - prevalence))"
)


def gauss(a, b):
    """The nodes and weights of Gauss's rule for Beta(a, b)."""
    nodes, weights = special.roots_sh_jacobi(120, a + b - 1, a)
    return nodes, weights / weights.sum()


def predictive_value_below(v):
    """The value is below v where false positives are frequent enough."""
    (sensitivity, across), (prevalence, down) = gauss(19, 3), gauss(11, 91)
    least = np.outer(sensitivity, prevalence / (1 - prevalence)) * (1 - v) / v
    return across @ stats.beta.sf(least, 6, 46) @ down


@table_of((SCREENING, {
    f"prob({PREDICTIVE_VALUE} > 0.5)": 1 - predictive_value_below(0.5),
    f"mean({PREDICTIVE_VALUE})": 1 - integrate.quad(predictive_value_below, 0, 1)[0],
    f"median({PREDICTIVE_VALUE})": level(predictive_value_below, 0.5, 0.3, 0.7),
}))  # fmt: skip
def test_the_predictive_value_of_a_test(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-6)


NORMAL = """
family = "normal-normal"
prior.normal = { mean = 1, sd = 0.5 }
"""
NEAR_ZERO = special.ndtr(-1.9) - special.ndtr(-2.1)
SQUARE = stats.ncx2(1, 4, scale=0.25)
AT_THE_ENDS = """
family = "beta-binomial"
prior.beta = { a = 0.001, b = 0.001 }
"""


@table_of(
    (NORMAL, {
        "prob(abs(theta) < 0.05)": NEAR_ZERO,
        "mean(abs(theta) < 0.05)": NEAR_ZERO,
        "var(abs(theta) < 0.05)": NEAR_ZERO * (1 - NEAR_ZERO),
        "density(theta**2, 2)": SQUARE.pdf(2),
        "density(round(theta), 1)": "turns, jumps or is level",
        "median(theta**2)": SQUARE.median(),
        "interval(abs(theta), 0.9)": list(np.sqrt(SQUARE.interval(0.9))),
    }),
    # Nearly half of its mass is nearer to 1 than any double is.
    (AT_THE_ENDS, {
        "prob(theta / (1 - theta) > 1)": 0.5,
        "mean(theta / (1 - theta) > 1)": 0.5,
        "prob(1 / (1 / theta - 1) > 1)": 0.5,
        "prob(theta / (1 - theta) > 1e100)": special.betainc(0.001, 0.001, 1e-100),
    }),
)  # fmt: skip
def test_one_parameter(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-8)
