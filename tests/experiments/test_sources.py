"""Several files as one source, tables in memory, and the t test's null value."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import priorsweep
from asking import expect

SUMMARIES = {"n": "size()", "k": "observed()"}


def spec_of(**data):
    data = {"columns": {"outcome": "won"}, **data}
    return {"family": "beta-binomial", "prior": "flat", "data": data, "summaries": SUMMARIES}


@pytest.fixture
def weeks(tmp_path):
    folder = tmp_path / "logs [1]"
    (folder / "late").mkdir(parents=True)
    (folder / "b.csv").write_text("day,won\n1,1\n2,0\n3,1\n")
    (folder / "a.csv").write_text("Won;day\n0;1\n1;2\n")
    (folder / "._a.csv").write_text("not a table")
    pl.DataFrame({"won": [True, True, None]}).write_parquet(folder / "late" / "c.parquet")
    return folder


def test_a_pattern_reads_each_file_by_its_own_header(weeks):
    table = priorsweep.run(spec_of(file=weeks / "*.csv", by=["file"])).table
    assert table.rows() == [("a.csv", 2, 1), ("b.csv", 3, 2)]


def test_a_list_is_labelled_below_the_common_folder(weeks):
    files = [weeks / "late" / "c.parquet", weeks / "a.csv"]
    table = priorsweep.run(spec_of(file=files, by=["file"], missing="drop")).table
    assert table.rows() == [("late/c.parquet", 2, 2), ("a.csv", 2, 1)]


def test_each_file_has_its_own_pin(weeks):
    pins = [hashlib.sha256((weeks / name).read_bytes()).hexdigest() for name in ("a.csv", "b.csv")]
    results = priorsweep.run(spec_of(file=weeks / "*.csv", sha256=pins))
    assert list(results.provenance["sources"][0]["files"].values()) == pins
    for wrong, words in ((pins[::-1], r"SHA-256 of .*a\.csv"), (pins[0], "a hash for each")):
        with pytest.raises(priorsweep.SpecError, match=words):
            priorsweep.run(spec_of(file=weeks / "*.csv", sha256=wrong))


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["a.csv", "late/../a.csv"], "twice"),
        (["*.csv", "b.csv"], "twice"),
        (["*.tsv"], "matches no file"),
        (["a.csv", "late/c.parquet"], r"c\.parquet: row 3"),
    ],
)
def test_mistakes_in_several_files(weeks, names, words):
    with pytest.raises(priorsweep.SpecError, match=words):
        priorsweep.run(spec_of(file=[weeks / name for name in names]))


ROWS = {"site": ["x", "y", "x", None], "won": [1.0, 0.0, float("nan"), 1.0]}


class ArrowTable:
    def __arrow_c_stream__(self, requested_schema=None):
        return pl.DataFrame(ROWS).__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(ROWS),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).astype({"site": "category", "won": "boolean"}).set_index("site"),
        ArrowTable(),
    ],
)
def test_a_table_in_memory_stands_for_the_source(table):
    spec = spec_of(file="absent.csv", where={"site": "x"}, missing="drop")
    results = priorsweep.run(spec, data=table)
    assert results.table.rows() == [(1, 1)]
    assert len(results.provenance["sources"][0]["sha256"]) == 64


def test_the_hash_of_a_table_follows_its_rows():
    each = (priorsweep.run(spec_of(), data=pl.DataFrame({"won": [1, x]})) for x in (0, 1))
    assert len({results.provenance["sources"][0]["sha256"] for results in each}) == 2


def test_a_dict_may_hold_numpy_numbers_and_paths():
    spec = {**spec_of(), "data": {"successes": np.int64(8502), "trials": "m"}}
    spec["sweep"] = {"m": np.array([9000, 9001])}
    assert priorsweep.run(spec, set={"m": np.float32(9500)}).table.rows() == [(9500, 9500, 8502)]
    with pytest.raises(priorsweep.SpecError, match="no such file"):
        priorsweep.run(spec_of(file=Path("absent.csv")))


SCORES = [0.62, 0.71, 0.48, 0.55, 0.66]
T_TEST = """
family = "t-test"
prior.cauchy = { location = 0, scale = 1 }
hypotheses.none = "theta == 0"
"""


def test_a_t_test_against_a_value():
    spec = T_TEST + f"model.against = 0.5\ndata.observations = {SCORES}"
    expect(spec, "p_value(none)", stats.ttest_1samp(SCORES, 0.5).pvalue, 1e-9)
    expect(T_TEST + "model.against = 1\ndata = { t = 2, n = 9 }", "mean(theta)", "given t")


def test_arms_of_effect_sizes_are_refused():
    spec = f"""
    family = "t-test"
    prior.cauchy = {{ location = 0, scale = 1 }}
    arms.a.data.observations = {SCORES}
    arms.b.data.observations = [1, 2, 4]
    """
    expect(spec, "prob(a > b)", "normal-inverse-gamma")
