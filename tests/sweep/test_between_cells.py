"""What lies between a table's cells: steps, zeros, nulls and narrow features."""

import numpy as np
import pytest
from scipy import optimize, stats

from asking import run
from priorsweep import SpecError

FLAT = """
family = "beta-binomial"
prior = "flat"
"""


def tips(check):
    return [point.value for point in check.tipping_points]


@pytest.mark.parametrize(("size", "edge"), [("round(n)", 0.5), ("floor(n)", 1), ("whole", 0.5)])
def test_every_whole_value_is_tried(size, edge):
    results = run(FLAT + f"""
        values.whole = "round(n)"
        values.n = 1000
        data = {{ successes = "round(0.55 * {size})", trials = "{size}" }}
        sweep.n = {{ from = 276, to = 20000, points = 20 }}
        summaries.p = "prob(theta > 0.5)"
        checks.convincing = "p > 0.95"
    """)  # fmt: skip
    n = np.arange(276, 20001)
    heads = np.round(0.55 * n)
    p = stats.beta.sf(0.5, 1 + heads, 1 + n - heads)
    assert not results.checks["convincing"].holds
    assert tips(results.checks["convincing"]) == pytest.approx(n[:-1][np.diff(p > 0.95)] + edge)
    (extreme,) = results.extremes["p"]
    assert (extreme.min, extreme.argmin["n"]) == pytest.approx(
        (p.min(), n[p.argmin()] + edge - 0.5)
    )


def test_too_many_whole_values():
    spec = """
    data = { successes = 0, trials = "round(n)" }
    sweep.n = { from = 1, to = 1e8, points = 5 }
    summaries.m = "mean(theta)"
    """
    assert "at most 1,000,000" in run(FLAT + spec).warnings[0]
    with pytest.raises(SpecError, match="at most 1,000,000"):
        run(FLAT + spec + 'checks.c = "m < 1"')


@pytest.mark.parametrize(("condition", "holds"), [
    ("m != 0", False),
    ("abs(m) > 0", False),
    ("m * m > 0", False),
    ("m > 0 or m < 0", False),
    ("not m == 0", False),
    ("m > 0 or m <= 0", True),
    ("m > 0 or prob(theta > 0) <= 0.5", True),
    ("m != 0 or m0 < 0", True),
    ("abs(m) >= 0", True),
    ("1 / m != 0", True),
    ("floor(m) + 0.5 != 0", True),
])  # fmt: skip
def test_a_continuous_change_of_sign_is_a_zero(condition, holds):
    """The mean is 0 at m0 = -0.9 / 0.41**2."""
    check = run(f"""
        family = "normal-normal"
        prior.normal = {{ mean = "m0", sd = 1 }}
        data = {{ estimate = 0.9, se = 0.41 }}
        sweep.m0 = {{ from = -10, to = 1, points = 7 }}
        summaries.m = "mean(theta)"
        checks.c = "{condition}"
    """).checks["c"]  # fmt: skip
    assert check.fails_between == (None if holds else {"m0": pytest.approx(-0.9 / 0.41**2)})
    assert not check.tipping_points


@pytest.mark.parametrize("most", [1e3, 1e8])
def test_false_between_null_and_true(most):
    """The variance is 4 / (a^2 (a - 1))."""
    check = run(f"""
        family = "normal-inverse-gamma"
        prior.normal_inverse_gamma = {{ mean = 0, size = 1, shape = "a", scale = 1 }}
        data.observations = [1.0, 2.0]
        sweep.a = {{ from = 0.1, to = 50, points = 11 }}
        checks.bounded = "var(sigma2) < {most}"
    """).checks["bounded"]  # fmt: skip
    root = optimize.brentq(lambda a: a * a * (a - 1) - 4 / most, 1, 2, xtol=1e-15)
    assert tips(check) == pytest.approx([root], rel=1e-11)


def test_what_cannot_be_computed_is_skipped_with_a_warning():
    results = run("""
        family = "normal-normal"
        prior.normal = { mean = 0, sd = "x * x - 0.01" }
        sweep.x = { from = -1, to = 1, points = 2 }
        checks.c = "sd(theta) < 1"
    """)  # fmt: skip
    assert results.checks["c"].holds
    assert "skipped" in results.warnings[0]


def mixture_sd(centre, worth, heads, trials):
    """Of theta, under an even mixture of a beta and a flat prior."""
    parts = [(centre * worth, (1 - centre) * worth), (1, 1)]
    weights = [stats.betabinom.pmf(heads, trials, a, b) for a, b in parts]
    first = second = 0
    for weight, (a, b) in zip(weights, parts, strict=True):
        mean = (a + heads) / (a + b + trials)
        first = first + weight * mean
        second = second + weight * mean * (a + heads + 1) / (a + b + trials + 1)
    return np.sqrt(second / sum(weights) - (first / sum(weights)) ** 2)


MIXTURE = """
family = "beta-binomial"
data = {{ successes = {heads}, trials = {trials} }}
prior.mixture = [
  {{ weight = 0.5, beta = {{ mean = "centre", size = "worth" }} }},
  {{ weight = 0.5, beta = {{ a = 1, b = 1 }} }},
]
summaries.s = "sd(theta)"
checks.c = "s < {most}"
"""


@pytest.mark.parametrize("seed", range(6))
def test_one_range_against_brute_force(seed):
    random = np.random.default_rng(seed)
    trials, worth = (int(10**power) for power in random.uniform(2, 5.5, 2))
    heads = int(trials * random.uniform(0.1, 0.9))
    centre = np.linspace(0.02, 0.98, 200_001)
    s = mixture_sd(centre, worth, heads, trials)
    most = s.max() - random.choice([0.01, 0.2]) * np.ptp(s)
    results = run(MIXTURE.format(heads=heads, trials=trials, most=most) + f"""
        values.worth = {worth}
        sweep.centre = {{ from = 0.02, to = 0.98, points = {random.integers(2, 30)} }}
    """)  # fmt: skip
    (extreme,) = results.extremes["s"]
    assert (extreme.min, extreme.max) == pytest.approx((s.min(), s.max()), rel=1e-5)
    assert tips(results.checks["c"]) == pytest.approx(centre[:-1][np.diff(s < most)], abs=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_two_ranges_against_brute_force_in_either_order(seed):
    random = np.random.default_rng(seed)
    trials, top = (int(10**power) for power in random.uniform(2, 3.5, 2))
    heads = int(trials * random.uniform(0.2, 0.8))
    s = mixture_sd(np.linspace(0.05, 0.95, 2001), np.geomspace(2, top, 60)[:, None], heads, trials)
    spec = MIXTURE.format(heads=heads, trials=trials, most=s.max() * (1 - 1e-6))
    ranges = [
        f'sweep.worth = {{ from = 2, to = {top}, points = 3, scale = "log" }}\n',
        "sweep.centre = { from = 0.05, to = 0.95, points = 5 }\n",
    ]
    for order in (ranges, ranges[::-1]):
        results = run(spec + "".join(order))
        (extreme,) = results.extremes["s"]
        at = extreme.argmax
        assert extreme.max == pytest.approx(mixture_sd(at["centre"], at["worth"], heads, trials))
        assert extreme.max > s.max() * (1 - 1e-9)
        assert not results.checks["c"].holds


def test_a_check_fails_beside_a_narrow_feature():
    """The grid sees a faint trace of the dip, and nothing of the narrower rise on its flank."""
    results = run(FLAT + """
        sweep.x = { from = -100, to = 100, points = 21 }
        values.z = "(x - 3.37) / 0.02"
        summaries.y = "1 - exp(-z**2 / 2) + 2 * exp(-50 * (z - 1)**2)"
        checks.c = "y < 1.5"
    """)  # fmt: skip
    assert tips(results.checks["c"]) == pytest.approx([3.39, 3.39], abs=0.003)
    assert results.extremes["y"][0].max > 2.39


def test_a_sharp_prior_is_tried_where_it_meets_the_data():
    """No point of the subdivided range is within 300 sds of the estimate."""
    results = run("""
        family = "normal-normal"
        data = { estimate = 17.3, se = 1e-4 }
        prior.mixture = [
          { weight = 0.5, normal = { mean = "m0", sd = 1e-4 } },
          { weight = 0.5, normal = { mean = 0, sd = 30 } },
        ]
        sweep.m0 = { from = -100, to = 100, points = 5 }
        summaries.s = "sd(theta)"
        checks.precise = "s < 1.05e-4"
    """)
    assert results.extremes["s"][0].min == pytest.approx(1e-4 / 2**0.5, rel=1e-4)
    assert tips(results.checks["precise"]) == pytest.approx([17.3] * 4, abs=1e-3)
