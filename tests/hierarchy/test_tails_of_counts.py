"""Counts in a population, where an answer rests on remote hyperparameters, against dense sums."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from asking import expect, run

LOGIT_NORMAL = """
family = "grid"
model.likelihood = "binomial"
data = {{ file = "{path}", columns = {{ successes = "k", trials = "n" }}, by = ["group"] }}
prior = {{ normal = {{ mean = "mu", sd = "tau" }}, on = "logit" }}
hyperpriors = {{ mu.normal = {{ mean = 0, sd = 2 }}, tau.{tau} }}
"""
GAMMA = """
family = "gamma-poisson"
data = {{ file = "{path}", columns = {{ events = "k", exposure = "n" }}, by = ["group"] }}
prior.gamma = {{ shape = "h", rate = "h / m" }}
hyperpriors.m.lognormal = {{ log_mean = 0, log_sd = 1 }}
hyperpriors.h.lognormal = {{ log_mean = 6, log_sd = 1 }}
"""
MU, TAU = np.arange(-14, 14, 0.2)[:, None], np.arange(0.05, 10, 0.1)


def spec_of(template, tmp_path, groups, **parts):
    rows = "".join(f"g{i},{k},{n}\n" for i, (k, n) in enumerate(groups))
    (tmp_path / "groups.csv").write_text("group,k,n\n" + rows)
    return template.format(path=(tmp_path / "groups.csv").as_posix(), **parts)


@cache
def evidence(k, n):
    z = np.arange(-8, 8, 0.04)
    u = MU[..., None] + TAU[:, None] * z
    logs = k * u - n * np.logaddexp(0, u)
    return special.comb(n, k) * np.exp(logs) @ stats.norm.pdf(z) * 0.04


def posterior(groups, tau_sd):
    weights = stats.norm.pdf(MU, 0, 2) * stats.norm.pdf(TAU, 0, tau_sd)
    weights = weights * np.prod([evidence(*group) for group in groups], axis=0)
    return weights / weights.sum()


@pytest.mark.parametrize(
    ("groups", "formula"), [([(0, 20), (0, 10)], "mean(tau)"), ([(0, 5), (5, 5)], "sd(tau)")]
)
def test_counts_at_an_end_leave_tau_its_cauchy_tail(tmp_path, groups, formula):
    """Each evidence tends to a half as tau grows."""
    expect(spec_of(LOGIT_NORMAL, tmp_path, groups, tau="half_cauchy.scale = 1"), formula, None)


def test_the_mean_odds_of_a_new_group(tmp_path):
    groups = [(0, 20), (3, 15), (9, 30)]
    spec = spec_of(LOGIT_NORMAL, tmp_path, groups, tau="half_normal.sd = 0.85")
    wanted = np.sum(posterior(groups, 0.85) * np.exp(MU + TAU**2 / 2))
    expect(spec, "mean(new(theta) / (1 - new(theta)))", wanted, 1e-6)


def test_the_conflict_of_an_outlier(tmp_path):
    groups = [(6, 8), (0, 20), (0, 10)]
    spec = spec_of(LOGIT_NORMAL, tmp_path, groups, tau="half_normal.sd = 0.5")
    weights = posterior(groups[1:], 0.5)
    wanted = sum(np.sum(weights * evidence(k, 8)) for k in (6, 7, 8))
    table = run(spec + 'summaries.surprise = "conflict()"').table
    assert table["surprise"][0] == pytest.approx(wanted, rel=1e-6)


def test_the_square_of_a_new_rate(tmp_path):
    groups = [(0, 10), (3, 8), (6, 9)]
    log_m, log_h = np.arange(-8, 6, 0.05)[:, None], np.arange(-3, 14, 0.1)
    m, h = np.exp(log_m), np.exp(log_h)
    weights = stats.norm.pdf(log_m) * stats.norm.pdf(log_h, 6)
    for k, n in groups:
        weights = weights * stats.nbinom.pmf(k, h, h / (h + n * m))
    wanted = np.sum(weights * m**2 * (1 + 1 / h)) / weights.sum()
    expect(spec_of(GAMMA, tmp_path, groups), "mean(new(theta)**2)", wanted, 1e-6)
