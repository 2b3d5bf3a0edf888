"""How layers are made, shared, lost and collected, and that a daemon need not be root for them."""

import asyncio
import os
import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from landlordd.engine.containers.environment import Contents
from landlordd.sandbox.files import layer_cache
from landlordd.sandbox.files.new_files import new_files
from landlordd.sandbox.protocol import DiskLimitBroken, SandboxLost
from landlordd.spec.job import MiB
from landlordd.spec.paths import LINK
from landlordd.testing import Hold, bash, claim
from tests.support.conformance import out
from tests.support.daemons import eventually
from tests.support.engines import contract
from tests.support.layers import DESCRIBE, open_site, volumes_of
from tests.support.repositories import git, repository
from tests.support.sandboxes import JOB
from tests.support.trees import child, facade, store, write_folder

PROJECT = {f"src/{number % 10}/{number}": b"%d" % (number % 500) for number in range(600)}
MAKEFILE = """
all: deps/.stamp a.out b.out
deps/.stamp: requirements.txt
\tmkdir -p deps; test -n "$$ONLINE"; touch $@
%.out: %.in
\tcp $< $@; echo built $@
"""


@pytest.fixture
async def site(tmp_path, image, snapshots):
    async with open_site(tmp_path / "state", image, snapshots) as site:
        yield site


def size_of(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*"))


async def test_a_large_difference_becomes_a_layer_that_holds_only_it(site, snapshots):
    source = store(snapshots, PROJECT | {"large": bytes(20 * MiB)})
    await site.set_up(source, "mkdir node_modules; touch node_modules/a ~/tool")
    for number in range(3):
        async with site.open(source) as sandbox:
            assert await out(sandbox, "git status --porcelain") == ""
        gone = {path: None for path in PROJECT if path.startswith(f"src/{number}/")}
        source = child(snapshots, source, gone | {f"src/{number}": random.Random(number).randbytes(MiB + 1)})
    async with site.open(source) as sandbox, site.open(source, on_layers=False) as filled:
        assert await out(sandbox, DESCRIBE) == await out(filled, DESCRIBE)
        assert len(sandbox.top_layer.beneath) == 4
        for box in (sandbox, filled):
            await out(box, "mv src/3 t; mv src/4 src/3; mv t src/4; rm src/0; echo > src/5/5")
        assert (await site.capture(sandbox, source)).commit == (await site.capture(filled, source)).commit
    assert sorted(map(size_of, site.layers()))[-2] < 3 * MiB


async def test_another_user_gets_a_layer_of_their_own(site, snapshots):
    source = store(snapshots, PROJECT)
    for owner in (7, 8, 7):
        async with site.open(source, owner=owner):
            pass
    assert [layer.parent.name for layer in site.layers()] == ["7", "8"]


async def test_a_work_dir_outlives_its_container_and_keeps_its_layer_from_gc(site, snapshots):
    source = store(snapshots, PROJECT)
    async with site.open(source, name="t") as sandbox:
        await out(sandbox, "mv src/1 one; rm src/2/2; echo mine > ~/note")
    assert await site.cache.release(None, lambda job: False, dry_run=False) == []
    async with site.open(source, name="t", refill=False) as sandbox:
        assert await out(sandbox, "cat one/1 ~/note; ls src/1 src/2/2 2>&1 | wc -l") == "1mine\n2\n"
    async with site.open(source, name="t") as sandbox:
        assert await out(sandbox, "git status --porcelain; ls ~") == ""
    await site.backend.discard(JOB)
    assert await site.cache.release(None, lambda job: True, dry_run=False) == []
    assert len(await site.cache.release(None, lambda job: False, dry_run=False)) == 1
    assert site.layers() == []


async def test_a_deleted_layer_is_made_again_and_its_work_dirs_count_as_lost(site, snapshots):
    source = store(snapshots, PROJECT)
    async with site.open(source, name="t"):
        pass
    await site.cache.aclose()
    shutil.rmtree(site.state_dir / "layers")
    assert not site.backend.has_files(JOB, "t")
    async with site.open(source, name="t") as sandbox:
        assert await site.files(sandbox, source) == PROJECT


async def test_the_limit_counts_what_was_written_and_a_trim_keeps_renames_and_deletions(site, snapshots):
    source = store(snapshots, PROJECT)
    async with site.open(source, name="t", limits={"disk": MiB}) as sandbox:
        await out(sandbox, "mv src/1 one; rm src/2/2; echo mine > note")
        expected = await site.files(sandbox, source)
        with suppress(DiskLimitBroken):
            await out(sandbox, "touch flood{1..400}")
        with pytest.raises(DiskLimitBroken):
            await site.files(sandbox, source)
    async with site.open(source, name="t", refill=False, trim=True, limits={"disk": MiB}) as sandbox:
        assert await site.files(sandbox, source) == expected


async def test_a_check_sees_its_changes_staged_and_no_tenants_output(site, snapshots):
    source = store(snapshots, PROJECT)
    async with site.open(source) as tenant:
        await out(tenant, "echo planted > src/1/1; echo built > out.o")
        async with site.open(source, Contents(source, child(snapshots, source, {"new": b""}), True)) as check:
            assert await out(check, "git status --porcelain --ignored; cat src/1/1") == "A  new\n1"


async def test_an_engine_that_cannot_mount_is_found_out_once(site, snapshots, monkeypatch):
    monkeypatch.setattr("landlordd.sandbox.docker.volumes._OPTIONS", "no-such-option,index=off")
    source = store(snapshots, PROJECT)
    async with site.open(source) as sandbox:
        assert (sandbox.top_layer, await site.files(sandbox, source)) == (None, PROJECT)
    monkeypatch.undo()
    said = await site.cache.describe()
    assert "filled with a copy: the engine cannot mount overlayfs" in said
    assert "cannot mount the work dir's layers: invalid argument" in said


async def test_a_container_that_somebody_removes_leaves_no_volume(site, snapshots):
    async with site.open(store(snapshots, PROJECT), name="t") as sandbox:
        subprocess.run(["docker", "rm", "--force", site.backend._container_name((JOB, "t"))], check=True)
        with pytest.raises(SandboxLost):
            await out(sandbox, "true")


@pytest.mark.parametrize("copy_on_write", [True, False])
async def test_a_check_builds_only_what_changed_and_leaves_setups_stamp_alone(rig, model, copy_on_write):
    await rig.open(copy_on_write=copy_on_write)
    model.script("<a>", [bash("echo changed > a.in; echo planted > b.out"), claim("done")])
    source = {"Makefile": MAKEFILE, "requirements.txt": "", "a.in": "a\n", "b.in": "b\n", ".gitignore": "*.out\n"}
    fields = {"image": "default", "setup": "ONLINE=1 make", "verify": "make -s && cat *.out"}
    result = await rig.run(contract("a"), source=source, **fields)
    assert [check.output for check in result.checks] == ["built a.out\nchanged\nb\n"], result.reason


def test_a_job_comes_through_a_kill_and_gc_leaves_nothing(idle_daemon, model, tmp_path):
    daemon, hold = idle_daemon, Hold()
    write_folder(repository(tmp_path / "source"), PROJECT | {"large": random.Random(0).randbytes(2 * MiB)})
    git(tmp_path / "source", "add", "--all")
    git(tmp_path / "source", "commit", "--message=First")
    edit = bash("git mv src/1 one && echo kept > ~/note")
    model.script("<a>", [edit, bash("cat ~/note > note; git log --format=%s > log").held(hold), claim("done")])
    fields = {"setup": "touch ~/tool", "verify": "test -e ~/tool -a -e one/1", "history": 1}
    job = daemon.start().json("submit", "-d", "-f", daemon.job_file(contract("a"), **fields), "--source", "source")[
        "id"
    ]
    eventually(lambda: len(model.requests) == 2)
    assert "copy-on-write layers" in daemon.ctl("doctor").stdout
    daemon.restart()
    daemon.ctl("gc")
    hold.release()
    daemon.ctl("wait", job)
    daemon.ctl("export", job, "out")
    assert [(tmp_path / "out" / name).read_text() for name in ("note", "log")] == ["kept\n", "Starting files\nFirst\n"]
    assert len(list(daemon.state_dir.glob("layers/*/*"))) == 2  # The second holds the history.
    daemon.ctl("rm", job)
    daemon.ctl("gc")
    assert [
        path for name in ("layers/*", "work", "mounts", "jobs") for path in daemon.state_dir.glob(f"{name}/*")
    ] == []
    assert volumes_of(daemon.instance) == []


AS_A_USER = """
import asyncio, os, sys
from contextlib import closing
from pathlib import Path
from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.store.snapshots.repository import Repository
from tests.support.conformance import out
from tests.support.layers import open_site
from tests.support.trees import store

async def main(folder, image):
    with closing(Repository(folder / "store")) as snapshots:
        source = store(snapshots, {"a/f": b"a", "b/f": b"b", "gone": b"", "c/f": b"c"})
        async with open_site(folder / "state", image, snapshots) as site:
            for _ in range(2):
                async with site.open(source) as sandbox:
                    await out(sandbox, "mv a t; mv b a; mv t b; rm gone; touch c/new; chmod 000 c")
                    assert sandbox.top_layer
                    assert await site.files(sandbox, source) == {"a/f": b"b", "b/f": b"a", "c/f": b"c", "c/new": b""}

os.setgroups([os.stat(find_endpoint().socket_path).st_gid])
os.setgid(61234)
os.setuid(61234)
asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
"""


def test_a_daemon_that_is_not_root_sees_renames_and_can_delete_everything(image):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 61234, 61234)
        subprocess.run([sys.executable, "-c", AS_A_USER, folder, image], env=os.environ | {"HOME": folder}, check=True)
        assert {path.lstat().st_uid for path in Path(folder).rglob("*")} == {61234}


async def test_new_files_are_found_among_what_was_written_and_only_after_a_write(site, snapshots):
    source = store(snapshots, PROJECT)
    async with site.open(source) as sandbox, facade(snapshots) as opened:

        async def after(command):
            await sandbox.run(f"{command}; sleep 0.05", timeout=60, keep_output=True)
            return sandbox.may_have_new_files and await new_files(sandbox, opened, source, None)

        assert await after("echo > src/1/1") == []
        assert await after("echo > src/1/1") is False
        assert await after("touch src/2/new") == ["src/2/new"]
        assert await after("chmod 0 src/2; mkdir -p a/b; touch a/b/c") == ["a/b/c"]
        assert await after("touch a/b/d") == ["a/b/c", "a/b/d"]
        assert await out(sandbox, "stat -c %a src/2; ls -A ~ | grep -c '^.landlord$' || true") == "0\n0\n"


@pytest.mark.parametrize("on_layers", [True, False])
async def test_a_build_is_redone_for_a_link_that_leads_elsewhere_and_a_file_that_setup_edited(
    site, snapshots, on_layers
):
    files = dict.fromkeys(["one", "two", "v1/in", "v2/deep/in", "v3/in", "edited", "same"], b"")
    links = {"file": (LINK, b"one"), "folder": (LINK, b"v1"), "v2/in": (LINK, b"../v3/in"), "v2/loop": (LINK, b".")}
    source = store(snapshots, files | links)
    await site.set_up(source, "echo patch > edited; touch built")
    changes = {"file": (LINK, b"two"), "folder": (LINK, b"v2"), "odd": (LINK, b"/"), "made": (LINK, b"built")}
    contents = Contents(source, child(snapshots, source, changes), True)
    async with site.open(source, contents, on_layers=on_layers) as check:
        script = "for path in file folder/in folder/deep/in edited same one; do [ $path -nt built ] && echo $path; done"
        assert (await out(check, f"{script}; true")).split() == ["file", "folder/in", "folder/deep/in", "edited"]
        assert (await site.capture(check, source)).commit == contents.files


async def test_a_file_of_setups_is_not_lost_because_another_commit_tracked_it(site, snapshots):
    source = store(snapshots, PROJECT)
    await site.set_up(source, "echo made > config.h; mkdir dist; echo built > dist/a")
    async with site.open(child(snapshots, source, {"config.h": b"tracked", "dist": b"file"})):
        pass
    async with site.open(source) as sandbox:
        assert await out(sandbox, "cat config.h dist/a") == "made\nbuilt\n"


async def test_a_flood_of_folders_brings_no_deleted_file_back(site, snapshots):
    first = store(snapshots, PROJECT | {".env": b"another commit's"})
    source = child(snapshots, first, {".env": None})
    async with site.open(first):
        pass
    async with site.open(source, name="t", limits={"disk": MiB}) as sandbox:
        await out(sandbox, "rm src/2/2")
        expected = await site.files(sandbox, source)
        with suppress(DiskLimitBroken):
            await out(sandbox, "mkdir folder{1..100}; touch {.,src/2}/flood{1..200}")
    async with site.open(source, name="t", refill=False, trim=True, limits={"disk": MiB}) as sandbox:
        assert await site.files(sandbox, source) == expected


@pytest.mark.parametrize("moment", ["nearest", "originals_of"])
async def test_gc_while_a_layer_is_built_on_another_fails_no_job(site, snapshots, monkeypatch, moment):
    first, loop = store(snapshots, PROJECT), asyncio.get_running_loop()
    async with site.open(first):
        pass
    await site.cache.aclose()
    await site.backend.discard(JOB)
    holder = layer_cache._Wanted if moment == "nearest" else layer_cache
    real = getattr(holder, moment)

    def with_gc(*arguments):
        found = real(*arguments)
        asyncio.run_coroutine_threadsafe(site.cache.release(None, lambda job: False, dry_run=False), loop).result()
        return found

    monkeypatch.setattr(holder, moment, with_gc)
    source = child(snapshots, first, {"large": bytes(MiB + 1)})
    async with site.open(source) as sandbox:
        assert await out(sandbox, "git status --porcelain; wc -c < large") == f"{MiB + 1}\n"


async def test_a_work_dir_comes_through_a_backup_and_restore(site, snapshots, tmp_path):
    source = store(snapshots, PROJECT)
    async with site.open(source, name="t") as sandbox:
        await out(sandbox, "mv src/1 one; rm -r src/2/2 src/3; mkdir src/3; echo mine > src/4/4")
        expected = await site.files(sandbox, source)
    await site.cache.aclose()
    await site.backend.aclose()
    script = """tar -C state --xattrs --sparse -cf backup.tar . && find state -mindepth 1 -delete &&
        tar -C state --xattrs --xattrs-include='*' -xpf backup.tar"""
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    async with site.open(source, name="t", refill=False) as sandbox:
        assert await site.files(sandbox, source) == expected


async def test_a_stack_that_is_too_deep_starts_again_from_its_lowest_layer(site, snapshots, monkeypatch):
    monkeypatch.setattr(layer_cache, "_MAX_DEPTH", 2)
    source, depths = store(snapshots, PROJECT | {"large": bytes(8 * MiB)}), []
    for number in range(3):
        async with site.open(source) as sandbox:
            depths.append(len(sandbox.top_layer.beneath))
        source = child(snapshots, source, {f"more/{number}": bytes(MiB + number)})
    assert depths == [1, 2, 2]


ODD_EDITS = [
    "chmod +x src/1/1; ln src/2/2 hard; echo more >> hard; printf 9 > src/3/3; touch -r src/4/4 src/3/3",
    "mv src/5 away; rm away/5; mv away src/5; rm -r gen; mv src/6 gen",
    "echo > .gitignore; rm src/7/made; echo 8 > src/.gitignore; touch src/8/new",
    "mv src old; mkdir src; mv old/9 src/9; rm old/0/0; ln -s ../1/1 old/0/0; mv node_modules/p vendored",
]


async def test_odd_edits_give_the_snapshot_that_a_filled_work_dir_gives(tmp_path, image, snapshots):
    source = store(snapshots, PROJECT | {".gitignore": b"gen\n*.o\n"})
    async with open_site(tmp_path / "a state\\folder", image, snapshots) as site:
        await site.set_up(source, "mkdir -p gen node_modules/p; touch gen/a src/7/made src/1/a.o node_modules/p/i")
        async with site.open(source) as layered, site.open(source, on_layers=False) as filled:
            assert layered.top_layer
            commits = {source}
            for command in ODD_EDITS:
                for box in (layered, filled):
                    await out(box, f"set -e; {command}")
                commits |= {(await site.capture(box, source)).commit for box in (layered, filled)}
            assert len(commits) == 1 + len(ODD_EDITS)
