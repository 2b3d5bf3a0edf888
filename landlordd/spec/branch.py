"""Describes the branch that a job's result makes: one commit for each job whose work it holds."""

import re

from pydantic import BaseModel

from landlordd.spec.result import Changes, Evidence
from landlordd.spec.text import one_line

MAX_SUBJECT_CHARS = 72
_SENTENCE_END = re.compile(r"(?<=\w{2}|\w[`)\"'])(?<!\betc)(?<!\bvs)\.(?= +[A-Z])")


class Contribution(BaseModel):
    """A contribution is the work of one job on a branch. The values of the job's variables are hidden in its texts."""

    job: str
    goal: str = ""
    """This is empty if a job of an earlier release stored nothing about the jobs before it."""
    status: str = ""
    evidence: Evidence | None = None
    summary: str = ""
    role: str | None = None
    """This names the tenant whose files were taken in place of the job's result."""
    landed_by: str | None = None
    """This names the job that brought the work onto another commit."""
    created: str = ""
    ended: str = ""
    dollars: float = 0
    warnings: list[str] = []
    tests_touched: list[str] = []
    issues: list[str] = []
    """These are the addresses of the issues that it was for."""
    feedback: list[str] = []
    """These identify the review comments and failed checks that it was given."""

    @property
    def subject(self) -> str:
        return subject_of(self.goal) or f"Apply Landlord job {self.job}"


class Branch(BaseModel):
    """A branch is all that a job's result adds to the files that were uploaded."""

    contributions: list[Contribution]
    changes: Changes


def subject_of(goal: str) -> str:
    """Return the goal's first line if that fits a commit's subject, or else its first sentence or first words."""
    line = one_line(goal.strip().partition("\n")[0], 1000)
    line = re.sub(r"^#{1,6} ", "", line)
    if len(line) > MAX_SUBJECT_CHARS:
        line = _SENTENCE_END.split(line, maxsplit=1)[0]
    line = re.sub(r"(?<![ .])[.:]$", "", line)
    if len(line) <= MAX_SUBJECT_CHARS:
        return line
    words = line[:MAX_SUBJECT_CHARS].rpartition(" ")[0].rstrip(",;:")
    return f"{words or line[: MAX_SUBJECT_CHARS - 1]}…"
