"""Starts the shim, puts it out of its tenant's reach, and hands each request to its service."""

from __future__ import annotations

import ctypes
import json
import os
import sys

from landlordd.shim import frames
from landlordd.shim.gauges import Gauges
from landlordd.shim.loop import Loop
from landlordd.shim.processes import Processes
from landlordd.shim.proxy import ProxyPort
from landlordd.shim.shells import ShellPool
from landlordd.shim.streams import HostLink, ShimStream
from landlordd.shim.threads import Workers

WORKSPACE = "/workspace"

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_CO_COROUTINE = 0x80
_HOST_PID_NAMESPACE = "pid:[4026531836]"


class Shim:
    """This is the running shim, which holds what its services share."""

    def __init__(self, env: dict[str, str], proxy_port: int, max_file_bytes: int) -> None:
        if os.readlink("/proc/self/ns/pid") == _HOST_PID_NAMESPACE:
            sys.exit("the shim needs a process namespace of its own")
        self.env = env
        """Commands get these variables. The shim's own environment holds nothing from the job."""
        self.loop = Loop()
        self.gauges = Gauges()
        self.processes = Processes(self.loop, max_file_bytes)
        self.shells = ShellPool(self.loop, self.processes, env)
        self._link = HostLink(self.loop)
        self._reader = frames.FrameReader(frames.MAX_REQUEST)
        self._workers = Workers(self.loop)
        self.proxy = ProxyPort(self._link, proxy_port)
        # Commands share our uid. This shuts them out of our memory and our descriptors.
        _prctl(_PR_SET_DUMPABLE, 0)
        if os.getpid() != 1:
            _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        os.umask(0o022)
        os.chdir(WORKSPACE)

    def run(self) -> None:
        self.loop.watch(0, self._read_frames)
        self._link.send(frames.READY, 0)
        self.shells.prepare_spare()
        while True:
            self._link.flush()
            self.loop.turn()

    def _read_frames(self) -> None:
        data = os.read(0, frames.CHUNK)
        if not data:
            self.processes.kill_all()
            os._exit(0)
        for kind, number, payload in self._reader.feed(data):
            if kind == frames.OPEN:
                self._open(number, payload)
            else:
                self._link.receive(kind, number, payload)

    def _open(self, number: int, request: bytes) -> None:
        async def serve(stream: ShimStream) -> None:
            name, arguments = json.loads(request)
            module, function = name.rsplit(".", 1)
            service = getattr(__import__(f"landlordd.shim.{module}", fromlist=[function]), function)
            if service.__code__.co_flags & _CO_COROUTINE:
                await service(self, stream, **arguments)
            else:
                await self._workers.serve(stream, lambda reader, writer: service(reader, writer, **arguments))

        self._link.serve(number, serve)


def _prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, ctypes.c_ulong(value), 0, 0, 0):
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")
