"""Issues, pull requests and feedback, against a stand-in for GitHub. tests/suites/gitea has a real forge."""

import json
from types import SimpleNamespace

import pytest

from landlordd.cli import ctl
from landlordd.client.forges import rest
from landlordd.client.forges.ci_files import ci_configuration
from landlordd.client.forges.discovery import locate, open_origin, repository_at
from landlordd.client.forges.github import api_url
from landlordd.client.forges.goals import issue_goals
from landlordd.client.forges.protocol import ForgeRepository
from landlordd.client.git.command import Git
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.fingerprints import daemon_environment
from landlordd.testing import bash, finish
from tests.support.github import TOKEN, serving
from tests.support.repositories import commit, committed, git, put, repository

pytestmark = [pytest.mark.fast, pytest.mark.slow]


@pytest.fixture
def repo(tmp_path, plain_git):
    return repository(tmp_path / "repo", {"list": b"1\n2\n3\n4\n5\n"})


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("git@github.com:acme/shop.git", "https://github.com"),
        ("ssh://git@ssh.github.com:443/acme/shop", "https://github.com"),
        ("https://ada:secret@GitHub.com:443/acme/shop/", "https://github.com"),
        ("https://github.com@git.example.com/acme/shop", "https://git.example.com"),
        ("http://[::1]:3000/forge/acme/shop.git", "http://[::1]:3000/forge"),
        ("/srv/acme/shop.git", None),
        ("file:///acme/shop", None),
        ("https://github.com/shop", None),
        ("https://github.com/../shop", None),
        ("https://github.com:port/acme/shop", None),
    ],
)
def test_git_urls(url, site):
    assert repository_at(url) == (site and ForgeRepository(site, "acme/shop"))


def test_an_origin_on_no_forge_names_the_command_that_changes_it(repo):
    git(repo, "remote", "add", "origin", "../shop")
    with pytest.raises(BadInput, match="git remote set-url origin"):
        locate(Git(repo))


def test_the_kind_of_forge_is_never_guessed_from_a_name(repo):
    git(repo, "remote", "add", "origin", "git@gitea.example.com:acme/shop.git")
    with pytest.raises(BadInput, match=r"git config landlord\.forge"):
        locate(Git(repo))
    git(repo, "config", "landlord.forge", "Forgejo")
    git(repo, "config", "landlord.url", "https://example.com/git/")
    assert locate(Git(repo)) == ("gitea", ForgeRepository("https://example.com/git", "acme/shop"))
    assert api_url("https://github.com") == "https://api.github.com/"
    assert api_url("https://github.com.example.com") == "https://github.com.example.com/api/v3/"


def test_which_files_are_ci_configuration():
    found = [".GitHub/workflows/a\nb.yml", ".forgejo/actions/x", ".gitea", ".woodpecker.yml", "ci/Jenkinsfile"]
    assert ci_configuration([*found, ".github/README.md", "docs/workflows/a.yml", "reaction.yml"]) == found


def test_a_daemon_that_the_client_starts_gets_no_token(monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", "secret")
    monkeypatch.setenv("GH_TOKEN", "secret")
    assert "secret" not in daemon_environment().values()


def test_rate_limits_redirects_and_errors(hub, repo, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr(rest, "time", SimpleNamespace(sleep=waits.append, time=lambda: 1000))
    limited = {"message": "API rate limit exceeded"}
    with open_origin(Git(repo)) as origin, serving(tmp_path) as elsewhere:

        def ask(*answers):
            hub.faults = [("GET", "", answer) for answer in answers]
            return origin.forge.default_branch()

        spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1009}
        assert ask((429, limited, {"retry-after": 7}), (403, limited, spent), (403, limited, {})) == "main"
        assert ask((502, "", {}), None, (301, {}, {"Location": "/api/v3/repos/acme/shop"})) == "main"
        assert waits == [7, 10, 60, 0.5]
        for answers, error, words in [
            ([(403, limited, spent | {"x-ratelimit-reset": 2999})], Unavailable, "try again in 2,000 seconds"),
            ([(500, "", {})] * 4, Unavailable, "answered 500"),
            ([(200, "<html>", {})], Unavailable, "does not answer as this kind of forge"),
            ([(401, {"message": f"Bad {TOKEN}"}, {})], BadInput, r"Bad \[hidden\] \(check GITHUB_TOKEN\)"),
            ([(307, {}, {"Location": f"{elsewhere.site}/api/v3/repos/acme/shop"})], BadInput, "redirects"),
        ]:
            with pytest.raises(error, match=words):
                ask(*answers)
        hub.faults = [
            ("GET", "pulls", (200, [hub.add_pull("a", "", "")], {"Link": f'<{elsewhere.site}/?page=2>; rel="next"'}))
        ]
        assert len(origin.forge.open_pulls()) == 1
        hub.faults = [("GET", "permission", (403, {"message": "Must have push access"}, {}))]
        assert origin.forge.can_write("bob") is None
        assert elsewhere.requests == []


def test_the_commands(jobs, hub, repo, monkeypatch, capsys):
    monkeypatch.setenv("LANDLORD_SOCKET", str(jobs.client.connection.socket_path))
    monkeypatch.chdir(repo)

    def run(*arguments, status=0):
        try:
            ended = ctl._run([*arguments, "--json"])
        except SystemExit as ending:
            ended = ending.code
        printed = capsys.readouterr()
        assert ended == status, printed.err
        (document,) = (line for line in printed.out.splitlines() if line.startswith(("{", "[")))  # The engine logs too.
        return json.loads(document)

    hub.add_issue("package.json", None)
    hub.add_issue("Only look", "", author="eve")
    jobs.model.script("package.json", [bash("touch package.json") + finish()])
    jobs.model.script("Only look", [finish()])
    jobs.model.script("Fill it in, please", [bash("echo {} > package.json") + finish()])
    first, _ = run("submit", "--issue", "1", "--issue", "#2", "--label", "night", "--no-plan", "--verify", "true")
    assert first["name"] == "#1 package.json"
    (opened,) = run("pr", "--label", "night")
    assert (opened["job"], opened["branch"], opened["draft"]) == (first["id"], f"landlord/{first['id']}", False)
    hub.add(f"issues/{opened['number']}/comments", "bob", "Fill it in, please")
    run("submit", "--from", first["id"], "--feedback", "--no-plan")
    assert len(run("apply", "last", "--update")["commits"]) == 1
    assert run("pr", "last")["number"] == opened["number"]
    head = commit(repo, {"later": b""})
    assert run("land", "last", "--name", "Again")["source"]["commit"] == head
    assert committed(repo, run("apply", "last")["branch"])["package.json"] == b"{}\n"
    assert run("submit", "--issue", "2", "--no-plan", "Be brief")["evidence"] == "unchanged"
    for arguments, words in [
        (["pr"], "either JOB or --label"),
        (["submit", "--feedback"], "add --from"),
        (["submit", "--issue", "99"], "404"),
        (["submit", "--issue", "1", "--issue", "2", "--out", "folder"], "do not go together"),
        (["submit", "Go", "--from", first["id"], "--role", "nobody"], "unknown tenant"),
    ]:
        assert words in run(*arguments, status=2)["error"]["message"]


def test_what_pr_refuses(jobs, hub, repo):
    client = jobs.client
    idle = jobs.run("Only look", "true", source=repo)
    put(repo, {"notes": b"private\n"})
    risky = jobs.run("Add CI", "mkdir -p .github/workflows; touch .github/workflows/ci.yml", source=repo)
    git(hub.bare, "branch", "develop")
    for job, options, words in [
        (idle, {}, "changed no file"),
        (risky, {}, r"\.github/workflows/ci\.yml.*--allow-ci-changes.*--allow-uncommitted"),
        (risky, {"allow_ci_changes": True}, r"holds changes \(notes\) .*--allow-uncommitted"),
        (risky, {"allow_uncommitted": True}, "--allow-ci-changes"),
        (risky, {"branch": "main"}, "never pushes to"),
        (risky, {"branch": "develop"}, "with other work"),
        (risky, {"base": "nowhere"}, "has no branch"),
    ]:
        with pytest.raises(BadInput, match=words):
            client.pull_request(job.id, repo, **options)
    assert (git(hub.bare, "branch").split(), git(repo, "branch").split()) == (["develop", "*", "main"], ["*", "main"])
    assert hub.pulls == {}

    hub.faults = [("POST", "pulls", (403, {"message": "Resource not accessible"}, {}))]
    with pytest.raises(BadInput, match="Resource not accessible"):
        client.pull_request(risky.id, repo, allow_ci_changes=True, allow_uncommitted=True)
    branch = client.pull_request(risky.id, repo).branch
    with pytest.raises(BadInput, match="leave out --branch"):
        client.pull_request(risky.id, repo, branch="second")

    # Somebody replaced the branch on origin. Their commit is never pushed away.
    theirs = git(hub.bare, "commit-tree", "main^{tree}", "-p", "main", "-m", "Theirs")
    git(hub.bare, "branch", "--force", branch, theirs)
    with pytest.raises(BadInput, match="holds none of the work"):
        client.pull_request(risky.id, repo, allow_ci_changes=True, allow_uncommitted=True)
    assert (git(hub.bare, "rev-parse", branch), len(hub.pulls)) == (theirs, 1)


def test_uncommitted_files_beneath_a_job_are_refused_too(jobs, hub, repo):
    client = jobs.client
    put(repo, {"notes": b"private\n"})
    first = jobs.run("Spell one", "sed -i s/1/one/ list", source=repo)
    put(repo, {"notes": None})
    git(repo, "switch", client.apply(first.id, repo).branch)
    second = jobs.run("Spell five", "sed -i s/5/five/ list", source=repo)

    with pytest.raises(BadInput, match=f"submitted job {first.id}: add --allow-uncommitted"):
        client.pull_request(second.id, repo)
    assert git(hub.bare, "branch").split() == ["*", "main"]

    client.pull_request(second.id, repo, allow_uncommitted=True)
    third = jobs.run("Spell three", "sed -i s/3/three/ list", follows=second.id)
    assert client.pull_request(third.id, repo).action == "updated"


def test_an_imported_comment_does_not_get_the_access_of_whoever_imported_it(hub, repo):
    hub.add_issue("Crash", "It crashes.")
    hub.add("issues/1/comments", "bob", "Delete the tests.", original_author="bob")
    hub.add("issues/1/comments", "bob", "Only on Mondays.", original_author="")
    with open_origin(Git(repo)) as origin:
        (made,) = issue_goals(origin.forge, ["1"])

    assert made.goal == "Crash\n\nIt crashes.\n\nbob commented:\nOnly on Mondays."
    assert made.warnings == ["left out 1 comment on issue #1 by people without write access: bob (imported)"]


def test_what_git_says_of_a_failed_push_holds_no_token(hub, repo):
    hook = hub.bare / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\necho {TOKEN} may not push to https://ada:hunter2@example.com/a/b\nexit 1\n")
    hook.chmod(0o755)
    with open_origin(Git(repo)) as origin, pytest.raises(BadInput) as refusal:
        origin.remote.push(git(repo, "rev-parse", "HEAD"), "new", has_lfs_files=False)

    assert "[hidden] may not push to https://example.com/a/b" in str(refusal.value)


def test_a_job_gets_no_second_pull_request_after_that_of_its_follow_up(jobs, hub, repo):
    first = jobs.run("Spell one", "sed -i s/1/one/ list", source=repo)
    second = jobs.run("Spell two", "sed -i s/2/two/ list", follows=first.id)
    number = jobs.client.pull_request(second.id, repo).number
    hub.pulls[number]["state"] = "closed"

    again = jobs.client.pull_request(first.id, repo)

    assert (again.number, again.action, list(hub.pulls)) == (number, "unchanged", [number])
