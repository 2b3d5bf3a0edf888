"""Gitea, and its fork Forgejo."""

import re
from typing import ClassVar

from pydantic import BaseModel

from landlordd.client.forges.protocol import Comment, FailedCheck, Pull
from landlordd.client.forges.shared import AuthoredData, PullData, ReviewData, SharedApi, UserData

HEADERS = {"Accept": "application/json"}
_DRAFT = re.compile(r"\A(?:WIP:|\[WIP])\s*", re.IGNORECASE)
"""A pull request is a draft if its title starts with this."""


def api_url(site: str) -> str:
    return f"{site}/api/v1/"


class _ReviewData(ReviewData):
    """This is a review, whose comments on lines must be asked for apart."""

    dismissed: bool = False
    comments_count: int = 0


class _LineCommentData(AuthoredData):
    """This is a comment on a line. It has `position` for a new line, and `original_position` for an old one."""

    path: str
    diff_hunk: str = ""
    position: int = 0
    original_position: int = 0
    resolver: UserData | None = None


class _StatusData(BaseModel):
    """This is the latest status that one CI job gave a commit."""

    status: str
    context: str
    description: str = ""


class Gitea(SharedApi):
    """This is the Forge for Gitea and Forgejo."""

    page_size: ClassVar = {"limit": 50}

    def create_pull(self, branch: str, base: str, title: str, body: str, *, is_draft: bool) -> Pull:
        fields = {"head": branch, "base": base, "title": _titled(title, is_draft), "body": body}
        return self._api.call(PullData, "POST", f"{self._path}/pulls", fields).as_pull()

    def update_pull(self, pull: Pull, body: str, *, is_draft: bool) -> Pull:
        fields = {"title": _titled(pull.title, is_draft), "body": body}
        return self._api.call(PullData, "PATCH", f"{self._path}/pulls/{pull.number}", fields).as_pull()

    def review_comments(self, number: int) -> list[Comment]:
        path = f"{self._path}/pulls/{number}/reviews"
        comments = self._conversation(self.repository.name, number)
        for review in self._api.list(_ReviewData, path, self.page_size):
            # Gitea also calls a review dismissed once its author has written a newer one.
            if review.state == "PENDING":
                continue
            comments += [] if review.dismissed else [review.as_comment("review")]
            on_lines = (
                self._api.list(_LineCommentData, f"{path}/{review.id}/comments", {}) if review.comments_count else []
            )
            comments += [
                each.as_comment("line", f"{each.path}:{each.position or each.original_position}", each.diff_hunk)
                for each in on_lines
                if each.resolver is None
            ]
        return comments

    def failed_checks(self, commit: str) -> list[FailedCheck]:
        statuses = self._api.list(_StatusData, f"{self._path}/commits/{commit}/status", self.page_size, "statuses")
        return [FailedCheck(each.context, each.description) for each in statuses if each.status in ("failure", "error")]


def _titled(title: str, is_draft: bool) -> str:
    return "WIP: " * is_draft + _DRAFT.sub("", title)
