import csv
import json
import math
import os

import polars as pl
import pytest

from asking import COIN, run
from priorsweep import SpecError
from priorsweep.results import folder, words
from priorsweep.sweep import runner

SMALL = COIN + "values.a = 1"


def test_strict_json_exact_csv_and_text_that_stays_text(tmp_path):
    labels = ["=1+1", "-3", "@x", "+a", "007"]
    (tmp_path / "d.csv").write_text(
        "g,k,n\n" + "".join(f"{label},7000,10000\n" for label in labels)
    )
    results = run(f"""
        family = "beta-binomial"
        data = {{ file = '{tmp_path / "d.csv"}', columns = {{ successes = "k", trials = "n" }}, by = ["g"] }}
        hypotheses = {{ fair = "theta == 0.5", any.prior = "jeffreys" }}
        summaries = {{ huge = "bf(any, fair)", third = "1 / 3", none = "0 / 0", set = "prior(hpd(theta, 0.5, given=any))" }}
    """)
    results.write(out := tmp_path / "out", [])
    rows = list(csv.DictReader((out / "table.csv").read_text().splitlines()))
    assert [row["g"] for row in rows] == ["'=1+1", "-3", "'@x", "'+a", "007"]
    assert pl.read_parquet(out / "table.parquet")["g"].to_list() == labels
    assert (rows[0]["huge"], float(rows[0]["third"]), rows[0]["none"]) == ("inf", 1 / 3, "")
    assert json.loads(rows[0]["set_gaps"]) == [pytest.approx([0.5 - 0.125**0.5, 0.5 + 0.125**0.5])]
    text = (out / "results.json").read_text()
    first = json.loads(text, parse_constant=pytest.fail)["baseline"][0]
    assert (first["huge"], first["none"]) == ("inf", None)
    assert str(tmp_path) not in text


def test_long_lists_are_cut_and_kept_whole_beside(tmp_path):
    spec = """
    family = "beta-binomial"
    prior = "flat"
    sweep.c = { from = 1, to = 1200, step = 1 }
    sweep.x = { from = 0, to = 2000, points = 2 }
    summaries.y = "x - c"
    checks.under = "y < 0"
    """
    run(spec).write(tmp_path, [])
    written = json.loads((tmp_path / "results.json").read_text())
    assert len(written["checks"]["under"]["tipping_points"]) == 1000
    points = pl.read_parquet(tmp_path / written["cut"]["tipping_points"]["table"])
    assert points["value"].to_list() == pytest.approx(list(range(1, 1201)))


def test_a_streamed_table_equals_one_in_memory(tmp_path, monkeypatch):
    spec = COIN + "sweep.a = { from = 1, to = 9, points = 100001 }"
    held = run(spec)
    monkeypatch.setattr(runner, "MOST_IN_MEMORY", 10)
    monkeypatch.setattr(runner, "LARGEST_BLOCK", 9000)
    for jobs in (1, 3):
        run(spec, jobs=jobs).write(tmp_path / str(jobs), [])
    assert (tmp_path / "1/table.parquet").read_bytes() == (
        tmp_path / "3/table.parquet"
    ).read_bytes()
    assert pl.read_parquet(tmp_path / "1/table.parquet").equals(held.table)
    assert not (tmp_path / "1/table.csv").exists()


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_folder_is_replaced_whole(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(folder, "_exchange", lambda one, other: False)
    run(SMALL).write(tmp_path / "out", ["junit"])
    run(SMALL).write(tmp_path / "out", [])
    assert sorted(path.name for path in tmp_path.rglob("*")) == [
        "out",
        "results.json",
        "table.csv",
        "table.parquet",
    ]


@pytest.mark.parametrize("earlier_run", [True, False])
def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, earlier_run):
    if earlier_run:
        run(SMALL).write(tmp_path, [])
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SpecError, match=r"notes\.txt"):
        run(SMALL).write(tmp_path, [])
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_numbers_in_words():
    assert words.from_log(math.log(2.57) + 355 * math.log(10)) == "2.57e355"
    assert words.probability(1.0, -3e-12) == "1 - 3e-12"
    assert words.probability(0.99996) == "0.99996"
    assert words.probability(0.0, -1000 * math.log(10)) == "1e-1000"


def test_the_results_of_another_tool_are_left_alone(tmp_path):
    (tmp_path / "results.json").write_text('{"files": []}')
    with pytest.raises(SpecError, match="will not be replaced"):
        run(SMALL).write(tmp_path, [])


def test_what_file_managers_and_spreadsheets_leave_does_not_block_a_rerun(tmp_path):
    results = run(SMALL)
    results.write(tmp_path / "out", [])
    for name in ("Desktop.ini", "._table.csv", "~$table.csv", ".~lock.table.csv#"):
        (tmp_path / "out" / name).touch()
    results.write(tmp_path / "out", [])
    (tmp_path / "out/table.xlsx").touch()
    with pytest.raises(SpecError, match=r"holds table\.xlsx"):
        results.write(tmp_path / "out", [])


def test_the_scratch_folder_is_as_open_as_any_other(tmp_path):
    """On Windows, results inherit its permissions."""
    (tmp_path / "plain").mkdir()
    with folder.scratch_in(tmp_path) as scratch:
        assert scratch.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("is_alive", [False, True])
def test_on_windows_a_killed_swap_is_restored_and_a_live_one_left(tmp_path, monkeypatch, is_alive):
    def in_use(*_):
        raise PermissionError

    scratch = tmp_path / f"{folder.PREFIX}{os.getpid()}-a"
    (scratch / "old/coin").mkdir(parents=True)
    (scratch / ".gitignore").touch()
    monkeypatch.setattr(folder, "WINDOWS", True)
    if is_alive:
        monkeypatch.setattr(type(scratch), "unlink", in_use)
    with folder.scratch_in(tmp_path):
        assert ((tmp_path / "coin").exists(), scratch.exists()) == (not is_alive, is_alive)
