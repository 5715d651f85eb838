"""All that a plugin may import."""

import pluggy

from priorsweep.errors import SpecError, dotted, listed, suggestion
from priorsweep.interfaces.source import LINE, Reading, Request, Source, folded
from priorsweep.spec.validation import Table

hookimpl = pluggy.HookimplMarker("priorsweep")
API_VERSION = 1

__all__ = [
    "API_VERSION",
    "LINE",
    "Reading",
    "Request",
    "Source",
    "SpecError",
    "Table",
    "dotted",
    "folded",
    "hookimpl",
    "listed",
    "suggestion",
]
