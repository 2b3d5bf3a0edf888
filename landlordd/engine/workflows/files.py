"""A workflow's files: one snapshot, which moves on as work is merged into it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from landlordd.engine.merge.merger import Joined, Merger
from landlordd.engine.stopping import StopSignal
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import PendingMerge

T = TypeVar("T")


class WorkflowFiles:
    """These are the files of one workflow. Nested workflows share their parent's."""

    def __init__(
        self, journal: Journal, merger: Merger, stop: StopSignal, key: str, start: str, *, delivered: bool
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._merger = merger
        self._stop = stop
        self._key = key
        self._start = start
        self._turn = asyncio.Lock()
        self.delivered = delivered
        """This says whether these are the job's result, and not one tenant's."""
        if self._state.workflow_files(key) is None:
            self._state.set_workflow_files(key, start)

    @property
    def head(self) -> str:
        return self._state.workflow_files(self._key) or self._start

    async def take(self, call: str, commits: list[str], conclude: Callable[[Joined], T]) -> T:
        """Merge these in, all or none. `conclude` runs in the transaction that moves the files on."""
        async with self._turn:
            # After a restart, the merge that was with an integrator goes first again.
            if interrupted := self._state.pending_merge(self._key):
                self._move(await self._join(*interrupted))
            joined = await self._join(call, commits)
            with self._journal.transaction():
                self._move(joined)
                return conclude(joined)

    async def _join(self, call: str, commits: list[str]) -> Joined:
        merger, state, head = self._merger, self._state, self.head
        onto = state.merge_target(call)
        if onto is None and not (merged := await merger.clean_merge([head, *commits])).conflicts:
            return Joined(merged.commit)
        # An integrator is known by what it was given, so one that is resumed must be given the same.
        with self._journal.transaction():
            state.set_merge_target(call, onto or head)
            state.set_pending_merge(self._key, PendingMerge(call, commits))
        try:
            joined = await merger.join([onto or head, *commits])
            return joined if joined.failed else await merger.join([head, joined.commit])
        except asyncio.CancelledError:
            if not self._stop.is_ending:
                state.set_pending_merge(self._key, None)
            raise

    def _move(self, joined: Joined) -> None:
        with self._journal.transaction():
            self._state.set_pending_merge(self._key, None)
            if not joined.failed:
                self._state.set_workflow_files(self._key, joined.commit)
