"""A contract with everything else that is needed to serve it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from landlordd.agent.prompts.claims import STRUCTURED_OUTPUT
from landlordd.engine.containers.environment import ExtraFiles
from landlordd.spec.contract import AgentType, Contract
from landlordd.spec.result import Check
from landlordd.store.journal.records import RejectionKind, TenantRecord


@dataclass(frozen=True)
class OutputTool:
    """An output tool is the one with which a tenant hands in its output."""

    name: str = "structured_output"
    description: str = STRUCTURED_OUTPUT


@dataclass(frozen=True)
class PlanTool:
    """With a plan tool, a tenant hands in contracts instead of doing the work. Its changes to files are dropped."""

    schema: dict[str, Any]
    shown_schema: dict[str, Any]
    validate: Callable[[Any], Awaitable[str | None]]
    """Says why a plan cannot be accepted, if so."""


@dataclass(frozen=True)
class Rejection:
    """A rejection says why a claim is not accepted: in words for the model, and as facts for the job's reason."""

    text: str
    kind: RejectionKind = "claim"
    check: Check | None = None


class JobTerms(Protocol):
    """The terms are what a job asks of its whole result beyond its checks. They return why files fall short, if so."""

    async def __call__(
        self,
        snapshot: str,
        author: TenantRecord | None,
        summary: str | None,
        serve: Callable[["Assignment"], Awaitable[TenantRecord]],
    ) -> Rejection | None: ...


@dataclass(frozen=True)
class Assignment:
    """An assignment is one piece of work for a tenant: a contract, the files to start from, and further rules."""

    key: str
    """The key is the same in every run of the job: work that is recorded under it is never done again."""
    contract: Contract
    start: str
    """This is the snapshot that it starts from."""
    listed: bool = True
    kept: bool = False
    """This says whether its files go into the job's result."""
    agent_type: AgentType | None = None
    """Overrides the type that the contract names."""
    context: str = ""
    """Told after the contract's prompt."""
    briefing: str = ""
    """Told after the system prompt."""
    knows_baseline: bool = True
    """This says whether it is told how the job's check stood at the start."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """The artifacts and outputs of its dependencies, by role."""
    extra_files: ExtraFiles = field(default_factory=dict)
    output_tool: OutputTool = OutputTool()
    shown_schema: dict[str, Any] | None = None
    """This is the schema that the model sees for its last claim, where `validate` rather than a schema does the
    checking.
    """
    verify: tuple[str, ...] = ()
    """Commands that must pass when it ends, beside those of its checkpoints."""
    protect: tuple[list[str], ...] = ()
    """More lists of patterns. Each stands alone, so that one cannot negate another."""
    exempt: frozenset[str] = frozenset()
    """Paths that no pattern protects."""
    validate: Callable[[Any, str], Awaitable[str | None]] | None = None
    """Given the data of its last claim and its snapshot, says why they cannot be accepted, if so."""
    terms: JobTerms | None = None
    """Set if its files will be the job's whole result. Its checks then also run without the job's change."""
    is_lone_author: bool = False
    serves_whole_goal: bool = False
    """This says whether it is `main`, which owes no checkpoint and hands in its work with `finish`."""
    plan_tool: PlanTool | None = None
    """Only a planner has this tool.

    One that also serves the whole goal is listed as `main` while it has work of its own.
    """
    is_confined: bool = False
    """This says whether it gets no network, and no tool that runs on the host."""
    nesting: int = 0
    """This says how deeply the workflow that it belongs to is nested."""
