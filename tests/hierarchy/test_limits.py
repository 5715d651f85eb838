"""Hyperparameters whose posterior reaches an end of their range, against sums over Gauss's nodes."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats

from asking import run

SIZES = np.array([20, 30, 50, 40])


def nodes(low, high, count=400):
    x, weights = special.roots_legendre(count)
    return low + (high - low) * (x + 1) / 2, weights * (high - low) / 2


def answers(family, outcomes, prior, hyperpriors, sizes=SIZES, **more):
    names = ("events", "exposure") if family == "gamma-poisson" else ("successes", "trials")
    spec = {"family": family, "prior": prior, "hyperpriors": hyperpriors, **more}
    spec["data"] = {"columns": dict(zip(names, "sn", strict=True)), "by": ["ward"]}
    rows = pl.DataFrame({"ward": list("abcd")[: len(sizes)], "s": outcomes, "n": sizes})
    return run(spec, data=rows).table


def test_a_rate_that_may_be_zero():
    table = answers(
        "beta-binomial",
        [0, 0, 0, 0],
        {"beta": {"mean": "mu", "size": "size"}},
        {"mu": {"uniform": {"low": 0, "high": 1}}, "size": {"uniform": {"low": 0, "high": 30}}},
        summaries={"top": "mode(mu)", "at": "density(mu, 0)", "near": "density(mu, 1e-14)"},
    )
    (root, steps), (z, weights) = nodes(0, 1), nodes(0, 1)
    mu, size = root[:, None] ** 3, 30 * z**3
    likelihood = np.prod([stats.betabinom.pmf(0, n, mu * size, (1 - mu) * size) for n in SIZES], 0)
    # The likelihood is 1 at mu = 0, and so the density there is 1 over the evidence.
    wanted = 1 / ((3 * root**2 * steps) @ likelihood @ (3 * z**2 * weights))
    assert table.row(0)[1:] == pytest.approx((0, wanted, wanted), rel=1e-6)


def test_no_events_under_half_normal_hyperpriors():
    table = answers(
        "gamma-poisson",
        [0, 0, 0, 0],
        {"gamma": {"mean": "mu", "sd": "mu * tau"}},
        {"mu": {"half_normal": {"sd": 1}}, "tau": {"half_normal": {"sd": 1}}},
        summaries={"middle": "median(mu)", "alike": "density(tau, 0)"},
    )
    tau, weights = nodes(0, 8)

    def mass(limit, tau=tau):
        root, steps = nodes(0, limit ** (1 / 3))
        mu = root[:, None] ** 3
        logs = -sum(np.log1p(n * mu * tau**2) for n in SIZES) / tau**2 - (mu**2 + tau**2) / 2
        return (3 * root**2 * steps) @ np.exp(logs)

    total = mass(8) @ weights
    median = optimize.brentq(lambda x: mass(x) @ weights / total - 0.5, 1e-4, 1, xtol=1e-14)
    assert table.row(0)[1:] == pytest.approx((median, mass(8, 1e-7)[0] / total), rel=1e-6)


def test_a_group_given_the_others_with_a_tail_past_the_lattice():
    """Under a wide gamma population, log theta has a tail that is thousands of units long."""
    events, exposure = np.array([192, 300, 279]), np.array([701, 1016, 935])
    parts = [{"mean": "mu", "sd": "2 * mu * tau"}, {"mean": 0.4, "sd": 0.24}]
    table = answers(
        "gamma-poisson",
        events,
        {"mixture": [{"weight": w, "gamma": x} for w, x in zip((0.7, 0.3), parts, strict=True)]},
        {
            "mu": {"gamma": {"shape": 3, "rate": 8}},
            "tau": {"lognormal": {"log_mean": -2, "log_sd": 0.7}},
        },
        exposure,
        summaries={"odd": "conflict()"},
        hypotheses={"low": "mu <= 0.3", "high": "mu > 0.3"},
    )
    (mu, steps), (z, weights) = nodes(0, 3, 600), nodes(-6, 6, 40)
    prior = np.outer(stats.gamma.pdf(mu, 3, scale=1 / 8) * steps, stats.norm.pdf(z) * weights)
    shape = (2 * np.exp(0.7 * z - 2)) ** -2

    def chance(k, n):
        each = ((0.7, mu[:, None], shape), (0.3, 0.4, 1 / 0.36))
        return sum(w * stats.nbinom.pmf(k, a, a / (a + n * m)) for w, m, a in each)

    others = prior * chance(300, 1016) * chance(279, 935)
    chances = np.array([np.sum(others * chance(k, 701)) for k in range(400)]) / others.sum()
    assert table["odd"][0] == pytest.approx(1 - chances[chances > chances[192]].sum(), rel=1e-6)


def test_a_groups_density_at_zero():
    """Given b, the posterior is Beta(1, b + 10), whose density at 0 is b + 10."""
    table = answers(
        "beta-binomial",
        [0],
        {"beta": {"a": 1, "b": "b"}},
        {"b": {"uniform": {"low": 1, "high": 20}}},
        [10],
        summaries={"own": "density(theta, 0)", "another": "density(new(theta), 0)"},
    )
    b, steps = nodes(1, 20)
    mean = np.average(b, weights=steps * b / (b + 10))
    assert table.row(0)[1:] == pytest.approx((mean + 10, mean), rel=1e-6)


def test_the_density_of_the_lowest_group_at_zero():
    """Given b, it is the sum of the groups' densities there."""
    table = answers(
        "beta-binomial",
        [0, 0],
        {"beta": {"a": 1, "b": "b"}},
        {"b": {"uniform": {"low": 1, "high": 20}}},
        [10, 15],
        summaries={"at": "density(lowest(theta), 0)"},
    )
    b, steps = nodes(1, 20)
    mean = np.average(b, weights=steps * b / (b + 10) * b / (b + 15))
    assert table["at"][0] == pytest.approx(2 * mean + 25, rel=1e-6)


def test_a_ratio_of_arms_at_many_thresholds():
    """At some of these, two coarse rules over the hyperparameters agree by chance."""
    limits = np.round(np.arange(1.1, 1.3, 0.01), 2)
    table = run(f"""
        family = "gamma-poisson"
        prior.gamma = {{ shape = "s", rate = "s / level" }}
        hyperpriors.level.lognormal = {{ log_mean = 1, log_sd = 1 }}
        hyperpriors.s.lognormal = {{ log_mean = 2, log_sd = 1.5 }}
        arms.a.data = {{ events = 30, exposure = 10 }}
        arms.b.data = {{ events = 15, exposure = 10 }}
        sweep.limit = {limits.tolist()}
        summaries.p = "prob(a / b < limit)"
    """).table
    z, steps = nodes(-8, 8, 300)
    level, s = np.exp(1 + z)[:, None], np.exp(2 + 1.5 * z)
    prior = np.outer(*[steps * stats.norm.pdf(z)] * 2)
    evidence = np.prod([stats.nbinom.pmf(k, s, s / (s + 10 * level)) for k in (30, 15)], axis=0)
    # The two rates have the same gamma rate, so a / (a + b) is a beta.
    chances = special.betainc(s + 30, s + 15, (limits / (1 + limits))[:, None])
    wanted = np.average(chances, axis=1, weights=(prior * evidence).sum(axis=0))
    assert table["p"].to_list() == pytest.approx(wanted, rel=1e-6)


def test_the_hpd_set_of_a_difference_of_arms_holds_its_mass():
    row = run("""
        family = "beta-binomial"
        prior.beta = { mean = "m", size = "s" }
        hyperpriors = { m.beta = { a = 1, b = 1 }, s.lognormal = { log_mean = 4, log_sd = 1 } }
        arms.a.data = { successes = 90, trials = 1000 }
        arms.b.data = { successes = 50, trials = 1000 }
        summaries.set = "hpd(a - b, 0.95)"
        summaries.mass = "prob(a - b < set_high) - prob(a - b < set_low)"
        summaries.level = "density(a - b, set_high) / density(a - b, set_low)"
    """).table.row(0, named=True)
    assert (row["mass"], row["level"]) == pytest.approx((0.95, 1), rel=1e-6)


def test_the_lowest_group_when_only_the_scale_is_unknown():
    y = np.array([0.5, 0.55, 0.48, 0.52, 0.45, 0.5, 0.53, 0.49])
    spec = """
        family = "normal-normal"
        data = { columns = { estimate = "y", se = "se" }, by = ["study"] }
        prior.normal = { mean = 0.5, sd = "tau" }
        hyperpriors.tau.half_cauchy = { scale = 0.1 }
        summaries.p = "prob(lowest(theta) < 0.4)"
    """
    log_tau, steps = nodes(-22, 3, 1000)
    tau = np.exp(log_tau)[:, None]
    logs = stats.norm.logpdf(y, 0.5, np.hypot(0.05, tau)).sum(axis=1)
    weights = special.softmax(logs + log_tau + np.log(steps / (0.01 + tau[:, 0] ** 2)))
    share = tau**2 / (tau**2 + 0.05**2)
    above = stats.norm.sf(0.4, 0.5 + share * (y - 0.5), 0.05 * np.sqrt(share)).prod(axis=1)
    table = run(spec, data=pl.DataFrame({"study": range(8), "y": y, "se": 0.05})).table
    assert table["p"][0] == pytest.approx(1 - weights @ above, rel=1e-6)
