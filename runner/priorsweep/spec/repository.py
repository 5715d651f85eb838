"""A spec's place in its git repository, which is where CI looks for it."""

import os
from pathlib import Path


def in_repository(file: str | Path, otherwise: str | None = None) -> str:
    """Its path from the top of its repository, or from the folder `otherwise`; or else its name."""
    path = Path(os.path.abspath(file))  # noqa: PTH100, for a link keeps its own name
    tops = [folder for folder in path.parents if (folder / ".git").exists()]
    tops.sort(key=lambda top: (top / ".git").is_file())  # as it is in a submodule or a worktree
    top = tops[0] if tops else Path(otherwise or path.parent).absolute()
    is_inside = path.exists() and path.is_relative_to(top)
    return path.relative_to(top).as_posix() if is_inside else path.name
