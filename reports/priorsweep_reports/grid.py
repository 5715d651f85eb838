"""The table as a grid, from which a report reads only the rows that it shows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from priorsweep.plugin import Array, Gives, Results, words
from priorsweep.plugin.internal import Heading, Index, Label, SweepAxis
from priorsweep_reports import phrases

Position = dict[str, int]
"""An index along each dimension: the group, the prior and each sweep variable."""

GROUP, PRIOR = ":group", ":prior"
WITH_LOGS = ("bf", "odds", "prob")


def thinned(count: int, most: int) -> Index:
    """At most this many indices, evenly spread from the first to the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(np.intp))


@dataclass(frozen=True)
class Excerpt:
    """Some rows, with the logs of those values that have run out of digits."""

    frame: pl.DataFrame
    logs: Mapping[str, Array]
    """NaN where the value itself will do."""

    def __getitem__(self, rows: Index) -> "Excerpt":
        return Excerpt(self.frame[rows], {name: logs[rows] for name, logs in self.logs.items()})

    def __len__(self) -> int:
        return self.frame.height

    def numbers(self, name: str) -> Array:
        return np.asarray(self.frame[name].cast(pl.Float64).to_numpy())

    def log(self, name: str) -> Array:
        plain = np.log(self.numbers(name))
        exact = self.logs.get(name, plain)
        return np.where(np.isnan(exact), plain, exact)

    def label(self, row: int, keys: Sequence[str]) -> Label:
        return {key: self.frame[key][row] for key in keys}

    def printed(self, heading: Heading, row: int, digits: int = 4) -> str:
        value: Any = self.frame[heading.name][row]
        log = float(self.logs[heading.name][row]) if heading.name in self.logs else np.nan
        value = value.to_list() if isinstance(value, pl.Series) else value
        if heading.is_check:
            return "holds" if value else "fails"
        return phrases.cell(heading, value, None if np.isnan(log) else log, digits)

    def record(self, headings: Sequence[Heading], row: int) -> dict[str, str]:
        """By summary, with an interval in one piece."""
        digits, record = self._digits(headings, row), dict[str, str]()
        for heading in headings:
            is_located = heading.function in ("mean", "median", "mode", "quantile", "mle")
            is_end = heading.gives in (Gives.INTERVAL, Gives.SET)
            text = self.printed(heading, row, digits if is_located or is_end else 4)
            if not is_end or heading.name == f"{heading.owner}_low":
                record[heading.owner] = text
            elif heading.name == f"{heading.owner}_high":
                record[heading.owner] += f" to {text}"
            elif text not in ("none", "undefined"):
                record[heading.owner] += f", without {text}"
        return record

    def _digits(self, headings: Sequence[Heading], row: int) -> int:
        """Enough to tell apart the ends of the narrowest interval."""
        owners = {h.owner for h in headings if h.gives in (Gives.INTERVAL, Gives.SET)}
        ends = [(self.frame[f"{o}_low"][row], self.frame[f"{o}_high"][row]) for o in owners]
        known = [(low, high) for low, high in ends if low is not None and high is not None]
        return max((words.distinct_digits(low, high - low) for low, high in known), default=4)


@dataclass(frozen=True)
class Grid:
    results: Results

    @cached_property
    def _group_starts(self) -> Index:
        """The first unit of each group, then the number of units. A unit is a group's step."""
        units, cells = self.results.shape[0], prod(self.results.shape[1:])
        if not self.results.cumulative:
            return np.arange(units + 1)
        if not self.results.by:
            return np.array([0, units])
        steps = self.results.scan().select("step").with_row_index("row")
        first = steps.filter(pl.col("step") == 1, pl.col("row") % cells == 0)
        rows = first.collect(engine="streaming")["row"].to_numpy()
        return np.append(rows // cells, units).astype(np.intp)

    @cached_property
    def counts(self) -> dict[str, int]:
        return {
            GROUP: len(self._group_starts) - 1,
            PRIOR: self.results.shape[1],
            **{axis.name: axis.count for axis in self.results.axes},
        }

    def steps(self, position: Position) -> int:
        return int(np.diff(self._group_starts[position[GROUP] :][:2])[0])

    def rows(self, position: Mapping[str, int | Index], step: Index | None = None) -> Index:
        """Indices broadcast together. Without `step`, each group's last."""
        group, starts = position[GROUP], self._group_starts
        unit = starts[group + 1] - 1 if step is None else starts[group] + step
        indices = [unit, *(position[name] for name in self.counts if name != GROUP)]
        return np.ravel(np.ravel_multi_index(np.broadcast_arrays(*indices), self.results.shape))

    @cached_property
    def focus(self) -> Position:
        """The cell nearest to the one that the report describes."""
        origin = dict.fromkeys(self.counts, 0)
        if not self.results.portrait.is_baseline:
            return origin
        return origin | {axis.name: self._nearest(axis, origin) for axis in self.results.axes}

    def _nearest(self, axis: SweepAxis, origin: Position) -> int:
        indices = thinned(axis.count, 5000)
        rows = self.results.stored.rows_at(self.rows({**origin, axis.name: indices}))
        gaps = rows[axis.name].to_numpy() - float(self.results.portrait.at[axis.name])
        return int(indices[np.argmin(abs(gaps))])

    def scenarios(self, along: str | None, most: int) -> tuple[list[Position], int]:
        """A few combinations of the other dimensions, the focus among them; and how many exist."""
        others = {name: count for name, count in self.counts.items() if name != along}
        total = prod(others.values())
        spread = (thinned(count, most).tolist() for count in others.values())
        if total > most and sum(count > 1 for count in others.values()) > 1:
            every = zip(*np.unravel_index(thinned(total, most), [*others.values()]), strict=True)
            combinations = [[int(index) for index in each] for each in every]
        else:
            combinations = [list(each) for each in islice(product(*spread), most)]
        found = [self.focus | dict(zip(others, each, strict=True)) for each in combinations]
        return (found if self.focus in found else [self.focus, *found[1:]]), total

    def varying_keys(self, *but: str) -> list[str]:
        """The table's first columns that tell scenarios apart."""
        results = self.results
        keys = [*results.by, *["prior"] * (self.counts[PRIOR] > 1)]
        keys += [axis.name for axis in results.axes if axis.count > 1]
        return [key for key in keys if key not in but]

    def excerpt(self, rows: Index) -> Excerpt:
        """In the order given."""
        distinct, order = np.unique(rows, return_inverse=True)
        frame = self.results.stored.rows_at(distinct)
        spent = np.zeros(len(distinct), dtype=bool)
        for heading in self.results.headings:
            if heading.function in WITH_LOGS:
                spent |= out_of_digits(heading, frame[heading.name].to_numpy())
        logs: dict[str, Array] = {}
        for part in _batches(np.flatnonzero(spent)):
            for name, values in self.results.logs_at(distinct[part]).items():
                logs.setdefault(name, np.full(len(distinct), np.nan))[part] = values
        return Excerpt(frame, logs)[order]

    @cached_property
    def primary(self) -> Excerpt:
        """A row for each group: its baseline, or else its first cell."""
        if self.results.baseline.height:
            return Excerpt(self.results.baseline, self.results.baseline_logs)
        return self.excerpt(self.rows({**self.focus, GROUP: np.arange(self.counts[GROUP])}))


def out_of_digits(heading: Heading, values: Array) -> NDArray[np.bool_]:
    return np.asarray(
        (values < 1e-300) | (values > (1 - 1e-12 if heading.function == "prob" else 1e300))
    )


def _batches(indices: Index, size: int = 512) -> Iterator[Index]:
    return (indices[first : first + size] for first in range(0, len(indices), size))
