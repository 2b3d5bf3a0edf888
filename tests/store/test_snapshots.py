import os
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings

from landlordd.spec.errors import BadInput
from landlordd.spec.filestream import END_MARK, file_start
from landlordd.spec.paths import FILE, LINK
from landlordd.store.snapshots import DamagedStore
from landlordd.store.snapshots.repository import FileEntry, Repository
from tests.support.trees import ODD_TREE, any_tree, files_of, git, store, write_folder


def test_a_tree_comes_back_whole_and_has_gits_id(snapshots, tmp_path):
    commit = store(snapshots, ODD_TREE)
    write_folder(tmp_path / "repo", ODD_TREE)
    git(tmp_path / "repo", "init")
    git(tmp_path / "repo", "add", ".")
    assert files_of(snapshots, commit) == ODD_TREE
    assert snapshots.tree_id(commit) == git(tmp_path / "repo", "write-tree").decode().strip()


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(any_tree, any_tree)
def test_changed_lists_exactly_the_differences(snapshots, old, new):
    before, after = store(snapshots, old), store(snapshots, new)
    changes = snapshots.changed(before, after)
    assert files_of(snapshots, after) == new
    assert sorted(c.path for c in changes) == sorted(p for p in old | new if old.get(p) != new.get(p))
    assert all((bool(c.old), bool(c.new)) == (c.path in old, c.path in new) for c in changes)


def test_the_order_of_entries_does_not_matter(snapshots):
    assert store(snapshots, ODD_TREE) == store(snapshots, dict(reversed(ODD_TREE.items())))


def test_a_store_can_be_moved_and_copied_from(snapshots, tmp_path):
    with closing(Repository(tmp_path / "upload")) as upload:
        assert (upload.ref("source"), upload.meta) == (None, {})
        upload.set_ref("source", store(upload, ODD_TREE))
        upload.set_meta({"tag": "v1"})
    with closing(Repository((tmp_path / "upload").rename(tmp_path / "job"))) as moved:
        assert moved.meta == {"tag": "v1"}
        copy = snapshots.copy_from(moved, moved.ref("source"))
    assert files_of(snapshots, copy) == ODD_TREE


def test_a_refused_tree_leaves_nothing_behind(snapshots, tmp_path):
    with closing(Repository(tmp_path / "other")) as other:
        (item,) = other.entries(store(other, {"a": b"content"}))
    with pytest.raises(BadInput, match="beneath"):
        store(snapshots, {"a": b"content", "link": (LINK, b"/"), "link/etc": b""})
    with pytest.raises(DamagedStore):
        snapshots.read(item.oid)


def test_content_is_stored_once_and_never_held_all_at_once(snapshots):
    def entries(folder):
        return (FileEntry(f"{folder}/{n}", FILE, random.Random(n).randbytes(2**18)) for n in range(40))

    tracemalloc.start()
    for folder in "abc":
        snapshots.write(entries(folder), "Files")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    snapshots.close()
    assert peak < 3 * 2**20
    assert 10 * 2**20 < sum(file.stat().st_size for file in snapshots.path.iterdir()) < 11 * 2**20


def test_a_large_file_is_read_in_pieces(snapshots):
    content = random.Random(0).randbytes(9 * 2**20)
    (item,) = snapshots.entries(store(snapshots, {"large": content}))
    pieces = list(snapshots.objects.pieces(item.oid, item.size))
    assert len(pieces) > 1
    assert b"".join(pieces) == content == snapshots.read(item.oid)


def test_a_large_file_is_taken_in_and_copied_without_being_held(snapshots, tmp_path):
    size = 40 * 2**20
    with (tmp_path / "stream").open("w+b") as stream, closing(Repository(tmp_path / "other")) as other:
        for name in ("large", "twin"):
            stream.write(file_start(name, FILE, size))
            stream.seek(size, os.SEEK_CUR)
        stream.write(END_MARK)
        stream.seek(0)
        tracemalloc.start()
        copy = other.copy_from(snapshots, snapshots.write_stream(stream, "Files"))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert other.tree_id(copy) == snapshots.tree_id(store(snapshots, dict.fromkeys(["large", "twin"], bytes(size))))
        assert files_of(other, copy)["twin"] == bytes(size)
    assert peak < size / 2


def test_threads_share_a_store(snapshots):
    trees = [{f"{n}/{m}": b"%d" % m for m in range(20)} for n in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda tree: files_of(snapshots, store(snapshots, tree)), trees)) == trees
