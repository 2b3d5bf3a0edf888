"""What the engine does for each method of `wf`. Each records its result, or raises BadInput."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from landlordd.agent.prompts.integrator import purpose
from landlordd.engine.evidence.comparison import evidence_of
from landlordd.engine.merge.merger import Joined
from landlordd.engine.path_rules import matching
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.judge import chooser_assignment
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.workflows.messages import Hook, WorkflowCall
from landlordd.engine.workflows.scope import Scope
from landlordd.spec.base import Command, Invalid, Spec, Text, parse
from landlordd.spec.contract import Contract, Name, Patterns
from landlordd.spec.errors import BadInput
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import defuse, digest, one_line, scrub, some_of
from landlordd.store.journal.records import CallResult, TenantRecord
from landlordd.store.snapshots import Snapshots

MAX_RIVALS = 16
_JUDGE_STEPS = 30
_INCIDENTAL = ("phase", "max_retries", "max_dollars", "max_steps")
_AS_IN_A_CONTRACT = {"label": "role", "schema": "output_schema"}
_UNFINISHED = (TenantStatus.PENDING, TenantStatus.RUNNING)


class _Agent(Spec):
    """This is what `wf.agent` takes beside the fields of a contract."""

    prompt: Text
    label: Text = "agent"
    phase: str | None = None
    verify: Command | None = None


class _Tenant(Spec):
    """This is what `wf.tenant` takes."""

    contract: Contract
    after: list[str] = []
    phase: str | None = None


class _Merge(Spec):
    """This is what `wf.merge` and `wf.evidence` take."""

    results: list[str]


class _Choice(Spec):
    """This is what `wf.choose` takes."""

    task: Text
    results: list[str] = Field(min_length=1, max_length=MAX_RIVALS)
    model: Name | None = None


class _Listing(Spec):
    """This is what `wf.files` and `wf.diff` take."""

    patterns: Annotated[Patterns, Field(max_length=1000)] = []
    changed: bool = False


def content(hook: Hook, given: dict[str, Any]) -> dict[str, Any]:
    """Return what makes a call the same call. Finished work is not done again because a cap was raised."""
    kept = {name: value for name, value in given.items() if name not in _INCIDENTAL}
    if hook == "tenant" and isinstance(contract := kept.get("contract"), dict):
        return kept | {"contract": content("agent", contract)}
    return kept


def starts_of(roster: Roster, call: WorkflowCall) -> list[str]:
    """Return the snapshots whose merge a call starts from."""
    after = call.given.get("after")
    records = [roster.get(str(key)) for key in after] if isinstance(after, list) else []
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
    record = _record_for(scope, call, contract, own.phase, kept=scope.files.delivered)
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
    runtime, given = scope.runtime, parse(_Tenant, call.given)
    before = _results(scope, given.after)
    if given.contract.depends_on and not before:
        raise BadInput("depends_on means nothing here: pass the results of those tenants as after=")
    contract = given.contract.model_copy(update={"depends_on": [each.role for each in before]})
    await runtime.admit(contract)
    with runtime.journal.transaction():
        record = _record_for(scope, call, contract, given.phase, kept=False)
        runtime.roster.update(record, task=digest(contract.instructions))
    if cause := await _serve(scope, record, Assignment(call.key, contract, call.start), before):
        runtime.roster.move(record, TenantStatus.CANCELLED, f"depends on {cause.role}, which is {cause.status}")
        earlier = scope.recorded(cause.key)
        blamed = earlier.blamed if earlier else [cause.key]
    else:
        blamed = [record.key] if record.status is TenantStatus.ESCALATED else []
    return scope.record(call.key, CallResult(value=await _outcome(runtime.snapshots, record), blamed=blamed))


async def merge(scope: Scope, call: WorkflowCall) -> CallResult:
    roster = scope.runtime.roster
    chosen = _complete(scope, parse(_Merge, call.given).results, "merged")
    done = {record.task for record in chosen}
    losers = [record for record in map(roster.get, scope.candidates) if record and record.task in done]

    def conclude(joined: Joined) -> CallResult:
        for record in chosen:
            roster.update(record, kept=scope.files.delivered)
        for record in [] if joined.failed else losers:
            roster.update(record, passed_over=True)
            scope.runtime.tenants.escalated.pop(record.key, None)
        return scope.record(call.key, _unmerged(chosen, joined) or CallResult())

    return await scope.files.take(call.key, _snapshots(chosen), conclude)


async def evidence(scope: Scope, call: WorkflowCall) -> CallResult:
    tenants, snapshots = scope.runtime.tenants, scope.runtime.snapshots
    records = _complete(scope, parse(_Merge, call.given).results, "weighed")
    if len(records) != 1:
        raise BadInput("it takes one result")
    start = records[0].start or snapshots.source
    snapshot = records[0].snapshot or start
    has_changes = await snapshots.tree_id(snapshot) != await snapshots.tree_id(start)
    known, _ = await tenants.comparisons.on(snapshot)
    commands = [check.command for check in known if check.passed and has_changes]
    checks = await tenants.verify_all(commands, snapshot, tenants.comparisons.verify)
    return scope.record(call.key, CallResult(value=evidence_of(checks, has_changes=has_changes)))


async def choose(scope: Scope, call: WorkflowCall) -> CallResult:
    runtime, given = scope.runtime, parse(_Choice, call.given)
    await runtime.admit(Contract(role="judge", prompt=given.task, model=given.model))
    by_tree: dict[str, TenantRecord] = {}
    for record in _complete(scope, given.results, "judged"):
        by_tree.setdefault(await runtime.snapshots.tree_id(record.snapshot or call.start), record)
    rivals = list(by_tree.values())
    if len(rivals) == 1:
        return scope.record(call.key, CallResult(value={"id": rivals[0].key, "reason": "No other result differs."}))
    # The judge gets caps of its own, so that running out ends it alone and the work that was paid for is delivered.
    dollars, steps = runtime.ledger.shared_left()
    if dollars <= 0 or steps < 1:
        return scope.record(call.key, CallResult())
    caps = {"max_dollars": None if dollars == math.inf else 0.99 * dollars, "max_steps": min(_JUDGE_STEPS, steps)}
    judge = await runtime.tenants.serve(
        await chooser_assignment(runtime.snapshots, call.key, given.task, rivals, call.start, model=given.model, **caps)
    )
    if not isinstance(verdict := judge.output, dict):
        return scope.record(call.key, CallResult())
    winner = next(record for record in rivals if record.role == verdict["winner"])
    return scope.record(call.key, CallResult(value={"id": winner.key, "reason": verdict["reason"]}))


async def files(scope: Scope, call: WorkflowCall) -> CallResult:
    paths = await _paths(scope, call, parse(_Listing, call.given))
    scope.runtime.count_bytes(sum(map(len, paths)))
    return scope.record(call.key, CallResult(value=list(paths)))


async def diff(scope: Scope, call: WorkflowCall) -> CallResult:
    snapshots = scope.runtime.snapshots
    paths = await _paths(scope, call, parse(_Listing, call.given | {"changed": True}))
    assert snapshots.base
    review = await snapshots.review(snapshots.base, call.start, only=set(paths))
    scope.runtime.count_bytes(sum(len(file.path) + len(file.hunks) for file in review.files))
    return scope.record(call.key, CallResult(value=[file.model_dump(mode="json") for file in review.files]))


async def _paths(scope: Scope, call: WorkflowCall, given: _Listing) -> list[str]:
    snapshots = scope.runtime.snapshots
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

    return await asyncio.to_thread(listed)


def _record_for(scope: Scope, call: WorkflowCall, contract: Contract, phase: str | None, *, kept: bool) -> TenantRecord:
    runtime = scope.runtime
    with runtime.journal.transaction():
        record = runtime.roster.get_or_create(call.key, contract, kept=kept, phase=one_line(phase) if phase else None)
        if record.status is TenantStatus.CANCELLED:
            runtime.roster.move(record, TenantStatus.PENDING)
        if call.reused and record.status is TenantStatus.PENDING:
            runtime.earlier.adopt(record)
    return record


async def _serve(
    scope: Scope, record: TenantRecord, assignment: Assignment, before: Sequence[TenantRecord] = ()
) -> TenantRecord | None:
    """Return the tenant that kept this one from starting, if one did."""
    runtime, state = scope.runtime, scope.runtime.journal.state
    assignment = replace(assignment, context=state.prologue(), nesting=scope.depth)
    try:
        cause = await runtime.scheduler.run_after(assignment, before, merge_start=True)
    except asyncio.CancelledError:
        if record.status in _UNFINISHED and not runtime.stop.is_ending:
            runtime.roster.move(record, TenantStatus.CANCELLED, "its workflow no longer waits for it")
        raise
    if record.snapshot and record.snapshot != record.start:
        state.set_purpose(record.snapshot, purpose(record.role, assignment.contract.instructions))
    return cause


def _results(scope: Scope, keys: Sequence[str]) -> list[TenantRecord]:
    records = [scope.runtime.roster.get(key) for key in dict.fromkeys(keys)]
    known = [each for each in records if each and each.task]
    if len(known) < len(records):
        raise BadInput("this is no result of a wf.tenant in this job")
    return known


def _complete(scope: Scope, keys: Sequence[str], use: str) -> list[TenantRecord]:
    records = _results(scope, keys)
    for record in records:
        if record.status is not TenantStatus.COMPLETE:
            raise BadInput(f"{record.role} is {record.status}, and only the work of a complete tenant can be {use}")
    return records


def _snapshots(records: Sequence[TenantRecord]) -> list[str]:
    return [record.snapshot for record in records if record.snapshot]


def _escalation(record: TenantRecord, context: str = "") -> CallResult:
    return CallResult(
        error=f"{context}{record.role} escalated: {record.last_error}", escalated=True, blamed=[record.key]
    )


def _unmerged(records: Sequence[TenantRecord], joined: Joined) -> CallResult | None:
    whose = some_of(record.role for record in records)
    return _escalation(joined.failed, f"the work of {whose} could not be merged: ") if joined.failed else None


async def _outcome(snapshots: Snapshots, record: TenantRecord) -> dict[str, Any]:
    start = record.start or snapshots.source
    changes = await snapshots.summarize(start, record.snapshot or start)
    return {
        "id": record.key,
        "role": record.role,
        "status": str(record.status),
        "output": record.output,
        "summary": record.summary,
        "artifacts": record.passed,
        "error": None if record.status is TenantStatus.COMPLETE else record.last_error,
        "changes": changes.model_dump(include={"files", "insertions", "deletions"}),
    }
