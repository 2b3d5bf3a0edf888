"""Digests what a daemon took from its environment at start, in a form that can be compared and reveals no key."""

import hashlib
import os

from landlordd.spec import places

CREDENTIALS = frozenset({"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"})

_ENDPOINTS = frozenset({"ANTHROPIC_BASE_URL", "DOCKER_HOST", "DOCKER_CONTEXT"})
# These lead to a daemon, so the one that was reached agrees with them however they are spelled.
_LOCATORS = frozenset({"LANDLORD_SOCKET", "LANDLORD_STATE_DIR", "LANDLORD_CONFIG"})


def fingerprints(salt: str) -> dict[str, str]:
    """Digest this process's environment, under names that fit into a sentence. Raises BadInput."""
    taken = {name: value for name, value in os.environ.items() if value and _is_read_at_start(name)}
    if config := places.config_file():
        taken["settings"] = repr(places.read_config(config))
    # Joining the docker group is the usual cure for a socket that may not be used.
    taken["user groups"] = repr(sorted({os.getegid(), *os.getgroups()}))
    return {name: hashlib.blake2s(os.fsencode(value), key=salt.encode()).hexdigest() for name, value in taken.items()}


def _is_read_at_start(name: str) -> bool:
    return name in CREDENTIALS | _ENDPOINTS or (name.startswith("LANDLORD_") and name not in _LOCATORS)
