"""A format in which results can be reported."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from priorsweep.results import Results

Files = Mapping[str, str | bytes]
"""The content of each file, by its path within the result folder."""


@dataclass(frozen=True)
class ReportFormat:
    name: str
    render: Callable[["Results"], Files]
    index: Callable[[Mapping[str, "Results | str"]], Files] | None = None
    """A page over several runs, from each one's folder name and its results or its error."""
