"""What changed between two runs: in their inputs, checks, baseline, table and searches."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from priorsweep.caching import cached_property
from priorsweep.errors import SpecError, listed
from priorsweep.results.diff.folders import ENDS, NTH, StoredRun, is_run, runs_in
from priorsweep.results.diff.inputs import changed_inputs
from priorsweep.results.diff.tables import Keyed, Move, TableChange, Unmatched, compare_tables
from priorsweep.results.diff.tolerance import Tolerance
from priorsweep.results.words import place


@dataclass
class Changes:
    title: str
    sentences: list[str] = field(default_factory=list)
    moves: list[tuple[Move, int]] = field(default_factory=list)
    """Each with the number of values that were compared."""

    def __bool__(self) -> bool:
        return bool(self.sentences or self.moves)

    def add(self, change: TableChange, noun: str = "row", of: str = "") -> None:
        for rows, verb in ((change.came, "came"), (change.went, "went")):
            if rows.count:
                self.sentences.append(
                    _rows_sentence(rows, f"{noun}{'s' * (rows.count > 1)}{of}", verb)
                )
        self.moves += [(move, change.matched) for move in change.moves]


@dataclass(frozen=True)
class Difference:
    """Of one spec's results."""

    name: str
    inputs: list[str]
    """These explain a difference, and are not one."""
    sections: list[Changes]

    @property
    def differs(self) -> bool:
        return bool(self.sections)


def compare_folders(old: Path, new: Path, tolerance: float = 1e-8) -> list[Difference]:
    """Two result folders, or two folders of them."""
    if not 0 <= tolerance < 1:
        raise SpecError(f"--tolerance is relative: at least 0 and below 1, not {tolerance:g}.")
    try:
        if is_run(old) and is_run(new):
            return [_compare(new.resolve().name, old, new, tolerance)]
        before, after = ({} if is_run(folder) else runs_in(folder) for folder in (old, new))
        if not before or not after:
            one, many, runs = (new, old, before) if before else (old, new, after)
            raise SpecError(
                f"{one} holds one spec's results, but {many} holds folders of them. "
                f"Give two of a kind, such as {one} and {runs.get(one.name) or min(runs.values())}."
            )
        return [
            _compare(name, before[name], after[name], tolerance)
            if name in before and name in after
            else _one_sided(name, before.get(name) or after[name], name in after)
            for name in sorted(before | after)
        ]
    except OSError as error:
        raise SpecError(f"cannot read this: {error.strerror}.", file=error.filename) from None


def _one_sided(name: str, folder: Path, is_new: bool) -> Difference:
    StoredRun.read(folder)
    sentence = "These results are new." if is_new else "These results are gone."
    return Difference(name, [], [Changes("Folder", [sentence])])


def _compare(name: str, old: Path, new: Path, tolerance: float) -> Difference:
    pair = Pair(StoredRun.read(old), StoredRun.read(new), tolerance)
    try:
        sections = pair.checks(), pair.tipping(), pair.baseline(), pair.table(), pair.extremes()
        return Difference(name, changed_inputs(pair.old, pair.new), list(filter(None, sections)))
    except (pl.exceptions.PolarsError, LookupError, TypeError, ValueError, AttributeError) as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise SpecError(f"{old} or {new} is damaged ({reason}). Run the spec again.") from error


@dataclass(frozen=True)
class Pair:
    old: StoredRun
    new: StoredRun
    tolerance: float

    def _tolerance_of(self, column: str) -> Tolerance:
        unit = 0.0 if column in self.new.table.keys else None
        return Tolerance(self.tolerance, self.new.described(column, "function"), unit)

    def _shared(self, part: str) -> list[str]:
        return [name for name in self.new.index[part] if name in self.old.index[part]]

    @cached_property
    def _rows(self) -> TableChange:
        return compare_tables(self.old.table, self.new.table, self._tolerance_of)

    def checks(self) -> Changes:
        section, before, after = (
            Changes("Checks"),
            self.old.index["checks"],
            self.new.index["checks"],
        )
        for name in before | after:
            if name not in after:
                section.sentences.append(f"{name} is gone.")
            elif name not in before:
                section.sentences.append(f"{name} is new, and {_verdict(after[name])}.")
            elif (was := _verdict(before[name], past=True)) != _verdict(after[name], past=True):
                flipped = " flipped:" if before[name]["holds"] != after[name]["holds"] else ""
                section.sentences.append(f"{name}{flipped} {was}, and now {_verdict(after[name])}.")
        return section

    def tipping(self) -> Changes:
        section = Changes("Tipping points")
        for check in self._shared("checks"):
            old, new = self.old.tipping_points(check), self.new.tipping_points(check)
            change = compare_tables(old, new, self._tolerance_along, [*{*old.values, *new.values}])
            if not change.matchable or (old.height and new.height and old.values != new.values):
                section.sentences.append(f"Those of {check} lie in another sweep than before.")
                continue
            for label in (*change.came.first, *change.went.first, *(m.at for m in change.moves)):
                label.pop(NTH, None)
            change.moves = [replace(m, column=f"{check} tips at {m.column}") for m in change.moves]
            section.add(change, "tipping point", f" of {check}")
        return section

    def _tolerance_along(self, variable: str) -> Tolerance:
        """A root at 0 is known only as well as the range is wide."""
        column = self.new.table.column(variable)
        low, high = (
            self.new.table.frame.select(low=column.min(), high=column.max()).collect().row(0)
        )
        return Tolerance(self.tolerance, unit=high - low if low <= 0 <= high else 0.0)

    def baseline(self) -> Changes:
        section = Changes("Baseline")
        section.add(compare_tables(self.old.baseline(), self.new.baseline(), self._tolerance_of))
        return section

    def table(self) -> Changes:
        section, old, new = Changes("Table"), self.old.table, self.new.table
        if set(old.keys) != set(new.keys):
            section.sentences.append(
                f"Its keys were {listed(old.keys, 'and')}, and are now {listed(new.keys, 'and')}."
            )
        if not self._rows.matchable:
            section.sentences.append(
                f"So its rows ({old.height:,} before, {new.height:,} now) cannot be matched."
            )
        for side, other, verb in ((new, old, "came"), (old, new, "went")):
            if names := [name for name in side.values if name not in other.values]:
                section.sentences.append(f"Columns that {verb}: {listed(names, 'and')}.")
        section.add(self._rows)
        return section

    def extremes(self) -> Changes:
        section = Changes("Extremes")
        if bool(self.old.index["extremes"]) != bool(self.new.index["extremes"]):
            section.sentences.append(
                "They are new." if self.new.index["extremes"] else "They are gone."
            )
        for summary in self._shared("extremes"):
            section.moves += self._extremes_of(summary)
        return section

    def _extremes_of(self, summary: str) -> Iterator[tuple[Move, int]]:
        """A peak's position is never a change by itself: on a flat top, rounding decides it."""
        sides = self.old.extremes(summary), self.new.extremes(summary)
        ruler, (least, greatest) = self._tolerance_of(summary), map(pl.col, ENDS.values())
        old, new = (_only(side, list(ENDS.values())) for side in sides)
        heights = compare_tables(old, new, lambda _: ruler)
        for move in heights.moves:
            yield replace(move, column=f"{summary}: {move.column}"), heights.matched
        if not heights.moves and all(move.column != summary for move in self._rows.moves):
            return
        uneven = ruler.moved(least, greatest, pl.lit(None, pl.Float64))
        old, new = (
            Keyed(side.frame.filter(uneven).drop(ENDS.values()), side.keys) for side in sides
        )
        # A smooth peak's position has half the digits of its height.
        positions = compare_tables(old, new, lambda _: Tolerance(math.sqrt(self.tolerance)))
        for move in positions.moves:
            end, _, variable = move.column.removeprefix("arg").partition(".")
            yield (
                replace(move, column=f"{summary}: {variable} at its {ENDS[end]}"),
                positions.matched,
            )


def _only(table: Keyed, names: list[str]) -> Keyed:
    return Keyed(table.frame.select(map(table.column, [*table.keys, *names])), table.keys)


def _verdict(check: Mapping[str, Any], past: bool = False) -> str:
    if check["holds"]:
        return "held" if past else "holds"
    count = check["failed_rows"]
    where = f"in {count:,} row{'s' * (count > 1)}" if count else "off the table's rows"
    return (
        f"{'failed' if past else 'fails'} {where}{' (a warning)' * (check['severity'] == 'warn')}"
    )


def _rows_sentence(rows: Unmatched, noun: str, verb: str) -> str:
    examples = "; ".join(filter(None, map(place, rows.first)))
    lead = ": " if rows.count == len(rows.first) else ", such as "
    return f"{rows.count:,} {noun} {verb}{lead + examples if examples else ''}."
