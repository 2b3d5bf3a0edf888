"""Finds the proxy that the daemon itself must use, by its own HTTP_PROXY, HTTPS_PROXY and NO_PROXY."""

import base64
import contextlib
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import ip_network
from urllib.parse import unquote_to_bytes, urlsplit

from landlordd.sandbox.egress.decisions import Address
from landlordd.spec.network import HostRule


class HostUnreachable(Exception):
    """An allowed host could not be reached. A tenant reads the message, so it never quotes a proxy's URL."""


@dataclass(frozen=True)
class Upstream:
    """An upstream is a proxy that the daemon's own connections must go through."""

    host: str
    port: int
    tls: bool
    headers: dict[str, str] = field(repr=False)
    """These carry its credentials, if it has any."""


def upstream_for(scheme: str, host: str, port: int, addresses: Iterable[Address]) -> Upstream | None:
    """Raises HostUnreachable."""
    proxies = urllib.request.getproxies_environment()
    if scheme not in proxies or _is_exempt(host, port, list(addresses), proxies.get("no", "")):
        return None
    try:
        return _parse(proxies[scheme].strip())
    except ValueError:
        raise HostUnreachable(f"the daemon's {scheme.upper()}_PROXY is not an http:// or https:// URL") from None


def _is_exempt(host: str, port: int, addresses: list[Address], no_proxy: str) -> bool:
    """Entries are `*`, a domain with or without a port, an address or a range."""
    for entry in no_proxy.lower().replace(",", " ").split():
        with contextlib.suppress(ValueError):
            if any(address in ip_network(entry, strict=False) for address in addresses):
                return True
        with contextlib.suppress(ValueError):
            rule = HostRule.parse(entry.removeprefix("."))
            if rule.port in (None, port) and f".{host}".endswith(f".{rule.host}"):
                return True
        if entry == "*":
            return True
    return False


def _parse(text: str) -> Upstream:
    url = urlsplit(text if "://" in text else f"http://{text}")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError(text)
    headers = {}
    if url.username:
        secret = unquote_to_bytes(f"{url.username}:{url.password or ''}")
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(secret).decode()}"
    tls = url.scheme == "https"
    return Upstream(url.hostname, url.port or (443 if tls else 80), tls, headers)
