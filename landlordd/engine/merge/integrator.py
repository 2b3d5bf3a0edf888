"""The `integrate` tenant, which settles conflicts or fixes merged files that fail their check."""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from landlordd.agent.prompts import briefing
from landlordd.agent.prompts import integrator as prompts
from landlordd.engine.path_rules import matching
from landlordd.engine.tenant.assignment import Assignment, JobTerms
from landlordd.engine.tenant.judge import start_of_diff
from landlordd.engine.tenant.serve import Tenants
from landlordd.spec.contract import OWN_AGENT, Checkpoint, Contract
from landlordd.spec.text import digest, identifier, scrub
from landlordd.store.journal.records import TenantRecord
from landlordd.store.snapshots import Conflict, Snapshots

_MAX_PURPOSES = 20
_MAX_PATTERNS = 200


class Integrator:
    """The integrator writes the assignments of a job's `integrate` tenants, and has them served."""

    def __init__(self, snapshots: Snapshots, tenants: Tenants) -> None:
        self._snapshots = snapshots
        self._tenants = tenants
        self._state = tenants.journal.state
        self._roster = tenants.roster
        self.names: dict[str, str] = {}
        """This is what an integrator is to call the snapshots that no tenant made."""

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

        # Whatever else it does, it may not break a check of the authors that still passes.
        before = await self._tenants.verify_all(self._roster.passed_checks(set(commits)), merged.commit)
        purposes = filter(None, map(state.purpose, commits[:_MAX_PURPOSES]))
        assignment = Assignment(
            f"integrate:{digest(sorted(commits))}",
            _contract(prompts.settle_conflicts(authors.values(), lines), prompts.CONFLICTS_SETTLED),
            merged.commit,
            context=prompts.background(state.job, set(authors.values()), purposes),
            briefing=await self._briefing(merged.commit, set(authors.values())),
            verify=tuple(check.command for check in before if check.passed),
            extra_files=files,
            shown_schema=prompts.settled_schema(unmarked) if unmarked else None,
            protect=tuple(state.protected()),
            exempt=frozenset(conflict.path for conflict in merged.conflicts),
            validate=validate,
        )
        return await self._tenants.serve(assignment)

    async def fix(
        self, snapshot: str, problem: str, commands: Sequence[str], terms: JobTerms, fixes: int
    ) -> TenantRecord:
        """Fix merged files that cannot be delivered. Afterwards they must pass these commands and meet the terms.

        `fixes` counts the integrators that have already worked on these files.
        """
        job = self._state.job
        assignment = Assignment(
            f"mend:{snapshot}:{fixes}" if fixes else f"mend:{snapshot}",
            _contract(prompts.fix(problem), prompts.CHECKS_PASS),
            snapshot,
            kept=True,
            context=prompts.background(job, {contract.role for contract in job.contracts}),
            briefing=await self._briefing(snapshot, None),
            verify=tuple(commands),
            terms=terms,
            protect=tuple(self._state.protected()),
        )
        return await self._tenants.serve(assignment)

    async def _briefing(self, snapshot: str, roles: Collection[str] | None) -> str:
        summaries = {role: text for role, text in self._roster.summaries().items() if roles is None or role in roles}
        diff = await start_of_diff(self._snapshots, self._snapshots.source, snapshot)
        return briefing.joined(briefing.authors(summaries), briefing.jobs_diff(diff))

    def _authors(self, commits: Sequence[str]) -> dict[str, str]:
        roles = {record.snapshot: record.role for record in reversed(list(self._roster)) if record.listed}
        roles.update(self.names.items())
        return {commit: roles.get(commit, prompts.EARLIER_WORK) for commit in commits}


def _contract(prompt: str, description: str) -> Contract:
    checkpoint = Checkpoint(name="integrated", description=description, schema={"type": "object"})
    return Contract(role="integrate", prompt=prompt, checkpoints=[checkpoint], agent=OWN_AGENT)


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
