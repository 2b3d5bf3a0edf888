"""Proves that a pod is cut off from the network before anything of a job runs in it.

A policy says what is meant, but a cluster need not enforce it. So the policies are read, and then the pod
tries the one server that is sure to be there: the cluster's own API server.
"""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

from yarl import URL

from landlordd.sandbox.channel import Channel
from landlordd.sandbox.protocol import Refused
from landlordd.sandbox.remote import call
from landlordd.spec.errors import Unavailable
from landlordd.spec.text import defuse, one_line

_POLICY_LAG_SECONDS = 3
"""Some clusters apply a policy to a pod only a moment after it has started."""
_OTHER_CURE = "or set `kubernetes.accept_open_network = true` to let every tenant reach all that a pod can"


def check_policies(policies: Iterable[Mapping[str, Any]], namespace: str) -> None:
    """Policies add up, so one that allows anything opens a hole that no probe could find. Raises Unavailable."""
    specs = {policy["metadata"]["name"]: policy["spec"] for policy in policies}
    for name, spec in specs.items():
        if spec.get("egress") or spec.get("ingress"):
            raise Unavailable(
                f'the NetworkPolicy "{name}" in the namespace {namespace} allows traffic: delete it, {_OTHER_CURE}'
            )
    denied = {kind for spec in specs.values() if not spec.get("podSelector") for kind in spec["policyTypes"]}
    if not denied >= {"Ingress", "Egress"}:
        raise Unavailable(
            f"the namespace {namespace} has no deny-all NetworkPolicy: apply the manifests, {_OTHER_CURE}"
        )


def api_addresses(versions: Mapping[str, Any], pod_env: Mapping[str, str]) -> list[tuple[str, int]]:
    """Return the API server's own address, as it gives it at /api, and that of its Service, as the kubelet does."""
    given = [f"tcp://{each['serverAddress']}" for each in versions.get("serverAddressByClientCIDRs") or ()]
    found = []
    for text in [*given, pod_env.get("KUBERNETES_PORT", "")]:
        with suppress(ValueError):  # A name, which a pod could not look up.
            url = URL(text)
            found.append((str(ip_address(url.host or "")), url.port or 443))
    return found


async def prove_isolated(channel: Channel, node: str, addresses: Sequence[tuple[str, int]], seconds: float) -> None:
    """`seconds` is how long a connection may take. Raises Unavailable."""
    deadline = time.monotonic() + _POLICY_LAG_SECONDS
    arguments = {"addresses": addresses, "seconds": seconds}
    try:
        if not addresses:
            raise Refused("the cluster gives no address for its API server")
        while reached := await call(channel, "pods.reach", arguments, 100, seconds=seconds):
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"the network of pods is open: one on {node} reached the API server at "
                    f"{defuse(one_line(reached.decode(errors='replace')))} in spite of the deny-all NetworkPolicy. "
                    f"Use a network plugin that enforces policies, {_OTHER_CURE}"
                )
            await asyncio.sleep(0.2)
    except Refused as error:
        cause = defuse(one_line(str(error)))
        raise Unavailable(f"cannot prove that the network of pods is shut ({cause}): fix that, {_OTHER_CURE}") from None
