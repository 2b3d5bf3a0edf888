"""Makes the files that are mounted over an image's own, so that its programs know the user, localhost and our CA."""

import hashlib
import threading
from pathlib import Path

from landlordd.sandbox.certificates import read_certificates
from landlordd.sandbox.program import CA_FILE, HOSTNAME, account_entries
from landlordd.sandbox.protocol import Sandbox
from landlordd.sandbox.threads import in_own_thread
from landlordd.shim.pods import with_entry

_STORE_LOCK = threading.Lock()
_HOSTS = f"127.0.0.1 localhost {HOSTNAME}\n::1 ip6-localhost ip6-loopback\n"
_SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem"


async def make_overlays(
    sandbox: Sandbox, folder: Path, user: tuple[int, int], ca_bundle: Path | None
) -> dict[str, Path]:
    """Return the files by their path in the container. `sandbox` must run the bare image."""
    account, group = account_entries(*user)
    texts = {
        "/etc/hosts": _HOSTS,
        "/etc/passwd": with_entry(await _first_of(sandbox, "/etc/passwd"), account),
        "/etc/group": with_entry(await _first_of(sandbox, "/etc/group"), group),
    }
    if ca_bundle:
        system = await _first_of(sandbox, _SYSTEM_ROOTS)
        texts[CA_FILE] = f"{system}\n{await in_own_thread(read_certificates, ca_bundle)}"
    return {target: await in_own_thread(_store, folder, text.encode()) for target, text in texts.items()}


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
