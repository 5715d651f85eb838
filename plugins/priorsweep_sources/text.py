"""A text file, perhaps gzipped, as a stream of lines that all end in a newline."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from priorsweep.plugin import Request, SpecError
from priorsweep.plugin.internal import dotted

BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class TextFile:
    path: Path
    written: str
    declared_encoding: str | None
    request: Request

    @property
    def encoding(self) -> str:
        if self.declared_encoding:
            return self.declared_encoding
        with gzip.open(self.path) if self._gzipped else self.path.open("rb") as file:
            marked = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        return "UTF-16" if marked else "UTF-8"

    @property
    def _gzipped(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with self._stream("strict") as stream:
                yield stream
        except UnicodeError:
            raise self.undecodable() from None
        except (OSError, EOFError, zlib.error) as error:
            raise self.error(f"The file cannot be read ({error}). Is it damaged?") from None

    def error(self, message: str, line: int | None = None) -> SpecError:
        return SpecError(message, file=self.written, line=line)

    def undecodable(self) -> SpecError:
        message = (
            f"The text is not {self.encoding}. Save the file as UTF-8, or set "
            f'{dotted(self.request.key)}.encoding, for example to "cp1252" or "utf-16".'
        )
        try:
            with self._stream("replace") as stream:
                lines = (n for n, line in enumerate(stream, 1) if "\ufffd" in line or "\0" in line)
                return self.error(message, next(lines, None))
        except UnicodeError:
            return self.error(message)

    def _stream(self, errors: str) -> TextIO:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            known = 'Use a name like "utf-8", "cp1252" or "utf-16".'
            raise self.request.error("encoding", f'"{self.encoding}" is unknown. {known}') from None
        if self._gzipped:
            return gzip.open(self.path, "rt", encoding=self.encoding, errors=errors)
        return self.path.open(encoding=self.encoding, errors=errors)
