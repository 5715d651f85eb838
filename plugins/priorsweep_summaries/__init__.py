"""The built-in functions of summaries and checks."""

from priorsweep.plugin import Summary, hookimpl
from priorsweep_summaries import estimates, evidence

API_VERSION = 1


@hookimpl
def priorsweep_summaries() -> list[Summary]:
    return [*estimates.SUMMARIES, *evidence.SUMMARIES]
