"""Decides which requests get a host's credential. It does no I/O, and any bytes may come in."""

import base64
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from landlordd.sandbox.egress.decisions import Address, is_on_private_network
from landlordd.sandbox.egress.masking import Masker, spellings
from landlordd.sandbox.egress.request_parser import Headers
from landlordd.spec.credentials import Credential
from landlordd.spec.network import HostRule
from landlordd.spec.text import MIN_SECRET_CHARS

BODY_START_BYTES = 1024
"""This much of a body, compressed or not, is enough to tell git's fetch by."""

_ECHOING_METHODS = (b"TRACE", b"TRACK")
_FETCH_PATH = re.compile(r"(?:/(?!\.\.?/)(?:[\w.~@+=,-]|%20|%[89A-F][0-9A-F])+)*/git-upload-pack", re.ASCII | re.I)
_FETCH_TYPE = b"application/x-git-upload-pack-request"
_FETCH_BODY = re.compile(rb"0000|[0-9a-f]{4}(?:want |command=)")
_METHOD_HEADER = re.compile(rb"(?:x-)?(?:http-|original-|forwarded-)?method(?:-override)?")
# PHP takes a dot or a space in a parameter's name for an underscore.
_WRITING_QUERY = re.compile(r"receive-pack|(?:^|[&;])(?:[_. +]+method|[$a-z_-]*(?:http|x)[_-]?method[a-z_-]*)(?:=|\[)")
_LEFT_OUT = re.compile(
    # With ranges, an echo could be fetched in pieces that are too short to be recognised.
    rb"accept-encoding|(?:.*-)?range"
    # These can make a front server pass the request to another host or path than the one that was judged.
    rb"|forwarded|x-(?:forwarded-.*|host|http-host-override|original-ur[il]|rewrite-url)"
)


@dataclass(frozen=True)
class HostCredential:
    """This is one host's credential, with its value."""

    rule: HostRule
    credential: Credential
    value: str = field(repr=False)

    @property
    def header(self) -> bytes:
        value = self.value.encode()
        return b"Bearer " + value if self.credential.bearer else b"Basic " + base64.b64encode(value)

    def masker(self) -> Masker:
        """A short token or password is masked only with what stands around it, or it would spoil other text."""
        parts = [self.header.decode(), self.value, self.credential.secret_part(self.value)]
        parts.append(parts[0].partition(" ")[2])
        return Masker(spellings(frozenset(part for part in parts if len(part) >= MIN_SECRET_CHARS)))

    def why_withheld(self, method: bytes, target: str, headers: Headers, body_start: bytes | None) -> str | None:
        """Return None if this request gets the credential. `body_start` is None if it has no body."""
        if method.upper() in _ECHOING_METHODS:
            return "its reply would repeat the credential"
        if self.credential.write or is_read(method, target, headers, body_start):
            return None
        return "it is not a plain read, and the credential does not have `write: true`"


def may_go_unencrypted(addresses: Sequence[Address], *, through_proxy: bool) -> bool:
    """A proxy looks the name up for itself, so nobody knows where the request would end."""
    return bool(addresses) and not through_proxy and all(map(is_on_private_network, addresses))


def is_read(method: bytes, target: str, headers: Headers, body_start: bytes | None) -> bool:
    named = [(_plain(name), value) for name, value in headers]
    query = unquote(unquote(target.partition("?")[2])).lower()
    if _WRITING_QUERY.search(query) or any(_METHOD_HEADER.fullmatch(name) for name, _ in named):
        return False
    if method in (b"GET", b"HEAD"):
        return body_start is None
    # Other routes can end in any name, such as that of a file to create, so the path alone proves nothing.
    return (
        method == b"POST"
        and bool(_FETCH_PATH.fullmatch(target))
        and target.endswith("/git-upload-pack")
        and "/git-receive-pack/" not in target.lower()
        and [value for name, value in named if name == b"content-type"] == [_FETCH_TYPE]
        and _is_fetch_body(body_start or b"", [value for name, value in named if name == b"content-encoding"])
    )


def _is_fetch_body(start: bytes, encodings: list[bytes]) -> bool:
    if encodings == [b"gzip"]:
        try:
            start = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(start, 100)
        except zlib.error:
            return False
    return encodings in ([], [b"gzip"]) and bool(_FETCH_BODY.match(start))


def headers_to_send(headers: Headers, authorization: bytes | None) -> Headers:
    """Return a request's headers as the host gets them. Ours replaces any Authorization of the tenant's."""
    kept = [(name, value) for name, value in headers if not _LEFT_OUT.fullmatch(_plain(name))]
    if authorization:
        kept = [header for header in kept if _plain(header[0]) != b"authorization"]
        kept.append((b"Authorization", authorization))
    return [*kept, (b"Accept-Encoding", b"identity")]


def _plain(name: bytes) -> bytes:
    """Servers that follow CGI cannot tell an underscore from a dash."""
    return re.sub(rb"[^a-z0-9]", b"-", name.lower())
