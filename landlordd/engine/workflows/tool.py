"""The `workflow` tool, with which a model writes a script and has it run."""

import json
from dataclasses import replace
from typing import Any

from landlordd.agent.prompts import tools as prompts
from landlordd.agent.prompts.claims import cannot_save
from landlordd.agent.tools.tool import Tool, ToolContext, ToolError, ToolResult
from landlordd.engine.tenant.attempt import Attempt
from landlordd.engine.workflows.catalog import check_script
from landlordd.engine.workflows.runner import run_workflow
from landlordd.engine.workflows.runtime import RUNTIME, STARTED_BY_MODEL
from landlordd.sandbox.files import CannotSave
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Workflow
from landlordd.spec.text import digest, head_and_tail
from landlordd.store.journal.records import CallResult

_VALUE_CHARS = 30_000
_INPUT = {
    "type": "object",
    "properties": {
        "script": {"type": "string"},
        "name": {"type": "string"},
        "args": {"description": prompts.WORKFLOW_ARGS},
    },
}


async def _run(given: dict[str, Any], tenant: ToolContext) -> ToolResult:
    assert isinstance(tenant, Attempt)
    try:
        wanted = parse(Workflow, given)
        if wanted.script:
            await check_script(wanted.script, wanted.filename)
        ending = await _run_for(tenant, wanted)
    except BadInput as error:
        raise ToolError(str(error)) from None
    except CannotSave as error:
        raise ToolError(cannot_save(error)) from None
    value = ending.value if isinstance(ending.value, str) else json.dumps(ending.value, ensure_ascii=False)
    lines = [head_and_tail(value, _VALUE_CHARS) if ending.error is None else ending.error]
    if escalated := [record.role for record in map(tenant.roster.get, ending.blamed) if record]:
        lines.append(prompts.agents_failed(escalated))
    return ToolResult("\n".join(lines), is_error=ending.error is not None)


async def _run_for(attempt: Attempt, wanted: Workflow) -> CallResult:
    """The tenant holds no slot and no container meanwhile."""
    runtime, record, workspace = RUNTIME.get(), attempt.record, attempt.workspace
    key = f"{record.key}/workflow:{digest(record.attempt, *attempt.call_key)}"
    async with workspace.frozen() as captured:
        files = runtime.files(key, captured.commit, delivered=False)
        await workspace.container.close()
    attempt.slot.give_up()
    before = STARTED_BY_MODEL.set(True)
    try:
        ending = await run_workflow(runtime, key, attempt.assignment.nesting + 1, files, wanted)
    except BadInput as error:
        ending = CallResult(error=str(error))
    finally:
        STARTED_BY_MODEL.reset(before)
    await attempt.slot.take()
    if files.head != captured.commit:
        attempt.roster.update(record, snapshot=files.head, filled=False)
    return ending


WORKFLOW_TOOL = Tool("workflow", prompts.WORKFLOW, _INPUT, _run, repeatable=True, writes=False, on_request=True)
"""This goes only to the agent types that name it."""
_FOR_ALL = replace(WORKFLOW_TOOL, on_request=False)


def workflow_tool() -> Tool:
    """Return the tool of the agent type `orchestrator`. Among an engine's own tools, it goes to default agents too."""
    return _FOR_ALL
