"""The `integrate` tenant, which settles conflicts or mends merged files that fail their check."""

from collections.abc import Callable, Sequence
from typing import Any

from landlordd.engine.containers.checks import failure_of
from landlordd.engine.job.run import Run
from landlordd.engine.tenant.assignment import ASIDE, Assignment
from landlordd.spec.contract import Checkpoint, Contract, Schema
from landlordd.spec.result import Check
from landlordd.spec.text import digest, head_and_tail, identifier, one_line, scrub, some_of
from landlordd.store.snapshots import Conflict

_LISTED_CONFLICTS = 100
_FAILURE_CHARS = 30_000


def _contract(prompt: str, description: str, schema: Schema) -> Contract:
    checkpoint = Checkpoint(name="integrated", description=description, schema=schema)
    return Contract(role="integrate", prompt=prompt, checkpoints=[checkpoint])


def _every_protect(run: Run) -> tuple[list[str], ...]:
    return tuple(run.journal.recall_all("protect:"))


def _authors(run: Run, commits: Sequence[str]) -> dict[str, str]:
    roles = {record.snapshot: record.role for record in reversed(list(run.roster)) if record.listed}
    return {commit: roles.get(commit, "earlier work") for commit in commits}


def _background(run: Run, roles: Sequence[str]) -> str:
    lines = [f"The job's goal: {run.job.goal}"] if run.job.goal else []
    shown = [contract for contract in run.job.contracts if contract.role in roles and contract.objective][:50]
    return "\n".join([*lines, *(f"- {each.role}: {one_line(each.objective)}" for each in shown)])


async def settling(run: Run, commits: Sequence[str]) -> Assignment:
    """For snapshots that conflict."""
    merged = await run.snapshots.merge_with_markers(commits)
    authors = _authors(run, commits)
    aside: dict[str, Callable[[], bytes] | str] = {}
    lines = [_describe(run, number, each, authors, aside) for number, each in enumerate(merged.conflicts, 1)]
    if len(lines) > _LISTED_CONFLICTS:
        aside["conflicts/all.txt"] = "\n".join(lines).encode
        lines = [*lines[:_LISTED_CONFLICTS], f"All {len(lines):,} are listed in {ASIDE}/conflicts/all.txt."]
    prompt = (
        f"Work done side by side ({some_of(authors.values())}) was merged into /workspace, and these paths "
        "conflict. Settle each so that what every side meant is kept, and leave no conflict marker.\n\n"
    )

    async def review(_: Any, snapshot: str) -> str | None:
        paths = await run.snapshots.new_markers(merged, snapshot)
        return f"Conflict markers are still in: {some_of(map(scrub, paths), 20)}." if paths else None

    unmarked = [scrub(conflict.path) for conflict in merged.conflicts if not conflict.has_markers]
    return Assignment(
        f"integrate:{digest(sorted(commits))}",
        _contract(prompt + "\n".join(lines), "Every conflict is settled.", _settled_schema(unmarked)),
        merged.commit,
        context=_background(run, list(authors.values())),
        aside=aside,
        protect=_every_protect(run),
        exempt=frozenset(conflict.path for conflict in merged.conflicts),
        review=review,
    )


def _describe(
    run: Run, number: int, conflict: Conflict, authors: dict[str, str], aside: dict[str, Callable[[], bytes] | str]
) -> str:
    how = "has markers" if conflict.has_markers else "has no markers, and one side stands in for now"
    lines = [f"- {scrub(conflict.path)} ({conflict.kind}; {how})"]
    sides = [(authors.get(commit, "earlier work"), item) for commit, item in conflict.sides]
    for index, (author, item) in enumerate([("base", conflict.base), *sides]):
        if item is None:
            lines.append(f"  - {author}: no such file")
            continue
        name = f"conflicts/{number}/{index}-{identifier(author, 40)}"
        aside[name] = item.oid
        moved = f", named {scrub(item.path)}" if item.path != conflict.path else ""
        lines.append(f"  - {author}: {ASIDE}/{name} (mode {item.mode:o}{moved})")
    return "\n".join(lines)


def _settled_schema(paths: list[str]) -> Schema:
    """Nothing in the files shows whether a conflict without markers was looked at, so it must be named."""
    if not paths:
        return {"type": "object"}
    settled = {
        "type": "object",
        "description": "For each path, how you settled it.",
        "properties": {path: {"type": "string"} for path in paths},
        "required": paths,
    }
    return {"type": "object", "properties": {"settled": settled}, "required": ["settled"]}


def mending(run: Run, snapshot: str, checks: Sequence[Check]) -> Assignment:
    """For merged files on which some of `checks` failed. All of them must hold afterwards."""
    failures = "\n\n".join(failure_of(check) for check in checks if not check.passed)
    prompt = (
        "All the work of this job was merged into /workspace, and the merged files fail their check. Find the "
        "cause and mend it, keeping what each part was for. Do not weaken or skip tests.\n\n"
    )
    return Assignment(
        f"mend:{snapshot}",
        _contract(prompt + head_and_tail(failures, _FAILURE_CHARS), "The checks pass.", {"type": "object"}),
        snapshot,
        kept=True,
        context=_background(run, [contract.role for contract in run.job.contracts]),
        verify=tuple(check.command for check in checks),
        protect=_every_protect(run),
    )
