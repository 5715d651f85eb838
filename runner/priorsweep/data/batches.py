"""A source's rows a batch at a time, with columns found by the spec's names for them."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from priorsweep.arrays import Index
from priorsweep.data.cells import text_of
from priorsweep.data.labels import LabelCodes, as_text
from priorsweep.data.source import LINE, Reading, Request, folded
from priorsweep.errors import SpecError, dotted


@dataclass(frozen=True)
class RowLocation:
    """Where a row is in its source: its index from 0, and its line if it has one."""

    origin: str
    row: int
    line: int | None

    def error(self, message: str) -> SpecError:
        row = f"row {self.row + 1}: " if self.line is None else ""
        return SpecError(row + message, file=self.origin, line=self.line)


@dataclass
class Batch:
    """Consecutive rows of a source, from its row `start`."""

    frame: pl.DataFrame
    names: dict[str, str]
    """The source's name for each column that the spec names."""
    label_codes: defaultdict[str, LabelCodes]
    origin: str
    start: int
    _codes: dict[str, Index] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.frame.height

    def cells(self, column: str) -> pl.Series:
        return self.column(self.names[column])

    def column(self, name: str) -> pl.Series:
        """A column by the source's name for it. Unnamed, or polars may take that for a pattern."""
        return self.frame[name].alias("")

    def codes(self, column: str) -> Index:
        if column not in self._codes:
            self._codes[column] = self.label_codes[folded(column)].encode(self.cells(column))
        return self._codes[column]

    def labels(self, column: str) -> list[str]:
        """The column's distinct labels so far, by code."""
        return self.label_codes[folded(column)].labels

    def map(self, column: str, function: Callable[[str], int]) -> Index:
        """A function of each row's text, computed once for each distinct label."""
        codes = self.codes(column)
        return self.label_codes[folded(column)].mapped(function).take(codes)

    def text(self, column: str, row: int) -> str:
        return text_of(self.cells(column)[row])

    def location(self, row: int) -> RowLocation:
        line = self.frame[LINE][row] if LINE in self.frame.columns else None
        return RowLocation(self.origin, self.start + row, line)


class Batches:
    """One pass over a reading, which also hashes it."""

    def __init__(self, read: Callable[[], Reading], request: Request, pinned: str | None) -> None:
        self._read, self.reading, self.request, self.pinned = read, read(), request, pinned
        self.label_codes: defaultdict[str, LabelCodes] = defaultdict(LabelCodes)
        self.origin, self.rows, self.sha256 = self.reading.origin, 0, ""

    def __iter__(self) -> Iterator[Batch]:
        file, of_rows = self.reading.file, hashlib.sha256()
        with ThreadPoolExecutor(1) as background, closing(self._frames()) as frames:
            of_file = background.submit(_sha256, file) if file else None
            if of_file and self.pinned is not None:
                self._check(of_file.result())
            for frame in frames:
                if frame.is_empty():
                    continue
                if not file:
                    text = pl.DataFrame([as_text(column) for column in frame])
                    of_rows.update(text.write_csv(include_header=not self.rows).encode())
                yield Batch(frame, self._names(frame), self.label_codes, self.origin, self.rows)
                self.rows += frame.height
            self.sha256 = of_file.result() if of_file else of_rows.hexdigest()
        self._check(self.sha256)
        if not self.rows:
            raise SpecError("There are no rows of data. Did the export fail?", file=self.origin)

    def again(self) -> "Batches":
        """Another pass, from the first row."""
        return Batches(self._read, self.request, self.pinned)

    def labels(self, column: str) -> list[str]:
        return self.label_codes[folded(column)].labels

    def _frames(self) -> Generator[pl.DataFrame]:
        """The batches, as a generator whose closing closes the source's file or connection."""
        yield from self.reading.batches

    def _names(self, frame: pl.DataFrame) -> dict[str, str]:
        header = [name for name in frame.columns if name != LINE]
        if self.request.absent_from(header):
            raise SpecError(self.request.lacking(header), file=self.origin)
        names = {}
        for column in self.request.columns:
            alike = [name for name in header if folded(name) == folded(column)]
            exact = [name for name in alike if name.strip() == column.strip()]
            if len(exact or alike) > 1:
                message = f'{len(alike)} columns are named "{column}". Rename all but one.'
                raise SpecError(message, file=self.origin)
            names[column] = (exact or alike)[0]
        return names

    def _check(self, sha256: str) -> None:
        if self.pinned is not None and self.pinned.strip().lower() != sha256:
            key = (*self.request.key, "sha256")
            order = (
                " A pin needs a query with ORDER BY, or the same rows may come in another order."
            )
            is_server = self.reading.file is None and self.reading.query
            raise SpecError(
                f"{dotted(key)} is {self.pinned[:80]}, but the SHA-256 of {self.origin} is "
                f"{sha256}. Restore the data, or update the hash if they were meant to change."
                + order
                * bool(is_server),
                key,
            )


def _sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(2**22):  # 4 MB at a time
            digest.update(block)
    return digest.hexdigest()
