"""The stored ledger: a row for each model call.

A row is written, at the most that the call can cost, before the call is made. It is confirmed with the true
usage when the reply arrives, and deleted if the API surely charged nothing. After a crash it simply stays
unconfirmed. A call that the API broke off, or that only kept the prompt cache warm, is paid for but is not a step.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from landlordd.spec.result import Cost, Spend
from landlordd.store.journal.database import Database, now

Grouping = Literal["user", "job", "model"]

_COLUMNS = {"user": "owner", "job": "job", "model": "model"}
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_SUMS = ", ".join(
    [
        "round(total(dollars * confirmed), 9) AS dollars",
        "round(total(dollars * NOT confirmed), 9) AS unconfirmed_dollars",
        "total(confirmed * is_step) AS steps",
        *(f"total({column} * confirmed) AS {column}" for column in _TOKENS),
    ]
)


@dataclass(frozen=True)
class Amount:
    """An amount is what some calls took, or may have taken, from a budget."""

    dollars: float = 0
    steps: int = 0
    tokens: int = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.dollars + other.dollars, self.steps + other.steps, self.tokens + other.tokens)

    @staticmethod
    def total(amounts: Collection["Amount"]) -> "Amount":
        """Every call adds up those in flight, and this is several times as fast as `sum` with `+`."""
        dollars, steps = sum(each.dollars for each in amounts), sum(each.steps for each in amounts)
        return Amount(dollars, steps, sum(each.tokens for each in amounts))


class PaidCall(NamedTuple):
    """A paid call is one whose usage was confirmed. Its prompt tokens include those of the cache."""

    model: str
    dollars: float
    prompt_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class Calls:
    """This writes and sums the ledger rows of one job."""

    def __init__(self, database: Database, job: str, owner: int, batch: str | None = None) -> None:
        self._database = database
        self._job = job
        self._owner = owner
        self._batch = batch

    def reserve(
        self, tenant: int, attempt: int, model: str, dollars: float, prompt: int, output: int, *, is_step: bool = True
    ) -> int:
        return self._database.write(
            "INSERT INTO calls"
            " (job, owner, tenant, attempt, model, time, dollars, input_tokens, output_tokens, is_step, batch)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [self._job, self._owner, tenant, attempt, model, now(), dollars, prompt, output, is_step, self._batch],
        )

    def confirm(self, number: int, dollars: float, tokens: dict[str, int], *, is_step: bool = True) -> None:
        assignments = ", ".join(f"{column} = ?" for column in _TOKENS)
        self._database.write(
            f"UPDATE calls SET confirmed = 1, dollars = ?, is_step = ?, {assignments} WHERE number = ?",
            [dollars, is_step, *(tokens[column] for column in _TOKENS), number],
        )

    def release(self, number: int) -> None:
        self._database.write("DELETE FROM calls WHERE number = ?", [number])

    def taken(self) -> Amount:
        sql = f"SELECT total(dollars), total(is_step), total({' + '.join(_TOKENS)}) FROM calls WHERE job = ?"
        dollars, steps, tokens = self._database.read(sql, [self._job])[0]
        return Amount(dollars, int(steps), int(tokens))

    def unconfirmed_dollars(self) -> float:
        sql = "SELECT total(dollars) FROM calls WHERE job = ? AND NOT confirmed"
        return float(self._database.read(sql, [self._job])[0][0])

    def confirmed_in(self, tenant: int, attempt: int) -> float:
        sql = "SELECT total(dollars) FROM calls WHERE job = ? AND tenant = ? AND attempt = ? AND confirmed"
        return float(self._database.read(sql, [self._job, tenant, attempt])[0][0])

    def steps_in(self, tenant: int, attempt: int) -> int:
        sql = "SELECT total(is_step) FROM calls WHERE job = ? AND tenant = ? AND attempt = ? AND confirmed"
        return int(self._database.read(sql, [self._job, tenant, attempt])[0][0])


def cost_of(database: Database, job: str, in_flight: Collection[int] = ()) -> Cost:
    """Calls that are still in flight are not yet unconfirmed, so they are left out."""
    sql = f"SELECT {_SUMS} FROM calls WHERE job = ? AND number NOT IN ({', '.join('?' * len(in_flight))})"
    return Cost(**database.read(sql, [job, *in_flight])[0])


def dollars_by_tenant(database: Database, job: str) -> dict[int, float]:
    sql = "SELECT tenant, round(total(dollars), 9) FROM calls WHERE job = ? AND confirmed GROUP BY tenant"
    return {row[0]: row[1] for row in database.read(sql, [job])}


def paid_calls(database: Database, job: str) -> dict[tuple[int, int], list[PaidCall]]:
    """Return the calls by tenant and attempt: first those that were steps, in order, and then the others."""
    sql = (
        "SELECT tenant, attempt, model, dollars, input_tokens + cache_read_tokens + cache_write_tokens, output_tokens,"
        " cache_read_tokens, cache_write_tokens FROM calls WHERE job = ? AND confirmed ORDER BY is_step DESC, number"
    )
    calls: dict[tuple[int, int], list[PaidCall]] = {}
    for tenant, attempt, *call in database.read(sql, [job]):
        calls.setdefault((tenant, attempt), []).append(PaidCall(*call))
    return calls


def dollars_since(database: Database, owner: int, since: str) -> float:
    """Calls in flight and unconfirmed ones count at the most that they can cost."""
    sql = "SELECT round(total(dollars), 9) FROM calls WHERE owner = ? AND time >= ?"
    return float(database.read(sql, [owner, since])[0][0])


def dollars_of_batch(database: Database, batch: str) -> float:
    """Calls in flight and unconfirmed ones count at the most that they can cost."""
    return float(database.read("SELECT round(total(dollars), 9) FROM calls WHERE batch = ?", [batch])[0][0])


def spend(database: Database, owner: int | None, by: Grouping, since: str | None) -> list[Spend]:
    rows = database.read(
        f"SELECT CAST({_COLUMNS[by]} AS TEXT) AS key, {_SUMS} FROM calls"
        " WHERE owner = coalesce(?, owner) AND time >= ? GROUP BY key ORDER BY 2 DESC, key",
        [owner, since or ""],
    )
    return [Spend(**row) for row in rows]
