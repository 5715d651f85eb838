"""The order of a cumulative analysis: by number or by date, never by spelling."""

import numpy as np
import polars as pl

from priorsweep.arrays import Index, Mask
from priorsweep.data.batches import Batch
from priorsweep.data.cells import SWAPPABLE, UNSWAP, moment_of
from priorsweep.data.fields import Fields, first
from priorsweep.data.lexicon import as_text
from priorsweep.spec.validation import shown


class Ordering:
    """Gathers the `order_by` column of the kept rows."""

    def __init__(self, column: str, fields: Fields) -> None:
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
            moments = batch.ask(self.column, moment_of)
            self._refuse(batch, kept & ((moments < 0) | np.isfinite(numbers)))
            self.keys.append(pl.Series(moments[kept]))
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
            problem = UNSWAP if moment_of(text) == SWAPPABLE else mixed
            raise batch.place(row).error(f'"{self.column}" is {shown(text)}, {problem}')
