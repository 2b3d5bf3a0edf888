"""Lets one script serve Landlord's own agent and the outside agent programs, whose tools have other names."""

import json
import shlex
from dataclasses import replace

from landlordd.agent.prompts.programs import NEWS_SECTION, SERVER, STANDING_SECTION, TOOL_COMMAND
from landlordd.testing.answers import Answer, Part
from landlordd.testing.received import Received

_MCP_START = f"mcp__{SERVER}__"
_YIELD_MS = 30_000
"""Codex returns from a command that is still running after this long, which is the most that it allows."""


def task_of(request: Received) -> str:
    """Return the first message without what Landlord's own agent has as its system prompt, such as others' tasks."""
    task, _, rest = request.first_message.partition(f"\n# {STANDING_SECTION}\n")
    return task + rest.partition(f"\n# {NEWS_SECTION}\n")[2]


def for_program(answer: Answer, request: Received) -> Answer:
    """Turn each call of a tool of Landlord's into the call that does the same in the program that asks."""
    if f"MCP server {SERVER}:" not in request.first_message and f"`{TOOL_COMMAND} " not in request.first_message:
        return answer
    return replace(answer, parts=tuple(_translated(part, request) for part in answer.parts))


def _translated(part: Part, request: Received) -> Part:
    tools = request.tools
    if part.type != "tool_use" or part.name in tools:
        return part
    if _MCP_START + part.name in tools:
        return replace(part, name=_MCP_START + part.name)
    if (command := _as_command(part, request)) is None:
        return part
    run = {"cmd": command, "yield_time_ms": _YIELD_MS}
    script = f'// @exec: {{"yield_time_ms": {_YIELD_MS}}}\ntext((await tools.exec_command({json.dumps(run)})).output)'
    shells = {
        "bash": {"command": command},
        "Bash": {"command": command},
        "exec_command": run,
        "exec": {"input": script},
    }
    return next((Part("tool_use", json.dumps(shells[name]), name) for name in shells if name in tools), part)


def _as_command(part: Part, request: Received) -> str | None:
    if part.name == "bash":
        return str(json.loads(part.text)["command"])
    if part.name == "file_write":
        path, content = (shlex.quote(json.loads(part.text)[field]) for field in ("path", "content"))
        return f'mkdir -p "$(dirname {path})" && printf %s {content} > {path}'
    return shlex.join([TOOL_COMMAND, part.name, part.text]) if f"\n- {part.name}: " in request.first_message else None
