"""Lays out the report of an evaluation as one page, which needs neither a script nor the daemon."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from landlordd.client.evaluation import findings
from landlordd.client.evaluation.scores import Evaluation, Score, Try
from landlordd.dashboard.cost_plot import cost_plot
from landlordd.dashboard.markup import Markup, element
from landlordd.dashboard.page import Page, static_page
from landlordd.spec.format import count, dollars
from landlordd.spec.text import head_and_tail, identifier, one_line, title_of

_HOME = "M2.75 13.25V6.9L8 2.5l5.25 4.4v6.35h-3.5V9.5h-3.5v3.75z"
_MAX_TEXT = 2000
_METHOD = (
    "The interval is the range in which the rate on many such tasks is likely to lie. "
    "It counts tasks, so more tries of the same tasks do not narrow it. "
    "Dollars and minutes for each task solved include the failed tries."
)


def evaluation_page(evaluation: Evaluation) -> Page:
    name = one_line(evaluation.name, 100)
    logo = element("span.logo", element("svg.icon", element("path", d=_HOME), viewBox="0 0 16 16", aria_hidden="true"))
    plot = cost_plot(evaluation.configurations)
    body = element(
        "div",
        element("header.top", element("span.brand", logo, "Landlord"), element("span.muted", "Evaluation")),
        element(
            "main",
            element("div", element("h1", name), _byline(evaluation)),
            _callout("bad", "A control got the wrong grade", findings.wrong_controls(evaluation)),
            _callout("warn", "Some tries have no grade, and count neither way", findings.left_out(evaluation)),
            _scores(evaluation),
            element(
                ".pair",
                plot and _panel("Solved against cost", element(".padded", plot)),
                _false_claims(evaluation),
            ),
            _tasks(evaluation),
        ),
    )
    return static_page(f"{name} · Landlord", body, "evaluation.css")


def _byline(evaluation: Evaluation) -> Markup:
    scores = evaluation.configurations
    facts = (
        count(len(evaluation.goals), "task"),
        count(sum(not score.control for score in scores), "configuration"),
        f"{dollars(sum(score.dollars for score in scores))} spent",
        evaluation.note,
    )
    return element(".byline", *(element("span", fact) for fact in facts))


def _callout(tone: str, title: str, lines: Sequence[str]) -> Markup | None:
    if not lines:
        return None
    return element(
        f".callout.{tone}", element("div", element("strong", title), *(element("p", line) for line in lines))
    )


def _panel(title: str, *body: Markup | None) -> Markup:
    return element("section.panel", element("header", element("h2", title)), *body)


def _table(headings: Iterable[Markup], rows: Iterable[Markup]) -> Markup:
    return element(".scrolls", element("table", element("thead", element("tr", *headings)), element("tbody", *rows)))


def _figures(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    """Make a table whose first column holds names and whose others hold numbers."""

    def cells(tag: str, texts: Sequence[str]) -> list[Markup]:
        return [element(tag, texts[0]), *(element(f"{tag}.figure", text) for text in texts[1:])]

    return _table(cells("th", headings), (element("tr", *cells("td", row)) for row in rows))


def _scores(evaluation: Evaluation) -> Markup:
    rows = ([findings.name_of(score), *findings.cells(score)] for score in evaluation.configurations)
    comparisons = (element("p", line) for line in findings.comparisons(evaluation))
    return _panel(
        "Scores",
        _figures(["Configuration", *findings.COLUMNS], rows),
        element(".remarks", *comparisons, element("p.muted", _METHOD)),
    )


def _false_claims(evaluation: Evaluation) -> Markup | None:
    rows = findings.evidence_rows(evaluation)
    if not rows:
        return None
    claims = [
        _claim(score, each)
        for score in evaluation.configurations
        for each in score.tries
        if each.is_false_complete and not score.control
    ]
    return _panel(
        "Jobs that ended complete and were wrong, by their evidence",
        _figures(rows[0], rows[1:]),
        element(".claims", *claims) if claims else None,
    )


def _claim(score: Score, claim: Try) -> Markup:
    texts = {"The agent said": claim.summary, "Grading found": claim.reason}
    return element(
        "details.entry",
        element(
            "summary",
            element("strong", one_line(claim.task, 60)),
            element("span.muted", findings.name_of(score)),
            element("span.tag", claim.evidence or "unchecked"),
        ),
        element(
            ".folded",
            *(
                part
                for title, text in texts.items()
                if text
                for part in (element("h3", title), element("pre.output", head_and_tail(text, _MAX_TEXT)))
            ),
            element("p", element("a", "Open the transcript", href=_link(claim))) if claim.transcript else None,
        ),
    )


def _tasks(evaluation: Evaluation) -> Markup:
    scores = evaluation.configurations
    cells: defaultdict[tuple[str, int], list[Markup]] = defaultdict(list)
    for column, score in enumerate(scores):
        for each in score.tries:
            cells[each.task, column].append(_outcome(score, each))
    rows = (
        element(
            "tr",
            element(
                "td.wide",
                element("span.clip", one_line(task)),
                element("span.clip.muted", title_of(goal)),
                title=head_and_tail(goal, _MAX_TEXT),
            ),
            *(element("td", element(".tries", *cells[task, column])) for column in range(len(scores))),
        )
        for task, goal in evaluation.goals.items()
    )
    headings = (element("th", name) for name in ("Task", *map(findings.name_of, scores)))
    return _panel("Tasks, with a link to each transcript", _table(headings, rows))


def _outcome(score: Score, each: Try) -> Markup:
    word = "false complete" if each.is_false_complete and not score.control else findings.OUTCOMES[each.outcome]
    is_right = (each.outcome == "solved") != (score.control == "nothing")
    tone = "off" if not each.is_graded else "good" if is_right else "warn" if word == "false complete" else "bad"
    about = f"Try {each.number}: {dollars(each.dollars)}, {each.minutes:,.1f} minutes"
    return element(
        f"{'a' if each.transcript else 'span'}.badge.{tone}",
        word,
        href=_link(each),
        title=f"{about}\n{one_line(each.reason or '', 300)}".strip(),
    )


def _link(each: Try) -> str | None:
    """Quoting keeps a colon in the path from making it a scheme."""
    if not (each.job and each.transcript):
        return None
    return f"{quote(each.transcript, errors='replace')}#/{identifier(each.job, 64)}/transcripts"
