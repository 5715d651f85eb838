"""Families and priors as an author would write them from the manual alone."""

import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special, stats

from priorsweep.plugin import (
    Count,
    Family,
    Gamma,
    Inline,
    Kind,
    Max,
    Min,
    Numbers,
    Prior,
    Rows,
    Sum,
    hookimpl,
)

API_VERSION = 1
PLUGINS = [sys.modules[__name__]]
X = pl.col("x")


@dataclass(frozen=True)
class ParetoUniform(Family):
    """Uniform(0, theta), through the largest of n."""

    name, conjugate = "pareto-uniform", "pareto"
    parameters = {"theta": (0.0, np.inf)}
    n: Numbers = 0.0
    largest: Numbers = 0.0
    outcome, size = "largest", "n"
    layouts = (
        Inline({"n": Kind.COUNT, "largest": Kind.NON_NEGATIVE}),
        Rows({"x": Kind.POSITIVE}, {"n": Count(), "largest": Max(X)}, list_key="xs"),
    )
    example = {"data": {"n": 5, "largest": 60}, "prior": {"pareto": {"shape": 2, "least": 10}}}

    def sampling(self, theta):
        return stats.powerlaw(np.maximum(self.n, 1), scale=theta)

    def update(self, prior):
        least = np.maximum(prior.kwds["scale"], self.largest)
        return stats.pareto(prior.args[0] + self.n, scale=least)


@dataclass(frozen=True)
class Delay(Family):
    """theta plus a standard exponential, through the smallest of n."""

    name = "delay"
    parameters = {"theta": (-np.inf, np.inf)}
    n: Numbers = 0.0
    smallest: Numbers = 0.0
    outcome, size = "smallest", "n"
    layouts = (Rows({"x": Kind.NUMBER}, {"n": Count(), "smallest": Min(X)}, list_key="xs"),)
    example = {"data": {"xs": [2.5, 1.5, 4]}, "prior": {"normal": {"mean": 0.5, "sd": 2}}}

    def sampling(self, theta):
        return stats.expon(theta, 1 / np.maximum(self.n, 1))


@dataclass(frozen=True)
class Rounded(Family):
    """Uniform(theta - 1/2, theta + 1/2). The likelihood is 1 on a stretch, and 0 elsewhere."""

    name = "rounded"
    parameters = {"theta": (-np.inf, np.inf)}
    n: Numbers = 0.0
    low: Numbers = 0.0
    high: Numbers = 0.0
    size = "n"
    layouts = (
        Rows({"x": Kind.NUMBER}, {"n": Count(), "low": Min(X), "high": Max(X)}, list_key="xs"),
    )
    example = {"data": {"xs": [7.1, 7.9, 7.4]}, "prior": {"normal": {"mean": 5, "sd": 3}}}

    def log_likelihood(self, theta):
        fits = (self.high - 0.5 <= theta) & (theta <= self.low + 0.5)
        return np.where(fits | (self.n == 0), 0.0, -np.inf)


@dataclass(frozen=True)
class Censored(Family):
    """Exponential lifetimes, some cut short: chance decides both statistics."""

    name, conjugate = "censored", "gamma"
    parameters = {"theta": (0.0, np.inf)}
    deaths: Numbers = 0.0
    time: Numbers = 0.0
    size = "time"
    layouts = (
        Inline({"deaths": Kind.COUNT, "time": Kind.NON_NEGATIVE}),
        Rows(
            {"x": Kind.POSITIVE, "died": Kind.OUTCOME},
            {"deaths": Sum(pl.col("died")), "time": Sum(X)},
        ),
    )
    example = {"data": {"deaths": 4, "time": 30}, "prior": {"gamma": {"shape": 2, "rate": 3}}}

    def log_likelihood(self, theta):
        return special.xlogy(self.deaths, theta) - theta * self.time

    def update(self, prior):
        return Gamma(prior.alpha + self.deaths, prior.rate + self.time)


@dataclass(frozen=True)
class Herd(Family):
    """Each of theta animals is seen with chance 0.3, on each of some visits."""

    name = "herd"
    parameters = {"theta": (0.0, np.inf)}
    visits: Numbers = 0.0
    seen_in_all: Numbers = 0.0
    outcome, size = "seen_in_all", "visits"
    layouts = (Inline({"visits": Kind.COUNT, "seen_in_all": Kind.COUNT}),)
    example = {
        "data": {"visits": 2, "seen_in_all": 7},
        "prior": {"table": {"values": [3, 8, 12, 20]}},
    }

    def sampling(self, theta):
        return stats.binom(theta * self.visits, 0.3)


@dataclass(frozen=True)
class TwoGammas:
    first: Gamma
    second: Gamma
    proper = True

    def logpdf(self, one, other):
        return self.first.logpdf(one) + self.second.logpdf(other)

    def marginals(self):
        return [self.first, self.second]


@dataclass(frozen=True)
class Risks(Family):
    """Two competing exponential risks."""

    name, conjugate = "risks", "two_gammas"
    parameters = {"wear": (0.0, np.inf), "shock": (0.0, np.inf)}
    worn: Numbers = 0.0
    shocked: Numbers = 0.0
    time: Numbers = 0.0
    size = "time"
    layouts = (Inline({"worn": Kind.COUNT, "shocked": Kind.COUNT, "time": Kind.POSITIVE}),)
    example = {
        "data": {"worn": 4, "shocked": 7, "time": 30},
        "prior": {"two_gammas": {"shape": 2, "rate": 3}},
    }

    def log_likelihood(self, wear, shock):
        events = special.xlogy(self.worn, wear) + special.xlogy(self.shocked, shock)
        return events - (wear + shock) * self.time

    def update(self, prior):
        pairs = zip(prior.marginals(), (self.worn, self.shocked), strict=True)
        return TwoGammas(*(Gamma(g.alpha + count, g.rate + self.time) for g, count in pairs))


@dataclass(frozen=True)
class Spread(Family):
    """Normal values, with no conjugate prior."""

    name = "spread"
    parameters = {"centre": (-np.inf, np.inf), "precision": (0.0, np.inf)}
    n: Numbers = 0.0
    total: Numbers = 0.0
    squares: Numbers = 0.0
    size = "n"
    layouts = (
        Rows(
            {"x": Kind.NUMBER}, {"n": Count(), "total": Sum(X), "squares": Sum(X**2)}, list_key="xs"
        ),
    )
    example = {
        "data": {"xs": [-1.5, 0.5, -2, -3]},
        "prior": {
            "independent": {
                "precision": {"normal": {"mean": 0.5, "sd": 2}},
                "centre": {"normal": {"mean": 0.5, "sd": 3}},
            }
        },
    }

    def log_likelihood(self, centre, precision):
        squares = self.squares - 2 * centre * self.total + self.n * centre**2
        return special.xlogy(self.n / 2, precision / (2 * np.pi)) - precision * squares / 2


NewGamma = stats.make_distribution(stats.gamma)


@hookimpl
def priorsweep_families():
    return [ParetoUniform, Delay, Rounded, Censored, Herd, Risks, Spread]


@hookimpl
def priorsweep_priors():
    def apart(gap):
        parts = [stats.Uniform(a=-1, b=1), stats.Uniform(a=gap, b=gap + 0.01)]
        return stats.Mixture(parts, weights=[0.7, 0.3])

    forms = {
        "pareto": lambda shape, least: stats.pareto(shape, scale=least),
        "two_gammas": lambda shape, rate: TwoGammas(Gamma(shape, rate), Gamma(shape, rate)),
        "poisson": lambda mean: stats.poisson(mean),
        "new_binomial": lambda n, p: stats.Binomial(n=n, p=p),
        "new_normal": lambda mean, sd: stats.Normal(mu=mean, sigma=sd),
        "new_gamma": lambda shape, rate: NewGamma(a=shape) / rate,
        "new_half": lambda sd: stats.truncate(stats.Normal(sigma=sd), lb=0),
        "new_lognormal": lambda sd: stats.exp(stats.Normal(sigma=sd)),
        "new_mixture": apart,
    }
    return [Prior(name, [form]) for name, form in forms.items()]
