"""Seeded checks that neither the form of a model nor the spelling of a formula moves an answer."""

import numpy as np
import pytest
from scipy import integrate, stats

from asking import ask, assert_close

SPELLINGS = {
    "difference": ["a - b", "-(b - a)", "(1 - b) - (1 - a)"],
    "ratio": ["a / b", "exp(log(a) - log(b))", "1 + (a - b) / b", "a * b**-1"],
    "odds ratio": [
        "a * (1 - b) / (b * (1 - a))",
        "a / (1 - a) / (b / (1 - b))",
        "exp(logit(a) - logit(b))",
        "(1 / b - 1) / (1 / a - 1)",
    ],
    "distance": ["abs(a - b)", "sqrt((a - b)**2)", "max(a, b) - min(a, b)", "max(a - b, b - a)"],
    "either": ["a + b - a * b", "1 - (1 - a) * (1 - b)", "a + (1 - a) * b"],
}


class TwoRates:
    """Random priors and counts, and a limit c for events."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.p, self.q = random.uniform(0.5, 4, 2).round(2)
        self.trials = random.integers(12, 60, 2)
        self.successes = random.integers(3, self.trials - 2)
        self.c = round(random.uniform(0.05, 0.3), 2)
        self.a, self.b = (
            stats.beta(self.p + k, self.q + n - k)
            for k, n in zip(self.successes, self.trials, strict=True)
        )

    @property
    def arms(self):
        return f"""
            family = "beta-binomial"
            prior.beta = {{ a = {self.p}, b = {self.q} }}
            arms.a.data = {{ successes = {self.successes[0]}, trials = {self.trials[0]} }}
            arms.b.data = {{ successes = {self.successes[1]}, trials = {self.trials[1]} }}
        """

    @property
    def grid(self):
        failures = self.trials - self.successes
        return f"""
            family = "grid"
            model.log_likelihood = "k * log(a) + f * log(1 - a) + m * log(b) + g * log(1 - b)"
            prior.independent.a.beta = {{ a = {self.p}, b = {self.q} }}
            prior.independent.b.beta = {{ a = {self.p}, b = {self.q} }}
            data.k = [{self.successes[0]}]
            data.m = [{self.successes[1]}]
            data.f = [{failures[0]}]
            data.g = [{failures[1]}]
        """


@pytest.mark.parametrize(("seed", "formula"), list(enumerate([
    "sd(a * b)",
    "mean(max(a - b, 0))",
    "prob(a * b > {c})",
    "quantile(a - b, {c})",
    "bf(near, far)",
    "mean(a, given=near)",
])))  # fmt: skip
def test_arms_and_a_grid_agree(formula, seed):
    model = TwoRates([1, seed])
    regions = f"""
        hypotheses.near = "abs(a - b) < {model.c}"
        hypotheses.far = "abs(a - b) > {model.c}"
    """
    formula = formula.format(c=model.c)
    assert_close(ask(model.grid + regions, formula), ask(model.arms + regions, formula), 1e-6)


@pytest.mark.parametrize("summary", ["mean({})", "sd({})", "quantile({}, 0.2)", "prob({} > 0.6)"])
@pytest.mark.parametrize(("seed", "name"), list(enumerate(SPELLINGS)))
def test_spellings_of_a_formula_agree(seed, name, summary):
    spec = TwoRates([2, seed]).arms
    first, *others = (ask(spec, summary.format(spelling)) for spelling in SPELLINGS[name])
    assert first is not None
    assert others == pytest.approx([first] * len(others), rel=2e-8, abs=0)


@pytest.mark.parametrize(("seed", "formula"), list(enumerate([
    "prob(abs(a - b) < {c})",
    "prob(-{c} < a - b < {c})",
    "prob(a < b + {c} and b < a + {c})",
    "prob(not (a - b)**2 >= {c}**2)",
    "prob((a - b - {c}) * (a - b + {c}) < 0)",
    "prob(a * a - 2 * a * b + b * b < {c}**2)",
    "prob(floor(abs(a - b) / {c}) == 0)",
    "mean(max(a, b) < min(a, b) + {c})",
    "mean((a < b + {c}) * (b < a + {c}))",
])))  # fmt: skip
def test_spellings_of_an_event_give_its_probability(formula, seed):
    model = TwoRates([3, seed])
    a, b, c = model.a, model.b, model.c
    wanted, _ = integrate.quad(
        lambda x: b.pdf(x) * (a.cdf(x + c) - a.cdf(x - c)), 0, 1, points=[c, 1 - c], epsabs=1e-13
    )
    assert_close(ask(model.arms, formula.format(c=c)), wanted, 1e-8)
