"""Differences and ratios of two arms, against mpmath's integrals of their definitions."""

import mpmath as mp
import pytest

from asking import ask, expect, run

BETAS = """
family = "beta-binomial"
arms.a.prior.beta = {{ a = {0}, b = {1} }}
arms.b.prior.beta = {{ a = {2}, b = {3} }}
"""
MEANS = """
family = "normal-inverse-gamma"
prior = "jeffreys"
arms.a.data = { mean = 0, sample_sd = 1.25, n = 26 }
arms.b.data = { mean = 5.4, sample_sd = 0.05, n = 9 }
"""


def beta_density(a, b):
    return lambda x: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b) if 0 < x < 1 else 0


def over_b(shapes, given_b, low=0, high=1):
    """Its mean over b. The stretch is cut near b's mean, and ever closer to both ends."""
    a, b = map(mp.mpf, shapes[2:])
    mean, sd = a / (a + b), mp.sqrt(a * b / (a + b) ** 3)
    cuts = [mean + k * sd for k in (-6, -2, 0, 2, 6)]
    cuts += [x for k in (2, 4) for x in (low + mp.mpf(10) ** -k, high - mp.mpf(10) ** -k)]
    cuts = [low, *sorted(x for x in cuts if low < x < high), high]
    return mp.quad(lambda y: beta_density(a, b)(y) * given_b(y), cuts)


def of_difference(shapes, x):
    """The density and the CDF of a - b."""
    low, high = max(0, -mp.mpf(x)), min(1, 1 - mp.mpf(x))
    density = over_b(shapes, lambda y: beta_density(*shapes[:2])(y + x), low, high)
    below = over_b(shapes, lambda y: mp.betainc(*shapes[:2], 0, min(y + x, 1), True), low, high)
    return density, mp.re(below) + mp.betainc(*shapes[2:], high, 1, True)


def of_ratio(shapes, x):
    high = min(1, 1 / mp.mpf(x))
    density = over_b(shapes, lambda y: y * beta_density(*shapes[:2])(y * x), 0, high)
    below = over_b(shapes, lambda y: mp.betainc(*shapes[:2], 0, min(y * x, 1), True), 0, high)
    return density, below + mp.betainc(*shapes[2:], high, 1, True)


@pytest.mark.parametrize(
    ("shapes", "formula", "exact"),
    [
        ((71, 131, 53, 149), "a - b", of_difference),
        ((4, 18, 2, 12), "a - b", of_difference),
        ((0.5, 12.5, 3.5, 9.5), "a - b", of_difference),
        ((4, 18, 2, 12), "a / b", of_ratio),
    ],
)
def test_an_hpd_interval_has_its_mass_and_ends_of_equal_density(shapes, formula, exact):
    low, high, gaps = ask(BETAS.format(*shapes), f"hpd({formula}, 0.95)")
    (at_low, below_low), (at_high, below_high) = exact(shapes, low), exact(shapes, high)
    assert gaps == []
    assert float(below_high - below_low) == pytest.approx(0.95, abs=1e-8)
    assert float(at_low / at_high) == pytest.approx(1, abs=1e-7)


def test_only_the_cells_with_two_peaks_have_a_gap():
    spec = """
    family = "beta-binomial"
    arms.a.prior.beta = { a = "k", b = "k" }
    arms.b.prior.beta = { a = 40, b = 40 }
    sweep.k = [0.5, 3]
    summaries.set = "hpd(a - b, 0.4)"
    """
    table = run(spec).table
    assert table["set_gaps"].list.len().to_list() == [1, 0]
    assert table["set_low"].to_list() == pytest.approx((-table["set_high"]).to_list(), abs=1e-7)


def test_a_density_keeps_the_mass_that_lies_at_the_end_of_a_range():
    shapes, x = (3, 0.05, 45, 1.25), mp.mpf("-1e-4")
    with mp.workdps(30):
        wanted = of_difference(shapes, x)[0]
    expect(BETAS.format(*shapes), "density(a - b, -1e-4)", wanted, 1e-8)
    expect(BETAS.format(*shapes), "density(exp(a - b), exp(-1e-4))", wanted / mp.exp(x), 1e-8)


def test_either_of_two_heavy_tails_can_carry_a_remote_difference():
    def density(t, df):
        return (1 + t * t / df) ** (-mp.mpf(df + 1) / 2) / mp.sqrt(df) / mp.beta(0.5, df / 2)

    def above(t, df):
        tail = mp.betainc(df / 2, 0.5, 0, df / (df + t * t), True) / 2
        return tail if t > 0 else 1 - tail

    def term(b):
        return density((b - 5.4) * 60, 8) * 60 * above(b * mp.sqrt(26) / 1.25, 25) * 1e18

    cuts = [-mp.inf, -10, -2, -1, 0, 0.5, 1, 2, 4, 5, 5.3, 5.4, 5.5, 6, mp.inf]
    expect(MEANS, "prob(a > b)", mp.quad(term, cuts) / 1e18, 1e-8)


def test_a_mode_beside_a_pole_of_one_arm():
    shapes = (0.7, 0.7, 301, 701)
    with mp.workdps(25):
        mode, step = mp.mpf(ask(BETAS.format(*shapes), "mode(a - b)")), mp.mpf("1e-5")
        left, middle, right = (of_difference(shapes, mode + k * step)[0] for k in (-1, 0, 1))
        newton = step * (right - left) / (2 * (2 * middle - left - right))
    assert abs(newton) < 1e-8


def test_a_lift_is_a_ratio_less_one_however_it_is_spelled():
    shapes = (0.5, 20.5, 3.5, 17.5)
    low, high, _ = ask(BETAS.format(*shapes), "hpd(100 * (a - b) / b, 0.9)")
    assert low == -100  # the density has a pole there
    assert float(of_ratio(shapes, 1 + high / 100)[1]) == pytest.approx(0.9, abs=1e-8)


def test_a_ratio_of_two_arms_with_poles():
    """With no events in either, it is a ratio of Gamma(1/2)s, and so beta prime."""
    spec = """
    family = "gamma-poisson"
    prior = "jeffreys"
    arms.a.data = { events = 0, exposure = 3 }
    arms.b.data = { events = 0, exposure = 3 }
    """
    expect(spec, "density(a / b, 1.5)", 1 / (mp.pi * mp.sqrt(1.5) * 2.5), 1e-8)


def test_an_efficacy_whose_hpd_set_ends_very_far_out():
    spec = """
    family = "gamma-poisson"
    prior.gamma = { shape = 0.05, rate = 0.001 }
    arms.a.data = { events = 2, exposure = 3 }
    arms.b.data = { events = 0, exposure = 3 }
    """
    # b / (a + b) is Beta(0.05, 2.05), whose CDF near 0 is x^0.05 / (0.05 B).
    far = (0.05 * 0.05 * mp.beta(0.05, 2.05)) ** -20
    assert ask(spec, "hpd(1 - a / b, 0.95)")[:2] == pytest.approx([-float(far), 1], rel=1e-7)
