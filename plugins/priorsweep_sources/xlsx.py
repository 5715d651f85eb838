"""What an xlsx file says of its cells and fastexcel does not: errors, formulas and merges."""

import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

UNCALCULATED = "#UNCALCULATED!"
"""Stands for the value of a formula that was never calculated."""

_ERROR = re.compile(rb'(<(?:\w+:)?c [^>]*?\bt=)"e"')
_FORMULA = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)c\b(?P<attributes>[^>]*)>\s*<(?P=prefix)f\b(?:[^>]*/>|[^<]*<[^>]*>)\s*"
    rb"(?:<(?P=prefix)v\s*/>|<(?P=prefix)v>(?P<value>0?)</(?P=prefix)v>)?\s*</(?P=prefix)c>"
)
_MERGE = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')


class Xlsx:
    def __init__(self, path: Path) -> None:
        with zipfile.ZipFile(path) as book:
            self.parts = {name: book.read(name) for name in book.namelist()}
        self.stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', self.parts["xl/workbook.xml"]))
        """Whether the program that wrote the file left the calculating to the one that opens it."""

    def with_errors_as_text(self) -> bytes:
        """The file, with errors and uncalculated formulas as text, which fastexcel keeps."""
        with zipfile.ZipFile(copy := BytesIO(), "w") as book:
            for name, part in self.parts.items():
                is_sheet = "worksheets/" in name
                text = _ERROR.sub(rb'\1"str"', part) if is_sheet and b't="e"' in part else part
                has_formulas = is_sheet and re.search(rb"[<:]f[ >]", part)
                book.writestr(name, _FORMULA.sub(self._marked, text) if has_formulas else text)
        return copy.getvalue()

    def merges(self, sheet: str) -> Iterator[tuple[range, range]]:
        """The columns, from 0, and the lines of each merged range."""
        parts = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        sheets, links = (ElementTree.fromstring(self.parts[part]) for part in parts)
        ids = next(
            x.attrib.values() for x in sheets.iterfind("*/{*}sheet") if x.get("name") == sheet
        )
        target = next(link.attrib["Target"] for link in links if link.get("Id") in ids)
        cells = self.parts[target[1:] if target.startswith("/") else f"xl/{target}"]
        for left, top, right, bottom in _MERGE.findall(cells):
            yield range(_column(left), _column(right) + 1), range(int(top), int(bottom) + 1)

    def _marked(self, cell: re.Match[bytes]) -> bytes:
        """A formula whose value is empty or 0, marked unless that is its result."""
        if not self.stale and (cell["value"] or b't="str"' in cell["attributes"]):
            return cell[0]
        prefix, attributes = cell["prefix"], re.sub(rb' t="\w+"', b"", cell["attributes"])
        value = b"<%bv>%b</%bv>" % (prefix, UNCALCULATED.encode(), prefix)
        return b'<%bc%b t="str">%b</%bc>' % (prefix, attributes, value, prefix)


def _column(letters: bytes) -> int:
    return int(sum((x - ord("A") + 1) * 26**place for place, x in enumerate(letters[::-1]))) - 1
