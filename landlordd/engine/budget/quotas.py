"""The caps that the ledgers of several jobs share: a user's daily quota, and the cap of a batch."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from math import inf
from typing import ClassVar
from weakref import WeakValueDictionary

from landlordd.model.messages import Usage
from landlordd.spec import users
from landlordd.spec.api import QuotaUse
from landlordd.spec.result import Cap
from landlordd.spec.settings import Quotas
from landlordd.store.journal.batches import cap_of
from landlordd.store.journal.calls import dollars_of_batch, dollars_since
from landlordd.store.journal.database import Database

EVERYONE_ELSE = "default"


def quota_of(quotas: Quotas, uid: int) -> float | None:
    """A table's entry for the uid overrides that for the name, which overrides its default. This may block."""
    if isinstance(quotas, dict):
        keys = (str(uid), users.name_of(uid), EVERYONE_ELSE)
        quotas = next((quotas[key] for key in keys if key in quotas), None)
    return None if isinstance(quotas, str) else quotas


class UsageTotals:
    """These are sums over all users since the engine started."""

    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self.dollars: dict[str, float] = {}
        self.tokens: Counter[tuple[str, str]] = Counter()
        """Tokens are counted by model and kind."""
        self.endings: Counter[str] = Counter()

    def count(self, model: str, dollars: float, usage: Usage) -> None:
        self.calls[model] += 1
        self.dollars[model] = self.dollars.get(model, 0) + dollars
        self.tokens.update({(model, kind.removesuffix("_tokens")): count for kind, count in asdict(usage).items()})


class SharedCap(ABC):
    """A shared cap is one that several jobs spend from. It counts the calls that are in flight against it."""

    name: ClassVar[Cap]

    def __init__(self) -> None:
        self.in_flight = 0
        self.landed = asyncio.Event()

    @abstractmethod
    def left(self) -> float:
        """Return the dollars that are neither spent nor reserved, which is infinity if there is no cap."""

    @abstractmethod
    def refusal(self) -> str:
        """Say why a job stops that cannot pay for its next call from this."""


class BatchAccount(SharedCap):
    """This holds the cap of one batch, and the turns in which its jobs run."""

    name = "batch_dollars"

    def __init__(self, database: Database, batch: str, turns: int) -> None:
        super().__init__()
        self.turns = asyncio.Semaphore(turns)
        """Only so many of its jobs are under way at once, so that a cap leaves finished jobs and not half-done ones."""
        self._database = database
        self._batch = batch

    def left(self) -> float:
        cap = cap_of(self._database, self._batch)
        return inf if cap is None else cap - dollars_of_batch(self._database, self._batch)

    def refusal(self) -> str:
        cap = cap_of(self._database, self._batch)
        return f"the budget is spent: the batch's cap of ${cap:g} leaves no room for another model call"


class Account(SharedCap):
    """An account holds one user's quota."""

    name = "quota"

    def __init__(self, database: Database, owner: int, quota: float | None, totals: UsageTotals) -> None:
        super().__init__()
        self.quota = quota
        self.totals = totals
        self._database = database
        self._owner = owner

    def use(self) -> QuotaUse:
        """Days begin at midnight UTC, and a call counts for the day on which it was made."""
        today = datetime.now(UTC).date()
        taken = dollars_since(self._database, self._owner, today.isoformat())
        return QuotaUse(dollars=self.quota, taken=taken, renews=f"{today + timedelta(days=1)}T00:00:00.000Z")

    def left(self) -> float:
        return inf if self.quota is None else self.quota - self.use().taken

    def refusal(self) -> str:
        return (
            f"the user's daily quota of ${self.quota:g} leaves no room for another model call: "
            "resume the job after midnight UTC, or ask the operator for more"
        )


class Accounts:
    """This holds the account of each user who has used the engine, and of each batch that is under way."""

    def __init__(self, database: Database, quotas: Quotas) -> None:
        self.totals = UsageTotals()
        self._database = database
        self._quotas = quotas
        self._by_owner: dict[int, Account] = {}
        self._lookups: dict[int, asyncio.Future[float | None]] = {}
        self._by_batch: WeakValueDictionary[str, BatchAccount] = WeakValueDictionary()

    def of_batch(self, batch: str, turns: int) -> BatchAccount:
        return self._by_batch.setdefault(batch, BatchAccount(self._database, batch, turns))

    async def of(self, owner: int) -> Account:
        if owner not in self._by_owner:
            quota = await self._quota_of(owner)
            self._by_owner.setdefault(owner, Account(self._database, owner, quota, self.totals))
        return self._by_owner[owner]

    async def _quota_of(self, owner: int) -> float | None:
        if not isinstance(self._quotas, dict):
            return quota_of(self._quotas, owner)
        # A table needs the user's name, and the name service may be slow. Each user waits in one thread at most.
        if owner not in self._lookups:
            self._lookups[owner] = asyncio.ensure_future(asyncio.to_thread(quota_of, self._quotas, owner))
        return await asyncio.shield(self._lookups[owner])
