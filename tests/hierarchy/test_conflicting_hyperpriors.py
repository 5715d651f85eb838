"""Hyperpriors that the data contradict, against sums over Gauss's nodes in the two logs."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

from asking import run

LOGS = [np.linspace(-8, 2, 201), np.linspace(-12, 10, 111)]


def nodes(edges):
    x, weights = special.roots_legendre(12)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (x + 1)).ravel(), (half * weights).ravel()


def check(spec, rows, log_likelihood, m_prior, s_prior):
    """Compare the means of the hyperparameters m and s, whose priors are lognormal."""
    (u, steps), (v, weights) = map(nodes, LOGS)
    m, s = np.exp(u)[:, None], np.exp(v)
    logs = log_likelihood(m, s) + np.log(np.outer(steps, weights))
    masses = special.softmax(
        logs + stats.norm.logpdf(u, *m_prior)[:, None] + stats.norm.logpdf(v, *s_prior)
    )
    spec["hyperpriors"] = {
        name: {"lognormal": dict(zip(("log_mean", "log_sd"), prior, strict=True))}
        for name, prior in (("m", m_prior), ("s", s_prior))
    }
    spec["data"] = {"columns": {name: name for name in rows}, "by": ["site"]}
    spec["summaries"] = {"centre": "mean(m)", "spread": "mean(log(s))"}
    table = run(spec, data=pl.DataFrame(rows).with_row_index("site")).table
    wanted = np.sum(masses * m), np.sum(masses * v)
    assert table.row(0)[1:] == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize(
    ("estimates", "m_prior", "s_prior"),
    [
        (np.round(1.5 + 0.1 * np.random.default_rng(0).normal(size=40), 2), (-3, 0.222), (-3, 1)),
        (np.array([1.66, 1.47, 1.75]), (-3, 0.34), (-1.5, 0.25)),
    ],
    ids=["two peaks", "a likelihood that still rises at the last node"],
)
def test_normal_groups_far_from_the_prior_of_their_mean(estimates, m_prior, s_prior):
    def log_likelihood(m, s):
        variance = s**2 + 0.01
        squares = (m - estimates.mean()) ** 2 + estimates.var()
        return -len(estimates) / 2 * (squares / variance + np.log(variance))

    spec = {"family": "normal-normal", "prior": {"normal": {"mean": "m", "sd": "s"}}}
    rows = {"estimate": estimates, "se": np.full(len(estimates), 0.1)}
    check(spec, rows, log_likelihood, m_prior, s_prior)


def test_either_of_two_hyperpriors_may_give_way():
    """One peak lies 27 sds out in the prior of m, and the other 15 in that of s."""
    events = [42, 46, 50, 54, 58]

    def log_likelihood(m, s):
        return 8 * sum(stats.nbinom.logpmf(k, s, s / (s + 500 * m)) for k in events)

    spec = {"family": "gamma-poisson", "prior": {"gamma": {"shape": "s", "rate": "s / m"}}}
    rows = {"events": events * 8, "exposure": [500] * 40}
    check(spec, rows, log_likelihood, (-6, 0.135), (7, 0.5))
