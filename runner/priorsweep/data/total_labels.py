"""Totals that are known by a label and a sum together.

Here a row is a total if it is labelled as one and also equals a sum of other rows. The less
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
class Total:
    """A row that seems to be a total, why, and its label if it has one."""

    location: RowLocation
    reason: str
    column: str = ""
    label: str = ""


@dataclass(frozen=True)
class TotalLabel:
    """A label that mentions a total, and the rows that have it."""

    column: str
    text: str
    rows: list[RowLocation]

    def totals(self, equals: str) -> Iterator[Total]:
        reason = f"{equals} the sum of other rows"
        return (Total(location, reason, self.column, self.text) for location in self.rows)


class LabelledTotals:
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

    def add(
        self,
        batch: Batch,
        columns: dict[str, FieldValues],
        masks: tuple[Mask, ...],
        mentions: list[tuple[str, Index]],
    ) -> None:
        present, chosen, kept = masks
        rows, labels = self._labelled(batch, kept, mentions)
        for row, label in zip(rows.tolist(), labels.tolist(), strict=True):
            self.labels[label].rows.append(batch.location(row))
        values = [columns[field].values for field in self.fields]
        unlabelled = present.copy()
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

    def warnings(self) -> Iterator[str]:
        if self._last and not self.binary and self._is_unlabelled_total(*self._last):
            yield str(self._last[0].location(self._last[1]).error(
                "The last row has no label and equals the sum of the others, but counts as data. "
                f"If it is a total, delete it or leave it out with {self.data}.exclude."
            ))  # fmt: skip

    def totals(self) -> Iterator[Total]:
        if not self._found:
            return
        labels, own, above = map(np.concatenate, zip(*self._found, strict=True))
        edges = np.concatenate([0 * above[:1], above, self.unlabelled[None]])
        between = np.diff(edges, axis=0)
        labelled = own.sum(axis=0)
        found = False
        order = np.argsort(labels, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            label = self.labels[labels[rows[0]]]
            beside = between[rows], between[rows + 1]
            if self._is_total(label.text, own[rows], labelled, beside):
                found = True
                yield from label.totals("it equals")

        # Subtotals under different labels, which together cover the other rows.
        if (
            not found
            and len(self.fields) > 1
            and _is_sum(labelled, self.unlabelled, len(own) + 1).any()
        ):
            for label in self.labels:
                yield from label.totals("with those labelled like it, it equals")

    def _is_unlabelled_total(self, batch: Batch, row: int, own: Array) -> bool:
        """Whether the row sums 2 or more rows and has a blank label; without labels, 3 or more."""
        others, frame = self.unlabelled - own, batch.frame.drop(LINE, strict=False)
        if frame.width == len(self.fields):
            return frame.width > 1 and bool(_is_sum(own, others, 3).any())
        return bool(_is_sum(own, others, 2).any()) and any(
            not text_of(cells[row]) and (row == 0 or text_of(cells[row - 1])) for cells in frame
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

    def _labelled(
        self, batch: Batch, kept: Mask, mentions: list[tuple[str, Index]]
    ) -> tuple[Index, Index]:
        """The kept rows that have a label, and its number. Of two labels, the rarer one wins."""
        found = [np.zeros((2, 0), np.intp)]
        for name, rows in sorted(mentions, key=lambda mention: len(mention[1])):
            texts = batch.column(name).gather(rows).cast(pl.String)
            firsts = texts.arg_unique()
            on_every_row = len(firsts) == 1 and len(rows) == kept.sum() > 2
            if len(rows) and not on_every_row:
                numbers = [self._label(name, texts[i]) for i in firsts]
                found.append(np.array([rows, texts.replace_strict(texts.gather(firsts), numbers)]))
        rows, labels = np.concatenate(found, axis=1)
        rows, rarest = np.unique(rows, return_index=True)
        return rows, labels[rarest]

    def mentions(self, batch: Batch) -> Iterator[tuple[str, Index]]:
        """For each text column, the rows that mention a total."""
        options = self.options
        asked_for = [name for name in options.where if name in options.by]
        skipped = {batch.names[name] for name in (*options.columns.values(), *asked_for)}
        filters = (*options.where.items(), *options.exclude.items())
        by_value = [name for name, condition in filters if isinstance(condition, list)]
        encoded = {batch.names[name]: name for name in (*options.by, *by_value)}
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

    def _label(self, column: str, text: str) -> int:
        if (column, text) not in self._numbers:
            self._numbers[column, text] = len(self.labels)
            self.labels.append(TotalLabel(column, text_of(text), []))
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
