"""What the Gitea forge reads and writes, with no daemon."""

from landlordd.client.forges.discovery import open_origin
from landlordd.client.git.command import Git
from tests.support.daemons import eventually
from tests.support.repositories import commit, git, repository

REPO = "repos/ada/plain"


def test_the_forge(gitea, tmp_path, plain_git, monkeypatch):
    gitea.call("POST", "user/repos", name="plain", default_branch="main")
    gitea.call("PUT", f"{REPO}/collaborators/bob", permission="write")
    gitea.call("POST", f"{REPO}/issues", "eve", title="Title", body="Text")
    for number in range(4):
        gitea.call("POST", f"{REPO}/issues/1/comments", "bob", body=str(number))
    repo = repository(tmp_path / "repo", {"list": b"1\n"})
    git(repo, "remote", "add", "origin", f"{gitea.url}/ada/plain.git")
    git(repo, "config", "landlord.forge", "gitea")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GITEA_TOKEN", gitea.tokens["ada"])
    with open_origin(Git(repo)) as origin:
        forge = origin.forge
        origin.remote.push(git(repo, "rev-parse", "HEAD"), "main", has_lfs_files=False)
        # Gitea notices a first push a little later, and takes no pull request until then.
        eventually(lambda: not gitea.call("GET", REPO)["empty"])
        head = commit(repo, {"list": b"2\n"})
        origin.remote.push(head, "a/b", has_lfs_files=False)
        assert (origin.remote.fetch("a/b"), origin.remote.fetch("b"), forge.default_branch()) == (head, None, "main")
        assert [forge.can_write(user) for user in ("ada", "bob", "eve", "nobody")] == [True, True, False, False]
        issue = forge.issue("ada/plain", 1)
        assert (issue.author, issue.is_pull_request, [each.text for each in issue.comments]) == (
            "eve",
            False,
            [*"0123"],
        )

        draft = forge.create_pull("a/b", "main", "Change", "Body", is_draft=True)
        assert (draft.is_draft, draft.branch, draft.head, draft.is_from_fork) == (True, "a/b", head, False)
        ready = forge.update_pull(draft, "New", is_draft=False)
        assert (ready.is_draft, ready.title, ready.body) == (False, "Change", "New")
        assert forge.open_pulls() == [ready]
        assert forge.issue("ada/plain", ready.number).is_pull_request

        reviews = f"{REPO}/pulls/{ready.number}/reviews"
        on_line = [{"path": "list", "new_position": 1, "body": "line"}]
        gitea.call("POST", reviews, "bob", event="REQUEST_CHANGES", body="first", comments=on_line)
        for number in range(4):
            gitea.call("POST", reviews, "bob", event="COMMENT", body=str(number))
        gitea.call("POST", reviews, event="PENDING", body="unsent", comments=on_line)
        said = [(each.text, each.place) for each in forge.review_comments(ready.number)]
        assert said == [("first", ""), ("line", "list:1"), *((text, "") for text in "0123")]

        assert forge.failed_checks(head) == []
        for name, state in zip("aabcdefg", ["failure", "success", "error", *["success"] * 4, "failure"], strict=True):
            gitea.call("POST", f"{REPO}/statuses/{head}", context=name, state=state)
        assert sorted(each.name for each in forge.failed_checks(head)) == ["b", "g"]

    monkeypatch.setenv("GITEA_TOKEN", gitea.tokens["bob"])
    with open_origin(Git(repo)) as origin:
        assert [origin.forge.can_write(user) for user in ("bob", "ada")] == [True, None]
