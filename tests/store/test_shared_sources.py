"""One user's jobs store a project's files once, and the next commit sends and stores only its difference."""

import itertools
import random
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from landlordd.client.upload import Upload, upload_source
from landlordd.sandbox.files import capture
from landlordd.sandbox.protocol import ProtocolBroken
from landlordd.spec.errors import BadInput, NotFound
from landlordd.spec.filestream import END_MARK, file_start, heading
from landlordd.spec.paths import EXECUTABLE, FILE, LINK
from landlordd.store.snapshots import DamagedStore, Snapshots
from landlordd.store.snapshots.packs import MAX_PACKS, packs_in
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.uploads import Uploads
from tests.sandbox.test_files_lies import Liar, row, says
from tests.support.transfers import stream_of
from tests.support.trees import child, facade, files_of, git, write_folder

MiB = 2**20
PROJECT = {f"src/{number}": random.Random(number).randbytes(MiB // 16) for number in range(32)} | {"a": b"a"}


class Site:
    """This is a project's folder and a state folder, with no daemon between them."""

    def __init__(self, folder):
        self.project, self.state = folder / "project", folder / "state"
        self.uploads = Uploads(self.state)
        self.earlier = None
        self.sent = 0
        self._numbers = itertools.count()
        write_folder(self.project, PROJECT)

    async def submit(self, owner=7, *, whole=False, **options):
        time.sleep(0.06)
        upload = Upload(self.project, **options, earlier=None if whole else self.earlier)
        chunks = list(upload.chunks())
        self.sent = sum(map(len, chunks))
        self.earlier = upload.as_earlier(await self.uploads.receive(stream_of(chunks), owner))
        return await self.claim(self.earlier.id, owner)

    async def claim(self, upload, owner=7):
        job = self.state / f"jobs/{next(self._numbers)}"
        await self.uploads.claim(upload, owner, job)
        return job

    def stored(self):
        files = {path.stat().st_ino: path.stat().st_size for path in self.state.glob("jobs/*/*.sqlite")}
        return sum(files.values())


def files_in(job, ref="source"):
    with closing(Repository(job, has_source=True)) as snapshots:
        return files_of(snapshots, snapshots.ref(ref))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


async def test_ten_jobs_store_the_files_once_and_another_user_shares_nothing(site):
    jobs = [await site.submit(whole=True) for _ in range(3)] + [await site.submit()]
    jobs += [await site.claim(site.earlier.id) for _ in range(6)]
    assert 2 * MiB < site.stored() < 2.5 * MiB
    with pytest.raises(NotFound):
        await site.submit(owner=8)
    await site.submit(owner=8, whole=True)
    assert site.stored() > 4 * MiB
    for job in jobs[:-1]:
        shutil.rmtree(job)
    assert files_in(jobs[-1]) == PROJECT


async def test_every_kind_of_change_is_sent_and_nothing_else(site):
    write_folder(site.project, {"kind/x": b"x", "same-size": b"old", "mode": b"m"})
    first = await site.submit()
    before = files_in(first)
    shutil.rmtree(site.project / "kind")
    (site.project / "a").unlink()
    changes = {"kind": (LINK, b"src"), "a/b": b"b", "same-size": b"new", "mode": (EXECUTABLE, b"m")}
    write_folder(site.project, changes)
    assert files_in(await site.submit()) == {path: PROJECT[path] for path in PROJECT if path != "a"} | changes
    assert site.sent < 1000
    assert files_in(first) == before


async def test_commits_and_a_base_are_sent_as_differences_too(site):
    git(site.project, "init")
    for text in (b"one", b"two", b"three"):
        write_folder(site.project, {"a": text})
        git(site.project, "add", "--all")
        git(site.project, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "a")
    await site.submit(ref="HEAD~", base="HEAD~2")
    job = await site.submit(ref="HEAD", base="HEAD~")
    assert (files_in(job), files_in(job, "base")) == (PROJECT | {"a": b"three"}, PROJECT | {"a": b"two"})
    assert site.sent < 1000


async def test_a_long_run_of_commits_keeps_the_chain_short(site):
    expected = dict(PROJECT)
    for number in range(MAX_PACKS + 3):
        expected[f"new/{number}"] = b"%d" % number
        write_folder(site.project, {f"new/{number}": b"%d" % number})
        job = await site.submit()
        assert len(packs_in(job)) <= MAX_PACKS
    assert files_in(job) == expected
    assert site.stored() < 3 * MiB


async def test_a_follow_up_stores_only_what_was_delivered(site):
    job = await site.submit()
    with closing(Repository(job)) as snapshots:
        delivered = snapshots.cherry_pick(
            snapshots.ref("source"), child(snapshots, snapshots.empty(), {"b": b"b"}), "b"
        )
    await Snapshots.inherit(job, delivered, site.state / "jobs/next")
    await Snapshots.copy(job, site.state / "jobs/again", with_source=True)
    assert site.stored() < 2.5 * MiB
    shutil.rmtree(job)
    assert files_in(site.state / "jobs/next") == PROJECT | {"b": b"b"}
    assert files_in(site.state / "jobs/again") == PROJECT


async def test_a_tenant_cannot_name_a_file_of_an_earlier_job(site):
    write_folder(site.project, {".env": b"secret"})
    await site.submit()
    (site.project / ".env").unlink()
    with closing(Repository(await site.submit())) as snapshots:
        async with facade(snapshots) as opened:
            with pytest.raises(ProtocolBroken, match="ended a transfer"):
                await capture(Liar(says([row("stolen", b"secret")])), opened, opened.source, max_bytes=MiB)
            renamed = says([["a", 0, "", 0], row("b", b"a")])
            assert (await capture(Liar(renamed), opened, opened.source, max_bytes=MiB)).commit != opened.source


async def test_damage_is_not_handed_on_to_the_next_job(site):
    job = await site.submit()
    with closing(sqlite3.connect(packs_in(job)[0])) as pack, pack:
        pack.execute("UPDATE blobs SET content = zeroblob(length(content))")
    with pytest.raises(DamagedStore, match="submit the job again"):
        files_in(job)
    with pytest.raises(NotFound):
        await site.submit()
    assert files_in(await site.submit(whole=True)) == PROJECT


async def test_a_difference_cannot_put_a_file_beneath_a_file(site):
    await site.submit()
    sent = heading({"changes_to": site.earlier.id}) + file_start("a/b", FILE, 0) + END_MARK
    with pytest.raises(BadInput, match="both a file and a folder"):
        await site.uploads.receive(stream_of([sent]), 7)


def test_the_client_remembers_its_last_upload_and_does_without_it(shared_daemon, site, tmp_path, monkeypatch):
    def bytes_sent():
        totals = [0]
        upload_source(shared_daemon.client.connection, site.project, meter=lambda _, total: totals.append(total))
        return totals[-1]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    time.sleep(0.06)
    assert (bytes_sent() > 2 * MiB, bytes_sent()) == (True, 0)
    shutil.rmtree(shared_daemon.state_dir / "uploads")
    assert bytes_sent() > 2 * MiB
    (record,) = (tmp_path / "cache/landlord/uploads").iterdir()
    record.write_text("[1")
    assert bytes_sent() > 2 * MiB


async def test_a_job_that_is_half_deleted_is_not_built_on(site):
    await site.submit()
    (site.project / "a").write_text("second")
    await site.submit()
    first, second = packs_in(site.state / "jobs/1")
    first.unlink()
    shared = second.read_bytes()
    (site.project / "a").write_text("third")
    with pytest.raises(NotFound):
        await site.submit()
    with pytest.raises(NotFound):
        await site.claim(site.earlier.id)
    assert second.read_bytes() == shared
