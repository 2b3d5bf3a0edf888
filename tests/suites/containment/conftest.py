"""One daemon for the whole suite, whose memory must stay flat through every test."""

import re
import secrets
from pathlib import Path

import pytest
import trustme

from landlordd.spec.job import MiB
from landlordd.testing import ScriptedModel
from tests.support.daemons import Daemon
from tests.support.egress import CompanyProxy, Page, Site
from tests.support.gateways import MODELS
from tests.support.rogues import KEYS, Street

MAX_GROWTH = 64 * MiB
"""Over the daemon's size after a job on each provider, at any moment of the suite. The floods are of 200 to 800 MiB."""


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def mirror():
    """In the operator's private_hosts."""
    with Site({"/": Page(b"hello"), "/large": Page(bytes(100 * MiB))}) as site:
        yield site


@pytest.fixture(scope="session")
def inner():
    """A service on the host's loopback, which nobody may reach."""
    with Site({"/": Page(b"inner")}) as site:
        yield site


@pytest.fixture(scope="session")
def company(mirror, authority):
    """The daemon's own proxy. It answers for any name itself, so no request can leave the machine."""
    with CompanyProxy(mirror, authority) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def warm_street(tmp_path_factory, mirror, company, authority):
    folder = tmp_path_factory.mktemp("daemon")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    settings = {"private_hosts": [f"localhost:{mirror.port}"], "ca_bundle": folder / "ca.pem"}
    with ScriptedModel() as model, Daemon(folder, model, **settings) as daemon:
        proxies = {"http_proxy": company.url, "https_proxy": company.url, "no_proxy": "localhost,127.0.0.1"}
        daemon.env |= proxies | {name.upper(): value for name, value in proxies.items()}
        daemon.env |= {key: f"key-{secrets.token_hex(8)}" for key in KEYS}
        street = Street(daemon.start())
        for name in MODELS.values():
            street.let("echo warm > up", models={"default": name})
        yield street, _memory(daemon, "VmRSS")


@pytest.fixture
def street(warm_street, inner, mirror, company):
    street, at_rest = warm_street
    mirror.seen.clear()
    company.seen.clear()
    Path(f"/proc/{street.daemon.process.pid}/clear_refs").write_text("5")  # Resets the peak.
    yield street
    growth = _memory(street.daemon, "VmHWM") - at_rest
    print(f"the daemon grew by {growth / MiB:.0f} MiB")
    assert growth < MAX_GROWTH
    assert inner.seen == []


def _memory(daemon, field):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024
