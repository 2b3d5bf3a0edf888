"""A contract with everything else that is needed to serve it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from landlordd.agent.prompts.claims import STRUCTURED_OUTPUT
from landlordd.engine.containers.environment import ExtraFiles
from landlordd.spec.contract import AgentType, Contract


@dataclass(frozen=True)
class OutputTool:
    """An output tool is the one with which a tenant hands in its output."""

    name: str = "structured_output"
    description: str = STRUCTURED_OUTPUT


@dataclass(frozen=True)
class Assignment:
    """An assignment is one piece of work for a tenant: a contract, the files to start from, and further rules."""

    key: str
    """The same in every run of the job: work that is recorded under it is never done again."""
    contract: Contract
    start: str
    """The snapshot that it starts from."""
    listed: bool = True
    kept: bool = False
    """Whether its files go into the job's result."""
    agent_type: AgentType | None = None
    """Overrides the type that the contract names."""
    context: str = ""
    """Told after the contract's prompt."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """The artifacts and outputs of its dependencies, by role."""
    extra_files: ExtraFiles = field(default_factory=dict)
    output_tool: OutputTool = OutputTool()
    shown_schema: dict[str, Any] | None = None
    """The schema that the model sees for its last claim, where `validate` rather than a schema does the checking."""
    verify: tuple[str, ...] = ()
    """Commands that must pass when it ends, beside those of its checkpoints."""
    protect: tuple[list[str], ...] = ()
    """More lists of patterns. Each stands alone, so that one cannot negate another."""
    exempt: frozenset[str] = frozenset()
    """Paths that no pattern protects."""
    validate: Callable[[Any, str], Awaitable[str | None]] | None = None
    """Given the data of its last claim and its snapshot, says why they cannot be accepted, if so."""
    nesting: int = 0
    """How deeply the workflow that it belongs to is nested."""
