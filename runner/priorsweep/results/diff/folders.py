"""A result folder, read back for comparison."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from priorsweep.caching import cached_property
from priorsweep.errors import SpecError
from priorsweep.results.diff.tables import Keyed
from priorsweep.results.files import FORMAT

INDEX = "results.json"
NTH = "number in order"
"""Tells apart the tipping points of one scenario."""
ENDS = {"min": "least value", "max": "greatest value"}
PARTS = {"keys": list, "baseline": list, "extremes": dict, "checks": dict, "provenance": dict}
REMEDY = "Give a folder that priorsweep run wrote, such as results or results/NAME."


def is_run(folder: Path) -> bool:
    return (folder / INDEX).is_file()


def runs_in(folder: Path) -> dict[str, Path]:
    """The result folders inside an --out folder."""
    if not folder.is_dir():
        fault = "this is not a folder" if folder.exists() else "there is no such folder"
        raise SpecError(f"{fault}. {REMEDY}", file=str(folder))
    found = {path.name: path for path in sorted(folder.iterdir()) if is_run(path)}
    if not found:
        raise SpecError(f"this folder holds no {INDEX}. {REMEDY}", file=str(folder))
    return found


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    index: Mapping[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "StoredRun":
        name = str(folder / INDEX)
        try:
            index = json.loads((folder / INDEX).read_bytes())
        except ValueError as error:
            raise SpecError(f"this is not JSON ({error}). Run the spec again.", file=name) from None
        written = index.get("format") if isinstance(index, dict) else None
        if isinstance(written, int) and written > FORMAT:
            raise SpecError(
                f"these results are of format {written}, and this priorsweep reads up to "
                f"format {FORMAT}. Upgrade it.",
                file=name,
            )
        if written != FORMAT or not all(isinstance(index.get(k), t) for k, t in PARTS.items()):
            raise SpecError(f"these are not priorsweep's results. {REMEDY}", file=name)
        return cls(folder, index)

    @cached_property
    def table(self) -> Keyed:
        return Keyed(self._scan("table"), self.index["keys"])

    def described(self, column: str, what: str) -> str | None:
        """A column's "formula" or "function"."""
        found: str | None = self.index.get("columns", {}).get(column, {}).get(what)
        return found

    def baseline(self) -> Keyed:
        """Keyed by group alone: a baseline that moves to other values is still the baseline."""
        schema = self.table.schema
        groups = [key for key in self.table.keys if schema[key] == pl.String and key != "prior"]
        if self._is_cut("baseline"):
            return Keyed(self._scan("baseline"), groups)
        rows = self.index["baseline"]
        columns = (_series(name, [row[name] for row in rows], schema[name]) for name in schema)
        return Keyed(pl.LazyFrame(list(columns)), groups)

    def extremes(self, summary: str) -> Keyed:
        """Its columns are those of ENDS, argmin.VARIABLE and argmax.VARIABLE."""
        if self._is_cut("extremes"):
            frame = self._scan("extremes").filter(of=summary).drop("of", "log_min", "log_max")
        else:
            frame = self._listed(self.index["extremes"][summary])
        return _scenarios(frame, ENDS)

    def tipping_points(self, check: str) -> Keyed:
        """Its one column is named after the variable."""
        listed = self.index["checks"][check]["tipping_points"]
        if not listed:
            return Keyed(pl.LazyFrame(), [])
        if self._is_cut("tipping_points"):
            frame = self._scan("tipping_points").filter(check=check)
            frame = frame.drop("check", "variable", "holds_above")
        else:
            frame = self._listed({"at": point["at"], "value": point["value"]} for point in listed)
        nth = pl.col("value").rank("ordinal").over(pl.struct(pl.exclude("value"), pl.lit(0)))
        numbered = frame.with_columns(nth.alias(f"at.{NTH}"))
        return _scenarios(numbered, {"value": listed[0]["variable"]})

    def _is_cut(self, name: str) -> bool:
        return name in self.index.get("cut", {})

    def _scan(self, name: str) -> pl.LazyFrame:
        if not (path := self.folder / f"{name}.parquet").is_file():
            raise SpecError(f"{path.name} is missing. Run the spec again.", file=str(self.folder))
        return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)

    def _listed(self, entries: Iterable[Mapping[str, Any]]) -> pl.LazyFrame:
        """A list of results.json, in the shape of the table that holds it when it is long."""
        columns: dict[str, list[Any]] = {}
        for entry in entries:
            for key, value in entry.items():
                inner = value.items() if isinstance(value, dict) else [(None, value)]
                for name, item in inner:
                    columns.setdefault(key if name is None else f"{key}.{name}", []).append(item)
        kinds = {f"at.{key}": self.table.schema[key] for key in self.table.keys}
        return pl.LazyFrame(
            [_series(name, items, kinds.get(name, pl.Float64())) for name, items in columns.items()]
        )


def _scenarios(frame: pl.LazyFrame, names: Mapping[str, str]) -> Keyed:
    """Keyed by the columns at.NAME, which lose their prefix; `names` renames others."""
    keys = {name: name[3:] for name in frame.collect_schema() if name.startswith("at.")}
    return Keyed(frame.rename({**keys, **names}), list(keys.values()))


def _series(name: str, items: list[Any], kind: pl.DataType) -> pl.Series:
    if kind.is_integer() and all(isinstance(item, int) for item in items):
        return pl.Series(name, items, kind)
    if kind.is_numeric() or kind == pl.List:
        return pl.Series(name, _floats(items), kind if kind == pl.List else pl.Float64)
    return pl.Series(name, items, kind)


def _floats(value: Any) -> Any:
    """Strict JSON spells infinities as text."""
    if isinstance(value, list):
        return [_floats(item) for item in value]
    return None if value is None else float(value)
