"""One tenant's files: filling its work dir, and taking snapshots of it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from landlordd.agent.prompts import notes
from landlordd.agent.prompts.tools import step_not_saved
from landlordd.engine.containers.container import Containers, KeepsDying, ManagedContainer
from landlordd.engine.containers.environment import Container, Contents, Environment, ExtraFiles
from landlordd.engine.tenant.roster import Roster
from landlordd.sandbox.files import CannotSave, Captured, capture
from landlordd.sandbox.files.new_files import new_files
from landlordd.sandbox.protocol import Sandbox, SandboxError
from landlordd.spec.event_types import JobWarning
from landlordd.spec.text import digest
from landlordd.store.journal.records import TenantRecord

_SALVAGE_SECONDS = 20


class Workspace:
    """A workspace is a tenant's work dir, with its container and its network, for the length of one attempt."""

    def __init__(
        self,
        containers: Containers,
        roster: Roster,
        record: TenantRecord,
        extra: ExtraFiles,
        *,
        delivers_files: bool,
        offline: bool = False,
        environment: Environment | None = None,
    ) -> None:
        assert record.start
        self._containers = containers
        self._roster = roster
        self._record = record
        self._start = record.start
        self._extra = extra
        self._start_failure: str | None = None
        self.delivers_files = delivers_files
        self.keeps_files = containers.backend.keeps_files
        """This says whether the work dir outlives its container. If not, the latest snapshot is all that does."""
        role = record.role if record.listed else None
        self.network = containers.network(role, "none" if offline else None, has_credentials=not offline)
        self.container = ManagedContainer(
            containers,
            record.work_dir,
            self.network.proxy,
            self._contents,
            environment=environment,
            on_ready=self._on_ready,
            trim=record.trim,
            role=role,
        )
        self._notice_deletion()

    @property
    def environment_key(self) -> str:
        """This is the same for all of one user's containers that have the same programs."""
        containers = self._containers
        environment, setup = containers.environment, containers.setup
        return digest(containers.journal.owner, environment.image, environment.env, setup and setup.id)

    async def top_of_tree(self) -> list[str]:
        return await self._containers.snapshots.top(self._record.snapshot or self._start)

    @property
    def has_setup(self) -> bool:
        return self._containers.setup is not None

    def _notice_deletion(self) -> None:
        """Someone may have deleted the work dir on the host, as while the daemon was down."""
        record = self._record
        if not record.filled or self._containers.has_files(record.work_dir):
            return
        with self._containers.journal.transaction():
            self._roster.update(record, filled=False, files_lost=record.touched)
            if record.touched:
                left = "its last saved files" if record.snapshot else "its starting files"
                text = (
                    f"{record.role}: its work dir was deleted, so it continues from {left} and must redo later changes"
                )
                self._roster.emit(record, JobWarning(role=record.role, text=text))

    def _contents(self) -> Contents | None:
        self._notice_deletion()
        return None if self._record.filled else Contents(self._start, self._record.snapshot, extra=self._extra)

    def _on_ready(self, container: Container) -> None:
        self._roster.update(self._record, filled=self.keeps_files, trim=False)
        self._start_failure = container.start_failure

    def take_news(self) -> list[str]:
        """Return what the model must be told of its container. Call it in the transaction that stores the note."""
        record, container, news = self._record, self.container, []
        if record.files_lost:
            news.append(notes.files_lost(has_snapshot=record.snapshot is not None))
            self._roster.update(record, files_lost=False)
        elif container.replaced:
            unkept = notes.FILES_RESTORED if self.delivers_files else notes.FILES_RESET
            news.append(notes.container_replaced(notes.FILES_KEPT if self.keeps_files else unkept, container.last_loss))
        if self._start_failure:
            news.append(self._start_failure)
        container.replaced, self._start_failure = False, None
        return news

    @property
    def has_news(self) -> bool:
        return bool(self._record.files_lost or self.container.replaced or self._start_failure)

    @asynccontextmanager
    async def frozen(self) -> AsyncIterator[Captured]:
        """Take a snapshot, and keep the tenant's processes stopped until the block is left. Raises CannotSave."""
        if not (self._record.touched and self.delivers_files):
            with self.container.giving_way():
                yield Captured(self._record.snapshot or self._start, [], 0)  # A workflow may have given it files.
            return
        pause = AsyncExitStack()

        async def take(container: Container) -> Captured:
            await pause.enter_async_context(container.sandbox.paused())
            return await self._capture(container.sandbox)

        try:
            captured = await self.container.repeat(take)
            with self.container.giving_way():
                yield captured
        finally:
            # The snapshot stands even if the container has gone since.
            with suppress(SandboxError):
                await pause.aclose()

    async def _capture(self, sandbox: Sandbox) -> Captured:
        environment, record = self._containers.environment, self._record
        allowed = environment.limits.disk - record.stored_bytes
        saved = await capture(sandbox, environment.snapshots, self._start, setup=environment.setup, max_bytes=allowed)
        self._roster.update(record, snapshot=saved.commit, stored_bytes=record.stored_bytes + saved.stored_bytes)
        return saved

    async def new_files(self) -> list[str]:
        """Return the paths that a snapshot would add, or none if nothing has been added lately. Raises CannotSave."""
        sandbox = self.container.live
        if sandbox is None or not self.delivers_files:
            return []
        return await new_files(sandbox, self._containers.snapshots, self._start, self._containers.setup)

    async def save_step(self) -> str | None:
        """Save after a call that may have changed files, so that a lost container costs only the call in hand.

        Returns a warning for the model if they cannot be saved. Raises SandboxError.
        """
        sandbox = self.container.latest
        if self.keeps_files or not self.delivers_files or sandbox is None:
            return None
        try:
            async with sandbox.paused():
                await self._capture(sandbox)
        except CannotSave as error:
            return step_not_saved(error)
        return None

    async def salvage(self) -> None:
        """Save unfinished work, so that it can be looked at, if its container is still there to ask."""
        sandbox = self.container.live
        if sandbox and self._record.touched and self.delivers_files:
            with suppress(SandboxError, CannotSave, TimeoutError):
                async with asyncio.timeout(_SALVAGE_SECONDS), sandbox.paused():
                    await self._capture(sandbox)

    async def drop_bulk(self) -> None:
        """Free the space at once after a breach of the disk limit, as there may be no other attempt to do it."""
        self._roster.update(self._record, trim=True, stored_bytes=0)
        await self.container.trim()
        if not self.keeps_files:
            return
        with suppress(SandboxError, KeepsDying):
            await self.container.ready()
            await self.salvage()
