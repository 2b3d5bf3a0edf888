"""The HTTP API of an engine on the fake backend, in a thread of the test's process, for fast tests of the client."""

import asyncio
import socket
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path

import pytest

from landlordd.client import Client
from landlordd.server import daemon
from landlordd.server.app import create_app
from landlordd.server.cancel_on_disconnect import DisconnectWatcher
from landlordd.server.context import Process
from landlordd.server.listener import PeerProtocol
from landlordd.testing import bash, finish
from tests.support.engines import Rig


class Jobs:
    """This runs jobs in which one tenant runs a shell command and finishes."""

    def __init__(self, client, model):
        self.client, self.model = client, model

    def run(self, goal, command, summary="Done.", *, submission=None, **options):
        """`goal` picks the script. With `submission`, it is some text of that submission's goal."""
        self.model.script(lambda request: self._is_for(request, goal), [bash(command) + finish(summary)])
        return self.client.wait(self.client.submit(submission or goal, plan=False, **options).id)

    def land(self, *jobs, repository, **options):
        return self.client.wait(self.client.land([job.id for job in jobs], repository, **options).id)

    @staticmethod
    def _is_for(request, goal):
        return "finish" in request.tools and goal in request.first_message.partition("This follows an earlier job")[0]


async def _serve(rig, path, started):
    try:
        engine = await rig.open()
        process = Process(daemon._describe(False, None), asyncio.Event(), DisconnectWatcher(engine))
        server = daemon._server(create_app(engine, process), PeerProtocol)
        listener = socket.create_server(str(path), family=socket.AF_UNIX)
        started.set_result(server)
        await server.serve([listener])
    except Exception as error:
        started.set_exception(error)
    finally:
        await rig.close()


@pytest.fixture
def jobs(tmp_path, model, plain_git):
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        path, started = Path(folder, "api.sock"), Future()
        thread = threading.Thread(target=asyncio.run, args=[_serve(Rig(tmp_path, fake=True), path, started)])
        thread.start()
        server = started.result()
        yield Jobs(Client(path), model)
        server.should_exit = True
        thread.join()
