"""Opens further loopback ports in the container: for allowed ports of the host, and for the model gateway."""

from __future__ import annotations

from landlordd.shim import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream


async def forward(shim: Shim, stream: ShimStream, *, host: str, port: int) -> None:
    """Listen on a loopback address of the container, and tunnel each connection to the host's, through the proxy."""
    shim.proxy.listen(host, port, f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())


async def open_gateway(shim: Shim, stream: ShimStream) -> None:
    """Listen on a free port for the model gateway, and answer with its number."""
    await stream.write(b"%d" % shim.proxy.listen("127.0.0.1", 0, mark=frames.GATEWAY))
