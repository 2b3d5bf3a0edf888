"""Builds the SDK's client for a provider that speaks the Messages API."""

import importlib.util
import os
from typing import TYPE_CHECKING

from landlordd.model.endpoints import NO_KEY, Endpoint
from landlordd.model.transport import client_options, forget_ambient_headers
from landlordd.spec.errors import Unavailable
from landlordd.spec.service import KEY_CREDENTIAL, has_credential

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic, AsyncAnthropicBedrock, AsyncAnthropicVertex

    Sdk = AsyncAnthropic | AsyncAnthropicBedrock | AsyncAnthropicVertex

_LIBRARY = {"bedrock": "boto3", "vertex": "google.auth"}


def check_setup(endpoint: Endpoint) -> None:
    """Raise Unavailable for the faults that show without importing the SDK."""
    endpoint.check()
    provider = endpoint.cloud
    if provider in _LIBRARY and not _is_installed(_LIBRARY[provider]):
        raise Unavailable(f"the provider {provider} needs more packages: pip install 'landlordd[{provider}]'")
    if provider == "vertex" and not os.environ.get("ANTHROPIC_VERTEX_PROJECT_ID"):
        raise Unavailable("the provider vertex needs a project: set ANTHROPIC_VERTEX_PROJECT_ID")


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def build_sdk(endpoint: Endpoint, read_timeout: float) -> "Sdk":
    """Raises Unavailable."""
    check_setup(endpoint)
    import anthropic

    try:
        options = client_options(anthropic.DefaultAsyncHttpxClient, read_timeout)
        if endpoint.cloud == "bedrock":
            return anthropic.AsyncAnthropicBedrock(**options)
        if endpoint.cloud == "vertex":
            return anthropic.AsyncAnthropicVertex(**options)
        if not endpoint.is_main:
            sdk = anthropic.AsyncAnthropic(api_key=endpoint.key or NO_KEY, base_url=endpoint.base_url, **options)
            forget_ambient_headers(sdk)
            return sdk
        headers = {"anthropic-workspace-id": endpoint.workspace} if endpoint.workspace else None
        sdk = anthropic.AsyncAnthropic(
            api_key=endpoint.key, base_url=endpoint.base_url, default_headers=headers, **options
        )
    except Exception as error:  # Regions, profiles, proxies and certificates each fail in their own way.
        raise Unavailable(f"cannot set up the provider {endpoint.name}: {error}") from None
    if not (endpoint.key or sdk.auth_token or sdk.credentials):
        if has_credential():
            raise Unavailable(
                f"there is no API key: put it in the file {KEY_CREDENTIAL} beside the service's settings, "
                "and restart the service"
            )
        raise Unavailable("there is no API key: set ANTHROPIC_API_KEY where the daemon is started")
    return sdk
