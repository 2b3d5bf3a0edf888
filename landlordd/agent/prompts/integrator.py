"""What an integrator is told: which paths conflict, or how the merged files fail their check."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from landlordd.agent.prompts.claims import check_failed
from landlordd.agent.prompts.opening import EXTRA_FILES
from landlordd.spec.job import Job
from landlordd.spec.result import Check
from landlordd.spec.text import head_and_tail, one_line, scrub, some_of
from landlordd.store.snapshots import Conflict, Item

MAX_LISTED_CONFLICTS = 100
ALL_CONFLICTS_FILE = "conflicts/all.txt"
_FAILURE_CHARS = 30_000

EARLIER_WORK = "earlier work"
TARGET = "the current branch"
CONFLICTS_SETTLED = "Every conflict is settled."
CHECKS_PASS = "The checks pass."


class Side(NamedTuple):
    """A side is one version of a conflicting file, with the name of its copy among the extra files."""

    author: str
    item: Item | None
    copy: str


def background(job: Job, roles: Collection[str], purposes: Iterable[str] = ()) -> str:
    lines = [f"The job's goal: {job.goal}"] if job.goal else []
    shown = [contract for contract in job.contracts if contract.role in roles and contract.objective][:50]
    return "\n".join([*lines, *(f"- {each.role}: {one_line(each.objective)}" for each in shown), *purposes])


def purpose(role: str, instructions: str) -> str:
    return f"- {role}: {one_line(instructions, 1000)}"


def landed_job(job: str) -> str:
    return f"job {job}"


def landed_purpose(job: str, goal: str, summary: str) -> str:
    said = f" Its author said: {one_line(summary, 2000)}" if summary else ""
    return f"- {landed_job(job)} was done on an older commit. Its goal: {one_line(goal, 2000)}{said}"


def target_purpose(subjects: Iterable[str]) -> str:
    listed = some_of(subjects, 20)
    return f"- {TARGET} has the project's newer commits" + (f", and these changes: {listed}" if listed else "")


def conflict(found: Conflict, sides: Iterable[Side]) -> str:
    how = "has markers" if found.has_markers else "has no markers, and one side stands in for now"
    lines = [f"- {scrub(found.path)} ({found.kind}; {how})"]
    for author, item, copy in sides:
        if item is None:
            lines.append(f"  - {author}: no such file")
        else:
            moved = f", named {scrub(item.path)}" if item.path != found.path else ""
            lines.append(f"  - {author}: {EXTRA_FILES}/{copy} (mode {item.mode:o}{moved})")
    return "\n".join(lines)


def settle_conflicts(authors: Iterable[str], conflicts: Sequence[str]) -> str:
    lines = list(conflicts[:MAX_LISTED_CONFLICTS])
    if len(conflicts) > len(lines):
        lines.append(f"All {len(conflicts):,} are listed in {EXTRA_FILES}/{ALL_CONFLICTS_FILE}.")
    return (
        f"Work done side by side ({some_of(authors)}) was merged into /workspace, and these paths "
        "conflict. Settle each so that what every side meant is kept, and leave no conflict marker.\n\n"
    ) + "\n".join(lines)


def settled_schema(paths: Sequence[str]) -> dict[str, Any]:
    """Ask how each conflict without markers was settled. A long list is left out, since no reply could repeat it."""
    settled: dict[str, Any] = {"type": "object", "additionalProperties": {"type": "string"}}
    if len(paths) <= MAX_LISTED_CONFLICTS:
        settled["description"] = "For each path, how you settled it."
        settled |= {"properties": {path: {"type": "string"} for path in paths}, "required": list(paths)}
    else:
        settled["description"] = (
            f"How you settled the {len(paths):,} conflicts that have no markers. Each key is a path or a gitignore "
            "pattern such as assets/**, and together they must cover them all."
        )
    return {"type": "object", "properties": {"settled": settled}, "required": ["settled"]}


def markers_remain(paths: Iterable[str]) -> str:
    return f"Conflict markers are still in: {some_of(map(scrub, paths), 20)}."


def not_settled(paths: Iterable[str]) -> str:
    return f"`settled` must say how you settled these, by path or by gitignore pattern: {some_of(paths, 20)}."


def failures(checks: Iterable[Check]) -> str:
    return "\n\n".join(check_failed(check) for check in checks if not check.passed)


def fix(problem: str) -> str:
    return (
        "All the work of this job was merged into /workspace, and the merged files cannot be delivered yet. Find the "
        "cause and fix it, keeping what each part was for. Do not weaken or skip tests.\n\n"
    ) + head_and_tail(problem, _FAILURE_CHARS)
