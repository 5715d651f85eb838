"""All that a plugin may import."""

import pluggy

from priorsweep.errors import SpecError, listed, suggestion
from priorsweep.spec.validation import Table

hookimpl = pluggy.HookimplMarker("priorsweep")
API_VERSION = 1

__all__ = ["API_VERSION", "SpecError", "Table", "hookimpl", "listed", "suggestion"]
