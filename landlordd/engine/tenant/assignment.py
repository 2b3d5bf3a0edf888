"""A contract with everything else that the primitive needs to serve it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from landlordd.spec.contract import AgentType, Contract

ASIDE = "/workspace/.landlord"
"""Where a tenant finds what is too large for its prompt. Snapshots leave it out."""


@dataclass(frozen=True)
class OutputTool:
    name: str = "structured_output"
    description: str = "Hand in your output. Once it is accepted you are done."
    shown_schema: dict[str, Any] | None = None
    """What the model sees, where `review` rather than the output schema does the checking."""


@dataclass(frozen=True)
class Assignment:
    key: str
    """The same in every run of the job: work that is recorded under it is never done again."""
    contract: Contract
    start: str
    """The snapshot that it starts from."""
    listed: bool = True
    kept: bool = False
    """Whether its files go into the job's result."""
    agent_type: AgentType | None = None
    """Over the one that the contract names."""
    context: str = ""
    """Told after the contract's prompt."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """What its dependencies handed on, by role."""
    aside: Mapping[str, Callable[[], bytes] | str] = field(default_factory=dict)
    """Files to put under ASIDE, by name. Each is read, in a thread, when it is needed."""
    output_tool: OutputTool = OutputTool()
    verify: tuple[str, ...] = ()
    """Must hold when it ends, beside its checkpoints' own."""
    protect: tuple[list[str], ...] = ()
    """More lists of patterns. Each stands alone, so that one cannot negate another."""
    exempt: frozenset[str] = frozenset()
    """Paths that no pattern protects."""
    review: Callable[[Any, str], Awaitable[str | None]] | None = None
    """Given the data of its last claim and its snapshot, says why they cannot be accepted, if so."""
