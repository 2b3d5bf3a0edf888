"""File trees as plain dicts: a path gives its bytes, or a pair of mode and bytes."""

import os
import stat
import subprocess
from contextlib import aclosing, asynccontextmanager

import pytest
from hypothesis import strategies as st

from landlordd.spec.paths import EXECUTABLE, FILE, LINK, folders_of
from landlordd.store.snapshots import Snapshots
from landlordd.store.snapshots.repository import FileEntry, Repository

ODD_TREE = {
    "binary.bin": bytes(range(256)) * 300,
    "crlf.txt": b"one\r\ntwo\r\n",
    "empty": b"",
    "latin1.txt": b"caf\xe9\n",
    "no-newline": b"end",
    "bin/run": (EXECUTABLE, b"#!/bin/sh\n"),
    "bin.txt": b"sorts between bin and bin/run\n",
    "links/dangling": (LINK, b"/no/such/\xff"),
    "links/up": (LINK, b".."),
    "names/caf\udce9": b"not UTF-8\n",
    "names/new\nline": b"newline\n",
    'names/-a "b" \\ *[c] ': b"shell and glob characters\n",
    "names/café/\U0001f3e0": b"UTF-8\n",
}

_NAMES = st.sampled_from(["a", "b", "a.b", "a b", "-", "é", "\udcff", "x\ny", 'q"\\', "t\t"])
_LINES = st.lists(st.sampled_from([b"a\n", b"b\r\n", b"\n", b"c", b"\xff\n", b"-- a\n", b"\\\n", b"\r"]))
_CONTENTS = _LINES.map(b"".join) | st.binary(max_size=40)
_VALUES = (
    _CONTENTS | st.tuples(st.just(EXECUTABLE), _CONTENTS) | st.tuples(st.just(LINK), st.sampled_from([b"a", b"/"]))
)
any_tree = st.dictionaries(st.lists(_NAMES, min_size=1, max_size=2).map("/".join), _VALUES, max_size=8).map(
    lambda files: {path: value for path, value in files.items() if not files.keys() & set(folders_of(path))}
)


@pytest.fixture
def snapshots(tmp_path):
    store = Repository(tmp_path / "snapshots")
    yield store
    store.close()


@asynccontextmanager
async def facade(snapshots):
    """The async interface to the same store."""
    async with aclosing(await Snapshots.open(snapshots.path)) as opened:
        yield opened


def store(snapshots, files):
    pairs = {path: value if isinstance(value, tuple) else (FILE, value) for path, value in files.items()}
    return snapshots.write((FileEntry(path, *pair) for path, pair in pairs.items()), "Files")


def files_of(snapshots, commit):
    return {item.path: _value(item.mode, snapshots.read(item.oid)) for item in snapshots.entries(commit)}


def child(snapshots, parent, changes):
    """A commit on top of `parent`. None deletes."""
    files = {path: value for path, value in (files_of(snapshots, parent) | changes).items() if value is not None}
    root = snapshots.objects.commit(store(snapshots, files)).root
    return snapshots.objects.add_commit(root, [parent], "Changes")


def write_folder(folder, files):
    for path, value in files.items():
        mode, content = value if isinstance(value, tuple) else (FILE, value)
        target = folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if mode == LINK:
            os.symlink(content, target)
        else:
            target.write_bytes(content)
            target.chmod(stat.S_IMODE(mode))


def read_folder(folder, prefix=""):
    files = {}
    for path in folder.iterdir():
        if path.is_symlink():
            files[prefix + path.name] = (LINK, os.readlink(bytes(path)))
        elif path.is_file():
            files[prefix + path.name] = _value(EXECUTABLE if path.stat().st_mode & 0o100 else FILE, path.read_bytes())
        elif path.name != ".git":
            files |= read_folder(path, f"{prefix}{path.name}/")
    return files


def git(folder, *arguments, stdin=b""):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *arguments], cwd=folder, input=stdin, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _value(mode, content):
    return content if mode == FILE else (mode, content)
