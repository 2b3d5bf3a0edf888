"""Summarizes how a job stands or ended, and what to do next."""

import json
from pathlib import Path

from landlordd.cli.progress import positional
from landlordd.spec.format import QUOTE, count, dollars, quoted_tail, table
from landlordd.spec.network import describe
from landlordd.spec.result import Changes, FileChange, JobResult, TenantResult
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus
from landlordd.spec.text import one_line, some_of

_MAX_ROWS = 20
_MAX_LINES_OF_ANSWER = 60

Step = tuple[str, str]
"""A step is a command's arguments, and what the command is for."""


def opening(result: JobResult) -> str:
    cap = dollars(result.max_dollars) if result.max_dollars else "none"
    return f"Job {result.id}. Network: {describe(result.network)}. Cap: {cap}."


def summary(
    result: JobResult,
    *,
    written: tuple[Path, int] | None = None,
    has_source: bool = False,
    with_next_steps: bool = True,
) -> list[str]:
    """`written` gives the folder that the files were written to, and their number."""
    parts = [
        _headline(result),
        _tenants(result.tenants, result.reason or ""),
        _answer(result),
        _changes(result.changes) if result.changes else [],
        _checks(result),
        _cautions(result),
        [_cost(result), *([f"Wrote {count(written[1], 'file')} to {written[0]}"] if written else [])],
        _next([*_next_steps(result), *_steps_for_files(result, bool(written), has_source)]) if with_next_steps else [],
    ]
    return [line for part in parts if part for line in ["", *part]][1:]


def _headline(result: JobResult) -> list[str]:
    first, _, rest = (result.reason or "").strip().partition("\n")
    verb = {JobStatus.FAILED: "", JobStatus.CANCELLED: "was "}.get(result.status, "is ")
    why = f": {one_line(first, 600)}" if first and result.status != JobStatus.CANCELLED else "."
    return [f"Job {result.id} {verb}{result.status}{why}", *quoted_tail(rest)]


def _tenants(tenants: dict[str, TenantResult], headline: str) -> list[str]:
    shown = list(tenants)
    if len(shown) > _MAX_ROWS:
        urgency = [TenantStatus.ESCALATED, TenantStatus.RUNNING, TenantStatus.CANCELLED, *TenantStatus]
        shown.sort(key=lambda role: urgency.index(tenants[role].status))
    rows = [[one_line(role, 40), tenants[role].status, _remark(tenants[role], headline)] for role in shown[:_MAX_ROWS]]
    return table(rows, "  ") + _more(len(shown) - len(rows))


def _remark(tenant: TenantResult, headline: str) -> str:
    remarks = [dollars(tenant.dollars)] if tenant.attempts else []
    if tenant.attempts > 1:
        remarks.append(count(tenant.attempts, "attempt"))
    if tenant.last_error and tenant.status != TenantStatus.COMPLETE and tenant.last_error not in headline:
        remarks.append(one_line(tenant.last_error, 160))
    return ", ".join(remarks)


def _answer(result: JobResult) -> list[str]:
    """Show what a workflow returned or a lone tenant said, which can be all that the job was for."""
    outputs = [tenant.output for tenant in result.tenants.values()]
    answer = outputs[0] if result.value is None and len(outputs) == 1 else result.value
    if answer in (None, ""):
        return []
    text = answer if isinstance(answer, str) else json.dumps(answer, indent=2, ensure_ascii=False)
    lines = text.strip().split("\n")
    shown = [f"{QUOTE} {line}".rstrip() for line in lines[:_MAX_LINES_OF_ANSWER]]
    rest = [f"    (all of it: landlordctl status {result.id} --json)"] if len(lines) > len(shown) else []
    return ["Output:", *shown, *rest]


def _changes(changes: Changes) -> list[str]:
    if not changes.files:
        return ["No files changed."]
    rows = [[file.kind, one_line(file.path, 100), _size(file)] for file in changes.listed[:_MAX_ROWS]]
    total = f"{count(changes.files, 'file')} changed, +{changes.insertions:,} -{changes.deletions:,}:"
    return [total, *table(rows, "  "), *_more(changes.files - len(rows))]


def _size(file: FileChange) -> str:
    return "binary" if file.binary else f"+{file.insertions:,} -{file.deletions:,}"


def _checks(result: JobResult) -> list[str]:
    if not result.checks:
        unchecked = result.changes and result.changes.files
        return ["No verify command ran on exactly these files."] if unchecked else []
    lines = ["Checks on exactly these files, each in a fresh container:"]
    for check in sorted(result.checks, key=lambda check: check.passed)[:_MAX_ROWS]:
        lines.append(f"  {'passed' if check.passed else 'FAILED'}  {one_line(check.command)}")
        lines += [] if check.passed else quoted_tail(check.output)
    return lines + _more(len(result.checks) - _MAX_ROWS)


def _cautions(result: JobResult) -> list[str]:
    cautions = [f"Warning: {warning}" for warning in result.warnings[:_MAX_ROWS]]
    if result.left_out:
        cautions.append(f"Left out, since it could not be merged: the work of {some_of(result.left_out)}")
    if result.changes and (touched := result.changes.tests_touched):
        cautions.append(f"Tests or their configuration changed, so read them: {some_of(touched)}")
    return [one_line(caution, 1000) for caution in cautions] + _more(len(result.warnings) - _MAX_ROWS)


def _cost(result: JobResult) -> str:
    cost = result.cost
    cap = f" of {dollars(result.max_dollars)}" if result.max_dollars else ""
    doubt = cost.unconfirmed_dollars
    unconfirmed = f", and at most {dollars(doubt)} more for calls that were cut off" if doubt else ""
    return f"Cost: {dollars(cost.dollars)}{cap} in {count(cost.steps, 'model call')}{unconfirmed}"


def _next_steps(result: JobResult) -> list[Step]:
    job = result.id
    if not result.status.has_ended:
        waits = result.status == JobStatus.WAITING
        approval = [(f"plan --of {job}", "read the plan"), (f"approve {job}", "run it")] if waits else []
        return [*approval, (f"wait {job}", "follow it"), (f"cancel {job}", "stop it")]
    steps: dict[ReasonCode | None, list[Step]] = {
        ReasonCode.ESCALATED: [
            (f"logs {job} {_first_escalated(result)}".rstrip(), "see what went wrong"),
            (f"shell {job} {_first_escalated(result)}".rstrip(), "look around in its files"),
            (f"resume {job} --hint TEXT", "try again, keeping what is done"),
        ],
        ReasonCode.BUDGET: [_step_for_budget(result)],
        ReasonCode.PLAN: [
            (f"logs {job}", "see what the planner tried"),
            (f"resume {job}", "let it try again"),
            ("submit --no-plan GOAL", "or give the goal to one tenant"),
        ],
        ReasonCode.SETUP: [
            (f"shell {job}", "try things out on the starting files"),
            ("submit --check ...", "try a fixed setup or verify, at no cost"),
        ],
        ReasonCode.SCRIPT: [(f"submit --workflow FILE --resume-from {job}", "run the fixed script")],
        ReasonCode.MODEL: [(f"resume {job}", "go on once that is put right")],
        ReasonCode.ENGINE: [("doctor", "see what is missing"), (f"resume {job}", "then go on")],
        ReasonCode.CANCELLED: [(f"resume {job}", "go on where it stopped")],
    }
    return steps.get(result.reason_code, [])


def _first_escalated(result: JobResult) -> str:
    roles = (role for role, tenant in result.tenants.items() if tenant.status == TenantStatus.ESCALATED)
    return next(map(positional, roles), "")


def _step_for_budget(result: JobResult) -> Step:
    if result.spent_cap == "quota":
        return f"resume {result.id}", "go on once the quota has room"
    return f"resume {result.id} {_higher_cap(result)}", "go on under a higher total"


def _higher_cap(result: JobResult) -> str:
    if result.spent_cap and result.spent_cap != "max_dollars":
        return f"--{result.spent_cap.replace('_', '-')} N"
    return f"--max-dollars {max(2 * (result.max_dollars or 0), 1):g}"


def _steps_for_files(result: JobResult, is_written: bool, has_source: bool) -> list[Step]:
    if not (result.changes and result.changes.files):
        return []
    job = result.id
    steps = [(f"diff {job}", "read the changes")]
    if has_source or any(file.kind != "added" for file in result.changes.listed):
        steps.append((f"apply {job}", "commit them to a new branch"))
    if not is_written:
        steps.append((f"export {job} DIR", "write the files to a folder"))
    if result.status == JobStatus.COMPLETE:
        steps.append((f"submit --from {job} GOAL", "build on them"))
    return steps


def _next(steps: list[Step]) -> list[str]:
    rows = [[f"landlordctl {arguments}", f"# {purpose}"] for arguments, purpose in steps]
    return ["Next:", *table(rows, "  ")] if rows else []


def _more(hidden: int) -> list[str]:
    return [f"  and {hidden:,} more"] if hidden > 0 else []
