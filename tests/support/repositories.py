"""Sources on disk: plain folders and git repositories, out of reach of the user's own git settings."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest


class Link(NamedTuple):
    target: str


class Script(NamedTuple):
    content: bytes


ODD_FILES = {
    "binary.bin": bytes(range(256)) * 3,
    "crlf.txt": b"one\r\ntwo\r\n",
    "empty": b"",
    "no newline.txt": b"end",
    "run.sh": Script(b"#!/bin/sh\n"),
    "outside": Link("/etc/hostname"),
    "deep/er/dangling": Link("../nowhere"),
    'new\nline "quoted" back\\slash\t*.txt': b"odd\n",
    "-dash/:colon": b"odd\n",
    "café/🍰": b"utf-8\n",
    "latin-\udce9": b"caf\xe9\n",
}


@pytest.fixture
def plain_git(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def git(folder, *arguments, send=None):
    settings = ("user.name=Test", "user.email=test@example.com", "protocol.file.allow=always")
    command = ["git", *(part for setting in settings for part in ("-c", setting)), *map(str, arguments)]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, input=send, capture_output=True)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).removesuffix("\n")


def put(folder, files):
    """A value is bytes, a Script, a Link, or None to delete."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        path = folder / name
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, Link):
            path.symlink_to(value.target)
        elif value is not None:
            path.write_bytes(value.content if isinstance(value, Script) else value)
            path.chmod(0o755 if isinstance(value, Script) else 0o644)
    return folder


def commit(folder, files):
    put(folder, files)
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--quiet", "--allow-empty", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files=None, *options):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main", *options)
    if files is not None:
        commit(folder, files)
    return folder


def as_value(mode, content):
    return Link(os.fsdecode(content)) if mode == 0o120000 else Script(content) if mode & 0o100 else content


def on_disk(folder):
    """In the form that `put` takes."""
    return {
        str(path.relative_to(folder)): Link(os.readlink(path))
        if path.is_symlink()
        else as_value(path.stat().st_mode, path.read_bytes())
        for path in Path(folder).rglob("*")
        if path.is_symlink() or path.is_file()
    }


def committed(folder, revision):
    """In the form that `put` takes. A submodule is the id of its commit."""
    files = {}
    for record in git(folder, "ls-tree", "-rz", "--full-tree", revision).split("\0")[:-1]:
        facts, _, path = record.partition("\t")
        mode, kind, oid = facts.split()
        if kind == "blob":
            files[path] = as_value(int(mode, 8), subprocess.check_output(["git", "show", oid], cwd=folder))
        else:
            files[path] = oid
    return files


def set_traps(folder, marker):
    """Hooks, an fsmonitor and a filter for every file, each of which writes `marker` if it is run."""
    trap = Script(f'#!/bin/sh\necho "$0" >> {marker}\ncat\n'.encode())
    hooks = ("pre-commit", "post-commit", "post-checkout", "post-index-change", "reference-transaction")
    put(folder / ".git", {f"hooks/{hook}": trap for hook in hooks})
    put(folder / ".git", {"trap": trap, "info/attributes": b"* filter=a=b.c diff=trap\n"})
    for key in ("core.fsmonitor", "filter.a=b.c.clean", "filter.a=b.c.smudge", "diff.trap.textconv"):
        git(folder, "config", key, folder / ".git/trap")
    git(folder, "config", "filter.a=b.c.required", "true")


def subjects(repo, branch):
    return git(repo, "log", "--reverse", "--format=%s", f"main..{branch}").splitlines()


def commit_on(repo, branch, files):
    git(repo, "switch", "-q", branch)
    made = commit(repo, files)
    git(repo, "switch", "-q", "main")
    return made
