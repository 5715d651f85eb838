"""Arms, t tests and chance()."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from asking import expect, run, table_of

A, B = stats.beta(8, 4), stats.beta(4, 8)
ARMS = """
family = "beta-binomial"
prior = "flat"
arms.A.data = { successes = 7, trials = 10 }
arms.B.data = { successes = 3, trials = 10 }
"""


def area(f, low, high):
    return integrate.quad(f, low, high, epsabs=0, epsrel=1e-12)[0]


def difference_below(d):
    return area(lambda b: B.pdf(b) * A.cdf(b + d), max(0, -d), min(1, 1 - d)) + B.sf(1 - d)


def chance_of_a_lead(n, level):
    """That P(A > B) is over `level` after n more trials in each arm."""
    i, j = np.ogrid[: n + 1, : n + 1]
    x, weights = special.roots_sh_legendre(40)  # exact: the integrand is a polynomial
    x = x[:, None, None]
    leads = stats.beta.pdf(x, 8 + i, 4 + n - i) * stats.beta.cdf(x, 4 + j, 8 + n - j)
    chances = stats.betabinom.pmf(i, n, 8, 4) * stats.betabinom.pmf(j, n, 4, 8)
    return chances[np.tensordot(weights, leads, 1) > level].sum()


BEATS = 1 - difference_below(0)
SAME = special.beta(11, 11) / (special.beta(11, 11) + special.beta(8, 4) ** 2)


@table_of(
    (ARMS + 'hypotheses = { over = "A > B", under = "A < B" }', {
        "prob(over)": BEATS,
        "bf(over, under)": BEATS / (1 - BEATS),
        "prob(A > B + 0.1)": 1 - difference_below(0.1),
        "prob(abs(A - B) < 0.1)": difference_below(0.1) - difference_below(-0.1),
        "prob((A - B) / B > 0.5)": area(lambda b: B.pdf(b) * A.sf(1.5 * b), 0, 2 / 3),
        "prob(A / (1 - A) / (B / (1 - B)) > 1)": BEATS,
        "prob(A > 0.5 or B > 0.5)": 1 - A.cdf(0.5) * B.cdf(0.5),
        "mean(A / B)": 2 / 3 * 11 / 3,
        "sd(A - B)": np.sqrt(2 * A.var()),
        "density(A - B, 0.2)": area(lambda b: B.pdf(b) * A.pdf(b + 0.2), 0, 0.8),
        "mean(A, given=over)": area(lambda a: a * A.pdf(a) * B.cdf(a), 0, 1) / BEATS,
        "prob(A - B > 0.1, given=over)": (1 - difference_below(0.1)) / BEATS,
        "median(A - B, given=under)": optimize.brentq(
            lambda d: difference_below(d) - (1 - BEATS) / 2, -0.1, 0, xtol=1e-13
        ),
        "prior(mean(A / B))": None,
        "chance(prob(A > B) > 0.9, after=10)": chance_of_a_lead(10, 0.9),
    }),
    (ARMS + """
        hypotheses.same = { where = "A == B", probability = 0.5 }
        hypotheses.differ = { where = "A != B", probability = 0.5 }
    """, {
        "prob(same)": SAME,
        "prob(A == B)": SAME,
        "mean(A - B)": (1 - SAME) / 3,
        "quantile(A - B, 0.1)": 0,
        "median(A / B, given=same)": 1,
    }),
    ("""
        family = "grid"
        model.likelihood = "binomial"
        prior = "flat"
        arms.A.data = { successes = 7, trials = 10 }
        arms.B.data = { successes = 3, trials = 10 }
    """, {"prob(A > B)": BEATS}),
    ("""
        family = "beta-binomial"
        prior = "flat"
        arms.a = {}
        arms.b = {}
        arms.c = {}
        arms.d = {}
    """, {
        "prob(a > max(b, c, d))": 1 / 4,
        "prob(a > b > c)": 1 / 6,
        "prob(a > b or c > d)": 3 / 4,
        "mean(max(b - a, c - a, 0))": 1 / 4,
        "mode(a / b)": None,
        "prob(a > b or a > c)": 2 / 3,
        "mean(max(a, b, c) - a)": 1 / 4,
        "median(min(a, b, c))": 1 - 0.5 ** (1 / 3),
    }),
    ("""
        family = "beta-binomial"
        arms.A.prior.beta = { a = 1, b = 0.001 }
        arms.B.prior.beta = { a = 1, b = 0.003 }
    """, {
        "prob(A > B)": 0.75,
        "prob(A / B > 1)": 0.75,
    }),
    ("""
        family = "beta-binomial"
        arms.A.prior.beta = { a = 1e12, b = 1 }
        arms.B.prior.beta = { a = 2e12, b = 1 }
    """, {"prob(B > A)": 2 / 3}),
)  # fmt: skip
def test_arms(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-8)


def test_arms_are_joined_on_their_labels(tmp_path):
    (tmp_path / "a.csv").write_text("site,k,n\nx,1,2\ny,8,8\n")
    (tmp_path / "b.csv").write_text("site,k,n\ny,0,8\nx,2,2\n")

    def arm(name):
        return {
            "data": {
                "file": str(tmp_path / name),
                "columns": {"successes": "k", "trials": "n"},
                "by": ["site"],
            }
        }

    spec = {
        "family": "beta-binomial",
        "prior": "flat",
        "arms": {"A": arm("a.csv"), "B": arm("b.csv")},
        "summaries": {"gain": "mean(A - B)"},
    }
    assert run(spec).table.rows() == [("x", pytest.approx(-0.25)), ("y", pytest.approx(0.8))]
    (tmp_path / "b.csv").write_text("site,k,n\ny,0,8\n")
    assert 'The arm B has no rows, and so size 0, where site = "x".' in run(spec).warnings


T_TEST = """
family = "t-test"
prior.cauchy = { location = 0, scale = 0.707 }
hypotheses.none = "theta == 0"
hypotheses.some = {}
"""


def t_rows(tmp_path, text, settings):
    (tmp_path / "rows.csv").write_text(text)
    return T_TEST + f"data = {{ file = '{tmp_path / 'rows.csv'}', {settings} }}\n"


@pytest.mark.parametrize("offset", [0, 10**12])
def test_two_samples_from_rows(tmp_path, offset):
    first, second = [1, 2, 4], [3, 7, 8, 5, 9, 5]
    rows = [
        f"{offset + v},{label}" for label, values in (("b", second), ("a", first)) for v in values
    ]
    spec = t_rows(
        tmp_path,
        "\n".join(["v,g", *rows]),
        'columns = { value = "v", group = "g" }, order = ["a", "b"]',
    )
    expect(spec, "p_value(none)", stats.ttest_ind(first, second).pvalue)
    expect(spec, "mean(theta) < 0", True)


def test_too_little_for_a_t_test(tmp_path):
    expect(t_rows(tmp_path, "v\n3\n", 'columns.value = "v"'), "bf(some, none)", "too few rows")
    expect(
        t_rows(tmp_path, "a,b\n1.1,1\n2.1,2\n3.1,3\n", 'columns = { value = "a", minus = "b" }'),
        "bf(some, none)",
        "constant",
    )
    results = run(
        t_rows(tmp_path, "v\n3\n3\n5\n", 'columns.value = "v", cumulative = true')
        + 'summaries.p = "p_value(none)"'
    )
    assert results.table["p"].to_list() == [
        None,
        None,
        pytest.approx(stats.ttest_1samp([3, 3, 5], 0).pvalue),
    ]
    assert "too few rows" in results.warnings[0]


def test_power_of_a_t_test():
    def factor(t):
        return area(
            lambda d: stats.cauchy.pdf(d, 0, 0.707) * stats.nct.pdf(t, 29, d * 30**0.5), -1, 2.5
        ) / stats.t.pdf(t, 29)

    edge = optimize.brentq(lambda t: factor(t) - 10, 2.5, 3.5, xtol=1e-12)
    shifted = stats.nct(29, 0.5 * 30**0.5)
    expect(
        T_TEST,
        "chance(bf(some, none) > 10, after=30, at=0.5)",
        shifted.sf(edge) + shifted.cdf(-edge),
        1e-8,
    )
    expect(
        T_TEST, "chance(bf(some, none) > 10, after=30, given=none)", 2 * stats.t.sf(edge, 29), 1e-8
    )


@table_of(
    # After 1 of 2 and a flat prior, the next 3 are beta-binomial(2, 2): 4, 6, 6, 4 in 20.
    ("""
        family = "beta-binomial"
        prior = "flat"
        data = { successes = 1, trials = 2 }
    """, {
        "chance(mean(theta) > 0.5, after=3)": 0.5,
        "chance(mle() >= 0.8, after=3)": 0.2,
        "chance(mle() >= 0.8, after=3, at=0.9)": 0.729,
        "chance(mean(theta) == 0.5, after=0)": 1,
        "chance(chance(mle() > 0, after=1) > 0, after=1)": "nest",
    }),
    ("""
        family = "gamma-poisson"
        prior.gamma = { shape = 2, rate = 1 }
        model.per = 10
    """, {"chance(mean(theta) > 2, after=30)": stats.nbinom.sf(6, 2, 0.25)}),
    ("""
        family = "gamma-poisson"
        prior.gamma = { shape = 2, rate = 1 }
    """, {"chance(mean(theta) > 3, after=100, at=1)": stats.poisson.sf(301, 100)}),
    ("""
        family = "gamma-poisson"
        prior.gamma = { shape = 0.001, rate = 0.001 }
    """, {"chance(mle() > 1.165, after=100)": stats.nbinom.sf(116, 0.001, 0.001 / 100.001)}),
    ("""
        family = "beta-binomial"
        prior = "flat"
    """, {"chance(mle() >= 0.7, after=1e8)": (3e7 + 1) / (1e8 + 1)}),
    ("""
        family = "normal-normal"
        model.known_sd = 2
        prior.normal = { mean = 0, sd = 1 }
        data = { mean = 1, n = 4 }
    """, {
        "chance(mean(theta) > 1, after=8)": stats.norm.sf(1.5, 0.5, 1),
        "chance(abs(mean(theta) - 1) < 1e-4, after=8, at=1)": np.ptp(
            stats.norm.cdf([1.4998, 1.5002], 1, 0.5**0.5)
        ),
    }),
)  # fmt: skip
def test_chance(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-8)


def test_the_density_of_arms_that_are_infinite_at_zero():
    first, second = stats.beta(0.5, 20.5), stats.beta(3.5, 27.5)

    def density(d):
        """Over s = sqrt(A), which takes the pole out."""
        return area(lambda s: 2 * s * first.pdf(s * s) * second.pdf(s * s - d), 0, np.sqrt(1 + d))

    spec = """
        family = "beta-binomial"
        prior = "jeffreys"
        arms.A.data = { successes = 0, trials = 20 }
        arms.B.data = { successes = 3, trials = 30 }
    """
    expect(spec, "density(A - B, -0.3)", density(-0.3), 1e-8)
    expect(spec, "density(B - A, 0.3)", density(-0.3), 1e-8)
    peak = optimize.brentq(lambda d: density(d + 1e-5) - density(d - 1e-5), -0.1, -0.05)
    expect(spec, "mode(A - B)", peak, 1e-7)


SPIKED = """
family = "beta-binomial"
prior.mixture = [
    { weight = 0.5, point = { value = 0.5 } },
    { weight = 0.5, flat = {} },
]
arms.A = {}
arms.B = {}
"""


@table_of(
    # The arms tie with probability 1/4, which leaves 3/8 for each order.
    (SPIKED + 'hypotheses = { over = "A > B", under = "A < B" }', {
        "prob(over)": 0.5,
        "prob(A > B)": 0.375,
    }),
    (SPIKED + 'hypotheses = { over = "A > B", rest = "A <= B" }', {"prob(over)": 0.375}),
)  # fmt: skip
def test_orders_split_the_prior_only_if_they_leave_out_no_tie(spec, formula, wanted):
    expect(spec, formula, wanted, 1e-8)
