"""What a contract has its tenant claim, each through a tool of its own."""

from dataclasses import dataclass
from typing import Any

from landlordd.engine.schemas import tool_schema
from landlordd.engine.tenant.assignment import Assignment
from landlordd.spec.contract import Checkpoint, Schema
from landlordd.spec.text import identifier

_PREFIX = "emit_checkpoint__"
_LONGEST_TOOL_NAME = 64


@dataclass(frozen=True)
class ClaimTool:
    tool: str
    name: str
    description: str
    schema: Schema
    shown_schema: dict[str, Any]
    checkpoint: Checkpoint | None = None
    """None for the output."""


def claims_of(assignment: Assignment) -> list[ClaimTool]:
    """In the order in which they are owed."""
    contract, output = assignment.contract, assignment.output_tool
    claims = []
    for point, tool in zip(contract.checkpoints, tool_names(contract.checkpoints), strict=True):
        description = point.description.strip() or f"Claim the checkpoint {point.name}."
        claims.append(
            ClaimTool(tool, point.name, description, point.json_schema, tool_schema(point.json_schema), point)
        )
    if (schema := contract.output_schema) is not None:
        shown = output.shown_schema or tool_schema(schema)
        claims.append(ClaimTool(output.name, output.name, output.description, schema, shown))
    return claims


def tool_names(checkpoints: list[Checkpoint]) -> list[str]:
    """Legal and unique. A name that is legal as it stands is never given to another checkpoint."""
    room = _LONGEST_TOOL_NAME - len(_PREFIX)
    taken = {point.name for point in checkpoints if identifier(point.name, room) == point.name}
    names = []
    for point in checkpoints:
        name, count = identifier(point.name, room), 1
        while (name in taken and name != point.name) or name in names:
            count += 1
            name = f"{identifier(point.name, room - 3)}_{count}"
        names.append(name)
    return [_PREFIX + name for name in names]
