from fractions import Fraction

import numpy as np
from mpmath import mp, mpf
from numpy.testing import assert_allclose

from priorsweep.numerics import saddle


def exactly(formula, values):
    with mp.workdps(80):
        return [float(formula(mpf(value))) for value in values]


def test_stirling_error():
    x = np.r_[np.geomspace(1e-3, 1e15, 100), 9.999, 10]
    expected = exactly(
        lambda x: mp.log(mp.factorial(x) / (x / mp.e) ** x / mp.sqrt(2 * mp.pi * x)), x
    )
    assert_allclose(saddle.stirling_error(x), expected, rtol=0, atol=1e-14)


def test_log1p_shortfall():
    x = np.r_[np.geomspace(1e-20, 1e3, 100), -np.geomspace(1e-20, 0.99, 100), -0.1999, 0.1999]
    assert_allclose(saddle.log1p_shortfall(x), exactly(lambda x: x - mp.log1p(x), x), rtol=1e-14)


def test_sums_and_products_lose_nothing():
    rng = np.random.default_rng(0)
    for x, y in 10 ** rng.uniform(-20, 20, (100, 2)):
        assert sum(map(Fraction, saddle.exact_sum(x, y))) == Fraction(x) + Fraction(y)
        product = map(float, saddle.exact_product(x, y))
        assert sum(map(Fraction, product)) == Fraction(x) * Fraction(y)
