"""Differences as lines of plain text, or of Markdown for a pull request."""

import math
from collections.abc import Iterator, Sequence

from priorsweep.results.diff.runs import Changes, Difference
from priorsweep.results.diff.tables import Move
from priorsweep.results.diff.tolerance import is_log
from priorsweep.results.words import markdown, number, place

HEADINGS = ("what", "changed", "old", "new", "by", "largest at")


def as_text(differences: Sequence[Difference], tolerance: float) -> Iterator[str]:
    for difference in differences:
        yield _headline(difference, tolerance)
        for section in _sections(difference):
            yield from ("", section.title)
            yield from (f"  {sentence}" for sentence in section.sentences)
            rows = _table(section)
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            yield from (f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)
        if len(differences) > 1 and _sections(difference):
            yield ""


def as_markdown(differences: Sequence[Difference], tolerance: float) -> Iterator[str]:
    for difference in differences:
        yield from (f"### {markdown(_headline(difference, tolerance))}", "")
        for section in _sections(difference):
            yield from (f"**{section.title}**", "")
            if section.sentences:
                yield from (*(f"- {markdown(sentence)}" for sentence in section.sentences), "")
            if rows := [f"| {' | '.join(map(markdown, row))} |" for row in _table(section)]:
                yield from (rows[0], "|---" * len(_table(section)[0]) + "|", *rows[1:], "")


def _headline(difference: Difference, tolerance: float) -> str:
    if difference.differs:
        return f"{difference.name}: the results differ."
    return f"{difference.name}: the results are the same, to a tolerance of {number(tolerance)}."


def _sections(difference: Difference) -> list[Changes]:
    inputs = difference.inputs
    if not inputs and any(section.moves for section in difference.sections):
        inputs = ["The spec, the data and the versions are as they were."]
    return [Changes("Inputs", inputs)] * bool(inputs) + difference.sections


def _table(section: Changes) -> list[Sequence[str]]:
    width = len(HEADINGS) - all(not move.at for move, _ in section.moves)
    rows = [
        (
            move.column,
            f"{move.count:,} of {compared:,}",
            *_values(move),
            _size(move),
            place(move.at),
        )
        for move, compared in section.moves
    ]
    return [row[:width] for row in (HEADINGS, *rows)] if rows else []


def _values(move: Move) -> tuple[str, str]:
    """With enough digits to tell them apart."""
    pairs = [(number(move.old, digits), number(move.new, digits)) for digits in range(6, 18)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def _size(move: Move) -> str:
    if not all(type(value) in (int, float) for value in (move.old, move.new)):
        return ""
    gap: float = move.new - move.old
    if not math.isfinite(gap):
        return ""
    if is_log(move.function) or not move.old or not move.new or (move.old < 0) != (move.new < 0):
        return "+" * (gap > 0) + number(gap, 3)
    if not 0.1 < move.new / move.old < 10:
        return f"x {number(move.new / move.old, 3)}"
    return f"{'+' * (gap > 0)}{number(100 * gap / abs(move.old), 3)}%"
