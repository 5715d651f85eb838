"""Which rows of a source are used, and in what order. Each is checked before it is summed."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import polars as pl

from priorsweep.arrays import Index, Mask
from priorsweep.data.batches import Batch, Batches
from priorsweep.data.cells import MISSING, matcher, text_of
from priorsweep.data.dates import DateColumn, timestamp_of
from priorsweep.data.fields import FieldReader, FieldValues, first
from priorsweep.data.groups import Groups
from priorsweep.data.labels import as_text
from priorsweep.data.layouts import Rows
from priorsweep.data.numbers import Notation
from priorsweep.data.options import RowOptions, Value
from priorsweep.data.source import Request, folded
from priorsweep.data.total_labels import Total
from priorsweep.data.totals import TotalsCheck, dropped_warning
from priorsweep.errors import Key, Problem, SpecError, dotted, listed, suggestion
from priorsweep.spec.validation import shown


@dataclass
class Findings:
    """What one pass over a source learns for the next."""

    notations: dict[str, Notation] = field(default_factory=dict)
    totals: list[Total] = field(default_factory=list)


class TotalsFound(Exception):
    """Totals are to be dropped, so the rows must be read again."""


class RowFilter:
    """A pass over a source. Rows are chosen by `where` and `exclude`, and kept if complete."""

    def __init__(
        self, batches: Batches, layout: Rows, options: RowOptions, key: Key, findings: Findings
    ) -> None:
        self.findings = findings
        self.dropped_totals = np.sort([total.location.row for total in findings.totals]).astype(int)
        self.batches, self.options, self.data = batches, options, dotted(key)
        self.where, self.exclude = (
            [ColumnFilter((*key, name), *entry, options, batches) for entry in entries.items()]
            for name, entries in (("where", options.where), ("exclude", options.exclude))
        )
        self.fields = FieldReader(batches, layout, options, key, findings.notations)
        self.groups = Groups(options.by)
        self.ordering = StepOrder(options.order_by, self.fields) if options.order_by else None
        self.totals = TotalsCheck(layout, options, self.data, batches.origin)
        self.chosen = self.kept = 0
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Index]]:
        """The kept rows of each batch, as fields, with the group of each."""
        for batch in self.batches:
            columns = self.fields.read(batch)
            present = np.ones(len(batch), bool)
            ends = self.dropped_totals.searchsorted([batch.start, batch.start + len(batch)])
            present[self.dropped_totals[slice(*ends)] - batch.start] = False
            chosen, undecided = self._chosen(batch, present)
            kept = self._checked(batch, columns, chosen, undecided)
            rows = slice(None) if kept.all() else kept
            groups = self.groups.numbers(batch, rows) if kept.any() else np.zeros(0, np.intp)
            if self.options.totals != "keep":
                self.totals.add(batch, columns, (present, chosen, kept), groups)
            self.chosen += int(np.count_nonzero(chosen)) + int(ends[1] - ends[0])
            self.kept += int(np.count_nonzero(kept))
            if kept.any():
                self.fields.note_outcomes(batch, kept)
                if self.ordering:
                    self.ordering.add(batch, kept)
                values = {field: column.values[rows] for field, column in columns.items()}
                yield pl.DataFrame(values), groups
        self._finish()

    def _chosen(self, batch: Batch, present: Mask) -> tuple[Mask, list[tuple[str, Mask]]]:
        """The rows that no filter leaves out, and those that each cannot decide: #N/A, say."""
        chosen, undecided = present.copy(), []
        for each in sorted(self.where + self.exclude, key=lambda each: bool(each.timestamps)):
            passes = each.rows(batch, chosen) == (each in self.where)
            if (errors := each.errors(batch)) is not None:
                undecided.append((each.column, errors))
                passes |= errors
            chosen &= passes
        return chosen, undecided

    def _checked(
        self,
        batch: Batch,
        columns: dict[str, FieldValues],
        chosen: Mask,
        undecided: list[tuple[str, Mask]],
    ) -> Mask:
        """The chosen rows that are complete. Raises for the first that is at fault."""
        absent = [(self.options.columns[field], c.missing) for field, c in columns.items()]
        absent += undecided
        if self.ordering:
            absent.append((self.ordering.column, self.ordering.missing(batch)))
        labelled = chosen
        for name in self.options.by:
            codes = batch.codes(name)
            if self.options.na or not codes.all():
                absent.append((name, batch.map(name, self.fields.is_unlabelled).astype(bool)))
                labelled = labelled & ~absent[-1][1]
        kept = chosen & ~reduce(np.logical_or, (missing for _, missing in absent))
        if self.options.totals == "drop":
            faulty = reduce(np.logical_or, (column.wrong for column in columns.values()), ~kept)
            if (faulty := faulty & chosen).any():
                others = ~self.totals.excuse(batch, faulty)
                chosen, kept = chosen & others, kept & others
        strict = self.options.missing == "error"
        faults = list(self.fields.faults(batch, columns, chosen if strict else kept, kept))
        if strict:
            for name, missing in absent:
                if (row := first(missing & chosen)) is not None:
                    faults.append((row, self._missing(name, batch.text(name, row))))
        if faults:
            row, message = min(faults, key=lambda fault: fault[0])
            raise batch.location(row).error(message)
        self.groups.note_dropped(batch, labelled & ~kept)
        return kept

    def _missing(self, name: str, text: str) -> str:
        return (
            f'"{name}" is missing{f" ({shown(text)})" if text else ""}. Fill it in, or set '
            f'{self.data}.missing = "drop" to leave out such rows. If the row is a total or a '
            f"note, delete it or use {self.data}.exclude."
        )

    def _finish(self) -> None:
        batches, filters = self.batches, self.where + self.exclude
        if not self.chosen:
            keys = list(dict.fromkeys(each.key for each in filters))
            message = (
                f"None of the {batches.rows} rows of {batches.origin} is left after "
                f"{listed(map(dotted, keys), 'and')}. Loosen the filter."
            )
            misses = [Problem(m, each.key) for each in self.where for m in each.misses(batches)]
            raise SpecError.of(misses or [Problem(message, keys[0])])
        if not self.kept:
            raise SpecError(
                f"No rows are left: all {self.chosen} have a missing value, and were dropped. "
                f"Check the columns that {self.data} names.",
                file=batches.origin,
            )
        if totals := self.totals.totals():
            if self.options.totals == "error":
                raise self.totals.refusal(totals[0])
            self.findings.totals += totals
            raise TotalsFound
        if self.findings.totals:
            self.warnings.append(dropped_warning(self.findings.totals, self.data))
        self.warnings += [*batches.reading.warnings, *self.totals.labelled.warnings()]
        self.warnings += [miss for each in filters for miss in each.misses(batches)]
        self.warnings += self.groups.warnings(batches)


class ColumnFilter:
    """One column of `where` or `exclude`."""

    def __init__(
        self, key: Key, column: str, values: list[Value], options: RowOptions, batches: Batches
    ) -> None:
        self.key, self.column, self.values = key, column, values
        self.marks = options.decimal, options.thousands
        self._matches = matcher(values, *self.marks)
        self.timestamps = {
            v: timestamp_of(text_of(v)) for v in values if isinstance(v, datetime.date)
        }
        self.dates = DateColumn(column, options.dates, batches, dotted(key[:-1]))
        self._dates_met: set[int] = set()
        self._listed = [*options.where.get(column, []), *options.exclude.get(column, [])]

    def rows(self, batch: Batch, needed: Mask) -> Mask:
        matches = batch.map(self.column, self._matches).astype(bool)
        if self.timestamps:
            timestamps = self.dates.timestamps(batch, needed)
            on_date = np.isin(timestamps, list(self.timestamps.values()))
            self._dates_met.update(np.unique(timestamps[on_date]).tolist())
            matches |= on_date
        return matches

    def errors(self, batch: Batch) -> Mask | None:
        """The rows, if any, with a spreadsheet's error that the spec does not list."""
        codes = batch.codes(self.column)
        errors = batch.label_codes[folded(self.column)].mapped(self._is_error)
        return errors.take(codes).astype(bool) if errors.any() else None

    def _is_error(self, text: str) -> bool:
        return bool(re.match(Request.ERROR_CELL, text)) and text not in self._listed

    def misses(self, batches: Batches) -> Iterator[str]:
        """Values that match no row, that narrowly miss some, or that match several labels."""
        words = [word for word in batches.labels(self.column) if word]
        matched = list(filter(self._matches, words))
        others = {folded(word): word for word in words if not self._matches(word)}
        for value in self.values:
            if isinstance(value, datetime.date) and self.timestamps[value] in self._dates_met:
                continue
            text, said = text_of(value), f"{dotted(self.key)} has {shown(value)}"
            own = list(filter(matcher([value], *self.marks), matched))
            labels = {re.sub(r"[.,]0+$", "", word) for word in own}
            if text and not own:
                near = suggestion(text, words) if words else "The column is empty."
                if re.match(r"[<>=≤≥≠]|!=", text):
                    near = "A filter takes values, not comparisons. List them, like [4, 5]."
                yield f'{said}, but no row of {batches.origin} has it in "{self.column}". {near}'
            elif alike := others.get(folded(text)):
                yield (
                    f'{said}, which does not match "{alike}" in {batches.origin}: letter case and '
                    "spacing count. List both if they are the same."
                )
            elif type(value) in (int, float) and len(labels) > 1:
                yield (
                    f'{said}, which matches {listed(map(shown, own), "and")} in "{self.column}" '
                    f"of {batches.origin}. To match one label, put it in quotes."
                )
            elif value is None and (absent := sorted(MISSING & others.keys())):
                yield (
                    f"{dotted(self.key)} has null, which matches empty cells but not the label "
                    f'"{others[absent[0]]}" in {batches.origin}. List both if they are the same.'
                )


class StepOrder:
    """The `order_by` column of the kept rows. It sorts by number or date, never by spelling."""

    def __init__(self, column: str, fields: FieldReader) -> None:
        self.column, self.fields = column, fields
        self.dates = DateColumn(column, fields.options.dates, fields.batches, fields.data)
        self.keys: list[pl.Series] = []
        self.dated: bool | None = None

    def missing(self, batch: Batch) -> Mask:
        cells = batch.cells(self.column)
        if cells.dtype.is_temporal():
            return cells.is_null().to_numpy()
        return self.fields.numbers(batch, self.column).missing

    def add(self, batch: Batch, kept: Mask) -> None:
        cells = batch.cells(self.column)
        if cells.dtype.is_temporal() or cells.dtype.is_integer():
            self.keys.append(cells.to_physical().filter(kept))
            return
        numbers = self.fields.numbers(batch, self.column).values
        if self.dated is None:
            self.dated = not np.isfinite(numbers[kept][0])
        if self.dated:
            timestamps = self.dates.timestamps(batch, kept)
            self._refuse(batch, kept & ((timestamps < 0) | np.isfinite(numbers)))
            self.keys.append(pl.Series(timestamps[kept]))
        else:
            self._refuse(batch, kept & ~np.isfinite(numbers))
            exact = as_text(cells.filter(kept)).cast(pl.Int64, strict=False)  # Long timestamps.
            self.keys.append(pl.Series(numbers[kept]) if exact.has_nulls() else exact)

    def ranks(self) -> Index:
        """Each row's place in the order. Rows that tie share one."""
        keys = pl.concat([key.to_frame("key") for key in self.keys], how="vertical_relaxed")
        return keys["key"].rank("dense").to_numpy().astype(np.intp)

    def _refuse(self, batch: Batch, wrong: Mask) -> None:
        if (row := first(wrong)) is not None:
            text = batch.text(self.column, row)
            mixed = (
                f"but {self.fields.data}.order_by needs all numbers or all dates. "
                "Write dates year first, like 2024-01-31 or 2024-01-31 14:30, "
                f"or leave out the row with {self.fields.data}.exclude."
            )
            raise batch.location(row).error(f'"{self.column}" is {shown(text)}, {mixed}')
