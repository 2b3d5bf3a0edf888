"""Loads the operator's settings from a TOML file, which `LANDLORD_<KEY>` variables override."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from landlordd.spec import places
from landlordd.spec.base import AsList, Command, Invalid, Number, Spec, SystemText, Text, Whole, parse, problem_at
from landlordd.spec.contract import AgentType, Name, Names
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Budget, Environment, GiB, Job, Limits, overlay
from landlordd.spec.kubernetes import Kubernetes
from landlordd.spec.network import HostRule, Network
from landlordd.spec.providers import BUILT_IN_PROVIDERS, ModelLimits, Provider, ProviderName

MAX_DAYS = 36_500

FullPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Host = Annotated[str, AfterValidator(lambda text: str(HostRule.parse(text)))]
Dollars = Annotated[Number, Field(ge=0)] | Literal["unlimited"]


def _quotas(value: object, check: ValidatorFunctionWrapHandler) -> object:
    try:
        return check(value)
    except ValidationError:
        raise ValueError('should be dollars a day, or a table such as {default = 20, ada = "unlimited"}') from None


def _notify(value: object, check: ValidatorFunctionWrapHandler) -> object:
    try:
        return check(value)
    except ValidationError:
        raise ValueError('should be a list of Apprise URLs, or a table of lists such as {ada = ["…"]}') from None


def _listening_address(text: str) -> str:
    if (rule := HostRule.parse(text)).port is None or rule.wildcard:
        raise ValueError("should be an address and a port, such as 127.0.0.1:9464")
    return str(rule)


def _web_address(text: str) -> str:
    # Containers see this address, so it cannot hold a password.
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(?:/[\w./~%+-]*)?", text := text.strip(), re.ASCII):
        raise ValueError(
            "should be an http:// or https:// address with no password, such as https://mirror.example.com"
        )
    return text.rstrip("/")


WebAddress = Annotated[str, AfterValidator(_web_address)]
Notify = Annotated[list[Text], AsList] | dict[Name, Annotated[list[Text], AsList]]
Quotas = Dollars | dict[Name, Dollars] | None


class Price(Spec):
    """A price is what a model charges, in dollars for a million tokens."""

    input: Number = Field(ge=0)
    output: Number = Field(ge=0)
    cache_read: Number | None = Field(default=None, ge=0)
    """The default is the input price."""
    cache_write: Number | None = Field(default=None, ge=0)
    """The default is 1.25 times the input price."""


class Ceilings(Spec):
    """Ceilings are the maximum that a job may ask for. Only the limits and caps that are set here apply."""

    limits: Limits = Limits()
    budget: Budget = Budget()
    network: Network = "public"
    images: Names | None = None
    """These are shell patterns of the flavours and images that a job may name."""
    toolchains: Names | None = None
    """These are shell patterns of the toolchains that a job may name."""
    packages: Names | None = None
    """These are shell patterns of the system packages that a job may name."""


class McpServer(Spec):
    """An MCP server offers tools that tenants may call. It is a program to run on the host, or a URL."""

    command: Command | None = None
    args: list[SystemText] = []
    env: Environment = {}
    url: Text | None = None
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("needs a command or a url, and not both")
        return self


class Settings(Spec):
    """These are the operator's settings for a daemon."""

    misplaced: ClassVar = {"api_key": "set ANTHROPIC_API_KEY in the daemon's environment"}

    state_dir: FullPath = Field(default_factory=places.default_state_dir)
    socket: FullPath | None = None
    socket_group: Name | None = None
    """This is the group whose members may connect."""
    admin_group: Name | None = None
    """This is the group whose members see and steer all jobs, as root does."""
    quotas: Annotated[Quotas, WrapValidator(_quotas)] = None
    """Each user may spend this many dollars a day. Give one number, or a table by name or uid with a `default`."""
    max_unfinished_jobs: Whole = Field(default=1000, ge=1)
    """This limit applies to each user."""
    retention_days: Number | None = Field(default=None, ge=0, le=MAX_DAYS)
    """Jobs are removed this long after they end. By default they are kept."""
    metrics_address: Annotated[str, AfterValidator(_listening_address)] | None = None
    """This is a TCP address that serves /metrics and /health, and nothing else."""
    log_format: Literal["text", "json"] = "text"
    max_tenants: Whole | None = Field(default=None, ge=1)
    """The default is 16, or fewer where Docker has little memory."""
    defaults: Job = Job()
    """These are job fields for a job that leaves them out."""
    ceilings: Ceilings = Ceilings()
    min_free_disk: ByteSize = ByteSize(GiB)
    """Jobs stop, ready to resume, when the disk of the state folder has less free."""
    private_hosts: list[Host] = []
    """These are hosts that may resolve to a loopback or private address. A job must still allow them."""
    ca_bundle: FullPath | None = None
    """These are certificates that containers and `web_fetch` should trust too."""
    conda_channel: WebAddress | None = None
    """Toolchains and services come from this mirror of conda-forge, or else from conda-forge itself."""
    pip_index: WebAddress | None = None
    """Agent programs come from this package index, or else from the one that pip uses by default."""
    apt_mirror: WebAddress | None = None
    """For `packages`, this takes the place of the scheme and the host in each of the image's apt sources."""
    prices: dict[Name, Price] = {}
    provider: Literal["anthropic", "bedrock", "vertex"] = "anthropic"
    """This serves the models whose name has no PROVIDER: in front."""
    providers: dict[ProviderName, Provider] = {}
    model_limits: dict[Name, ModelLimits] = {}
    model_timeout: Number = Field(default=300, gt=0)
    """This is the number of seconds of silence after which a model call is tried again."""
    backend: Literal["docker", "kubernetes"] = "docker"
    kubernetes: Kubernetes = Kubernetes()
    runtime: Name | None = None
    copy_on_write: Literal["auto"] | bool = "auto"
    """Whether work dirs lie on shared layers, where the engine can mount them. "auto" does so for large projects."""
    agent_types: dict[Name, AgentType] = {}
    tools: Names = []
    """These are the operator's own tools, as `module:function`. They run on the host."""
    mcp_servers: dict[Name, McpServer] = {}
    workflows_dir: FullPath | None = None
    """These are scripts that can be run by name."""
    stop_grace: Number = Field(default=60, ge=0)
    """This is the number of seconds that model calls in flight get to finish when the daemon is told to stop."""
    notify: Annotated[Notify, WrapValidator(_notify)] = Field(default=[], repr=False)
    """These Apprise URLs hear of the jobs of the daemon's own user. A table gives them by user, with "*" for all."""

    @model_validator(mode="after")
    def _providers_are_whole(self) -> Self:
        for name, provider in self.providers.items():
            for key in ("api", "base_url"):
                if name not in BUILT_IN_PROVIDERS and getattr(provider, key) is None:
                    raise problem_at(("providers", name, key), "is required")
        return self

    @model_validator(mode="after")
    def _has_no_default_credentials(self) -> Self:
        if self.defaults.credentials:
            raise problem_at(("defaults", "credentials"), "name a user's own variables, so they belong in a job file")
        return self

    @property
    def socket_path(self) -> Path:
        return self.socket or places.default_socket(self.state_dir)


class _Variables(Settings, BaseSettings):
    """These are the settings as they are read from LANDLORD_ variables."""

    model_config = SettingsConfigDict(env_prefix="LANDLORD_", env_ignore_empty=True)


def load_settings() -> Settings:
    """Raises BadInput, naming the file or the variable at fault."""
    path = places.config_file()
    written = places.read_config(path) if path else {}
    try:
        variables = EnvSettingsSource(_Variables)()
    except SettingsError as error:
        raise BadInput(f"LANDLORD_ variables hold lists and tables as JSON: {error}") from None
    try:
        return parse(Settings, overlay(written, variables))
    except Invalid as error:
        place = error.problems[0][0]
        origin = f"LANDLORD_{str(place[0]).upper()}" if place and place[0] in variables else path
        raise BadInput(f"{origin}: {error}") from None
