import os
import shutil
import subprocess
import tracemalloc
from contextlib import closing

import pytest

from landlordd.client.upload import Upload
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.paths import MAX_FILE_BYTES
from tests.support.repositories import (
    ODD_FILES,
    Link,
    Script,
    commit,
    git,
    on_disk,
    put,
    repository,
    set_traps,
)
from tests.support.transfers import files_in, received

pytestmark = pytest.mark.usefixtures("plain_git")


@pytest.fixture
def arrives(tmp_path):
    def arrives(folder, ref=None, base=None, tree="source"):
        with closing(received(tmp_path / "state", Upload(folder, ref, base).chunks())) as snapshots:
            return snapshots.meta if tree == "meta" else files_in(snapshots, snapshots.ref(tree))

    return arrives


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"a": b"1", "lib/b": b"2"})


def test_odd_files_arrive_byte_for_byte_from_a_folder_a_work_tree_and_a_commit(tmp_path, arrives):
    folder = put(tmp_path / "odd", ODD_FILES)
    os.mkfifo(folder / "pipe")
    assert arrives(folder) == ODD_FILES
    assert not (folder / ".git").exists()
    assert arrives(repository(folder)) == ODD_FILES
    commit(folder, {})
    assert arrives(folder) == arrives(folder, ref="HEAD") == ODD_FILES


def test_a_plain_folder_has_its_gitignores_honoured(tmp_path, arrives):
    kept = {".gitignore": b"\xef\xbb\xbf*.log\r\nbuild/\r\n", "sub/.gitignore": b"!keep.log", "sub/keep.log": b""}
    folder = put(tmp_path / "plain", kept | {"a.log": b"", "sub/build/x": b""})
    repository(folder / "inner", {"c": b"3"})
    assert arrives(folder) == kept | {"inner/c": b"3"}


def test_a_work_tree_arrives_as_it_is_on_disk(repo, arrives):
    commit(repo, {".gitignore": b"*.log\n", "tracked.log": b"kept", "gone": b"", "was-file": b""})
    put(repo, {"a": Script(b"edited"), "gone": None, "new": b"3", "new.log": b"", "was-file": None})
    put(repo, {"was-file/c": b"4"})
    assert arrives(repo) == {
        ".gitignore": b"*.log\n",
        "a": Script(b"edited"),
        "lib/b": b"2",
        "new": b"3",
        "tracked.log": b"kept",
        "was-file/c": b"4",
    }
    assert Upload(repo).description.endswith(f" at {git(repo, 'rev-parse', 'HEAD')[:7]}, with uncommitted changes")


def test_a_tracked_folder_that_became_a_link_is_not_followed(tmp_path, repo, arrives):
    put(tmp_path / "private", {"b": b"canary"})
    shutil.rmtree(repo / "lib")
    put(repo, {"lib": Link("../private")})
    assert arrives(repo) == {"a": b"1", "lib": Link("../private")}


def test_submodules_arrive_as_files_and_a_missing_one_is_named(tmp_path, repo, arrives):
    git(repo, "submodule", "add", repository(tmp_path / "dep", {"d": b"old"}), "vendor/dep")
    commit(repo, {})
    put(repo, {"vendor/dep/d": b"new"})
    assert arrives(repo)["vendor/dep/d"] == b"new"
    assert arrives(repo, ref="HEAD")["vendor/dep/d"] == b"old"
    assert Upload(repo).warnings == []
    git(tmp_path, "clone", repo, "clone")
    for ref in (None, "HEAD"):
        assert "arrive empty: vendor/dep" in Upload(tmp_path / "clone", ref).warnings[0]


def test_a_linked_worktree_a_subfolder_and_a_bare_repository(tmp_path, repo, arrives):
    git(repo, "worktree", "add", tmp_path / "linked")
    assert arrives(put(tmp_path / "linked", {"c": b"3"})) == {"a": b"1", "lib/b": b"2", "c": b"3"}
    assert arrives(repo / "lib") == arrives(repo / "lib", ref="main") == {"b": b"2"}
    git(tmp_path, "clone", "--bare", repo, "bare")
    assert arrives(tmp_path / "bare", ref="main") == {"a": b"1", "lib/b": b"2"}
    with pytest.raises(BadInput, match="name a commit with --ref"):
        Upload(tmp_path / "bare")


def test_a_folder_that_its_repository_ignores_is_a_plain_one(repo, arrives):
    put(repo, {".gitignore": b"scratch/\n", "scratch/try/c": b"3"})
    assert arrives(repo / "scratch") == {"try/c": b"3"}
    assert arrives(repo / "scratch/try") == {"c": b"3"}


@pytest.mark.parametrize(
    "command", [("update-index", "--split-index"), ("sparse-checkout", "set", "--sparse-index", "x")]
)
def test_other_kinds_of_index(repo, arrives, command):
    git(repo, *command)
    assert arrives(repo) == {path: value for path, value in on_disk(repo).items() if ".git/" not in path}


def test_modes_come_from_the_index_where_git_does_not_trust_the_disk(repo, arrives):
    git(repo, "config", "core.fileMode", "false")
    assert arrives(put(repo, {"a": Script(b"1")}))["a"] == b"1"


def test_ref_base_and_the_nearest_tag(repo, arrives):
    git(repo, "tag", "-a", "-m", "One", "v1.0")
    second = commit(repo, {"a": b"second"})
    commit(repo, {"a": b"third"})
    git(repo, "tag", "release/2.0+x")
    put(repo, {"a": b"on disk"})
    assert arrives(repo, ref="HEAD~")["a"] == b"second"
    assert arrives(repo, base="v1.0", tree="base")["a"] == b"1"
    assert arrives(repo, tree="meta")["tag"] == "release/2.0+x"
    meta = arrives(repo, ref="HEAD~", tree="meta")
    assert (meta["tag"], meta["origin"]["commit"], meta["origin"]["uncommitted"]) == ("v1.0", second, [])


@pytest.mark.parametrize("revision", ["nope", "--output=x", "HEAD:a", "", "^HEAD", "HEAD..HEAD"])
def test_what_is_no_commit_is_refused(repo, revision):
    with pytest.raises(BadInput, match="is no commit"):
        Upload(repo, ref=revision)
    with pytest.raises(BadInput, match="is no commit"):
        Upload(repo, base=revision)


def test_other_refusals(tmp_path, repo, monkeypatch):
    with pytest.raises(BadInput, match="is not a folder"):
        Upload(repo / "a")
    with pytest.raises(BadInput, match="need a git repository"):
        Upload(put(tmp_path / "plain", {}), ref="HEAD")
    with pytest.raises(BadInput, match=r"take for \.git"):
        Upload(put(tmp_path / "plain", {".Git./config": b""}))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match="git is needed"):
        Upload(repo)


def test_the_source_is_not_touched_and_none_of_its_programs_runs(tmp_path, repo, arrives, monkeypatch):
    inner = repository(repo / "inner", {"c": b"3"})
    commit(repo, {})
    for folder in (repo, inner):
        set_traps(folder, tmp_path / "marker")
    # The same size with a new time: git can only tell by cleaning the files, and would then rewrite its index.
    put(repo, {"a": b"1", "lib/b": b"x", "inner/c": b"y"})
    monkeypatch.setenv("GIT_DIR", str(inner / ".git"))

    def state():
        return on_disk(repo), {path: path.lstat().st_mtime_ns for path in repo.rglob("*")}

    before = state()
    assert arrives(repo, base="HEAD") == {"a": b"1", "lib/b": b"x", "inner/c": b"y"}
    assert arrives(repo, tree="meta")["origin"]["uncommitted"] == ["lib/b"]
    assert state() == before
    assert not (tmp_path / "marker").exists()
    monkeypatch.delenv("GIT_DIR")
    git(repo, "status")
    assert (tmp_path / "marker").exists()


def test_a_source_that_is_too_large_is_refused_unread_and_names_the_largest(repo):
    for name, size in (("big", MAX_FILE_BYTES + 1), ("zz/bigger", 2**40)):
        os.truncate(put(repo, {name: b""}) / name, size)
    with pytest.raises(TooLarge, match=r"the largest: zz/bigger \(1,024 GiB\), big \(256 MiB\)"):
        Upload(repo)


def test_a_large_file_is_sent_in_pieces(repo):
    os.truncate(repo / "a", 64 * 2**20)
    upload = Upload(repo)
    tracemalloc.start()
    sent = sum(map(len, upload.chunks()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sent > 64 * 2**20 > 16 * peak


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_a_partial_clone_is_refused_with_a_command_that_helps(tmp_path, arrives, left_out):
    origin = repository(tmp_path / "origin", {"src/a": b"old"})
    commit(origin, {"src/a": b"new"})
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", f"--filter={left_out}", origin.as_uri(), "clone")
    with pytest.raises(BadInput, match="partial clone") as refusal:
        Upload(tmp_path / "clone", base="HEAD~1")
    subprocess.run(str(refusal.value).rpartition(": ")[2], shell=True, check=True, capture_output=True)
    assert arrives(tmp_path / "clone", base="HEAD~1", tree="base") == {"src/a": b"old"}


@pytest.mark.parametrize(
    ("offset", "byte"), [(0, 0), (11, 18), (38, 0), (74, 0)], ids=["signature", "count", "mode", "path"]
)
def test_a_damaged_index_is_refused_with_a_command_that_helps(tmp_path, arrives, offset, byte):
    folder = repository(tmp_path / "source", {"a": b"1", "d/b": b"2"})
    index = bytearray((folder / ".git/index").read_bytes())
    index[offset] = byte
    (folder / ".git/index").write_bytes(index)
    with pytest.raises(BadInput, match="index is damaged") as refusal:
        Upload(folder)
    subprocess.run(str(refusal.value).rpartition(": ")[2], shell=True, check=True, capture_output=True)
    assert arrives(folder) == {"a": b"1", "d/b": b"2"}
