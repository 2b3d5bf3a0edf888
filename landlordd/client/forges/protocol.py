"""What Landlord needs of a forge, in words that belong to no one forge."""

from dataclasses import dataclass
from typing import Protocol

from landlordd.spec.errors import BadInput


class ForgeRefused(BadInput):
    """The forge answered that it will not do this. The message has its words."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class ForgeRepository:
    """This says where a repository is on a forge."""

    site: str
    """This is the forge's web address, with no slash at its end, such as https://github.com."""
    name: str
    """This is OWNER/REPOSITORY."""


@dataclass(frozen=True)
class Comment:
    """A comment is on an issue, on a pull request or on a line of one."""

    id: str
    """No other comment of any kind has this id."""
    author: str
    text: str
    place: str = ""
    """This is the file and the line that it is about."""
    hunk: str = ""


@dataclass(frozen=True)
class Issue:
    """This is an issue with all its comments, whoever wrote them."""

    number: int
    url: str
    title: str
    text: str
    author: str
    is_open: bool
    is_pull_request: bool
    comments: list[Comment]


@dataclass(frozen=True)
class Pull:
    """This is a pull request as the forge has it."""

    number: int
    url: str
    title: str
    body: str
    branch: str
    head: str
    """This is the commit at the tip of its branch."""
    state: str
    """This is open, closed or merged."""
    is_draft: bool
    is_from_fork: bool


@dataclass(frozen=True)
class FailedCheck:
    """This is a CI run that failed, with what the forge says about it."""

    name: str
    detail: str


class Forge(Protocol):
    """A forge serves one repository. Each method raises ForgeRefused, or Unavailable if trying later may help."""

    repository: ForgeRepository

    def default_branch(self) -> str: ...

    def can_write(self, user: str) -> bool | None:
        """Say whether this user may push to the repository, or return None if the token may not ask that."""

    def issue(self, repository: str, number: int) -> Issue:
        """Return an issue of any repository on this forge."""

    def open_pulls(self) -> list[Pull]: ...

    def pull(self, number: int) -> Pull: ...

    def create_pull(self, branch: str, base: str, title: str, body: str, *, is_draft: bool) -> Pull:
        """If this raises Unavailable, the pull request may have been opened all the same."""

    def update_pull(self, pull: Pull, body: str, *, is_draft: bool) -> Pull:
        """The title stays, since a person may have improved it."""

    def review_comments(self, number: int) -> list[Comment]:
        """Return what was said in the pull request's conversation and in its published reviews."""

    def failed_checks(self, commit: str) -> list[FailedCheck]: ...
