"""Digests what a daemon took from its environment at start, in a form that can be compared and reveals no key."""

import hashlib
import json
import os
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from landlordd.spec import places

FORGE_TOKENS = {"github": ("GITHUB_TOKEN", "GH_TOKEN"), "gitea": ("GITEA_TOKEN", "FORGEJO_TOKEN")}
# The variables of one group stand in for each other.
_CREDENTIALS = (
    {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"},
    {"OPENAI_API_KEY"},
    {"AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE"},
    {"GOOGLE_APPLICATION_CREDENTIALS"},
)
_ALWAYS_READ = {
    *("DOCKER_HOST", "DOCKER_CONTEXT", "OLLAMA_HOST", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *(f"OPENAI_{name}" for name in ("API_KEY", "BASE_URL", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS")),
    *(case(f"{name}_proxy") for name in ("http", "https", "all", "no") for case in (str.lower, str.upper)),
}
_CLOUD_PREFIXES = {"bedrock": ("AWS_",), "vertex": ("CLOUD_ML_", "GOOGLE_APPLICATION_", "GOOGLE_CLOUD_")}
# These lead to a daemon, so the one that was reached agrees with them however they are spelled.
_LOCATORS = frozenset({"LANDLORD_SOCKET", "LANDLORD_STATE_DIR", "LANDLORD_CONFIG"})


def fingerprints(salt: str) -> dict[str, str]:
    """Digest this process's environment, under names that fit into a sentence. Raises BadInput."""
    config = places.config_file()
    written = places.read_config(config) if config else {}
    cloud = os.environ.get("LANDLORD_PROVIDER") or str(written.get("provider"))
    names, prefixes = (
        _ALWAYS_READ | _key_variables(written),
        ("ANTHROPIC_", "LANDLORD_", *_CLOUD_PREFIXES.get(cloud, ())),
    )
    taken = {
        name: value
        for name, value in os.environ.items()
        if value and (name in names or name.startswith(prefixes)) and name not in _LOCATORS
    }
    if config:
        taken["settings"] = repr(written)
    # Joining the docker group is the usual cure for a socket that may not be used.
    taken["user groups"] = repr(sorted({os.getegid(), *os.getgroups()}))
    return {name: hashlib.blake2s(os.fsencode(value), key=salt.encode()).hexdigest() for name, value in taken.items()}


def daemon_environment() -> dict[str, str]:
    """Return this process's environment without the tokens of forges, unless a provider takes its key from one."""
    config = places.config_file()
    withheld = {name for names in FORGE_TOKENS.values() for name in names}
    withheld -= _key_variables(places.read_config(config) if config else {})
    return {name: value for name, value in os.environ.items() if name not in withheld}


def would_lose_a_key(daemons_variables: Collection[str]) -> bool:
    """Say whether a daemon that started with these variables has credentials that this process lacks."""
    config = places.config_file()
    groups = [*_CREDENTIALS, *({name} for name in _key_variables(places.read_config(config) if config else {}))]
    return any(group & set(daemons_variables) and not any(map(os.environ.get, group)) for group in groups)


def _key_variables(written: dict[str, Any]) -> set[str]:
    """Return the providers' `key_env`. The settings are not validated here, as that would load pydantic."""
    tables = [written.get("providers")]
    with suppress(ValueError):
        tables.append(json.loads(os.environ.get("LANDLORD_PROVIDERS", "")))
    providers = [each for table in tables if isinstance(table, dict) for each in table.values()]
    return {
        str(name).strip()
        for provider in providers
        if isinstance(provider, dict)
        for key, name in provider.items()
        if key.lower().replace("_", "").replace("-", "") == "keyenv"
    }
