import numpy as np
import pytest
from numpy import inf, log, nan
from numpy.testing import assert_allclose, assert_array_equal

from priorsweep.numerics import beta


def test_density_at_and_beyond_the_ends():
    shapes = np.array([0.5, 1, 2])
    assert_allclose(beta.logpdf(0, shapes, 3), [inf, log(3), -inf])
    assert_allclose(beta.logpdf(1, 3, shapes), [inf, log(3), -inf])
    assert_array_equal(beta.logpdf(np.array([-inf, -1, 2, inf]), 0.5, 1), -inf)


def test_ratio_at_and_beyond_the_ends():
    ratios = beta.log_ratio(np.array([-1, 0, 1, inf]), 0.5, 1, 3)
    assert_allclose(ratios, [-inf, log(4), -inf, -inf])


def test_ratio_is_absolutely_accurate_far_from_the_mode():
    # At a = b the ratio is (a - 1) log(x (1 - x) / (x0 (1 - x0))).
    step, a = 2.0**-40, 1e11
    expected = (a - 1) * np.log1p((step / 2 - step**2) / (3 / 16))
    assert beta.log_ratio(0.25 + step, 0.25, a, a) == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize("a", [1e-3, 2, 1e12])
def test_tails_and_quantiles_at_the_ends(a):
    lower, upper = beta.log_tails(np.array([-inf, 0, 1, inf]), a, 3)
    assert_array_equal(lower, [-inf, -inf, 0, 0])
    assert_array_equal(upper, [0, 0, -inf, -inf])
    assert_array_equal(beta.quantile(np.array([0, 1, -1, 2]), a, 3), [0, 1, nan, nan])
    assert_array_equal(beta.quantile(np.array([0, 1]), a, 3, upper=True), [1, 0])


def test_the_larger_tail_keeps_its_relative_accuracy():
    assert_allclose(beta.log_tails(1e-20, 3, 1), [log(1e-60), -1e-60], rtol=1e-12)


def test_the_quantile_that_scipy_misses():
    assert beta.quantile(0.975, 1000, 9090) == pytest.approx(0.105012844764018, rel=1e-13)


def test_quantiles_converge_over_the_whole_domain():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-3, 15, (2, 20_000))
    p = np.exp(-(10 ** rng.uniform(-3, 2.8, 20_000)))
    assert np.isfinite(beta.logit_quantile(p, a, b)).all()


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (1, 1, (0.05, 0.95, nan, nan)),
        (1, 2, (0, 1 - 0.1**0.5, nan, nan)),
        (0.5, 1, (0, 0.81, nan, nan)),
        (2, 1, (0.1**0.5, 1, nan, nan)),
        (1, 0.5, (0.19, 1, nan, nan)),
        (0.5, 0.5, (0, 1, np.sin(0.45 * np.pi / 2) ** 2, np.sin(0.55 * np.pi / 2) ** 2)),
    ],
)
def test_hpd_of_each_shape_without_a_peak(a, b, expected):
    assert_allclose(beta.hpd(0.9, a, b), expected, rtol=1e-13)


def test_hpd_at_the_extreme_levels():
    assert_allclose(beta.hpd(1, 3, 5), (0, 1, nan, nan))
    assert_allclose(beta.hpd(0, 3, 5), (1 / 3, 1 / 3, nan, nan))
    assert_allclose(beta.hpd(1, 0.5, 0.5), (0, 1, 0.5, 0.5))
    assert_allclose(beta.hpd(0, 0.5, 0.5), (0, 1, 0, 1))


def test_hpd_converges_over_the_whole_domain():
    rng = np.random.default_rng(1)
    a, b = 1 + 10 ** rng.uniform(-12, 15, (2, 10_000))
    level = 1 / (1 + np.exp(rng.uniform(-30, 30, 10_000)))
    low, high, *_ = beta.hpd(level, a, b)
    assert (low <= high).all()


def test_from_interval_recovers_the_shapes():
    rng = np.random.default_rng(2)
    a, b = 10 ** rng.uniform(-1, 12, 300), 10 ** rng.uniform(0, 12, 300)
    tail = rng.uniform(0.001, 0.4, 300)
    low, high = beta.quantile(tail, a, b), beta.quantile(tail, a, b, upper=True)
    found = beta.from_interval(low, high, 1 - 2 * tail)
    assert_allclose(beta.quantile(tail, *found), low, rtol=1e-10)
    assert_allclose(beta.quantile(tail, *found, upper=True), high, rtol=1e-10)


def test_from_interval_of_a_power_law():
    a = np.array([[0.01, 1], [2, 500]])
    found = beta.from_interval(0.05 ** (1 / a), 0.95 ** (1 / a), 0.9)
    assert_allclose(found, [a, np.ones_like(a)], rtol=1e-10)


@pytest.mark.parametrize(
    "interval", [(0, 0.5, 0.9), (0.5, 1, 0.9), (0.6, 0.5, 0.9), (0.1, 0.5, 1), (nan, 0.5, 0.9)]
)
def test_from_an_impossible_interval(interval):
    assert np.isnan(beta.from_interval(*interval)).all()
