"""What the ledgers of one user's jobs share: the daily quota, and the calls that are in flight against it."""

import asyncio
from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from landlordd.model.messages import Usage
from landlordd.spec import users
from landlordd.spec.api import QuotaUse
from landlordd.spec.settings import Quotas
from landlordd.store.journal.calls import dollars_since
from landlordd.store.journal.database import Database

EVERYONE_ELSE = "default"


def quota_of(quotas: Quotas, uid: int) -> float | None:
    """A table's entry for the uid overrides that for the name, which overrides its default. This may block."""
    if isinstance(quotas, dict):
        keys = (str(uid), users.name_of(uid), EVERYONE_ELSE)
        quotas = next((quotas[key] for key in keys if key in quotas), None)
    return None if isinstance(quotas, str) else quotas


class Meter:
    """The meter holds sums over all users since the engine started."""

    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self.dollars: dict[str, float] = {}
        self.tokens: Counter[tuple[str, str]] = Counter()
        """By model and kind."""
        self.endings: Counter[str] = Counter()

    def count(self, model: str, dollars: float, usage: Usage) -> None:
        self.calls[model] += 1
        self.dollars[model] = self.dollars.get(model, 0) + dollars
        self.tokens.update({(model, kind.removesuffix("_tokens")): count for kind, count in asdict(usage).items()})


class Account:
    """An account holds one user's quota, and counts the calls that are in flight against it."""

    def __init__(self, database: Database, owner: int, quota: float | None, meter: Meter) -> None:
        self.quota = quota
        self.meter = meter
        self.in_flight = 0
        self.landed = asyncio.Event()
        self._database = database
        self._owner = owner

    def use(self) -> QuotaUse:
        """Days begin at midnight UTC, and a call counts for the day on which it was made."""
        today = datetime.now(UTC).date()
        taken = dollars_since(self._database, self._owner, today.isoformat())
        return QuotaUse(dollars=self.quota, taken=taken, renews=f"{today + timedelta(days=1)}T00:00:00.000Z")


class Accounts:
    """This holds the account of each user who has used the engine."""

    def __init__(self, database: Database, quotas: Quotas) -> None:
        self.meter = Meter()
        self._database = database
        self._quotas = quotas
        self._by_owner: dict[int, Account] = {}
        self._lookups: dict[int, asyncio.Future[float | None]] = {}

    async def of(self, owner: int) -> Account:
        if owner not in self._by_owner:
            quota = await self._quota_of(owner)
            self._by_owner.setdefault(owner, Account(self._database, owner, quota, self.meter))
        return self._by_owner[owner]

    async def _quota_of(self, owner: int) -> float | None:
        if not isinstance(self._quotas, dict):
            return quota_of(self._quotas, owner)
        # A table needs the user's name, and the name service may be slow. Each user waits in one thread at most.
        if owner not in self._lookups:
            self._lookups[owner] = asyncio.ensure_future(asyncio.to_thread(quota_of, self._quotas, owner))
        return await asyncio.shield(self._lookups[owner])
