"""Runs a workflow to its end: the job's own, a nested one, or an orchestrator's."""

import asyncio

from pydantic import JsonValue

from landlordd.engine.merge.delivery import JOB_WORKFLOW, Delivery
from landlordd.engine.workflows import calls
from landlordd.engine.workflows.catalog import WorkflowFunction
from landlordd.engine.workflows.executors import in_container, in_process
from landlordd.engine.workflows.files import WorkflowFiles
from landlordd.engine.workflows.messages import WorkflowCall
from landlordd.engine.workflows.runtime import MAX_NESTING, Runtime
from landlordd.engine.workflows.scope import Scope
from landlordd.spec.base import Spec, parse
from landlordd.spec.contract import Name
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Workflow
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.store.journal.records import CallResult, WorkflowScript


class _Nested(Spec):
    """This is what `wf.workflow` takes."""

    name: Name
    args: JsonValue = None


async def run_job_workflow(runtime: Runtime, delivery: Delivery, wanted: Workflow) -> None:
    """Do the whole of a job that was submitted as a workflow."""
    files = runtime.files(JOB_WORKFLOW, runtime.snapshots.source, delivered=True)
    try:
        ending = await run_workflow(runtime, JOB_WORKFLOW, 0, files, wanted)
    except BadInput as error:
        ending = CallResult(error=str(error))
    if ending.error is not None and not (ending.escalated and runtime.tenants.escalated):
        runtime.timeouts.clear()
        await runtime.stop.now(JobStatus.FAILED, ReasonCode.SCRIPT, ending.error)
    delivery.value, delivery.summary = ending.value, ending.summary
    await delivery.deliver([files.head])


async def run_workflow(runtime: Runtime, key: str, depth: int, files: WorkflowFiles, wanted: Workflow) -> CallResult:
    """Raises BadInput if it cannot begin. Calls that it leaves under way are cancelled."""
    if depth > MAX_NESTING:
        raise BadInput(f"workflows nest at most {MAX_NESTING} deep")
    workflow = await _find(runtime, wanted)
    await runtime.catalog.check_args(workflow, wanted.args)
    async with asyncio.TaskGroup() as tasks:
        scope = Scope(runtime, key, depth, files, tasks, _perform)
        opening = scope.recorded(f"{key}/opening") or scope.record(f"{key}/opening", CallResult())
        opening.value = wanted.args
        if isinstance(workflow, WorkflowFunction):
            ending = await in_process(scope, workflow, opening)
        else:
            async with runtime.scripts[depth]:
                await runtime.stop.hold_if_ending()
                ending = await in_container(scope, workflow, opening)
        scope.cancel_calls()
    if ending.error is not None and not ending.escalated:
        ending.error = f"workflow {workflow.name}: {ending.error}"
    ending.blamed = list(scope.blamed)
    return ending


async def _find(runtime: Runtime, wanted: Workflow) -> WorkflowScript | WorkflowFunction:
    if wanted.script is None:
        return await runtime.find(wanted.name or "")
    return WorkflowScript(wanted.filename, wanted.script, wanted.filename)


async def _perform(scope: Scope, call: WorkflowCall) -> CallResult:
    await scope.runtime.timeouts.hold_back(call.key)
    try:
        return await _HOOKS[call.hook](scope, call)
    except BadInput as error:
        return scope.record(call.key, CallResult(error=f"wf.{call.hook}: {error}"))


async def _nest(scope: Scope, call: WorkflowCall) -> CallResult:
    given = parse(_Nested, call.given)
    wanted = Workflow(name=given.name, args=given.args)
    ending = await run_workflow(scope.runtime, call.key, scope.depth + 1, scope.files, wanted)
    scope.runtime.count_bytes(len(ending.model_dump_json()))
    return scope.record(call.key, ending)


_HOOKS = {
    "agent": calls.agent,
    "tenant": calls.tenant,
    "merge": calls.merge,
    "files": calls.files,
    "diff": calls.diff,
    "evidence": calls.evidence,
    "choose": calls.choose,
    "workflow": _nest,
}
