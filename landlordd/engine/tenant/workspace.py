"""One tenant's files: filling its work dir, and taking snapshots of it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from landlordd.engine.containers.checks import run_start, spec_for
from landlordd.engine.containers.container import KeepsDying, ManagedContainer
from landlordd.engine.containers.network import Network
from landlordd.engine.job.run import Run
from landlordd.engine.tenant.assignment import ASIDE
from landlordd.sandbox.files import CannotSave, Captured, capture, fill
from landlordd.sandbox.protocol import Refused, Sandbox, SandboxError
from landlordd.store.journal.records import TenantRecord

_SALVAGE_SECONDS = 20
_FILES_KEPT = "Your files are as you left them; /tmp and background processes are gone."
_FILES_RESTORED = (
    "The files in /workspace are as they were saved after your last finished call; what an interrupted call "
    "changed may be missing. Not saved, and so gone: ignored files, your own git commits, what you installed or "
    "put in $HOME, /tmp and background processes."
)
_FILES_RESET = "All that you changed or installed in the old one is gone, and so are /tmp and background processes."


class Workspace:
    def __init__(
        self,
        run: Run,
        record: TenantRecord,
        aside: Mapping[str, Callable[[], bytes] | str],
        *,
        delivers_files: bool,
    ) -> None:
        assert record.start
        self._run = run
        self._record = record
        self._start = record.start
        self._aside = aside
        self._delivers_files = delivers_files
        self.keeps_files = run.services.backend.keeps_files
        """Whether the work dir outlives its container. If not, the latest snapshot is all that does."""
        role = record.role if record.listed else None
        if record.filled and not run.services.backend.has_files(run.id, record.work_dir):
            run.roster.update(record, filled=False)
        self.network = Network(run.services.settings, run.journal, role)
        spec = replace(spec_for(run, record.work_dir), egress=self.network.gate, trim=record.trim)
        self.container = ManagedContainer(run, spec, self._furnish, role=role)
        self.start_failure: str | None = None

    @property
    def replacement_note(self) -> str:
        """What the model must know once it has a new container."""
        left = _FILES_KEPT if self.keeps_files else _FILES_RESTORED if self._delivers_files else _FILES_RESET
        return f"Your container was replaced. {left}"

    async def _furnish(self, sandbox: Sandbox) -> None:
        run, record = self._run, self._record
        if not record.filled:
            await fill(sandbox, run.snapshots, self._start, files=record.snapshot, setup=run.setup)
            for name, read in self._aside.items():
                content = await (run.snapshots.read(read) if isinstance(read, str) else asyncio.to_thread(read))
                with suppress(Refused):  # the starting files may have taken the folder's name
                    await sandbox.write_bytes(f"{ASIDE}/{name}", content)
        run.roster.update(record, filled=self.keeps_files, trim=False)
        self.start_failure = await run_start(run, sandbox)

    @asynccontextmanager
    async def frozen(self) -> AsyncIterator[Captured]:
        """A snapshot, with the tenant's processes stopped until the block is left. Raises CannotSave."""
        if not (self._record.touched and self._delivers_files):
            with self.container.giving_way():
                yield Captured(self._record.snapshot or self._start, [], 0)  # A workflow may have given it files.
            return
        pause = AsyncExitStack()

        async def take(sandbox: Sandbox) -> Captured:
            await pause.enter_async_context(sandbox.paused())
            return await self._capture(sandbox)

        try:
            captured = await self.container.repeat(take)
            with self.container.giving_way():
                yield captured
        finally:
            # The snapshot stands even if the container has gone since.
            with suppress(SandboxError):
                await pause.aclose()

    async def _capture(self, sandbox: Sandbox) -> Captured:
        run, record = self._run, self._record
        room = run.job.limits.disk - record.stored_bytes
        captured = await capture(sandbox, run.snapshots, self._start, setup=run.setup, max_bytes=room)
        run.roster.update(record, snapshot=captured.commit, stored_bytes=record.stored_bytes + captured.stored_bytes)
        return captured

    async def save_step(self) -> str | None:
        """After a call that may have changed files, so that a lost container costs no more than the call in hand.

        Returns a warning for the model if they cannot be saved. Raises SandboxError.
        """
        sandbox = self.container.latest
        if self.keeps_files or not self._delivers_files or sandbox is None:
            return None
        try:
            async with sandbox.paused():
                await self._capture(sandbox)
        except CannotSave as error:
            return f"[Your files cannot be saved, so a lost container would undo this call and later ones: {error}]"
        return None

    async def salvage(self) -> None:
        """Save unfinished work, so that it can be looked at, if its container is still there to ask."""
        sandbox = self.container.live
        if sandbox and self._record.touched and self._delivers_files:
            with suppress(SandboxError, CannotSave, TimeoutError):
                async with asyncio.timeout(_SALVAGE_SECONDS), sandbox.paused():
                    await self._capture(sandbox)

    async def drop_bulk(self) -> None:
        """After a breach of the disk limit: free the space now, as there may be no other attempt to do it."""
        self._run.roster.update(self._record, trim=True, stored_bytes=0)
        await self.container.trim()
        if not self.keeps_files:
            return
        with suppress(SandboxError, KeepsDying):
            await self.container.sandbox()
            await self.salvage()
