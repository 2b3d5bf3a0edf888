"""Whether a tenant may reach a host, and what it is told if not. Pure rules; hosts are canonical."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from ipaddress import ip_address

from landlordd.sandbox.egress.addresses import Address, why_not_public
from landlordd.spec.network import HostRule, Policy, is_address, is_within, permits
from landlordd.spec.settings import Settings


@dataclass(frozen=True)
class Decision:
    host: str
    port: int
    allowed: bool
    reason: str
    allow: str | None = None
    """The rule that would open it. None where allowing cannot help."""

    def explain(self, job: str) -> str:
        """A refusal in one line, for the model and the user."""
        refusal = f"Landlord refused {HostRule(self.host, self.port)}: {self.reason}."
        if self.allow is None:
            return refusal
        return f"{refusal} The user can allow it with: landlordctl allow {job} {shlex.quote(self.allow)}"


def decide_name(host: str, port: int, policy: Policy, settings: Settings) -> Decision:
    """All that can be decided with no lookup."""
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


def refuse_addresses(
    host: str, port: int, addresses: Iterable[Address], own: Collection[Address], settings: Settings
) -> Decision | None:
    """One address that is not public spoils them all. Which it was stays unsaid: a tenant reads this."""
    if permits(settings.private_hosts, host, port):
        return None
    for address in addresses:
        if kind := why_not_public(address, own):
            return Decision(host, port, False, f"it is {kind}, and not in the operator's private_hosts")
    return None
