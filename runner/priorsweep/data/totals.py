"""Refusing rows of totals, which would count everything twice.

A row is a total only if it is labelled as one and also equals a sum of other rows. The less
plain its label (Total knee replacement), the less a coincidence may be able to explain the sum.
A last row that equals the sum and has no label draws a warning.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from priorsweep.arrays import Array, Index, Mask
from priorsweep.data.batches import Batch, RowLocation
from priorsweep.data.cells import text_of
from priorsweep.data.fields import FieldValues
from priorsweep.data.layouts import Kind, Rows
from priorsweep.data.options import RowOptions
from priorsweep.data.source import LINE, folded
from priorsweep.errors import SpecError

# A label may MENTION a total ("Total knee"), be PLAIN ("North total") or be BARE ("Total").
# Every mention holds one of the STEMS, which are faster to search for.
STEMS = ["total", "totaal", "sum", "all", "pooled", "combined", "gesamt", "合計", "合计", "总计"]
_TOTAL = r"(grand |sub[- ]?)?(totals?|totale|totaal|summe|(ins)?gesamt(summe)?|合計|合计|总计)"
_WORD = rf"({_TOTAL}|sum|all|overall|pooled|combined)"
MENTION = rf"(?i)\b({_TOTAL}|pooled)\b|^\W*{_WORD}\b|\({_WORD}\)"
BARE = re.compile(rf"\W*{_WORD}\W*", re.IGNORECASE)
PLAIN = re.compile(
    rf"\W*({_WORD}|.*\W{_TOTAL})\W*|\W*{_TOTAL}(\s*[:(,]| (-|of|for|all) | \d).*|sub-?total .*",
    re.IGNORECASE,
)
ROUNDING = 1e-2
"""The relative slack for a total of fractions, which may precede the rounding of its parts."""


@dataclass(frozen=True)
class TotalLabel:
    """A label that mentions a total, and the first row that has it."""

    column: str
    text: str
    first: RowLocation


class TotalsCheck:
    """Finds rows of totals, from the rows labelled as such and running sums of the others.

    Sums have a last entry that counts rows. They are kept in two scopes, of the rows that the
    spec chose and of all rows, because a total stays a total when one of its parts is left out.
    """

    def __init__(self, layout: Rows, options: RowOptions, data: str) -> None:
        self.options, self.data = options, data
        self.fields = [field for field, kind in layout.fields.items() if kind is not Kind.SAMPLE]
        self.binary = Kind.OUTCOME in layout.fields.values()
        self.unlabelled = np.zeros((2, len(self.fields) + 1))
        self.labels: list[TotalLabel] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self._found: list[tuple[Index, Array, Array]] = []
        """Each labelled row's label, its values, and the unlabelled sums above it."""
        self._last: tuple[Batch, int, Array] | None = None
        """The last kept row and its values, unless it is labelled."""

    def add(self, batch: Batch, columns: dict[str, FieldValues], chosen: Mask, kept: Mask) -> None:
        rows, labels = self._labelled(batch, kept)
        values = [columns[field].values for field in self.fields]
        unlabelled = np.ones(len(batch), bool)
        unlabelled[rows] = False
        of_all = _sums_between(values, unlabelled, rows)
        of_chosen = of_all if chosen.all() else _sums_between(values, chosen & unlabelled, rows)
        above = self.unlabelled + np.stack([of_chosen, of_all], axis=1).cumsum(axis=0)
        self.unlabelled = above[-1]
        if kept.any():
            last = len(kept) - 1 if kept[-1] else int(np.flatnonzero(kept)[-1])
            own = np.array([*(column[last] for column in values), 1])
            self._last = (batch, last, own) if unlabelled[last] else None
        if len(rows):
            own = np.column_stack([*(column[rows] for column in values), np.ones(len(rows))])
            self._found.append((labels, own, above[:-1]))

    def check(self) -> Iterator[str]:
        """Raises for a total. Warns of a row that is only called one, or only sums like one."""
        if self._last and not self.binary and self._is_unlabelled_total(*self._last):
            yield str(self._last[0].location(self._last[1]).error(
                "The last row has no label and equals the sum of the others, but counts as data. "
                f"If it is a total, delete it or leave it out with {self.data}.exclude."
            ))  # fmt: skip
        if not self._found:
            return
        labels, own, above = map(np.concatenate, zip(*self._found, strict=True))
        edges = np.concatenate([0 * above[:1], above, self.unlabelled[None]])
        between = np.diff(edges, axis=0)
        labelled = own.sum(axis=0)
        order = np.argsort(labels, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            label = self.labels[labels[rows[0]]]
            beside = between[rows], between[rows + 1]
            if self._is_total(label.text, own[rows], labelled, beside):
                raise self._refusal(label, "it equals")
            if len(rows) == 1 and "total" in label.text.lower() and BARE.fullmatch(label.text):
                yield str(label.first.error(
                    f'The row "{label.text}" is not the sum of the others, so it counts as data. '
                    f"If it is a total, leave it out with {self.data}.exclude."
                ))  # fmt: skip

        # Subtotals under different labels, which together cover the other rows.
        if len(self.fields) > 1 and _is_sum(labelled, self.unlabelled, len(own) + 1).any():
            raise self._refusal(self.labels[labels[0]], "with those labelled like it, it equals")

    def _is_unlabelled_total(self, batch: Batch, row: int, own: Array) -> bool:
        """Whether the row sums 2 or more rows and has a blank label; without labels, 3 or more."""
        others, frame = self.unlabelled - own, batch.frame.drop(LINE, strict=False)
        if frame.width == len(self.fields):
            return frame.width > 1 and bool(_is_sum(own, others, 3).any())
        return bool(_is_sum(own, others, 2).any()) and any(
            not text_of(cells[row]) and (row == 0 or text_of(cells[row - 1])) for cells in frame
        )

    def _refusal(self, label: TotalLabel, equals: str) -> SpecError:
        column = label.column.strip()
        key = column if re.fullmatch(r"[\w-]+", column, re.ASCII) else f'"{column}"'
        setting = f'set {self.data}.exclude = {{ {key} = "{label.text}" }}'
        remedy = setting if column else f"name its column and use {self.data}.exclude"
        return label.first.error(
            f'The row "{label.text}" is a total: {equals} the sum of other rows, which would '
            f"count twice. Delete it, or {remedy}."
        )

    def _is_total(self, text: str, own: Array, labelled: Array, beside: tuple[Array, ...]) -> bool:
        """Whether a label's rows sum the others, or at least half of them sum the rows beside."""
        together, bare = own.sum(axis=0), bool(BARE.fullmatch(text))
        unlikely_by_chance = not self.binary and (
            len(self.fields) > 1 or bool(PLAIN.fullmatch(text))
        )
        others = np.stack([self.unlabelled, self.unlabelled + labelled - together])
        alone = len(own) == 1 and (bare or not self.binary)
        if alone and _is_sum(together, others, 1 if bare else 2).any():
            return True
        subtotals = (_is_sum(own[:, None], sums, 2).mean(axis=0).max() >= 0.5 for sums in beside)
        return unlikely_by_chance and bool(
            _is_sum(together, others, len(own) + 1).any() or any(subtotals)
        )

    def _labelled(self, batch: Batch, kept: Mask) -> tuple[Index, Index]:
        """The kept rows that have a label, and its number. Of two labels, the rarer one wins."""
        mentions = [(name, rows[kept[rows]]) for name, rows in self._mentions(batch)]
        found = [np.zeros((2, 0), np.intp)]
        for name, rows in sorted(mentions, key=lambda mention: len(mention[1])):
            texts = batch.column(name).gather(rows).cast(pl.String)
            firsts = texts.arg_unique()
            on_every_row = len(firsts) == 1 and len(rows) == kept.sum() > 2
            if len(rows) and not on_every_row:
                numbers = [self._label(batch, name, texts[i], int(rows[i])) for i in firsts]
                found.append(np.array([rows, texts.replace_strict(texts.gather(firsts), numbers)]))
        rows, labels = np.concatenate(found, axis=1)
        rows, rarest = np.unique(rows, return_index=True)
        return rows, labels[rarest]

    def _mentions(self, batch: Batch) -> Iterator[tuple[str, Index]]:
        """For each text column, the rows that mention a total."""
        options = self.options
        asked_for = [name for name in options.where if name in options.by]
        skipped = {batch.names[name] for name in (*options.columns.values(), *asked_for)}
        encoded = {batch.names[name]: name for name in (*options.by, *options.exclude)}
        for name, kind in batch.frame.schema.items():
            if name in skipped or kind not in (pl.String, pl.Categorical, pl.Enum):
                continue
            if name in encoded:
                codes = batch.codes(encoded[name])
                label_codes = batch.label_codes[folded(encoded[name])]
                if (mentions := label_codes.mapped(_mentions_total)).any():
                    yield name, np.flatnonzero(mentions.take(codes))
                continue
            cells = batch.column(name).cast(pl.String)
            rows = cells.str.contains_any(STEMS, ascii_case_insensitive=True).arg_true()
            if len(rows):
                rows = rows.filter(cells.gather(rows).str.contains(MENTION))
                yield name, rows.to_numpy().astype(np.intp)

    def _label(self, batch: Batch, column: str, text: str, row: int) -> int:
        if (column, text) not in self._numbers:
            self._numbers[column, text] = len(self.labels)
            self.labels.append(TotalLabel(column, text_of(text), batch.location(row)))
        return self._numbers[column, text]


def _mentions_total(text: str) -> bool:
    return bool(re.search(MENTION, text))


def _sums_between(values: list[Array], counted: Mask, breaks: Index) -> Array:
    """The sums of the counted rows before, between and after the breaks."""
    if not len(breaks) and counted.all():
        sums = np.array([[*(column.sum() for column in values), len(counted)]])
        if np.isfinite(sums).all():
            return sums
    terms = [np.where(counted & np.isfinite(column), column, 0) for column in values]
    starts = np.append(0, breaks)
    return np.column_stack([np.add.reduceat(term, starts) for term in (*terms, counted * 1.0)])


def _is_sum(total: Array, sums: Array, fewest: int) -> Mask:
    """Whether the total equals sums of enough rows, of which the spec chose at least one."""
    enough = (sums[..., -1] >= fewest) & (sums[..., :1, -1] > 0)
    total, sums = total[..., :-1], sums[..., :-1]
    whole = (total == np.rint(total)) & (sums == np.rint(sums))
    close = np.abs(total - sums) <= np.where(whole, 0, ROUNDING * np.abs(sums))
    return np.asarray(enough & close.all(axis=-1) & (total != 0).any(axis=-1))
