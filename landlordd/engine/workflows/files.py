"""A workflow's files: one snapshot, which moves on as work is merged into it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from landlordd.engine.merge.merger import Flow, Joined

T = TypeVar("T")


class Files:
    """Nested workflows share their parent's."""

    def __init__(self, flow: Flow, key: str, start: str, *, delivered: bool) -> None:
        self._flow = flow
        self._journal = flow.run.journal
        self._head = f"files:{key}"
        self._under_way = f"merging:{key}"
        self._turn = asyncio.Lock()
        self.delivered = delivered
        """Whether these are the job's result, and not one tenant's."""
        if self._journal.recall(self._head) is None:
            self._journal.remember(self._head, start)

    @property
    def head(self) -> str:
        return str(self._journal.recall(self._head))

    async def take(self, call: str, commits: list[str], conclude: Callable[[Joined], T]) -> T:
        """Merge these in, all or none. `conclude` runs in the transaction that moves the files on."""
        async with self._turn:
            # After a restart, the merge that was with an integrator goes first again.
            if interrupted := self._journal.recall(self._under_way):
                self._move(await self._join(*interrupted))
            joined = await self._join(call, commits)
            with self._journal.transaction():
                self._move(joined)
                return conclude(joined)

    async def _join(self, call: str, commits: list[str]) -> Joined:
        flow, journal, head = self._flow, self._journal, self.head
        onto = journal.recall(f"onto:{call}")
        if onto is None and not (merged := await flow.clean_merge([head, *commits])).conflicts:
            return Joined(merged.commit)
        # An integrator is known by what it was given, so one that is resumed must be given the same.
        with journal.transaction():
            journal.remember(f"onto:{call}", onto or head)
            journal.remember(self._under_way, [call, commits])
        try:
            joined = await flow.join([onto or head, *commits])
            return joined if joined.failed else await flow.join([head, joined.commit])
        except asyncio.CancelledError:
            if not flow.is_ending:
                journal.remember(self._under_way, None)
            raise

    def _move(self, joined: Joined) -> None:
        with self._journal.transaction():
            self._journal.remember(self._under_way, None)
            if not joined.failed:
                self._journal.remember(self._head, joined.commit)
