"""Layouts like the families', and a short way to read rows with them."""

from pathlib import Path

import polars as pl
import pytest

from priorsweep.data import observe
from priorsweep.data.layouts import (
    Count,
    Dispersion,
    Kind,
    Mean,
    Remainder,
    Rows,
    Squares,
    Sum,
)
from priorsweep.errors import SpecError
from priorsweep_sources import priorsweep_sources

events, exposure, value, group = map(pl.col, ("events", "exposure", "value", "group"))
precision = 1 / pl.col("se") ** 2
LAYOUTS = [
    Rows({"outcome": Kind.OUTCOME}, {"successes": Sum(pl.col("outcome")), "trials": Count()}),
    Rows(
        {"events": Kind.COUNT, "exposure": Kind.NON_NEGATIVE},
        {"events": Sum(events), "exposure": Sum(exposure)},
        {"Events need some exposure": (events == 0) | (exposure > 0)},
        Dispersion(events / exposure, exposure, lambda rate: rate),
    ),
    Rows({"events": Kind.COUNT}, {"events": Sum(events), "exposure": Count()}),
    Rows({"value": Kind.NUMBER}, {"n": Count(), "mean": Mean(value), "squares": Squares(value)}),
    Rows(
        {"value": Kind.NUMBER, "se": Kind.POSITIVE},
        {
            "mean": Mean(value, precision),
            "squares": Squares(value, precision),
            "remainder": Remainder(value, precision),
        },
    ),
    Rows(
        {"value": Kind.NUMBER, "group": Kind.SAMPLE},
        {
            f"{name}{sample + 1}": statistic(pl.when(group == sample).then(value))
            for name, statistic in (("n", Count), ("mean", Mean), ("squares", Squares))
            for sample in (0, 1)
        },
    ),
    Rows({"x": Kind.NUMBER, "y": Kind.NUMBER}),
]
RATES = {"events": "events", "exposure": "days"}


def observed(folder: Path, **data):
    source = next(source for source in priorsweep_sources() if source.name in data)
    return observe({"columns": RATES} | data, ("data",), source, LAYOUTS, folder)


def read(folder: Path, content: str | bytes, file: str = "rows.csv", **data):
    (folder / file).write_bytes(content.encode() if isinstance(content, str) else content)
    return observed(folder, file=file, **data)


def refusal(folder: Path, content: str | bytes | None = None, **data) -> str:
    with pytest.raises(SpecError) as caught:
        observed(folder, **data) if content is None else read(folder, content, **data)
    return str(caught.value)


def numbers(result) -> dict[str, list[float]]:
    return {name: values.tolist() for name, values in result.statistics.items()}
