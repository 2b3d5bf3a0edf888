"""Makes goals of issues and of the feedback on a pull request. Only comments of people who may push get in."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from landlordd.client.forges.protocol import Comment, Forge, Pull
from landlordd.spec.errors import BadInput
from landlordd.spec.format import count
from landlordd.spec.text import digest, head_and_tail, one_line, scrub, some_of

MAX_GOAL_CHARS = 100_000
_TEXT_CHARS = 30_000
_HUNK_LINES = 8
_ISSUE_URL = re.compile(r"/((?!\.\.?/)[\w.-]+/(?!\.\.?/)[\w.-]+)/issues/([0-9]{1,9})/?(?:[?#].*)?", re.ASCII)
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|[\U000e0000-\U000e007f]", re.DOTALL)
"""A forge's page shows none of this."""


@dataclass(frozen=True)
class IssueGoal:
    """This is the goal that an issue and its comments make."""

    goal: str
    name: str
    url: str
    warnings: list[str]


@dataclass(frozen=True)
class FeedbackGoal:
    """This is the goal that the new feedback on a pull request makes."""

    goal: str
    ids: list[str]
    """These identify the comments and checks, so that the next follow-up leaves them out."""
    warnings: list[str]


def _issue_reference(forge: Forge, written: str) -> tuple[str, int]:
    """Return the repository and the number for N, #N or an issue's address. Raises BadInput."""
    written, site = written.strip(), forge.repository.site
    if re.fullmatch(r"#?[0-9]{1,9}", written):
        return forge.repository.name, int(written.lstrip("#"))
    if written.lower().startswith(site.lower()) and (found := _ISSUE_URL.fullmatch(written[len(site) :])):
        return found[1], int(found[2])
    raise BadInput(f'--issue: "{one_line(written, 200)}" is neither a number nor the address of an issue on {site}')


def issue_goals(forge: Forge, references: Iterable[str], *, with_comments: bool = True) -> list[IssueGoal]:
    """Raises BadInput or Unavailable."""
    wanted = dict.fromkeys([_issue_reference(forge, written) for written in references])
    return [_issue_goal(forge, repository, number, with_comments) for repository, number in wanted]


def _issue_goal(forge: Forge, repository: str, number: int, with_comments: bool) -> IssueGoal:
    issue = forge.issue(repository, number)
    if issue.is_pull_request:
        raise BadInput(f"--issue: #{number} is a pull request, not an issue")
    comments, warnings = _of_writers(forge, issue.comments if with_comments else [], f"issue #{number}")
    text = issue.text
    if not (can_write := forge.can_write(issue.author)):
        text = _HIDDEN.sub("", text)
        lacks = "whose write access the token may not look up" if can_write is None else "who has no write access"
        author = issue.author or "a deleted account"
        warnings.append(f"issue #{number} was written by {author}, {lacks}, and is the goal all the same: read it")
    if not issue.is_open:
        warnings.append(f"issue #{number} is closed")
    title = one_line(_HIDDEN.sub("", issue.title), 300) or f"Issue {number}"
    goal = _joined([title, _cut(text), *map(_quoted, comments)])
    name = one_line("".join(filter(str.isprintable, f"#{number} {title}")), 80)
    return IssueGoal(goal, name, issue.url, warnings)


def feedback_goal(forge: Forge, pull: Pull, seen: Iterable[str]) -> FeedbackGoal:
    """`seen` identifies what earlier follow-ups were given. Raises BadInput if nothing else is there."""
    known = set(seen)
    # A comment that was edited counts as new.
    said = {f"{each.id}-{digest(each.text)[:8]}": each for each in forge.review_comments(pull.number)}
    new = {each: key for key, each in said.items() if key not in known}
    comments, warnings = _of_writers(forge, list(new), f"pull request #{pull.number}")
    failed = {f"check-{digest(pull.head, each.name)}": each for each in forge.failed_checks(pull.head)}
    failed = {key: each for key, each in failed.items() if key not in known}
    if not (comments or failed):
        raise BadInput("; ".join([f"{pull.url} has no new review comment and no newly failed check", *warnings]))
    title = "Address the review comments" if comments else "Fix the failed checks"
    checks = (f'The check "{one_line(each.name)}" failed.\n{_cut(each.detail)}' for each in failed.values())
    opening = f"This is the new feedback on pull request {pull.number}. Say in your summary how you met each point."
    goal = _joined([title, opening, *map(_quoted, comments), *checks])
    return FeedbackGoal(goal, [*(new[each] for each in comments), *failed], warnings)


def _of_writers(forge: Forge, comments: Sequence[Comment], where: str) -> tuple[list[Comment], list[str]]:
    """Return the comments that may reach a model, and warnings about the rest."""
    written = [each for each in comments if each.text.strip()]
    warnings = []
    for access, why in ((False, "without write access"), (None, "whose write access the token may not look up")):
        if authors := [
            each.author or "a deleted account" for each in written if forge.can_write(each.author) is access
        ]:
            left_out = count(len(authors), "comment")
            warnings.append(f"left out {left_out} on {where} by people {why}: {some_of(dict.fromkeys(authors), 5)}")
    return [each for each in written if forge.can_write(each.author)], warnings


def _quoted(comment: Comment) -> str:
    place = f" on {one_line(comment.place, 500)}" if comment.place else ""
    hunk = [f"    {line[:200]}" for line in comment.hunk.splitlines()[-_HUNK_LINES:]]
    return "\n".join([f"{comment.author} commented{place}:", *hunk, _cut(comment.text)])


def _cut(text: str) -> str:
    return head_and_tail(text.replace("\r\n", "\n").strip(), _TEXT_CHARS)


def _joined(parts: Iterable[str]) -> str:
    goal: str = scrub(head_and_tail("\n\n".join(part.rstrip() for part in parts if part), MAX_GOAL_CHARS))
    return goal
