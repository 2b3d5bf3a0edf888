"""Finds the credentials for a provider, and builds the SDK's client for it."""

import importlib.util
import os
import re
from typing import TYPE_CHECKING, Any

from landlordd.spec.errors import Unavailable
from landlordd.spec.service import KEY_CREDENTIAL, credential_key, has_credential

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic, AsyncAnthropicBedrock, AsyncAnthropicVertex

    Sdk = AsyncAnthropic | AsyncAnthropicBedrock | AsyncAnthropicVertex

_LIBRARY = {"bedrock": "boto3", "vertex": "google.auth"}


def find_key(given: str | None) -> str | None:
    """The key for Anthropic's own API, without the line end that comes along from a file."""
    return (given or os.environ.get("ANTHROPIC_API_KEY", "")).strip() or credential_key() or None


def check_setup(provider: str, key: str | None) -> None:
    """Raise Unavailable for the faults that show without importing the SDK."""
    variable = "ANTHROPIC_BASE_URL" if provider == "anthropic" else f"ANTHROPIC_{provider.upper()}_BASE_URL"
    if variable in os.environ and not re.fullmatch(r"(?i)https?://[^/\s]\S*", os.environ[variable]):
        raise Unavailable(f"{variable} is not an http:// or https:// URL: correct it or unset it")
    # The HTTP library would refuse such a key too, but would quote it.
    if key and not re.fullmatch("[!-~]+", key):
        raise Unavailable("the API key holds a space or a character that no key has: copy it again")
    if provider in _LIBRARY and not _is_installed(_LIBRARY[provider]):
        raise Unavailable(f"the provider {provider} needs more packages: pip install 'landlordd[{provider}]'")
    if provider == "vertex" and not os.environ.get("ANTHROPIC_VERTEX_PROJECT_ID"):
        raise Unavailable("the provider vertex needs a project: set ANTHROPIC_VERTEX_PROJECT_ID")


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def build_sdk(provider: str, key: str | None, read_timeout: float) -> "Sdk":
    """Blocks for a second or more the first time, but uses no network. Raises Unavailable."""
    import anthropic
    import httpx2

    check_setup(provider, key)
    # `max_tenants` is the only cap on calls at once, and a connection outlasts most tool calls.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=30)
    try:
        options: dict[str, Any] = {
            "max_retries": 0,
            "timeout": httpx2.Timeout(read_timeout, connect=10),
            "http_client": anthropic.DefaultAsyncHttpxClient(limits=limits),
        }
        if provider == "bedrock":
            return anthropic.AsyncAnthropicBedrock(**options)
        if provider == "vertex":
            return anthropic.AsyncAnthropicVertex(**options)
        sdk = anthropic.AsyncAnthropic(api_key=key, **options)
    except Exception as error:  # Regions, profiles, proxies and certificates each fail in their own way.
        raise Unavailable(f"cannot set up the provider {provider}: {error}") from None
    if not (key or sdk.auth_token or sdk.credentials):
        if has_credential():
            raise Unavailable(
                f"there is no API key: put it in the file {KEY_CREDENTIAL} beside the service's settings, "
                "and restart the service"
            )
        raise Unavailable("there is no API key: set ANTHROPIC_API_KEY where the daemon is started")
    return sdk
