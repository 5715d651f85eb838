"""Numbers beyond the range and the digits of doubles, against mpmath."""

import operator
from itertools import product

import mpmath as mp
import numpy as np
import pytest

from priorsweep.numerics import extended
from priorsweep.numerics.extended import ONE, Extended

# Each is (head, sign, log), for head + sign * exp(log).
POSITIVE = [(0.3, 1, -np.inf), (7, -1, -40), (1, -1, -900), (1, 1, -30), (0, 1, -800), (0, 1, 950)]
NUMBERS = [*POSITIVE, (-1, 1, -700), (-2.5, 1, -np.inf), (0, -1, -1000), (0, -1, 400)]


@pytest.fixture(autouse=True)
def enough_digits():
    with mp.workdps(1000):
        yield


def number(head, sign=1, log=-np.inf):
    return Extended.of(np.array(float(head)), float(sign), float(log))


def exact(x):
    return mp.mpf(float(x.head)) + float(x.sign) * mp.exp(float(x.log))


def assert_agrees(found, wanted):
    """In its value and, near 1 or -1, in its distance from there."""
    scale = min(abs(wanted), abs(abs(wanted) - 1) or 1)
    assert abs(exact(found) - wanted) <= 1e-10 * scale


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic(operation):
    for one, other in product(NUMBERS, repeat=2):
        x, y = number(*one), number(*other)
        assert_agrees(operation(x, y), operation(exact(x), exact(y)))


def test_order():
    for one, other in product(NUMBERS, repeat=2):
        x, y = number(*one), number(*other)
        assert extended.order(x, y) == mp.sign(exact(x) - exact(y))


@pytest.mark.parametrize("parts", POSITIVE)
def test_logs_and_powers(parts):
    x = number(*parts)
    assert_agrees(extended.log(x), mp.log(exact(x)))
    assert_agrees(extended.exp(extended.log(x)), exact(x))
    assert_agrees(x ** number(-0.5), exact(x) ** -0.5)
    assert_agrees((-x) ** number(3), -(exact(x) ** 3))


def test_log_odds_nearer_to_one_than_any_double():
    x = number(1, -1, -5000)
    assert x.rounded == 1
    assert extended.log(x / (ONE - x)).rounded == pytest.approx(5000, rel=1e-14)


def test_what_is_undefined_is_nan():
    tiny_negative, zero, infinite = number(0, -1, -1000), number(0), number(np.inf)
    for x in extended.log(tiny_negative), tiny_negative ** number(0.5), zero / zero:
        assert np.isnan(x.rounded)
    assert np.isnan((infinite - infinite).rounded)
