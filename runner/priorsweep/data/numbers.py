"""Text as numbers, with thousands separators, decimal commas and percent signs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import or_

import polars as pl

from priorsweep.data.cells import PADDING, THOUSANDS

PERCENT = r"\s*%$"
PUNCTUATED = rf"^[-+]?\d[\d.,]*(?:[{''.join(THOUSANDS.values())}]\d+)+$"
"""Digits with marks between them, whatever the marks mean."""


@dataclass(frozen=True)
class Notation:
    """How a column writes its numbers."""

    decimal: str
    thousands: str | None = None

    def numbers(self, text: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        """The cells' values, null if unreadable; and which are percentages, unless none can be."""
        if self.thousands != ".":
            numbers = self._cast(text)
            if numbers.null_count() == text.null_count():
                return numbers, None
        text = _tidy(text)
        percent = text.str.ends_with("%").fill_null(False)
        if percent.any():
            text = text.str.replace(PERCENT, "")
        if self.thousands:
            joined = text.str.replace_all(f"[{THOUSANDS[self.thousands]}]", "")
            text = joined.zip_with(text.str.contains(self._grouped()), text)
        if percent.any():  # Moving the point rounds once, where dividing by 100 would round twice.
            text = (text + "e-2").zip_with(percent, text)
        return self._cast(text), percent

    def fits(self, text: pl.Series) -> pl.Series:
        return self.numbers(text)[0].is_not_null()

    def _grouped(self) -> str:
        """Groups of three digits, or of two and then three, as in India."""
        mark = f"[{THOUSANDS[self.thousands or '']}]"
        groups = rf"\d{{0,2}}({mark}\d{{3}})+|\d?({mark}\d\d)+{mark}\d{{3}}"
        return rf"^[-+]?[1-9]({groups})([{self.decimal}]\d*)?$"

    def _cast(self, text: pl.Series) -> pl.Series:
        if self.decimal == ",":  # Swapped, so that 1.200 is refused and not read as 1.2.
            text = text.str.replace_many([",", "."], [".", ","])
        return text.cast(pl.Float64, strict=False)


GROUPED = [Notation(decimal, mark) for decimal in ".," for mark in THOUSANDS if mark != decimal]


def grouped_cells(text: pl.Series) -> pl.Series:
    """The distinct cells with marks that some notation with thousands reads."""
    cells = _tidy(text.unique()).str.replace(PERCENT, "")
    cells = cells.filter(cells.str.contains(PUNCTUATED))
    return cells.filter(reduce(or_, (notation.fits(cells) for notation in GROUPED)))


def agreed_notation(column: Iterable[pl.Series], decimals: str) -> Notation | None:
    """The notation with thousands, and one of these decimal marks, that fits all of a column."""
    fitting = [notation for d in decimals for notation in GROUPED if notation.decimal == d]
    proven = False  # by a cell that no decimal mark explains, such as 1,015,000
    for cells in map(grouped_cells, column):
        proven = proven or not (Notation(".").fits(cells) | Notation(",").fits(cells)).all()
        fitting = [notation for notation in fitting if notation.fits(cells).all()]
    return fitting[0] if fitting and proven else None


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.strip_chars(PADDING).str.replace("\N{MINUS SIGN}", "-", literal=True)
