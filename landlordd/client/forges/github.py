"""GitHub, and GitHub Enterprise."""

from dataclasses import replace
from typing import ClassVar
from urllib.parse import urlsplit

from pydantic import BaseModel

from landlordd.client.forges.protocol import Comment, FailedCheck, ForgeRefused, ForgeRepository, Pull
from landlordd.client.forges.rest import RestApi
from landlordd.client.forges.shared import AuthoredData, PullData, ReviewData, SharedApi
from landlordd.spec.text import one_line

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_FAILED = ("failure", "timed_out")


def api_url(site: str) -> str:
    host = urlsplit(site).netloc
    return f"https://api.{host}/" if host == "github.com" or host.endswith(".ghe.com") else f"{site}/api/v3/"


class _LineCommentData(AuthoredData):
    """This is a comment on a line of a pull request. `line` is null once that line has changed."""

    pull_request_review_id: int | None = None
    path: str
    diff_hunk: str = ""
    line: int | None = None
    original_line: int | None = None


class _StatusData(BaseModel):
    """This is the latest status that one outside CI service gave a commit."""

    state: str
    context: str
    description: str | None = None


class _OutputData(BaseModel):
    """This is what a check run says about itself."""

    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations_count: int = 0


class _CheckRunData(BaseModel):
    """This is one job of GitHub Actions, or of an app."""

    id: int
    name: str
    conclusion: str | None = None
    output: _OutputData


class _AnnotationData(BaseModel):
    """This is a finding of a check run."""

    path: str
    start_line: int
    annotation_level: str | None = None
    message: str | None = None


class _NodeData(PullData):
    """This is a pull request with the id by which GraphQL knows it."""

    node_id: str


class _GraphQlError(BaseModel):
    """This is one reason why a GraphQL request failed."""

    message: str


class _GraphQlAnswer(BaseModel):
    """GraphQL answers 200 even if it fails."""

    errors: list[_GraphQlError] = []


class GitHub(SharedApi):
    """This is the Forge for GitHub."""

    page_size: ClassVar = {"per_page": 100}

    def __init__(self, repository: ForgeRepository, api: RestApi) -> None:
        super().__init__(repository, api)
        self._graphql = api_url(repository.site).removesuffix("v3/") + "graphql"

    def create_pull(self, branch: str, base: str, title: str, body: str, *, is_draft: bool) -> Pull:
        fields = {"head": branch, "base": base, "title": title, "body": body, "draft": is_draft}
        return self._api.call(PullData, "POST", f"{self._path}/pulls", fields).as_pull()

    def update_pull(self, pull: Pull, body: str, *, is_draft: bool) -> Pull:
        data = self._api.call(_NodeData, "PATCH", f"{self._path}/pulls/{pull.number}", {"body": body})
        if data.draft != is_draft:  # The REST API cannot change that.
            change = "convertPullRequestToDraft" if is_draft else "markPullRequestReadyForReview"
            query = f"mutation($id: ID!) {{ {change}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
            request = {"query": query, "variables": {"id": data.node_id}}
            if errors := self._api.call(_GraphQlAnswer, "POST", self._graphql, request).errors:
                raise ForgeRefused(f"cannot change whether {pull.url} is a draft: {one_line(errors[0].message)}", 422)
        return replace(data.as_pull(), is_draft=is_draft)

    def review_comments(self, number: int) -> list[Comment]:
        path = f"{self._path}/pulls/{number}"
        reviews = self._api.list(ReviewData, f"{path}/reviews", self.page_size)
        withdrawn = {review.id for review in reviews if review.state in ("PENDING", "DISMISSED")}
        return [
            *self._conversation(self.repository.name, number),
            *(review.as_comment("review") for review in reviews if review.id not in withdrawn),
            *(
                each.as_comment("line", _place(each.path, each.line or each.original_line), each.diff_hunk)
                for each in self._api.list(_LineCommentData, f"{path}/comments", self.page_size)
                if each.pull_request_review_id not in withdrawn
            ),
        ]

    def failed_checks(self, commit: str) -> list[FailedCheck]:
        path = f"{self._path}/commits/{commit}"
        statuses = self._api.list(_StatusData, f"{path}/status", self.page_size, "statuses")
        runs = self._api.list(_CheckRunData, f"{path}/check-runs", self.page_size, "check_runs")
        return [
            *(FailedCheck(one.context, one.description or "") for one in statuses if one.state in ("failure", "error")),
            *(FailedCheck(run.name, self._detail(run)) for run in runs if run.conclusion in _FAILED),
        ]

    def _detail(self, run: _CheckRunData) -> str:
        output, path = run.output, f"{self._path}/check-runs/{run.id}/annotations"
        found = self._api.list(_AnnotationData, path, self.page_size) if output.annotations_count else []
        failures = [each for each in found if each.annotation_level == "failure"]
        lines = [f"{_place(each.path, each.start_line)}: {each.message}" for each in failures]
        return "\n".join(filter(None, [output.title, output.summary, output.text, *lines]))


def _place(path: str, line: int | None) -> str:
    return f"{path}:{line}" if line else path
