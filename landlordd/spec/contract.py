"""Defines what one tenant owes, and the order in which contracts can run."""

import graphlib
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, Field, PlainValidator, StringConstraints, model_validator

from landlordd.spec.base import AsList, Command, Invalid, Number, Place, Spec, Text, Whole, problem_at
from landlordd.spec.text import defuse, some_of, unknown

MAX_CONTRACTS = 5000
MAX_CHECKPOINTS = 50
OWN_AGENT = "landlord"

Schema = dict[str, Any] | bool
Effort = Literal["low", "medium", "high", "xhigh", "max"]


def _schema(value: object) -> Schema:
    if not isinstance(value, dict | bool):
        raise ValueError("should be a JSON Schema, such as {type: object}")
    return value


def _printable(name: str) -> str:
    if defuse(name) != name or "\n" in name:
        raise ValueError("should be one line with no control characters")
    return name


# Git takes each of these without a word, and matches nothing: the files meant would go unguarded.
_MISTAKEN_PATTERNS = {
    r"[\r\n]|, |\A[^{]*(\*,|,\*)": "holds several patterns: give each as an item of its own",
    r"(?<!\\)\{[^{},]*+,[^{}]*+\}": "has braces, which gitignore patterns lack: give one pattern for each choice",
    r"\\\w": "has a backslash: separate folders with /",
    r"(\A!?|/)\.\.?(/|\Z)": 'has a "." or ".." part: write it from the top of the source, such as src/**',
    r"\A#": "would be a comment: write \\# for a name that starts with #",
}


def _pattern(written: str) -> str:
    pattern = re.sub(r"\A(!?)\./", r"\1/", written.strip() + " " * written.endswith("\\ "))
    for mistake, cause in _MISTAKEN_PATTERNS.items():
        if re.search(mistake, pattern):
            raise ValueError(cause)
    GitIgnoreSpec.from_lines([pattern])
    return pattern


JsonSchema = Annotated[Schema, PlainValidator(_schema, json_schema_input_type=Schema)]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), AfterValidator(_printable)
]
Names = Annotated[list[Name], AsList]
Efforts = Annotated[list[Effort], AsList]
Patterns = Annotated[list[Annotated[Text, AfterValidator(_pattern)]], AsList]


class Checkpoint(Spec):
    """A checkpoint is a milestone that a tenant claims with data."""

    name: Name
    description: str = ""
    """This says what is true once the checkpoint passes."""
    json_schema: JsonSchema = Field(default={"type": "object"}, alias="schema")
    """This is the JSON Schema that the data must fit."""
    verify: Command | None = None
    """This is a command that must exit 0 in a fresh container that holds the tenant's files."""
    judge: bool = False
    """This says whether a model also weighs the description, the data and the diff."""


class Contract(Spec):
    """A contract says what one tenant owes."""

    synonyms: ClassVar[dict[str, str]] = {"sub_prompt": "prompt"}

    role: Name
    """This is a short name, unique in the job."""
    objective: str = ""
    """This says what the tenant is for, in a sentence."""
    prompt: Text | None = None
    """This says what the tenant is told; the objective by default."""
    depends_on: Names = []
    """These are roles whose merged files it starts from, and whose artifacts it is shown."""
    checkpoints: Annotated[list[Checkpoint], Field(max_length=MAX_CHECKPOINTS), AsList] = []
    """The tenant passes these in order."""
    output_schema: JsonSchema | None = None
    """This is the JSON Schema of an output that it owes after the last checkpoint."""
    tools_allowed: Names | None = None
    """This narrows the tools of its agent type."""
    tools_denied: Names = []
    """This takes precedence over tools_allowed."""
    agent_type: Name = "default"
    agent: Name | None = None
    """This is the agent that serves it, in the place of its agent type's or the job's."""
    model: Name | None = None
    """This is a model id or a tier."""
    effort: Efforts = []
    """This says how hard the model thinks: a level, or one for each attempt, of which the last repeats."""
    max_retries: Whole = Field(default=3, ge=0, le=100)
    """The tenant gets this many attempts after the first."""
    max_steps: Whole = Field(default=100, ge=1)
    """Each attempt may make this many model calls."""
    max_dollars: Number | None = Field(default=None, gt=0)
    """Each attempt may spend this much."""
    protect: Patterns = []
    """These are gitignore patterns of files that it must leave alone, beside the job's."""
    files: Annotated[list[Text], AsList] = []
    """These are the files and folders that are its own. The other tenants are told; nothing is enforced."""
    interface: Text | None = None
    """This says what other tenants may rely on, such as names and signatures. They are all told."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.instructions.strip():
            raise problem_at(("objective",), "is required")
        names = [checkpoint.name for checkpoint in self.checkpoints]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise problem_at(("checkpoints", index, "name"), f'two checkpoints are named "{name}"')
        return self

    @property
    def instructions(self) -> str:
        return self.prompt or self.objective

    @property
    def verify_commands(self) -> list[str]:
        return list(dict.fromkeys(point.verify for point in self.checkpoints if point.verify))


class AgentType(Spec):
    """An agent type is a system prompt, tools and a model. What is left out comes from the type that it overrides."""

    description: str | None = None
    """This says what the planner is told that it is for."""
    system_prompt: Text | None = None
    tools: Names | None = None
    model: Name | None = None
    effort: Efforts | None = None
    delivers_files: bool | None = None
    """This says whether its changes to files are kept."""
    agent: Name | None = None
    """This is the agent that serves its contracts, in the place of the job's."""
    command: Command | None = None
    """This command runs an agent program of your own, in the tenant's container."""
    resume_command: Command | None = None
    """This command has that program go on with its conversation. Without it, `command` runs again."""

    @model_validator(mode="after")
    def _names_one_agent(self) -> Self:
        if self.command and self.agent:
            raise problem_at(("command",), "cannot go with agent: give one of them")
        if self.resume_command and not self.command:
            raise problem_at(("resume_command",), "needs a command")
        return self


def resolve_order(contracts: Sequence[Contract]) -> list[Contract]:
    """Sort contracts so that each follows its dependencies. Raises Invalid if there is no such order."""
    index_of: dict[str, int] = {}
    for index, contract in enumerate(contracts):
        if index_of.setdefault(contract.role, index) != index:
            raise Invalid([(("contracts", index, "role"), f'duplicate role "{contract.role}"')])
    for index, contract in enumerate(contracts):
        for position, role in enumerate(contract.depends_on):
            if role not in index_of:
                place: Place = ("contracts", index, "depends_on", position)
                raise Invalid([(place, unknown("role", role, index_of.keys() - {contract.role}))])
    graph = graphlib.TopologicalSorter({contract.role: contract.depends_on for contract in contracts})
    try:
        return [contracts[index_of[role]] for role in graph.static_order()]
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        path = " -> ".join(cycle) if len(cycle) <= 20 else some_of(cycle)
        place = ("contracts", index_of[cycle[0]], "depends_on")
        raise Invalid([(place, f"the dependencies form a cycle: {path}")]) from None
