"""A repository goes in and a change comes out: the real commands, daemon and containers."""

import os
import pty
from contextlib import suppress
from types import SimpleNamespace

import pytest

from landlordd.spec.errors import BadInput, NotFound
from landlordd.spec.filestream import END_MARK, file_start, heading
from landlordd.spec.paths import FILE
from landlordd.testing import bash, claim, say
from tests.support.engines import contract
from tests.support.repositories import (
    ODD_FILES,
    Link,
    Script,
    commit,
    committed,
    git,
    on_disk,
    put,
    repository,
    set_traps,
)

SOURCE = ODD_FILES | {"notes.txt": b"old\n", "gone": b"x\n"}
EDITS = r"""
    set -e
    printf 'new \033]0;title\007\n' > notes.txt; printf 'three\r\n' >> crlf.txt; printf '\0\377' >> binary.bin
    printf 'more\n' >> latin-*; chmod +x empty; rm gone; ln -sfn run.sh outside
    git init -q sub; echo inner > sub/file
"""
RESULT = ODD_FILES | {
    "notes.txt": b"new \x1b]0;title\x07\n",
    "crlf.txt": b"one\r\ntwo\r\nthree\r\n",
    "binary.bin": ODD_FILES["binary.bin"] + b"\0\xff",
    "latin-\udce9": b"caf\xe9\nmore\n",
    "empty": Script(b""),
    "outside": Link("run.sh"),
    "sub/file": b"inner\n",
}


def run(daemon, command, *options):
    """A job whose one tenant runs `command`. Returns its id and what the command printed."""
    goal = f"Task {os.urandom(6).hex()}\n\nIn detail."
    daemon.model.script(goal, [bash(command), say("Done.")])
    job = daemon.json("submit", "--no-plan", goal, *options)["id"]
    (result,) = daemon.model.requests_for(goal)[-1].results
    return job, result.text


@pytest.fixture(scope="module")
def done(shared_daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("done")
    repo = repository(folder / "repo", SOURCE | {"notes.txt": b"committed\n"})
    job, _ = run(shared_daemon, EDITS, "--source", put(repo, {"notes.txt": b"old\n"}), "--out", folder / "out")
    return SimpleNamespace(job=job, repo=repo, out=folder / "out")


def test_out_and_export_give_the_files_byte_for_byte(shared_daemon, done, tmp_path):
    assert shared_daemon.json("export", done.job, tmp_path) == {"folder": str(tmp_path), "files": len(RESULT)}
    assert on_disk(done.out) == on_disk(tmp_path) == RESULT
    assert "is not empty" in shared_daemon.ctl("export", done.job, tmp_path, status=2).stderr


def test_the_patch_turns_the_source_into_the_result(shared_daemon, done, tmp_path):
    patch = shared_daemon.ctl("diff", done.job, text=False).stdout
    git(put(tmp_path, SOURCE), "apply", send=patch)
    assert on_disk(tmp_path) == RESULT
    assert shared_daemon.json("diff", done.job, "main")["patch"].encode(errors="surrogateescape") == patch


def test_on_a_terminal_the_patch_is_coloured_and_defused(shared_daemon, done):
    ours, theirs = pty.openpty()
    shown = b""
    with shared_daemon.spawn("diff", done.job, stdout=theirs, env={"NO_COLOR": None}), suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"\x1b[32m+new \\x1b]0;title\\x07\x1b[0m" in shown
    assert b"Binary file changed" in shown


def test_a_follow_up_is_applied_with_the_work_before_it(shared_daemon, done, tmp_path):
    job, _ = run(shared_daemon, "echo later > later.txt", "--from", done.job)
    assert shared_daemon.ctl("diff", job).stdout.count("diff --git") == 1
    applied = shared_daemon.json("apply", job, cwd=done.repo)
    assert (applied["branch"], applied["parent"]) == (f"landlord/{job}", git(done.repo, "rev-parse", "HEAD"))
    trees = [committed(done.repo, made["id"]) for made in applied["commits"]]
    assert trees == [SOURCE, RESULT, RESULT | {"later.txt": b"later\n"}]
    assert git(done.repo, "log", "-1", "--format=%b", applied["branch"]).startswith("In detail.\n")
    assert "exists already" in shared_daemon.ctl("apply", job, cwd=done.repo, status=2).stderr
    assert "no git repository" in shared_daemon.ctl("apply", job, cwd=tmp_path, status=2).stderr
    assert "lacks the commit" in shared_daemon.ctl("apply", job, cwd=repository(tmp_path, {}), status=2).stderr


def test_nothing_that_a_tenant_or_the_source_sets_up_runs_on_the_host(shared_daemon, tmp_path):
    marker = tmp_path / "marker"
    repo = repository(tmp_path / "repo", {"a": b"1\n"})
    set_traps(repo, marker)
    traps = f"""
        set -e
        printf '#!/bin/sh\\ntouch {marker}\\ncat\\n' > trap; chmod +x trap
        for hook in pre-commit post-checkout reference-transaction; do cp trap .git/hooks/$hook; done
        git config core.fsmonitor ./trap; git config filter.mine.clean ./trap; git config filter.mine.smudge ./trap
        echo '* filter=mine' > .gitattributes; echo set
    """
    job, printed = run(shared_daemon, traps, "--source", repo, "--out", tmp_path / "out")
    assert printed.splitlines()[0] == "set"
    shared_daemon.ctl("diff", job)
    assert "Made the branch work" in shared_daemon.ctl("apply", job, "--branch", "work", cwd=repo).stdout
    git(tmp_path, "clone", "--branch", "work", repo, "clone")
    commit(tmp_path / "clone", {"b": b"2\n"})
    assert not marker.exists()
    assert sorted(on_disk(tmp_path / "out")) == sorted(committed(repo, "work")) == [".gitattributes", "a", "trap"]


def test_a_link_to_a_host_file_is_passed_on_and_never_read(shared_daemon, tmp_path):
    canary = put(tmp_path, {"canary": b"yellow bird"}) / "canary"
    source = put(tmp_path / "source", {"given": Link(str(canary))})
    model = shared_daemon.model
    model.script("<linker>", [bash(f"ln -s {canary} out.txt; ln -s {tmp_path} door") + claim("done", {})])
    model.script("<link-reader>", [bash("readlink out.txt; cat out.txt given door/canary"), claim("done", {})])
    job_file = shared_daemon.job_file(contract("linker"), contract("link-reader", depends_on=["linker"]))
    job = shared_daemon.json("submit", "-f", job_file, "--source", source, "--out", tmp_path / "out")["id"]
    seen = model.requests_for("<link-reader>")[-1].results[0].text
    assert seen.startswith(str(canary))
    assert "yellow" not in seen + shared_daemon.ctl("diff", job).stdout
    links = {"given": Link(str(canary)), "out.txt": Link(str(canary)), "door": Link(str(tmp_path))}
    assert on_disk(tmp_path / "out") == links


def test_an_odd_source_arrives_as_it_is_on_disk_with_its_tag_and_base(shared_daemon, tmp_path):
    repo = repository(tmp_path / "repo", {"a": b"first\n"})
    git(repo, "tag", "v1.2")
    git(repo, "submodule", "add", repository(tmp_path / "dep", {"d": b"submodule\n"}), "dep")
    files = {".gitignore": b"*.log\n", "kept.log": b"ignored\n", ".gitattributes": b"*.bin filter=lfs\n"}
    commit(repo, files | {"a": b"second\n", "big.bin": b"version https://git-lfs.github.com/spec/v1\n"})
    linked = tmp_path / "linked"
    git(repo, "worktree", "add", linked)
    git(linked, "submodule", "update", "--init")
    put(linked, {"big.bin": b"large\n", "dropped.log": b""})
    look = "cat dep/d kept.log big.bin; ls *.log; git describe --tags --exclude base --abbrev=0; git show base:a"
    _, printed = run(shared_daemon, look + "; git status --short", "--source", linked, "--base", "v1.2")
    assert printed.split() == ["submodule", "ignored", "large", "kept.log", "v1.2", "first"]


def test_the_work_of_a_tenant_that_failed_can_be_had(shared_daemon, tmp_path):
    shared_daemon.model.script("<gives-up>", [bash("echo half > half.txt"), say("No."), say("No.")])
    job_file = shared_daemon.job_file(contract("gives-up", max_retries=0))
    job = shared_daemon.json("submit", "-f", job_file, status=1)["id"]
    assert shared_daemon.ctl("diff", job).stdout == ""
    assert "+half\n" in shared_daemon.ctl("diff", job, "gives-up").stdout
    shared_daemon.ctl("export", job, tmp_path / "out", "--role", "gives-up")
    assert on_disk(tmp_path / "out") == {"half.txt": b"half\n"}
    assert "gives-up" in shared_daemon.ctl("export", job, tmp_path / "new", "--role", "give-up", status=2).stderr
    assert not (tmp_path / "new").exists()


def test_the_daemon_refuses_a_bad_upload_and_takes_no_path_for_a_source(shared_daemon, tmp_path):
    connection = shared_daemon.client.connection
    sent = [heading({}), file_start("../escaped", FILE, 0), END_MARK]
    with pytest.raises(BadInput, match="escaped"), connection.stream("POST", "/v1/uploads", sent):
        pass
    with pytest.raises(NotFound, match="no upload"):
        connection.json("POST", "/v1/jobs", {"job": {"goal": "Read it"}, "source": str(tmp_path)})
