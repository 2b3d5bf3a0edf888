"""Carries the shim's stdin and stdout over an `exec` WebSocket, with a heartbeat that both ends watch.

A dead node closes no connection, and neither does a daemon whose machine has lost power. So silence ends
the sandbox at this end, and the pod at the other (shim/pods.py).
"""

import asyncio
import json
from contextlib import suppress

import aiohttp

from landlordd.sandbox.channel import Channel, ShimStderr
from landlordd.sandbox.kubernetes.pods import Pods
from landlordd.sandbox.kubernetes.status import Pod
from landlordd.sandbox.protocol import Refused, SandboxError, SandboxLost
from landlordd.spec.job import Limits

HEARTBEAT_SECONDS = 5
SILENCE_SECONDS = 30
"""This is well under the timeout of any call, so a dead node is never taken for a shim that breaks the protocol."""
_CLOSE_SECONDS = 1
_STDIN, _STDOUT, _STDERR, _ENDING = (bytes([number]) for number in range(4))
_KILLED = {"reason": "ExitCode", "message": "137"}


class ExecPipe:
    """This is a pipe over an `exec` WebSocket.

    The first byte of each message names the stream that the rest belongs to.
    """

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, pods: Pods, pod: Pod, limits: Limits) -> None:
        self._socket = socket
        self._pods = pods
        self._pod = pod
        self._limits = limits
        self._stderr = ShimStderr()
        self._was_killed = False

    async def read(self) -> bytes:
        while (message := await self._receive()).type is aiohttp.WSMsgType.BINARY:
            kind, data = message.data[:1], bytes(message.data[1:])
            if kind == _STDOUT and data:
                return data
            if kind == _STDERR:
                self._stderr.add(data)
            elif kind == _ENDING and data:
                self._was_killed = _reports_a_kill(data)
                break
        raise await self._pods.why_lost(self._pod.name, self._limits) or SandboxLost(self._why_it_ended())

    async def write(self, data: bytes) -> None:
        try:
            await self._socket.send_bytes(_STDIN + data)
        except (aiohttp.ClientError, OSError):
            raise SandboxLost("the connection to the pod broke") from None

    async def hang_up_when(self, failed: asyncio.Event) -> None:
        """Closing ends the shim, so a tenant that broke the protocol does not go on until the caller next looks."""
        await failed.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._socket.close()

    async def _receive(self) -> aiohttp.WSMessage:
        try:
            return await self._socket.receive(SILENCE_SECONDS)
        except TimeoutError:
            self._pods.avoid_node(self._pod.node)
            raise SandboxLost(f"the pod on {self._pod.node} gave no sign of life for {SILENCE_SECONDS} s") from None

    def _why_it_ended(self) -> str:
        if self._was_killed:
            return "the program that runs your tools was killed, as by `kill -9 -1` or for want of memory"
        return self._stderr.as_reason() or "the connection to the pod broke"


def _reports_a_kill(ending: bytes) -> bool:
    try:
        return _KILLED in json.loads(ending)["details"]["causes"]
    except (ValueError, LookupError, TypeError):
        return False


async def start_heartbeat(channel: Channel) -> None:
    """Returns once the pod's PID 1 has had the first heartbeat."""
    stream = channel.open("pods.renew", {})

    async def beat() -> None:
        try:
            await stream.write(b".")
            await stream.read()
        except Refused as error:
            raise channel.fail(SandboxLost(f"the pod is ending: {error}")) from None

    async def keep_beating() -> None:
        with suppress(SandboxError):
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                await beat()

    await beat()
    channel.own(keep_beating())
