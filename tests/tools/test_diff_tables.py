from math import inf

import polars as pl
import pytest

from priorsweep.plugin import Scale
from priorsweep.results.diff import tables
from priorsweep.results.diff.tables import Keyed, compare_tables
from priorsweep.results.diff.tolerance import Tolerance

SCALES = {"prob": Scale.PROBABILITY, "*": Scale.PLAIN, "mean": Scale.CENTRE, "mode": Scale.LOCATION}
SCALES |= {"sd": Scale.SPREAD, "bf": Scale.BAYES_FACTOR, "log_bf": Scale.LOG}


def moves(old, new, tolerance=1e-8):
    """Between two rows whose columns are named after their functions."""
    sides = (Keyed(pl.LazyFrame([row], dict.fromkeys(row, pl.Float64)), []) for row in (old, new))
    rules = {name: Tolerance(tolerance, SCALES[name], sets_unit=name == "sd") for name in old}
    return [move.column for move in compare_tables(*sides, rules.get).moves]


@pytest.mark.parametrize(
    ("function", "old", "new", "moved"),
    [
        ("prob", 1e-30, 1e-20, True),
        ("prob", 1e-15, 2e-15, True),
        ("prob", 1e-30, 1.000000001e-30, False),
        ("prob", 0, 1e-20, True),
        ("prob", 0, 5e-324, False),
        ("*", 1e-30, 1e-20, True),
        ("mean", 1e-17, -2e-17, False),
        ("mean", 1e-17, 3e-17, False),
        ("mean", 0, 1e-16, False),
        ("mean", 1e-9, 2e-9, True),
        ("mean", 1e9, 1e9 + 1, False),
        ("log_bf", 1e-10, -1e-9, False),
        ("log_bf", 0, 1e-7, True),
        ("log_bf", -800, -800.000001, False),
        ("bf", inf, inf, False),
        ("bf", 1e300, inf, True),
        ("mean", inf, -inf, True),
        ("mode", None, None, False),
        ("mode", None, 0, True),
    ],
)
def test_what_counts_as_a_move(function, old, new, moved):
    assert bool(moves({function: old}, {function: new})) == moved


def test_an_estimate_is_judged_in_the_units_of_its_spread():
    assert moves({"mean": 1e-15, "sd": 1e-16}, {"mean": 2e-15, "sd": 1e-16}) == ["mean"]
    assert not moves({"mean": 1e-9, "sd": 1e7}, {"mean": -1e-9, "sd": 1e7})


def test_a_tolerance_of_0_is_exact():
    assert moves({"mean": 0}, {"mean": 1e-17}, 0)


@pytest.mark.parametrize("shift", [0, 7])
def test_batches_add_up(monkeypatch, shift):
    monkeypatch.setattr(tables, "BATCH_ROWS", 64)
    monkeypatch.setattr(tables, "JOINED_ROWS", 300)
    n = pl.col("n")
    old = pl.LazyFrame({"n": range(1000)}).with_columns(y=1.0)
    new = old.select(n + shift).with_columns(y=pl.when(n % 100 == 50).then(n).otherwise(1.0))
    change = compare_tables(Keyed(old, ["n"]), Keyed(new, ["n"]), lambda _: Tolerance(1e-8))
    assert (change.matched, change.came.count, change.went.count) == (1000 - shift, shift, shift)
    assert [(move.count, move.at, move.new) for move in change.moves] == [(10, {"n": 950}, 950)]


def test_a_column_that_changes_its_type():
    old, new = (
        Keyed(pl.LazyFrame({"n": [key], "y": [y], "z": [z]}), ["n"])
        for key, y, z in ((1, 0.5, [[0.1, 0.2]]), ("1", "weak", True))
    )
    assert len(compare_tables(old, new, lambda _: Tolerance(1e-8)).moves) == 2
