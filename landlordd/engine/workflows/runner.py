"""Plays a workflow to its end: the job's own, a nested one, or an orchestrator's."""

import asyncio

from pydantic import JsonValue

from landlordd.engine.merge.merger import JOB_WORKFLOW
from landlordd.engine.workflows import calls
from landlordd.engine.workflows.catalog import Defined, Script, check_args
from landlordd.engine.workflows.executors import in_container, in_process
from landlordd.engine.workflows.files import Files
from landlordd.engine.workflows.messages import CallResult, WorkflowCall
from landlordd.engine.workflows.runtime import MAX_NESTING, Runtime
from landlordd.engine.workflows.scope import Scope
from landlordd.spec.base import Spec, parse
from landlordd.spec.contract import Name
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Workflow
from landlordd.spec.states import JobStatus, ReasonCode

NESTED = "/workflow:"
"""In a key, once for each level of nesting."""


class _Nested(Spec):
    name: Name
    args: JsonValue = None


async def conduct(runtime: Runtime, wanted: Workflow) -> None:
    """The whole of a job that was submitted as a workflow."""
    flow, run = runtime.flow, runtime.run
    files = Files(flow, JOB_WORKFLOW, run.source, delivered=True)
    try:
        ending = await play(runtime, JOB_WORKFLOW, files, wanted)
    except BadInput as error:
        ending = CallResult(error=str(error))
    if ending.error is not None and not (ending.escalated and flow.escalated):
        runtime.timeouts.clear()
        await run.stop(JobStatus.FAILED, ReasonCode.SCRIPT, ending.error)
    flow.value = ending.value
    await flow.deliver([files.head])


async def play(runtime: Runtime, key: str, files: Files, wanted: Workflow) -> CallResult:
    """Raises BadInput if it cannot begin. Calls that it leaves under way are cancelled."""
    depth = key.count(NESTED)
    if depth > MAX_NESTING:
        raise BadInput(f"workflows nest at most {MAX_NESTING} deep")
    workflow = _find(runtime, wanted)
    await check_args(runtime.run.services.schemas, workflow, wanted.args)
    async with asyncio.TaskGroup() as tasks:
        scope = Scope(runtime, key, files, tasks, _perform)
        opening = scope.recorded(f"{key}/opening") or scope.record(f"{key}/opening", CallResult())
        opening.value = wanted.args
        if isinstance(workflow, Defined):
            ending = await in_process(scope, workflow, opening)
        else:
            async with runtime.containers[depth]:
                await runtime.run.hold_if_ending()
                ending = await in_container(scope, workflow, opening)
        scope.cancel_calls()
    if ending.error is not None and not ending.escalated:
        ending.error = f"workflow {workflow.name}: {ending.error}"
    ending.blamed = list(scope.blamed)
    return ending


def _find(runtime: Runtime, wanted: Workflow) -> Script | Defined:
    if wanted.script is None:
        return runtime.find(wanted.name or "")
    return Script(wanted.filename, wanted.script, wanted.filename)


async def _perform(scope: Scope, call: WorkflowCall) -> CallResult:
    await scope.runtime.timeouts.hold_back(call.key)
    try:
        return await _HOOKS[call.hook](scope, call)
    except BadInput as error:
        return scope.record(call.key, CallResult(error=f"wf.{call.hook}: {error}"))


async def _nest(scope: Scope, call: WorkflowCall) -> CallResult:
    given = parse(_Nested, call.given)
    ending = await play(scope.runtime, call.key, scope.files, Workflow(name=given.name, args=given.args))
    scope.runtime.count_bytes(len(ending.model_dump_json()))
    return scope.record(call.key, ending)


_HOOKS = {"agent": calls.agent, "tenant": calls.tenant, "merge": calls.merge, "files": calls.files, "workflow": _nest}
