"""What every spec in specs/ must have."""

import tomllib

import pytest
from ruamel.yaml import YAML

from asking import ROOT
from examples.gallery import (
    GALLERY,
)


def test_every_example_has_a_test_of_its_values():
    tests = "".join(path.read_text() for path in (ROOT / "tests/examples").glob("test_*.py"))
    assert [name for name in GALLERY if f"def test_{name}(example)" not in tests] == []


@pytest.mark.parametrize("name", sorted(GALLERY))
def test_an_example_labels_its_summaries_and_checks(name):
    path = GALLERY[name]
    spec = (tomllib.loads if path.suffix == ".toml" else YAML(typ="safe").load)(path.read_text())
    entries = [*spec["summaries"].values(), *spec.get("checks", {}).values()]
    assert [entry for entry in entries if isinstance(entry, str) or "label" not in entry] == []
