"""Writes the messages of a job's commits, and finds those commits again by the last line of their message.

That line survives a rebase, and the squash that a forge makes of a pull request.
"""

import re
import textwrap
from typing import NamedTuple

from landlordd.client.git.command import Git
from landlordd.spec.branch import MAX_SUBJECT_CHARS, Contribution, subject_of
from landlordd.spec.text import defuse, inert, one_line

UNCOMMITTED = "Add uncommitted changes"
_MAX_SEARCHED = 1000
_MARK = re.compile(r"^Landlord job ([a-z][a-z0-9]{5}), ([^\n]+)\.$", re.MULTILINE)
_UNCOMMITTED_MARK = "As they were submitted for Landlord job "
_LIST_ITEM = re.compile(r"\s*(?:[-*+]|\d+\.)\s+|\s*")


class MarkedCommit(NamedTuple):
    """This is a commit whose message says that it holds the work of a job."""

    id: str
    authored: int
    job: str
    state: str


def state_of(about: Contribution) -> str:
    state = f"files of {inert(one_line(defuse(about.role), 60))}" if about.role else about.status or "earlier work"
    return f"{state}, landed by job {about.landed_by}" if about.landed_by else state


def safe_subject(about: Contribution) -> str:
    subject = subject_of(_safe(about.goal))
    # A rebase would fold such a commit into another, or it could pass for the work of another job.
    return re.sub(r"^(fixup!|squash!|amend!|Landlord job )", r"Apply: \1", subject) or about.subject


def message_of(about: Contribution) -> tuple[str, str]:
    """Return the subject and the body. The body has the rest of the goal, and the summary."""
    mark = f"Landlord job {about.job}, {state_of(about)}." if about.job else "A follow-up started from it."
    if not about.goal and not about.status:
        return "Add the work of earlier jobs", mark
    goal, subject = _safe(about.goal).strip(), safe_subject(about)
    first, _, rest = goal.partition("\n")
    is_said = one_line(first, 1000).lstrip("# ").rstrip(".:") == subject.lstrip("# ").rstrip(".:")
    parts = [_wrapped(rest if is_said else goal), _wrapped(_safe(about.summary)), mark]
    # One part could end with a keyword, and the next begin with the number of an issue.
    subject, _, body = inert("\n\n".join(filter(None, [subject, *parts]))).partition("\n\n")
    return subject, body


def uncommitted_body(first: Contribution) -> str:
    return f"{_UNCOMMITTED_MARK}{first.landed_by or first.job}."


def job_with_uncommitted(git: Git, *revisions: str) -> str | None:
    """Return a job whose source's uncommitted files are a commit among these revisions."""
    options = ("--no-show-signature", "--encoding=UTF-8", f"--grep=^{_UNCOMMITTED_MARK}", "--format=%B")
    found = re.search(rf"^{_UNCOMMITTED_MARK}(\w+)\.$", git.line("log", *options, *revisions, "--"), re.MULTILINE)
    return found[1] if found else None


def marked_commits(git: Git, *revisions: str) -> list[MarkedCommit]:
    """Return the commits of jobs among these revisions, newest first. A revision that does not exist is left out."""
    options = ("-z", "--topo-order", f"-{_MAX_SEARCHED}", "--ignore-missing", "--no-show-signature", "--encoding=UTF-8")
    found = []
    for record in git.records("log", *options, "--grep=^Landlord job ", "--format=%H %at %B", *revisions, "--"):
        commit, authored, message = record.split(" ", 2)
        marks = reversed(_MARK.findall(message.replace("\r\n", "\n")))
        found += [MarkedCommit(commit, int(authored), job, state) for job, state in marks]
    return found


def _safe(text: str) -> str:
    return inert(defuse(text))


def _wrapped(text: str) -> str:
    """Wrap the long lines of prose. Code stays as it is, and no line can pass for the one that marks a job."""
    lines, is_fenced = [], False
    for line in text.strip("\n").split("\n"):
        is_fenced ^= line.lstrip().startswith("```")
        if is_fenced or line.startswith(("    ", "\t")):
            lines.append(line.rstrip())
            continue
        item = _LIST_ITEM.match(line)
        indent = " " * min(len(item[0]) if item else 0, 8)
        lines.append(
            textwrap.fill(
                line, MAX_SUBJECT_CHARS, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
        )
    return re.sub(r"(?m)^(?=Landlord job )", " ", "\n".join(lines).strip("\n"))
