"""A column of labels as whole numbers, so that each distinct label is interpreted only once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from priorsweep.arrays import Index
from priorsweep.data.cells import text_of

SLOTS = 2**19


class Numbering:
    """Numbers distinct values of one type from 0, in order of first appearance."""

    def __init__(self, dtype: pl.DataType) -> None:
        self.values = pl.Series(dtype=dtype)
        self._guesses = np.zeros((2, SLOTS), np.uint32)

    def numbers(self, cells: pl.Series) -> Index:
        """Guesses each from its hash and looks up only the misses: thrice as fast as a join."""
        if self.values.is_empty():
            self.values = cells.head(1)
        return np.asarray(self._guessed(cells, cells.hash().to_numpy().view(np.intp), 0), np.intp)

    def _guessed(self, cells: pl.Series, hashes: Index, attempt: int) -> Any:
        """Values that share a slot get a second guess, from other bits of their hashes."""
        if attempt == len(self._guesses):
            return self._looked_up(cells)
        guesses, slots = self._guesses[attempt], hashes & (SLOTS - 1)
        numbers = guesses.take(slots)
        wrong = self.values.gather(pl.Series(numbers)).ne_missing(cells).arg_true().to_numpy()
        if len(wrong):
            found = self._guessed(cells.gather(wrong), hashes[wrong] // SLOTS, attempt + 1)
            free = numbers[wrong] == 0
            guesses[slots[wrong[free]]] = found[free]
            numbers[wrong] = found
        return numbers

    def _looked_up(self, cells: pl.Series) -> Index:
        known = self.values.to_frame("value").with_row_index("number")
        found = cells.to_frame("value").join(
            known, on="value", how="left", nulls_equal=True, maintain_order="left"
        )["number"]
        if not found.has_nulls():
            return found.to_numpy()
        new = cells.filter(found.is_null()).unique(maintain_order=True)
        self.values = pl.concat([self.values, new], rechunk=True)
        return self._looked_up(cells)


class Lexicon:
    """Numbers the distinct texts of a column, across batches. The empty text is 0."""

    def __init__(self) -> None:
        self.words = [""]
        self._codes = {"": 0}
        self._seen: dict[pl.DataType, tuple[Numbering, Index]] = {}
        self._answers: dict[Callable[[str], Any], Index] = {}

    def encode(self, cells: pl.Series) -> Index:
        if not (cells.dtype in (pl.String, pl.Float64, pl.Datetime) or cells.dtype.is_integer()):
            cells = as_text(cells)
        seen, codes = self._seen.get(cells.dtype) or (Numbering(cells.dtype), np.zeros(0, np.intp))
        numbers = seen.numbers(cells)
        if new := seen.values[len(codes) :].to_list():
            codes = np.append(codes, [self._code(text_of(value)) for value in new])
            self._seen[cells.dtype] = seen, codes
        return codes.take(numbers)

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


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(cells.name, [text_of(value) for value in cells.to_list()], pl.String)
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text
