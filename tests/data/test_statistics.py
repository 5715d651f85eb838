import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from data.reading import LAYOUTS, numbers, read
from priorsweep.data import reduce_lists
from priorsweep_sources import delimited


def exact(values, errors):
    pairs = [(Fraction(x), 1 / Fraction(se) ** 2) for x, se in zip(values, errors, strict=True)]
    mean = sum(w * x for x, w in pairs) / sum(w for _, w in pairs)
    return float(mean), float(sum(w * (x - mean) ** 2 for x, w in pairs))


@pytest.mark.parametrize("block", [40, 4096])
@pytest.mark.parametrize("cumulative", [False, True])
def test_means_and_squares_keep_their_digits(tmp_path, monkeypatch, cumulative, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    errors = [0.3, 1, 2, 0.7, 1.1]
    groups = {
        "far": [1e12 + x for x in (1, 2, 4, 8.5, 3)],
        "near": [1e-9 * x for x in (1, 2, 4, 8.5, 3)],
        "constant": [1e9 + 0.1] * 5,
    }
    rows = [f"{name},{xs[i]!r},{errors[i]}\n" for i in range(5) for name, xs in groups.items()]
    data = {"columns": {"value": "x", "se": "se"}, "by": ["g"], "cumulative": cumulative}
    got = numbers(read(tmp_path, "g,x,se\n" + "".join(rows), **data))
    sizes = range(1 if cumulative else 5, 6)
    want = [exact(xs[:n], errors[:n]) for xs in groups.values() for n in sizes]
    assert got["mean"] == pytest.approx([mean for mean, _ in want], rel=1e-15, abs=0)
    assert got["squares"] == pytest.approx([squares for _, squares in want], rel=1e-13, abs=0)


@pytest.mark.parametrize("block", [40, 4096])
@pytest.mark.parametrize("cumulative", [False, True])
def test_the_remainder_completes_the_mean(tmp_path, monkeypatch, cumulative, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    # Doubles near 1e15 are 1/8 apart, so a mean alone is off by up to 1/16.
    groups = {"a": (10**15, [1, 2, 4, 9]), "b": (-(10**15), [7, 0, 3, 1])}
    errors, weights = [1, 0.5, 1, 2], [1, 4, 1, Fraction(1, 4)]
    rows = [f"{g},{far + xs[i]},{errors[i]}\n" for i in range(4) for g, (far, xs) in groups.items()]
    data = {"columns": {"value": "x", "se": "se"}, "by": ["g"], "cumulative": cumulative}
    got = numbers(read(tmp_path, "g,x,se\n" + "".join(rows), **data))
    means = [
        far + Fraction(sum(weights[i] * xs[i] for i in range(n)), sum(weights[:n]))
        for far, xs in groups.values()
        for n in range(1 if cumulative else 4, 5)
    ]
    lost = [float(mean - Fraction(float(mean))) for mean in means]
    assert any(lost) and got["mean"] == [float(mean) for mean in means]
    assert got["remainder"] == pytest.approx(lost, rel=0, abs=1e-14)


def test_a_sample_that_has_not_begun_is_all_zeros(tmp_path):
    data = {"columns": {"value": "y", "group": "arm"}, "order": ["a", "b"], "cumulative": True}
    got = numbers(read(tmp_path, "arm,y\na,1\nb,10\na,3\nb,14\n", **data))
    assert got["n2"] == [0, 1, 1, 2]
    assert got["mean2"] == [0, 10, 10, 12]
    assert (got["squares1"], got["squares2"]) == ([0, 0, 2, 2], [0, 0, 0, 8])


def test_lists_are_reduced_in_each_cell():
    got = reduce_lists(LAYOUTS[3], {"value": 1e12 + np.array([[1, 1], [2, 1], [3, 1]])})
    assert {name: values.tolist() for name, values in got.items()} == {
        "n": [3, 3], "mean": [1e12 + 2, 1e12 + 1], "squares": [2, 0],
    }  # fmt: skip


@pytest.mark.parametrize("cells", [(), (2, 3)])
def test_an_empty_list_has_statistics_of_zero(cells):
    for values in reduce_lists(LAYOUTS[3], {"value": np.zeros((0, *cells))}).values():
        assert values.shape == cells and not values.any()


def test_sums_do_not_depend_on_the_number_of_threads(tmp_path):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"g": random.integers(0, 7, 600_000), "x": random.normal(size=600_000)})
    rows.write_parquet(tmp_path / "a.parquet", row_group_size=70_001)
    script = (
        "from data.reading import *\n"
        f"folder = Path({str(tmp_path)!r})\n"
        "print(numbers(observed(folder, file='a.parquet', columns={'value': 'x'}, by=['g'])))"
    )
    one, five = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"POLARS_MAX_THREADS": threads},
        )
        for threads in "15"
    )
    assert one == five
