"""What a filter asks of one column: some values or a range. Categories are made of filters."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from priorsweep.arrays import Index, Mask
from priorsweep.data.batches import Batch, Batches
from priorsweep.data.cells import MISSING, matcher, text_of
from priorsweep.data.dates import DAY, DateColumn, DateOrder, timestamp_of
from priorsweep.data.fields import FieldReader, first
from priorsweep.data.options import REST, Condition, Range, Value
from priorsweep.data.source import Request, folded
from priorsweep.errors import Key, dotted, listed, suggestion
from priorsweep.spec.validation import shown


@dataclass
class Calendar:
    """A source's columns of dates. Arms and metrics share what is read ahead for them."""

    columns: dict[tuple[str, DateOrder | None], DateColumn] = field(default_factory=dict)
    newest: dict[tuple[DateColumn, str], int] = field(default_factory=dict)

    def column(self, name: str, fields: FieldReader) -> DateColumn:
        order = fields.options.dates
        column = DateColumn(name, order, fields.batches, fields.data)
        return self.columns.setdefault((name, order), column)

    def last_day(self, dates: DateColumn, fields: FieldReader) -> int:
        if (key := (dates, repr(fields.options.na))) not in self.newest:
            self.newest[key] = 0
            for batch in fields.batches.again():
                timestamps, missing = fields.timestamps(batch, dates, np.ones(len(batch), bool))
                self.newest[key] = int(timestamps[~missing].max(initial=self.newest[key]))
        return self.newest[key] // DAY


@dataclass(frozen=True)
class Verdict:
    """The rows that match; and those of which a filter cannot tell, for a missing or a bad cell."""

    matches: Mask
    missing: Mask
    unreadable: Mask

    @property
    def undecided(self) -> Mask:
        return self.missing | self.unreadable


class RangeFilter:
    """A column's numbers or dates between two ends."""

    def __init__(
        self, key: Key, column: str, span: Range, fields: FieldReader, calendar: Calendar
    ) -> None:
        self.key, self.column, self.span, self.fields = key, column, span, fields
        self.reads_dates, self.dates = span.is_dated, calendar.column(column, fields)
        if span.last_days:
            first_day = calendar.last_day(self.dates, fields) - span.last_days + 1
            self.span = Range(max(first_day, 0) * DAY, is_dated=True)

    def verdict(self, batch: Batch, needed: Mask) -> Verdict:
        values: np.ndarray
        if self.reads_dates:
            values, missing = self.fields.timestamps(batch, self.dates, needed)
            unreadable = (values < 0) & ~missing
        else:
            numbers = self.fields.numbers(batch, self.column)
            values, missing, unreadable = numbers.values, numbers.missing, numbers.wrong
        inside = (values >= self.span.low) & (values <= self.span.high)
        return Verdict(inside & ~missing & ~unreadable, missing, unreadable)

    def misses(self, batches: Batches) -> Iterator[str]:
        """A range that holds no row is no sign of a slip."""
        return iter(())


class ValueFilter:
    """A column's cells that hold one of some values."""

    def __init__(
        self, key: Key, column: str, values: list[Value], fields: FieldReader, calendar: Calendar
    ) -> None:
        options = fields.options
        self.key, self.column, self.values = key, column, values
        self.marks = options.decimal, options.thousands
        self._matches = matcher(values, *self.marks)
        self.timestamps = {
            v: timestamp_of(text_of(v)) for v in values if isinstance(v, datetime.date)
        }
        self.reads_dates, self.dates = bool(self.timestamps), calendar.column(column, fields)
        self._dates_met: set[int] = set()
        conditions = (values, options.where.get(column), options.exclude.get(column))
        self._listed = [value for each in conditions if isinstance(each, list) for value in each]

    def verdict(self, batch: Batch, needed: Mask) -> Verdict:
        matches = batch.map(self.column, self._matches).astype(bool)
        if self.timestamps:
            timestamps = self.dates.timestamps(batch, needed)
            on_date = np.isin(timestamps, list(self.timestamps.values()))
            self._dates_met.update(np.unique(timestamps[on_date]).tolist())
            matches |= on_date
        # A spreadsheet's error that the spec does not list is a missing value.
        errors = batch.label_codes[folded(self.column)].mapped(self._is_error)
        none = np.zeros(len(batch), bool)
        missing = errors.take(batch.codes(self.column)).astype(bool) if errors.any() else none
        return Verdict(matches, missing, none)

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
                    near = (
                        "A filter takes values, not comparisons. List them, like [4, 5], or "
                        "write a range, like { from = 4 }."
                    )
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


def filter_of(
    key: Key, column: str, condition: Condition, fields: FieldReader, calendar: Calendar
) -> RangeFilter | ValueFilter:
    if isinstance(condition, Range):
        return RangeFilter(key, column, condition, fields, calendar)
    return ValueFilter(key, column, condition, fields, calendar)


def unreadable(each: RangeFilter | ValueFilter, batch: Batch, row: int, data: str) -> str:
    kind = "a date, like 2024-01-31" if each.reads_dates else "a number"
    return (
        f'"{each.column}" is {shown(batch.text(each.column, row))}, but {dotted(each.key)} needs '
        f"{kind}. Correct it, use {data}.exclude to leave out the row, or, if it marks a missing "
        f'value, list it in {data}.na and set {data}.missing = "drop".'
    )


Doubts = list[tuple[RangeFilter | ValueFilter, Mask, Mask]]
"""Filters, each with the rows whose cell is missing, and those whose cell is unreadable."""


class Categories:
    """Puts each row in the one category whose filter it passes."""

    def __init__(self, key: Key, fields: FieldReader, calendar: Calendar) -> None:
        self.key, self.fields, written = (*key, "categories"), fields, fields.options.categories
        self.names = list(written)
        self.of_each = [
            [filter_of((*self.key, name), *c, fields, calendar) for c in (each or {}).items()]
            for name, each in written.items()
        ]
        self.filters = [each for filters in self.of_each for each in filters]
        self.rest = self.of_each.index([]) if [] in self.of_each else None

    def members(self, batch: Batch, chosen: Mask) -> tuple[Mask, Doubts]:
        """For each category, the rows that pass its filter."""
        members, doubts = np.zeros((len(self.names), len(batch)), bool), Doubts()
        # A cell that some category lists, such as "N/A", is an answer like any other.
        named = {folded(each.column): np.zeros(len(batch), bool) for each in self.filters}
        for index, filters in enumerate(self.of_each):
            members[index] = bool(filters)
            for each in filters:
                verdict = each.verdict(batch, chosen)
                members[index] &= verdict.matches
                missing = verdict.missing
                if isinstance(each, ValueFilter):
                    missing = missing | batch.map(each.column, self.fields.is_missing).astype(bool)
                    named[folded(each.column)] |= verdict.matches
                doubts.append((each, missing, verdict.unreadable))
        return members, [
            (each, missing & ~named[folded(each.column)], bad & ~named[folded(each.column)])
            for each, missing, bad in doubts
        ]

    def numbers(self, batch: Batch, members: Mask, kept: Mask) -> Index:
        """Each row's category. Refuses a kept row in none, or in two."""
        count = members.sum(axis=0)
        if (row := first(kept & ((count > 1) | ((count == 0) & (self.rest is None))))) is not None:
            columns = dict.fromkeys(each.column for each in self.filters)
            cells = listed((f'"{c}" is {shown(batch.text(c, row))}' for c in columns), "and")
            both = listed((self.names[i] for i in np.flatnonzero(members[:, row])), "and")
            raise batch.location(row).error(
                f"{cells}, so the row is in more than one category: {both}. Narrow the filters "
                f"in {dotted(self.key)}."
                if count[row]
                else f"{cells}, so the row is in no category. Add it to one of {dotted(self.key)}, "
                f'make one "{REST}", or leave out the row with {self.fields.data}.exclude.'
            )
        return np.where(count > 0, members.argmax(axis=0), self.rest or 0)
