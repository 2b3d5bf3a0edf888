"""The shim's stderr, on which an honest one writes only as it dies."""

from landlordd.sandbox.protocol import ProtocolBroken
from landlordd.spec.text import defuse, one_line

_MAX_BYTES = 64 * 1024


class LastWords:
    def __init__(self) -> None:
        self._written = b""

    def add(self, data: bytes) -> None:
        """Raises ProtocolBroken."""
        self._written += data
        if len(self._written) > _MAX_BYTES:
            raise ProtocolBroken("the shim flooded its stderr")

    def as_reason(self) -> str | None:
        line = self._written.decode(errors="replace").strip().rpartition("\n")[2]
        return f"the container stopped: {defuse(one_line(line, 400))}" if line else None
