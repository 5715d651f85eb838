"""What CI is told of a run: JUnit, annotations, the step summary and diff."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from tools.commands import priorsweep

SPEC = """family = "beta-binomial"
prior = "flat"
data = { file = "../data/rows.csv", columns.outcome = "y" }
checks.high = "mean(theta) > 0.9"
"""
RUN = ("run", "specs", "--report", "junit", "--out")


@pytest.fixture(autouse=True)
def in_a_subfolder_of_a_repository(in_an_empty_folder, monkeypatch):
    for folder in (".git", "study/specs", "study/data"):
        Path(folder).mkdir(parents=True)
    monkeypatch.chdir("study")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    Path("specs/coin.toml").write_text(SPEC)
    Path("data/rows.csv").write_text("y\n1\n0\n")


def test_paths_are_those_of_the_repository():
    assert "::error file=study/specs/coin.toml,line=4::" in priorsweep(*RUN, "new", exits=1)
    case = ElementTree.parse("new/coin/junit.xml").find(".//testcase")
    assert case.get("file") == "study/specs/coin.toml"


def test_a_refused_spec_is_reported_until_it_is_mended():
    priorsweep(*RUN, "old", exits=1)
    Path("data/rows.csv").write_text("y\n1\nperhaps\n")
    assert "::error file=study/data/rows.csv,line=3::" in priorsweep(*RUN, "new", exits=2)
    case = ElementTree.parse("new/junit.xml").find(".//testcase")
    assert (case.get("classname"), case.get("file")) == ("coin", "study/data/rows.csv")
    assert "perhaps" in case.find("error").get("message")
    assert "perhaps" in Path("summary.md").read_text()
    said = priorsweep("diff", "old", "new", exits=1)
    assert "The spec was refused" in said and "gone" not in said

    Path("data/rows.csv").write_text("y\n1\n0\n")
    priorsweep(*RUN, "new", exits=1)
    assert [path.name for path in Path("new").iterdir()] == ["coin"]
    priorsweep("diff", "old", "new")


def test_a_folder_that_awaits_its_first_results_can_be_compared():
    Path("results").mkdir()
    Path("results/.gitkeep").touch()
    priorsweep(*RUN, "new", exits=1)
    assert "These results are new." in priorsweep("diff", "results", "new", exits=1)
