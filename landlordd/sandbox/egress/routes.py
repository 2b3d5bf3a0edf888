"""From a host's name to a connection: the decision, the one lookup, and the daemon's own proxy."""

import asyncio
import functools
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import aiohappyeyeballs
import psutil

from landlordd.sandbox.egress.decisions import Address, Decision, decide_name, refuse_addresses
from landlordd.sandbox.egress.upstream import Unreachable, Upstream, upstream_for
from landlordd.spec.network import HostRule, Policy, is_address
from landlordd.spec.settings import Settings

Resolver = Callable[[str], Awaitable[Sequence[str]]]
"""The addresses of a name. Raises OSError."""

CHUNK = 256 * 1024
_LOOKUP_SECONDS = 15
_LOOKUPS_AT_ONCE = 4
# A lookup cannot be cancelled, so slow ones must not use up the threads that do the daemon's other work.
_LOOKUP_THREADS = ThreadPoolExecutor(32, thread_name_prefix="lookup")


class HostDenied(Exception):
    """The message says which host, why, and how to allow it."""


async def system_resolver(host: str) -> list[str]:
    look_up = functools.partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    found = await asyncio.get_running_loop().run_in_executor(_LOOKUP_THREADS, look_up)
    return [str(info[4][0]) for info in found]


def own_addresses() -> set[Address]:
    return {
        ip_address(entry.address.partition("%")[0])
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    }


@functools.cache
def tls_context(ca_bundle: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca_bundle:
        context.load_verify_locations(ca_bundle)
    return context


def family_of(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


@dataclass(frozen=True)
class Route:
    """A way to an allowed host: through `upstream` if there is one, else to one of `addresses`."""

    host: str
    port: int
    addresses: list[Address]
    upstream: Upstream | None
    ca_bundle: Path | None

    def __str__(self) -> str:
        return str(HostRule(self.host, self.port))

    async def connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Connect to the next hop. Raises Unreachable."""
        try:
            if upstream := self.upstream:
                context = await asyncio.to_thread(tls_context, self.ca_bundle) if upstream.tls else None
                return await asyncio.open_connection(upstream.host, upstream.port, ssl=context, limit=CHUNK)
            choices = [
                (family_of(address), socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (str(address), self.port))
                for address in self.addresses
            ]
            connected = await aiohappyeyeballs.start_connection(choices, happy_eyeballs_delay=0.25)
            return await asyncio.open_connection(sock=connected, limit=CHUNK)
        except OSError as error:
            hop = "the daemon's own proxy" if self.upstream else self
            raise Unreachable(f"cannot connect to {hop} ({type(error).__name__})") from None


class Router:
    def __init__(
        self,
        settings: Settings,
        policy: Callable[[], Policy],
        report: Callable[[Decision], None],
        job: str,
        resolver: Resolver,
    ) -> None:
        self._settings = settings
        self._policy = policy
        self._report = report
        self._job = job
        self._resolver = resolver
        self._lookups = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    async def route(self, scheme: str, host: str, port: int) -> Route:
        """Decide on a canonical host, and report the decision. Raises HostDenied and Unreachable."""
        decision = decide_name(host, port, self._policy(), self._settings)
        addresses: list[Address] = []
        if decision.allowed:
            addresses = await self._addresses(host)
            decision = refuse_addresses(host, port, addresses, own_addresses(), self._settings) or decision
        self._report(decision)
        if not decision.allowed:
            raise HostDenied(decision.explain(self._job))
        upstream = upstream_for(scheme, host, port, addresses)
        # Behind a company's proxy, outside names often resolve only there.
        if not addresses and not upstream:
            raise Unreachable(f"the name {host} does not resolve")
        return Route(host, port, addresses, upstream, self._settings.ca_bundle)

    async def _addresses(self, host: str) -> list[Address]:
        if is_address(host):
            return [ip_address(host)]
        try:
            async with self._lookups, asyncio.timeout(_LOOKUP_SECONDS):
                return [ip_address(address) for address in dict.fromkeys(await self._resolver(host))]
        except OSError:
            return []
