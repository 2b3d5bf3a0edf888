"""The `workflow` tool, with which a model writes a script and has it run."""

import json
from dataclasses import replace
from typing import Any

from landlordd.agent.tools.tool import Tool, ToolContext, ToolError, ToolResult
from landlordd.engine.tenant.attempt import Attempt
from landlordd.engine.workflows.catalog import check_script
from landlordd.engine.workflows.files import Files
from landlordd.engine.workflows.messages import CallResult
from landlordd.engine.workflows.runner import NESTED, play
from landlordd.engine.workflows.runtime import RUNTIME
from landlordd.sandbox.files import CannotSave
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Workflow
from landlordd.spec.text import digest, head_and_tail, some_of

_VALUE_CHARS = 30_000
_DESCRIPTION = """\
Run a workflow that drives other agents, and get what it returns. Give `script`, or the `name` of a known workflow. \
The changes of its agents become yours. It spends the job's budget.

A script is Python that defines `async def run(wf)` and returns JSON data. It has the standard library, and no files \
or network.
- `await wf.agent(prompt, *, schema=None, agent_type=None, model=None, label=None, verify=None, max_retries=None)` \
gives the agent's last text, or data that fits the JSON Schema `schema`. The agent knows only its prompt. It starts \
from the files as they are now, and its changes are merged when it ends. `verify` is a command that must pass then. \
If it fails for good it raises `Escalated`. `agent_type="Explore"` only reads, and `model="fast"` is cheap.
- `await wf.parallel(awaitables)` gives results in order, and None for one that raised.
- `await wf.pipeline(items, *stages)` passes each item through `stage(previous, item, index)`.
- `await wf.files(*gitignore_patterns)` lists paths. `await wf.workflow(name, args)` runs a known workflow.
- `wf.args`, `wf.log(text)`, `wf.phase(title)`, `wf.budget.remaining` (dollars)."""
_INPUT = {
    "type": "object",
    "properties": {"script": {"type": "string"}, "name": {"type": "string"}, "args": {"description": "`wf.args`"}},
}


async def _run(given: dict[str, Any], tenant: ToolContext) -> ToolResult:
    assert isinstance(tenant, Attempt)
    try:
        wanted = parse(Workflow, given)
        if wanted.script:
            await check_script(wanted.script, wanted.filename)
        ending = await _play_for(tenant, wanted)
    except BadInput as error:
        raise ToolError(str(error)) from None
    except CannotSave as error:
        raise ToolError(f"Your files cannot be saved: {error}") from None
    value = ending.value if isinstance(ending.value, str) else json.dumps(ending.value, ensure_ascii=False)
    lines = [head_and_tail(value, _VALUE_CHARS) if ending.error is None else ending.error]
    if escalated := [record.role for record in map(tenant.run.roster.get, ending.blamed) if record]:
        lines.append(f"These agents failed, and their changes were left out: {some_of(escalated, 20)}.")
    return ToolResult("\n".join(lines), is_error=ending.error is not None)


async def _play_for(tenant: Attempt, wanted: Workflow) -> CallResult:
    """The tenant holds no slot and no container meanwhile."""
    runtime, record, workspace = RUNTIME.get(), tenant.record, tenant.workspace
    key = f"{record.key}{NESTED}{digest(record.attempt, tenant.conversation.calls_made, tenant.conversation.started)}"
    async with workspace.frozen() as captured:
        files = Files(runtime.flow, key, captured.commit, delivered=False)
        await workspace.container.close()
    tenant.slot.give_up()
    try:
        ending = await play(runtime, key, files, wanted)
    except BadInput as error:
        ending = CallResult(error=str(error))
    await tenant.slot.take()
    if files.head != captured.commit:
        tenant.run.roster.update(record, snapshot=files.head, filled=False)
    return ending


WORKFLOW_TOOL = Tool("workflow", _DESCRIPTION, _INPUT, _run, repeatable=True, writes=False, on_request=True)
"""For the agent types that name it."""
_FOR_ALL = replace(WORKFLOW_TOOL, on_request=False)


def workflow_tool() -> Tool:
    """The tool of the agent type `orchestrator`. Among an engine's own tools, it goes to default agents too."""
    return _FOR_ALL
