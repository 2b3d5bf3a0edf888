"""A backend with no containers, for fast tests of the engine's logic.

It isolates nothing and keeps no limit but a command's timeout: commands run in a bash on this machine, as this user.
So it is only for commands that a test wrote itself, and that stay within their work dir. /workspace, /home/tenant
and /tmp stand for folders of the work dir wherever a command or a tool names them.
"""

import asyncio
import functools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from landlordd.sandbox.protocol import Refused, SandboxLost
from landlordd.sandbox.remote import RemoteSandbox
from landlordd.sandbox.variables import command_environment
from landlordd.shim.output_logs import OutputLog
from landlordd.spec.errors import Unavailable

_CONTAINER_PATH = re.compile(r"(?<![\w./~}-])(?=/(?:workspace|home/tenant|tmp)\b)")
_SENDS_SIGNALS = re.compile(r"\b(p?kill|killall)\b")


class FakeBackend:
    """FakeBackend keeps its sandboxes in memory, and their work dirs where the Docker backend would."""

    keeps_files = True
    installer = None

    def __init__(self, state_dir):
        self._base = Path(state_dir).resolve() / "work"
        self._in_use = defaultdict(asyncio.Lock)
        self.running = {}
        """The channel of each open sandbox, by job and name."""
        self.is_down = False
        """While a test sets this, the backend acts like a container engine that does not answer."""

    def lose(self, job, prefix=""):
        """End the job's sandboxes whose names begin so, as if their containers had died. Returns how many."""
        lost = [channel for (owner, name), channel in self.running.items() if owner == job and name.startswith(prefix)]
        for channel in lost:
            channel.fail(SandboxLost("the container is gone"))
        return len(lost)

    async def check(self):
        if self.is_down:
            raise Unavailable("the fake backend is down")
        return "the fake backend"

    async def try_container(self):
        return None

    async def capacity(self):
        return 16

    async def prepare_image(self, name, progress):
        await self.check()
        return name

    @asynccontextmanager
    async def open(self, spec):
        key = spec.job, spec.name
        async with self._in_use[key]:
            if self.is_down:
                raise SandboxLost("the fake backend is down")
            channel = self.running[key] = _FakeChannel(self._base / spec.job / spec.name, spec)
            try:
                yield RemoteSandbox(channel, spec.limits, _NoDiskLimit())
            finally:
                del self.running[key]
                await channel.aclose()

    def has_files(self, job, name):
        return (self._base / job / name).is_dir()

    async def why_no_layers(self, image):
        return "the fake backend mounts nothing"

    async def discard(self, job, name=None):
        for each in [name] if name else [found.name for found in (self._base / job).glob("*")]:
            async with self._in_use[job, each]:
                shutil.rmtree(self._base / job / each, ignore_errors=True)
        with suppress(OSError):  # It still holds another work dir.
            (self._base / job).rmdir()

    async def sweep(self):
        """No sandbox outlives the engine that opened it."""

    async def prune_images(self, *, dry_run):
        return []

    async def aclose(self):
        """Each sandbox is gone by the time that its block is left."""


class _NoDiskLimit:
    """This disk guard lets a work dir grow to any size."""

    async def before_command(self):
        pass

    async def check_if_suspect(self):
        pass

    async def check(self):
        pass


class _FakeChannel:
    """This channel answers RemoteSandbox's requests itself, where a real one would pass them to a shim."""

    def __init__(self, root, spec):
        self.root = root
        self.failure = None
        self.resources = ExitStack()
        """These are released once every process of the sandbox has ended."""
        self.endings = []
        """Each is done when one of those processes has ended."""
        self.pauses = 0
        self.shells = []
        self._streams = []
        shutil.rmtree(root / "tmp", ignore_errors=True)
        for folder in ("workspace", "home/tenant", "tmp"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        image = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        image |= {"GIT_AUTHOR_NAME": "tenant", "GIT_COMMITTER_NAME": "tenant", "GIT_CONFIG_NOSYSTEM": "1"}
        variables = command_environment(image, replace(spec, scratch="/tmp"), ())
        self.env = {name: self.to_host(value) for name, value in variables.items() if "proxy" not in name.lower()}
        self.env["PATH"] = f"{root}/home/tenant/.local/bin:{image['PATH']}"

    def to_host(self, text):
        return _CONTAINER_PATH.sub(lambda _: str(self.root), text)

    def from_host(self, data):
        return data.replace(bytes(self.root), b"")

    def open(self, service, arguments):
        self.check()
        if service == "commands.run":
            stream = _Command(self, **arguments)
        elif service == "commands.pause":
            stream = _Pause(self)
        elif service == "ports.open_gateway":
            stream = _GatewayPort(self)
        else:
            paths = {"path": self.to_host(arguments["path"])} if "path" in arguments else {}
            stream = _Service(self, service, {**arguments, **paths})
        self._streams.append(stream)
        return stream

    def check(self):
        if self.failure:
            raise self.failure

    def fail(self, error):
        if not self.failure:
            self.failure = error
            self.signal_shells(signal.SIGKILL)
            for stream in self._streams:
                stream.close()
        return self.failure

    def signal_shells(self, number):
        """No shell is reaped before the sandbox closes, so its id cannot have passed to another process."""
        for shell in self.shells:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, number)

    async def aclose(self):
        self.fail(SandboxLost("the sandbox is closed"))
        ended = asyncio.gather(*self.endings)
        ended.add_done_callback(lambda _: self.resources.close())
        await asyncio.shield(ended)


class _Pause:
    """This stream keeps a sandbox's processes stopped until it is closed."""

    def __init__(self, channel):
        self._channel = channel
        channel.pauses += 1
        channel.signal_shells(signal.SIGSTOP)

    async def read(self):
        self._channel.check()
        return b""

    def close(self):
        self._channel.pauses -= 1
        if not self._channel.pauses and not self._channel.failure:
            self._channel.signal_shells(signal.SIGCONT)


class _GatewayPort:
    """This stream answers with a port of this machine's loopback, on which the channel's gateway serves."""

    def __init__(self, channel):
        self._channel = channel
        self._server = None
        self._writers = set()

    async def read(self):
        if self._server:
            return b""
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self._channel.resources.callback(self._stop)
        return b"%d" % self._server.sockets[0].getsockname()[1]

    def close(self):
        """The port stays open for as long as the sandbox does."""

    def _stop(self):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        try:
            await self._channel.gateway.serve(_Connection(reader, writer))
        finally:
            self._writers.remove(writer)
            writer.close()


class _Connection:
    """This is a TCP connection in the shape of a channel's stream."""

    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer

    async def read(self):
        try:
            return await self._reader.read(2**19)
        except OSError:
            raise Refused("the stream is closed") from None

    async def write(self, data):
        try:
            self._writer.write(data)
            await self._writer.drain()
        except OSError:
            raise Refused("the stream is closed") from None

    async def end(self):
        with suppress(OSError):
            self._writer.write_eof()

    def close(self):
        self._writer.transport.abort()


class _Command:
    """This stream runs one command in a process group of its own, and answers as the shim's `commands.run` does."""

    def __init__(self, channel, command, timeout, max_output, watched=0, log=None):
        assert not _SENDS_SIGNALS.search(command), "a command that signals processes needs a real container"
        self._channel, self._half = channel, max(max_output // 2, 1)
        self._head = self._tail = b""
        self._total = 0
        self._answered = False
        self._log = log and OutputLog(channel.root / "workspace", held_bytes=2 * self._half, **log)
        loop = asyncio.get_running_loop()
        self._watched, self._unsent, self._has_unsent = watched, b"", asyncio.Event()
        self._deadline = loop.time() + timeout
        script = channel.root / f"command-{len(channel.shells)}"
        script.write_text(channel.to_host(command))
        self._output, theirs = os.pipe()
        os.set_blocking(self._output, False)
        self._shell = subprocess.Popen(
            ["bash", "-c", f'eval "$(<{script})"'],
            cwd=channel.root / "workspace",
            env=channel.env,
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            umask=0o022,
        )
        os.close(theirs)
        loop.add_reader(self._output, self._collect)
        thread = ThreadPoolExecutor(1)
        self._exited = loop.run_in_executor(thread, os.waitid, os.P_PID, self._shell.pid, os.WEXITED | os.WNOWAIT)
        thread.shutdown(wait=False)
        channel.shells.append(self._shell)
        channel.endings.append(self._exited)
        channel.resources.callback(self._shell.wait)
        if self._log:
            channel.resources.callback(self._log.close)
        channel.resources.callback(os.close, self._output)
        channel.resources.callback(loop.remove_reader, self._output)

    async def read(self):
        if self._answered:
            return b""
        news = asyncio.ensure_future(self._has_unsent.wait())
        left = self._deadline - asyncio.get_running_loop().time()
        try:
            await asyncio.wait([self._exited, news], timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            news.cancel()
        if unsent := self._unsent:
            self._unsent = b""
            self._has_unsent.clear()
            return unsent
        self._answered, timed_out = True, not self._exited.done()
        self.close()
        found = await asyncio.shield(self._exited)
        self._channel.check()
        self._collect()
        head, tail = self._channel.from_host(self._head), self._channel.from_host(self._tail)
        ending = {
            "status": found.si_status + (0 if found.si_code == os.CLD_EXITED else 128),
            "timed_out": timed_out,
            "head": len(head),
            "dropped": self._total - len(self._head) - len(self._tail),
            "killed_background": False,
            "log": self._log and self._log.describe(),
            **dict.fromkeys(["oom_kills", "refused_forks", "throttled_periods"], 0),
        }
        return b"%b%b\n%b%b" % (self._unsent + b"\0" * bool(self._watched), json.dumps(ending).encode(), head, tail)

    def close(self):
        if not self._exited.done():
            with suppress(ProcessLookupError):
                os.killpg(self._shell.pid, signal.SIGKILL)

    def _collect(self):
        """One read takes all that a pipe can hold."""
        with suppress(BlockingIOError):
            if not (data := os.read(self._output, 2**16)):
                asyncio.get_running_loop().remove_reader(self._output)
            data = self._channel.from_host(data)
            if self._total < self._watched and data:
                self._unsent += data[: self._watched - self._total].replace(b"\0", b"\xff")
                self._has_unsent.set()
            if self._log:
                self._log.write(data)
            room = self._half - len(self._head)
            self._total += len(data)
            self._head += data[:room]
            self._tail = (self._tail + data[room:])[-self._half :]


class _Service:
    """This stream leads to a process of fake_services.py."""

    def __init__(self, channel, service, arguments):
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        (self._data, data), (self._control, control) = socket.socketpair(), socket.socketpair()
        with data, control, tempfile.TemporaryFile("w+") as request:
            json.dump([str(channel.root / "workspace"), service, arguments], request)
            request.seek(0)
            socket.send_fds(_service_server()[0], [b"."], [request.fileno(), data.fileno(), control.fileno()])
        for end in (self._data, self._control):
            channel.resources.enter_context(end).setblocking(False)
        self._refusal = asyncio.create_task(self._read_refusal())
        channel.endings.append(self._refusal)

    async def read(self):
        self._channel.check()
        with suppress(ConnectionError):
            if data := await self._loop.sock_recv(self._data, 2**16):
                return data
        await self._raise_if_failed()
        return b""

    async def write(self, data):
        self._channel.check()
        try:
            await self._loop.sock_sendall(self._data, data)
        except ConnectionError:
            await self._raise_if_failed()
            raise Refused("the stream is closed") from None

    async def end(self):
        self._channel.check()
        with suppress(OSError):
            self._data.shutdown(socket.SHUT_WR)

    def close(self):
        """The process ends, and whoever waits on the stream learns of that."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    async def _read_refusal(self):
        reason = b""
        while piece := await self._loop.sock_recv(self._control, 2**16):
            reason += piece
        return self._channel.from_host(reason).decode()

    async def _raise_if_failed(self):
        reason = await asyncio.shield(self._refusal)
        self._channel.check()
        if reason:
            raise Refused(reason)


@functools.cache
def _service_server():
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", str(Path(__file__).with_name("fake_services.py"))]
        return ours, subprocess.Popen(command, stdin=theirs, env={"PYTHONUTF8": "1"}, start_new_session=True)
