import os
import shutil
from contextlib import closing

import pytest

from landlordd.spec.errors import BadInput, NotFound, TooLarge, Unavailable
from landlordd.spec.filestream import END_MARK, file_start, heading
from landlordd.spec.paths import FILE, LINK
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.uploads import Uploads
from tests.support.transfers import files_in, stream_of

PLAIN = heading({})
ONE_FILE = file_start("a", FILE, 1) + b"1" + END_MARK


@pytest.fixture
def uploads(tmp_path):
    return Uploads(tmp_path)


async def test_an_upload_serves_only_its_owner_while_its_first_job_is_kept(tmp_path, uploads):
    sent = heading({"tag": "v1.0", "has_base": True}) + ONE_FILE + END_MARK
    upload = await uploads.receive(stream_of(bytes([byte]) for byte in sent), 7)
    for reference, owner in ((upload, 8), (f"{upload}/../7-{upload}", 7), ("x" * 300, 7)):
        with pytest.raises(NotFound):
            await uploads.claim(reference, owner, tmp_path / "jobs/a")
    await uploads.claim(upload, 7, tmp_path / "jobs/a")
    await uploads.claim(upload, 7, tmp_path / "jobs/b")
    with pytest.raises(NotFound):
        await uploads.claim(upload, 8, tmp_path / "jobs/c")
    shutil.rmtree(tmp_path / "jobs/a")
    with closing(Repository(tmp_path / "jobs/b")) as snapshots:
        assert files_in(snapshots, snapshots.ref("source")) == {"a": b"1"}
        assert files_in(snapshots, snapshots.ref("base")) == {}
        assert snapshots.meta == {"tag": "v1.0"}
    with pytest.raises(NotFound):
        await uploads.peek(upload, 7)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"", "cut short"),
        (PLAIN + ONE_FILE[:-1], "cut short"),
        (heading({"has_base": True}) + ONE_FILE, "cut short"),
        (PLAIN + ONE_FILE + b"x", "after its end"),
        (b"\xff" * 100, "heading .* larger than"),
        (b"\0\1\0\0" + b"[" * 65536, "not a JSON object"),
        (heading({"tag": "../../config"}) + ONE_FILE, "tag"),
        (heading({"tag": "v1\n"}) + ONE_FILE, "tag"),
        (heading({"folder": "/etc"}) + ONE_FILE, "folder"),
        (heading({"origin": {"commit": "--help"}}) + ONE_FILE, "origin.commit"),
        (heading({"origin": {"subfolder": "../x"}}) + ONE_FILE, "origin.subfolder"),
        (PLAIN + file_start("../a", FILE, 0) + END_MARK, r"\.\."),
        (PLAIN + file_start(".git/config", FILE, 0) + END_MARK, r"\.git"),
        (PLAIN + file_start("a", LINK, 1) + b"/" + file_start("a/b", FILE, 0) + END_MARK, "beneath"),
        (PLAIN + file_start("a", 0o160000, 0) + END_MARK, "neither a file nor a link"),
        (PLAIN + file_start("a", FILE, 2**63), "a file is larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_upload_is_refused_and_leaves_nothing(tmp_path, uploads, sent, cause):
    with pytest.raises(BadInput, match=cause):
        await uploads.receive(stream_of([sent]), 7)
    assert list(tmp_path.rglob("*")) == [tmp_path / "uploads"]


async def test_an_endless_upload_is_cut_off(uploads, monkeypatch):
    monkeypatch.setattr("landlordd.store.snapshots.uploads.MAX_UPLOAD_BYTES", 2**20)
    with pytest.raises(TooLarge, match="larger than 1 MiB"):
        await uploads.receive(stream_of(iter(lambda: bytes(65536), None)), 7)


async def test_the_disk_keeps_its_reserve(uploads):
    with pytest.raises(Unavailable, match="no room"):
        await uploads.receive(stream_of([PLAIN, ONE_FILE]), 7, keep_free=2**60)


async def test_unclaimed_uploads_are_capped_for_each_user_and_dropped_when_stale(uploads, monkeypatch):
    monkeypatch.setattr("landlordd.store.snapshots.uploads.MAX_UNCLAIMED", 1)
    stale = await uploads.receive(stream_of([PLAIN, ONE_FILE]), 7)
    with pytest.raises(TooLarge, match="no job has used"):
        await uploads.receive(stream_of([PLAIN, ONE_FILE]), 7)
    fresh = await uploads.receive(stream_of([PLAIN, ONE_FILE]), 8)
    os.utime(await uploads.peek(stale, 7), (0, 0))
    await uploads.sweep()
    assert (await uploads.peek(fresh, 8)).is_dir()
    with pytest.raises(NotFound):
        await uploads.peek(stale, 7)
