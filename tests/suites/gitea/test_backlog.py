"""From ten issues to merged pull requests, with the real command line, daemon, containers and forge."""

import json
from functools import partial

import pytest

from landlordd.testing import bash, claim, finish, give_up, offered
from tests.support.daemons import eventually
from tests.support.repositories import commit, committed, git, repository

REPO = "repos/ada/shop"
LINES = [f"line {number}" for number in range(1, 51)]
CHECK = "! grep -q BROKEN list"
WORK = {
    **{number: f"sed -i 's/^line {5 * number}$/task {number}/' list" for number in range(1, 6)},
    6: "sed -i 's/^line 25$/task 6/' list",
    7: "mkdir -p .gitea/workflows; echo 'on: push' > .gitea/workflows/ci.yml",
    8: "true",
}


def script(model):
    for number, command in WORK.items():
        summary = f"Did task {number}. Thanks @eve! This also closes #9."
        model.script(f"Do task {number}.", [bash(command) + finish(summary)])
    model.script("Do task 9.", [give_up("Which currency?")])
    model.script("Do task 10.", [bash("echo BROKEN >> list") + finish(), give_up("The check forbids it.")])
    model.script(
        lambda request: "In capitals, please" in request.first_message,
        [bash("sed -i 's/task 1/TASK 1/' list") + finish("Now in capitals.")],
    )
    settle = "sed -i -E '/^(<{7}|={7}|>{7}|[|]{7}|line 25$)/d' list"
    model.script(offered("emit_checkpoint__integrated"), [bash(settle) + claim("integrated")])


def merge(gitea, number, style):
    eventually(lambda: gitea.call("GET", f"{REPO}/pulls/{number}")["mergeable"])
    gitea.call("POST", f"{REPO}/pulls/{number}/merge", Do=style)


@pytest.mark.timeout(900)
def test_a_backlog(gitea, idle_daemon, model, tmp_path, plain_git):
    gitea.call("POST", "user/repos", name="shop", default_branch="main")
    gitea.call("PUT", f"{REPO}/collaborators/bob", permission="write")
    repo = repository(tmp_path / "shop", {"list": "\n".join([*LINES, ""]).encode()})
    with_password = f"{gitea.url.replace('//', '//ada:' + gitea.tokens['ada'] + '@')}/ada/shop.git"
    git(repo, "push", "-q", with_password, "main")
    git(repo, "remote", "add", "origin", f"{gitea.url}/ada/shop.git")
    git(repo, "config", "landlord.forge", "gitea")
    git(repo, "config", "credential.helper", f"store --file {tmp_path / 'stored'}")
    for number in range(1, 11):
        author = "eve" if number == 2 else "ada"
        gitea.call("POST", f"{REPO}/issues", author, title=f"Task {number}", body=f"Do task {number}.")
    for author, text in [("eve", "EVIL")] * 4 + [("bob", "Keep it short")]:
        gitea.call("POST", f"{REPO}/issues/1/comments", author, body=text)
    script(model)
    env = {"GITEA_TOKEN": gitea.tokens["ada"], "no_proxy": "127.0.0.1", "GIT_CONFIG_GLOBAL": "/dev/null"}
    ctl, ask = partial(idle_daemon.ctl, cwd=repo, env=env), partial(idle_daemon.json, cwd=repo, env=env)

    # In the evening.
    issues = [part for number in range(1, 11) for part in ("--issue", str(number))]
    done = ctl("submit", *issues, "--label", "night", "--no-plan", "--verify", CHECK, "--json", status=1)
    assert "written by eve, who has no write access" in done.stderr
    jobs = dict(enumerate((job["id"] for job in json.loads(done.stdout)), 1))
    assert "Keep it short" in model.requests_for("Do task 1.")[0].first_message
    with open(f"/proc/{idle_daemon.client.info().pid}/environ") as variables:
        assert gitea.tokens["ada"] not in variables.read()

    # In the morning.
    done = ctl("pr", "--label", "night", "--json", status=1)
    assert "--allow-ci-changes" in done.stderr
    pulls = {each["job"]: each for each in json.loads(done.stdout)}
    assert {job: pull["draft"] for job, pull in pulls.items()} == {
        **{jobs[number]: False for number in range(1, 7)},
        jobs[10]: True,
    }
    again = ask("pr", "--label", "night", "--allow-ci-changes")
    assert [each["action"] for each in again] == ["unchanged"] * 6 + ["opened", "unchanged"]
    assert not (tmp_path / "stored").exists()

    # A review.
    first = pulls[jobs[1]]["number"]
    review = {
        "event": "REQUEST_CHANGES",
        "comments": [{"path": "list", "new_position": 5, "body": "In capitals, please"}],
    }
    gitea.call("POST", f"{REPO}/pulls/{first}/reviews", "bob", body="Nearly", **review)
    for _ in range(3):
        gitea.call("POST", f"{REPO}/pulls/{first}/reviews", "eve", event="COMMENT", body="EVIL")
    gitea.call("POST", f"{REPO}/pulls/{first}/reviews", "bob", event="COMMENT", body="On the second page")
    head = gitea.call("GET", f"{REPO}/pulls/{first}")["head"]["sha"]
    for name, state in [*((f"fine {number}", "success") for number in range(4)), ("lint", "failure")]:
        gitea.call("POST", f"{REPO}/statuses/{head}", context=name, state=state, description="Too quiet")
    gitea.call("POST", f"{REPO}/contents/by-hand", "bob", branch=pulls[jobs[1]]["branch"], content="")
    head = eventually(lambda: (sha := gitea.call("GET", f"{REPO}/pulls/{first}")["head"]["sha"]) != head and sha)
    for name, state in [
        ("early", "failure"),
        *((f"fine {number}", "success") for number in range(4)),
        ("late", "error"),
    ]:
        gitea.call("POST", f"{REPO}/statuses/{head}", context=name, state=state)
    answer = ask("submit", "--from", jobs[1], "--feedback", "--no-plan")
    told = model.requests_for("In capitals, please")[0].first_message
    assert all(
        text in told for text in ("on list:5", "Nearly", "On the second page", '"early" failed', '"late" failed')
    )
    assert '"lint"' not in told
    assert ask("pr", answer["id"])["number"] == first
    assert len(gitea.call("GET", f"{REPO}/pulls/{first}/commits")) == 3
    assert "no new review comment" in ctl("submit", "--from", answer["id"], "--feedback", status=2).stderr
    assert not any("EVIL" in request.first_message for request in model.requests)

    # Main moves.
    merge(gitea, first, "merge")
    merge(gitea, pulls[jobs[2]]["number"], "squash")
    git(repo, "pull", "-q", "--ff-only", "origin", "main")
    commit(repo, {"later": b""})
    git(repo, "push", "-q", with_password, "main")
    assert "main has moved" in ctl("apply", jobs[3], "--branch", "three").stderr
    free = ask("land", jobs[3], jobs[4])
    assert (free["status"], free["evidence"], free["cost"]["dollars"]) == ("complete", "checked", 0)

    # Two jobs conflict.
    landed = ask("land", jobs[5], jobs[6])
    assert (landed["status"], list(landed["tenants"])) == ("complete", ["integrate"])
    pull = ask("pr", landed["id"])
    assert git(repo, "log", "--format=%s", f"main..{pull['branch']}").splitlines() == ["Task 6", "Task 5"]
    merge(gitea, pull["number"], "rebase")
    git(repo, "pull", "-q", "--ff-only", "origin", "main")
    changed = [line for line in committed(repo, "main")["list"].decode().splitlines() if line not in LINES]
    assert changed == ["TASK 1", "task 2", "task 5", "task 6"]

    def closed():
        return [number for number in jobs if gitea.call("GET", f"{REPO}/issues/{number}")["state"] == "closed"]

    eventually(lambda: 6 in closed())
    assert closed() == [1, 2, 5, 6]
    assert ask("pr", jobs[2])["warnings"] == ["the pull request is merged"]
