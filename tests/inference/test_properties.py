"""Seeded checks of what must hold for any model."""

import tomllib

import numpy as np
import pytest

from asking import ask, assert_close, run


def mixture(random):
    shapes = (10 ** random.uniform(-0.5, 2, (3, 2))).tolist()
    weights = random.dirichlet([1, 1, 1]).tolist()
    parts = [
        {"weight": w, "beta": {"a": a, "b": b}} for w, (a, b) in zip(weights, shapes, strict=True)
    ]
    data = {"successes": int(random.integers(6)), "trials": 5}
    return {"family": "beta-binomial", "prior": {"mixture": parts}, "data": data}


@pytest.fixture(params=range(4))
def spec(request):
    return mixture(np.random.default_rng(request.param))


def test_two_updates_equal_one(spec):
    """The evidence of all the data is that of some, times the prediction of one more success."""
    k = spec["data"]["successes"]
    more = {**spec, "data": {"successes": k + 1, "trials": 6}}
    stepwise = ask(spec, f"exp(log_marginal()) * prob(future(1) == 1) * 6 / {k + 1}")
    assert ask(more, "exp(log_marginal())") == pytest.approx(stepwise, rel=1e-12)
    assert ask(more, "mean(theta)") == pytest.approx(
        ask(spec, "mean(theta**2) / mean(theta)"), rel=1e-10
    )


def test_bayes_factors_are_reciprocal(spec):
    spec["hypotheses"] = {"low": "theta < 0.3", "point": "theta == 0.6"}
    assert ask(spec, "bf(low, point) * bf(point, low)") == pytest.approx(1, rel=1e-13)


def test_the_predictive_sums_to_one(spec):
    swept = {**spec, "sweep": {"k": list(range(31))}, "summaries": {"p": "prob(future(30) == k)"}}
    assert run(swept).table["p"].sum() == pytest.approx(1, rel=1e-12)


def test_an_hpd_set_has_its_mass_and_is_shortest(spec):
    low, high, gaps = ask(spec, "hpd(theta, 0.9)")
    event = " and ".join(
        [f"{low} <= theta <= {high}", *(f"not {a} < theta < {b}" for a, b in gaps)]
    )
    assert ask(spec, f"prob({event})") == pytest.approx(0.9, rel=1e-9)
    assert (
        high - low - sum(b - a for a, b in gaps)
        <= np.ptp(ask(spec, "interval(theta, 0.9)")) + 1e-12
    )


REGIONS = """
data = { successes = "k", trials = "2 * k" }
hypotheses.up = "theta > c"
hypotheses.at = "theta == c"
"""


@pytest.mark.parametrize("model", [
    """
        family = "beta-binomial"
        prior.mixture = [
            { weight = "k / 8", point.value = "c" },
            { weight = "1 - k / 8", beta = { a = "a", b = 2 } },
        ]
    """,
    """
        family = "grid"
        model.likelihood = "binomial"
        prior.normal = { mean = "c", sd = "a" }
    """,
    """
        family = "grid"
        model.likelihood = "binomial"
        prior.table = { values = [0.1, "c", 0.95], weights = ["a", 1, 2] }
    """,
], ids=["mixture", "normal", "table"])  # fmt: skip
def test_a_cell_does_not_depend_on_its_neighbours(model):
    formulas = [
        "hpd(theta, c)",
        "sd(logit(theta), given=up)",
        "median(future(k + 3))",
        "bf(up, at)",
        "conflict()",
        "chance(bf(up, at) > a, after=k + 2)",
    ]
    spec = tomllib.loads(REGIONS + model) | {
        "summaries": {f"s{i}": f for i, f in enumerate(formulas)}
    }
    sweep = {"a": [0.5, 3], "k": [0, 4], "c": [0.3, 0.6]}
    for row in run({**spec, "sweep": sweep}).table.to_dicts()[::3]:
        alone = run({**spec, "values": {name: row[name] for name in sweep}}).table.row(
            0, named=True
        )
        assert_close([row[name] for name in alone], list(alone.values()), 1e-9)
