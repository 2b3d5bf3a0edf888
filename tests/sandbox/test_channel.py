"""The host's side against a shim that sends whatever it likes."""

import asyncio
import itertools
import json
import tracemalloc
from contextlib import asynccontextmanager

import pytest

from landlordd.sandbox import remote
from landlordd.sandbox.channel import Channel
from landlordd.sandbox.protocol import ProtocolBroken, Refused, SandboxLost
from landlordd.shim.frames import AMOUNT, CHUNK, CLOSE, CREDIT, DATA, END, GATEWAY, HEADER, OPEN, READY, encode
from landlordd.spec.job import Limits
from tests.support.sandboxes import spec_for

ENDING = {
    "status": 0,
    "timed_out": False,
    "head": 0,
    "dropped": 0,
    "killed_background": False,
    "oom_kills": 0,
    "refused_forks": 0,
    "throttled_periods": 0,
}


class Liar:
    """Gets ready, waits for a request, and plays its script. Then it goes silent."""

    def __init__(self, script, *, reads=True):
        self._script = iter(script)
        self._reads = reads
        self._greeted = False
        self._asked = asyncio.Event()

    async def read(self):
        if not self._greeted:
            self._greeted = True
            return encode(READY, 0)
        await self._asked.wait()
        step = next(self._script, None) or await asyncio.Future()
        if isinstance(step, Exception):
            raise step
        return step

    async def write(self, data):
        self._asked.set()
        if not self._reads:
            await asyncio.Future()


class Idle:
    """An egress that never reads, and a disk that is never full."""

    async def serve(self, stream):
        await asyncio.Future()

    async def before_command(self):
        pass

    async def check_if_suspect(self):
        pass

    check = check_if_suspect


class Chatty:
    async def serve(self, stream):
        await stream.end()


@asynccontextmanager
async def sandbox_on(pipe, egress=None):
    channel = Channel(pipe, egress or Idle())
    async with channel.running():
        await channel.wait_ready()
        yield remote.RemoteSandbox(channel, Limits(), Idle())


def reply(payload):
    return [encode(DATA, 1, payload) + encode(END, 1) + encode(CLOSE, 1)]


def ending(**changes):
    return reply(json.dumps(ENDING | changes).encode() + b"\nhello")


LIES = {
    "oversized": ([HEADER.pack(DATA, 1, 2**32 - 1)], "4,294,967,295 bytes"),
    "not frames": ([b"Traceback (most recent call last):"], "unknown kind"),
    "unasked for": ([encode(DATA, 3, b"x")], "nobody asked"),
    "ready again": ([encode(READY, 0)], "nobody asked"),
    "a request to the host": ([encode(OPEN, 2, b'["commands.run", {}]')], "nobody asked"),
    "a connection to a gateway that it was not given": ([encode(OPEN, 2, GATEWAY)], "nobody asked"),
    "a connection with our number": ([encode(OPEN, 1)], "did not allow"),
    "a connection twice": ([encode(OPEN, 2), encode(CLOSE, 2), encode(OPEN, 2)], "nobody asked"),
    "after its end": ([encode(END, 1) + encode(DATA, 1, b"x")], "did not allow"),
    "after its close": ([encode(CLOSE, 1) * 2], "nobody asked"),
    "short credit": ([encode(CREDIT, 1, b"x")], "did not allow"),
    "endless credit": (itertools.repeat(encode(CREDIT, 1, AMOUNT.pack(1))), "never sent"),
    "endless nothing": (itertools.repeat(encode(DATA, 1)), "did not allow"),
    "endless reply": (itertools.repeat(encode(DATA, 1, bytes(CHUNK))), "more than it was asked for"),
    "endless connections": ((encode(OPEN, number) for number in itertools.count(2, 2)), "connections at once"),
    "past the window": ([encode(OPEN, 2), *[encode(DATA, 2, bytes(CHUNK))] * 100], "did not allow"),
    "no JSON": (reply(b"\xff"), "made no sense"),
    "deep JSON": (reply(b"[" * 30_000), "made no sense"),
    "wrong type": (ending(status="0"), "made no sense"),
    "huge number": (ending(throttled_periods=-(10**400), timed_out=True), "made no sense"),
    "a class": (ending(exception="os.system"), "made no sense"),
}


async def test_the_truth_passes():
    async with sandbox_on(Liar(ending(status=3))) as sandbox:
        assert (await sandbox.run("x", timeout=60)).report() == "hello\n[exit status 3]"


@pytest.mark.parametrize("lie", LIES)
async def test_a_lie_closes_the_sandbox_and_costs_little_memory(lie):
    script, cause = LIES[lie]
    tracemalloc.start()
    try:
        async with sandbox_on(Liar(script)) as sandbox:
            for _ in range(2):
                with pytest.raises(ProtocolBroken, match=cause):
                    await sandbox.run("x", timeout=60)
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("script", [[], [encode(DATA, 1, b"whole")[:-1]]], ids=["silent", "cut"])
async def test_the_host_keeps_the_deadline(script, monkeypatch):
    monkeypatch.setattr(remote, "SHIM_TIMEOUT", 0.05)
    async with sandbox_on(Liar(script)) as sandbox:
        with pytest.raises(ProtocolBroken, match="in time"):
            await sandbox.read_text("x")


async def test_a_pipe_that_ends_inside_a_frame_is_a_loss():
    async with sandbox_on(Liar([encode(DATA, 1, b"whole")[:-1], SandboxLost("gone")])) as sandbox:
        with pytest.raises(SandboxLost, match="gone"):
            await sandbox.read_text("x")


async def test_a_refusal_is_capped_text():
    async with sandbox_on(Liar([encode(CLOSE, 1, b"\xff\0" * 30_000)])) as sandbox:
        with pytest.raises(Refused) as refusal:
            await sandbox.read_text("x")
        assert str(refusal.value) == "\ufffd\0" * 1000
        assert sandbox.failure is None


async def test_answers_do_not_pile_up_for_a_shim_that_never_reads():
    def churn():
        for number in itertools.count(2, 2):
            yield from (encode(OPEN, number), encode(CLOSE, number))

    async with sandbox_on(Liar(churn(), reads=False), Chatty()) as sandbox:
        with pytest.raises(ProtocolBroken, match="stopped reading"):
            await sandbox.read_text("x")


async def test_a_liar_in_a_real_container_is_cut_off(backend, image, monkeypatch):
    await backend.prepare_image("slim", print)
    for flood, cause in [("1, b'y' * 4096", "unknown kind"), ("2, b'y' * 4096", "flooded its stderr")]:
        code = f"import os\nos.write(1, {encode(READY, 0)!r}); os.read(0, 1)\nwhile 1: os.write({flood})".encode()
        monkeypatch.setattr("landlordd.sandbox.docker.backend.program", lambda *_, c=code: b"%d\n%b" % (len(c), c))
        async with backend.open(spec_for(image)) as sandbox:
            with pytest.raises(ProtocolBroken, match=cause):
                await sandbox.run("true", timeout=60)
