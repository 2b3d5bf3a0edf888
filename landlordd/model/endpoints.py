"""Works out where each provider is and which key it gets, from the settings and the daemon's environment."""

import os
import re
from dataclasses import dataclass, field, replace

from landlordd.model.errors import ModelError, Unreachable
from landlordd.spec.errors import Unavailable
from landlordd.spec.providers import Api, Provider, is_http_url
from landlordd.spec.service import credential_key
from landlordd.spec.settings import Settings

OPENAI_URL = "https://api.openai.com/v1"
NO_KEY = "none"
"""This is sent to a server that needs no key. Given nothing, an SDK would send its own vendor's key."""
_TOKEN_VARIABLES = ("ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AWS_SESSION_TOKEN")
"""An SDK reads these by itself, and sends them in the place of a key."""


@dataclass(frozen=True)
class Endpoint:
    """An Endpoint is one provider as the daemon reaches it."""

    name: str
    api: Api
    base_url: str | None
    """None leaves the choice to the SDK."""
    url_setting: str
    """This is the setting or variable that a user changes to correct the URL."""
    key_variable: str | None = None
    key: str | None = field(default=None, repr=False)
    is_main: bool = False
    """It is the one that the setting `provider` chooses, and it serves the ids that name no provider."""
    is_free: bool = False
    workspace: str | None = None
    """Anthropic needs this id with a key that is not scoped to one workspace."""

    @property
    def cloud(self) -> str | None:
        return self.name if self.is_main and self.name != "anthropic" else None

    @property
    def lacks_version(self) -> bool:
        return self.api != "anthropic" and "/v1" not in (self.base_url or "")

    @property
    def url_cure(self) -> str:
        return f"correct {self.url_setting}" + ", which for most servers ends in /v1" * self.lacks_version

    def check(self) -> None:
        """Raise Unavailable for the faults that show without an SDK."""
        if self.base_url is not None and not is_http_url(self.base_url):
            raise Unavailable(f"{self.url_setting} is not an http:// or https:// URL: correct it or unset it")
        # The HTTP library would refuse such a key too, but would quote it.
        if self.key and not re.fullmatch("[!-~]+", self.key):
            raise Unavailable(f"the API key for {self.name} holds a character that no key has: copy it again")
        if self.workspace and not re.fullmatch("[!-~]+", self.workspace):
            raise Unavailable("ANTHROPIC_WORKSPACE_ID holds a character that no id has: copy it again")
        # Anthropic's SDK has further places to look.
        if self.key_variable and not self.key and not self.is_main:
            raise Unavailable(
                f"there is no API key for {self.name}: set {self.key_variable} where the daemon is started"
            )

    def explain(self, error: ModelError) -> str:
        """Add the cure to the failure of a call that is not tried again."""
        return f"{error}: start its server, or {self.url_cure}" if isinstance(error, Unreachable) else str(error)

    def hide_key(self, text: str) -> str:
        """Some gateways quote the key that they refuse. A short word, such as "ollama", is only a placeholder."""
        for key in (self.key, *map(_read, _TOKEN_VARIABLES)):
            if key and (len(key) > 12 or (len(key) > 5 and not key.isalpha())):
                text = text.replace(key, "[the key]")
        return text


def main_endpoint(settings: Settings, api_key: str | None = None) -> Endpoint:
    """`api_key` is for Anthropic's own API. The clouds find their credentials as their SDKs do."""
    if settings.provider != "anthropic":
        variable = f"ANTHROPIC_{settings.provider.upper()}_BASE_URL"
        return Endpoint(settings.provider, "anthropic", os.environ.get(variable), variable, is_main=True)
    key = (api_key or "").strip() or _read("ANTHROPIC_API_KEY") or credential_key() or None
    url = os.environ.get("ANTHROPIC_BASE_URL")
    endpoint = Endpoint("anthropic", "anthropic", url and url.strip(), "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", key)
    return replace(endpoint, is_main=True, workspace=_read("ANTHROPIC_WORKSPACE_ID"))


def named_endpoints(settings: Settings) -> dict[str, Endpoint]:
    """Return the providers that PROVIDER:ID can name: the built-in ones, and those of the settings."""
    openai_url = _read("OPENAI_BASE_URL") or OPENAI_URL
    endpoints = {
        "openai": Endpoint("openai", "openai-responses", openai_url, "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        "ollama": Endpoint("ollama", "openai-chat", _ollama_url(), "OLLAMA_HOST", is_free=True),
    }
    for name, provider in settings.providers.items():
        endpoints[name] = _configured(endpoints.get(name) or Endpoint(name, "openai-chat", None, ""), provider)
    return {name: replace(each, key=_read(each.key_variable)) for name, each in endpoints.items()}


def _configured(under: Endpoint, provider: Provider) -> Endpoint:
    if provider.base_url:
        # At another address, `openai` may need no key.
        setting = f"providers.{under.name}.base_url"
        key_variable = under.key_variable if _read(under.key_variable) else None
        under = replace(under, base_url=provider.base_url, url_setting=setting, key_variable=key_variable)
    api = provider.api or under.api
    return replace(
        under,
        api=api,
        # Anthropic's SDK adds the version itself.
        base_url=under.base_url and under.base_url.removesuffix("/v1" if api == "anthropic" else ""),
        key_variable=provider.key_env or under.key_variable,
        is_free=under.is_free if provider.free is None else provider.free,
    )


def _read(variable: str | None) -> str | None:
    """The value comes without the line end that it brings along from a file."""
    return os.environ.get(variable or "", "").strip() or None


def _ollama_url() -> str:
    """Ollama's own programs take OLLAMA_HOST with no scheme and no port."""
    host = (_read("OLLAMA_HOST") or "localhost").rstrip("/").removesuffix("/v1")
    if "://" not in host:
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
    return f"{host}/v1"
