"""Regions so short that their tails cancel, and formula priors that jump, against algebra."""

from math import exp, log, pi, sqrt

from scipy import stats

from asking import expect, table_of

FORMULA = """
family = "grid"
model.likelihood = "normal"
data = {{ estimate = 0.5, se = 1 }}
prior.density = {{ formula = "{}", low = {}, high = {} }}
"""
COIN = """
family = "grid"
model.likelihood = "binomial"
data = { successes = 3, trials = 10 }
hypotheses = { near = "theta > 0.3 and theta < 0.300000000001", point = "theta == 0.3" }
"""
SPIKE = 1e-6 * sqrt(pi)
KINK = 1 - (exp(-50 * (1 - 0.999667)) + exp(-50 * (1.000567 - 1))) / 2
ON_LOGIT = stats.norm.pdf(log(0.3 / 0.7), 0, 3) / (0.3 * 0.7) * (0.300000000001 - 0.3)


@table_of(
    (
        FORMULA.format("exp(-50 * abs(theta - 1))", -5, 5),
        {"prior(prob(theta > 0.999667 and theta < 1.000567))": KINK},
    ),
    (
        FORMULA.format("1 + exp(-((theta - 1) / 1e-6)**2)", 0, 2),
        {"prior(prob(theta > 0.999963 and theta < 1.000063))": (1e-4 + SPIKE) / (2 + SPIKE)},
    ),
    (
        FORMULA.format("1 + 0.1 * (theta > 0.7)", 0, 2),
        {
            "prior(prob(theta > 1.5))": 0.55 / 2.13,
            "prior(prob(theta > 0.6998 and theta < 0.7003))": (0.0002 + 0.00033) / 2.13,
        },
    ),
    (COIN + "prior.normal = { mean = 0.2, sd = 0.3 }", {"bf(near, point)": 1}),
    (
        COIN + 'prior = { normal = { mean = 0, sd = 3 }, on = "logit" }',
        {"bf(near, point)": 1, "prior(prob(theta > 0.3 and theta < 0.300000000001))": ON_LOGIT},
    ),
)
def test_a_narrow_region(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-8)
