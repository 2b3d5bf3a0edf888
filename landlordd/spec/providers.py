"""The settings for model providers, and how the name of a model says which provider serves it."""

import re
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from landlordd.spec.base import AsList, Spec, Whole
from landlordd.spec.contract import Effort

Api = Literal["anthropic", "openai-chat", "openai-responses"]

BUILT_IN_PROVIDERS = ("openai", "ollama")

# Bedrock's ids have colons too, but they start with `arn:` or have a dot before the first one.
_PROVIDER_PREFIX = re.compile(r"(?!arn:)([A-Za-z][A-Za-z0-9_-]*):")


def provider_prefix(model: str) -> str | None:
    """Return PROVIDER if `model` has the form PROVIDER:ID, whether or not there is such a provider."""
    found = _PROVIDER_PREFIX.match(model)
    return found[1] if found else None


def is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in text
    except ValueError:
        return False


def _provider_name(name: str) -> str:
    if provider_prefix(f"{name}:id") != name:
        raise ValueError('should be a letter followed by letters, digits, "-" or "_", and not "arn"')
    return name


def _base_url(text: str) -> str:
    text = text.strip()
    if not (is_http_url(text) and text.isprintable()):
        raise ValueError("should be an http:// or https:// URL, such as http://127.0.0.1:8080/v1")
    if re.search("[?#]", text) or "@" in urlsplit(text).netloc:
        raise ValueError("should have no user, password or query: name the variable that holds the key in key_env")
    # Vendors' examples show the URL of the call itself.
    return re.sub("/(chat/completions|responses|messages)$", "", text.rstrip("/"))


def _variable_name(text: str) -> str:
    """Messages quote this name, so a key that was pasted in its place must not pass."""
    if not re.fullmatch("[A-Z_][A-Z0-9_]*|[a-z_]+", text.strip()):
        raise ValueError("should be the name of a variable, such as LOCAL_API_KEY, and not the key itself")
    return text.strip()


ProviderName = Annotated[str, AfterValidator(_provider_name)]


class Provider(Spec):
    """A provider is a server of models. A job names one of its models as PROVIDER:ID."""

    misplaced: ClassVar = dict.fromkeys(("api_key", "key"), "put the key in a variable, and name that in key_env")

    api: Api | None = None
    """This is the wire format. Only a built-in provider may leave it out."""
    base_url: Annotated[str, AfterValidator(_base_url)] | None = None
    """Only a built-in provider may leave this out."""
    key_env: Annotated[str, AfterValidator(_variable_name)] | None = None
    """This is the variable of the daemon's environment that holds the key."""
    free: bool | None = None
    """Its models cost nothing, unless `prices` lists them. The default is true for `ollama` alone."""


class ModelLimits(Spec):
    """Model limits override what the tables and the provider's listing say of one model."""

    context_window: Whole | None = Field(default=None, ge=1024)
    max_output_tokens: Whole | None = Field(default=None, ge=16)
    efforts: Annotated[list[Effort], AsList] | None = None
    """These are the levels of effort that the model takes."""
    images: bool | None = None
    """If this is false, the model gets a sentence in the place of each image."""
