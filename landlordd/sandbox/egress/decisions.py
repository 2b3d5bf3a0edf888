"""Decides whether a tenant may reach a host, and what it is told if not. It does no I/O, and hosts are canonical."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from landlordd.spec.network import HostRule, Policy, is_address, is_within, permits
from landlordd.spec.settings import Settings

Address = IPv4Address | IPv6Address

# The ranges are written out, because what `ipaddress` calls global differs between patch releases of Python.
_RANGES = {
    "a loopback address": "127.0.0.0/8 0.0.0.0/8 ::1/128 ::/128",
    "a private address": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7 fec0::/10",
    "a link-local address": "169.254.0.0/16 fe80::/10",
    "a multicast address": "224.0.0.0/4 ff00::/8",
    "a reserved address": "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 "
    "203.0.113.0/24 240.0.0.0/4 2001::/23 2001:db8::/32 3fff::/20",
    # Azure serves each machine's configuration here, outside the ranges kept for that.
    "a cloud platform's own address": "168.63.129.16/32",
}
_NETWORKS = [(ip_network(cidr), kind) for kind, ranges in _RANGES.items() for cidr in ranges.split()]
_GLOBAL_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


def why_not_public(address: Address, own: Collection[Address] = ()) -> str | None:
    """Say what kind of address this is, unless it is a public one. `own` are the host's addresses."""
    if isinstance(address, IPv6Address) and address not in own and (inner := _ipv4_within(address)):
        return why_not_public(inner, own)
    if kind := next((kind for network, kind in _NETWORKS if address in network), None):
        return kind
    if address in own:
        return "an address of the daemon's own machine"
    return "a reserved address" if address.version == 6 and address not in _GLOBAL_IPV6 else None


def is_on_private_network(address: Address) -> bool:
    """Say whether packets to this address stay off the internet. Those to an IPv4 address inside IPv6 may not."""
    return any(address in network for network, kind in _NETWORKS if kind in ("a loopback address", "a private address"))


def _ipv4_within(address: IPv6Address) -> IPv4Address | None:
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


@dataclass(frozen=True)
class Decision:
    """A decision says whether one connection is allowed, and why."""

    host: str
    port: int
    allowed: bool
    reason: str
    allow: str | None = None
    """This rule would allow the connection. It is None where no rule can."""

    def explain(self, job: str) -> str:
        """Word a refusal in one line, for the model and the user."""
        refusal = f"Landlord refused {HostRule(self.host, self.port)}: {self.reason}."
        if self.allow is None:
            return refusal
        return f"{refusal} The user can allow it with: landlordctl allow {job} {shlex.quote(self.allow)}"


def decide_name(host: str, port: int, policy: Policy, settings: Settings) -> Decision:
    """Decide all that can be decided with no lookup."""
    if is_address(host) or f".{host}".endswith(".localhost"):
        address = ip_address(host if is_address(host) else "127.0.0.1")
        if refusal := refuse_addresses(host, port, [address], (), settings):
            return refusal
    ceiling = settings.ceilings.network
    if not permits(ceiling, host, port):
        return Decision(host, port, False, "the operator's ceilings.network does not include it")
    if permits(policy, host, port):
        return Decision(host, port, True, "the job's network allows it")
    reason = "this job has no network" if policy == "none" else "it is not among this job's hosts"
    bare = HostRule(host)
    rule = bare if port in bare.ports and is_within([str(bare)], ceiling) else HostRule(host, port)
    return Decision(host, port, False, reason, allow=str(rule))


def loopback_ports(policy: Policy, settings: Settings) -> list[tuple[str, int]]:
    """Return the ports on the host's loopback that both the operator and the job allow.

    A client sends nothing for such an address to a proxy, so the container has to listen there itself.
    """
    found = []
    for rule in map(HostRule.parse, settings.private_hosts):
        host = "127.0.0.1" if rule.host == "localhost" and not rule.wildcard else rule.host
        is_loopback = is_address(host) and host.startswith("127.")
        if is_loopback and rule.port and decide_name(rule.host, rule.port, policy, settings).allowed:
            found.append((rule.host, rule.port))
    return found


def refuse_addresses(
    host: str, port: int, addresses: Iterable[Address], own: Collection[Address], settings: Settings
) -> Decision | None:
    """Refuse the host if any of its addresses is not public. A tenant reads the reason, so it names no address."""
    if permits(settings.private_hosts, host, port):
        return None
    for address in addresses:
        if kind := why_not_public(address, own):
            return Decision(host, port, False, f"it is {kind}, and not in the operator's private_hosts")
    return None
