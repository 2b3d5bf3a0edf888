"""A job of 300 tenants and 50,000 events, written straight into a daemon's journal.

To run it for real would take an hour. The job is submitted for real, and only its history is made up.
"""

import heapq
import random
from contextlib import closing
from datetime import UTC, datetime, timedelta

from landlordd.engine.tenant.roster import Roster
from landlordd.spec.contract import Checkpoint, Contract
from landlordd.spec.event_types import typed
from landlordd.spec.events import EventType
from landlordd.spec.job import Budget, Job, Submission
from landlordd.spec.states import JobStatus, TenantStatus
from landlordd.store.journal.calls import Calls
from landlordd.store.journal.database import Database
from landlordd.store.journal.jobs import Jobs
from tests.support.daemons import Daemon, eventually

STAGES = {"survey": 12, "port": 144, "test": 120, "review": 23, "release": 1}
EVENTS = 50_000

_SLOTS = 32
_STEPS = 150
"""For each tenant; with its other events that makes a little over EVENTS."""


def add_large_job(daemon: Daemon) -> str:
    """Restarts the daemon, and returns the job's id."""
    chance = random.Random(0)
    contracts = _contracts(chance)
    work = Job(
        goal="Port every service to the new logging library", contracts=contracts, budget=Budget(max_dollars=400)
    )
    job = daemon.client.submit(Submission(job=work, approve=True)).id
    eventually(lambda: daemon.client.status(job).status == JobStatus.WAITING)
    daemon.stop()
    with closing(Database(daemon.state_dir / "journal.sqlite")) as database, database.transaction():
        _History(database, job, chance).write(contracts)
    daemon.start()
    assert daemon.client.status(job).last_seq >= EVENTS
    return job


def _contracts(chance: random.Random) -> list[Contract]:
    contracts, before = [], []
    for stage, size in STAGES.items():
        roles = [f"{stage}-{number:03}" for number in range(1, size + 1)]
        for role in roles:
            needs = before if size == 1 else chance.sample(before, min(len(before), chance.randint(1, 3)))
            checkpoints = [Checkpoint(name="tests-pass", verify="make test")]
            contracts.append(
                Contract(role=role, objective=f"Do the {stage}", depends_on=needs, checkpoints=checkpoints)
            )
        before = roles
    return contracts


class _History:
    """Times are seconds from now."""

    def __init__(self, database: Database, job: str, chance: random.Random) -> None:
        self._database = database
        self._journal = Jobs(database).journal(job)
        self._calls = Calls(database, job, self._journal.row()["owner"])
        self._roster = Roster(self._journal)
        self._chance = chance
        self._began = datetime.now(UTC)
        self._events: list[tuple[float, EventType, dict[str, object]]] = [(0, EventType.PLAN_APPROVED, {})]
        self._steps: list[tuple[float, int]] = []

    def write(self, contracts: list[Contract]) -> None:
        slots, ends = [0.0] * _SLOTS, {}
        for contract in contracts:
            start = max([heapq.heappop(slots), *(ends[role] for role in contract.depends_on)])
            ends[contract.role] = self._tenant(contract, start + 0.1)
            heapq.heappush(slots, ends[contract.role])
        end = max(ends.values())
        self._events.append((end, EventType.JOB_COMPLETE, {"status": "complete"}))
        for second, kind, fields in sorted(self._events, key=lambda event: event[0]):
            self._journal.emit(typed({"type": kind, **fields}), time=self._time(second))
        for second, tenant in sorted(self._steps):
            number = self._calls.reserve(tenant, 1, "claude-opus-5-5", self._chance.uniform(0, 0.012), 900, 120)
            self._database.write(
                "UPDATE calls SET confirmed = 1, time = ? WHERE number = ?", [self._time(second), number]
            )
        self._journal.set_status(JobStatus.COMPLETE)
        self._database.write("UPDATE jobs SET ended = ? WHERE id = ?", [self._time(end), self._journal.job])

    def _tenant(self, contract: Contract, second: float) -> float:
        """Returns when it ends."""
        record = self._roster.get_or_create(f"contract:{contract.role}", contract)
        attempts = 1 + (self._chance.random() < 0.1)
        pace = self._chance.uniform(0.4, 2)

        def emit(kind: EventType, **fields: object) -> None:
            self._events.append((second, kind, {"role": record.role, **fields}))

        for attempt in range(1, attempts + 1):
            emit(EventType.TENANT_STARTED, attempt=attempt)
            for step in range(_STEPS // attempts):
                second += pace
                command = f"pytest -q services/{record.role}/test_{step}.py"
                emit(EventType.TOOL_CALLED, tool="bash", text=command)
                self._converse(record.number, attempt, command)
                self._steps.append((second, record.number))
                if step % 10 == 0:
                    emit(EventType.EGRESS_ALLOWED, host=f"mirror{step % 3}.example.com", port=443)
            is_last = attempt == attempts
            emit(EventType.CHECK_FINISHED, command="make test", passed=is_last, seconds=4, output="test ... ok\n" * 200)
            emit(
                EventType.CHECKPOINT_PASSED if is_last else EventType.CHECKPOINT_FAILED,
                checkpoint="tests-pass",
                reason="",
            )
            if not is_last:
                emit(EventType.TENANT_EVICTED, attempt=attempt, reason="tests-pass was rejected 3 times")
        emit(EventType.TENANT_COMPLETE)
        self._roster.update(record, status=TenantStatus.COMPLETE, attempt=attempts, passed={"tests-pass": {}})
        return second

    def _converse(self, tenant: int, attempt: int, command: str) -> None:
        call = {"type": "tool_use", "name": "bash", "input": {"command": command}}
        self._journal.append(tenant, attempt, "reply", {"content": [call]})
        self._journal.append(tenant, attempt, "result", {"tool": "bash", "text": "3 passed", "is_error": False})

    def _time(self, second: float) -> str:
        return (self._began + timedelta(seconds=second)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
