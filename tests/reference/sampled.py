"""Seeded models that quadrature solves, each with answers known some other way.

Each function gives a spec and {formula: answer}. The conjugate families stand as references for
`grid`, because their kernels are themselves compared with mpmath.
"""

import numpy as np
from mpmath import exp, log, mp, mpf, ncdf, npdf, pi, quad, sqrt
from scipy import stats

from asking import ask

SUMMARIES = (
    "mean(theta)", "sd(theta)", "mode(theta)", "interval(theta, 0.95)", "quantile(theta, 1e-9)",
    "hpd(theta, 0.9)", "log_marginal()", "log_prob(theta > c)", "log_prob(theta < c)",
)  # fmt: skip


def spread(random, low, high):
    return float(10 ** random.uniform(low, high))


def _as_grid(family, prior, data, c):
    spec = {"prior": prior, "data": data, "values": {"c": float(c)}}
    answers = {formula: ask({**spec, "family": family}, formula) for formula in SUMMARIES}
    return {**spec, "family": "grid", "model": {"likelihood": family}}, answers


def binomial_grid(random):
    n, few = round(spread(random, 0, 12)), round(spread(random, 0, 3))
    k = int(random.choice([0, n, round(n * random.uniform()), min(n, few), max(0, n - few)]))
    prior = {"beta": {"a": spread(random, -3, 5), "b": spread(random, -3, 5)}}
    return _as_grid("beta-binomial", prior, {"successes": k, "trials": n}, random.uniform())


def poisson_grid(random):
    events = int(random.choice([0, round(spread(random, 0, 12)), round(spread(random, 0, 2))]))
    prior = {"gamma": {"shape": spread(random, -3, 5), "rate": spread(random, -3, 4)}}
    data = {"events": events, "exposure": spread(random, -3, 9)}
    return _as_grid("gamma-poisson", prior, data, spread(random, -2, 2))


def normal_grid(random):
    offset = float(random.choice([0, 1e9]))
    mean, estimate = (offset + random.normal() * spread(random, -2, 3) for _ in range(2))
    prior = {"normal": {"mean": mean, "sd": spread(random, -3, 6)}}
    data = {"estimate": estimate, "se": spread(random, -3, 3)}
    return _as_grid("normal-normal", prior, data, offset + random.normal())


def arms(random):
    """The difference of two normal arms is normal."""
    first, second = spread(random, -4, 2), spread(random, -4, 2)
    sd = float(np.hypot(first, second))
    gap = sd * random.uniform(-20, 20)
    data = {"A": {"estimate": gap, "se": first}, "B": {"estimate": 0, "se": second}}
    spec = {
        "family": "normal-normal",
        "prior": "flat",
        "arms": {k: {"data": v} for k, v in data.items()},
    }
    z = mpf(gap) / sd
    return spec, {
        "prob(A > B)": ncdf(z),
        # Each as a formula of its arm, so that the closed form for normals is not used.
        "quantile(1 * A - 1 * B, 0.025)": stats.norm.ppf(0.025, gap, sd),
        "mean(max(A - B, 0))": sd * (npdf(z) + z * ncdf(z)),
    }


@mp.workdps(25)
def t_test(random):
    """A Cauchy is a normal whose variance g is inverse gamma: one integral over log g."""
    n, t, r = (
        round(spread(random, 0.4, 6)),
        random.choice([-1, 1]) * spread(random, -1, 2),
        spread(random, -2, 1),
    )
    df = mpf(n - 1)

    def term(u):
        g = 1 + n * r**2 * exp(u)
        ratio = ((1 + t**2 / df) / (1 + t**2 / df / g)) ** ((df + 1) / 2) / sqrt(g)
        return ratio * exp(-u / 2 - exp(-u) / 2) / sqrt(2 * pi)

    log_bf = log(quad(term, np.linspace(-6, 70, 39).tolist()))
    spec = {
        "family": "t-test",
        "prior": {"cauchy": {"location": 0, "scale": r}},
        "data": {"t": float(t), "n": n},
        "hypotheses": {"none": "theta == 0", "some": {}, "up": "theta > 0", "down": "theta < 0"},
    }
    sides = (
        "log_bf(up, none) + log1p(bf(down, up)) - log(2)"
        if t > 0
        else "log_bf(down, none) + log1p(bf(up, down)) - log(2)"
    )
    return spec, {"log_bf(some, none)": log_bf, sides: log_bf}


def two_parameters(random):
    """Normal data under the prior 1 / sigma: a Student mean and an inverse gamma variance."""
    y = random.normal(random.normal() * 100, spread(random, -2, 2), random.integers(5, 15))
    n, squares = len(y), np.sum((y - y.mean()) ** 2)
    mu, variance = (
        stats.t(n - 1, y.mean(), stats.sem(y)),
        stats.invgamma((n - 1) / 2, scale=squares / 2),
    )
    spec = {
        "family": "grid",
        "model": {"log_likelihood": "-log(sigma) - (y - mu)**2 / (2 * sigma**2)"},
        "data": {"y": y.tolist()},
        "prior": {"independent": {"mu": "flat", "sigma": {"flat": {}, "on": "log"}}},
    }
    return spec, {
        "sd(mu)": mu.std(),
        "median(sigma**2)": variance.median(),
        f"prob(mu > {mu.isf(1e-8)})": 1e-8,
    }


def three_parameters(random):
    """A straight line under the prior 1 / sigma: the slope is Student."""
    x = random.uniform(0, 10, random.integers(7, 12))
    y = 1 + 3 * x + random.normal(0, spread(random, -1, 1), len(x))
    fit = stats.linregress(x, y)
    spec = {
        "family": "grid",
        "model": {"log_likelihood": "-log(s) - (y - a - b * x)**2 / (2 * s**2)"},
        "data": {"x": x.tolist(), "y": y.tolist()},
        "prior": {"independent": {"a": "flat", "b": "flat", "s": {"flat": {}, "on": "log"}}},
    }
    return spec, {"interval(b, 0.95)": stats.t(len(x) - 2, fit.slope, fit.stderr).interval(0.95)}


MODELS = {
    binomial_grid: 1e-8, poisson_grid: 1e-8, normal_grid: 1e-8, arms: 1e-8, t_test: 1e-8,
    two_parameters: 1e-6, three_parameters: 1e-6,
}  # fmt: skip
"""Each with the error that is promised for it."""
