"""The built-in report formats."""

from priorsweep.plugin import ReportFormat, hookimpl

API_VERSION = 1


@hookimpl
def priorsweep_reports() -> list[ReportFormat]:
    return [ReportFormat(n, lambda r, n=n: {f"report.{n}": repr(r.portrait)}) for n in ("html", "md")]
