"""The address rules, as pure functions: nothing here opens a socket to anything."""

from ipaddress import ip_address

import pytest

from landlordd.sandbox.egress.decisions import decide_name, refuse_addresses, why_not_public
from landlordd.sandbox.egress.routes import own_addresses
from landlordd.sandbox.egress.upstream import HostUnreachable, upstream_for
from landlordd.spec.network import canonical_host
from landlordd.spec.settings import Ceilings, Settings

SPELLINGS = {
    "loopback": "127.0.0.1 127.1 2130706433 0x7f000001 0x7F.1 0177.0.0.1 127.0.0.1. 0 0.0.0.0 [::1] [::] "
    "[0:0:0:0:0:0:0:1] [::ffff:127.0.0.1] [::ffff:7f00:1] [64:ff9b::7f00:1] [2002:7f00:1::] localhost LOCALHOST. "
    "a.localhost \uff11\uff12\uff17\u3002\uff10\u3002\uff10\u3002\uff11",
    "private": "10.0.0.1 012.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 100.127.255.255 [fd00::1] "
    "[fec0::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:c0a8:101::1]",
    "link-local": "169.254.1.1 0xa9fe0101 [fe80::1] [::ffff:169.254.1.1]",
    "multicast": "224.0.0.1 239.255.255.250 [ff02::1]",
    "reserved": "255.255.255.255 198.18.0.1 192.0.0.8 [2001::1] [::7f00:1] [64:ff9b:1::1] [::ffff:0:a00:1]",
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_every_spelling_of_an_inner_address_is_refused_even_under_public(kind):
    for spelling in SPELLINGS[kind].split():
        decision = decide_name(canonical_host(spelling), 80, "public", Settings())
        assert (decision.allowed, decision.allow) == (False, None), spelling
        assert kind in decision.reason, spelling


@pytest.mark.parametrize(
    "address", ["11.0.0.1", "172.32.0.1", "100.128.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"]
)
def test_public_addresses_pass(address):
    assert why_not_public(ip_address(address)) is None


@pytest.mark.parametrize("address", ["11.0.0.1", "::ffff:11.0.0.1", "2002:b00:1::", "2600::1"])
def test_the_hosts_own_public_addresses_are_refused(address):
    own = {ip_address("11.0.0.1"), ip_address("2600::1")}
    assert why_not_public(ip_address(address), own) == "an address of the daemon's own machine"


def test_own_addresses_are_read_from_the_interfaces():
    assert ip_address("127.0.0.1") in own_addresses()


def test_one_private_answer_spoils_a_name_unless_it_is_listed_with_that_port():
    answers = [ip_address("11.0.0.1"), ip_address("10.1.2.3")]
    settings = Settings(private_hosts=["mirror.example:8443"])
    assert refuse_addresses("mirror.example", 8443, answers, (), settings) is None
    refusal = refuse_addresses("mirror.example", 22, answers, (), settings)
    assert "private" in refusal.reason
    assert "10.1.2.3" not in refusal.explain("job")


def test_a_private_host_must_still_be_allowed():
    decision = decide_name("10.1.2.3", 443, "none", Settings(private_hosts=["10.1.2.3"]))
    assert (decision.allowed, decision.allow) == (False, "10.1.2.3")


@pytest.mark.parametrize(
    ("host", "port", "ceiling", "rule"),
    [
        ("example.com", 443, "public", "example.com"),
        ("example.com", 8443, "public", "example.com:8443"),
        ("example.com", 443, ["example.com:443"], "example.com:443"),
        ("example.com", 443, ["*.example.com"], None),
        ("example.com", 443, "none", None),
        ("2600::1", 443, "public", "[2600::1]"),
    ],
)
def test_the_offered_rule_opens_the_host_and_fits_the_ceiling(host, port, ceiling, rule):
    settings = Settings(ceilings=Ceilings(network=ceiling))
    assert decide_name(host, port, "none", settings).allow == rule
    assert decide_name(host, port, [rule] if rule else "public", settings).allowed == bool(rule)


def test_the_allow_line_is_fit_for_a_shell():
    assert decide_name("2600::1", 443, "none", Settings()).explain("k3").endswith("allow k3 '[2600::1]'")


@pytest.mark.parametrize(
    ("no_proxy", "direct"),
    [
        ("", False),
        ("*", True),
        ("other.test, Example.com", True),
        (".example.com", True),
        ("*.example.com", True),
        ("ample.com", False),
        ("a.example.com:443", True),
        ("a.example.com:8443", False),
        ("10.0.0.0/8", True),
        ("::1,192.168.0.0/16", False),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (upstream_for("https", "a.example.com", 443, [ip_address("10.1.2.3")]) is None) == direct


def test_an_unusable_proxy_is_an_error_and_never_a_direct_connection(monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://ann:secret@proxy.example")
    with pytest.raises(HostUnreachable, match=r"^the daemon's HTTPS_PROXY is not an http:// or https:// URL$"):
        upstream_for("https", "example.com", 443, [])
