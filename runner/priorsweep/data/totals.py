"""Rows that seem to be totals of others, which would then count twice."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from priorsweep.arrays import Array, Index, Mask
from priorsweep.data import total_sums
from priorsweep.data.batches import Batch, RowLocation
from priorsweep.data.fields import FieldValues
from priorsweep.data.layouts import Kind, Rows
from priorsweep.data.options import RowOptions
from priorsweep.data.source import LINE
from priorsweep.data.total_labels import LabelledTotals, Total
from priorsweep.data.total_sums import GROUP, OUTCOME, ROW, SIZE, SumOfAll, SumOfNeighbours
from priorsweep.errors import SpecError, listed

NAMED = r"(?i)^\W*(grand\s+|sub[-\s]?)?totals?\W*$"
SIZES = (Kind.COUNT, Kind.NON_NEGATIVE, Kind.POSITIVE)


class TotalsCheck:
    """Finds totals by their name, by their sums, and by a vaguer label together with a sum."""

    def __init__(self, layout: Rows, options: RowOptions, data: str, origin: str) -> None:
        self.options, self.data, self.origin = options, data, origin
        self.labelled = LabelledTotals(layout, options, data)
        self.fields, kinds = list(layout.fields), list(layout.fields.values())
        self.summed = len(kinds) == 2 and kinds[0] is Kind.COUNT and kinds[1] in SIZES
        self.of_group, self.of_source = SumOfAll(), SumOfAll()
        self.of_kept, self.of_all = (SumOfNeighbours(kinds[-1] is Kind.COUNT) for _ in range(2))
        self.filtered = bool(options.where or options.exclude)
        self.background = ThreadPoolExecutor(1)
        """Searches one batch for sums while the next is checked."""
        self._searching: Future[None] | None = None
        self.group_sizes = np.zeros(0, np.intp)
        self.named: defaultdict[str, list[tuple[int, Total]]] = defaultdict(list)
        """For each column, the kept rows in which it reads Total, with their groups."""
        self.incomplete: list[Total] = []

    def excuse(self, batch: Batch, incomplete: Mask) -> Mask:
        """Which of these rows are named Total. A total need not have every value."""
        excused = np.zeros(len(batch), bool)
        for name, rows in self.labelled.mentions(batch):
            for row, total in _named(batch, name, rows[incomplete[rows]]):
                excused[row] = True
                self.incomplete.append(total)
        return excused

    def add(
        self, batch: Batch, columns: dict[str, FieldValues], masks: tuple[Mask, ...], groups: Index
    ) -> None:
        """`masks` are the rows not yet dropped as totals, the chosen rows and the kept rows."""
        present, chosen, kept = masks
        mentions = [(name, rows[kept[rows]]) for name, rows in self.labelled.mentions(batch)]
        self.labelled.add(batch, columns, (present, chosen, kept), mentions)
        sizes = np.bincount(groups) if self.options.by else np.array([len(groups)])
        if (more := len(sizes) - len(self.group_sizes)) > 0:
            self.group_sizes = np.pad(self.group_sizes, (0, more))
        self.group_sizes[: len(sizes)] += sizes
        if not (mentions or self.summed):
            return
        group_of = groups
        if len(groups) < len(batch):
            group_of = np.full(len(batch), -1)
            group_of[kept] = groups
        for name, rows in mentions:
            self.named[name] += [(group_of[row], each) for row, each in _named(batch, name, rows)]
        if self.summed:
            self._wait()
            self._searching = self.background.submit(
                self._add_sums, batch, columns, present, group_of
            )

    def totals(self) -> list[Total]:
        """The totals, in the order of the source."""
        self._wait()
        found = [*self._by_sums(), *self._by_name(), *self.incomplete, *self.labelled.totals()]
        return [total for _, total in sorted({t.location.row: t for t in found}.items())]

    def refusal(self, total: Total) -> SpecError:
        column, data = total.column.strip(), self.data
        key = column if re.fullmatch(r"[\w-]+", column, re.ASCII) else f'"{column}"'
        exclude = f'{data}.exclude = {{ {key} = "{total.label}" }}' if column else f"{data}.exclude"
        row = f'The row "{total.label}"' if total.label else "This row"
        return total.location.error(
            f"{row} seems to be a total: {total.reason}. Its parts would count twice. Leave it out "
            f'with {data}.totals = "drop" or {exclude}. If it is no total, set {data}.totals = '
            '"keep".'
        )

    def _wait(self) -> None:
        if self._searching:
            self._searching.result()

    @np.errstate(all="ignore")
    def _add_sums(
        self, batch: Batch, columns: dict[str, FieldValues], present: Mask, group_of: Index
    ) -> None:
        rows = np.empty((5, len(batch)))
        for entry, field in zip((OUTCOME, SIZE), self.fields, strict=True):
            np.fmax(columns[field].values, 0, out=rows[entry])  # which makes NaN 0
        if self.fields[1] == "failures":
            rows[SIZE] += rows[OUTCOME]
        rows[GROUP], rows[ROW] = group_of, np.arange(batch.start, batch.start + len(batch))
        rows[total_sums.LINE] = batch.frame[LINE].to_numpy() if LINE in batch.frame.columns else 0
        counted = present & (rows[SIZE] > 0) & np.isfinite(rows[SIZE] + rows[OUTCOME])
        if not counted.all():
            rows, group_of = rows.compress(counted, axis=1), group_of[counted]
        self.of_all.add(rows)
        if self.filtered:  # A total stays a total when one of its parts is left out.
            self.of_source.add(rows, np.zeros_like(group_of))
        if not (kept := group_of >= 0).all():
            rows, group_of = rows.compress(kept, axis=1), group_of[kept]
        self.of_group.add(rows, group_of)
        if self.filtered:
            self.of_kept.add(rows)

    def _by_name(self) -> Iterator[Total]:
        for named in self.named.values():
            sizes = Counter(group for group, _ in named)
            yield from (total for group, total in named if sizes[group] < self.group_sizes[group])

    def _by_sums(self) -> Iterator[Total]:
        if not self.summed:
            return
        names = listed((f'"{self.options.columns[field]}"' for field in self.fields), "and")
        found: dict[str, list[Array]] = {
            "the rows next to it": [*self.of_all.totals(), *self.of_kept.totals()],
            "all the other rows": [self.of_group.totals(), self.of_source.totals()],
        }
        for parts, each in found.items():
            for group, row, line in (t for rows in each for t in rows[GROUP:].T.astype(int)):
                if self.group_sizes[group] > 1:
                    location = RowLocation(self.origin, int(row), int(line) or None)
                    yield Total(location, f"its {names} are the sums of {parts}")


def dropped_warning(totals: list[Total], data: str) -> str:
    places = sorted((total.location for total in totals), key=lambda location: location.row)
    unit = ("row" if places[0].line is None else "line") + "s" * (len(places) > 1)
    numbers = listed((str(place.line or place.row + 1) for place in places), "and")
    return f'{places[0].origin}: {data}.totals = "drop" left out {unit} {numbers}.'


def _named(batch: Batch, column: str, rows: Index) -> Iterator[tuple[int, Total]]:
    cells = batch.column(column).gather(rows).cast(str)
    for index in cells.str.contains(NAMED).arg_true():
        row = int(rows[index])
        yield row, Total(batch.location(row), "it is called one", column, cells[index].strip())
