"""Puts the scores of an evaluation into the words and cells that the terminal and the page share."""

from collections import Counter
from typing import get_args

from landlordd.client.evaluation.scores import Evaluation, Score
from landlordd.client.evaluation.statistics import CONFIDENCE
from landlordd.spec.format import count, dollars, table
from landlordd.spec.result import Evidence
from landlordd.spec.text import one_line, some_of

COLUMNS = ("Solved", "Rate", f"{CONFIDENCE:.0%} interval", "Spent", "$/solved", "Min/solved", "False complete")
OUTCOMES = {"solved": "solved", "failed": "failed", "not_run": "not run", "not_graded": "not graded"}

_MAX_REASONS = 3


def name_of(score: Score) -> str:
    return one_line(score.name, 60)


def cells(score: Score) -> list[str]:
    """Return a text for each of `COLUMNS`. A control has only a count."""
    solved = f"{round(score.solved, 2):g} of {score.graded_tasks}"
    if score.control:
        return [solved, *["-"] * (len(COLUMNS) - 1)]
    return [
        solved,
        "-" if score.rate is None else f"{score.rate:.0%}",
        "-" if score.interval is None else "{:.0%} to {:.0%}".format(*score.interval),
        dollars(score.dollars),
        "-" if score.dollars_per_solved is None else dollars(score.dollars_per_solved),
        "-" if score.minutes_per_solved is None else f"{score.minutes_per_solved:,.1f}",
        str(score.false_complete),
    ]


def wrong_controls(evaluation: Evaluation) -> list[str]:
    """Name the tasks on which a control got the wrong grade."""
    lines = []
    for score in evaluation.configurations:
        if score.is_wrong_control:
            wrong, what = (
                ("failed", "The true patch failed")
                if score.control == "true_patch"
                else ("solved", "Doing nothing passed")
            )
            tasks = dict.fromkeys(one_line(each.task, 60) for each in score.tries if each.outcome == wrong)
            lines.append(f"{what} the hidden tests of {some_of(tasks)}. Fix or remove such a task.")
    return lines


def left_out(evaluation: Evaluation) -> list[str]:
    """Say how many tries of each configuration have no grade, and the most common reasons."""
    lines = []
    for score in evaluation.configurations:
        for outcome in ("not_run", "not_graded"):
            reasons = Counter(one_line(each.reason or "") for each in score.tries if each.outcome == outcome)
            if reasons:
                why = "; ".join(reason for reason, _ in reasons.most_common(_MAX_REASONS) if reason)
                amount = f"{reasons.total():,} of {len(score.tries):,} {OUTCOMES[outcome]}"
                lines.append(f"{name_of(score)}: {amount}" + (f" ({why})" if why else ""))
    return lines


def comparisons(evaluation: Evaluation) -> list[str]:
    lines = []
    for score in evaluation.configurations:
        if found := score.comparison:
            judgement = "is unlikely to be chance" if found.p_value < 1 - CONFIDENCE else "could be chance"
            p_value = "p < 0.001" if found.p_value < 0.001 else f"p = {found.p_value:.2g}"
            lines.append(
                f"{name_of(score)} did better than {one_line(found.against, 60)} on {count(found.better, 'task')}, "
                f"worse on {found.worse:,} and the same on {found.same:,}."
                + (f" That {judgement} ({p_value})." if found.better != found.worse else "")
            )
    return lines


def evidence_rows(evaluation: Evaluation) -> list[list[str]]:
    """Return a table, headings first, of the complete jobs that were wrong. It is empty if no job was complete."""
    scores = [score for score in evaluation.configurations if score.by_evidence]
    kinds = [kind for kind in get_args(Evidence) if any(kind in score.by_evidence for score in scores)]

    def cell(score: Score, kind: str) -> str:
        verdicts = score.by_evidence.get(kind)
        return f"{verdicts.wrong:,} of {verdicts.complete:,}" if verdicts else "-"

    rows = [[name_of(score), *(cell(score, kind) for kind in kinds)] for score in scores]
    return [["Configuration", *map(str.capitalize, kinds)], *rows] if rows else []


def as_text(evaluation: Evaluation) -> list[str]:
    """Lay the report out for a terminal."""
    scores = [["Configuration", *COLUMNS], *([name_of(score), *cells(score)] for score in evaluation.configurations)]
    evidence = evidence_rows(evaluation)
    sections = [
        _table(scores),
        wrong_controls(evaluation),
        comparisons(evaluation),
        _titled("Jobs that ended complete and were wrong, by their evidence:", _table(evidence)),
        _titled("Tries with no grade, which count neither way:", left_out(evaluation)),
        [evaluation.note],
    ]
    return [line for section in sections if section for line in ("", *section)][1:]


def _table(rows: list[list[str]]) -> list[str]:
    return table([[heading.upper() for heading in rows[0]], *rows[1:]]) if rows else []


def _titled(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"  {line}" for line in lines)] if lines else []
