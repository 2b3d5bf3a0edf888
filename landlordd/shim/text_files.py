"""Tells text files from others, and how a text file is encoded, so that the file tools can keep it so."""

from __future__ import annotations

import codecs
import re

from landlordd.shim.streams import ServiceError

HEAD_BYTES = 8192
"""This much of a file decides what it is."""

_BOMS = (
    (codecs.BOM_UTF8, "UTF-8"),
    (codecs.BOM_UTF32_LE, "UTF-32LE"),
    (codecs.BOM_UTF32_BE, "UTF-32BE"),
    (codecs.BOM_UTF16_LE, "UTF-16LE"),
    (codecs.BOM_UTF16_BE, "UTF-16BE"),
)
_BINARY_STARTS = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff", b"\x1f\x8b")
_CONTROL = re.compile(b"[\x01-\x06\x0e-\x19]")


class Encoding:
    """An encoding is the one that a file's byte-order mark names. Without a mark it is UTF-8."""

    def __init__(self, head: bytes) -> None:
        self.bom, self.name = next((known for known in _BOMS if head.startswith(known[0])), (b"", "UTF-8"))
        self.is_wide = self.name != "UTF-8"

    def to_utf8(self, content: bytes) -> bytes:
        """The mark is dropped. Raises ServiceError."""
        content = content[len(self.bom) :]
        try:
            return content.decode(self.name).encode() if self.is_wide else content
        except UnicodeError:
            raise ServiceError(f"it is not UTF-8, and not the {self.name} that its first bytes announce") from None

    def from_utf8(self, content: bytes) -> bytes:
        return self.bom + (content.decode().encode(self.name) if self.is_wide else content)

    def check_can_hold(self, content: bytes, new: bytes) -> None:
        """Refuse to put UTF-8 into a file of an unknown encoding."""
        if not (self.bom or new.isascii() or is_utf8(content)):
            raise ServiceError(
                "it is not UTF-8, so only ASCII can be written without mixing encodings: change it with a command"
            )


def is_utf8(content: bytes) -> bool:
    """The content may end in the middle of a character."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(content)
    except UnicodeError:
        return False
    return True


def is_binary(head: bytes) -> bool:
    if Encoding(head).bom:
        return False
    return b"\0" in head or head.startswith(_BINARY_STARTS) or bool(_CONTROL.search(head) and not is_utf8(head))


def with_lf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n")


def with_crlf(text: bytes) -> bytes:
    return with_lf(text).replace(b"\n", b"\r\n")
