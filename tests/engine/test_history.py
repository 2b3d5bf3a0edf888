"""`history`: the source's last commits in the tenants' .git."""

import re

import pytest

from landlordd.testing import bash, claim
from tests.support.engines import contract
from tests.support.repositories import git, put

pytestmark = [pytest.mark.fast, pytest.mark.slow, pytest.mark.usefixtures("plain_git")]


def commit(repo, message, files):
    put(repo, files)
    git(repo, "add", "--all")
    git(repo, "commit", "-qm", message)
    return git(repo, "rev-parse", "HEAD")


@pytest.fixture
def repo(tmp_path):
    folder = put(tmp_path / "repo", {})
    git(folder, "init", "-qb", "main")
    commit(folder, "one", {"lib/a": b"1\n", "secret": b"old secret\n"})
    commit(folder, "two", {"lib/a": b"1\n2\n", "secret": None})
    commit(folder, "three", {"other": b"outside lib\n"})
    commit(folder, "four", {"lib/a": b"1\n2\n4\n"})
    return folder


async def seen(rig, model, command, **job):
    model.script("<a>", [bash(f"git fsck --no-dangling --no-progress && {command}"), claim("done")])
    result = await rig.run(contract("a"), **job)
    return result, model.requests[-1].results[0].text.splitlines()


async def test_the_last_commits_keep_their_ids_and_older_ones_stay_away(rig, model, repo):
    put(repo, {"lib/a": b"1\n2\n4\nedited\n"})
    before = sorted((repo / ".git").rglob("*"))
    blame = "git blame --line-porcelain lib/a | sed -n 's/^summary //p'"
    secrets = "git cat-file --batch-all-objects --batch | grep -ac 'old secret'"

    result, lines = await seen(
        rig,
        model,
        f"git status -s; git log --format=%s; git rev-parse @^; {blame}; {secrets}; :",
        source=repo,
        history=3,
    )

    assert lines[:5] == ["Starting files", "four", "three", "two", git(repo, "rev-parse", "HEAD")]
    assert lines[5:] == ["two", "two", "four", "Starting files", "0"]
    assert sorted((repo / ".git").rglob("*")) == before
    follow_up = {"how": {"follows": result.id}}
    assert len((await seen(rig, model, "git log --format=%s", **follow_up))[1]) == 4
    assert (await seen(rig, model, "git log --format=%s", history=0, **follow_up))[1] == ["Starting files"]


async def test_a_subfolder_gets_its_own_commits_and_no_other_file(rig, model, repo):
    outside = "git cat-file --batch-all-objects --batch | grep -acE 'old secret|outside lib'"
    _, lines = await seen(rig, model, f"git log --format=%s -- a; {outside}; :", source=repo / "lib", history=9)
    assert lines == ["four", "two", "one", "0"]


async def test_a_merge_keeps_both_parents_and_a_shallow_clone_keeps_its_end(rig, model, repo, tmp_path):
    git(repo, "checkout", "-qb", "side", "HEAD~3")
    commit(repo, "side", {"side": b""})
    git(repo, "merge", "-qm", "merge", "main")
    _, lines = await seen(rig, model, "git log --format=%s", source=repo, history=2)
    assert sorted(lines) == ["Starting files", "four", "merge", "side"]
    git(tmp_path, "clone", "-q", "--depth=1", repo.as_uri(), "clone")
    _, lines = await seen(rig, model, "git log --format=%s", source=tmp_path / "clone", history=50)
    assert lines == ["Starting files", "merge"]


async def test_the_commits_since_the_base_can_be_listed(rig, model, repo):
    await rig.open()
    how = {"source": await rig.upload(repo, base="HEAD~2", history=10)}
    _, lines = await seen(rig, model, "git log --format=%s base..HEAD; git diff --name-only base...", how=how)
    assert lines == ["Starting files", "four", "three", "lib/a", "other"]

    model.script("<r>", [claim("done")])
    how = {"source": await rig.upload(repo, base="HEAD~2", history=10)}
    await rig.run(contract("r", agent_type="code-reviewer"), how=how)
    assert re.findall(r"> \w+ Test: (\w+)", model.requests[-1].system) == ["four", "three"]


async def test_a_source_with_no_commits_gives_a_warning(rig, model):
    result, lines = await seen(rig, model, "git log --format=%s", source={"a": ""}, history=5)
    assert lines == ["Starting files"]
    assert "history: the source was uploaded with no commits" in result.warnings[0]


async def test_an_agent_with_no_shell_gets_the_messages_and_is_not_told_to_run_git(rig, model, repo):
    commit(repo, "five\n\nThe reason.", {"lib/a": b"5\n"})
    model.script("<a>", [claim("done")])

    await rig.run(contract("a", agent_type="Explore"), source=repo, history=2)

    system = model.requests[0].system
    assert (": five\n>\n>   The reason.\n" in system, "git log" in system) == (True, False)
