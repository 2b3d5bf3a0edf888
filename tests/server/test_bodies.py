"""A client that stops midway through a request is cut off, and holds nobody else up."""

import asyncio
import json
import os
import socket
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from landlordd.client.upload import Upload
from landlordd.server import bodies, daemon, listener
from landlordd.spec.job import MiB
from landlordd.spec.places import socket_address
from tests.support.users import IDLE_JOB, Office, ok

JSON = {"content-type": "application/json"}
LARGE = json.dumps(IDLE_JOB).encode() + b" " * 2 * MiB


@pytest.fixture
async def office(rig):
    return await Office.open(rig)


@pytest.mark.parametrize(("limit", "pause"), [("SILENCE_TIMEOUT", 3600), ("LARGE_BODY_TIMEOUT", 0.01)])
async def test_a_large_body_that_stalls_or_trickles_gives_up_its_turn(office, monkeypatch, limit, pause):
    monkeypatch.setattr(bodies, limit, 0.2)
    has_the_turn = asyncio.Event()

    async def endless():
        yield LARGE
        has_the_turn.set()
        while True:
            await asyncio.sleep(pause)
            yield b" "

    stalled = asyncio.create_task(office.ada.post("/jobs", content=endless(), headers=JSON))
    await has_the_turn.wait()

    assert await ok(office.ada.post("/jobs", content=LARGE, headers=JSON), "id")
    answer = await stalled
    assert (answer.status_code, answer.json()["error"]["code"]) == (408, "bad_input")
    assert "0.2 seconds: send it again" in answer.text


@pytest.mark.parametrize("path", ["/jobs", "/uploads", "/jobs/last/shells/one/input"])
async def test_every_kind_of_body_has_a_deadline(office, rig, monkeypatch, path):
    monkeypatch.setattr(bodies, "SILENCE_TIMEOUT", 0.05)
    monkeypatch.setattr(bodies, "UPLOAD_SILENCE_TIMEOUT", 0.05)
    terminal = SimpleNamespace(type=lambda _: asyncio.sleep(0))
    monkeypatch.setattr(office.engine.shells, "find", lambda *_: terminal)
    await office.submit(office.ada, IDLE_JOB)

    async def stalling():
        yield b"{"
        await asyncio.Event().wait()

    answer = await office.ada.post(path, content=stalling(), headers=JSON)

    assert (answer.status_code, answer.headers["connection"]) == (408, "close")
    assert list((rig.state_dir / "uploads").iterdir()) == []


async def test_a_steady_upload_may_take_longer_than_any_deadline(office, monkeypatch, tmp_path):
    for limit in ("SILENCE_TIMEOUT", "UPLOAD_SILENCE_TIMEOUT", "LARGE_BODY_TIMEOUT"):
        monkeypatch.setattr(bodies, limit, 0.5)
    (tmp_path / "source").mkdir()
    (tmp_path / "source/a").write_text("a" * 100)

    async def slowly():
        for byte in b"".join(Upload(tmp_path / "source").chunks()):
            await asyncio.sleep(0.006)
            yield bytes([byte])

    assert await ok(office.ada.post("/uploads", content=slowly()), "id")


@asynccontextmanager
async def connected(office, folder):
    """The application behind the daemon's own protocol, and one connection to it."""
    with socket.socket(socket.AF_UNIX) as link, socket_address(folder / "socket") as address:
        link.bind(address)
        link.listen()
        server = daemon._server(office.app, listener.PeerProtocol)
        serving = asyncio.create_task(server.serve([link.dup()]))
        reader, writer = await asyncio.open_unix_connection(address)
        try:
            yield reader, writer
        finally:
            writer.close()
            server.should_exit = True
            await serving


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([], id="nothing"),
        pytest.param([b"POST /v1/jobs HTTP/1.1\r\nHo"], id="half the headers"),
        pytest.param([b"GET /v1/jobs HTTP/1.1\r\nHost: a\r\n\r\n", b"GET /v1"], id="a second request"),
        pytest.param([b"GET /v1/jobs HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n", b"1"], id="an unread body"),
    ],
)
async def test_a_connection_that_never_finishes_its_headers_is_closed(office, monkeypatch, tmp_path, parts):
    monkeypatch.setattr(listener, "HEADERS_TIMEOUT", 0.3)

    async with connected(office, tmp_path) as (reader, writer), asyncio.timeout(60):
        for part in parts:
            writer.write(part)
            if part.endswith(b"\r\n\r\n"):
                await reader.readuntil(b"[]")

        with suppress(ConnectionResetError):
            assert await reader.read() == b""


async def test_an_answer_may_take_longer_than_the_headers_may(office, monkeypatch, tmp_path):
    monkeypatch.setattr(listener, "HEADERS_TIMEOUT", 0.3)
    job = await office.submit(office.user(os.geteuid()))

    async with connected(office, tmp_path) as (reader, writer):
        writer.write(f"GET /v1/jobs/{job}/events?follow=true HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        await reader.readuntil(b"job_submitted")
        await asyncio.sleep(0.5)
        await office.engine.cancel(job)

        assert await reader.readuntil(b"job_complete")
