"""The built-in report formats. This loads on every run, so they are imported only to render."""

from collections.abc import Mapping
from functools import partial

from priorsweep.plugin import Files, ReportFormat, Results, hookimpl

API_VERSION = 1


def _report(suffix: str, results: Results) -> Files:
    from priorsweep_reports.documents import report

    return report(results, suffix)


def _index(suffix: str, outcomes: Mapping[str, Results | str]) -> Files:
    from priorsweep_reports.documents import index

    return index(outcomes, suffix)


def _junit(results: Results) -> Files:
    from priorsweep_reports.junit import junit

    return {"junit.xml": junit(results)}


@hookimpl
def priorsweep_reports() -> list[ReportFormat]:
    documents = [
        ReportFormat(suffix, partial(_report, suffix), partial(_index, suffix))
        for suffix in ("html", "md")
    ]
    return [*documents, ReportFormat("junit", _junit)]
