"""Two or three normal groups and a half-Cauchy sd, against algebra and a sum over log tau."""

import numpy as np
import pytest
from scipy import integrate, stats

from asking import expect, run

SPEC = """
family = "normal-normal"
data = {{ file = "{path}", columns = {{ estimate = "y", se = "se" }}, by = ["group"] }}
prior.normal = {{ mean = "mu", sd = "tau" }}
hyperpriors = {{ mu = {mu}, tau = {tau} }}
"""
TAU = np.exp(np.linspace(-40, 60, 5001))


def spec_of(tmp_path, y, se, tau, mu='"flat"'):
    rows = "".join(f"g{i},{a},{b}\n" for i, (a, b) in enumerate(zip(y, se, strict=True)))
    (tmp_path / "groups.csv").write_text("group,y,se\n" + rows)
    path = (tmp_path / "groups.csv").as_posix()
    return SPEC.format(path=path, mu=mu, tau=tau)


def given_tau(y, se, prior, mu_sd=np.inf):
    """The posterior weights of TAU, and there the mean and variance of mu, whose prior is at 0."""
    y, precisions = np.array(y)[:, None], 1 / (np.array(se)[:, None] ** 2 + TAU**2)
    precision = precisions.sum(axis=0) + mu_sd**-2
    mean = np.sum(y * precisions, axis=0) / precision
    logs = np.sum(np.log(precisions) - precisions * (y - mean) ** 2, axis=0) - (mean / mu_sd) ** 2
    weights = np.exp(logs / 2) / np.sqrt(precision) * prior.pdf(TAU) * TAU
    return weights / weights.sum(), mean, 1 / precision


def test_the_mean_has_a_narrow_peak_on_wide_tails(tmp_path):
    y, se = [1, 1.2, 0.9], [0.5] * 3
    spec = spec_of(tmp_path, y, se, "{ half_cauchy.scale = 0.01 }")
    weights, mean, variance = given_tau(y, se, stats.halfcauchy(scale=0.01))
    square = weights @ (mean**2 + variance)
    expect(spec, "sd(mu)", np.sqrt(square - (weights @ mean) ** 2), 1e-6)
    expect(spec, "mean(mu**2)", square, 1e-6)
    expect(spec, "density(mu, -0.3)", weights @ stats.norm.pdf(-0.3, mean, variance**0.5), 1e-6)


@pytest.mark.parametrize("scale", [1e-5, 0.01, 1])
def test_two_groups_give_the_mean_no_variance(tmp_path, scale):
    spec = spec_of(tmp_path, [1, 1.2], [0.5, 0.5], f"{{ half_cauchy.scale = {scale} }}")
    expect(spec, "mean(mu)", 1.1, 1e-6)
    expect(spec, "sd(mu)", None)


def test_means_for_a_new_group_reach_into_its_tails(tmp_path):
    y, se = [1, 2], [0.5, 0.1]
    spec = spec_of(
        tmp_path, y, se, "{ half_cauchy.scale = 1 }", "{ normal = { mean = 0, sd = 4 } }"
    )
    weights, mean, variance = given_tau(y, se, stats.halfcauchy, 4)
    expect(spec, "mean(new(theta)**2)", weights @ (mean**2 + variance + TAU**2), 1e-6)
    # The posterior of tau falls as its fourth power.
    for formula in ("abs(new(theta))**3", "new(theta)**4", "exp(new(theta))"):
        expect(spec, f"mean({formula})", None)


def test_conflict_counts_both_tails(tmp_path):
    y, se = [0.5, -0.2, 1.1, 0.3], [0.3, 0.2, 0.5, 0.25]
    spec = spec_of(tmp_path, y, se, "{ half_normal.sd = 0.1 }", "{ normal = { mean = 0, sd = 2 } }")
    others = [y[0], *y[2:]], [se[0], *se[2:]]
    weights, mean, variance = given_tau(*others, stats.halfnorm(scale=0.1), 2)
    predictive = stats.norm(mean, np.sqrt(variance + TAU**2 + se[1] ** 2))
    low, high = 0.5, 3.0  # bisect for the value on the other side that is as likely
    for _ in range(50):
        middle = (low + high) / 2
        is_likelier = weights @ (predictive.pdf(middle) - predictive.pdf(y[1])) > 0
        low, high = (middle, high) if is_likelier else (low, middle)
    wanted = weights @ (predictive.cdf(y[1]) + predictive.sf(low))
    table = run(spec + 'summaries.surprise = "conflict()"').table
    assert table["surprise"][1] == pytest.approx(wanted, rel=1e-6)


def test_a_tiny_scale_keeps_the_tail_of_tau(tmp_path):
    spec = spec_of(
        tmp_path, [1], [0.3], "{ half_cauchy.scale = 1e-4 }", "{ normal = { mean = 0, sd = 4 } }"
    )

    def mass(power, start):
        def f(u):
            tau = np.exp(u)
            density = stats.halfcauchy.pdf(tau, scale=1e-4) * tau
            return tau**power * density * stats.norm.pdf(1, 0, np.sqrt(16.09 + tau**2))

        return integrate.quad(f, start, 40, epsabs=0, epsrel=1e-10, limit=200)[0]

    expect(spec, "mean(tau)", mass(1, -50) / mass(0, -50), 1e-6)
    expect(spec, "prob(tau > 0.5)", mass(0, np.log(0.5)) / mass(0, -50), 1e-6)
