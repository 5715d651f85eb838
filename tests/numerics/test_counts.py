import numpy as np
import pytest
from numpy import inf, log
from numpy.testing import assert_allclose, assert_array_equal

from priorsweep.numerics import counts

K = np.array([-inf, -1, 0, 1, 2, 3, inf])


def assert_certain(count, logpmf, log_tails):
    assert_allclose(logpmf, np.where(count == K, 0, -inf), atol=1e-15)
    assert_array_equal(log_tails, [np.where(count <= K, 0, -inf), np.where(count <= K, -inf, 0)])


@pytest.mark.parametrize(("n", "p"), [(2, 0), (2, 1), (0, 0), (0, 0.3), (0, 1)])
def test_a_certain_binomial(n, p):
    assert_certain(n * p, counts.binomial_logpmf(K, n, p), counts.binomial_log_tails(K, n, p))


def test_a_mean_of_zero_gives_no_events():
    assert_certain(0, counts.poisson_logpmf(K, 0), counts.poisson_log_tails(K, 0))


def test_an_infinite_mean_rules_out_every_count():
    assert_array_equal(counts.poisson_logpmf(K, inf), -inf)
    assert_array_equal(counts.poisson_log_tails(3, inf), [-inf, 0])


@pytest.mark.parametrize("shape", [1e-3, 2, 1e15])
def test_no_exposure_or_no_trials_say_nothing(shape):
    arguments = K, 0, shape, 3
    assert_certain(
        0, counts.gamma_poisson_logpmf(*arguments), counts.gamma_poisson_log_tails(*arguments)
    )
    assert_array_equal(counts.beta_binomial_logpmf(*arguments), np.where(K == 0, 0, -inf))


@pytest.mark.parametrize("n", [1, 1000, 1e12])
def test_a_flat_prior_makes_every_count_equally_likely(n):
    k = np.floor(np.linspace(0, n, 11))
    assert_allclose(counts.beta_binomial_logpmf(k, n, 1, 1), -log(n + 1), rtol=1e-12)
    assert_array_equal(counts.beta_binomial_logpmf(np.array([-1, n + 1]), n, 1, 1), -inf)


def test_a_hardening_prior_becomes_a_point():
    point = counts.binomial_logpmf(7, 10, 0.5)
    assert counts.beta_binomial_logpmf(7, 10, 1e15, 1e15) == pytest.approx(point, abs=1e-13)
    point = counts.poisson_logpmf(7, 5)
    assert counts.gamma_poisson_logpmf(7, 1, 5e14, 1e14) == pytest.approx(point, abs=1e-13)


@pytest.mark.parametrize(
    ("logpmf", "log_tails", "parameters"),
    [
        (counts.binomial_logpmf, counts.binomial_log_tails, (2000, 0.3)),
        (counts.poisson_logpmf, counts.poisson_log_tails, (800,)),
        (counts.gamma_poisson_logpmf, counts.gamma_poisson_log_tails, (30, 50, 2)),
    ],
)
def test_tails_are_sums_of_the_mass_function(logpmf, log_tails, parameters):
    k = np.arange(2001.0)
    sums = np.logaddexp.accumulate(logpmf(k, *parameters))
    assert_allclose(log_tails(k, *parameters)[0], sums, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("n", [1e6, 2e9, 1e12])
def test_rare_events_in_many_trials(n):
    k, p = np.arange(40.0)[:, None], np.arange(1, 30) / (n + 1)
    sums = np.logaddexp.accumulate(counts.binomial_logpmf(k, n, p))
    assert_allclose(counts.binomial_log_tails(k, n, p)[0], sums, rtol=1e-11, atol=1e-11)
