import numpy as np
import pytest
from numpy import inf, log, nan
from numpy.testing import assert_allclose, assert_array_equal

from priorsweep.numerics import gamma


def test_density_at_and_beyond_the_ends():
    assert_allclose(gamma.logpdf(0, np.array([0.5, 1, 2]), 3), [inf, log(3), -inf])
    assert_array_equal(gamma.logpdf(np.array([-inf, -1, 1e300, inf]), 0.5, 1e12), -inf)


def test_ratio_at_and_beyond_the_ends():
    assert_allclose(gamma.log_ratio(np.array([-1, 0, inf]), 2, 1, 3), [-inf, 6, -inf])


@pytest.mark.parametrize("shape", [1e-3, 2, 1e12])
def test_tails_and_quantiles_at_the_ends(shape):
    lower, upper = gamma.log_tails(np.array([-inf, 0, 1e308, inf]), shape, 3)
    assert_array_equal(lower, [-inf, -inf, 0, 0])
    assert_array_equal(upper, [0, 0, -inf, -inf])
    assert_array_equal(gamma.quantile(np.array([0, 1, -1, 2]), shape, 3), [0, inf, nan, nan])
    assert_array_equal(gamma.quantile(np.array([0, 1]), shape, 3, upper=True), [inf, 0])


def test_exponential_tails_at_every_size():
    x = np.geomspace(1e-300, 1e300, 601)
    assert_allclose(gamma.log_tails(x, 1, 1)[1], -x, rtol=1e-12)


def test_the_tail_that_scipy_misses():
    assert gamma.log_tails(0.9995, 1e8, 1e8)[0] == pytest.approx(-15.0691491607271, rel=1e-12)
    assert gamma.quantile(1e-6, 1e8, 1e8) == pytest.approx(0.999524729550534, rel=1e-14)


def test_quantiles_and_hpd_converge_over_the_whole_domain():
    rng = np.random.default_rng(0)
    shape = 10 ** rng.uniform(-3, 15, 10_000)
    p = np.exp(-(10 ** rng.uniform(-3, 2.8, 10_000)))
    assert np.isfinite([gamma.quantile(p, shape, 1, upper) for upper in (False, True)]).all()
    assert np.isfinite(gamma.hpd(p, 1 + shape, 1)).all()


def test_hpd_of_a_falling_density_starts_at_zero():
    assert_allclose(gamma.hpd(0.9, 1, 2), (0, log(10) / 2), rtol=1e-14)


def test_hpd_at_the_extreme_levels():
    assert_allclose(gamma.hpd(np.array([0, 1]), 3, 4), [(0.5, 0), (0.5, inf)])


def test_from_interval_recovers_the_shape_and_rate():
    rng = np.random.default_rng(1)
    shape, rate = 10 ** rng.uniform(-1.5, 12, (2, 300))
    tail = rng.uniform(0.001, 0.4, 300)
    low, high = gamma.quantile(tail, shape, rate), gamma.quantile(tail, shape, rate, upper=True)
    assert_allclose(gamma.from_interval(low, high, 1 - 2 * tail), [shape, rate], rtol=1e-6)


def test_from_interval_of_an_exponential():
    rate = np.array([[1e-6], [3.0]])
    found = gamma.from_interval(-log(0.95) / rate, -log(0.05) / rate, 0.9)
    assert_allclose(found, [np.ones_like(rate), rate], rtol=1e-12)


@pytest.mark.parametrize(
    "interval", [(0, 5, 0.9), (1, inf, 0.9), (6, 5, 0.9), (1, 5, 1), (nan, 5, 0.9)]
)
def test_from_an_impossible_interval(interval):
    assert np.isnan(gamma.from_interval(*interval)).all()
