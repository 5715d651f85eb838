"""Reading the fields of a layout from a batch, and refusing the rows that break its rules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import polars as pl

from priorsweep.arrays import Array, Mask
from priorsweep.data.batches import Batch
from priorsweep.data.cells import MISSING, PADDING, TRUTHS, matcher, meaning_of, number_of, text_of
from priorsweep.data.labels import as_text
from priorsweep.data.layouts import Kind, Rows, in_range
from priorsweep.data.options import RowOptions
from priorsweep.errors import Key, dotted, listed
from priorsweep.spec.validation import shown

ABSENT, UNKNOWN = -1, -2
"""In place of an outcome's or a sample's 0 or 1: a missing value, and an undeclared one."""


@dataclass(frozen=True)
class FieldValues:
    """A field's values, which are NaN where missing or unreadable."""

    values: Array
    missing: Mask
    wrong: Mask


class FieldReader:
    """Reads a layout's fields from each batch as numbers, and says why a row is refused."""

    def __init__(self, layout: Rows, options: RowOptions, key: Key) -> None:
        self.layout, self.options, self.data = layout, options, dotted(key)
        self.na = {self._meaning(text_of(value)) for value in options.na}
        self.samples = [matcher([label], options.decimal) for label in options.order]
        self.outcomes = self._outcomes()
        self.counted: dict[str, set[str]] = {"success": set(), "failure": set()}
        """The outcomes that were seen, as the data spell them."""

    def read(self, batch: Batch) -> dict[str, FieldValues]:
        return {
            field: self._column(batch, self.options.columns[field], kind)
            for field, kind in self.layout.fields.items()
        }

    def is_missing(self, text: str) -> bool:
        return text.lower() in MISSING or self.is_unlabelled(text)

    def is_unlabelled(self, text: str) -> bool:
        """Whether a group's label is missing. NA is a label, unless `na` lists it."""
        return not text or (bool(self.na) and self._meaning(text) in self.na)

    def faults(
        self, batch: Batch, columns: dict[str, FieldValues], checked: Mask, kept: Mask
    ) -> Iterator[tuple[int, str]]:
        """The first row to fail each check, and why. Only kept rows are held to the rules."""
        for field, column in columns.items():
            if (row := first(column.wrong & checked)) is not None:
                yield row, self._refusal(batch, field, row)
                kept = kept & ~column.wrong
        if not self.layout.rules:
            return
        values = pl.DataFrame({field: column.values for field, column in columns.items()})
        for message, rule in self.layout.rules.items():
            holds = values.select(rule).to_series().fill_null(True)
            if not holds.all() and (row := first(~holds.to_numpy() & kept)) is not None:
                names = self.options.columns.values()
                cells = listed((f'"{name}" is {batch.text(name, row)}' for name in names), "and")
                remedy = f"Correct the row, or leave it out with {self.data}.exclude."
                yield row, f"{message.rstrip('.')}: {cells}. {remedy}"

    def note_outcomes(self, batch: Batch, kept: Mask) -> None:
        for field, kind in self.layout.fields.items():
            if kind is Kind.OUTCOME:
                name = self.options.columns[field]
                for code in np.flatnonzero(np.bincount(batch.codes(name)[kept])):
                    word = batch.labels(name)[code]
                    self.counted["success" if self._outcome(word) else "failure"].add(word)

    def _column(self, batch: Batch, name: str, kind: Kind) -> FieldValues:
        if kind in (Kind.OUTCOME, Kind.SAMPLE):
            meaning = self._outcome if kind is Kind.OUTCOME else self._sample
            answers = batch.map(name, meaning)
            values = np.where(answers < 0, np.nan, answers)
            return FieldValues(values, answers == ABSENT, answers == UNKNOWN)
        cells = batch.cells(name)
        values, missing = self.numbers(cells)
        allowed = np.ones(len(values), bool)
        if kind is Kind.COUNT and not cells.dtype.is_integer():
            whole = np.rint(values)
            if not np.array_equal(whole, values):  # A spreadsheet's rounding error is forgiven.
                allowed = np.isclose(values, whole, rtol=1e-14, atol=1e-9)
            values = whole
        allowed &= in_range(kind, values)
        return FieldValues(values, missing, ~(allowed | missing))

    def numbers(self, cells: pl.Series) -> tuple[Array, Mask]:
        """The cells as numbers, and which of them are missing."""
        if cells.dtype.is_numeric():
            values = cells.cast(pl.Float64).to_numpy()
            missing = np.isnan(values)
        else:
            values = self._parsed(as_text(cells)).to_numpy()
            missing = np.isnan(values)
            if missing.any():
                text = as_text(cells.filter(missing))
                absent = [t for t in text.drop_nulls().unique() if self.is_missing(text_of(t))]
                missing[missing] = text.is_in(absent).fill_null(True).to_numpy()
        if codes := [float(code) for code in self.na if not isinstance(code, str)]:
            missing |= np.isin(values, codes)
            values = np.where(missing, np.nan, values)
        return values, missing

    def _parsed(self, text: pl.Series) -> pl.Series:
        if self.options.decimal == ",":  # Swapped, so that 1.200 is refused and not read as 1.2.
            text = text.str.replace_many([",", "."], [".", ","])
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() == text.null_count():
            return numbers
        tidy = text.str.strip_chars(PADDING).str.replace("\N{MINUS SIGN}", "-", literal=True)
        return tidy.cast(pl.Float64, strict=False)

    def _meaning(self, text: str) -> str | Decimal:
        return meaning_of(text, self.options.decimal)

    def _outcomes(self) -> dict[str | Decimal, int]:
        """The declared outcomes, with 1/0, true/false and yes/no for a side that declares none."""
        outcomes: dict[str | Decimal, int] = {}
        sides = {1: self.options.success, 0: self.options.failure}
        usual = {self._meaning(word): int(truth) for word, truth in TRUTHS.items()}
        for side, values in sides.items():
            outcomes |= {self._meaning(text_of(value)): side for value in values}
        reversed_usual = any(usual.get(word, side) != side for word, side in outcomes.items())
        if not reversed_usual:
            outcomes |= {word: side for word, side in usual.items() if not sides[side]}
        for side, values in sides.items():  # A spec's true is also a table's 1 or yes.
            truths = [value for value in values if isinstance(value, bool)]
            outcomes = {word: side for word, truth in usual.items() if truth in truths} | outcomes
        return outcomes

    def _outcome(self, text: str) -> int:
        return self.outcomes.get(self._meaning(text), ABSENT if self.is_missing(text) else UNKNOWN)

    def _sample(self, text: str) -> int:
        for index, label in enumerate(self.options.order):
            if text == text_of(label):
                return index
        for index, label in enumerate(self.options.order):
            if not isinstance(label, str) and self.samples[index](text):
                return index
        return ABSENT if self.is_missing(text) else UNKNOWN

    def _refusal(self, batch: Batch, field: str, row: int) -> str:
        name, kind, data = self.options.columns[field], self.layout.fields[field], self.data
        text = batch.text(name, row)
        found = f'"{name}" is {shown(text)}'
        if kind is Kind.OUTCOME:
            seen = listed(map(shown, filter(None, batch.labels(name))), "and", most=8)
            return (
                f"{found}, which is neither a success nor a failure. The column holds {seen}. "
                f"List each in {data}.success or {data}.failure, or in {data}.na if it marks a "
                f"missing value; or leave out the row with {data}.exclude."
            )
        if kind is Kind.SAMPLE:
            return (
                f"{found}, but {data}.order has {listed(map(shown, self.options.order), 'and')}. "
                f"Correct the label, or keep two samples with {data}.where or {data}.exclude."
            )
        return f"{found}, but {field} must be {kind.value}. {self._remedy(text, row + batch.start)}"

    def _remedy(self, text: str, row: int) -> str:
        other = "," if self.options.decimal == "." else "."
        if re.fullmatch(rf"[-+]?[0-9]*[{other}][0-9]+([eE][-+]?[0-9]+)?", text):
            return (
                f'If "{other}" is the decimal mark, set {self.data}.decimal = "{other}". '
                "If it separates thousands, save the data without it."
            )
        if re.fullmatch(r"[-+]?\d{1,3}([\s'\u2019_.,]\d{3})+([.,]\d+)?", text) and not (
            number_of(text, self.options.decimal)
        ):
            return (
                "Save the data without separators between thousands, and check that "
                f"{self.data}.decimal is their decimal mark."
            )
        what = "the row if it holds units" if row == 0 and not re.search(r"\d", text) else "the row"
        return (
            f"Correct it, use {self.data}.exclude to leave out {what}, or, if it marks a missing "
            f'value, list it in {self.data}.na and set {self.data}.missing = "drop".'
        )


def first(rows: Mask) -> int | None:
    """The index of the first true entry, if there is one."""
    return int(rows.argmax()) if rows.any() else None
