"""Renders the report of a job as a web page or as Markdown."""


def render_report(document: object, kind: str) -> str:
    """`document` is the report as the API sends it, and `kind` is "html" or "md"."""
    from landlordd.cli.summary import summary
    from landlordd.client.markdown import as_markdown
    from landlordd.dashboard.page import report_page
    from landlordd.spec.views import Report

    report = Report.model_validate(document)
    if kind == "md":
        return as_markdown(report)
    result = report.overview.result
    return report_page(f"{result.id} · Landlord", "\n".join([result.goal, "", *summary(result)]), document).html
