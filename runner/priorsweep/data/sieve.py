"""Which rows of a batch are kept. Every one of them is checked before any is summed."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import polars as pl

from priorsweep.arrays import Index, Mask
from priorsweep.data.batches import Batch, Batches
from priorsweep.data.fields import Column, Fields, first
from priorsweep.data.groups import Groups
from priorsweep.data.layouts import Rows
from priorsweep.data.options import RowOptions
from priorsweep.data.ordering import Ordering
from priorsweep.data.selection import Selection
from priorsweep.data.totals import Totals
from priorsweep.errors import Key, SpecError, dotted
from priorsweep.spec.validation import shown


class Sieve:
    def __init__(self, batches: Batches, layout: Rows, options: RowOptions, key: Key) -> None:
        self.batches, self.options, self.data = batches, options, dotted(key)
        self.selection = Selection(options, key)
        self.fields = Fields(layout, options, key)
        self.groups = Groups(options.by)
        self.ordering = Ordering(options.order_by, self.fields) if options.order_by else None
        self.totals = Totals(layout, options, self.data)
        self.chosen = self.kept = 0
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Index]]:
        """The kept rows of each batch, as fields, with the group of each."""
        for batch in self.batches:
            columns = self.fields.read(batch)
            chosen = self.selection.rows(batch)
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

    def _checked(self, batch: Batch, columns: dict[str, Column], chosen: Mask) -> Mask:
        """The chosen rows that are complete. Raises for the first that is at fault."""
        absent = [(self.options.columns[field], c.missing) for field, c in columns.items()]
        if self.ordering:
            absent.append((self.ordering.column, self.ordering.missing(batch)))
        labelled = chosen
        for name in self.options.by:
            codes = batch.codes(name)
            if self.options.na or not codes.all():
                absent.append((name, batch.ask(name, self.fields.is_unlabelled).astype(bool)))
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
            raise batch.place(row).error(message)
        self.groups.note_dropped(batch, labelled & ~kept)
        return kept

    def _missing(self, name: str, text: str) -> str:
        return (
            f'"{name}" is missing{f" ({shown(text)})" if text else ""}. Fill it in, or set '
            f'{self.data}.missing = "drop" to leave out such rows. If the row is a total or a '
            f"note, delete it or use {self.data}.exclude."
        )

    def _finish(self) -> None:
        if not self.chosen:
            raise self.selection.nothing_left(self.batches)
        if not self.kept:
            raise SpecError(
                f"No rows are left: all {self.chosen} have a missing value, and were dropped. "
                f"Check the columns that {self.data} names.",
                file=self.batches.origin,
            )
        self.warnings += self.totals.check()
        self.warnings += self.selection.warnings(self.batches)
        self.warnings += self.groups.warnings(self.batches)
