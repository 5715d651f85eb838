import numpy as np
import pytest
from numpy import inf, log, pi
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_ndtr, logsumexp

from priorsweep.numerics import student

T = np.array([-1e150, -40, -2, 0, 1e-9, 3, 1e150])


@pytest.mark.parametrize("df", [1e-3, 5, 1e12, inf])
def test_the_centre_and_the_ends(df):
    t = np.array([-inf, 0, inf])
    assert_array_equal(student.logpdf(t[::2], df), -inf)
    assert_allclose(student.log_tails(t, df), [[-inf, -log(2), 0], [0, -log(2), -inf]])
    assert_array_equal(student.quantile(np.array([0, 0.5, 1]), df), t)
    assert_array_equal(student.quantile(np.array([1, 0.5, 0]), df, upper=True), t)


def test_one_degree_of_freedom_is_cauchy():
    assert_allclose(student.logpdf(T, 1), -log(pi) - np.log1p(T * T), rtol=1e-14)
    p = 0.5 + np.array([-1e-12, 1e-6, 0.3])
    assert_allclose(student.quantile(p, 1), np.tan(pi * (p - 0.5)), rtol=1e-12)


def test_infinite_degrees_of_freedom_are_normal():
    assert_allclose(student.logpdf(T, inf), -(T * T + log(2 * pi)) / 2, rtol=1e-14)
    assert_allclose(student.log_tails(T, inf)[0], log_ndtr(T), rtol=1e-12)


@pytest.mark.parametrize("df", [1, 1.5, 30, 1e6 - 2, 1e6, 1e12])
def test_noncentral_reduces_to_central(df):
    central = student.logpdf(T, df)
    assert_allclose(student.noncentral_logpdf(T, df, 0), central, rtol=1e-12)
    assert_allclose(student.noncentral_logpdf(0, df, T), central[3] - T * T / 2, rtol=1e-12)


def test_noncentral_overflows_to_minus_infinity():
    shift = np.array([[-inf], [-1e300], [1e300], [inf]])
    assert_array_equal(student.noncentral_logpdf(T[1:-1], 7, shift), -inf)
    assert_array_equal(student.noncentral_logpdf(np.array([-inf, inf]), 7, 1), -inf)


@pytest.mark.parametrize("prior_df", [1, 3, 50, 1e5, 1e12, inf])
def test_a_mixture_is_the_noncentral_averaged_over_the_prior(prior_df):
    shift = np.arange(-60, 60, 0.1)
    logs = student.noncentral_logpdf(2.5, 9, shift) + student.logpdf(shift / 2, prior_df)
    expected = logsumexp(logs) + log(0.1 / 2)
    assert student.scale_mixture_logpdf(2.5, 9, 2, prior_df) == pytest.approx(expected, abs=1e-11)


def test_a_mixture_at_its_limits():
    assert_array_equal(student.scale_mixture_logpdf(T, 9, 0, 1), student.logpdf(T, 9))
    assert student.scale_mixture_logpdf(inf, 9, 2, 1) == -inf


def test_a_mixture_out_of_range_is_nan():
    assert np.isnan(student.scale_mixture_logpdf(2, 9, np.array([1e-200, 1e200]), 1)).all()
    assert np.isnan(student.scale_mixture_logpdf(1e6, 1e12, 1e-3, 1e9))
