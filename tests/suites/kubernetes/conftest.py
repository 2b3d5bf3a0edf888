"""Every test acts as the shipped service account. `cluster.kubectl` is the administrator's."""

import pytest

from tests.suites.kubernetes.cluster import running_cluster
from tests.suites.kubernetes.helpers import backend_on, no_pods


@pytest.fixture(scope="session")
def cluster():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
async def backend(cluster):
    async with backend_on(cluster) as backend:
        yield backend
    await no_pods(cluster)


@pytest.fixture
async def rig(rig, cluster):
    rig.settings |= cluster.settings()
    yield rig
    await rig.close()
    await no_pods(cluster)
