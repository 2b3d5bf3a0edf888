"""The `integrate` tenant, which settles conflicts or fixes merged files that fail their check."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any

from landlordd.agent.prompts import integrator as prompts
from landlordd.engine.tenant.assignment import Assignment
from landlordd.engine.tenant.path_rules import matching
from landlordd.engine.tenant.roster import Roster
from landlordd.spec.contract import Checkpoint, Contract
from landlordd.spec.result import Check
from landlordd.spec.text import digest, identifier, scrub
from landlordd.store.journal.records import TenantRecord
from landlordd.store.journal.state import JobState
from landlordd.store.snapshots import Conflict, Snapshots

_MAX_PURPOSES = 20
_MAX_PATTERNS = 200


class Integrator:
    """The integrator writes the assignments of a job's `integrate` tenants, and has them served."""

    def __init__(
        self,
        snapshots: Snapshots,
        state: JobState,
        roster: Roster,
        serve: Callable[[Assignment], Awaitable[TenantRecord]],
    ) -> None:
        self._snapshots = snapshots
        self._state = state
        self._roster = roster
        self._serve = serve

    async def settle(self, commits: Sequence[str]) -> TenantRecord:
        """Settle the conflicts between these snapshots."""
        snapshots, state = self._snapshots, self._state
        merged = await snapshots.merge_with_markers(commits)
        authors = self._authors(commits)
        sides = [_sides(number, conflict, authors) for number, conflict in enumerate(merged.conflicts, 1)]
        lines = list(map(prompts.conflict, merged.conflicts, sides))
        files: dict[str, Any] = {
            side.copy: partial(snapshots.read, side.item.oid) for each in sides for side in each if side.item
        }
        if len(lines) > prompts.MAX_LISTED_CONFLICTS:
            files[prompts.ALL_CONFLICTS_FILE] = "\n".join(lines).encode()
        # Nothing in the files shows whether a conflict without markers was looked at, so the claim must name it.
        unmarked = [scrub(conflict.path) for conflict in merged.conflicts if not conflict.has_markers]

        async def validate(data: dict[str, Any], snapshot: str) -> str | None:
            if unnamed := await asyncio.to_thread(_not_named, unmarked, data.get("settled")):
                return prompts.not_settled(unnamed)
            paths = await snapshots.new_markers(merged, snapshot)
            return prompts.markers_remain(paths) if paths else None

        purposes = filter(None, map(state.purpose, commits[:_MAX_PURPOSES]))
        assignment = Assignment(
            f"integrate:{digest(sorted(commits))}",
            _contract(prompts.settle_conflicts(authors.values(), lines), prompts.CONFLICTS_SETTLED),
            merged.commit,
            context=prompts.background(state.job, set(authors.values()), purposes),
            extra_files=files,
            shown_schema=prompts.settled_schema(unmarked) if unmarked else None,
            protect=tuple(state.protected()),
            exempt=frozenset(conflict.path for conflict in merged.conflicts),
            validate=validate,
        )
        return await self._serve(assignment)

    async def fix(self, snapshot: str, checks: Sequence[Check]) -> TenantRecord:
        """Fix merged files on which some of these checks failed. All of them must pass afterwards."""
        job = self._state.job
        assignment = Assignment(
            f"mend:{snapshot}",
            _contract(prompts.fix_checks(checks), prompts.CHECKS_PASS),
            snapshot,
            kept=True,
            context=prompts.background(job, {contract.role for contract in job.contracts}),
            verify=tuple(check.command for check in checks),
            protect=tuple(self._state.protected()),
        )
        return await self._serve(assignment)

    def _authors(self, commits: Sequence[str]) -> dict[str, str]:
        roles = {record.snapshot: record.role for record in reversed(list(self._roster)) if record.listed}
        return {commit: roles.get(commit, prompts.EARLIER_WORK) for commit in commits}


def _contract(prompt: str, description: str) -> Contract:
    checkpoint = Checkpoint(name="integrated", description=description, schema={"type": "object"})
    return Contract(role="integrate", prompt=prompt, checkpoints=[checkpoint])


def _sides(number: int, conflict: Conflict, authors: dict[str, str]) -> list[prompts.Side]:
    versions = [(authors.get(commit, prompts.EARLIER_WORK), item) for commit, item in conflict.sides]
    return [
        prompts.Side(author, item, f"conflicts/{number}/{index}-{identifier(author, 40)}")
        for index, (author, item) in enumerate([("base", conflict.base), *versions])
    ]


def _not_named(paths: Collection[str], settled: object) -> list[str]:
    """Return the paths that no key of `settled` covers, as a path or as a gitignore pattern."""
    keys = {key for key, how in settled.items() if isinstance(how, str)} if isinstance(settled, dict) else set()
    rest = [path for path in paths if path not in keys]
    for pattern in sorted(keys.difference(paths))[:_MAX_PATTERNS]:
        try:
            covered = set(matching(rest, [pattern]))
        except ValueError:  # It is no pattern, so it covers nothing.
            continue
        rest = [path for path in rest if path not in covered]
    return rest
