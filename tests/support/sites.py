"""Sites on loopback, plain and over TLS, and the authority that signs for them."""

import pytest
import trustme

from tests.support.egress import Page, Site


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def ca_bundle(authority, tmp_path_factory):
    path = tmp_path_factory.mktemp("authority") / "ca.pem"
    authority.cert_pem.write_to_path(path)
    return path


@pytest.fixture
def site():
    with Site({"/": Page(b"hello")}) as served:
        yield served


@pytest.fixture
def tls_site(authority):
    with Site({"/": Page(b"hello")}, authority) as served:
        yield served
