"""Merges snapshots, and has an integrator settle those that conflict."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from landlordd.spec.states import TenantStatus
from landlordd.store.journal.records import Settlement, TenantRecord
from landlordd.store.journal.state import JobState
from landlordd.store.snapshots import Merge, Snapshots


@dataclass(frozen=True)
class Joined:
    """This is the outcome of a merge in which integrators took part where they were needed."""

    commit: str
    """All that was asked for or, where `failed` is set, the last clean merge."""
    failed: TenantRecord | None = None
    """This is the integrator that escalated."""


class Merger:
    """The merger merges one job's snapshots, and reuses every conflict that has been settled before."""

    def __init__(
        self, snapshots: Snapshots, state: JobState, settle: Callable[[Sequence[str]], Awaitable[TenantRecord]]
    ) -> None:
        """`settle` serves an integrator for snapshots that conflict."""
        self._snapshots = snapshots
        self._state = state
        self._settle = settle
        self._settlements = state.settlements()
        self._settling = asyncio.Lock()

    async def clean_merge(self, commits: Sequence[str]) -> Merge:
        """Merge as much as merges with no model."""
        commits = list(dict.fromkeys(commits))
        if len(commits) == 1:
            return Merge(commits[0], [], [], [])
        return await self._snapshots.merge(commits, tuple(self._settlements))

    async def join(self, commits: Sequence[str]) -> Joined:
        """Merge snapshots, with an integrator where they conflict."""
        merged = await self.clean_merge(commits)
        if not merged.conflicts:
            return Joined(merged.commit)
        # One is settled at a time, so that whoever waits here can use what was settled meanwhile.
        async with self._settling:
            while (merged := await self.clean_merge(commits)).conflicts:
                # Only the snapshots that conflict are settled, so that any merge which holds them can reuse that.
                inputs = merged.involved if len(merged.involved) > 1 else [merged.commit, *merged.left_out]
                integrator = await self._settle(inputs)
                if integrator.status is TenantStatus.ESCALATED:
                    return Joined(merged.commit, integrator)
                assert integrator.snapshot
                self._state.add_settlement(integrator.key, Settlement(integrator.snapshot, inputs))
                self._settlements = self._state.settlements()
            return Joined(merged.commit)
