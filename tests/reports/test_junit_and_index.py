from xml.etree import ElementTree

import priorsweep
from priorsweep.plugin.loading import load_registry
from reports.reading import Page, report_of

SPEC = """family = "beta-binomial"
prior = "flat"
data = { successes = 2, trials = 2 }
summaries.mean = "mean(theta)"
[checks]
holds = "mean > 0.7"
fails = "mean > 0.8"
warns = { that = "mean > 0.9", severity = "warn" }
"""


def test_junit_has_a_case_for_each_check_and_a_warning_is_no_failure(tmp_path):
    """The mean is 3/4."""
    (suite,) = ElementTree.fromstring(report_of(SPEC, tmp_path, ["junit"]).read("junit.xml"))
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert [(case.get("name"), case.get("line"), case[0].tag) for case in suite] == [
        ("holds", "6", "system-out"),
        ("fails", "7", "failure"),
        ("warns", "8", "skipped"),
    ]


def test_an_index_links_only_to_reports_that_were_written(tmp_path):
    outcomes = {"broken": "It has a mistake."}
    for name, formats in (("a (b) #1", ["html", "md"]), ("quiet", [])):
        (path := tmp_path / f"{name}.toml").write_text(f'report.formats = ["none"]\n{SPEC}')
        outcomes[name] = results = priorsweep.run(path)
        results.write(tmp_path / name, formats)
    html, markdown = (
        load_registry().reports.get(suffix).index(outcomes)[f"index.{suffix}"]
        for suffix in ("html", "md")
    )
    assert [a["href"] for a in Page(html).each("a")] == ["a%20%28b%29%20%231/report.html"]
    assert markdown.count("](") == 1
    for text in (html, markdown):
        assert "<!-- priorsweep index -->" in text
        assert "1 of 3 checks failed" in text
        assert "It has a mistake." in text
