from priorsweep.plugin import Files, ReportFormat, Results, hookimpl, words

API_VERSION = 1


def render(results: Results) -> Files:
    lines = [words.check_sentence(check, results.rows) for check in results.checks.values()]
    return {"checks.txt": "\n".join(lines) + "\n"}


@hookimpl
def priorsweep_reports() -> list[ReportFormat]:
    return [ReportFormat("text", render)]
