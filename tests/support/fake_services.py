"""Serves files, trees and workflow scripts for the fake backend, each request in a forked process.

The shim's code for these works in the current folder, which threads would share. Only that code is used: the shim
itself signals every process that it can see, and never runs on a host.

A request is three descriptors: a file that holds the call as JSON, the stream, and a control socket. The reason for
a refusal goes back on the control socket, and the process ends as soon as the other side shuts that socket.
"""

import json
import os
import signal
import socket
import threading
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import patch

from landlordd.shim import files, output_logs, search, wf_script
from landlordd.shim.streams import ServiceError
from landlordd.shim.trees import capture, fill, history, new_files, setup

HOME = "../home/tenant"
"""It is relative because setup's archive names files by their paths, and is unpacked in other work dirs."""


class _TooSlow(Exception):
    """A search ran out of time. It is no ServiceError, since the search skips a file that raises one."""


def _run_search(stream, *, timeout, **query):
    def give_up(*_):
        raise _TooSlow(f"the search took more than {timeout:g} seconds")

    work = search.Search(**query).print_results
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, timeout)
    os.dup2(stream.fileno(), 1)
    work()


def _run_script(stream, *, script, filename, opening):
    wf_script._main(stream, script, filename, json.loads(opening))


def _tree_service(function):
    def serve(stream, **arguments):
        with stream.makefile("rb") as reader, stream.makefile("wb") as writer:
            function(reader, writer, **arguments | {"home": HOME})

    return serve


def _file_service(function):
    """Nothing that it awaits here ever waits, so one step runs it to its end."""

    async def do(action=lambda: None, *arguments):
        return action(*arguments)

    def serve(stream, **arguments):
        shim = SimpleNamespace(loop=SimpleNamespace(sleep=do))
        blocking = SimpleNamespace(read=lambda: do(stream.recv, 65536), write=lambda data: do(stream.sendall, data))
        with suppress(StopIteration):
            function(shim, blocking, **arguments).send(None)

    return serve


SERVICES = {
    "files.edit": _file_service(files.edit),
    "files.read_bytes": _file_service(files.read_bytes),
    "files.read_text": _file_service(files.read_text),
    "files.write": _file_service(files.write),
    "files.write_text": _file_service(files.write_text),
    "output_logs.save": _file_service(output_logs.save),
    "search.run": _run_search,
    "trees.capture.capture": _tree_service(capture.capture),
    "trees.fill.fill": _tree_service(fill.fill),
    "trees.history.add": _tree_service(history.add),
    "trees.new_files.find": _tree_service(new_files.find),
    "trees.setup.save": _tree_service(setup.save),
    "wf_script.run": _run_script,
}


def _answer(request, stream, control):
    def end_when_dropped():
        control.recv(1)
        os._exit(0)

    threading.Thread(target=end_when_dropped, daemon=True).start()
    try:
        workspace, service, arguments = json.load(request)
        os.chdir(workspace)
        if service not in SERVICES:
            raise ServiceError(f"the fake backend has no service {service}")
        with patch.object(files, "WORKSPACE", workspace), patch.object(search, "WORKSPACE", workspace):
            SERVICES[service](stream, **arguments)
    except Exception as error:
        reason = str(error) if isinstance(error, ServiceError | OSError | _TooSlow) else repr(error)
        control.sendall(reason[:2000].encode(errors="replace"))
    finally:
        os._exit(0)


def main():
    """Requests come on stdin, which is a socket. The server ends with the test process, which holds its other end."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.umask(0o022)
    requests = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if not os.fork():
            request, stream, control = descriptors
            with open(request, "rb") as file:
                _answer(file, socket.socket(fileno=stream), socket.socket(fileno=control))
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    main()
