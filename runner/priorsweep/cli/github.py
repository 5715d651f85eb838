"""Annotations and a step summary, where GitHub Actions sets GITHUB_STEP_SUMMARY."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from priorsweep.results import Results
from priorsweep.results.words import check_sentence, markdown


def _escaped(text: str, more: str = "") -> str:
    return "".join(
        f"%{ord(char):02X}" if char in f"%\r\n{more}" else char if char.isprintable() else " "
        for char in text
    )


def annotate(level: str, message: str, file: str | None, line: int | None) -> None:
    if not os.environ.get("GITHUB_STEP_SUMMARY"):
        return
    place = []
    if file:
        path, root = Path(file).absolute(), Path(os.environ.get("GITHUB_WORKSPACE", ".")).absolute()
        shown = path.relative_to(root) if path.is_relative_to(root) else Path(file)
        place.append(f"file={_escaped(shown.as_posix(), ':,')}")
    place += [f"line={line}"] if line else []
    with contextlib.suppress(OSError):
        print(f"::{level} {','.join(place)}::{_escaped(message)}", flush=True)


def annotate_checks(results: Results) -> None:
    for check in results.checks.values():
        if not check.holds:
            level = "warning" if check.severity == "warn" else "error"
            annotate(
                level, check_sentence(check, results.rows), str(results.document.path), check.line
            )


def summarise(outcomes: Mapping[str, Results | str]) -> None:
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    lines = []
    for name, results in outcomes.items():
        if isinstance(results, str):
            lines += [f"### {markdown(name)}: error", "", markdown(results), ""]
            continue
        verdict = "checks hold" if results.holds else "a check fails"
        lines += [
            f"### {markdown(results.title)}: {verdict if results.checks else 'no checks'}",
            "",
        ]
        lines.append(f"- {markdown(name)}: {results.rows:,} rows")
        lines += [f"- {markdown(check_sentence(c, results.rows))}" for c in results.checks.values()]
        lines += [*(f"- Warning: {markdown(warning)}" for warning in results.warnings), ""]
    # The results are safe already, so a summary that cannot be written is no failure.
    with contextlib.suppress(OSError), Path(path).open("a", encoding="utf-8") as file:
        file.write("\n".join(lines) + "\n")
