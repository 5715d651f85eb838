"""Summaries of conjugate posteriors, against mpmath and derivations."""

import pytest
from mpmath import (
    beta,
    betainc,
    binomial,
    erf,
    exp,
    findroot,
    gamma,
    gammainc,
    inf,
    log,
    loggamma,
    mp,
    mpf,
    ncdf,
    npdf,
    pi,
    psi,
    quad,
    sqrt,
)

from asking import ask, expect, table_of

mp.dps = max(mp.dps, 40)


def coin(a, b):
    return f"""
        family = "beta-binomial"
        prior.beta = {{ a = {a}, b = {b} }}
    """


def mass(a, b, low, high):
    return betainc(a, b, low, high, regularized=True)


def predicted(k, n, a, b):
    return binomial(n, k) * beta(a + k, b + n - k) / beta(a, b)


def no_likelier(chances, k):
    return sum(p for p in chances if p <= chances[k] * (1 + mpf(10) ** -20))


@table_of(
    (coin(2, 3), {
        "prob(abs(theta - 0.5) < 0.1)": mass(2, 3, 0.4, 0.6),
        "prob(theta > 0.2 and logit(theta) < 0)": mass(2, 3, 0.2, 0.5),
        "prob(not theta > 0.2)": mass(2, 3, 0, 0.2),
        "prob(theta == 0.3)": 0,
        "prob(0.3 < theta < 0.3000000001)": mass(2, 3, 0.3, 0.3000000001),
        "prob(theta > 1 - theta)": mass(2, 3, 0.5, 1),
        "prob(theta > mean(theta))": mass(2, 3, 0.4, 1),
        "odds(theta > 1e-9)": 1 / mass(2, 3, 0, 1e-9) - 1,
        "mean(abs(theta - 0.3))": quad(lambda x: abs(x - 0.3) * 12 * x * (1 - x) ** 2, [0, 0.3, 1]),
        "quantile(max(theta, 0.5), 0.3)": 0.5,
        "prob(max(theta, 0.5) == 0.5)": mass(2, 3, 0, 0.5),
        "prob(floor(10 * theta) == 3)": mass(2, 3, 0.3, 0.4),
        "quantile(logit(theta), 1)": inf,
        "density(theta, 2)": 0,
        "mean(1 / theta)": 4,
        "var(1 / theta)": None,
        "mode(1 / theta)": 1 / 0.6,
        # It is below its median where theta is between 1/2 and a point with half the mass between.
        "median(1 / (theta - 0.5))": 1 / (findroot(lambda x: mass(2, 3, x, 0.5) - 0.5, 0.2) - 0.5),
        "median(log(theta - 0.5))": None,
        "mode(future(10))": 3,
        "hpd(future(10), 0.5)": [2, 5, []],
        "prob(future(10) / 10 >= 0.7)": sum(predicted(k, 10, 2, 3) for k in range(7, 11)),
        "quantile(10 - future(10), 0.5)": 6,
        "prob(future(0) == 0)": 1,
        "mean(future(2.5))": "whole",
        "prob(future(1000) > 900)": sum(predicted(k, 1000, 2, 3) for k in range(901, 1001)),
        "sd(future(1e9))": sqrt(mpf(1e9) * (5 + 1e9) / 25),
        "var(approx(logit(theta)))": mpf(5) / 6,
        "mle()": None,
    }),
    (coin(0.5, 0.5), {
        "hpd(theta, 0.5)": [0, 1, [[(1 - 0.5**0.5) / 2, (1 + 0.5**0.5) / 2]]],
        "mode(theta)": None,
    }),
    ("""
        family = "normal-normal"
        prior.normal = { mean = 1, sd = 2 }
    """, {
        "var(exp(theta))": (exp(4) - 1) * exp(6),
        "mode(exp(theta))": exp(-3),
        "density(exp(theta), 2)": npdf(log(2), 1, 2) / 2,
        "log_prob(exp(theta) > 1e100)": log(ncdf((1 - 100 * log(10)) / 2)),
        "mean(1 / theta)": None,
        "prior_size()": "known_sd",
    }),
    ("""
        family = "normal-normal"
        model.known_sd = 3
        hypotheses.up = { where = "theta > 0", prior = { normal = { mean = 0, sd = 1 } } }
    """, {
        "var(future(1), given=up)": 10 - 2 / pi,
        "prob(future(1) > 2, given=up)": quad(lambda t: 2 * npdf(t) * ncdf((t - 2) / 3), [0, 12]),
    }),
    ("""
        family = "gamma-poisson"
        prior = "jeffreys"
        data = { events = 0, exposure = 2 }
        hypotheses.low = "theta < 1"
        hypotheses.high = "theta > 1"
    """, {
        "prob(low)": erf(sqrt(2)),
        "mean(theta, given=high)": gammainc(1.5, 2) / gammainc(0.5, 2) / 2,
        "prob(future(2) == 0)": sqrt(0.5),
        "mean(approx(theta))": None,
        **dict.fromkeys(["bf(low, high)", "prior(mean(theta))", "prior(prob(low))"], "improper"),
        **dict.fromkeys(["log_marginal()", "conflict()"], "improper"),
    }),
)  # fmt: skip
def test_summaries(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-9)


@table_of(
    ("""
        family = "beta-binomial"
        prior.mixture = [
            { weight = 0.5, flat = {} },
            { weight = 0.5, point = { value = 0.99 } },
        ]
    """, {
        "hpd(theta, 0.9)": [0.1, 0.99, [[0.9, 0.99]]],
        "hpd(theta, 0.3)": [0.99, 0.99, []],
        "mode(theta)": 0.99,
        "median(theta)": 0.99,
        "quantile(theta, 0.2)": 0.4,
    }),
    ("""
        family = "beta-binomial"
        prior.mixture = [
            { weight = 0.5, flat = {} },
            { weight = 0.5, beta = { a = 50, b = 50 } },
        ]
    """, {"hpd(theta, 0.95)": [0.05, 0.95, []]}),
    ("""
        family = "beta-binomial"
        prior.beta = { a = 1, b = 1 }
        hypotheses.ends = "theta < 0.2 or theta > 0.8"
    """, {
        "median(theta, given=ends)": 0.2,
        "quantile(theta, 0.75, given=ends)": 0.9,
        "mode(theta, given=ends)": None,
    }),
    ("""
        family = "beta-binomial"
        prior.beta = { a = 3, b = 3 }
        hypotheses.ends = "theta < 0.2 or theta > 0.7"
    """, {"mode(theta, given=ends)": 0.7}),
)  # fmt: skip
def test_spikes_plateaus_and_gaps(spec, formula, wanted):
    # Where a peak stands on a flat component, rounding blurs the foot of its slopes.
    expect(spec, formula, wanted, 1e-6 if "a = 50" in spec else 1e-8)


@pytest.mark.parametrize(
    ("a", "b"),
    [(0.002, 0.001), (12.5, 0.5), (12, 0.01), (1, 0.028), (1e12, 1), (3, 1e9), (1e11, 3e11)],
)
def test_formulas_where_doubles_cannot_reach(a, b):
    spec, size = coin(a, b), mpf(a) + b
    expect(spec, "mean(logit(theta))", psi(0, a) - psi(0, b), 1e-9)
    expect(spec, "var(logit(theta))", psi(1, a) + psi(1, b), 1e-8)
    expect(spec, "mode(logit(theta))", log(mpf(a) / b), 1e-8)
    expect(spec, "sd(1 - theta)", sqrt(a * b / size**2 / (size + 1)), 1e-9)
    expect(spec, "mean(theta / (1 - theta))", a / (b - 1) if b > 1 else None, 1e-9)


def test_log_odds_beyond_the_last_double():
    expect(coin(1, 0.001), "quantile(logit(theta), 0.975)", -1000 * log(mpf("0.025")), 1e-9)
    expect(coin(1, 0.001), "prob(logit(theta) > 2000)", exp(-2), 1e-9)
    spec = """
        family = "gamma-poisson"
        prior.gamma = { shape = 0.001, rate = 0.001 }
    """
    expect(spec, "mean(log(theta))", psi(0, 0.001) + log(1000), 1e-9)


@pytest.mark.parametrize(("k", "n"), [(7 * 10**5, 10**6), (9 * 10**8, 10**9), (9 * 10**11, 10**12)])
def test_a_region_that_the_data_contradict(k, n):
    def moment(power):
        """Of the distance below 1/2, relative to the likelihood there."""
        reach = [mpf(step) / (4 * k - 2 * n) for step in (0, 1, 5, 20, 200)]
        return quad(lambda d: d**power * exp(k * log(1 - 2 * d) + (n - k) * log(1 + 2 * d)), reach)

    spec = f"""
        family = "beta-binomial"
        prior.beta = {{ a = 1, b = 1 }}
        data = {{ successes = {k}, trials = {n} }}
        hypotheses.even = "theta == 0.5"
        hypotheses.below = "theta < 0.5"
    """
    total, mean = moment(0), moment(1) / moment(0)
    expect(spec, "log_bf(below, even)", log(2 * total))
    expect(spec, "prob(below)", 2 * total / (1 + 2 * total), 1e-9)
    expect(spec, "sd(theta, given=below)", sqrt(moment(2) / total - mean**2), 1e-8)


@pytest.mark.parametrize(
    ("k", "n"), [(7, 10), (0, 10**7), (9 * 10**5, 10**6), (6 * 10**11, 10**12)]
)
def test_a_prior_of_strength_1e15_against_its_own_point(k, n):
    a = mpf(10) ** 15
    log_bf = (
        loggamma(a + k)
        + loggamma(a + n - k)
        - loggamma(2 * a + n)
        - 2 * loggamma(a)
        + loggamma(2 * a)
        + n * log(2)
    )
    spec = f"""
        family = "beta-binomial"
        prior.beta = {{ a = 1e15, b = 1e15 }}
        data = {{ successes = {k}, trials = {n} }}
        hypotheses.even = "theta == 0.5"
        hypotheses.near = {{}}
    """
    expect(spec, "log_bf(near, even)", log_bf)


def test_a_strong_prior_cut_far_out_in_its_tail():
    """What is left is an exponential of rate 1e16, piled against the cut."""
    spec = """
        family = "normal-normal"
        prior.normal = { mean = 0, sd = 1e-8 }
        data = { estimate = 3, se = 1 }
        hypotheses.zero = "theta == 0"
        hypotheses.far = "theta > 1"
    """
    expect(spec, "log_bf(far, zero)", (9 - 4) / 2)
    expect(spec, "sd(theta, given=far)", 1e-16, 1e-8)
    spec = """
        family = "beta-binomial"
        prior.beta = { a = 0.06, b = 9e11 }
        data = { successes = 0, trials = 1 }
        hypotheses.at = "theta == 0.999"
        hypotheses.up = "theta > 0.999"
    """
    expect(spec, "log_bf(up, at)", -1 / 9e11)


def test_a_median_between_two_distant_components():
    """The tails balance where both are equally many sds away."""
    spec = """
        family = "normal-normal"
        prior.mixture = [
            { weight = 0.5, normal = { mean = -50, sd = 1 } },
            { weight = 0.5, normal = { mean = 130, sd = 2 } },
        ]
    """
    expect(spec, "median(theta)", 10)


def test_small_differences_on_a_large_value():
    mills = npdf(1) / ncdf(-1)
    cut = """
        family = "normal-normal"
        prior.normal = { mean = 1e12, sd = 1 }
        hypotheses.up = "theta > 1e12 + 1"
    """
    expect(cut, "var(theta, given=up)", 1 + mills - mills**2, 1e-8)
    # The mean is 1e12 + 7/3, which no double holds.
    seen = """
        family = "normal-normal"
        model.known_sd = 1
        prior.normal = { mean = 1e12, sd = 1 }
        data.observations = [1000000000001, 1000000000002, 1000000000004]
        hypotheses.at = "theta == 1e12"
        hypotheses.up = "theta > 1e12 + 1"
    """
    expect(seen, "p_value(at)", 2 * ncdf(-7 / sqrt(3)))
    expect(seen, "log_marginal()", log(npdf(mpf(7) / 3, 0, sqrt(mpf(4) / 3))))


@pytest.mark.parametrize(
    ("a", "b", "k", "n"),
    [
        (0.5, 0.5, 3, 20),
        (0.5, 0.5, 10, 20),
        (0.3, 0.7, 200, 500),
        (30, 10, 250, 500),
        (1, 1, 7, 500),
    ],
)
def test_conflict_adds_every_outcome_that_is_no_likelier(a, b, k, n):
    chances = [predicted(j, n, mpf(a), mpf(b)) for j in range(n + 1)]
    spec = f"""
        family = "beta-binomial"
        prior.beta = {{ a = {a}, b = {b} }}
        data = {{ successes = {k}, trials = {n} }}
    """
    expect(spec, "conflict()", no_likelier(chances, k))


def test_conflict_between_two_peaks():
    parts = [(0.3, -3, sqrt(1.25)), (0.7, 3, sqrt(2))]

    def density(x):
        return sum(w * npdf(x, m, s) for w, m, s in parts)

    edges = [findroot(lambda x: density(x) - density(5), start) for start in (-3.8, -2.2, 1)] + [5]
    above = sum(
        w * ncdf(x, m, s) * (-1) ** (i + 1) for i, x in enumerate(edges) for w, m, s in parts
    )
    spec = """
        family = "normal-normal"
        data = { estimate = 5, se = 1 }
        prior.mixture = [
            { weight = 0.3, normal = { mean = -3, sd = 0.5 } },
            { weight = 0.7, normal = { mean = 3, sd = 1 } },
        ]
    """
    expect(spec, "conflict()", 1 - above, 1e-9)


@pytest.mark.parametrize(
    ("k", "p", "n"),
    [(0, "0", 5), (1, "0", 5), (3, "0.3", 10), (2, "0.3", 9), (0, "0.5", 0), (140, "0.5", 250)],
)
def test_binomial_p_values(k, p, n):
    chances = [binomial(n, j) * mpf(p) ** j * (1 - mpf(p)) ** (n - j) for j in range(n + 1)]
    spec = f"""
        family = "beta-binomial"
        prior.beta = {{ a = 1, b = 1 }}
        data = {{ successes = {k}, trials = {n} }}
        hypotheses.null = "theta == {p}"
        hypotheses.any = {{}}
    """
    expect(spec, "p_value(null)", no_likelier(chances, k))


@pytest.mark.parametrize(("k", "rate"), [(0, 3), (0, 0), (2, 3), (50, 3), (0, 200)])
def test_poisson_p_values(k, rate):
    chances = [exp(-rate) * mpf(rate) ** j / gamma(j + 1) for j in range(900)]
    spec = f"""
        family = "gamma-poisson"
        data = {{ events = {k}, exposure = 1 }}
        hypotheses.null = "theta == {rate}"
    """
    expect(spec, "p_value(null)", no_likelier(chances, k))


@table_of(
    ("""
        family = "beta-binomial"
        prior.beta = { low = 0.2, high = 0.6, mass = 0.9 }
    """, {"interval(theta, 0.9)": [0.2, 0.6]}),
    ("""
        family = "gamma-poisson"
        prior.gamma = { low = 5, high = 17, mass = 0.95 }
    """, {"interval(theta, 0.95)": [5, 17]}),
    ("""
        family = "normal-normal"
        prior.normal = { low = -1, high = 7, mass = 0.5 }
    """, {"interval(theta, 0.5)": [-1, 7]}),
    ("""
        family = "beta-binomial"
        prior.beta = { first_success = 0.6, second_success = 0.7 }
    """, {"prob(future(2) == 2)": 0.42}),
    ("""
        family = "gamma-poisson"
        prior.gamma = { mean = 6, sd = 2 }
        model.per = 100
    """, {
        "sd(theta)": 2,
        "prior_size()": 150,
    }),
    ("""
        family = "gamma-poisson"
        prior.gamma = { shape = 2, scale = 3 }
    """, {"mean(theta)": 6}),
)  # fmt: skip
def test_a_prior_has_what_its_form_states(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-9)


def test_a_verdict_is_not_lost_to_rounding():
    """Two successes: 1 against 1/3, a factor of exactly 3."""
    spec = """
        family = "beta-binomial"
        prior.beta = { a = 1, b = 1 }
        data = { successes = 2, trials = 2 }
        hypotheses.sure = "theta == 1"
        hypotheses.any = {}
    """
    assert ask(spec, "verdict(any, sure)") == "positive for sure"
    assert ask(spec, "bf(sure, any) >= 3") is True
    assert ask(spec, "prior(verdict(any, sure))") == "weak for any"
