"""Text tables, a block at a time, with every cell left as text and every row's line known.

polars reads a block in which each line is one regular row. The csv module reads any other.
"""

import csv
import re
from collections.abc import Iterator
from io import StringIO
from typing import TextIO

import polars as pl

from priorsweep.plugin import LINE
from priorsweep.plugin.internal import dotted, folded
from priorsweep_sources.frames import distinct, text_frame, without_empty_rows
from priorsweep_sources.header import HEADER_LINES, SPACES, find_header, spaced
from priorsweep_sources.text import BYTE_ORDER_MARK, TextFile

BLOCK = 2**22
"""Characters in a batch."""
LONGEST_LINE = 2**24
RULE = re.compile(r"^(?=.*--)[-+|: ]+$|^\(\d+ rows?\)$", re.MULTILINE)
"""A line that Markdown or a database's shell draws around rows."""
THOUSANDS = r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$"


def delimited_batches(
    file: TextFile, marks_given: bool, warnings: list[str]
) -> Iterator[pl.DataFrame]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    with file.open() as stream:
        yield from (table := TextTable(file, stream, marks_given))
    if 0 < table.widest < table.named:
        warnings.append(
            f"{file.written}:{table.header_line}: The header has {table.named} names, but no row "
            f"has more than {table.widest} values. If a name holds the separator, the columns "
            "after it are shifted: put it in quotes."
        )


class TextTable:
    def __init__(self, file: TextFile, stream: TextIO, marks_given: bool) -> None:
        self.file, self.stream = file, stream
        block = self._next_block().removeprefix(BYTE_ORDER_MARK)
        head = [f"{line}\n" for line in block.split("\n", HEADER_LINES)[:HEADER_LINES]]
        header = find_header(head, file)
        self.names, self.separator = distinct(header.names), header.separator
        self.lines_read = self.header_line = header.end
        self.named = max(place for place, name in enumerate(self.names, 1) if name.strip())
        self.widest = self.named if self.separator == SPACES else 0
        """The most values in a row, until one fills the header."""
        measured = set(map(folded, file.request.measured))
        self.measured = [i for i, name in enumerate(self.names) if folded(name) in measured]
        self.block = block[sum(map(len, head[: header.end])) :] or self._next_block()
        self.ruled = self.separator in ("|", SPACES) and bool(RULE.match(self.block))
        for column in file.request.columns:
            if (count := sum(name.strip() == column.strip() for name in self.names)) > 1:
                message = f'{count} columns are named "{column}". Rename all but one.'
                raise file.error(message, header.end)
        wanted = () if marks_given or self.separator == "," else file.request.columns
        self.doubted = [name for name in self.names if folded(name) in map(folded, wanted)]
        """The columns that have yet to show whether a point is their decimal mark."""

    def __iter__(self) -> Iterator[pl.DataFrame]:
        while self.block:
            if self.ruled:
                self.block = RULE.sub("", self.block)
            frame = self._regular() if self.widest >= self.named or self._starts_full() else None
            frame = self._irregular() if frame is None else frame
            if not frame.is_empty():
                if self.doubted and "." in self.block:
                    self.doubted = [name for name in self.doubted if self._in_doubt(frame, name)]
                yield without_empty_rows(frame)
            self.block = self._next_block()

    def _starts_full(self) -> bool:
        """Whether the block's first line fills the header. polars pads short rows in silence."""
        line = re.sub(r'"[^"]*"?', "", self.block.partition("\n")[0])
        self.widest = max(self.widest, line.count(self.separator) + 1)
        return self.widest >= self.named

    def _in_doubt(self, frame: pl.DataFrame, name: str) -> bool:
        """Whether the column has no point so far. Refuses one that may separate thousands."""
        cells = frame[name].alias("")
        rows = cells.str.contains(".", literal=True).arg_true()
        rows = rows.filter(cells.gather(rows).str.contains(r"\.\d"))
        pointed = cells.gather(rows)
        if pointed.is_empty():
            return True
        signs = [
            self.separator == ";",
            pointed.str.contains(".000", literal=True).all(),
            cells.str.contains(r"^\s*[1-9]\d{0,2}\s*$").any(),
        ]
        alike = sum(signs) >= 2 and pointed.str.contains(THOUSANDS).all()
        if alike and not re.search(r"(?<![\w.:])0\.\d", self.block):
            text, data = pointed[0].strip(), dotted(self.file.request.key)
            raise self.file.error(
                f'"{name.strip()}" is "{text}", which may be {float(text):g} or '
                f'{text.replace(".", "")}. If "." is the decimal mark, set {data}.decimal = ".". '
                f'If it separates thousands, set {data}.thousands = ".".',
                frame[LINE][rows[0]],
            )
        return False

    def _regular(self) -> pl.DataFrame | None:
        block, quoted = self.block, '"' in self.block
        if self.separator == SPACES or (quoted and not self._plainly_quoted()):
            return None
        # polars would take a first row like x^2 for the start of compressed data.
        padding = self.separator.join("-" * len(self.names))
        try:
            frame = pl.read_csv(
                f"{padding}\n{block}".encode(),
                has_header=False,
                infer_schema_length=0,
                separator=self.separator,
                quote_char='"' if quoted else None,
                schema={str(index): pl.String for index in range(len(self.names))},
            ).slice(1)
        except pl.exceptions.PolarsError:
            return None
        frame.columns = self.names
        start, self.lines_read = self.lines_read + 1, self.lines_read + frame.height
        return frame.with_row_index(LINE, start).select(pl.nth(range(1, frame.width + 1)), LINE)

    def _plainly_quoted(self) -> bool:
        """Whether quotes only ever enclose a whole cell, on one line."""
        between = f"\\x{ord(self.separator):02x}"
        cell = f'(?:"(?:[^"\\n]|"")*"|[^"\\n{between}]*)'
        return bool(pl.Series([self.block]).str.contains(f"^{cell}(?:[\\n{between}]{cell})*$")[0])

    def _irregular(self) -> pl.DataFrame:
        width, rows, lines = len(self.names), [], []
        for line, cells in self._records():
            if not "".join(cells).strip():
                continue
            if "".join(cells[width:]).strip() or (self.separator == SPACES and len(cells) < width):
                raise self.file.error(self._ragged(cells), line)
            self.widest = max(self.widest, len(cells))
            rows.append(cells[:width] + [""] * (width - len(cells)))
            lines.append(line)
        return text_frame(self.names, rows, lines)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The block's rows, each with its first line. A quoted cell may run past the block."""
        block = StringIO(self.block)
        record: list[str] = []

        def lines() -> Iterator[str]:
            while line := block.readline() or (record and self._next_line()):
                record.append(line)
                yield line
            record.append("")

        rows = (
            (spaced(line, len(self.names)) for line in lines())
            if self.separator == SPACES
            else csv.reader(lines(), delimiter=self.separator, skipinitialspace=True)
        )
        try:
            for cells in rows:
                if len(record) > 1:  # A stray quote would swallow the rows up to the next one.
                    self._require_closed_quotes(record)
                    self._require_one_row(record, cells)
                yield self.lines_read + 1, cells
                self.lines_read += len(record)
                record.clear()
        except csv.Error:
            message = 'A quote (") opens here and is not closed at the end of its cell. Close it.'
            raise self.file.error(message, self.lines_read + 1) from None

    def _require_closed_quotes(self, record: list[str]) -> None:
        next(csv.reader(record, delimiter=self.separator, skipinitialspace=True, strict=True))

    def _require_one_row(self, record: list[str], cells: list[str]) -> None:
        """Refuses a record of which several lines would be rows, were its quotes plain text."""

        def shape(row: list[str]) -> list[bool]:
            return [bool(re.search(r"\d", row[i])) for i in self.measured if i < len(row)]

        lines = [line.split(self.separator) for line in record]
        rows = [row for row in lines if len(row) >= self.named and shape(row) == shape(cells)]
        if len(rows) > 1 and self.named > 1:
            raise self.file.error(
                f'A quote (") opens here and closes on line {self.lines_read + len(record)}, which '
                "makes one cell of whole rows. Remove both, or double them inside a quoted cell.",
                self.lines_read + 1,
            )

    def _ragged(self, cells: list[str]) -> str:
        text = self.separator.join(cells)[:80]
        found = f'"{text}" has {len(cells)} values, but the header has {len(self.names)}.'
        if self.separator == SPACES:
            return f"{found} Write NA for a missing value, and quote a value that has spaces."
        remedy = f'{found} Put quotes around a value that holds "{self.separator}".'
        if self.separator != ",":
            return remedy
        setting = f'{dotted(self.file.request.key)}.decimal = ","'
        return f"{remedy} A decimal comma also needs {setting}."

    def _next_block(self) -> str:
        return self.stream.read(BLOCK) + self._next_line()

    def _next_line(self) -> str:
        if len(line := self.stream.readline(LONGEST_LINE)) == LONGEST_LINE:
            raise self.file.error(f"A line is longer than the limit of {LONGEST_LINE} characters.")
        return line
