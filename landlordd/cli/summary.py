"""Summarizes how a job stands or ended, and what to do next."""

import json
from pathlib import Path

from landlordd.cli.progress import positional
from landlordd.spec.format import QUOTE, count, dollars, line_counts, quoted_tail, table
from landlordd.spec.network import describe
from landlordd.spec.result import Check, JobResult, TenantResult
from landlordd.spec.states import JobStatus, ReasonCode, TenantStatus
from landlordd.spec.text import one_line, some_of
from landlordd.spec.verdict import BEFORE, Verdict, output_of, verdict_of

_MAX_ROWS = 20
_MAX_LINES_OF_OUTPUT = 60
_MAX_LINES_OF_WORDS = 200
_MISTYPED_CHECK = "the check begins with "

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
    verdict = verdict_of(result)
    parts = [
        _headline(result, verdict),
        ["Summary:", *_quoted(verdict.summary, result.id, _MAX_LINES_OF_WORDS)] if verdict.summary else [],
        _output(result),
        _description(result),
        _tenants(result.tenants, result.reason or ""),
        _changes(result, verdict),
        _checks(result),
        _baseline(result),
        _cautions(result),
        [_cost(result), *([f"Wrote {count(written[1], 'file')} to {written[0]}"] if written else [])],
        _next([*_next_steps(result), *_steps_for_files(result, bool(written), has_source)]) if with_next_steps else [],
    ]
    return [line for part in parts if part for line in ["", *part]][1:]


def _headline(result: JobResult, verdict: Verdict) -> list[str]:
    verb = {JobStatus.FAILED: "", JobStatus.CANCELLED: "was "}.get(result.status, "is ")
    start = f"Job {result.id} {verb}{'queued: it waits for a free slot' if result.queued else result.status}"
    if result.cause == "gave_up":
        return [f"{start}. {verdict.title}:", *_quoted(verdict.reason or "", result.id, _MAX_LINES_OF_WORDS)]
    first, _, rest = (verdict.reason or "").strip().partition("\n")
    why = f": {one_line(first, 600)}" if first and result.status != JobStatus.CANCELLED else "."
    return [start + why, *([verdict.sentence()] if verdict.title and not first else []), *quoted_tail(rest)]


def _description(result: JobResult) -> list[str]:
    facts = {
        "Name": result.name,
        "Labels": ", ".join(result.labels),
        "Pull request": result.pull_request and result.pull_request.url,
    }
    return [f"{title}: {one_line(text, 2000)}" for title, text in facts.items() if text]


def _quoted(text: str, job: str, max_lines: int) -> list[str]:
    """Quote the start of an agent's words behind a bar, so that none of them can pass for a line of ours."""
    lines = text.strip().split("\n")
    rest = [f"    (all of it: landlordctl status {job} --json)"] if len(lines) > max_lines else []
    return [*(f"{QUOTE} {line}".rstrip() for line in lines[:max_lines]), *rest]


def _tenants(tenants: dict[str, TenantResult], headline: str) -> list[str]:
    shown = list(tenants)
    if len(shown) > _MAX_ROWS:
        urgency = [TenantStatus.ESCALATED, TenantStatus.RUNNING, TenantStatus.CANCELLED, *TenantStatus]
        shown.sort(key=lambda role: urgency.index(tenants[role].status))
    rows = [[one_line(role, 40), tenants[role].status, _remark(tenants[role], headline)] for role in shown[:_MAX_ROWS]]
    return table(rows, "  ") + _more(len(shown) - len(rows))


def _remark(tenant: TenantResult, headline: str) -> str:
    remarks = [dollars(tenant.dollars)] if tenant.attempts else []
    if tenant.agent:
        remarks.append(one_line(tenant.agent, 40))
    if tenant.attempts > 1:
        remarks.append(count(tenant.attempts, "attempt"))
    if tenant.gave_up:
        remarks.append("gave up")
    if tenant.last_error and tenant.status != TenantStatus.COMPLETE and tenant.last_error not in headline:
        remarks.append(one_line(tenant.last_error, 160))
    return ", ".join(remarks)


def _output(result: JobResult) -> list[str]:
    if (output := output_of(result)) is None:
        return []
    text = output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
    return ["Output:", *_quoted(text, result.id, _MAX_LINES_OF_OUTPUT)]


def _changes(result: JobResult, verdict: Verdict) -> list[str]:
    if not (changes := result.changes):
        return []
    if not changes.files:
        if any(tenant.status == TenantStatus.ESCALATED for tenant in result.tenants.values()):
            return ["No files changed in the result, which leaves out unfinished work."]
        return [] if result.evidence and verdict.title else ["No files changed."]
    rows = [
        [file.kind, one_line(file.path, 100), line_counts(file.insertions, file.deletions, binary=file.binary)]
        for file in changes.listed[:_MAX_ROWS]
    ]
    total = f"{count(changes.files, 'file')} changed, {line_counts(changes.insertions, changes.deletions)}:"
    return [total, *table(rows, "  "), *_more(changes.files - len(rows))]


def _checks(result: JobResult) -> list[str]:
    if not result.checks:
        unchecked = result.changes and result.changes.files and not result.evidence
        return ["No verify command ran on exactly these files."] if unchecked else []
    lines = ["Checks on exactly these files, each in a fresh container:"]
    for check in sorted(result.checks, key=lambda check: check.passed)[:_MAX_ROWS]:
        before = f"({BEFORE[check.before]})" if check.before and result.evidence != "unchanged" else ""
        lines.append(f"  {'passed' if check.passed else 'FAILED'}  {one_line(check.command)}  {before}".rstrip())
        lines += [] if check.passed or _is_in_reason(check, result) else quoted_tail(check.output)
    return lines + _more(len(result.checks) - _MAX_ROWS)


def _is_in_reason(check: Check, result: JobResult) -> bool:
    return (result.reason or "").strip().endswith(check.output.strip()[-1000:])


def _baseline(result: JobResult) -> list[str]:
    """For a complete job, each check's `before` says more."""
    baseline = result.baseline
    if baseline is None or result.status == JobStatus.COMPLETE:
        return []
    if baseline.passed:
        return [f"On the starting files, `{one_line(baseline.command)}` passed."]
    is_shown = _is_in_reason(baseline, result) or any(check.output == baseline.output for check in result.checks)
    output = [] if is_shown else quoted_tail(baseline.output, 8)
    return [f"On the starting files, `{one_line(baseline.command)}` already failed{':' if output else '.'}", *output]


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
    if result.cause == "gave_up":
        return _steps_for_unfinished_work(result)
    steps: dict[ReasonCode | None, list[Step]] = {
        ReasonCode.ESCALATED: _steps_for_unfinished_work(result),
        ReasonCode.BUDGET: [_step_for_budget(result)],
        ReasonCode.PLAN: [
            (f"logs {job}", "see what the planner tried"),
            (f"resume {job}", "let it try again"),
            ("submit --no-plan GOAL", "or give the goal to one tenant"),
        ],
        ReasonCode.SETUP: [
            (f"resume {job} --verify CMD", "continue with a corrected check")
            if (result.reason or "").startswith(_MISTYPED_CHECK)
            else (f"logs {job}", "read all the output"),
            (f"shell {job}", "try things out on the starting files"),
            ("submit --check ...", "try a fixed setup or verify, at no cost"),
        ],
        ReasonCode.SCRIPT: [(f"submit --workflow FILE --resume-from {job}", "run the fixed script")],
        ReasonCode.MODEL: [(f"resume {job}", "continue once that is fixed")],
        ReasonCode.ENGINE: [("doctor", "see what is missing"), (f"resume {job}", "then continue")],
        ReasonCode.CANCELLED: [(f"resume {job}", "continue where it stopped")],
    }
    return steps.get(result.reason_code, [])


def _steps_for_unfinished_work(result: JobResult) -> list[Step]:
    job = result.id
    failed = [role for role, tenant in result.tenants.items() if tenant.status == TenantStatus.ESCALATED]
    role = min(failed, key=lambda role: not result.tenants[role].gave_up, default=None)
    purposes = {"gave_up": "answer it", "unproven": "say which test would show the change"}
    steps = [(f"resume {job} --hint TEXT", purposes.get(result.cause or "", "try again, keeping what is done"))]
    checks = [*result.checks, *filter(None, [result.baseline])]
    if result.cause == "unproven":
        steps.append((f"resume {job} --verify CMD", "or give a check that shows it"))
    elif not all(check.passed for check in checks):
        steps.append((f"resume {job} --verify CMD", "or correct the check, if it is at fault"))
    if role is None:
        return [*steps, (f"logs {job}", "see what it tried" if result.cause == "gave_up" else "see what went wrong")]
    if len(result.tenants) > 1 or not (result.changes and result.changes.files):
        steps.append((f"diff {job} {positional(role)}", "read its work, which is not in the result"))
    return [
        *steps,
        (f"logs {job} {positional(role)}", "see what it tried"),
        (f"shell {job} {positional(role)}", "look around in its files"),
    ]


def _step_for_budget(result: JobResult) -> Step:
    if result.spent_cap == "quota":
        return f"resume {result.id}", "continue once the quota has room"
    return f"resume {result.id} {_higher_cap(result)}", "continue with a higher cap"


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
        if result.source and result.source.commit:
            steps.append((f"pr {job}", "or push them, and open or update a pull request"))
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
