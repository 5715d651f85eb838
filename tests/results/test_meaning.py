"""What columns and checks say of themselves, however the spec spells them."""

import pytest

from asking import run
from reports.reading import report_of

SPEC = """
family = "beta-binomial"
data = { successes = 7, trials = 10 }
values = { a = 1, limit = 3, moving = "2 * a" }
hypotheses = { fair = "theta == 0.5", biased.prior.beta = { a = "a", b = "a" } }
sweep.a = { from = 1, to = 9, points = 3 }

[summaries]
e = "bf(B=fair, A=biased)"
ci = "interval(theta, 0.9, given=biased)"
modest = "e < 4"
"""


@pytest.mark.parametrize(
    ("that", "reads", "thresholds"),
    [
        ("e < 3", ["e"], [("e", 3)]),
        ("3 > e", ["e"], [("e", 3)]),
        ("e < limit", ["e"], [("e", 3)]),
        ("e > 1 / 4 and e < 4", ["e"], [("e", 0.25), ("e", 4)]),
        ("bf(B=fair, A=biased) < 3", ["e"], [("e", 3)]),
        ("modest or ci_low > -1", ["e", "ci_low"], [("e", 4), ("ci_low", -1)]),
        ("e < moving", ["e"], []),
        ("e < ci_high", ["e", "ci_high"], []),
        ("2 * e < 3", ["e"], []),
        ("a < 5", [], []),
    ],
)
def test_a_check_carries_its_columns_and_thresholds(that, reads, thresholds):
    check = run(f'{SPEC}[checks]\nc = "{that}"').checks["c"]
    assert check.reads == reads
    assert [(each.column, each.value) for each in check.thresholds] == thresholds


def test_a_mirrored_check_gets_the_same_figure(tmp_path):
    plain, mirrored = (
        report_of(f'{SPEC}[checks]\nc = "{that}"', tmp_path, ["md"]).read("figures/sweep-1.svg")
        for that in ("e < 3", "3 > e")
    )
    assert "Limit 3" in plain
    assert mirrored == plain


def test_a_heading_says_what_it_is_of():
    evidence, low, *_ = run(SPEC).headings
    assert (evidence.hypotheses, evidence.subject) == (("biased", "fair"), None)
    assert (low.owner, low.subject) == ("ci", "theta given biased")


def test_a_heading_says_which_variables_set_a_planned_size():
    spec = """
    family = "beta-binomial"
    prior.beta = { a = "a", b = 1 }
    values.total = "2 * pairs"
    sweep = { a = [1, 2], pairs = [1, 2] }

    [summaries]
    named = "chance(mean(theta) > 0.5, after=max(1, total))"
    in_order = "1 - chance(mean(theta) > 0.5, pairs)"
    fixed = "chance(mean(theta) > 0.5, after=3)"
    mean = "mean(theta)"
    """
    sizes = [heading.planned_size for heading in run(spec).headings]
    assert sizes == [("pairs",), ("pairs",), (), None]
