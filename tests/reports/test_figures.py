"""What every figure owes its reader: legible text, named limits, shared axes and its numbers."""

import csv
import re

import pytest

from reports.reading import report_of

PHONE = 390 - 2 * 16  # pixels, less the page's margins


def test_every_figure_has_its_numbers_and_text_that_a_phone_can_show(gallery):
    for stem, report in gallery.items():
        for name in report.figures:
            assert len(report.read(f"figures/{name}.csv").splitlines()) > 1, (stem, name)
            svg = report.read(f"figures/{name}.svg")
            width = float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
            least = min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg)))
            assert least * PHONE / width >= 11, (stem, name)


def test_limits_are_named_and_summaries_of_one_thing_share_an_axis(tmp_path):
    """The mean of beta(a, 1) is a / (a + 1)."""
    spec = """
    family = "beta-binomial"
    prior.beta = { a = "a", b = 1 }
    sweep.a = [1, 2, 3, 4]
    summaries = { m = "mean(theta)", q = "quantile(theta, 0.05)" }
    checks = { high = "m > 0.4", low = { that = "m < 0.7", label = "Not too high" } }
    """
    report = report_of(spec, tmp_path)
    mean, quantile = report.figures["sweep-1"], report.figures["sweep-2"]
    assert {"Limit 0.4: high", "Limit 0.7: Not too high"} <= set(mean)
    assert {"0.2", "0.8"} <= set(mean) & set(quantile)
    rows = csv.DictReader(report.read("figures/sweep-1.csv").splitlines())
    assert {int(row["a"]): float(row["m"]) for row in rows} == pytest.approx(
        {a: a / (a + 1) for a in (1, 2, 3, 4)}
    )


def test_a_forest_marks_the_failures_and_draws_the_limit(tmp_path):
    """Estimates of 0, 0 and 3 with errors of 0.1 hardly move."""
    (tmp_path / "studies.csv").write_text("study,y,se\nA,0,0.1\nB,0,0.1\nC,3,0.1\n")
    spec = """
    family = "normal-normal"
    parameter = "effect"
    data = { file = "studies.csv", columns = { estimate = "y", se = "se" }, by = ["study"] }
    prior.normal = { mean = "mu", sd = 2 }
    hyperpriors.mu.normal = { mean = 0, sd = 5 }
    summaries.m = "mean(effect)"
    checks.small = "m < 1"
    """
    report = report_of(spec, tmp_path)
    assert {"A check fails", "Limit 1: small"} <= set(report.figures["forest-1"])
    assert "The totals, at study = C." in report.text
