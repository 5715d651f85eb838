"""Populations whose sd may be near 0, where a prior is almost a point, against dense sums."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from asking import expect

ARMS = """
family = "grid"
model.likelihood = "binomial"
arms = { a.data = { successes = 1, trials = 8 }, b.data = { successes = 4, trials = 9 } }
prior = { normal = { mean = "mu", sd = "tau" }, on = "logit" }
hyperpriors = { mu.normal = { mean = 0, sd = 1 }, tau.half_normal.sd = 0.5 }
"""
SPIKE_AND_SLAB = """
family = "normal-normal"
data = {{ file = "{path}", columns = {{ estimate = "y", se = "se" }}, by = ["group"] }}
prior.mixture = [
  {{ weight = "w", point.value = 0 }},
  {{ weight = "1 - w", normal = {{ mean = 0, sd = "tau" }} }},
]
hyperpriors = {{ w.beta = {{ a = 1, b = 1 }}, tau.half_normal.sd = 0.5 }}
"""


def legendre(count, high):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return high * (nodes + 1) / 2, high * weights / 2


@cache
def of_arms():
    """Given tau, the logits' mean and their half difference are independent normals."""
    (tau, by_tau), (z, by_z) = legendre(40, 4), legendre(60, 8)
    tau, z = tau[:, None, None], np.concatenate([-z, z])[:, None]
    middle, half = np.arange(-12, 12, 0.1), tau * z / np.sqrt(2)
    a, b = special.expit(middle + half), special.expit(middle - half)
    weights = by_tau[:, None, None] * stats.norm.pdf(tau, 0, 0.5)
    weights = weights * np.tile(by_z, 2)[:, None] * stats.norm.pdf(z)
    weights = weights * stats.norm.pdf(middle, 0, np.sqrt(1 + tau**2 / 2))
    weights = weights * a * (1 - a) ** 7 * b**4 * (1 - b) ** 5
    weights /= weights.sum()
    return {
        "prob(a > b)": np.sum(weights * (z > 0)),
        "mean(a - b)": np.sum(weights * (a - b)),
        "mean(a / b)": np.sum(weights * a / b),
    }


@pytest.mark.parametrize("formula", ["prob(a > b)", "mean(a - b)", "mean(a / b)"])
def test_arms_of_one_population(formula):
    expect(ARMS, formula, of_arms()[formula], 1e-6)


def test_a_slab_whose_sd_is_declared_last(tmp_path):
    y = np.array([2.5, 0.3, -0.4])
    (tmp_path / "y.csv").write_text("group,y,se\ng0,2.5,1\ng1,0.3,1\ng2,-0.4,1\n")
    (tau, by_tau), (w, by_w) = legendre(60, 5), legendre(4, 1)
    tau, w = tau[:, None, None], w[:, None]
    slab = (1 - w) * stats.norm.pdf(y, 0, np.sqrt(1 + tau**2))
    evidence = w * stats.norm.pdf(y) + slab
    weights = np.outer(by_tau * stats.norm.pdf(tau.ravel(), 0, 0.5), by_w) * evidence.prod(axis=-1)
    means = (slab / evidence * y * tau**2 / (1 + tau**2))[..., 0]
    spec = SPIKE_AND_SLAB.format(path=(tmp_path / "y.csv").as_posix())
    expect(spec, "mean(theta)", np.sum(weights * means) / weights.sum(), 1e-6)
