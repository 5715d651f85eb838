"""Decisions are kept and used again. No cell may be served those of another."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats

from asking import run


@cache
def power(a, b, threshold, first, theta, successes=0, trials=0):
    """Of looks at `first` and at 16, under Beta(a, b)."""

    def wins(x, n):
        return stats.beta.sf(0.3, a + x, b + n - x) > threshold

    early = np.arange(first - trials + 1) if trials <= first else np.zeros(1)
    size = max(first, trials)
    late = np.arange(16 - size + 1)
    stops = wins(successes + early, size) & (trials <= first)
    then = wins(successes + early[:, None] + late, 16) @ stats.binom.pmf(late, 16 - size, theta)
    return stats.binom.pmf(early, size - trials, theta) @ np.where(stops, 1, then)


DESIGN = """
family = "beta-binomial"
values = { a = 1, threshold = 0.9, first = 8, truth = 0.5 }
looks = [{ size = ["first", 16], success = "prob(theta > 0.3) > threshold" }]
summaries.power = "chance(success, at=truth)"
"""


def test_everything_swept_at_once():
    spec = """
    priors = { open.beta = { a = "a", b = 1 }, doubtful.beta = { a = "a", b = 5 } }
    data = { successes = "seen", trials = "so_far" }
    values.seen = 1
    values.so_far = 4
    summaries.planned = "prior(power)"
    summaries.primary = "baseline(power)"

    [sweep]
    a = [1, 3]
    threshold = [0.8, 0.9]
    first = [4, 8]
    truth = [0.3, 0.5]
    seen = [1, 3]
    so_far = [4, 6]
    """
    design = DESIGN.replace("values = { a = 1, threshold = 0.9, first = 8, truth = 0.5 }", "")
    values = "values.a = 1\nvalues.threshold = 0.9\nvalues.first = 8\nvalues.truth = 0.5\n"
    for row in run(design + values + spec).table.to_dicts():
        b = {"open": 1, "doubtful": 5}[row["prior"]]
        plan = row["a"], b, row["threshold"], row["first"], row["truth"]
        assert row["power"] == pytest.approx(power(*plan, row["seen"], row["so_far"]))
        assert row["planned"] == pytest.approx(power(*plan))
        assert row["primary"] == pytest.approx(power(1, 1, 0.9, 8, 0.5, 1, 4))


def test_groups(tmp_path):
    (rows := tmp_path / "sites.csv").write_text("site,x,n\nA,1,4\nB,3,4\nC,5,8\nD,3,10\n")
    spec = f"""
    prior = "flat"
    data = {{ file = '{rows}', by = "site", columns = {{ successes = "x", trials = "n" }} }}
    """
    wanted = [power(1, 1, 0.9, 8, 0.5, *data) for data in [(1, 4), (3, 4), (5, 8), (3, 10)]]
    assert run(DESIGN + spec).table["power"].to_list() == pytest.approx(wanted)


def test_cumulative_data(tmp_path):
    outcomes = [1, 0, 0, 1, 0, 1, 0, 0, 1, 1]
    (rows := tmp_path / "patients.csv").write_text("\n".join(map(str, ["y", *outcomes])))
    spec = f"""
    prior = "flat"
    data = {{ file = '{rows}', columns.outcome = "y", cumulative = true }}
    """
    for row in run(DESIGN + spec).table.to_dicts():
        seen = outcomes[: row["step"]]
        assert row["power"] == pytest.approx(power(1, 1, 0.9, 8, 0.5, sum(seen), len(seen)))


def test_a_finished_arm_and_the_plan_before_any_data():
    spec = """
    family = "beta-binomial"
    prior = "flat"
    arms.a.data = { successes = 0, trials = 0 }
    arms.b.data = { successes = 3, trials = 4 }
    looks = [{ size = 4, success = "observed(a) > observed(b)" }]
    summaries = { now = "chance(success, at=0.5)", planned = "prior(now)" }
    """
    (row,) = run(spec).table.to_dicts()
    assert row["now"] == pytest.approx(1 / 16)
    assert row["planned"] == pytest.approx((1 - 70 / 256) / 2)


DRIFT = """
family = "beta-binomial"
arms = { a.prior = "flat", b.prior.beta = { a = 5, b = 15 } }
sweep.usual = { from = 0.05, to = 0.95, points = 4 }
looks = [{ size = { a = 12, b = 30 }, success = "mean(a) - mean(b) > 0.45" }]
summaries.error = "chance(success, at=usual)"
"""


def test_the_worst_type_1_error_over_a_drifting_rate():
    a, b = np.arange(13), np.arange(31)
    wins = (a[:, None] + 1) / 14 - (b + 5) / 50 > 0.45

    def error(usual):
        return stats.binom.pmf(a, 12, usual) @ wins @ stats.binom.pmf(b, 30, usual)

    worst = optimize.minimize_scalar(lambda x: -error(x), bounds=(0.05, 0.95), method="bounded")
    (found,) = run(DRIFT).extremes["error"]
    assert found.max == pytest.approx(-worst.fun, rel=1e-7)
