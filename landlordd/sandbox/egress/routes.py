"""Turns a host's name into a connection: the decision, the one lookup, and the daemon's own proxy."""

import asyncio
import functools
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import aiohappyeyeballs
import psutil

from landlordd.sandbox.egress.decisions import Address, Decision, decide_name, refuse_addresses
from landlordd.sandbox.egress.upstream import HostUnreachable, Upstream, upstream_for
from landlordd.sandbox.threads import JobThreads
from landlordd.spec.network import HostRule, Policy, is_address
from landlordd.spec.settings import Settings

Resolver = Callable[[str], Awaitable[Sequence[str]]]
"""A resolver returns the addresses of a name, or raises OSError."""

CHUNK = 256 * 1024
CONNECT_SECONDS = 30.0
_LOOKUP_SECONDS = 15
_MAX_LOOKUPS_PER_TENANT = 4
_LOOKUP_THREADS = JobThreads("lookup", 32)
_HOST_THREADS = JobThreads("egress", 2)
"""These read the host's own addresses and certificates, which must not wait behind slow lookups."""


class HostDenied(Exception):
    """The policy refuses a host. The message says which host, why, and how to allow it."""


async def system_resolver(job: str, host: str) -> list[str]:
    found = await _LOOKUP_THREADS.run(job, socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    return [str(info[4][0]) for info in found]


def own_addresses() -> set[Address]:
    return {
        ip_address(entry.address.partition("%")[0])
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    }


@functools.cache
def _tls_context(ca_bundle: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca_bundle:
        context.load_verify_locations(ca_bundle)
    return context


def family_of(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


@dataclass(frozen=True)
class Route:
    """A route leads to an allowed host: through `upstream` if there is one, or else to one of `addresses`."""

    host: str
    port: int
    addresses: list[Address]
    upstream: Upstream | None
    ca_bundle: Path | None
    job: str

    def __str__(self) -> str:
        return str(HostRule(self.host, self.port))

    async def next_hop(self) -> list[Address]:
        """Return the addresses to connect to: the upstream proxy's, or else the host's. Raises OSError."""
        if not self.upstream:
            return self.addresses
        return [ip_address(address) for address in dict.fromkeys(await system_resolver(self.job, self.upstream.host))]

    async def tls_context(self) -> ssl.SSLContext:
        return await _HOST_THREADS.run(self.job, _tls_context, self.ca_bundle)

    async def connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Connect to the next hop. Raises HostUnreachable."""
        try:
            return await asyncio.wait_for(self._connect(), CONNECT_SECONDS)
        except TimeoutError:
            raise HostUnreachable(f"no connection to {self} within {CONNECT_SECONDS:g} s") from None

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        upstream = self.upstream
        port = upstream.port if upstream else self.port
        try:
            context, name = (await self.tls_context(), upstream.host) if upstream and upstream.tls else (None, None)
            choices = [
                (family_of(address), socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (str(address), port))
                for address in await self.next_hop()
            ]
            connected = await aiohappyeyeballs.start_connection(choices, happy_eyeballs_delay=0.25)
            return await asyncio.open_connection(sock=connected, ssl=context, server_hostname=name, limit=CHUNK)
        except OSError as error:
            hop = "the daemon's own proxy" if self.upstream else self
            raise HostUnreachable(f"cannot connect to {hop} ({type(error).__name__})") from None


class EgressRouter:
    """A router applies one tenant's network policy, and finds the route to each host that it allows."""

    def __init__(
        self,
        settings: Settings,
        policy: Callable[[], Policy],
        report: Callable[[Decision], None],
        job: str,
        resolver: Resolver | None,
    ) -> None:
        self._settings = settings
        self._policy = policy
        self._report = report
        self.job = job
        self._resolver = resolver or functools.partial(system_resolver, job)
        self._lookups = asyncio.Semaphore(_MAX_LOOKUPS_PER_TENANT)

    async def route(self, scheme: str, host: str, port: int) -> Route:
        """Decide on a canonical host, and report the decision. Raises HostDenied and HostUnreachable."""
        decision = decide_name(host, port, self._policy(), self._settings)
        addresses: list[Address] = []
        if decision.allowed:
            addresses = await self._addresses(host)
            own = await _HOST_THREADS.run(self.job, own_addresses)
            decision = refuse_addresses(host, port, addresses, own, self._settings) or decision
        self._report(decision)
        if not decision.allowed:
            raise HostDenied(decision.explain(self.job))
        upstream = upstream_for(scheme, host, port, addresses)
        # Behind a company's proxy, outside names often resolve only there.
        if not addresses and not upstream:
            raise HostUnreachable(f"the name {host} does not resolve")
        return Route(host, port, addresses, upstream, self._settings.ca_bundle, self.job)

    async def _addresses(self, host: str) -> list[Address]:
        if is_address(host):
            return [ip_address(host)]
        try:
            async with self._lookups, asyncio.timeout(_LOOKUP_SECONDS):
                return [ip_address(address) for address in dict.fromkeys(await self._resolver(host))]
        except OSError:
            return []
