"""The gallery, and the examples in the README and the manual."""

import re
import tomllib

import pytest

import priorsweep
from asking import ROOT

PAGES = ["README.md", "docs/spec.md", "docs/comparisons.md", "docs/results.md"]


def blocks(language):
    found = [
        (page, text)
        for page in PAGES
        if (ROOT / page).exists()
        for text in re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    ]
    return pytest.mark.parametrize(
        "text", [text for _, text in found], ids=[page for page, _ in found]
    )


@pytest.mark.parametrize("path", sorted((ROOT / "specs").glob("*.*ml")), ids=lambda path: path.name)
def test_an_example_holds(path):
    results = priorsweep.run(path)
    assert results.holds and results.description and not results.warnings


def test_published_figures():
    """Carlin and Louis (2008) give these Bayes factors for 13 of 16."""
    table = priorsweep.run(ROOT / "specs/product_preference.toml").table
    assert table["evidence"].to_list() == pytest.approx([34.432, 30.812, 24.604], abs=1e-3)


@blocks("toml")
def test_a_spec_in_the_manual_runs(text):
    results = priorsweep.run(tomllib.loads(text))
    assert results.holds and not results.warnings
    for name, shown in re.findall(r"^(\w+) = .*  # ([-\d.]+)$", text, re.MULTILINE):
        row = (results.baseline if results.baseline.height else results.table).row(0, named=True)
        assert row[name] == pytest.approx(float(shown), rel=1e-3)


@blocks("python")
def test_a_program_in_the_manual_runs(text, tmp_path, monkeypatch):
    (tmp_path / "specs").symlink_to(ROOT / "specs")
    monkeypatch.chdir(tmp_path)
    exec(text, {})
    assert list(tmp_path.glob("results/*/report.html"))
