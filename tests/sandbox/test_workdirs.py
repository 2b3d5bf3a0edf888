"""Measuring, trimming and deleting what a tenant left, as a daemon that is not root."""

import os
import tempfile
from pathlib import Path

import pytest

from landlordd.sandbox.walk import walk
from landlordd.sandbox.workdirs import ENTRY_BYTES, WorkDir, delete_tree, work_dir
from landlordd.spec.job import MiB
from tests.support.sandboxes import not_root


@pytest.fixture
def work():
    with not_root(), tempfile.TemporaryDirectory() as folder:
        work = WorkDir(Path(folder, "work"))
        work.make(None)
        (work.root.parent / "canary").mkdir()
        (work.root.parent / "canary/file").write_bytes(bytes(MiB))
        yield work
        delete_tree(work.root)
        assert os.listdir(folder) == ["canary"]
        assert (work.root.parent / "canary/file").stat().st_size == MiB


def nest(folder, depth):
    fd = os.open(folder, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("d", dir_fd=fd)
        fd, outer = os.open("d", os.O_RDONLY, dir_fd=fd), fd
        os.close(outer)
    os.close(fd)


def test_depth_is_no_obstacle(work):
    nest(work.workspace, 5000)
    assert work.measure(10**9).entries == 5003
    (work.workspace / "edit").write_text("mine")
    work.trim(MiB)
    assert os.listdir(work.workspace) == ["edit"]
    nest(work.workspace, 5000)


@pytest.mark.parametrize("mode", [0, 0o100, 0o400, 0o500])
def test_a_locked_folder_hides_nothing_and_keeps_its_mode(work, mode):
    inner = work.workspace / "a/b"
    inner.mkdir(parents=True)
    (inner / "file").write_bytes(bytes(MiB))
    inner.chmod(mode)
    inner.parent.chmod(mode)
    assert work.measure(10**9).size > MiB
    assert inner.parent.stat().st_mode & 0o777 == mode


def test_links_are_not_followed_and_a_file_with_two_names_counts_once(work):
    (work.workspace / "link").symlink_to(work.root.parent / "canary")
    os.mkfifo(work.workspace / "fifo")
    (work.workspace / "one").write_bytes(bytes(MiB))
    os.link(work.workspace / "one", work.home / "two")
    assert work.measure(10**9).size == pytest.approx(MiB, abs=10 * ENTRY_BYTES)


def test_a_folder_that_is_moved_during_the_walk_does_not_lead_it_outside(work):
    (work.workspace / "a/b/c").mkdir(parents=True)
    (work.workspace / "a/b/c/trigger").touch()
    (work.workspace / "a/canary").mkdir()
    (work.workspace / "a/canary/inside").touch()
    seen = set()
    for found in walk(work.root):
        seen.add(found.name)
        if found.name == "trigger":
            (work.workspace / "a/b/c").rename(work.workspace / "c")
    assert "inside" in seen
    assert "file" not in seen


@pytest.mark.parametrize("name", ["..", "a/b", "", ".hidden"])
def test_a_name_cannot_lead_elsewhere(name):
    with pytest.raises(ValueError, match="cannot name a work dir"):
        work_dir(Path("/state"), "job", name)
