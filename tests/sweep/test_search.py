"""Tipping points and extremes. Plain formulas of the variables have answers that can be derived."""

import math

import pytest
from mpmath import beta, diff, findroot, mp

from asking import COIN, run
from priorsweep.sweep import runner

FLAT = """
family = "beta-binomial"
prior = "flat"
"""


def tips(check):
    return [point.value for point in check.tipping_points]


@mp.workdps(30)
def test_the_coin():
    def factor(a):
        return beta(a + 140, a + 110) / beta(a, a) * 2**250

    spec = """
    sweep.a = { from = 1, to = 1e4, points = 3, scale = "log" }
    checks = { small = "evidence < 1.9", even = "evidence < 1" }
    """
    results = run(COIN + spec)
    peak, (extreme,) = findroot(lambda a: diff(factor, a), 48), results.extremes["evidence"]
    assert extreme.max == pytest.approx(float(factor(peak)), rel=1e-12)
    assert extreme.argmax["a"] == pytest.approx(float(peak), rel=1e-6)
    assert extreme.argmin == {"a": 1}
    small = results.checks["small"]
    assert (small.holds, small.failed_rows) == (False, 0)
    assert tips(small) == pytest.approx(
        [float(findroot(lambda a: factor(a) - 1.9, s)) for s in (32, 72)], rel=1e-10
    )
    assert tips(results.checks["even"]) == pytest.approx(
        [float(findroot(lambda a: factor(a) - 1, 4))], rel=1e-10
    )


@pytest.mark.parametrize(
    "span", ["from = 0, to = 10, points = 2", "from = 10, to = 0, points = 101"]
)
@pytest.mark.parametrize(("condition", "points", "stretches"), [
    ("x < 11", [], [(0, 10)]),
    ("floor(x) >= 3", [3], [(3, 10)]),
    ("abs(x - pi) > 1e-6", [math.pi - 1e-6, math.pi + 1e-6], [(0, math.pi - 1e-6), (math.pi + 1e-6, 10)]),
    ("not 3.33 < x < 3.34", [3.33, 3.34], [(0, 3.33), (3.34, 10)]),
    ("x < 4.4 or x >= 4.4", [], [(0, 10)]),
    ("sqrt(x - 2.5) < 2", [2.5, 6.5], [(2.5, 6.5)]),
])  # fmt: skip
def test_flips(span, condition, points, stretches):
    spec = f"""
    sweep.x = {{ {span} }}
    checks.c = "{condition}"
    """
    check = run(FLAT + spec).checks["c"]
    assert tips(check) == pytest.approx(points, rel=1e-10)
    assert [(s.low, s.high) for s in check.stretches] == [
        pytest.approx(s, rel=1e-10) for s in stretches
    ]
    assert check.holds == (not points)


def test_a_check_must_hold_at_the_baseline():
    spec = """
    values.x = 0
    sweep.x = [1, 2]
    checks.c = "x > 0"
    """
    check = run(FLAT + spec).checks["c"]
    assert (check.holds, check.failed_rows) == (False, 0)


def test_the_higher_of_two_peaks_wins_though_the_grid_prefers_the_other():
    spec = """
    sweep.x = { from = 0, to = 10, points = 101 }
    summaries.y = "max(1 - (x - 2)**2, 1.001 - 9 * (x - 7.05)**2)"
    """
    (extreme,) = run(FLAT + spec).extremes["y"]
    assert (extreme.max, extreme.argmax["x"]) == pytest.approx((1.001, 7.05), rel=1e-7)


def test_a_slanted_ridge_across_two_ranges():
    results = run(FLAT + """
        sweep = { x = { from = 0, to = 4, points = 5 }, y = { from = 0, to = 4, points = 3 } }
        summaries.z = "1 - 30 * (x - y - 0.3)**2 - (x + y - 3.1)**2"
        checks = { low = "z < 0.99", left = "x < y + 0.5" }
    """)  # fmt: skip
    (extreme,) = results.extremes["z"]
    assert extreme.max == pytest.approx(1, rel=1e-10)
    assert extreme.argmax == pytest.approx({"x": 1.7, "y": 1.4}, rel=1e-5)
    assert not results.checks["low"].holds
    assert [(p.at, p.value) for p in results.checks["left"].tipping_points] == [
        ({"y": 0}, pytest.approx(0.5)),
        ({"y": 2}, pytest.approx(2.5)),
    ]


def test_small_blocks_and_threads_change_nothing(monkeypatch):
    spec = f"""
    {COIN}
    sweep.a = {{ from = 1, to = 1e4, points = 90, scale = "log" }}
    sweep.c = [1, 1.9]
    checks.small = "evidence < c"
    """
    whole = run(spec, jobs=1)
    monkeypatch.setattr(runner, "LARGEST_BLOCK", 7)
    pieces = run(spec, jobs=3)
    assert pieces.table["evidence"].to_list() == pytest.approx(
        whole.table["evidence"].to_list(), rel=1e-14
    )
    assert tips(pieces.checks["small"]) == pytest.approx(tips(whole.checks["small"]), rel=1e-11)
    assert len(tips(whole.checks["small"])) == 3
    assert pieces.checks["small"].failed_rows == whole.checks["small"].failed_rows


def test_a_large_block_is_split_when_some_cells_need_quadrature():
    """The first cell's mass is a difference of tails; the last ones' are integrated."""
    spec = """
    family = "normal-normal"
    prior.normal = { mean = 0, sd = 1 }
    sweep.w = { from = 1, to = 0.01, points = 9000 }
    summaries.p = "prob(-w < theta < w)"
    """
    table = run(spec).table
    assert table["p"].to_list() == pytest.approx(
        [math.erf(w / 2**0.5) for w in table["w"]], rel=1e-12
    )


def test_a_search_may_close_in_on_a_mean_that_stops_existing():
    """The mean of 1 / theta is 1 / (a - 1)."""
    spec = """
    family = "gamma-poisson"
    prior.gamma = { shape = "a", rate = 1 }
    sweep.a = { from = 0.5, to = 4, points = 3 }
    summaries.m = "mean(1 / theta)"
    checks.c = "m < 2"
    """
    assert tips(run(spec).checks["c"]) == pytest.approx([1.5], rel=1e-9)


def test_a_verdict_can_be_checked():
    checks = run(
        COIN + """
        summaries.v = "verdict(biased, fair)"
        values.a = 1
        sweep.a = { from = 1, to = 20, points = 2 }
        checks = { same = "v == baseline(v)", named = 'v != "weak for biased"' }
    """).checks  # fmt: skip
    assert tips(checks["same"]) == tips(checks["named"]) == pytest.approx([4.1058588], rel=1e-7)


def test_close_flips_on_a_coarse_range():
    spec = """
    sweep.x = { from = -10, to = 11, points = 3 }
    checks.c = "(x - 1) * (x - 1.1) * (x - 1.2) > 0"
    """
    assert tips(run(FLAT + spec).checks["c"]) == pytest.approx([1, 1.1, 1.2])


def test_a_peak_that_the_grid_sees_only_as_tiny_numbers():
    spec = """
    sweep.x = { from = -3, to = 3, points = 3 }
    sweep.y = { from = -3, to = 3, points = 3 }
    checks.c = "exp(-50 * ((x - 1.3)**2 + (y - 1.3)**2)) < 0.8"
    """
    assert not run(FLAT + spec).checks["c"].holds
