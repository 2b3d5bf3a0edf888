"""Leads a loopback port of the container to the same port of the host, where the operator and the job allow it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream


async def forward(shim: Shim, stream: ShimStream, *, host: str, port: int) -> None:
    """Listen on a loopback address of the container, and tunnel each connection to the host's, through the proxy."""
    shim.proxy.listen(host, port, f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())
