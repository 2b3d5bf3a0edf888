"""Long strings leave a stream of events as valid JSON, and come back unchanged, wherever the stream is cut."""

import json
import random
from contextlib import closing

import pytest

from landlordd.engine.gateway import spool
from landlordd.engine.gateway.wire_format import for_client

pytestmark = pytest.mark.fast


async def in_pieces(data, size):
    for start in range(0, len(data), size):
        yield data[start : start + size]


@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize("size", [1, 2, 7, 10_000])
async def test_events_come_back_unchanged(monkeypatch, size, ensure_ascii):
    monkeypatch.setattr(spool, "MAX_STRING_BYTES", 40)
    monkeypatch.setattr(spool, "_PIECE_BYTES", 16)
    chance = random.Random(size)
    events = [
        {name: "".join(chance.choices('ab "\\\n]é\N{ROCKET}', k=chance.choice([0, 5, 300]))) for name in "xy"}
        for _ in range(20)
    ]
    stream = "".join(f': a stray "\n{json.dumps(event, ensure_ascii=ensure_ascii)}\n' for event in events).encode()

    with closing(spool.Spool()) as aside:
        lines = b"".join([piece async for piece in aside.shortened(in_pieces(stream, size))]).splitlines()[1::2]
        restored = [json.loads(b"".join(aside.restored(for_client(json.loads(line))))) for line in lines]

    assert restored == events
    assert max(map(len, lines)) < 200
