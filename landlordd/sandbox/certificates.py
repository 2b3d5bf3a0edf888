"""Reads the operator's `ca_bundle`, for both backends and for `doctor`."""

import ssl
from pathlib import Path

from landlordd.spec.errors import Unavailable


def read_certificates(path: Path) -> str:
    """Return only the certificates, since a private key in the same file must not reach a container."""
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines()]
        blocks = "\n".join(lines).split(ssl.PEM_HEADER)[1:]
        found = "".join(f"{ssl.PEM_HEADER}{block.partition(ssl.PEM_FOOTER)[0]}{ssl.PEM_FOOTER}\n" for block in blocks)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found)
    except (ssl.SSLError, ValueError, TypeError):
        raise Unavailable(f"ca_bundle {path} holds no usable certificates: save them as PEM") from None
    except OSError as error:
        raise Unavailable(f"ca_bundle {path} cannot be read: {error.strerror}") from None
    return found
