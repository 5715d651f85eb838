"""A column of labels as whole numbers, so that each distinct label is interpreted only once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from priorsweep.arrays import Index
from priorsweep.data.cells import text_of

SMALL = 2**20


class Lexicon:
    """Numbers the distinct texts of a column, across batches. The empty text is 0."""

    def __init__(self) -> None:
        self.words = [""]
        self._codes = {"": 0}
        self._known: dict[pl.DataType, tuple[pl.Series, Index]] = {}
        self._answers: dict[Callable[[str], Any], Index] = {}

    def encode(self, cells: pl.Series) -> Index:
        if not (cells.dtype == pl.String or cells.dtype.is_numeric() or cells.dtype.is_temporal()):
            cells = as_text(cells)
        known, codes = self._known.get(cells.dtype, (cells.clear(), np.zeros(0, np.intp)))
        places = positions(cells, known)
        if places.null_count() > cells.null_count():
            new = cells.filter(places.is_null()).drop_nulls().unique(maintain_order=True)
            codes = np.append(codes, [self._code(text_of(value)) for value in new.to_list()])
            known = pl.concat([known, new], rechunk=True)
            self._known[cells.dtype] = known, codes
            places = positions(cells, known)
        if places.has_nulls():
            places = places.cast(pl.Int64).fill_null(len(codes))
        return np.append(codes, 0).take(places.to_numpy())

    def answers(self, question: Callable[[str], int]) -> Index:
        """The answer for each word so far."""
        answers = self._answers.get(question, np.zeros(0, np.intp))
        if new := self.words[len(answers) :]:
            answers = self._answers[question] = np.append(answers, [*map(question, new)])
        return answers

    def _code(self, word: str) -> int:
        if word not in self._codes:
            self._codes[word] = len(self.words)
            self.words.append(word)
        return self._codes[word]


def positions(cells: pl.Series, known: pl.Series) -> pl.Series:
    """Where each cell stands among distinct known values, or null."""
    if known.is_empty():
        return pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    if cells.dtype == pl.String:
        return cells.cast(pl.Enum(known), strict=False).to_physical()
    if cells.dtype.is_integer() and not cells.has_nulls() and _small(cells) and _small(known):
        table = np.full(SMALL, -1, np.int32)
        table[known.to_numpy()] = np.arange(len(known))
        if (found := table.take(cells.to_numpy())).min() >= 0:
            return pl.Series(found)
    return cells.replace_strict(known, pl.int_range(len(known), eager=True), default=None)


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(cells.name, [text_of(value) for value in cells.to_list()], pl.String)
    return cells.cast(pl.String)


def _small(integers: pl.Series) -> bool:
    low, high = integers.min(), integers.max()
    return isinstance(low, int) and isinstance(high, int) and 0 <= low <= high < SMALL
