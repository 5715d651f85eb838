"""The search along a range at each place of which a hierarchical model is solved again."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy import integrate, optimize, special, stats

from asking import run
from priorsweep.plugin import Summary, Takes, hookimpl

NUMBERS = np.random.default_rng(5)
ESTIMATES, ERRORS = NUMBERS.normal(0.4, 0.5, 24), NUMBERS.uniform(0.05, 0.8, 24)
STUDIES = pl.DataFrame({"study": [f"s{i}" for i in range(24)], "y": ESTIMATES, "se": ERRORS})
META = """
family = "normal-normal"
data = { columns = { estimate = "y", se = "se" }, by = ["study"] }
prior.normal = { mean = "mu", sd = "k" }
hyperpriors.mu.normal = { mean = 0, sd = 1 }
sweep.k = { from = 0.1, to = 1.5, points = 4 }
"""


def moments(k):
    """Each study's posterior mean and sd, by the algebra of normals."""
    weights = 1 / (k**2 + ERRORS**2)
    precision, pull = 1 + weights.sum(), ERRORS**2 * weights
    mean = pull * (weights @ ESTIMATES) / precision + (1 - pull) * ESTIMATES
    return mean, np.sqrt(k**2 * pull + pull**2 / precision)


def lowest(f, low, high):
    """The place and the value of a function's least value."""
    grid = np.linspace(low, high, 41)
    best = int(np.argmin([f(x) for x in grid]))
    near = grid[max(best - 1, 0)], grid[min(best + 1, 40)]
    inner = optimize.minimize_scalar(f, bounds=near, options={"xatol": 1e-12}).x
    return min((f(x), x) for x in (inner, grid[best]))[::-1]


def noting(places):
    """A plugin whose summary is 0, and notes each value of its argument."""

    def note(k):
        places.update(np.ravel(k).tolist())
        return 0 * k

    hook = hookimpl(lambda: [Summary("noted", {"k": Takes.NUMBER}, note)])
    return SimpleNamespace(API_VERSION=1, priorsweep_summaries=hook)


@pytest.mark.parametrize("check", ["", 'checks.sure = "power < 1"'])
def test_every_group_gets_its_own_peak_from_the_same_few_models(check):
    places = set()
    summary = 'summaries.power = "sd(theta) * exp(-2 * k) + noted(k)"\n'
    results = run(META + summary + check, data=STUDIES, plugins=[noting(places)])
    peaks = set()
    for study, found in enumerate(results.extremes["power"]):
        k, least = lowest(lambda k, i=study: -moments(k)[1][i] * np.exp(-2 * k), 0.1, 1.5)
        assert found.max == pytest.approx(-least, rel=1e-8)
        assert found.argmax["k"] == pytest.approx(k, rel=1e-5)
        peaks.add(k)
    assert len(peaks) > 15
    assert len(places) < 50


def test_corners_and_tipping_points_keep_their_digits():
    text = 'summaries.gap = "abs(mean(theta) - 0.2)"\nchecks.high = "mean(theta) > 0.2"'
    results = run(META + text, data=STUDIES)
    crossing = np.flatnonzero((moments(0.1)[0] > 0.2) != (moments(1.5)[0] > 0.2))
    tips = {point.at["study"]: point.value for point in results.checks["high"].tipping_points}
    assert len(crossing) == len(tips) > 1
    for i in crossing:
        root = optimize.brentq(lambda k, i=i: moments(k)[0][i] - 0.2, 0.1, 1.5, xtol=1e-14)
        assert tips[f"s{i}"] == pytest.approx(root, rel=1e-9)
        assert results.extremes["gap"][i].min < 1e-9


def test_a_check_that_fails_only_between_the_places_tried():
    k, least = lowest(lambda k: -moments(k)[1][0] * np.exp(-2 * k), 0.1, 1.5)
    text = f'checks.low = "sd(theta) * exp(-2 * k) < {-least * (1 - 1e-6)}"'
    tips = run(META + text, data=STUDIES).checks["low"].tipping_points
    before, after = (point.value for point in tips if point.at["study"] == "s0")
    assert k - 0.01 < before < k < after < k + 0.01


WARDS = pl.DataFrame({"ward": list("abcd"), "s": [3, 9, 14, 22], "n": [20, 30, 50, 40]})
RATES = """
family = "beta-binomial"
data = { columns = { successes = "s", trials = "n" }, by = ["ward"] }
prior.beta = { mean = "mu", size = "k" }
hyperpriors.mu.beta = { a = 2, b = 4 }
sweep.k = { from = 2, to = 60, points = 3, scale = "log" }
"""


def test_peaks_on_a_lattice():
    s, n = WARDS["s"].to_numpy(), WARDS["n"].to_numpy()

    def score(k, ward):
        def density(mu):
            a, b = k * mu, k * (1 - mu)
            logs = special.betaln(a + s, b + n - s) - special.betaln(a, b)
            return mu * (1 - mu) ** 3 * np.exp(logs.sum() + 90) * np.array([1, mu])

        total, moment = integrate.quad_vec(density, 0, 1, epsrel=1e-12)[0]
        return (k * moment / total + s[ward]) / (k + n[ward]) * k * np.exp(-k / 10)

    results = run(RATES + 'summaries.score = "mean(theta) * k * exp(-k / 10)"', data=WARDS)
    for ward, found in enumerate(results.extremes["score"]):
        best = optimize.minimize_scalar(lambda k, i=ward: -score(k, i), (5, 10, 20))
        assert found.max == pytest.approx(-best.fun, rel=1e-7)
        assert found.argmax["k"] == pytest.approx(best.x, rel=1e-5)


def test_jumps_are_not_closed_in_on_and_a_warning_says_so():
    results = run(RATES + 'summaries = { odd = "conflict()", m = "mean(theta)" }', data=WARDS)
    assert any("Along k, the search knows odd only at" in text for text in results.warnings)
    assert not run(META + 'summaries.odd = "conflict()"', data=STUDIES.head(3)).warnings


def test_conflict_of_over_a_thousand_trials():
    spec = """
        family = "beta-binomial"
        prior.beta = { a = 30, b = 70 }
        data = { successes = "s", trials = 1500 }
        sweep.s = [2, 450, 700, 1500]
        summaries.odd = "conflict()"
    """
    logs = stats.betabinom.logpmf(np.arange(1501), 1500, 30, 70)
    wanted = [np.exp(special.logsumexp(logs[logs <= logs[s]])) for s in (2, 450, 700, 1500)]
    assert run(spec).table["odd"].to_list() == pytest.approx(wanted, rel=1e-9, abs=0)


def test_a_peak_inside_a_first_step_that_spans_many_powers_of_ten():
    errors = np.array([0.03, 0.03, 0.01, 0.01])
    studies = pl.DataFrame({"study": list("abcd"), "y": [0.0, 0.05, -0.1, 0.02], "se": errors})
    spec = META.replace("sd = 1 ", "sd = 0.05 ").replace("0.1, to = 1.5", "0.001, to = 10")
    spec += 'summaries.left = "sd(theta) / prior(sd(theta))"\nchecks.learnt = "left < 0.3"'

    def left(k):
        weights = 1 / (k**2 + errors**2)
        pull = errors[0] ** 2 * weights[0]
        return np.sqrt(k**2 * pull + pull**2 / (400 + weights.sum())) / np.hypot(0.05, k)

    wanted = [optimize.brentq(lambda k: left(k) - 0.3, *ends) for ends in ((0, 0.03), (0.03, 1))]
    points = run(spec, data=studies).checks["learnt"].tipping_points
    assert [x.value for x in points if x.at["study"] == "a"] == pytest.approx(wanted, rel=1e-6)


def test_a_check_that_fails_only_near_a_scale_of_zero():
    y = np.array([0.368, -0.093, -0.049, 0.129, 0.119, 0.167])
    errors = np.array([0.068, 0.135, 0.012, 0.067, 0.128, 0.037])
    spec = META.replace("sd = 1 ", "sd = 100 ").replace("0.1, to = 1.5", "0, to = 10")
    spec += 'summaries.low = "quantile(mu, 0.025)"\nchecks.unclear = "low < 0"'

    def low(k):
        precision = 1e-4 + np.sum(weights := 1 / (k**2 + errors**2))
        return stats.norm.ppf(0.025, weights @ y / precision, precision**-0.5)

    wanted = [optimize.brentq(low, *ends) for ends in ((0, 0.05), (0.05, 1))]
    studies = pl.DataFrame({"study": list("abcdef"), "y": y, "se": errors})
    points = run(spec, data=studies).checks["unclear"].tipping_points
    assert sorted({x.value for x in points}) == pytest.approx(wanted, rel=1e-6)
