"""Designs of counts, against a walk over every path with scipy's distributions."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from scipy import integrate, special, stats

from asking import ask, expect, run
from priorsweep.plugin import Family, Inline, Kind, hookimpl


def endings(sizes, steps, decide):
    """The chance of each (look, totals, decision). `steps` gives each arm's next counts' chances."""
    going, ended = {(0,) * len(sizes[0]): 1.0}, {}
    for look, size in enumerate(sizes):
        arrived = defaultdict(float)
        added = np.subtract(size, sizes[look - 1] if look else 0)
        for totals, chance in going.items():
            for counts, p in np.ndenumerate(steps(added, totals, np.subtract(size, added))):
                arrived[tuple(np.add(totals, counts).tolist())] += chance * p
        going = {}
        for totals, chance in arrived.items():
            decision = decide(size, totals)
            if decision or look == len(sizes) - 1:
                ended[size, totals, decision] = chance
            else:
                going[totals] = chance
    return ended


def mean(ended, f):
    return sum(chance * f(*ending) for ending, chance in ended.items())


def succeeds(size, totals, decision):
    return decision == "success"


POISSON = """
family = "gamma-poisson"
prior.gamma = { shape = 2, rate = 1 }
looks = [{ size = [2.5, 6, 10], success = "prob(theta < 2) > 0.9", futility = "mean(theta) > 3" }]
"""


def poisson_decision(size, totals):
    posterior = stats.gamma(2 + totals[0], scale=1 / (1 + size[0]))
    return "success" if posterior.cdf(2) > 0.9 else "futility" if posterior.mean() > 3 else ""


def poisson_endings(steps):
    return endings([(2.5,), (6,), (10,)], steps, cache(poisson_decision))


def test_poisson_counts_at_a_true_rate():
    ended = poisson_endings(lambda added, *_: stats.poisson.pmf(np.arange(45), 1.5 * added[0]))
    expect(POISSON, "chance(success, at=1.5)", mean(ended, succeeds), 1e-9)
    expect(POISSON, "expected(size(), at=1.5)", mean(ended, lambda size, *_: size[0]), 1e-9)
    bias = mean(ended, lambda size, totals, _: totals[0] / size[0])
    expect(POISSON, "expected(mle(), at=1.5)", bias, 1e-9)
    few = mean(ended, lambda _, totals, decision: totals[0] < 12 and not decision)
    expect(
        POISSON, "chance(observed() < 12 and not (success or futility), at=1.5)", few + 0.0, 1e-9
    )


def test_poisson_assurance():
    def steps(added, totals, before):
        rate = 1 + before[0]
        return stats.nbinom.pmf(np.arange(160), 2 + totals[0], rate / (rate + added[0]))

    expect(POISSON, "chance(success)", mean(poisson_endings(steps), succeeds), 1e-9)


def test_the_posterior_mean_is_a_martingale_under_any_stopping_rule():
    expect(POISSON, "expected(mean(theta))", 2, 1e-9)
    expect(POISSON, "expected(prob(theta < 2))", stats.gamma.cdf(2, 2), 1e-9)


@dataclass(frozen=True)
class Failures(Family):
    """A third party's: the failures before a number of successes."""

    name, outcome, size = "failures", "failures", "successes"
    parameters = {"theta": (0.0, 1.0)}
    layouts = (Inline({"failures": Kind.COUNT, "successes": Kind.COUNT}),)
    failures: float = 0.0
    successes: float = 0.0

    def sampling(self, theta):
        return stats.nbinom(self.successes, theta)


class Plugin:
    API_VERSION = 1

    @hookimpl
    def priorsweep_families(self):
        return [Failures]


def test_a_third_party_family():
    def decide(size, totals):
        return "success" if stats.beta.sf(0.3, 2 + size[0], 2 + totals[0]) > 0.9 else ""

    def steps(added, *_):
        return stats.nbinom.pmf(np.arange(90), added[0], 0.5)

    spec = """
    family = "failures"
    prior.beta = { a = 2, b = 2 }
    looks = [{ size = [3, 6], success = "prob(theta > 0.3) > 0.9" }]
    summaries.power = "chance(success, at=0.5)"
    """
    wanted = mean(endings([(3,), (6,)], steps, cache(decide)), succeeds)
    assert run(spec, plugins=[Plugin()]).table["power"][0] == pytest.approx(wanted, rel=1e-9)


@cache
def exceeds(first, second):
    """P(X > Y) for betas with whole shapes, as a finite sum."""
    (a, b), (c, d) = first, second
    i = np.arange(a)
    logs = special.betaln(c + i, b + d) - special.betaln(1 + i, b) - special.betaln(c, d)
    return np.sum(np.exp(logs) / (b + i))


def better(size, totals):
    return exceeds(*((1 + k, 1 + n - k) for n, k in zip(size, totals, strict=True)))


def two_arm_decision(size, totals):
    p = better(size, totals)
    return "success" if p > 0.93 else "futility" if p < 0.21 else ""


TWO_ARMS = """
family = "beta-binomial"
prior = "flat"
arms = { new = {}, old = {} }
hypotheses = { same = "new == old", gain = "new > old" }
[[looks]]
size = [{ new = 6, old = 3 }, { new = 12, old = 3 }, { new = 14, old = 8 }]
success = "prob(new > old) > 0.93"
futility = "prob(new > old) < 0.21"
"""
SIZES = [(6, 3), (12, 3), (14, 8)]


def binomials(*chances):
    def steps(added, totals, before):
        each = zip(added, chances, totals, before, strict=True)
        return np.outer(*(
            stats.betabinom.pmf(np.arange(n + 1), n, 1 + k, 1 + m - k) if p is None
            else stats.binom.pmf(np.arange(n + 1), n, p)
            for n, p, k, m in each
        ))  # fmt: skip

    return steps


@pytest.mark.parametrize(
    ("truth", "chances"),
    [("new=0.6, old=0.3", (0.6, 0.3)), ("new=0.6", (0.6, None)), ("old=0.2, at=0.5", (0.5, 0.2))],
)
def test_two_arms_with_unequal_looks(truth, chances):
    ended = endings(SIZES, binomials(*chances), two_arm_decision)
    expect(TWO_ARMS, f"chance(success, {truth})", mean(ended, succeeds), 1e-9)
    expect(TWO_ARMS, f"expected(size(old), {truth})", mean(ended, lambda size, *_: size[1]), 1e-9)


def test_two_arms_drawn_under_a_hypothesis():
    nodes, weights = special.roots_sh_legendre(12)
    each = (mean(endings(SIZES, binomials(p, p), two_arm_decision), succeeds) for p in nodes)
    expect(TWO_ARMS, "chance(success, given=same)", weights @ list(each), 1e-9)
    ended = endings(SIZES, binomials(None, None), two_arm_decision)
    wanted = 2 * mean(ended, lambda *ending: succeeds(*ending) * better(*ending[:2]))
    expect(TWO_ARMS, "chance(success, given=gain)", wanted, 1e-8)


def test_futility_by_the_predictive_chance_of_two_arms():
    def final(size, totals):
        return bool(better(size, totals) > 0.9)

    def decide(size, totals):
        if size == (9, 9):
            return "success" * final(size, totals)
        chances = binomials(None, None)((5, 5), totals, size)
        hope = sum(p * final((9, 9), np.add(totals, k)) for k, p in np.ndenumerate(chances))
        return "futility" * bool(hope < 0.1)

    spec = """
    family = "beta-binomial"
    prior = "flat"
    arms = { new = {}, old = {} }
    looks = [
        { size = 4, futility = "chance(prob(new > old) > 0.9, after=9 - size(new)) < 0.1" },
        { size = 9, success = "prob(new > old) > 0.9" },
    ]
    """
    ended = endings([(4, 4), (9, 9)], binomials(0.7, 0.4), decide)
    expect(spec, "chance(success, new=0.7, old=0.4)", mean(ended, succeeds), 1e-9)


def test_a_narrow_band_of_two_large_arms():
    spec = """
    family = "beta-binomial"
    prior = "flat"
    arms = { a = {}, b = {} }
    """
    k = np.arange(10_001)
    wanted = stats.binom.pmf(k + 30, 10_000, 0.31) @ stats.binom.pmf(k, 10_000, 0.3)
    formula = "chance(observed(a) - observed(b) == 30, after=10000, a=0.31, b=0.3)"
    expect(spec, formula, wanted, 1e-9)


def test_an_arm_that_stays_at_size_0_is_known_by_its_prior():
    spec = """
    family = "beta-binomial"
    arms.new.prior = "flat"
    arms.old.prior.beta = { a = 20, b = 60 }
    looks = [{ size = { new = 20, old = 0 }, success = "prob(new > old) > 0.9" }]
    """
    for formula, n in (("success", 20), ("prob(new > old) > 0.9, after=30", 30)):
        k = np.arange(n + 1)
        passes = [exceeds((1 + each, 1 + n - each), (20, 60)) > 0.9 for each in k]
        expect(spec, f"chance({formula}, new=0.5)", stats.binom.pmf(k, n, 0.5) @ passes, 1e-9)


def test_a_prior_averaged_over_a_hyperparameter():
    def evidence(k, n, low=0):
        def given(a):
            return stats.betabinom.pmf(k, n, a, a) * stats.beta.sf(low, a + k, a + n - k) / 4

        return integrate.quad(given, 1, 5)[0]

    def decide(size, totals):
        return "success" * (evidence(*totals, *size, 0.5) / evidence(*totals, *size) > 0.9)

    spec = """
    family = "beta-binomial"
    prior.beta = { a = "a", b = "a" }
    hyperpriors.a.uniform = { low = 1, high = 5 }
    looks = [{ size = [5, 9], success = "prob(theta > 0.5) > 0.9" }]
    """
    ended = endings(
        [(5,), (9,)], lambda n, *_: stats.binom.pmf(np.arange(n[0] + 1), n[0], 0.7), decide
    )
    expect(spec, "chance(success, at=0.7)", mean(ended, succeeds), 1e-9)


def test_simons_optimal_design():
    """Simon (1989), table 1: 3/17 and 10/37 have EN = 26.0 and PET = 0.55 at p0 = 0.2."""
    spec = """
    family = "beta-binomial"
    prior = "flat"
    looks = [{ size = 17, futility = "observed() <= 3" }, { size = 37, success = "observed() > 10" }]
    """
    assert round(ask(spec, "expected(size(), at=0.2)"), 1) == 26.0
    assert round(ask(spec, "chance(futility, at=0.2)"), 2) == 0.55


RUNNING = """
family = "beta-binomial"
prior = "flat"
looks = [{ size = [10, 20], success = "observed() >= 8" }]
"""


@pytest.mark.parametrize(
    ("data", "formula", "wanted"),
    [
        ((8, 10), "expected(size())", 10),
        ((7, 10), "chance(success, at=0.1)", 1 - 0.9**10),
        ((9, 12), "expected(size())", 20),
        ((7, 20), "chance(success)", 0),
        ((7, 20), "prior(chance(success, at=0.5))", stats.binom.sf(7, 20, 0.5)),
        ((7, 21), "chance(success)", "beyond the last look"),
    ],
)
def test_a_study_under_way(data, formula, wanted):
    spec = RUNNING + f"data = {{ successes = {data[0]}, trials = {data[1]} }}"
    expect(spec, formula, wanted)


@pytest.mark.parametrize(
    ("looks", "formula", "words"),
    [
        ('{ size = 9, stop = "mode(theta) > 2" }, { size = 9 }', "chance(stop)", "must rise"),
        ('{ size = 9, stop = "log(observed() - 3) > 1" }', "chance(stop)", "undefined at a size"),
        ('{ size = 9, stop = "chance(stop) > 0.5" }', "chance(stop)", "how the study ends"),
        ('{ size = 9, stop = "mean(theta)" }', "chance(stop)", "condition"),
        ('{ size = 9, stop = "observed() > 3" }', "stop", "is a decision"),
        ('{ size = 9, stop = "observed() > 3" }', "chance(stop, after=3)", "is a decision"),
        ('{ stop = "observed() > 3" }', "chance(stop)", "needs a size"),
        ("{ size = 9.5 }", "expected(size())", "whole"),
        ("", "chance(observed() > 3)", "after="),
    ],
)
def test_mistakes(looks, formula, words):
    expect(f'family = "beta-binomial"\nprior = "flat"\nlooks = [{looks}]', formula, words)
