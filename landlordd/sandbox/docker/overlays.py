"""Makes the files that are mounted over an image's own, so that its programs know the user, localhost and our CA."""

import hashlib
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path

from landlordd.sandbox.certificates import read_certificates
from landlordd.sandbox.program import CA_FILE, HOSTNAME, JAVA_CA_FILE, NODE_PRELOAD, account_entries
from landlordd.sandbox.protocol import Sandbox
from landlordd.sandbox.scripts import script_text
from landlordd.sandbox.threads import in_own_thread
from landlordd.shim.pods import with_entry

_STORE_LOCK = threading.Lock()
HOSTS_FILE = "/etc/hosts"
ACCOUNT_FILES = ("/etc/passwd", "/etc/group")
_SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem"


async def make_overlays(sandbox: Sandbox, folder: Path, user: tuple[int, int]) -> dict[str, Path]:
    """Return the files by their path in the container. `sandbox` must run the bare image."""
    account, group = account_entries(*user)
    texts = {
        HOSTS_FILE: _hosts(()),
        NODE_PRELOAD: script_text("node_proxy.cjs"),
        "/etc/passwd": with_entry(await _first_of(sandbox, "/etc/passwd"), account),
        "/etc/group": with_entry(await _first_of(sandbox, "/etc/group"), group),
    }
    return {target: await in_own_thread(_store, folder, text.encode()) for target, text in texts.items()}


async def trusted_certificates(sandbox: Sandbox, ca_bundle: Path | None) -> str:
    """Return the image's authorities and the operator's. `sandbox` must run the bare image."""
    system = await _first_of(sandbox, _SYSTEM_ROOTS)
    return f"{system}\n{await in_own_thread(read_certificates, ca_bundle) if ca_bundle else ''}"


async def trust_overlays(folder: Path, certificates: str) -> dict[str, Path]:
    """Return the files that make a container's programs trust these authorities."""
    bundle = await in_own_thread(_store, folder, certificates.encode())
    return {CA_FILE: bundle, JAVA_CA_FILE: await in_own_thread(_java_trust_store, bundle)}


async def hosts_overlay(folder: Path, names: Sequence[str]) -> Path:
    """Return a hosts file that gives the container these further names."""
    return await in_own_thread(_store, folder, _hosts(names).encode())


def _hosts(names: Sequence[str]) -> str:
    return f"{' '.join(['127.0.0.1 localhost', HOSTNAME, *names])}\n::1 ip6-localhost ip6-loopback\n"


def _java_trust_store(bundle: Path) -> Path:
    """Java reads no PEM file, so it gets the same certificates as PKCS #12, with no password."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

    path = bundle.with_suffix(".p12")
    with _STORE_LOCK:
        if not path.is_file():
            with warnings.catch_warnings(action="ignore"):  # Some old roots have a serial number that is not allowed.
                found = dict.fromkeys(x509.load_pem_x509_certificates(bundle.read_bytes()))
            named = [pkcs12.PKCS12Certificate(each, b"%d" % number) for number, each in enumerate(found)]
            partial = path.with_suffix(".partial")
            partial.write_bytes(pkcs12.serialize_java_truststore(named, NoEncryption()))
            partial.chmod(0o644)
            partial.rename(path)
    return path


async def _first_of(sandbox: Sandbox, paths: str) -> str:
    script = f'for path in {paths}; do [ -r $path ] && echo "$(<$path)" && break; done 2>/dev/null'
    return (await sandbox.run(script, timeout=60, max_output=4_000_000)).output


def _store(folder: Path, content: bytes) -> Path:
    """The file is named by its content, so that one which a container has mounted never changes."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / hashlib.sha256(content).hexdigest()[:16]
    with _STORE_LOCK:
        if not path.is_file() or path.read_bytes() != content:
            path.write_bytes(content)
        path.chmod(0o644)
    return path
