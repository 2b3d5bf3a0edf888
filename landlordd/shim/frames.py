"""The wire format between host and shim. No I/O.

A frame is a kind, a stream number, a length and that many bytes. The host opens odd streams, and the shim
even ones. Each direction of a stream may have WINDOW bytes unread, so neither side ever has to stop
reading the shared pipe, and one slow stream holds up no other.

CLOSE is a side's last frame on a stream. The shim answers the host's CLOSE with its own, so the host
knows at all times which frames it may get. The shim ignores frames for streams that it has closed.
"""

from __future__ import annotations

import struct

READY = 1  # The shim's first frame, on stream 0.
OPEN = 2  # From the host, JSON: [service, arguments]. From the shim, a connection: empty, or GATEWAY.
DATA = 3
END = 4  # No more DATA in this direction.
CREDIT = 5  # So many bytes were read, and as many more may be sent.
CLOSE = 6  # Before END it means failure, and may carry the reason.

CHUNK = 64 * 1024
"""This is the maximum payload of a DATA frame, and of any frame from the shim."""
WINDOW = 512 * 1024
MAX_REQUEST = 16 * 1024 * 1024
"""This is the maximum payload of an OPEN frame from the host."""
MAX_CONNECTIONS = 64
"""The shim may have this many streams open to the proxy and the gateway at once."""
GATEWAY = b"gateway"
"""This marks a connection to the model gateway's port. Any other is to the proxy's."""

HEADER = struct.Struct(">BII")
AMOUNT = struct.Struct(">I")


class BadFrame(Exception):
    """A frame breaks the protocol."""


def encode(kind: int, stream: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, stream, len(payload)) + payload


class FrameReader:
    """This parser cuts bytes into frames. Between calls it holds less than one frame."""

    def __init__(self, max_payload: int) -> None:
        self._max_payload = max_payload
        self._held = bytearray()

    @property
    def held(self) -> int:
        """Count the bytes of an unfinished frame."""
        return len(self._held)

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """Return the frames that `data` completes. A bad header raises BadFrame before its payload is awaited."""
        held = self._held
        held += data
        frames = []
        while len(held) >= HEADER.size:
            kind, stream, length = HEADER.unpack_from(held)
            if not READY <= kind <= CLOSE:
                raise BadFrame(f"a frame of unknown kind {kind}")
            if length > self._max_payload:
                raise BadFrame(f"a frame of {length:,} bytes")
            end = HEADER.size + length
            if len(held) < end:
                break
            frames.append((kind, stream, bytes(memoryview(held)[HEADER.size : end])))
            del held[:end]
        return frames
