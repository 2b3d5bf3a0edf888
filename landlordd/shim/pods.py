"""Provides what a Kubernetes pod needs beside the shim, which there is not PID 1 but is started by `exec`.

A pod's containers run this file as a program, so it imports nothing of ours. The shim offers the last three
functions as services.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import socket
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream

LEASE_SECONDS = 60
_KEEPER = "\0landlord-keeper"
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_ROOTS = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")


def prepare(volume: str, passwd: str, group: str, node_preload: str, *certificates: str) -> None:
    """Run as the init container. What the kubelet makes belongs to root, and git distrusts such a /workspace."""
    os.umask(0o022)
    os.chdir(volume)
    for folder in ("workspace", "home", "scratch"):
        os.makedirs(folder, exist_ok=True)
    files = {
        "passwd": with_entry(_first_of("/etc/passwd"), passwd),
        "group": with_entry(_first_of("/etc/group"), group),
        "node": node_preload,
        "ca": "\n".join([_first_of(*_ROOTS), *certificates]) if certificates else "",
    }
    for name, text in files.items():
        with open(name, "w", encoding="utf-8") as file:
            file.write(text)


def with_entry(table: str, entry: str) -> str:
    """Add `entry` to /etc/passwd or /etc/group, in place of any line with its name or its number."""
    name, _, number, *_ = entry.split(":")
    rows = [line.split(":") for line in table.splitlines()]
    kept = [":".join(row) for row in rows if len(row) > 2 and row[0] != name and row[2] != number]
    return "\n".join([*kept, entry, ""])


def _first_of(*paths: str) -> str:
    for path in paths:
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    return ""


def keep() -> None:
    """Run as PID 1. It ends, and so does the pod, when the shim is gone or has passed on no heartbeat.

    It takes one connection, made before any tenant runs, so no tenant can keep its pod alive.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0), 0, 0, 0)
    socket.setdefaulttimeout(LEASE_SECONDS)
    with contextlib.suppress(OSError):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(_KEEPER)
            listener.listen(1)
            shim = listener.accept()[0]
        while shim.recv(4096):
            pass


async def renew(shim: Shim, stream: ShimStream) -> None:
    """Passes each of the daemon's heartbeats on to PID 1, and answers it."""
    ctypes.CDLL(None).prctl(_PR_SET_NAME, b"landlord-shim", 0, 0, 0)  # Out of the way of `pkill -9 python3`.
    with socket.socket(socket.AF_UNIX) as keeper:
        while keeper.connect_ex(_KEEPER):  # It may have started a moment before the shim.
            await shim.loop.sleep(0.02)
        while heartbeat := await stream.read():
            keeper.send(heartbeat)
            await stream.write(heartbeat)


def environment(reader: BinaryIO, writer: BinaryIO) -> None:
    """Report the variables that the image and the kubelet set. The daemon cannot inspect the nodes' images."""
    # Python adds this LC_CTYPE as it starts.
    writer.writelines(b"%b=%b\0" % pair for pair in os.environb.items() if pair != (b"LC_CTYPE", b"C.UTF-8"))


def reach(reader: BinaryIO, writer: BinaryIO, *, addresses: list[tuple[str, int]], seconds: float) -> None:
    """Names the first of these IP addresses to take a connection in time, if one does. Sends it nothing."""
    deadline = time.monotonic() + seconds
    with contextlib.ExitStack() as sockets:
        trying = {}
        for host, port in addresses:
            with contextlib.suppress(OSError):
                each = sockets.enter_context(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
                each.setblocking(False)
                with contextlib.suppress(BlockingIOError):
                    each.connect((host, port))
                trying[each] = f"{host} port {port}"
        while trying and (settled := select.select([], trying, [], max(deadline - time.monotonic(), 0))[1]):
            for each in settled:
                name = trying.pop(each)
                if not each.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    writer.write(name.encode())
                    return


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
