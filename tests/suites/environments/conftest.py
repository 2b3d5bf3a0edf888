"""These tests install from conda-forge and Debian for real. They share a state folder, and so its cache."""

import asyncio
import os
import ssl
from urllib.parse import urlsplit

import pytest

from landlordd.engine.containers.toolchains import conda_forge_address
from landlordd.sandbox.images.bootstrap import _host_indexes
from tests.support.engines import Rig
from tests.support.sites import authority, site, tls_site  # noqa: F401


@pytest.fixture(scope="session")
def settings(tmp_path_factory, authority):  # noqa: F811
    """A machine's package mirror may have a private address and an authority of its own."""
    folder = tmp_path_factory.mktemp("environments")
    with open(ssl.get_default_verify_paths().cafile, "rb") as system:
        (folder / "ca.pem").write_bytes(system.read() + authority.cert_pem.bytes())
    addresses = [conda_forge_address(), *(address for address, _, _ in _host_indexes())]
    hosts = sorted({urlsplit(address).hostname for address in addresses} - {None})
    settings = {"state_dir": folder / "state", "ca_bundle": folder / "ca.pem", "private_hosts": hosts}
    yield settings

    async def remove_the_images():
        rig = Rig(folder)
        await (await rig.open(**settings)).gc.collect(None, os.getuid(), days=0, shared=False)
        await rig.close()

    asyncio.run(remove_the_images())


@pytest.fixture
async def rig(rig, settings):
    await rig.open(**settings)
    return rig
