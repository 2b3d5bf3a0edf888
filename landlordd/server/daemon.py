"""The daemon's life: take the state folder and the socket, serve, and leave in order."""

import asyncio
import ctypes
import gc
import os
import platform
import resource
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import structlog
import uvicorn
from fastapi import FastAPI

from landlordd.engine.engine import Engine
from landlordd.server.app import create_app, create_monitor
from landlordd.server.cancel_on_disconnect import DisconnectWatcher
from landlordd.server.context import Process
from landlordd.server.listener import MonitorProtocol, PeerProtocol, ensure_free, listening, listening_on_tcp
from landlordd.server.scheduled_gc import collect_hourly
from landlordd.server.systemd import ServiceManager
from landlordd.server.threads import USER_DATABASE
from landlordd.spec import places
from landlordd.spec.api import DaemonInfo
from landlordd.spec.fingerprints import fingerprints
from landlordd.spec.job import MiB
from landlordd.spec.service import Scope
from landlordd.spec.settings import Settings
from landlordd.spec.text import scrub
from landlordd.spec.version import __version__

# The most that macOS grants by default, though it reports no hard limit.
_OPEN_FILES = 10_240
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

log = structlog.get_logger()


class _Server(uvicorn.Server):
    """This is uvicorn's server, with the handling of signals left to the daemon."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again on its way out, and end the process before the engine."""
        yield


async def serve(settings: Settings, *, spawned: bool = False) -> None:
    """Returns after SIGTERM, SIGINT or a request to stop. Raises Unavailable if it cannot start."""
    stopping = _stop_on_signals()
    manager = ServiceManager.adopt()
    info = _describe(spawned, manager.scope)
    if spawned:
        # It outlives its client, whose folder may be deleted or unmounted.
        os.chdir("/")
    if not manager.listener:
        ensure_free(settings.socket_path)
    _allow_many_files()
    gc.freeze()  # A full collection stops the event loop, so it should not go through the modules each time.
    # The socket stays open until the engine has drained, so that a client waits for this daemon to be gone
    # rather than starting one that the lock would refuse.
    with ExitStack() as last:
        # Before any job is resumed, since the port may be taken.
        monitor = last.enter_context(listening_on_tcp(address)) if (address := settings.metrics_address) else None
        async with manager.watched(), Engine.open(settings) as engine:
            opening = manager.listener or listening(settings.socket_path, settings.socket_group)
            # Jobs are running by now, and `socket_group` may have to be looked up on another machine.
            listener = await USER_DATABASE.run(lambda: last.enter_context(opening))
            path = manager.listener.getsockname() if manager.listener else settings.socket_path
            log.info("listening", socket=str(path), version=info.version, pid=info.pid)
            await _answer(engine, Process(info, stopping, DisconnectWatcher(engine)), listener, monitor, manager)
    log.info("stopped")


def _describe(spawned: bool, service: Scope | None) -> DaemonInfo:
    salt, config = secrets.token_hex(16), places.config_file()
    return DaemonInfo(
        version=__version__,
        pid=os.getpid(),
        spawned=spawned,
        service=service,
        settings_file=scrub(str(config.absolute())) if config else None,
        salt=salt,
        # A service takes nothing from a shell, so no shell can find it stale.
        fingerprints={} if service else fingerprints(salt),
    )


async def _answer(
    engine: Engine, process: Process, listener: socket.socket, monitor: socket.socket | None, manager: ServiceManager
) -> None:
    servers = {_server(create_app(engine, process), PeerProtocol): listener.dup()}
    if monitor:
        servers[_server(create_monitor(engine), MonitorProtocol, ("Connection", "close"))] = monitor.dup()
    await process.disconnects.restore()
    async with asyncio.TaskGroup() as tasks:
        for server, link in servers.items():
            tasks.create_task(server.serve([link]))
        collector = tasks.create_task(collect_hourly(engine))
        await manager.ready()
        await process.stopping.wait()
        await manager.stopping(engine.settings.stop_grace)
        log.info("stopping", jobs_to_resume=len(engine.active_jobs()))
        collector.cancel()
        await process.disconnects.aclose()
        for server in servers:
            server.should_exit = True


def _server(app: FastAPI, protocol: type[asyncio.Protocol], *headers: tuple[str, str]) -> _Server:
    config = uvicorn.Config(
        app,
        http=protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
        headers=list(headers),
    )
    return _Server(config)


def _stop_on_signals() -> asyncio.Event:
    stopping = asyncio.Event()
    loop = asyncio.get_running_loop()

    def interrupted() -> None:
        # A second Ctrl-C ends the process at once. The journal is made for that.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        stopping.set()

    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    loop.add_signal_handler(signal.SIGINT, interrupted)
    return stopping


def return_freed_memory() -> None:
    """Have the C library give large buffers back to the system.

    Left alone, glibc raises both thresholds to fit the largest file yet seen, and each thread keeps that much.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2 * MiB)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * MiB)


def _allow_many_files() -> None:
    """Each tenant takes descriptors for its container and its connections, and macOS starts at 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
