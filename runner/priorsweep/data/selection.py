"""Choosing rows by `where` and `exclude`, and noticing values that choose nothing."""

import datetime
import re
from collections.abc import Iterator

import numpy as np

from priorsweep.arrays import Mask
from priorsweep.data.batches import Batch, Batches
from priorsweep.data.cells import MISSING, SWAPPABLE, UNSWAP, matcher, moment_of, text_of
from priorsweep.data.fields import first
from priorsweep.data.options import RowOptions, Value
from priorsweep.data.source import folded
from priorsweep.errors import Key, Problem, SpecError, dotted, listed, suggestion
from priorsweep.spec.validation import shown


class Filter:
    """One column of `where` or `exclude`."""

    def __init__(self, key: Key, column: str, values: list[Value], decimal: str) -> None:
        self.key, self.column, self.values, self.decimal = key, column, values, decimal
        self._matches = matcher(values, decimal)

    def rows(self, batch: Batch) -> Mask:
        if any(isinstance(value, datetime.date) for value in self.values):
            row = first(batch.ask(self.column, moment_of) == SWAPPABLE)
            if row is not None:
                text = shown(batch.text(self.column, row))
                raise batch.place(row).error(f'"{self.column}" is {text}, {UNSWAP}')
        return batch.ask(self.column, self._matches).astype(bool)

    def misses(self, batches: Batches) -> Iterator[str]:
        """Values that match no row, that narrowly miss some, or that match several labels."""
        words = [word for word in batches.lexicons[folded(self.column)].words if word]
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


class Selection:
    def __init__(self, options: RowOptions, key: Key) -> None:
        self.key = key
        self.where, self.exclude = (
            [Filter((*key, name), *entry, options.decimal) for entry in entries.items()]
            for name, entries in (("where", options.where), ("exclude", options.exclude))
        )

    def rows(self, batch: Batch) -> Mask:
        chosen = np.ones(len(batch), bool)
        for wanted in self.where:
            chosen &= wanted.rows(batch)
        for unwanted in self.exclude:
            chosen &= ~unwanted.rows(batch)
        return chosen

    def warnings(self, batches: Batches) -> list[str]:
        return [miss for each in self.where + self.exclude for miss in each.misses(batches)]

    def nothing_left(self, batches: Batches) -> SpecError:
        keys = list(dict.fromkeys(each.key for each in self.where + self.exclude))
        message = (
            f"None of the {batches.rows} rows of {batches.origin} is left after "
            f"{listed(map(dotted, keys), 'and')}. Loosen the filter."
        )
        misses = [Problem(miss, each.key) for each in self.where for miss in each.misses(batches)]
        return SpecError.of(misses or [Problem(message, keys[0])])
