"""Scheduled workflows that run a folder of specs and keep the reports."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from priorsweep.errors import SpecError
from priorsweep.scaffold.writing import render

PATHS = {"github": Path(".github/workflows/priorsweep.yml"), "gitlab": Path(".gitlab-ci.yml")}
PLACEHOLDER = "./path/to/priorsweep"


def workflow(service: str, specs: Path, sources: Sequence[str]) -> dict[Path, str]:
    """`sources` are what pip installs: priorsweep, then any plugins."""
    folder = specs.resolve()
    if not folder.is_relative_to(here := Path.cwd().resolve()):
        raise SpecError(
            f"a workflow sees only its repository, and {specs} lies outside this folder. "
            "Run init at the top of the repository."
        )
    if sources and not ("/" in sources[0] or sources[0].startswith(".")):
        raise SpecError(
            f'--install is "{sources[0]}", which pip would look for on an index, and priorsweep '
            "is on none. Give a git URL (git+https://...) or a path (./...)."
        )
    text = render(
        f"{service}.yml",
        specs=_word(folder.relative_to(here).as_posix()),
        sources=" ".join(_word(_for_pip(source)) for source in sources or [PLACEHOLDER]),
        needs_editing=not sources,
    )
    return {PATHS[service]: text}


def _for_pip(source: str) -> str:
    """pip takes a URL for an archive unless it starts with git+."""
    return f"git+{source}" if re.match(r"(https?|ssh)://.*\.git(@[^/]+)?$", source) else source


def _word(text: str) -> str:
    if not text.isprintable() or "${{" in text or text.startswith("-"):
        raise SpecError(f"a workflow cannot hold {text!r}. Give a plain URL or path.")
    return shlex.quote(text)
