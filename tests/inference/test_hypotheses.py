"""Prior probabilities and averaging. With a flat prior and 2 of 2, the posterior CDF is x**3."""

from asking import expect, table_of

DATA = """
family = "beta-binomial"
data = { successes = 2, trials = 2 }
"""
FLAT = DATA + 'prior = "flat"\n'


@table_of(
    (FLAT + """
        hypotheses.a = "theta <= 0.2"
        hypotheses.b = "0.2 < theta < 0.5"
        hypotheses.c = "theta >= 0.5"
    """, {
        "prior(prob(b))": 0.3,
        "prob(b)": 0.125 - 0.008,
        "prob(a or c)": 0.883,
        "odds(c)": 7,
        "bf(c, a)": (0.875 / 0.5) / (0.008 / 0.2),
    }),
    (FLAT + """
        hypotheses.a = "theta < 0.2"
        hypotheses.b = "theta > 0.5"
    """, {
        "prior(prob(a))": 0.5,
        "mean(theta)": 0.75,
    }),
    (FLAT + """
        hypotheses.a = "theta < 0.6"
        hypotheses.b = "theta > 0.5"
    """, {"prior(prob(a))": 0.5}),
    (FLAT + """
        hypotheses.a = "theta < 0.5"
        hypotheses.b = "theta == 0.5"
        hypotheses.c = "theta > 0.5"
    """, {
        "prob(a)": "probabilit",
        "bf(c, b)": (0.875 / 3 / 0.5) / 0.25,
        "mean(theta)": 0.75,
    }),
    (DATA + """
        hypotheses.even = "theta == 0.5"
        hypotheses.any.prior = "flat"
    """, {
        "prob(even)": 3 / 7,
        "mean(theta)": 3 / 7 * 0.5 + 4 / 7 * 0.75,
        "prob(theta == 0.5)": 3 / 7,
        "exp(log_marginal())": 7 / 24,
    }),
    (FLAT + """
        hypotheses.even = { where = "theta == 0.5", probability = 0.8 }
        hypotheses.any.probability = 0.2
    """, {
        "prob(even)": 0.75,
        "mean(theta)": 0.75 * 0.5 + 0.25 * 0.75,
        "mean(theta, given=any)": 0.75,
    }),
    (DATA + """
        prior.mixture = [
            { weight = 0.8, point = { value = 0.5 } },
            { weight = 0.2, flat = {} },
        ]
        hypotheses.even = "theta == 0.5"
        hypotheses.other = "theta != 0.5"
    """, {
        "prior(prob(even))": 0.8,
        "prob(even)": 0.75,
        "bf(other, even)": 4 / 3,
    }),
    (FLAT + 'hypotheses = { never = "theta == 0", any = {} }', {
        "bf(never, any)": 0,
        "mean(theta, given=never)": None,
    }),
    (DATA + 'hypotheses = { never = "theta == 0" }', {"p_value(never)": "impossible"}),
    (FLAT + 'hypotheses.percent = "theta == 50"', {"mean(theta)": "between 0 and 1"}),
    (FLAT + """
        hypotheses.a.probability = 0.5
        hypotheses.b.probability = 0.4
    """, {"bf(a, b)": "sum to 0.9"}),
)  # fmt: skip
def test_hypotheses(spec, formula, wanted):
    expect(spec, formula, wanted)


def test_hundreds_of_regions_share_out_the_prior():
    spec = {
        "family": "beta-binomial",
        "prior": "flat",
        "data": {"successes": 1, "trials": 1},
        "hypotheses": {f"h{i}": f"{i / 500} <= theta < {(i + 1) / 500}" for i in range(500)},
    }
    expect(spec, "prob(h249)", 0.5**2 - 0.498**2)
