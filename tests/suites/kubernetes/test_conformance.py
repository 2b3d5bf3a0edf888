import pytest_asyncio

from tests.suites.kubernetes.helpers import backend_on
from tests.support.conformance import Conformance, out
from tests.support.sandboxes import spec_for

# Docker's `kill -9 -1` would end the shim too. Processes that come and go make pgrep's list stale.
CLEAR = """
others() { pgrep . | grep -vxe 1 -e $PPID -e $$; }
kill -STOP $(others); kill -9 $(others); rm -rf /tmp/* /workspace/{*,.[!.]*}
"""


@pytest_asyncio.fixture(scope="class", loop_scope="class")
async def shared(cluster):
    async with backend_on(cluster) as backend, backend.open(spec_for(cluster.image, memory="128MiB")) as sandbox:
        yield sandbox


@pytest_asyncio.fixture(loop_scope="class")
async def box(shared):
    await out(shared, CLEAR)
    return shared


class TestKubernetes(Conformance):
    pass
