"""What the engine does for each hook of `wf`. Each records its reply, or raises BadInput."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from landlordd.engine.job.run import Run
from landlordd.engine.merge.merger import Joined
from landlordd.engine.plan.scheduler import handed_on
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.path_rules import matching
from landlordd.engine.workflows.messages import CallResult, Hook, WorkflowCall
from landlordd.engine.workflows.scope import Scope
from landlordd.spec.base import Command, Invalid, Spec, Text, parse
from landlordd.spec.contract import Contract, Patterns
from landlordd.spec.errors import BadInput
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import defuse, digest, one_line, scrub, some_of
from landlordd.store.journal.records import TenantRecord

_INCIDENTAL = ("phase", "max_retries", "max_dollars", "max_steps")
_AS_IN_A_CONTRACT = {"label": "role", "schema": "output_schema"}
_UNFINISHED = (TenantStatus.PENDING, TenantStatus.RUNNING)


class _Agent(Spec):
    """What `wf.agent` takes beside fields of a contract."""

    prompt: Text
    label: Text = "agent"
    phase: str | None = None
    verify: Command | None = None


class _Tenant(Spec):
    contract: Contract
    after: list[str] = []
    phase: str | None = None


class _Merge(Spec):
    results: list[str]


class _Listing(Spec):
    patterns: Annotated[Patterns, Field(max_length=1000)] = []
    changed: bool = False


def content(hook: Hook, given: dict[str, Any]) -> dict[str, Any]:
    """What makes a call the same call. Finished work is not done again because a cap was raised."""
    kept = {name: value for name, value in given.items() if name not in _INCIDENTAL}
    if hook == "tenant" and isinstance(contract := kept.get("contract"), dict):
        return kept | {"contract": content("agent", contract)}
    return kept


def starts_of(run: Run, call: WorkflowCall) -> list[str]:
    """The snapshots whose merge a call starts from."""
    after = call.given.get("after")
    records = [run.roster.get(str(key)) for key in after] if isinstance(after, list) else []
    return [call.start, *(record.snapshot for record in records if record and record.snapshot)]


async def agent(scope: Scope, call: WorkflowCall) -> CallResult:
    own = parse(_Agent, {name: value for name, value in call.given.items() if name in _Agent.model_fields})
    fields = {name: value for name, value in call.given.items() if name not in ("phase", "verify")}
    fields["label"] = one_line(defuse(own.label))
    try:
        contract = parse(Contract, {_AS_IN_A_CONTRACT.get(name, name): value for name, value in fields.items()})
        await scope.runtime.admit(contract)
    except Invalid as error:
        names: dict[object, str] = {theirs: ours for ours, theirs in _AS_IN_A_CONTRACT.items()}
        raise Invalid([(tuple(names.get(p, p) for p in place), cause) for place, cause in error.problems]) from None
    record = _enlist(scope, call, contract, own.phase, kept=scope.files.delivered)
    await _serve(scope, record, Assignment(call.key, contract, call.start, verify=(own.verify,) if own.verify else ()))
    if record.status is TenantStatus.ESCALATED:
        return scope.record(call.key, _escalation(record))
    reply = CallResult(value=record.output)
    if record.snapshot == record.start:
        return scope.record(call.key, reply)
    return await scope.files.take(
        call.key, _snapshots([record]), lambda joined: scope.record(call.key, _unmerged([record], joined) or reply)
    )


async def tenant(scope: Scope, call: WorkflowCall) -> CallResult:
    run, given = scope.run, parse(_Tenant, call.given)
    before = _results(scope, given.after)
    if given.contract.depends_on and not before:
        raise BadInput("depends_on means nothing here: pass the results of those tenants as after=")
    contract = given.contract.model_copy(update={"depends_on": [each.role for each in before]})
    await scope.runtime.admit(contract)
    with run.journal.transaction():
        record = _enlist(scope, call, contract, given.phase, kept=False)
        run.roster.update(record, task=digest(contract.instructions))
    cause = next((each for each in before if each.status is not TenantStatus.COMPLETE), None)
    start = record.start or call.start
    if not (cause or record.start):
        joined = await scope.runtime.flow.join(starts_of(run, call))
        start, cause = joined.commit, joined.failed
    if cause:
        run.roster.move(record, TenantStatus.CANCELLED, f"depends on {cause.role}, which is {cause.status}")
        earlier = scope.recorded(cause.key)
        blamed = earlier.blamed if earlier else [cause.key]
    else:
        inputs = {each.role: handed for each in before if (handed := handed_on(each))}
        await _serve(scope, record, Assignment(call.key, contract, start, inputs=inputs))
        blamed = [record.key] if record.status is TenantStatus.ESCALATED else []
    return scope.record(call.key, CallResult(value=await _outcome(run, record), blamed=blamed))


async def merge(scope: Scope, call: WorkflowCall) -> CallResult:
    roster, flow = scope.run.roster, scope.runtime.flow
    chosen = _results(scope, parse(_Merge, call.given).results)
    for record in chosen:
        if record.status is not TenantStatus.COMPLETE:
            raise BadInput(f"{record.role} is {record.status}, and only the work of a complete tenant can be merged")
    done = {record.task for record in chosen}
    losers = [record for record in map(roster.get, scope.candidates) if record and record.task in done]

    def conclude(joined: Joined) -> CallResult:
        for record in chosen:
            roster.update(record, kept=scope.files.delivered)
        for record in [] if joined.failed else losers:
            roster.update(record, passed_over=True)
            flow.escalated.pop(record.key, None)
        return scope.record(call.key, _unmerged(chosen, joined) or CallResult())

    return await scope.files.take(call.key, _snapshots(chosen), conclude)


async def files(scope: Scope, call: WorkflowCall) -> CallResult:
    snapshots, given = scope.run.snapshots, parse(_Listing, call.given)
    base = snapshots.base
    if given.changed and not base:
        raise BadInput("there is nothing to compare with: submit the job with --source DIR --base REV")

    if base and given.changed:
        found = [change.path for change in await snapshots.changed(base, call.start)]
    else:
        found = await snapshots.paths(call.start)

    def listed() -> list[str]:
        paths = sorted(map(scrub, found))
        return matching(paths, given.patterns) if given.patterns else paths

    paths = await asyncio.to_thread(listed)
    scope.runtime.count_bytes(sum(map(len, paths)))
    return scope.record(call.key, CallResult(value=list(paths)))


def _enlist(scope: Scope, call: WorkflowCall, contract: Contract, phase: str | None, *, kept: bool) -> TenantRecord:
    run = scope.run
    with run.journal.transaction():
        record = run.roster.get_or_create(call.key, contract, kept=kept, phase=one_line(phase) if phase else None)
        if record.status is TenantStatus.CANCELLED:
            run.roster.move(record, TenantStatus.PENDING)
        if call.reused and record.status is TenantStatus.PENDING:
            scope.runtime.earlier.adopt(record)
    return record


async def _serve(scope: Scope, record: TenantRecord, assignment: Assignment) -> None:
    run, flow = scope.run, scope.runtime.flow
    try:
        await flow.tenant(replace(assignment, context=run.journal.recall("prologue") or ""))
    except asyncio.CancelledError:
        if record.status in _UNFINISHED and not flow.is_ending:
            run.roster.move(record, TenantStatus.CANCELLED, "its workflow no longer waits for it")
        raise
    if record.snapshot and record.snapshot != record.start:
        flow.explain(record.snapshot, f"- {record.role}: {one_line(assignment.contract.instructions, 1000)}")


def _results(scope: Scope, keys: Sequence[str]) -> list[TenantRecord]:
    records = [scope.run.roster.get(key) for key in dict.fromkeys(keys)]
    known = [each for each in records if each and "/tenant:" in each.key]
    if len(known) < len(records):
        raise BadInput("this is no result of a wf.tenant in this job")
    return known


def _snapshots(records: Sequence[TenantRecord]) -> list[str]:
    return [record.snapshot for record in records if record.snapshot]


def _escalation(record: TenantRecord, context: str = "") -> CallResult:
    return CallResult(
        error=f"{context}{record.role} escalated: {record.last_error}", escalated=True, blamed=[record.key]
    )


def _unmerged(records: Sequence[TenantRecord], joined: Joined) -> CallResult | None:
    whose = some_of(record.role for record in records)
    return _escalation(joined.failed, f"the work of {whose} could not be merged: ") if joined.failed else None


async def _outcome(run: Run, record: TenantRecord) -> dict[str, Any]:
    start = record.start or run.source
    changes = await run.snapshots.summarize(start, record.snapshot or start)
    return {
        "id": record.key,
        "role": record.role,
        "status": str(record.status),
        "output": record.output,
        "artifacts": record.passed,
        "error": None if record.status is TenantStatus.COMPLETE else record.last_error,
        "changes": changes.model_dump(include={"files", "insertions", "deletions"}),
    }
