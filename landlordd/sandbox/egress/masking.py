"""Hides a credential in the reply of a host that echoes it. It does no I/O, and keeps only a few bytes."""

import base64
import functools
import html
import json
import zlib
from collections.abc import Collection, Iterator
from urllib.parse import quote, quote_plus

import h11

from landlordd.sandbox.egress.request_parser import Headers, end_to_end
from landlordd.sandbox.egress.routes import CHUNK

_MIN_BASE64_CHARS = 8
_LEFT_OUT = {b"set-cookie", b"set-cookie2", b"authentication-info", b"accept-ranges", b"alt-svc"}
"""A cookie can be as good as the credential. The last two offer what the proxy would not pass on."""


class CannotMask(Exception):
    """A reply is in a form in which the credential could not be recognised."""


@functools.lru_cache(maxsize=256)
def spellings(secrets: frozenset[str]) -> frozenset[bytes]:
    """Return the secrets as they are, and as URLs, JSON, HTML and base64 spell them."""
    found = set()
    for secret in secrets:
        in_json = json.dumps(secret)[1:-1]
        for_web = in_json.translate({ord(each): f"\\u{ord(each):04x}" for each in "<>&='"})
        escaped = [quote(secret), quote(secret, safe=""), quote_plus(secret), html.escape(secret)]
        escaped += [in_json, in_json.replace("/", "\\/"), for_web, json.dumps(secret, ensure_ascii=False)[1:-1]]
        found |= {text.encode() for text in (secret, *escaped)} | set(_within_base64(secret.encode()))
    return frozenset(found)


def _within_base64(secret: bytes) -> Iterator[bytes]:
    """Give the characters that the secret alone decides, at each of the three places where it can begin."""
    for shift in range(3):
        start, end = (shift * 4 + 2) // 3, (shift + len(secret)) * 4 // 3
        if end - start >= _MIN_BASE64_CHARS:
            yield base64.b64encode(bytes(shift) + secret)[start:end]
            yield base64.urlsafe_b64encode(bytes(shift) + secret)[start:end]


class Masker:
    """A masker writes an asterisk over each byte of a secret, so lengths stay as they were announced."""

    def __init__(self, needles: Collection[bytes]) -> None:
        self._needles = needles
        self._overlap = max(map(len, needles), default=1) - 1
        self._held = b""
        self._held_masked = b""

    def whole(self, data: bytes) -> bytes:
        return self._mask(data, data)

    def feed(self, data: bytes) -> bytes:
        """Return what can be passed on now.

        What is held back does not depend on how much of a secret it matches, or a tenant could guess one byte at a
        time. No secret holds a line break, so a stream of lines is not delayed.
        """
        plain = self._held + data
        masked = self._mask(plain, self._held_masked + data)
        cut = max(len(plain) - self._overlap, plain.rfind(b"\n") + 1)
        self._held, self._held_masked = plain[cut:], masked[cut:]
        return masked[:cut]

    def finish(self) -> bytes:
        rest, self._held, self._held_masked = self._held_masked, b"", b""
        return rest

    def _mask(self, plain: bytes, masked: bytes) -> bytes:
        """Secrets are looked for in `plain`, since a short one that is masked already may be part of a longer one."""
        result = bytearray(masked)
        for needle in self._needles:
            end = 0
            while (start := plain.find(needle, end)) >= 0:
                end = start + len(needle)
                result[start:end] = b"*" * len(needle)
        return bytes(result)


class MaskedReply:
    """This turns one reply of the host into the reply for the tenant. Its calls raise CannotMask."""

    def __init__(self, response: h11.Response, masker: Masker) -> None:
        codings = b",".join(value for name, value in response.headers if name == b"content-encoding").lower()
        used = [each for each in codings.replace(b",", b" ").split() if each != b"identity"]
        if response.status_code == 206:
            raise CannotMask("it is only a part of a file")
        if used not in ([], [b"gzip"], [b"x-gzip"], [b"deflate"]):
            raise CannotMask("it is compressed, and not with gzip or deflate")
        self._masker = masker
        self._inflater = _new_inflater() if used else None
        self._is_cut_short = False
        left_out = _LEFT_OUT | ({b"content-encoding", b"content-length"} if used else set())
        if any(name == b"transfer-encoding" for name, _ in response.headers):
            left_out.add(b"content-length")
        headers: Headers = [
            (masker.whole(name), masker.whole(value))
            for name, value in end_to_end(response.headers.raw_items())
            if name.lower() not in left_out
        ]
        self.status, self.reason, self.headers = response.status_code, masker.whole(response.reason), headers

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Give the body in pieces of bounded size, however well it was compressed."""
        if not self._inflater:
            yield self._masker.feed(data)
            return
        is_full = False
        while data or (is_full and not self._inflater.eof):
            if self._inflater.eof:  # A gzip file may be several, end to end.
                self._inflater = _new_inflater()
            try:
                piece = self._inflater.decompress(data, CHUNK)
            except zlib.error:
                raise CannotMask("its compression is damaged") from None
            data = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            is_full, self._is_cut_short = len(piece) == CHUNK, not self._inflater.eof
            yield self._masker.feed(piece)

    def finish(self) -> bytes:
        if self._is_cut_short:
            raise CannotMask("its compression is damaged")
        return self._masker.finish()


def _new_inflater() -> "zlib._Decompress":
    """This reads both gzip and zlib, which is what HTTP calls deflate."""
    return zlib.decompressobj(32 + zlib.MAX_WBITS)
