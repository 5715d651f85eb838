"""Names, sweeps and defaults."""

import pytest

from asking import COIN, expect, run
from priorsweep import SpecError

FLAT = """
family = "beta-binomial"
prior = "flat"
"""


@pytest.mark.parametrize(("entry", "values"), [
    ("{ from = -0.3, to = 0.3, step = 0.1 }", [-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3]),
    ("{ from = 0, to = 1, step = 0.3 }", [0, 0.3, 0.6, 0.9]),
    ("{ from = 3, to = 1, step = -1 }", [3, 2, 1]),
    ("{ from = 1000000000001, to = 1000000000002, step = 1 }", [1000000000001, 1000000000002]),
    ("{ from = 0, to = 1, points = 4 }", [0, 0.333333333333, 0.666666666667, 1]),
    ('{ from = 1e-30, to = 1e30, points = 3, scale = "log" }', [1e-30, 1, 1e30]),
    ('[2, "1 / 4"]', [2, 0.25]),
])  # fmt: skip
def test_values_of_a_variable(entry, values):
    spec = f"""{FLAT}
        sweep.x = {entry}
        summaries.y = "x"
    """
    assert run(spec).table["x"].to_list() == values


def test_cells_are_in_order_and_the_baseline_is_the_primary_analysis(tmp_path):
    (tmp_path / "d.csv").write_text("g,y\nb,1\na,0\nb,1\n")
    results = run(f"""
        family = "beta-binomial"
        data.file = '{tmp_path / "d.csv"}'
        data.columns.outcome = "y"
        data.by = ["g"]
        data.cumulative = true
        priors = {{ one = "flat", two.beta = {{ a = 2, b = 2 }} }}
        values = {{ x = 5, twice = "2 * x" }}
        sweep.x = [1, 2]
        summaries = {{ late = "m - baseline(m)", m = "mean(theta)", n = "twice + step" }}
    """)
    units = [("b", 1), ("b", 2), ("a", 1)]
    assert results.table.columns == ["g", "step", "prior", "x", "late", "m", "n"]
    assert results.table[:, :4].rows() == [
        (*u, p, x) for u in units for p in ("one", "two") for x in (1, 2)
    ]
    assert results.table["late"][2] == pytest.approx(3 / 5 - 3 / 4)
    assert results.baseline.rows() == [
        ("b", 2, "one", 5, 0, 0.75, 12),
        ("a", 1, "one", 5, 0, 1 / 3, 11),
    ]


def test_set_fixes_a_swept_variable():
    results = run(COIN + "sweep.a = { from = 1, to = 9, points = 5 }", set={"a": 1})
    assert results.table.rows() == results.baseline.rows() == [(1, pytest.approx(0.47672335916076))]
    assert results.provenance["set"] == {"a": 1}


@pytest.mark.parametrize(("spec", "columns"), [
    (FLAT, "mean sd median interval_low interval_high"),
    (FLAT + "values.sd = 1", "mean sd_theta median interval_low interval_high"),
    ("""
        family = "beta-binomial"
        hypotheses = { a = "theta == 0.1", b = "theta == 0.2", c = "theta == 0.3" }
    """, "bf_b_a bf_c_a"),
    ("""
        family = "normal-normal"
        prior = "flat"
        data = { estimate = 1, se = 1 }
        hypotheses = { a = "theta < 0", b = "theta > 0" }
    """, "mean sd median interval_low interval_high prob_a prob_b"),
])  # fmt: skip
def test_default_summaries_are_those_that_are_defined(spec, columns):
    assert run(spec).table.columns == columns.split()


@pytest.mark.parametrize(("spec", "words"), [
    (FLAT + "values.theta = 1", "clashes"),
    (FLAT + 'summaries = { s = "hpd(theta, 0.9)", g = "s_gaps" }', "is a list"),
    ("""
        family = "grid"
        model.likelihood = "binomial"
        prior.table.values = [0.5, 2]
    """, "cannot be 2"),
    ("""
        family = "gamma-poisson"
        prior = "flat"
        data = { events = 9, exposure = 0 }
    """, "needs exposure above 0"),
    (FLAT + "values.step = 1", "reserved"),
    (FLAT + 'summaries = { ci = "interval(theta, 0.9)", ci_low = "1" }', "clashes"),
    (FLAT + 'summaries = { a = "b", b = "a" }', "cycle"),
    (FLAT + 'checks.c = "mean(theta)"', "a check is a condition"),
    (FLAT + """
        values.y = "x"
        sweep.x = [1, 2]
    """, 'nothing uses the sweep variable "x"'),
    (FLAT + """
        sweep.x = [1, 1]
        summaries.y = "x"
    """, "twice"),
    (FLAT + """
        sweep.n = { from = 0, to = 9, points = 10 }
        data = { successes = 0, trials = "n" }
    """, "range n sets a count"),
    (FLAT + """
        sweep.n = { from = 0, to = 9, points = 10 }
        summaries.y = "mean(future(n))"
    """, "range n sets a count"),
    (FLAT + """
        sweep.k = [1, 12]
        data = { successes = "k", trials = 9 }
    """, "exceed trials .* at k = 12"),
    (FLAT + """
        sweep.x = [1, 2]
        summaries.y = "baseline(x)"
    """, r"Give x an entry in \[values\]"),
    (COIN + """
        values.a = 1
        priors = { one = "flat" }
    """, "nothing uses the named priors"),
    ("""
        family = "beta-binomial"
        hypotheses.h = "theta > 0.5"
    """, "h needs a prior"),
    ("""
        family = "beta-binomial"
        prior.normal = { mean = 0, sd = 1 }
    """, 'family = "grid"'),
    ("""
        family = "gamma-poisson"
        prior.mixture = [{ weight = 1, flat = {} }]
    """, "improper"),
])  # fmt: skip
def test_refusals(spec, words):
    with pytest.raises(SpecError, match=words):
        run(spec)


def test_a_region_may_be_stated_on_any_scale():
    """After 2 of 2 the posterior CDF is x**3, and the region is theta > 1/2."""
    spec = f"""{FLAT}
        data = {{ successes = 2, trials = 2 }}
        hypotheses = {{ up = "logit(theta) > 0", down = "logit(theta) < 0" }}
    """
    expect(spec, "prob(up)", 7 / 8)
    expect(spec, "bf(up, down)", 7)
    expect(spec, "mean(theta, given=up)", 3 / 4 * (15 / 16) / (7 / 8))
