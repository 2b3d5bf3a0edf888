"""The part of the API that GitHub and Gitea have in common, since Gitea's was modelled on GitHub's."""

from typing import ClassVar
from urllib.parse import quote

from pydantic import BaseModel

from landlordd.client.forges.protocol import Comment, ForgeRefused, ForgeRepository, Issue, Pull
from landlordd.client.forges.rest import RestApi
from landlordd.spec.text import one_line

_IMPORTED = " (imported)"


class UserData(BaseModel):
    """This is an account, as an answer names it."""

    login: str


class AuthoredData(BaseModel):
    """This is anything that a user wrote. The user is null once the account is deleted."""

    id: int
    user: UserData | None = None
    body: str | None = None
    original_author: str | None = None
    """Gitea names here who wrote a text on another forge. `user` may then be whoever imported it."""

    @property
    def author(self) -> str:
        if self.original_author:
            return one_line(self.original_author, 80) + _IMPORTED
        return self.user.login if self.user else ""

    def as_comment(self, kind: str, place: str = "", hunk: str = "") -> Comment:
        return Comment(f"{kind}-{self.id}", self.author, self.body or "", place, hunk)


class ReviewData(AuthoredData):
    """This is a review of a pull request, without its comments on lines."""

    state: str


class _IssueData(AuthoredData):
    """This is an issue, or a pull request that was asked for as one."""

    number: int
    html_url: str
    title: str
    state: str
    pull_request: object = None


class _RepositoryId(BaseModel):
    """This identifies a repository, whatever it is called now."""

    id: int


class _RepositoryData(BaseModel):
    """This is the repository that the forge serves."""

    default_branch: str


class _EndData(BaseModel):
    """This is one end of a pull request. The repository is null for a fork that was deleted."""

    ref: str
    sha: str
    repo: _RepositoryId | None = None


class PullData(BaseModel):
    """This is a pull request, as a list or a single answer gives it."""

    number: int
    html_url: str
    title: str
    body: str | None = None
    state: str
    draft: bool = False
    merged_at: str | None = None
    head: _EndData
    base: _EndData

    def as_pull(self) -> Pull:
        return Pull(
            number=self.number,
            url=self.html_url,
            title=self.title,
            body=self.body or "",
            branch=self.head.ref,
            head=self.head.sha,
            state="merged" if self.merged_at else self.state,
            is_draft=self.draft,
            is_from_fork=self.head.repo is None or self.head.repo != self.base.repo,
        )


class _PermissionData(BaseModel):
    """This says what a user may do in a repository. GitHub's maintain counts as write here, and triage as read."""

    permission: str


class SharedApi:
    """This is the base of both forges."""

    page_size: ClassVar[dict[str, str | int]]

    def __init__(self, repository: ForgeRepository, api: RestApi) -> None:
        self.repository = repository
        self._api = api
        self._path = f"repos/{repository.name}"
        self._writers: dict[str, bool | None] = {}

    def default_branch(self) -> str:
        return self._api.call(_RepositoryData, "GET", self._path).default_branch

    def can_write(self, user: str) -> bool | None:
        if not user or user.endswith(_IMPORTED):
            return False
        if user not in self._writers:
            path = f"{self._path}/collaborators/{quote(user, safe='')}/permission"
            try:
                self._writers[user] = self._api.call(_PermissionData, "GET", path).permission in (
                    "owner",
                    "admin",
                    "write",
                )
            except ForgeRefused as error:
                if error.status not in (403, 404):
                    raise
                self._writers[user] = None if error.status == 403 else False
        return self._writers[user]

    def issue(self, repository: str, number: int) -> Issue:
        data = self._api.call(_IssueData, "GET", f"repos/{repository}/issues/{number}")
        return Issue(
            number=data.number,
            url=data.html_url,
            title=data.title,
            text=data.body or "",
            author=data.author,
            is_open=data.state == "open",
            is_pull_request=data.pull_request is not None,
            comments=self._conversation(repository, number),
        )

    def open_pulls(self) -> list[Pull]:
        found = self._api.list(PullData, f"{self._path}/pulls", {"state": "open", **self.page_size})
        return [data.as_pull() for data in found]

    def pull(self, number: int) -> Pull:
        return self._api.call(PullData, "GET", f"{self._path}/pulls/{number}").as_pull()

    def _conversation(self, repository: str, number: int) -> list[Comment]:
        found = self._api.list(AuthoredData, f"repos/{repository}/issues/{number}/comments", self.page_size)
        return [data.as_comment("comment") for data in found]
