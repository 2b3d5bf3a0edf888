"""The host's side of a capture, against a shim that says whatever a test tells it to."""

import asyncio
import itertools
from contextlib import asynccontextmanager

import pytest

from landlordd.sandbox.files import CannotSave, Setup, capture, fill, save_setup, tree_stream
from landlordd.sandbox.files.setup import DamagedSetup
from landlordd.sandbox.protocol import DiskLimitBroken, ProtocolBroken, Refused
from landlordd.shim.trees.wire import encode, encode_rows
from landlordd.spec.paths import FILE, LINK
from landlordd.store.snapshots.objects import object_id
from tests.support.trees import facade, files_of, store

START = {"src/a.py": b"a\n", "link": (LINK, b"/etc")}


class Liar:
    top_layer = None

    def __init__(self, pieces):
        self._pieces = iter(pieces)

    @asynccontextmanager
    async def open_stream(self, service, arguments):
        yield self

    async def write(self, data):
        pass

    async def read(self):
        await asyncio.sleep(0)
        piece = next(self._pieces, b"")
        if isinstance(piece, Exception):
            raise piece
        return await piece if isinstance(piece, asyncio.Future) else piece


def row(path, content=b"x", mode=FILE):
    return [path, mode, object_id("blob", content), len(content)]


def says(rows, *contents, left_out=()):
    return [encode(False), *encode_rows(rows), encode(left_out), *contents]


async def capture_from(snapshots, pieces, max_bytes=2**30):
    async with facade(snapshots) as opened:
        return await capture(Liar(pieces), opened, store(snapshots, START), max_bytes=max_bytes)


async def test_the_truth_is_taken_however_it_is_cut(snapshots):
    whole = b"".join(says([row("new"), ["link", 0, "", 0]], b"x", left_out=["\x1b[2J"]))
    captured = await capture_from(snapshots, (bytes([byte]) for byte in whole))
    assert files_of(snapshots, captured.commit) == {"src/a.py": b"a\n", "new": b"x"}
    assert captured.left_out == ["\\x1b[2J"]


@pytest.mark.parametrize(
    "path",
    ["../x", "/etc/x", "a/./b", "", ".git/hooks/pre-commit", "a/.GIT/config", "GIT~1/x", "a\0", "\ud800", "d/" * 5000],
    ids=lambda path: ascii(path[:30]),
)
async def test_bad_paths(snapshots, path):
    with pytest.raises(CannotSave, match="the path"):
        await capture_from(snapshots, says([row(path)], b"x"))


@pytest.mark.parametrize("rows", [[row("a"), row("a")], [row("l", mode=LINK), row("l/x")]])
async def test_a_list_at_odds_with_itself(snapshots, rows):
    with pytest.raises(CannotSave, match=r"twice|beneath"):
        await capture_from(snapshots, says(rows, b"x"))


LIES = {
    "beneath a link": says([row("link/passwd")], b"x"),
    "file over a folder": says([row("src")], b"x"),
    "other content": says([row("a")], b"y"),
    "other content in a large file": says([row("a", b"x" * 2**21)], b"y" * 2**21),
    "cut content": says([row("a", b"xx")], b"x"),
    "extra content": says([row("a")], b"xx"),
    "wrong size of a stored file": says([["b", FILE, object_id("blob", b"a\n"), 0]]),
    "no hash": says([["a", FILE, "", 1]], b"x"),
    "negative size": says([[*row("a")[:3], -1]]),
    "setuid": says([row("a", mode=0o104755)], b"x"),
    "submodule": says([row("a", mode=0o160000)], b"x"),
    "link with a NUL": says([row("a", b"\0", LINK)], b"\0"),
    "not rows": says([{"path": "a"}]),
    "not JSON": [b"\0\0\0\1{"],
    "deep JSON": [(10**5).to_bytes(4) + b"[" * 10**5],
    "huge message": [b"\xff\xff\xff\xff"],
    "nothing": [],
}


@pytest.mark.parametrize("lie", LIES)
async def test_a_lie_breaks_the_protocol_and_stores_nothing(snapshots, lie):
    with pytest.raises(ProtocolBroken):
        await capture_from(snapshots, LIES[lie])
    assert [snapshots.objects.blob_size(object_id("blob", text)) for text in (b"x", b"y", b"\0")] == [None] * 3


async def test_an_endless_list(snapshots):
    endless = itertools.repeat(encode([["a", 0, "", 0]] * 10_000))
    with pytest.raises(ProtocolBroken, match="more files"):
        await capture_from(snapshots, itertools.chain([encode(False)], endless))


async def test_silence(snapshots, monkeypatch):
    monkeypatch.setattr(tree_stream, "DEADLINE_SECONDS", 0.05)
    with pytest.raises(ProtocolBroken, match="did not finish"):
        await capture_from(snapshots, [asyncio.Future()])


async def test_sizes_are_refused_before_any_content_is_read(snapshots):
    with pytest.raises(CannotSave, match=r"huge \(1,024 GiB\)"):
        await capture_from(snapshots, says([["huge", FILE, "0" * 40, 2**40]]))
    with pytest.raises(DiskLimitBroken, match=r"large \(2 MiB\)"):
        await capture_from(snapshots, says([["large", FILE, "0" * 40, 2**21]]), max_bytes=2**20)


async def test_names_count_against_the_disk_limit(snapshots):
    rows = [row(f"{number:0200}", b"a\n") for number in range(100)]
    with pytest.raises(DiskLimitBroken):
        await capture_from(snapshots, says(rows), max_bytes=10_000)


async def test_a_refusal_is_only_text(snapshots):
    with pytest.raises(CannotSave) as refusal:
        await capture_from(snapshots, [Refused("\x1b]0;title\a\n" * 1000)])
    assert str(refusal.value).isprintable()


async def test_an_endless_archive_leaves_no_file(snapshots, tmp_path):
    liar = Liar(itertools.chain([encode(False), encode([]) * 4], itertools.repeat(b"x" * 65536)))
    target = tmp_path / "setups" / "one"
    with pytest.raises(DiskLimitBroken):
        async with facade(snapshots) as opened:
            await save_setup(liar, opened, opened.empty, target, secrets=[], max_bytes=2**20)
    assert (await Setup.load(target), list(target.parent.iterdir())) == (None, [])


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-1], lambda data: data[:2], lambda data: b"", lambda data: data.replace(b"arch", b"Arch")],
)
async def test_a_damaged_setup_is_not_loaded_or_sent(snapshots, tmp_path, damage):
    shim, target = Liar([encode(False), encode([]) * 4, b"archive"]), tmp_path / "setup"
    async with facade(snapshots) as opened:
        setup = await save_setup(shim, opened, opened.empty, target, secrets=[], max_bytes=2**20)
        assert (await Setup.load(target), b"".join(setup.archive())) == (setup, b"archive")
        target.write_bytes(damage(target.read_bytes()))
        with pytest.raises(DamagedSetup, match="resume the job"):
            await fill(Liar([]), opened, opened.empty, setup=setup)
    assert await Setup.load(target) is None
