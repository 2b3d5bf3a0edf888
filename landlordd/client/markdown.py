"""Writes a job's report as the body of a pull request.

All text that Landlord did not write goes in a code span or a fence. There it can be no markup, link or
@mention, and can close no issue. It is made inert as well, since a forge may copy the body into a commit's message.
"""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from landlordd.spec.branch import Contribution
from landlordd.spec.format import count, dollars, line_counts
from landlordd.spec.network import describe
from landlordd.spec.result import Changes, Check, JobResult
from landlordd.spec.states import JobStatus, TenantStatus
from landlordd.spec.text import defuse, head_and_tail, inert, one_line
from landlordd.spec.verdict import BEFORE, output_of, verdict_of
from landlordd.spec.views import Overview, Report

MAX_BYTES = 65_536
"""GitHub's limit is in characters, and none of those is under a byte."""

_MAX_DRAWN = 20
_URGENCY = [TenantStatus.ESCALATED, TenantStatus.RUNNING, TenantStatus.CANCELLED, *TenantStatus]
_MARKS = {"complete": "✅", "escalated": "❌", "cancelled": "⏹️", "running": "⏳", "pending": "⏸️"}


def as_markdown(report: Report) -> str:
    """Each part has a share of the limit, so that no flood in one can push another out.

    The goal, the changes, the cautions and the cost are those of the whole branch, with the jobs before this one.
    """
    overview = report.overview
    result = overview.result
    contributions = report.branch.contributions if report.branch else []
    others = [each for each in contributions if each.job != result.id]
    is_follow_up = bool(others) and contributions[-1].job == result.id
    changes = report.branch.changes if report.branch else result.changes
    goal = (is_follow_up and others[0].goal) or report.plan.get("goal")
    verdict = verdict_of(result)
    sentence = verdict.model_copy(update={"title": verdict.title and f"**{verdict.title}**"}).sentence(_code)
    ending = "Its question" if result.cause == "gave_up" else "Why it stopped"
    parts = [
        f"## Landlord job {result.id}: {'queued' if result.queued else result.status}",
        f"For the last job on this branch: {sentence}" if is_follow_up and sentence else sentence,
        _fenced(goal if isinstance(goal, str) else result.goal, 1000),
        _figures(overview),
        f"All jobs on this branch cost **{dollars(sum(each.dollars for each in contributions))}**." * bool(others),
        _section(ending, [_fenced(verdict.reason, 1200)] if verdict.reason else [], 5000),
        _section("Summary", [_fenced(verdict.summary, 8000, 8500)] if verdict.summary else [], 9000),
        _section("Before you merge", _cautions(result, changes, others), 5000),
        _section("Jobs on this branch", _jobs(contributions, result.id) if others else [], 8000),
        _section("Output", _output(result), 5000),
        _section("Checks", [*_checks(result), *_baseline(result)], 6000 if others else 12_000),
        _section("Changes", _changes(changes), 7000),
        _section("Tenants", _tenants(overview), 3000 if others else 7000),
        _graph(overview),
        _section("Network", _network(overview), 3000),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _code(text: str, limit: int = 120) -> str:
    line = inert(one_line(defuse(text), limit)) or " "
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def _cell(text: str, limit: int = 120) -> str:
    """In a table a bar ends the cell even inside a code span, and renderers differ on escaping it."""
    return _code(text.replace("|", "\N{BROKEN BAR}"), limit)


def _fenced(text: str, limit: int, max_bytes: int = 4900) -> str:
    """Keep `limit` characters, or fewer if wide characters or a long fence would pass `max_bytes`."""
    body = inert(head_and_tail(defuse(text).strip(), limit))
    ticks = _ticks(body, 3)
    block = f"{ticks}text\n{body}\n{ticks}"
    return block if len(block.encode()) <= max_bytes else _fenced(text, limit // 2, max_bytes)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _section(title: str, entries: Iterable[str], max_bytes: int) -> str:
    """Include as many whole entries as fit in `max_bytes`."""
    listed, shown = list(entries), []
    for entry in listed:
        if (max_bytes := max_bytes - len(entry.encode()) - 1) < 0:
            break
        shown.append(entry)
    more = [f"\n… and {len(listed) - len(shown):,} more, in the HTML report."] if len(shown) < len(listed) else []
    return "\n".join([f"### {title}\n", *shown, *more]).rstrip() if listed else ""


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return [f"| {' | '.join(heading)} |\n{'|---' * len(heading)}|", *lines] if lines else []


def _figures(overview: Overview) -> str:
    result = overview.result
    done = sum(tenant.status == TenantStatus.COMPLETE for tenant in result.tenants.values())
    cap = f" of {dollars(result.max_dollars)}" if result.max_dollars else ""
    took = datetime.fromisoformat(result.ended or overview.now) - datetime.fromisoformat(result.created)
    minutes, seconds = divmod(round(took.total_seconds()), 60)
    agents = sorted({tenant.agent for tenant in result.tenants.values() if tenant.agent})
    return " · ".join(
        [
            *([f"**{done:,} of {count(len(overview.tenants), 'tenant')}** complete"] if overview.tenants else []),
            f"**{dollars(result.cost.dollars)}**{cap} in {count(result.cost.steps, 'model call')}",
            f"{minutes:,} min {seconds} s" if minutes else f"{seconds} s",
            f"network: {_code(describe(result.network))}",
            *([f"agent: {_some(agents)}"] if agents else []),
            *([f"name: {_code(result.name)}"] if result.name else []),
        ]
    )


def _jobs(contributions: Sequence[Contribution], job: str) -> list[str]:
    """The job's own summary has a section to itself."""
    share, entries = max(5000 // len(contributions), 200), []
    for each in contributions:
        state = (
            f"the files of {_code(each.role)}" if each.role else ", ".join(filter(None, [each.status, each.evidence]))
        )
        entry = f"**Job {each.job}** ({state or 'earlier work'})" + (f": {_code(each.subject)}" if each.goal else "")
        summary = _fenced(each.summary, share, 2 * share) if each.summary and each.job != job else ""
        entries.append(f"{entry}\n\n{summary}\n" if summary else f"{entry}\n")
    return entries


def _cautions(result: JobResult, changes: Changes | None, others: Sequence[Contribution]) -> list[str]:
    touched = changes.tests_touched if changes else []
    earlier = {text: each.job for each in others for text in each.warnings if text not in result.warnings}
    return [
        *([f"- Left out, since it could not be merged: the work of {_some(result.left_out)}"] * bool(result.left_out)),
        *([f"- Tests or their configuration changed, so read them: {_some(touched)}"] * bool(touched)),
        *(f"- Warning: {_code(warning, 300)}" for warning in result.warnings),
        *(f"- Warning of job {job}: {_code(warning, 300)}" for warning, job in earlier.items()),
    ]


def _some(names: Sequence[str]) -> str:
    return ", ".join(_code(name, 80) for name in names[:8]) + (f" and {len(names) - 8:,} more" if names[8:] else "")


def _output(result: JobResult) -> list[str]:
    if (answer := output_of(result)) is None:
        return []
    return [_fenced(answer if isinstance(answer, str) else json.dumps(answer, indent=2, ensure_ascii=False), 1900)]


def _checks(result: JobResult) -> list[str]:
    if not result.checks:
        return ["No verify command ran on exactly these files."] if result.changes and result.changes.files else []
    checks = sorted(result.checks, key=lambda check: check.passed)
    return ["Each ran in a fresh container, on exactly these files.\n", *map(_check, checks)]


def _baseline(result: JobResult) -> list[str]:
    """For a complete job, each check's `before` says more."""
    if result.baseline is None or result.status == JobStatus.COMPLETE:
        return []
    return [f"On the starting files:\n\n{_check(result.baseline)}"]


def _check(check: Check) -> str:
    verdict = f"{'✅ Passed' if check.passed else '❌ **Failed**'} in {check.seconds:.1f} s: {_code(check.command)}"
    verdict += f" ({BEFORE[check.before]})\n" if check.before else "\n"
    if not check.output.strip():
        return verdict
    opened = "" if check.passed else " open"
    return f"{verdict}\n<details{opened}><summary>Output</summary>\n\n{_fenced(check.output, 1500)}\n\n</details>\n"


def _changes(changes: Changes | None) -> list[str]:
    if not (changes and changes.files):
        return ["No files changed."] if changes else []
    total = f"{count(changes.files, 'file')} changed, {line_counts(changes.insertions, changes.deletions)}\n"
    rows = (
        [_cell(file.path), file.kind, line_counts(file.insertions, file.deletions, binary=file.binary)]
        for file in changes.listed
    )
    return [total, *_table(["File", "Change", "Lines"], rows)]


def _tenants(overview: Overview) -> list[str]:
    result = overview.result
    objectives = {sketch.role: sketch.objective for sketch in overview.tenants}
    rows = []
    for role, tenant in sorted(result.tenants.items(), key=lambda item: _URGENCY.index(item[1].status)):
        about = (tenant.status != TenantStatus.COMPLETE and tenant.last_error) or objectives.get(role) or tenant.phase
        passed = f"{len(result.artifacts.get(role, {}))} of {len(tenant.checkpoints)}" if tenant.checkpoints else ""
        status = f"{_MARKS[tenant.status]} {'gave up' if tenant.gave_up else tenant.status}"
        cells = [status, passed, str(tenant.attempts), dollars(tenant.dollars), _cell(about) if about else ""]
        rows.append([_cell(role, 60), *cells])
    return _table(["Tenant", "Status", "Checkpoints", "Attempts", "Cost", "Objective or error"], rows)


def _graph(overview: Overview) -> str:
    """Mermaid has no literal text, so a label keeps only letters and digits."""
    numbers = {tenant.role: number for number, tenant in enumerate(overview.tenants)}
    edges = [
        f"  t{numbers[role]} --> t{numbers[tenant.role]}"
        for tenant in overview.tenants
        for role in dict.fromkeys(tenant.depends_on)
        if role in numbers
    ]
    if not edges or len(numbers) > _MAX_DRAWN:
        return ""
    labels = (re.sub("[^A-Za-z0-9]+", " ", role)[:30].strip() or "tenant" for role in numbers)
    nodes = [f'  t{number}["{label}"]' for number, label in enumerate(labels)]
    return "\n".join(["```mermaid", "flowchart LR", *nodes, *edges, "```"])


def _network(overview: Overview) -> list[str]:
    rows = (
        [_cell(f"{each.host}:{each.port}"), "allowed" if each.allowed else "refused", f"{each.connections:,}"]
        for each in overview.destinations
    )
    return _table(["Host", "Decision", "Connections"], rows)
