"""Regressions and lifetimes of two and three parameters, whose posteriors have one peak."""

import re
from itertools import product

import numpy as np
import pytest
from scipy import optimize, special, stats

import priorsweep
from priorsweep.model.grid import dependent
from priorsweep.model.grid.nested import Nested

random = np.random.default_rng(11)
X, W = np.round(random.normal(size=(2, 1200)), 3)
Z = 1.0 * (random.random(1200) < special.expit(0.3 + 0.6 * X - 0.4 * W))
T = np.round(np.exp(2 + 0.5 * X[:40] + 0.7 * random.normal(size=40)), 2)
LIVES = {"t": np.minimum(T, 15), "d": 1.0 * (T < 15), "x": X[:40]}
DOSES = {"x": [-0.86, -0.30, -0.05, 0.73], "y": [0, 1, 3, 5]}
LOGISTIC = "z * log(expit(a + b * x + c * w)) + (1 - z) * log(1 - expit(a + b * x + c * w))"
BIOASSAY = "y * log(expit(a + b * x)) + (5 - y) * log(1 - expit(a + b * x))"
WIDE = {"normal": {"mean": 0, "sd": 5}}
POSITIVE = {"lognormal": {"log_mean": 0, "log_sd": 1}}


def answers(formula, data, priors, summaries, **more):
    """The table's numbers, with a row for each cell."""
    spec = {
        "family": "grid",
        "model": {"log_likelihood": formula},
        "data": {name: np.asarray(column).tolist() for name, column in data.items()},
        "prior": {"independent": priors},
        "summaries": {f"s{index}": text for index, text in enumerate(summaries)},
    }
    table = priorsweep.run(spec | more).table
    return table.select(f"s{index}" for index in range(len(summaries))).to_numpy().squeeze()


@pytest.fixture
def unnested(monkeypatch):
    """Fails a test that falls back on nested quadrature."""
    monkeypatch.setattr(Nested, "_reduced", lambda *_: pytest.fail("it nested"))


def legendre(order, *ranges):
    """The nodes, by dimension, and the weights of a product rule."""
    x, weights = np.polynomial.legendre.leggauss(order)
    nodes = np.array(list(product(*(low + (high - low) * (1 + x) / 2 for low, high in ranges)))).T
    each = np.array(list(product(*(weights * (high - low) / 2 for low, high in ranges))))
    return nodes, each.prod(axis=1)


@pytest.mark.parametrize("rows", [150, 600])
def test_a_logistic_regression(rows, unnested):
    x, w, z = X[:rows], W[:rows], Z[:rows]
    data, reach = {"x": x, "w": w, "z": z}, 18 / np.sqrt(rows)
    summaries = ["mean(b)", "mean(exp(b))", "quantile(b, 0.975)", "log_marginal()", "prob(b < 0)"]
    mean, odds, high, evidence, negative = answers(
        LOGISTIC, data, dict.fromkeys("abc", WIDE), summaries
    )

    def masses(*limits):
        others = ((centre - reach, centre + reach) for centre in (0.3, -0.4))
        (b, a, c), weights = legendre(30, limits, *others)
        logs = stats.norm(0, 5).logpdf([a, b, c]).sum(axis=0)
        for one, other, sign in zip(x, w, 2 * z - 1, strict=True):
            logs -= np.log1p(np.exp(-sign * (a + b * one + c * other)))
        return b, weights * np.exp(logs - evidence)

    (b, lower), (more, upper) = masses(0.6 - reach, high), masses(high, 0.8 + reach)
    assert [lower.sum(), upper.sum()] == pytest.approx([0.975, 0.025], rel=1e-6)
    assert mean == pytest.approx(lower @ b + upper @ more, rel=1e-6)
    assert odds == pytest.approx(lower @ np.exp(b) + upper @ np.exp(more), rel=1e-6)
    assert negative == pytest.approx(masses(-reach / 2, 0)[1].sum(), rel=1e-6, abs=0)


def test_a_line_under_flat_priors_has_students_distribution(unnested):
    x, y, dof = X[:12], 1 + X[:12] + W[:12], 10
    design = np.stack([x**0, x], axis=1)
    fit, (squares,), *_ = np.linalg.lstsq(design, y)

    def student(*weights):
        spread = weights @ np.linalg.inv(design.T @ design) @ weights * squares / dof
        return stats.t(dof, fit @ weights, np.sqrt(spread))

    wanted = {
        "quantile(a + 2 * b, 0.1)": student(1, 2).ppf(0.1),
        "quantile(b, 1e-8)": student(0, 1).ppf(1e-8),
        "sd(a - b)": student(1, -1).std(),
        "sd(b)": student(0, 1).std(),
        "mode(a + b)": fit.sum(),
        "prob(abs(a - b) < 0.1)": np.diff(student(1, -1).cdf([-0.1, 0.1]))[0],
        "prob(b > 9)": student(0, 1).sf(9),
        "density(b, 12)": student(0, 1).pdf(12),
        "mean(max(a - b, 0))": student(1, -1).expect(lb=0),
        "mean(s**2)": squares / (dof - 2),
    }
    priors = {"a": "flat", "b": "flat", "s": {"flat": {}, "on": "log"}}
    formula = "-log(s) - (y - a - b * x)**2 / (2 * s**2)"
    found = answers(formula, {"x": x, "y": y}, priors, wanted)
    assert found == pytest.approx(list(wanted.values()), rel=1e-6, abs=0)


def test_a_ratio_whose_divisor_may_be_zero(unnested):
    priors = {"a": {"uniform": {"low": -5, "high": 10}}, "b": {"uniform": {"low": -10, "high": 40}}}
    high, mean, inverse = answers(
        BIOASSAY, DOSES, priors, ["quantile(-a / b, 0.975)", "mean(-a / b)", "mean(1 / b)"]
    )
    x, y = (np.array(DOSES[name])[:, None] for name in "xy")
    sides = []
    for limits, above in product([(-10, 0), (0, 40)], [True, False]):
        (b, share), weights = legendre(150, limits, (0, 1))
        edge, end = np.clip(-high * b, -5, 10), -5 if above == (limits[0] == 0) else 10
        eta = edge + share * (end - edge) + b * x
        logs = (y * special.log_expit(eta) + (5 - y) * special.log_expit(-eta)).sum(axis=0)
        sides.append(weights * abs(end - edge) @ np.exp(logs))
    assert sum(sides[::2]) / sum(sides) == pytest.approx(0.025, rel=1e-6)
    assert np.isnan([mean, inverse]).all()


MODELS = {
    "weibull": (
        "d * (log(b / a) + (b - 1) * log(t / a)) - (t / a)**b",
        {"a": {"lognormal": {"log_mean": 2, "log_sd": 1}}, "b": POSITIVE},
    ),
    "censored lognormal": (
        "d * (-log(b) - (log(t) - a)**2 / (2 * b**2))"
        " + (1 - d) * log(1 - normal_cdf((log(t) - a) / b))",
        {"a": WIDE, "b": {"half_normal": {"sd": 2}}},
    ),
    "gamma": (
        "a * log(b) - lgamma(a) + (a - 1) * log(t) - b * t",
        {"a": POSITIVE, "b": {"exponential": {"rate": 1}}},
    ),
    "probit against a bound": (
        "d * log(normal_cdf(a - b * x)) + (1 - d) * log(1 - normal_cdf(a - b * x))",
        {"a": WIDE, "b": {"uniform": {"low": 0.5, "high": 1.2}}},
    ),
}


@pytest.mark.parametrize("model", MODELS)
def test_it_agrees_with_nested_quadrature(model, monkeypatch):
    formula, priors = MODELS[model]
    data = {name: LIVES[name] for name in re.findall(r"\b[tdx]\b", formula)}
    summaries = ["sd(a)", "median(b)", "mean(a * b)", "prob(a > 5 * b)", "log_marginal()"]
    with monkeypatch.context() as patch:
        patch.setattr(Nested, "_reduced", lambda *_: pytest.fail("it nested"))
        quick = answers(formula, data, priors, summaries)
    monkeypatch.setattr(dependent, "single_peak", lambda *_: None)
    assert quick == pytest.approx(answers(formula, data, priors, summaries), rel=1e-6, abs=0)


def test_hypotheses_across_a_sweep(unnested):
    """With a normal likelihood of known spread, the posterior is normal."""
    x, w, y, sds = X[:20], W[:20], 0.4 * X[:20] + Z[:20], [0.3, 1, 10]
    found = answers(
        "-(y - a - b * x - c * w)**2 / 2",
        {"x": x, "w": w, "y": y},
        {name: {"normal": {"mean": 0, "sd": "width"}} for name in "abc"},
        ["bf(more, less)", "bf(none, less)", "mean(b, given=more)"],
        hypotheses={"more": "b > c", "less": "b < c", "none": "c == 0"},
        sweep={"width": sds},
    )
    design = np.stack([x**0, x, w], axis=1)
    for row, sd in zip(found, sds, strict=True):
        covariance = np.linalg.inv(design.T @ design + np.eye(3) / sd**2)
        mean, way = covariance @ design.T @ y, np.array([0, 1, -1])
        spread = np.sqrt(way @ covariance @ way)
        z = mean @ way / spread
        at_zero = stats.norm.pdf(0, mean[2], np.sqrt(covariance[2, 2])) / stats.norm.pdf(0, 0, sd)
        more, less = stats.norm.cdf([z, -z])
        given = mean[1] + covariance[1] @ way / spread * stats.norm.pdf(z) / more
        assert row == pytest.approx([more / less, at_zero / (2 * less), given], rel=1e-6)


@pytest.mark.parametrize("mean", ["a**2", "a * a", "sqrt(a**2)", "exp(a) + exp(-a)"])
def test_a_mirrored_peak_is_not_missed(mean):
    formula = f"-50 * (y - ({mean}) - b * x)**2"
    priors = {"a": {"normal": {"mean": 0.5, "sd": 5}}, "b": WIDE}
    found = answers(formula, {"x": [-1, 1], "y": [8, 10]}, priors, ["prob(a > 0)"])
    assert 0.5 < found < 0.6


def test_a_peak_that_the_prior_makes_is_not_missed():
    """Either the mean is near the data, or it is near its prior and the spread is huge."""
    y = 30 + X[:6] / 10
    priors = {"a": {"normal": {"mean": 0, "sd": 4}}, "s": {"flat": {}, "on": "log"}}
    found = answers("-log(s) - (y - a)**2 / (2 * s**2)", {"y": y}, priors, ["median(a)"])
    a = np.linspace(-40, 50, 900_001)
    density = stats.norm.pdf(a, 0, 4) * ((y[:, None] - a) ** 2).sum(axis=0) ** -3.0
    below = (np.cumsum(density) - density / 2) / density.sum()
    median = optimize.brentq(lambda x: np.interp(x, a, below) - 0.5, -40, 50)
    assert found == pytest.approx(median, rel=1e-6)


def test_a_formula_of_an_effects_arms_when_one_is_at_its_boundary(unnested):
    spec = {
        "family": "beta-binomial",
        "effect": "t - c",
        "prior": {"normal": {"mean": 0, "sd": 0.25}},
        "arms": {
            "t": {"data": {"successes": 0, "trials": 30}},
            "c": {"prior": "flat", "data": {"successes": 6, "trials": 31}},
        },
        "summaries": {"risk": "mean(t)", "ratio": "median(t / c)"},
    }
    risk, ratio = priorsweep.run(spec).table.select("risk", "ratio").row(0)
    (share, c), weights = legendre(60, (0, 1), (0, 1))

    def masses(t):
        return weights * (1 - t) ** 30 * c**6 * (1 - c) ** 25 * stats.norm.pdf(t - c, 0, 0.25)

    whole = masses(share)
    assert risk == pytest.approx(whole @ share / whole.sum(), rel=1e-6)
    assert masses(share * ratio * c) @ (ratio * c) / whole.sum() == pytest.approx(0.5, rel=1e-6)
