"""Which rows of a source are used, and in what order. Each is checked before it is summed."""

import datetime
import re
from collections.abc import Iterator
from functools import reduce

import numpy as np
import polars as pl

from priorsweep.arrays import Index, Mask
from priorsweep.data.batches import Batch, Batches
from priorsweep.data.cells import (
    MISSING,
    SWAPPABLE,
    SWAPPABLE_REMEDY,
    matcher,
    text_of,
    timestamp_of,
)
from priorsweep.data.fields import FieldReader, FieldValues, first
from priorsweep.data.groups import Groups
from priorsweep.data.labels import as_text
from priorsweep.data.layouts import Rows
from priorsweep.data.options import RowOptions, Value
from priorsweep.data.source import folded
from priorsweep.data.totals import TotalsCheck
from priorsweep.errors import Key, Problem, SpecError, dotted, listed, suggestion
from priorsweep.spec.validation import shown


class RowFilter:
    """A pass over a source. Rows are chosen by `where` and `exclude`, and kept if complete."""

    def __init__(self, batches: Batches, layout: Rows, options: RowOptions, key: Key) -> None:
        self.batches, self.options, self.data = batches, options, dotted(key)
        self.where, self.exclude = (
            [ColumnFilter((*key, name), *entry, options.decimal) for entry in entries.items()]
            for name, entries in (("where", options.where), ("exclude", options.exclude))
        )
        self.fields = FieldReader(layout, options, key)
        self.groups = Groups(options.by)
        self.ordering = StepOrder(options.order_by, self.fields) if options.order_by else None
        self.totals = TotalsCheck(layout, options, self.data)
        self.chosen = self.kept = 0
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Index]]:
        """The kept rows of each batch, as fields, with the group of each."""
        for batch in self.batches:
            columns = self.fields.read(batch)
            chosen = np.ones(len(batch), bool)
            for wanted in self.where:
                chosen &= wanted.rows(batch)
            for unwanted in self.exclude:
                chosen &= ~unwanted.rows(batch)
            kept = self._checked(batch, columns, chosen)
            self.totals.add(batch, columns, chosen, kept)
            self.chosen += int(np.count_nonzero(chosen))
            self.kept += int(np.count_nonzero(kept))
            if kept.any():
                self.fields.note_outcomes(batch, kept)
                if self.ordering:
                    self.ordering.add(batch, kept)
                rows = slice(None) if kept.all() else kept
                values = {field: column.values[rows] for field, column in columns.items()}
                yield pl.DataFrame(values), self.groups.numbers(batch, rows)
        self._finish()

    def _checked(self, batch: Batch, columns: dict[str, FieldValues], chosen: Mask) -> Mask:
        """The chosen rows that are complete. Raises for the first that is at fault."""
        absent = [(self.options.columns[field], c.missing) for field, c in columns.items()]
        if self.ordering:
            absent.append((self.ordering.column, self.ordering.missing(batch)))
        labelled = chosen
        for name in self.options.by:
            codes = batch.codes(name)
            if self.options.na or not codes.all():
                absent.append((name, batch.map(name, self.fields.is_unlabelled).astype(bool)))
                labelled = labelled & ~absent[-1][1]
        kept = chosen & ~reduce(np.logical_or, (missing for _, missing in absent))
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
        self.warnings += self.totals.check()
        self.warnings += [miss for each in filters for miss in each.misses(batches)]
        self.warnings += self.groups.warnings(batches)


class ColumnFilter:
    """One column of `where` or `exclude`."""

    def __init__(self, key: Key, column: str, values: list[Value], decimal: str) -> None:
        self.key, self.column, self.values, self.decimal = key, column, values, decimal
        self._matches = matcher(values, decimal)

    def rows(self, batch: Batch) -> Mask:
        if any(isinstance(value, datetime.date) for value in self.values):
            row = first(batch.map(self.column, timestamp_of) == SWAPPABLE)
            if row is not None:
                text = shown(batch.text(self.column, row))
                raise batch.location(row).error(f'"{self.column}" is {text}, {SWAPPABLE_REMEDY}')
        return batch.map(self.column, self._matches).astype(bool)

    def misses(self, batches: Batches) -> Iterator[str]:
        """Values that match no row, that narrowly miss some, or that match several labels."""
        words = [word for word in batches.labels(self.column) if word]
        matched = list(filter(self._matches, words))
        others = {folded(word): word for word in words if not self._matches(word)}
        for value in self.values:
            text, said = text_of(value), f"{dotted(self.key)} has {shown(value)}"
            own = list(filter(matcher([value], self.decimal), matched))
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
        self.keys: list[pl.Series] = []
        self.dated: bool | None = None

    def missing(self, batch: Batch) -> Mask:
        cells = batch.cells(self.column)
        if cells.dtype.is_temporal():
            return cells.is_null().to_numpy()
        return self.fields.numbers(cells)[1]

    def add(self, batch: Batch, kept: Mask) -> None:
        cells = batch.cells(self.column)
        if cells.dtype.is_temporal() or cells.dtype.is_integer():
            self.keys.append(cells.to_physical().filter(kept))
            return
        numbers = self.fields.numbers(cells)[0]
        if self.dated is None:
            self.dated = not np.isfinite(numbers[kept][0])
        if self.dated:
            timestamps = batch.map(self.column, timestamp_of)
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
            problem = SWAPPABLE_REMEDY if timestamp_of(text) == SWAPPABLE else mixed
            raise batch.location(row).error(f'"{self.column}" is {shown(text)}, {problem}')
