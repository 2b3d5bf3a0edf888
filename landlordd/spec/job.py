"""A job as its file gives it, and the requests that start and steer one."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, cast

from pydantic import AfterValidator, ByteSize, Field, JsonValue, StringConstraints, model_validator

from landlordd.spec.base import AsList, Command, Invalid, Number, Spec, SystemText, Text, Whole, problem_at
from landlordd.spec.contract import (
    MAX_CONTRACTS,
    OWN_AGENT,
    AgentType,
    Contract,
    Efforts,
    Name,
    Patterns,
    resolve_order,
)
from landlordd.spec.credentials import Credentials, CredentialValues, values_for
from landlordd.spec.environment import Packages, ServiceTable, Toolchains
from landlordd.spec.instructions import MAX_CHARS, UserInstructions
from landlordd.spec.network import Network
from landlordd.spec.providers import provider_prefix
from landlordd.spec.text import MIN_SECRET_CHARS, defuse

MiB = 1024**2
GiB = 1024**3
MAX_LANDED, MAX_MERGED = 100, 2000
DEFAULT_MODELS = {"planner": "claude-opus-5-5", "default": "claude-opus-5-5", "fast": "claude-haiku-5-5"}
MODEL_ALIASES = {"opus": "claude-opus-5-5", "sonnet": "claude-sonnet-5-5", "haiku": "claude-haiku-5-5"}


def _at_least(least: int) -> AfterValidator:
    def check(size: ByteSize) -> ByteSize:
        if not least <= size < 2**60:
            raise ValueError(f"should be a size of {least // MiB}MiB or more, with its unit, such as 2GiB")
        return size

    return AfterValidator(check)


Environment = dict[
    Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")],
    Annotated[SystemText, StringConstraints(max_length=100_000)],
]
Seconds = Annotated[Number, Field(gt=0, le=7 * 86400)]


def _image_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:/@\[\]-]{0,400}", name):
        raise ValueError("should be a flavour or the name of an image, such as slim or golang:1")
    return name


class Limits(Spec):
    """These limits say what each container may use."""

    memory: Annotated[ByteSize, _at_least(32 * MiB)] = ByteSize(2 * GiB)
    cpus: Number = Field(default=2, ge=0.01)
    pids: Whole = Field(default=512, ge=8, le=4_000_000)
    disk: Annotated[ByteSize, _at_least(MiB)] = ByteSize(10 * GiB)
    command_timeout: Seconds = 300
    """This is the number of seconds for one command of a tenant."""
    verify_timeout: Seconds = 1800
    """This is the number of seconds for `setup` or one `verify`."""


class Budget(Spec):
    """A budget says what the whole job may spend. Null means no cap."""

    max_dollars: Number | None = Field(default=10, gt=0)
    max_steps: Whole | None = Field(default=None, ge=1)
    """This caps the number of model calls."""
    max_tokens: Whole | None = Field(default=None, ge=1)
    """This caps input, cached input and output tokens together."""
    max_minutes: Number | None = Field(default=None, gt=0)
    """This caps the time spent running."""


class Job(Spec):
    """A job is the content of a job file: what to do, how to check it, and its limits."""

    misplaced: ClassVar = {
        **{flag: f"give it as --{flag}" for flag in ("source", "ref", "base", "out", "workflow")},
        **dict.fromkeys(("providers", "base_url", "api_key", "key_env"), "only the daemon's settings name providers"),
    }

    project: bool = False
    """In landlord.yaml at the top of a repository, this makes it the settings of every job there."""
    goal: Text | None = None
    """The goal is planned into contracts, unless contracts are given."""
    contracts: Annotated[list[Contract], Field(max_length=MAX_CONTRACTS), AsList] = []
    verify: Command | None = None
    """This is a command that must exit 0 on the merged result."""
    protect: Patterns = []
    """Gitignore patterns: a claim is rejected while a match is added, changed or deleted."""
    protect_existing: Patterns = []
    """These patterns work like `protect`, but new files may be added."""
    only: Patterns = []
    """A claim is rejected while a file that matches none of these patterns is added, changed or deleted."""
    tests: Patterns = []
    """These patterns say which files count as tests. By default they are known by their usual names."""
    require: Literal["checked", "proven"] | None = None
    """The job cannot end `complete` with less evidence than this."""
    review: bool = False
    """Have a second agent weigh the goal, the diff and the checks before delivery."""
    instructions: str | None = Field(default=None, max_length=MAX_CHARS)
    """This text is added to every agent's own instructions."""
    project_instructions: bool = True
    """Have agents read the source's AGENTS.md, CLAUDE.md and skills."""
    history: Whole | None = Field(default=None, ge=0, le=1_000_000)
    """This many of the source's last commits are in the tenants' `.git`."""
    toolchains: Toolchains = {}
    """These languages and build tools are installed from conda-forge, each at its version."""
    packages: Packages = []
    """These system packages are installed from the image's distribution."""
    services: ServiceTable = {}
    """These servers run in the container of every tenant, check and shell."""
    setup: Command | None = None
    """This command runs once, before any tenant. Tenants and checks start from what it installed."""
    setup_inputs: Patterns = []
    """The result of setup is reused while the files that match these patterns are unchanged."""
    setup_network: Network = "public"
    setup_env: Environment = {}
    """Only setup gets these variables. Their values are kept out of logs."""
    start: Command | None = None
    """This command runs first in the container of every tenant and check."""
    image: Annotated[str, AfterValidator(_image_name)] = "default"
    """This is a flavour, or any image that the engine has or can pull."""
    network: Network = "none"
    env: Environment = {}
    credentials: Credentials = {}
    """The proxy adds each of these to the requests for its host, so a container can use it and not read it."""
    limits: Limits = Limits()
    budget: Budget = Budget()
    models: dict[Name, Name] = {}
    """These are model ids by tier: planner, default, fast, fallback and any of your own."""
    effort: Efforts = []
    """This is the effort of every agent whose contract and agent type give none."""
    agent: Name = OWN_AGENT
    """This is landlord, claude-code, codex, mini-swe-agent, or an agent type that has a command."""
    agent_types: dict[Name, AgentType] = {}

    @model_validator(mode="after")
    def _has_an_order(self) -> Self:
        try:
            resolve_order(self.contracts)
        except Invalid as error:
            raise problem_at(*error.problems[0]) from None
        return self

    @property
    def contract_checks(self) -> list[str]:
        """These are the `verify` commands of its contracts, each once."""
        return list(dict.fromkeys(command for contract in self.contracts for command in contract.verify_commands))

    def model_id(self, name: str) -> str:
        """Return the id that a tier or an alias stands for. An id stands for itself."""
        name = _followed(self.models, name)
        if name in DEFAULT_MODELS:
            # Whoever chooses another provider may have no Anthropic key, or may want nothing sent there.
            return self._model_of_another_provider() or DEFAULT_MODELS[name]
        return MODEL_ALIASES.get(name, name)

    def _model_of_another_provider(self) -> str | None:
        """Return the default model if it is PROVIDER:ID. With no default, all the contracts must name such a model."""
        of_type = {name: each.model for name, each in self.agent_types.items()}
        names = [each.model or of_type.get(each.agent_type) or "default" for each in self.contracts]
        names = ["default"] if "default" in self.models else names
        if names and all(provider_prefix(_followed(self.models, name)) for name in names):
            return _followed(self.models, names[0])
        return None


def _followed(tiers: dict[str, str], name: str) -> str:
    for _ in tiers:
        name = tiers.get(name, name)
    return name


SETUP_FIELDS = ("image", "toolchains", "packages", "services", "setup", "setup_inputs", "setup_env", "setup_network")
"""These fields decide what is installed, so they cannot change once a tenant has started."""


def overlay(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Override the job fields in `under`. Tables such as `budget` are merged key by key; all else is replaced."""
    tables = {
        key: under[key] | value
        for key, value in over.items()
        if isinstance(value, dict) and isinstance(under.get(key), dict)
    }
    return under | over | tables


class Workflow(Spec):
    """A workflow is a script that drives agents, given as its text or as the name of one that the daemon has."""

    script: Text | None = None
    name: Name | None = None
    """With a script, this is the file name that tracebacks show."""
    args: JsonValue = None

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        if not (self.script or self.name):
            raise ValueError("a workflow needs a script or a name")
        return self

    @property
    def filename(self) -> str:
        return self.name or "script.py"


def _printable_line(text: str) -> str:
    if defuse(text) != text or "\n" in text or "\t" in text:
        raise ValueError("should be one line, with no control characters")
    return text.strip()


Label = Annotated[Text, StringConstraints(max_length=200), AfterValidator(_printable_line)]


class Landing(Spec):
    """A landing merges the changes of other jobs onto the source, and runs their checks on the result."""

    jobs: list[Name] = Field(min_length=1, max_length=MAX_LANDED)
    merged: list[Name] = Field(default=[], max_length=MAX_MERGED)
    """The source already holds the work of these jobs, so a follow-up of one brings only what came after it."""


class Submission(Spec):
    """A submission is everything that starts a job. Send it as `given()`, so the operator's defaults fill the rest."""

    job: Job = Job()
    name: Label | None = None
    """Lists and notifications call the job by this."""
    labels: Annotated[list[Label], Field(max_length=50), AsList] = []
    """Jobs can be listed, followed and cancelled by these."""
    mode: Literal["run", "single", "plan", "check"] = "run"
    """`single` runs one tenant with no planner, `plan` stops once planned, and `check` runs only setup and verify."""
    approve: bool = False
    """Wait for the plan to be approved."""
    allow_hosts: list[str] = []
    """These are added to whatever network the job ends up with."""
    source: Name | None = None
    """This is the id of an upload that holds the starting files."""
    follows: Name | None = None
    """This is a job whose files, settings and summary this one starts from."""
    role: Name | None = None
    """Start from the files of this tenant of that job, and not from its result."""
    checkpoint: Name | None = None
    """Take that tenant's files as they passed this checkpoint."""
    land: Landing | None = None
    issue: str | None = Field(default=None, max_length=2000)
    """This is the address of the issue that the goal came from. The daemon never opens it."""
    feedback: list[Name] = Field(default=[], max_length=10_000)
    """These identify the review comments and failed checks that the goal came from."""
    workflow: Workflow | None = None
    resume_from: Name | None = None
    """This is a workflow job whose recorded calls may be reused."""
    user_instructions: UserInstructions | None = None
    """The client fills this in from the AGENTS.md in its config folder."""
    secret_env: list[Name] = []
    """The client lists here the variables of `env` and `setup_env` whose values came from its own environment."""
    credential_values: CredentialValues = {}
    """The client gives here the value of each variable that the job's `credentials` name."""


class Edit(Spec):
    """An edit is a request that may replace fields of a job that exists."""

    job: Job | None = None
    secret_env: list[Name] = []
    """This is as in a submission, for the variables that `job` gives."""
    credential_values: CredentialValues = {}
    """These serve the `credentials` that `job` gives. One that is unchanged keeps its value if it gets none here."""


class Resumption(Edit):
    """A resumption says how to go on with a job that ended."""

    budget: Budget = Budget()
    """Each cap that is set here is the new total."""
    role: Name | None = None
    """Give fresh retries, and the hint, to this tenant alone."""
    hint: Text | None = None
    verify: Command | None = None
    """This replaces the job's `verify`. Work that now passes is accepted with no model call."""
    model: Name | None = None
    """This replaces the model of the tier `default`, and the planner's if there is no plan yet."""
    job: Job | None = None
    """These fields replace the job's. Its contracts replace those that are not complete."""
    batch_dollars: Number | None = Field(default=None, gt=0)
    """This is the new total for the job's whole batch."""


Request = TypeVar("Request", bound=Submission | Edit)


def with_secrets_named(request: Request, environment: Mapping[str, str]) -> Request:
    """Fill in `secret_env` and `credential_values` from the client's environment. Raises Invalid."""
    if request.job is None:
        return request
    variables = [*request.job.env.items(), *request.job.setup_env.items()]
    names = {name for name, value in variables if len(value) >= MIN_SECRET_CHARS and environment.get(name) == value}
    given = request.credential_values
    values = values_for(
        request.job.credentials, {**environment, **given}, may_be_unset=not isinstance(request, Submission)
    )
    filled = {"secret_env": sorted({*request.secret_env, *names}), "credential_values": given | values}
    # A daemon of an earlier release refuses a key that it does not know.
    return cast(Request, request.model_copy(update={key: value for key, value in filled.items() if value}))
