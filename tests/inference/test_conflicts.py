"""Posteriors in which the data contradict the prior or the hypothesis, and the ends of ranges."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats

from asking import ask, run


def nodes(edges, count=20):
    """Gauss's nodes and weights on the panels between these edges."""
    x, weights = special.roots_legendre(count)
    starts, lengths = np.asarray(edges)[:-1, None], np.diff(edges)[:, None]
    return (starts + lengths * (x + 1) / 2).ravel(), (lengths * weights / 2).ravel()


def formula(log_likelihood, data=None, **priors):
    spec = {"family": "grid", "model": {"log_likelihood": log_likelihood}}
    return spec | {"prior": {"independent": priors}} | ({"data": data} if data else {})


def normal(sd):
    return {"normal": {"mean": 0, "sd": sd}}


def test_the_likelihoods_own_peak_is_found_beside_the_priors():
    """A large s explains the data at an `a` near 0, but far less well than a = 37 does."""
    y = np.round(37 + 0.3 * special.ndtri((np.arange(40) + 0.5) / 40), 2)
    priors = {"a": normal(2), "s": {"half_cauchy": {"scale": 5}}}
    spec = formula("-log(s) - 0.5 * ((y - a) / s)**2", {"y": y.tolist()}, **priors)
    table = run(spec | {"summaries": {"m": "mean(a)", "p": "prob(a < 18.5)"}}).table
    a, steps = nodes(np.union1d(np.arange(-20, 50, 0.5), np.arange(36, 38, 0.05)))
    log_s, weights = nodes(np.arange(-3, 7, 0.25))
    squares = ((y[:, None] - a) ** 2).sum(axis=0)[:, None]
    logs = -39 * log_s - squares / 2 * np.exp(-2 * log_s) - np.log1p(np.exp(2 * log_s) / 25)
    masses = special.softmax(special.logsumexp(logs, axis=1, b=weights) - a**2 / 8 + np.log(steps))
    assert table.row(0) == pytest.approx((masses @ a, masses[a < 18.5].sum()), rel=1e-6)


def test_a_heavy_tailed_prior_gives_way_to_a_concave_likelihood():
    narrow = {"student_t": {"location": 0, "scale": 0.1, "df": 10}}
    spec = formula("-0.5 * ((a - 1000) / 30)**2 - 0.5 * (b - 1)**2", a=narrow, b=normal(1))
    a, steps = nodes(np.arange(500, 1500, 25.0))
    masses = steps * stats.t.pdf(a, 10, scale=0.1) * stats.norm.pdf(a, 1000, 30)
    assert ask(spec, "mean(a * b)") == pytest.approx(masses @ a / masses.sum() / 2, rel=1e-6)


@pytest.mark.parametrize("better", [1500, 1700])
def test_quantiles_given_a_hypothesis_that_the_data_refute(better):
    counts = {"a": 1000, "b": better}
    spec = {"family": "beta-binomial", "prior": "flat", "hypotheses": {"K": "b - a <= 0", "H": {}}}
    spec["arms"] = {arm: {"data": {"successes": k, "trials": 10_000}} for arm, k in counts.items()}
    a, b = (stats.beta(k + 1, 10_001 - k) for k in counts.values())
    x, steps = nodes(np.linspace(0.08, 0.2, 41))

    def log_below(d):
        return special.logsumexp(a.logpdf(x) + b.logcdf(x + d), b=steps)

    wanted = [
        optimize.brentq(lambda d, p=p: log_below(d) - log_below(0) - np.log(p), -0.02, 0)
        for p in (0.05, 0.95)
    ]
    assert ask(spec, "interval(b - a, 0.9, given=K)") == pytest.approx(wanted, rel=1e-6)


def test_the_density_of_a_formula_at_the_end_of_its_range():
    spec = {"family": "beta-binomial", "prior": "flat", "data": {"successes": 0, "trials": 10}}
    assert ask(spec, "density(1 - theta, 1)") == pytest.approx(11, rel=1e-8)
    assert ask(spec, "density(2 * theta, 0)") == pytest.approx(5.5, rel=1e-8)
    assert ask(spec, "density(2 * theta, 2)") == 0
    assert ask(spec, "density(theta**2, 0)") == np.inf


def test_a_pole_of_one_of_two_parameters():
    pole = {"gamma": {"shape": 0.5, "rate": 0.5}}
    spec = formula("-0.5 * (b - 9)**2 - 0.5 * a**2", a=normal(1), b=pole)
    table = run(spec | {"summaries": {"top": "mode(b)", "at": "density(b, 0)"}}).table
    assert table.row(0) == (0, np.inf)


def test_an_hpd_set_that_starts_at_a_limit():
    x, y = np.array([0, 1, 3, 10, 30]), np.array([0.2, 1.9, 2.2, 3.1, 2.9])
    data, limits = {"x": x.tolist(), "y": y.tolist()}, {"uniform": {"low": 0, "high": 50}}
    spec = formula("-0.5 * (y - a * x / (b + x))**2", data, a=normal(10), b=limits)
    low, high, gaps = ask(spec, "hpd(b, 0.95)")

    def mass(limit):
        b, steps = nodes(np.linspace(0, limit, 30))
        share = x / (b[:, None] + x)  # the model is linear in a, which is integrated out exactly
        precision = 0.01 + (share**2).sum(axis=1)
        return steps @ (np.exp((share @ y) ** 2 / precision / 2) / np.sqrt(precision))

    assert (low, gaps) == (0, [])
    assert mass(high) / mass(50) == pytest.approx(0.95, rel=1e-6)


def test_a_fitted_probability_has_the_quantiles_of_its_logit():
    x, y = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])
    text = "y * log(expit(a + b * x)) + (5 - y) * log(1 - expit(a + b * x))"
    spec = formula(text, {"x": x.tolist(), "y": y.tolist()}, a=normal(3), b=normal(10))
    b, weights = nodes(np.linspace(-20, 70, 19))

    def below(limit):
        at_dose, steps = nodes(np.linspace(-15, limit, 20))
        a = at_dose[:, None] - 0.2 * b
        line = a[..., None] + b[:, None] * x
        logs = (y * special.log_expit(line) + (5 - y) * special.log_expit(-line)).sum(axis=-1)
        return steps @ np.exp(logs - a**2 / 18 - b**2 / 200) @ weights

    ends = special.logit(ask(spec, "interval(expit(a + b * 0.2), 0.9)"))
    assert [below(end) / below(35) for end in ends] == pytest.approx([0.05, 0.95], rel=1e-6)


def test_an_arm_of_a_lift_with_no_events_at_all():
    spec = {"family": "beta-binomial", "effect": "t / c - 1", "prior": normal(0.1)}
    spec["arms"] = {
        "t": {"data": {"successes": 0, "trials": 8}},
        "c": {"prior": "flat", "data": {"successes": 0, "trials": 30}},
    }
    (lift, weights), (share, steps) = nodes(np.linspace(-1, 1, 11)), nodes([0, 0.3, 1])
    most = np.minimum(1, 1 / (1 + lift))[:, None]
    c, t = share * most, share * most * (1 + lift[:, None])
    masses = np.outer(weights * stats.norm.pdf(lift, 0, 0.1), steps) * most
    masses *= (1 - c) ** 30 * (1 - t) ** 8
    assert ask(spec, "mean(t)") == pytest.approx(np.sum(masses * t) / masses.sum(), rel=1e-6)


def test_concave_slices_do_not_rule_out_a_peak_near_the_prior():
    """A thousand gamma rows with mean 1 and shape 50. A small shape reconciles them with a = 10."""
    mean_log = special.digamma(50) - np.log(50)
    text = f"1000 * (k * log(k) - k * a - lgamma(k) + (k - 1) * {mean_log} - k * exp(-a))"
    priors = {"a": {"normal": {"mean": 10, "sd": 0.1122}}, "k": {"exponential": {"rate": 0.01}}}
    a, steps = nodes(np.union1d(np.linspace(-0.1, 0.1, 21), np.linspace(0.1, 11, 110)), 8)
    log_k, weights = nodes(np.linspace(-4, 5, 181), 8)
    a, k = a[:, None], np.exp(log_k)
    logs = 1000 * (k * (log_k - a - np.exp(-a)) - special.gammaln(k) + (k - 1) * mean_log)
    logs += stats.norm.logpdf(a, 10, 0.1122) - k / 100 + log_k + np.log(np.outer(steps, weights))
    wanted = special.softmax(logs).sum(axis=0) @ k
    assert ask(formula(text, **priors), "mean(k)") == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize(("df", "scale", "limit"), [(30, 0.03, 25), (10, 0.01, 15)])
def test_a_far_region_has_a_second_peak_where_a_prior_gives_way(df, scale, limit):
    narrow = {"student_t": {"location": 0, "scale": scale, "df": df}}
    spec = formula("-(a - b)**2 / 2 - (a + b)**2 / 2000", a=normal(100), b=narrow)
    near = np.geomspace(scale / 3, 2, 15)
    b, steps = nodes(np.unique([*-near, *near, *range(-10, 150)]))
    # Given b, `a` is normal, and what is left of the likelihood is a normal curve in b.
    precision, slope = 1 + 1e-3 + 1e-4, 1 - 1e-3
    logs = stats.t.logpdf(b, df, scale=scale) + b**2 / 2 * (slope**2 / precision - 1 - 1e-3)
    beyond = stats.norm.logsf(limit + 0.01 * b, slope * b / precision, precision**-0.5)
    wanted = special.logsumexp(logs + beyond, b=steps) - special.logsumexp(logs, b=steps)
    assert ask(spec, f"log_prob(a - 0.01 * b > {limit})") == pytest.approx(wanted, abs=1e-6)


def test_a_refuted_region_of_a_regression_has_its_mass_at_a_large_sigma():
    x = np.linspace(-1, 1, 100)
    y = 1 + 2 * x + 0.1 * np.random.default_rng(1).normal(size=100)
    priors = {"a": normal(10), "b": normal(10), "sigma": {"half_cauchy": {"scale": 1}}}
    spec = {"family": "linear-regression", "model": {"mean": "a + b * x"}}
    spec |= {"prior": {"independent": priors}, "data": {"value": y.tolist(), "x": x.tolist()}}
    log_sigma, steps = nodes(np.linspace(-4, 3, 141))
    variance = np.exp(2 * log_sigma)
    logs, beyond = -99 * log_sigma - y @ y / 2 / variance - np.log1p(variance), 0
    for column, limit in ((np.ones(100), 1), (x, 3)):  # orthogonal, so independent given sigma
        precision = column @ column / variance + 0.01
        mean = column @ y / variance / precision
        logs += (mean**2 * precision - np.log(precision)) / 2
        beyond += stats.norm.logsf(limit, mean, precision**-0.5)
    wanted = special.logsumexp(logs + beyond, b=steps) - special.logsumexp(logs, b=steps)
    assert ask(spec, "log_prob(a > 1 and b > 3)") == pytest.approx(wanted, abs=1e-6)


def test_a_far_tail_of_the_highest_group():
    means, errors = np.array([1, 1.2, 0.9]), np.array([0.1, 0.1, 0.08])
    spec = {"family": "grid", "model": {"likelihood": "normal"}, "prior": normal(1)}
    spec["data"] = {"columns": {"estimate": "estimate", "se": "se"}, "by": ["ward"]}
    spec["summaries"] = {"p": "log_prob(highest(theta) > 2.5)"}
    rows = pl.DataFrame({"ward": list("abc"), "estimate": means, "se": errors})
    variances = 1 / (1 + errors**-2)
    each = stats.norm.logsf(2.5, variances * means / errors**2, np.sqrt(variances))
    assert run(spec, data=rows).table["p"][0] == pytest.approx(special.logsumexp(each), abs=1e-6)
