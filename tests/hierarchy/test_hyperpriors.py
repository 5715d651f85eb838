"""Hyperpriors, against one-dimensional integrals of what algebra leaves."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import priorsweep
from asking import ask, expect, table_of

EFFECTS, ERRORS = np.array([28.0, 8, -3, 7]), np.array([15.0, 10, 16, 11])
POPULATION = 'prior.normal = { mean = "mu", sd = "tau" }\n'
FLAT = 'hyperpriors = { mu = "flat", tau.uniform = { low = 0, high = inf } }\n'
HALF_CAUCHY = 'hyperpriors = { mu = "flat", tau.half_cauchy = { scale = 5 } }\n'
HALF_NORMAL = 'hyperpriors = { mu = "flat", tau.half_normal = { sd = 10 } }\n'
PROPER = "hyperpriors = { mu.normal = { mean = 0, sd = 10 }, tau.half_normal = { sd = 10 } }\n"
ARMS = """
family = "normal-normal"
arms.a.data = { estimate = 28, se = 15 }
arms.b.data = { estimate = 8, se = 10 }
"""
TOLERANCE = 1e-6


@pytest.fixture
def schools(tmp_path):
    def spec(count):
        path = tmp_path / "schools.csv"
        rows = (f"s{i},{EFFECTS[i]},{ERRORS[i]}\n" for i in range(count))
        path.write_text("school,estimate,se\n" + "".join(rows))
        return f"""
        family = "normal-normal"
        data.file = '{path}'
        data.columns = {{ estimate = "estimate", se = "se" }}
        data.by = ["school"]
        """

    return spec


def average(count, hyperprior, f):
    """Of f(tau, mu's mean and variance given tau, the first group's own weight), mu being flat."""

    def term(u, g):
        tau = np.exp(u)
        y, w = EFFECTS[:count], 1 / (ERRORS[:count] ** 2 + tau**2)
        m, v = w @ y / w.sum(), 1 / w.sum()
        likelihood = np.sqrt(v * w.prod()) * np.exp(-w @ (y - m) ** 2 / 2)
        return tau * hyperprior(tau) * likelihood * g(tau, m, v, tau**2 * w[0])

    def total(g):
        return integrate.quad(term, -30, 40, (g,), points=[0, 2, 4, 8], epsabs=0, limit=200)[0]

    return total(f) / total(lambda *_: 1)


def shrunken(tau, m, v, own):
    return own * EFFECTS[0] + (1 - own) * m


@pytest.mark.parametrize(
    ("count", "hyperpriors", "formula"),
    [(3, FLAT, "mean(tau)"), (4, FLAT, "sd(tau)"), (2, HALF_CAUCHY, "sd(tau)")],
)
def test_a_moment_that_diverges_is_null(schools, count, hyperpriors, formula):
    """The likelihood of tau falls as tau^(1 - count)."""
    assert ask(schools(count) + POPULATION + hyperpriors, formula) is None


@pytest.mark.parametrize(
    ("formula", "f"), [("mean(tau)", lambda t, *_: t), ("mean(theta)", shrunken)]
)
def test_a_moment_of_a_heavy_tail(schools, formula, f):
    wanted = average(2, stats.halfcauchy(scale=5).pdf, f)
    expect(schools(2) + POPULATION + HALF_CAUCHY, formula, wanted, TOLERANCE)


def gap(tau, m, v, own):
    """The mean and the variance of theta - mu."""
    return own * (EFFECTS[0] - m), own**2 * v + own * ERRORS[0] ** 2


@pytest.mark.parametrize(
    ("formula", "f"),
    [
        ("prob(theta > mu)", lambda *x: special.ndtr(gap(*x)[0] / np.sqrt(gap(*x)[1]))),
        ("mean(new(theta) - theta)", lambda *x: -gap(*x)[0]),
        ("mean((theta - mu) ** 2)", lambda *x: gap(*x)[0] ** 2 + gap(*x)[1]),
        ("mean(tau**2 / (tau**2 + 25))", lambda t, *_: t**2 / (t**2 + 25)),
    ],
)
def test_a_formula_of_parameters_and_hyperparameters(schools, formula, f):
    wanted = average(3, lambda tau: np.exp(-(tau**2) / 200), f)
    expect(schools(3) + POPULATION + HALF_NORMAL, formula, wanted, TOLERANCE)


def test_an_improper_posterior_points_at_its_hyperprior(schools):
    with pytest.raises(priorsweep.SpecError, match="posterior of tau is improper") as raised:
        ask(schools(2) + POPULATION + FLAT, "mean(theta)")
    assert raised.value.problems[0].key == ("hyperpriors", "tau")
    assert "s0" not in str(raised.value)


def evidence(mu, tau):
    return stats.norm.pdf(EFFECTS[:2], mu, np.hypot(ERRORS[:2], tau)).prod()


def correlated(own, common):
    """The evidence of both arms, whose parameters have these parts of variance."""
    covariance = np.diag(ERRORS[:2] ** 2 + own) + common
    return stats.multivariate_normal(cov=covariance).pdf(EFFECTS[:2])


def over_tau(f):
    return integrate.quad(lambda tau: stats.halfnorm.pdf(tau, scale=10) * f(tau), 0, 100)[0]


NONE_DIFFER = correlated(0, 100) / (correlated(0, 100) + correlated(25, 100))
SAME = over_tau(lambda tau: correlated(0, 100 + tau**2))
TABLES = "hyperpriors = { mu.table.values = [0, 1], tau.table.values = [0, 5] }"
TABLES_TOTAL = sum(evidence(mu, tau) for mu in (0, 1) for tau in (0, 5))


@table_of(
    (
        ARMS + 'prior.normal = { mean = "mu", sd = 0 }\nhyperpriors.mu = "flat"',
        {"prob(a > mu)": 0, "prob(a == b)": 1, "sd(a)": np.sum(ERRORS[:2] ** -2) ** -0.5},
    ),
    (
        ARMS + POPULATION + PROPER + 'hypotheses = { nil = "mu == 0 and tau == 0", up = "mu > 0" }',
        {"prob(a > 0, given=nil)": 0, "prob(new(a) == 0, given=nil)": 1},
    ),
    (
        ARMS + POPULATION + TABLES,
        {
            "prob(a == 0)": evidence(0, 0) / TABLES_TOTAL,
            "prob(new(a) == 1)": evidence(1, 0) / TABLES_TOTAL,
        },
    ),
    (
        ARMS
        + POPULATION
        + "hyperpriors = { mu.normal = { mean = 0, sd = 10 }, tau.table.values = [0, 5] }",
        {"prob(a == b)": NONE_DIFFER, "prob(tau == 0)": NONE_DIFFER},
    ),
)
def test_an_sd_of_zero_is_a_point(spec, formula, wanted):
    expect(spec, formula, wanted, TOLERANCE)


@table_of(
    (
        ARMS + POPULATION + PROPER + 'hypotheses = { same = "a == b", apart = "tau > 0" }',
        {
            "bf(same, apart)": SAME / over_tau(lambda tau: correlated(tau**2, 100)),
            "prob(a > b, given=same)": 0,
        },
    ),
    (
        """
        family = "beta-binomial"
        arms.a.data = { successes = 7, trials = 10 }
        arms.b.data = { successes = 0, trials = 5 }
        prior.beta = { a = "k", b = "k" }
        hyperpriors.k.table.values = [1, 4]
        hypotheses = { same = "a == b", apart = "k > 0" }
        """,
        {
            "log_marginal(given=same)": np.log(
                np.mean([120 * special.beta(7 + k, 8 + k) / special.beta(k, k) for k in (1, 4)])
            )
        },
    ),
)
def test_two_arms_may_have_one_parameter(spec, formula, wanted):
    expect(spec, formula, wanted, TOLERANCE)


COIN = """
family = "beta-binomial"
data = { successes = 7, trials = 10 }
"""
WEIGHTS = np.array([special.beta(9, 8), special.beta(17, 8) / special.beta(9, 1)])


@table_of(
    (
        COIN
        + """
        prior.mixture = [
          { weight = 0.5, beta = { a = 1, b = 1 } },
          { weight = 0.5, beta = { a = 9, b = 1 } },
        ]
        prior.history = { successes = 2, trials = 10 }
        prior.power = 0.5
        """,
        {"mean(theta)": np.average([9 / 17, 17 / 25], weights=WEIGHTS)},
    ),
    (
        COIN
        + "prior = { beta = { a = 1, b = 1 }, history = { successes = 2, trials = 9 }, power = 0 }",
        {"mean(theta)": 8 / 12},
    ),
)
def test_a_history_counts_to_its_power(spec, formula, wanted):
    expect(spec, formula, wanted)


@pytest.mark.parametrize("shape", [0.2, 2.0])
def test_an_empty_group_has_the_mean_of_a_new_one(tmp_path, shape):
    """The mean is that of 0.1 / b, and near 0 the density of b is as b^(shape - 0.9)."""
    path = tmp_path / "wards.csv"
    path.write_text("ward,events,exposure\nempty,0,0\nquiet,0,1\n")
    spec = f"""
    family = "gamma-poisson"
    data.file = '{path}'
    data.columns = {{ events = "events", exposure = "exposure" }}
    data.by = ["ward"]
    prior.gamma = {{ shape = 0.1, rate = "b" }}
    hyperpriors.b.gamma = {{ shape = {shape}, rate = 1 }}
    """

    def total(power):
        return integrate.quad(lambda b: b ** (power + 0.1) / (1 + b) ** 0.1 * np.exp(-b), 0, 60)[0]

    wanted = 0.1 * total(shape - 2) / total(shape - 1) if shape > 0.9 else None
    expect(spec, "mean(theta)", wanted, TOLERANCE)


def test_a_gamma_reaches_a_far_value_by_its_mean_or_by_a_tiny_shape():
    spec = """
    family = "gamma-poisson"
    prior.gamma = { mean = "m", sd = "s" }
    hyperpriors = { m.lognormal = { log_mean = 0, log_sd = 1 }, s.half_normal = { sd = 1 } }
    """
    # It is P(m > 30), and what the spread about m adds on one side and takes on the other.
    step = 0.05
    s, gap = np.exp(np.arange(-12, 2.5, step)), np.exp(np.arange(-20, 3, step))[:, None]
    wanted = stats.norm.sf(np.log(30))
    for side in (-1, 1):
        m = 30 * np.exp(side * gap)
        change = stats.gamma.sf(30, (m / s) ** 2, scale=s * s / m) - (side > 0)
        weights = stats.norm.pdf(np.log(m)) * gap * stats.halfnorm.pdf(s) * s * step**2
        wanted += np.sum(change * weights)
    expect(spec, "prob(theta > 30)", wanted, 1e-6)
