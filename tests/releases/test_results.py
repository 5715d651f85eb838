"""Result folders that release 0.1.0 wrote still open, and its specs still give the same answers."""

import hashlib
import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from priorsweep import run
from tools.commands import priorsweep

RELEASE = Path(__file__).parent / "0.1.0"
RESULTS = RELEASE / "results"
SPECS = {path.stem: path for path in sorted((RELEASE / "specs").glob("*.*ml"))}

each_run = pytest.mark.parametrize("name", SPECS)


def index_of(folder):
    return json.loads((folder / "results.json").read_bytes())


@each_run
def test_the_checkout_has_the_files_that_the_release_read_and_wrote(name):
    index = index_of(RESULTS / name)
    spec, sources = index["provenance"]["spec"], index["provenance"]["sources"]
    hashes = {spec["name"]: spec["sha256"]} | {each["source"]: each["sha256"] for each in sources}
    for file, sha256 in hashes.items():
        assert hashlib.sha256((RELEASE / "specs" / file).read_bytes()).hexdigest() == sha256
    assert all((RESULTS / name / file).is_file() for file in index["files"])


@each_run
def test_diff_opens_a_stored_folder(name):
    priorsweep("diff", RESULTS / name, RESULTS / name, "--tolerance", 0)


@each_run
def test_a_new_run_agrees_with_the_stored_one(name, tmp_path):
    exits = 1 if name == "coin" else 0  # its check is meant to fail
    priorsweep("run", SPECS[name], "--out", tmp_path, "--report", "none", exits=exits)
    priorsweep("diff", RESULTS / name, tmp_path / name)
    priorsweep("diff", tmp_path / name, RESULTS / name)

    # What a user's own script may rely on, and diff would forgive.
    old, new = RESULTS / name, tmp_path / name
    for read, file in ((pl.read_parquet, "table.parquet"), (pl.read_csv, "table.csv")):
        assert read((new / file).read_bytes()).schema == read((old / file).read_bytes()).schema
    assert index_of(new).keys() >= index_of(old).keys()
    for key in ("format", "title", "rows", "keys"):
        assert index_of(new)[key] == index_of(old)[key]


def test_diff_sees_a_change_from_a_stored_folder(tmp_path):
    changed = tmp_path / "coin.toml"
    changed.write_text(SPECS["coin"].read_text().replace("successes = 140", "successes = 141"))
    run(changed).write(tmp_path / "coin", formats=[])
    output = priorsweep("diff", RESULTS / "coin", tmp_path / "coin", exits=1)
    assert "evidence" in output and "0.4767" in output and "11.31" in output


def test_a_new_run_replaces_a_stored_folder_and_its_report(tmp_path):
    folder = shutil.copytree(RESULTS / "screening", tmp_path / "screening")
    priorsweep("run", SPECS["screening"], "--out", tmp_path, "--report", "none")
    assert not (folder / "report.md").exists() and not (folder / "figures").exists()
