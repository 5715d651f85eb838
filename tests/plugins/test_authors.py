"""What the core derives for families that are unlike the built-in ones."""

import math
import tomllib

import mpmath as mp
import polars as pl
import pytest

from asking import assert_close, run
from plugins import authors
from plugins.authors import PLUGINS, X
from priorsweep import SpecError
from priorsweep.plugin import Dispersion, Kind, Max, Mean, Rows, Sum
from priorsweep.testing import check_family

# The posterior is Pareto(7, 60). One more value has the density 7/8 / 60 up to 60.
UNIFORM = """
family = "pareto-uniform"
data = { n = 5, largest = 60 }
prior.pareto = { shape = 2, least = 10 }
"""
BY_QUADRATURE = UNIFORM.replace('"pareto-uniform"', '"grid"\nmodel.likelihood = "pareto-uniform"')
UNIFORM_ANSWERS = {
    "mean(theta)": 70,
    "mode(theta)": 60,
    "quantile(theta, 0.001)": 60 * 0.999 ** (-1 / 7),
    "log_marginal()": math.log(5 * 200 / 7 / 60**3),
    "density(future(1), 90)": 7 / 8 * 60**7 / 90**8,
    "density(future(1), 30)": 7 / 8 / 60,
    "prob(future(1) > 90)": (60 / 90) ** 7 / 8,
    "prob(future(1) > 6000)": 1e-14 / 8,
    "quantile(future(1), 0.99)": 60 * 0.08 ** (-1 / 7),
    "mean(future(1))": 35,
    "mode(future(3))": 60,
    "mean(future(1) ** 2)": 7 * 60**2 / 5 / 3,
    "conflict()": 5 / 7 * (10 / 60) ** 2 + 2 / 7 * (1 / 6) ** (15 / 4),
    # After 3 more the mean is 10/9 of the largest of all, which must pass 72.
    "chance(mean(theta) > 80, after=3)": 0.3 * (60 / 72) ** 7,
}
HYPOTHESES = UNIFORM + 'hypotheses = { low = "theta < 50", mid = "theta < 80", any = "theta > 0" }'
DELAY = """
family = "delay"
data.xs = [2.5, 1.5, 4]
prior.normal = { mean = 0.5, sd = 2 }
"""
ROUNDED = """
family = "rounded"
data.xs = [700.1, 701.099]
prior.normal = { mean = 500, sd = 300 }
"""
HERD = """
family = "herd"
data = { visits = 1, seen_in_all = 7 }
prior.poisson.mean = 20
"""
SPREAD = """
family = "spread"
data.xs = [-1.5, 0.5, -2, -3]
prior.independent.precision.gamma = { shape = 2, rate = 3 }
prior.independent.centre = "flat"
"""
NORMAL = """
family = "grid"
model = { likelihood = "normal", known_sd = 1 }
data = { mean = 2, n = 1 }
"""


def integral(f, *points):
    return mp.quad(f, points)


def delay_mean(g, high=1.5):
    def weight(t):
        return mp.npdf(t, 0.5, 2) * mp.exp(3 * t)

    return integral(lambda t: g(t) * weight(t), -mp.inf, -2, high) / integral(
        weight, -mp.inf, -2, 1.5
    )


def normal_mean(density, *points):
    def weight(t):
        return density(t) * mp.npdf(2, t)

    return integral(lambda t: t * weight(t), *points) / integral(weight, *points)


def apart(t):
    return 0.35 if t < 1 else 30 * (t > 3)


CASES = [
    *((UNIFORM, *pair) for pair in UNIFORM_ANSWERS.items()),
    *((BY_QUADRATURE, *pair) for pair in list(UNIFORM_ANSWERS.items())[:8]),
    (HYPOTHESES, "bf(low, any)", 0),
    (HYPOTHESES, "bf(mid, any)", (1 - 0.75**7) / (1 - 1 / 64)),
    (HYPOTHESES, "prob(future(1) > 80, given=mid)", 0),
    (
        HYPOTHESES,
        "density(future(1), 70, given=mid)",
        7 / 8 * 60**7 * (70**-8 - 80**-8) / (1 - 0.75**7),
    ),
    (DELAY, "mean(theta)", delay_mean(lambda t: t)),
    (DELAY, "mle()", 1.5),
    (DELAY, "density(future(1), -1)", delay_mean(lambda t: mp.exp(t + 1), -1)),
    (DELAY, "prob(future(1) < -1)", delay_mean(lambda t: 1 - mp.exp(t + 1), -1)),
    (ROUNDED, "log_marginal()", mp.log(mp.ncdf(700.6, 500, 300) - mp.ncdf(700.599, 500, 300))),
    (ROUNDED, "median(theta)", 700.5995),
    # The animals that were not seen are Poisson(14).
    (HERD, "mean(theta)", 21),
    (HERD, "log_marginal()", math.log(6**7 / 5040) - 6),
    (HERD, "mean(future(1))", 6.3),
    (HERD, "prob(future(1) == 0)", 0.7**7 * math.exp(-4.2)),
    (HERD, "prior(prob(future(1) > 30))", mp.gammainc(31, 0, 6, regularized=True)),
    (HERD, "prior(median(future(1)))", 6),
    (
        HERD.replace("poisson.mean = 20", "new_binomial = { n = 40, p = 0.5 }"),
        "mean(theta)",
        7 + 33 * 7 / 17,
    ),
    (SPREAD, "mean(centre)", -1.5),
    (SPREAD, "mean(precision)", 3.5 / (3 + 6.5 / 2)),
    (NORMAL + "prior.new_normal = { mean = 0, sd = 1 }", "mean(theta)", 1),
    (NORMAL + "prior.new_normal = { mean = 0, sd = 1 }", "prior(prob(theta > 30))", mp.ncdf(-30)),
    (
        NORMAL + "prior.new_gamma = { shape = 3, rate = 2 }",
        "mean(theta)",
        normal_mean(lambda t: t**2 * mp.exp(-2 * t), 0, 2, mp.inf),
    ),
    (NORMAL + "prior.new_gamma = { shape = 3, rate = 2 }", "prior(var(theta))", 0.75),
    (NORMAL + "prior.new_half.sd = 1", "mean(theta)", normal_mean(mp.npdf, 0, 2, mp.inf)),
    (NORMAL + "prior.new_half.sd = 1", "prior(mean(theta))", math.sqrt(2 / math.pi)),
    (NORMAL + "prior.new_half.sd = 1", "prior(prob(theta > 9))", 2 * mp.ncdf(-9)),
    (NORMAL + "prior.new_lognormal.sd = 2", "prior(mean(theta))", math.exp(2)),
    (NORMAL + "prior.new_mixture.gap = 3", "mean(theta)", normal_mean(apart, -1, 1, 3, 3.01)),
]


def answers(spec, formula, **changes):
    spec = tomllib.loads(spec) | {"summaries": {"x": formula}} | changes
    return run(spec, plugins=PLUGINS).table["x"].to_list()


@pytest.mark.parametrize(("spec", "formula", "wanted"), CASES, ids=[case[1] for case in CASES])
def test_the_number_is_right(spec, formula, wanted):
    assert_close(answers(spec, formula)[0], wanted, 1e-8)


@pytest.mark.parametrize("spec", [UNIFORM, BY_QUADRATURE], ids=["conjugate", "grid"])
def test_the_jump_moves_along_a_sweep(spec):
    changes = {"data": {"n": 5, "largest": "m"}, "values": {"m": 60}, "sweep": {"m": [5, 60, 100]}}
    found = answers(spec, "prob(future(1) > 90)", **changes)
    assert_close(found, [9.0**-7 / 8, 1.5**-7 / 8, 1 - 0.9 * 7 / 8], 1e-8)


def test_a_discrete_parameter_is_never_taken_as_continuous():
    with pytest.raises(SpecError, match="give it a table"):
        answers(HERD, "mean(theta)", prior={"gamma": {"shape": 4, "rate": 0.2}})
    with pytest.raises(SpecError, match="no formula for its mle"):
        answers(HERD, "mle()")


def test_data_outside_every_support_are_refused():
    with pytest.raises(SpecError, match="impossible under the prior"):
        answers(BY_QUADRATURE, "mean(theta)", prior={"uniform": {"low": 1, "high": 50}})


@pytest.mark.parametrize(
    ("options", "middles"),
    [
        ({}, [-7.4]),
        ({"by": "site"}, [-7.25, -7.6]),
        ({"by": "site", "cumulative": True}, [-7.2, -7.35, -7.25, -7.8, -7.6]),
    ],
)
def test_max_and_min_keep_to_their_group_and_step(options, middles, tmp_path):
    (path := tmp_path / "x.csv").write_text("site,x\na,-7.2\nb,-7.8\na,-7.5\nb,-7.4\na,-7\n")
    data = {"file": str(path), "columns": {"x": "x"}, **options}
    assert_close(answers(ROUNDED, "mean(theta)", data=data, prior="flat"), middles, 1e-8)


def test_pooling_takes_extremes_and_ignores_no_data():
    first, second = authors.Rounded(2, 7.1, 7.4), authors.Rounded(1, 7.9, 7.9)
    assert first.pooled(second).statistics() == {"n": 3, "low": 7.1, "high": 7.9}
    assert first.unseen().pooled(first).statistics() == first.statistics()


@pytest.mark.parametrize("term", [(X - X.mean()) ** 2, X.max(), X.diff(), pl.len(), X.drop_nulls()])
def test_a_statistic_that_reads_other_rows_is_refused(term):
    for statistic in (Sum(term), Max(term), Mean(X, weight=term)):
        with pytest.raises(ValueError, match="the statistic s is not row by row"):
            Rows({"x": Kind.NUMBER}, {"s": statistic})
    with pytest.raises(ValueError, match="the dispersion is not row by row"):
        Rows({"x": Kind.NUMBER}, {"s": Sum(X)}, dispersion=Dispersion(term, X))


@pytest.mark.parametrize("family", authors.priorsweep_families())
def test_the_kit_passes_a_right_family(family):
    outcomes = {outcome.check: outcome for outcome in check_family(family, PLUGINS)}
    assert [outcome for outcome in outcomes.values() if outcome.status == "failed"] == []
    assert outcomes["marginal_likelihood_equals_quadrature"].status == "passed"
    if hasattr(family, "outcome"):
        assert outcomes["predictions_of_a_run_equal_quadrature"].status == "passed"
