"""Network policies: `none`, `public`, or a list of hosts. Pure rules; nothing here resolves a name."""

import ipaddress
import re
import socket
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import PlainValidator

from landlordd.spec.text import one_line

Policy = Literal["none", "public"] | list[str]

_WEB_PORTS = frozenset({80, 443})
_RULE = re.compile(r"(?P<wild>\*\.)?(?P<host>\[[^\]]+\]|[^:]+)(?::(?P<port>[0-9]{1,5}))?")
# No dash first: a host is pasted into a command line.
_NAME = re.compile(r"(?!-)(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


def canonical_host(host: str) -> str:
    """Return the one spelling of a name or an address. Raises ValueError if it is neither."""
    if len(host) > 255:
        raise ValueError("too long for a host name")
    if ":" in host:
        address = ipaddress.IPv6Address(host.removeprefix("[").removesuffix("]"))
        if address.scope_id:
            raise ValueError("an address with a zone")
        return str(address)
    name = host.encode("idna").decode().lower().removesuffix(".")
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError("not a host name")
    if not _NUMBER.fullmatch(name.rpartition(".")[2]):
        return name
    try:
        # Resolvers take 2130706433, 0x7f.1 and 0177.0.0.1 for addresses too.
        return socket.inet_ntoa(socket.inet_aton(name))
    except OSError:
        raise ValueError("not an address") from None


def is_address(host: str) -> bool:
    """`host` is canonical."""
    return ":" in host or host.rpartition(".")[2].isdigit()


@dataclass(frozen=True)
class HostRule:
    """A rule matches hosts and ports.

    It is `example.com` (ports 80 and 443), `example.com:8443`, or `*.example.com` (names beneath it only).
    """

    host: str
    port: int | None = None
    wildcard: bool = False

    @classmethod
    def parse(cls, text: str) -> "HostRule":
        """Raises ValueError."""
        found = _RULE.fullmatch(text.strip())
        try:
            if found and 0 < int(found["port"] or 1) < 65536:
                port = int(found["port"]) if found["port"] else None
                rule = cls(canonical_host(found["host"]), port, bool(found["wild"]))
                if not (rule.wildcard and is_address(rule.host)):
                    return rule
        except ValueError:
            pass
        raise ValueError(f'"{one_line(text, 80)}" is not a host: write example.com, *.example.com or example.com:8443')

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return ("*." if self.wildcard else "") + host + (f":{self.port}" if self.port else "")

    @property
    def ports(self) -> frozenset[int]:
        return frozenset({self.port}) if self.port else _WEB_PORTS

    def matches(self, host: str, port: int) -> bool:
        """`host` is canonical."""
        return port in self.ports and (host.endswith("." + self.host) if self.wildcard else host == self.host)

    def covers(self, other: "HostRule") -> bool:
        if other.wildcard and other.host == self.host:
            return self.wildcard and other.ports <= self.ports
        if other.wildcard and not self.wildcard:
            return False
        return all(self.matches(other.host, port) for port in other.ports)


def permits(policy: Policy, host: str, port: int) -> bool:
    """`host` is canonical."""
    if isinstance(policy, str):
        return policy == "public"
    return any(HostRule.parse(rule).matches(host, port) for rule in policy)


def is_within(policy: Policy, ceiling: Policy) -> bool:
    if policy == "none" or ceiling == "public":
        return True
    if isinstance(policy, str) or isinstance(ceiling, str):
        return False
    rules = [HostRule.parse(host) for host in ceiling]
    return all(any(rule.covers(HostRule.parse(host)) for rule in rules) for host in policy)


def lowered(policy: Policy, ceiling: Policy) -> Policy:
    """Return the part of `policy` that the ceiling allows."""
    if isinstance(policy, list):
        return [host for host in policy if is_within([host], ceiling)] or "none"
    return policy if is_within(policy, ceiling) else ceiling


def with_hosts(policy: Policy, hosts: list[str]) -> Policy:
    if policy == "public" or not hosts:
        return policy
    return list(dict.fromkeys([*([] if policy == "none" else policy), *hosts]))


def describe(policy: Policy) -> str:
    return policy if isinstance(policy, str) else ", ".join(policy)


def _policy(value: object) -> Policy:
    if value == "none" or value == []:
        return "none"
    if value == "public":
        return "public"
    if isinstance(value, list | tuple) and all(isinstance(host, str) for host in value):
        return list(dict.fromkeys(str(HostRule.parse(host)) for host in value))
    raise ValueError("should be none, public or a list of hosts, such as [example.com]")


Network = Annotated[Policy, PlainValidator(_policy, json_schema_input_type=Policy)]
