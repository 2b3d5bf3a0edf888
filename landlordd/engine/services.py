"""What all the jobs of one engine share."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from weakref import WeakValueDictionary

from landlordd.agent.tools.toolbox import Toolbox
from landlordd.engine.budget.quotas import Accounts
from landlordd.engine.containers.slots import Slots
from landlordd.engine.schemas import Schemas
from landlordd.engine.workflows.catalog import Defined
from landlordd.model.backoff import Backoff
from landlordd.model.prices import Prices
from landlordd.model.protocol import Model
from landlordd.sandbox.protocol import Backend
from landlordd.spec.settings import Settings
from landlordd.store.journal.database import Database


async def until_cancelled() -> NoReturn:
    while True:
        await asyncio.Event().wait()


class Activity:
    """Counts work of one kind that is under way, so that a stop can give it time to finish."""

    def __init__(self) -> None:
        self.count = 0
        self._idle = asyncio.Event()
        self._idle.set()

    @contextmanager
    def during(self) -> Iterator[None]:
        self.count += 1
        self._idle.clear()
        try:
            yield
        finally:
            self.count -= 1
            if not self.count:
                self._idle.set()

    async def let_finish(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                while self.count:
                    await self._idle.wait()
        except TimeoutError:
            pass


@dataclass
class Services:
    settings: Settings
    database: Database
    backend: Backend
    model: Model
    prices: Prices
    slots: Slots
    accounts: Accounts
    tools: Toolbox
    schemas: Schemas = field(default_factory=Schemas)
    backoff: Backoff = field(default_factory=Backoff)
    calls: Activity = field(default_factory=Activity)
    """Model calls in flight."""
    setups: WeakValueDictionary[Path, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    """Held while a setup is made, so that jobs with the same inputs make it once."""
    workflows: dict[str, Defined] = field(default_factory=dict)
    """Functions that can be run by name, in this process."""
    stopping: bool = False

    async def hold_if_stopping(self) -> None:
        """Begin nothing that the stop would cut short."""
        if self.stopping:
            await until_cancelled()

    def job_dir(self, job: str) -> Path:
        return self.settings.state_dir / "jobs" / job
