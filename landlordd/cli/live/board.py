"""Holds the state of a job for the live view. It does no I/O.

Events say at once what each tenant does. Results come now and then, with the costs and whatever no event tells.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from landlordd.cli.progress import describe_call, first_line, typed_fields
from landlordd.spec import event_types as ev
from landlordd.spec.events import Event
from landlordd.spec.result import JobResult
from landlordd.spec.states import TenantStatus

_ENDINGS = {
    ev.TenantComplete: TenantStatus.COMPLETE,
    ev.TenantEscalated: TenantStatus.ESCALATED,
    ev.TenantCancelled: TenantStatus.CANCELLED,
}


@dataclass
class Row:
    """A row is what the board knows of one tenant."""

    role: str
    objective: str = ""
    depends_on: list[str] = field(default_factory=list)
    checkpoints: list[str] = field(default_factory=list)
    passed: set[str] = field(default_factory=set)
    status: TenantStatus = TenantStatus.PENDING
    attempt: int = 0
    dollars: float = 0
    last_action: ev.ToolCalled | ev.CheckpointPassed | ev.CheckpointFailed | None = None
    reason: str = ""
    """This says why the tenant last escalated or was cancelled."""
    gave_up: bool = False
    began: float | None = None
    ended: float | None = None
    seq: int = 0
    """This is the seq of the newest event or result that `status` reflects."""

    @property
    def doing(self) -> str:
        """This is worded only when the row is drawn, since most actions are replaced before that."""
        match self.last_action:
            case ev.ToolCalled(tool=tool, text=text):
                return describe_call("$" if tool == "bash" else tool, text or "")
            case ev.CheckpointPassed(checkpoint=checkpoint):
                return f"passed {checkpoint}"
            case ev.CheckpointFailed(checkpoint=checkpoint):
                return f"{checkpoint} was rejected"
        return ""


@dataclass(frozen=True)
class Notice:
    """A notice is a line above the rows, about a stage of the job or a wait."""

    text: str
    time: float
    """This is when the stage began, or when the wait ends."""


class Board:
    """The board is the state that the live view draws, built from events and results."""

    def __init__(self, result: JobResult) -> None:
        self.rows: dict[str, Row] = {}
        self.began = _seconds(result.created)
        """This is when the job was submitted or last resumed."""
        self.phase = ""
        self.stage: Notice | None = None
        """This is what the job does outside any tenant, such as its setup."""
        self.wait: Notice | None = None
        self._stage_name = ""
        self.take_result(result)

    def take_result(self, result: JobResult) -> None:
        self.result = result
        for role, tenant in result.tenants.items():
            row = self._row(role)
            row.depends_on, row.checkpoints, row.dollars = tenant.depends_on, tenant.checkpoints, tenant.dollars
            row.objective = row.objective or tenant.phase or ""
            row.passed.update(result.artifacts.get(role, ()))
            row.attempt = max(row.attempt, tenant.attempts)
            _move(row, tenant.status, result.last_seq)

    def take_event(self, event: Event) -> ev.TypedEvent | None:
        """Returns the event's typed fields, so that the caller need not read them a second time."""
        match fields := typed_fields(event):
            case ev.ToolCalled() | ev.CheckFinished():
                self.wait = None
            case ev.JobResumed():
                self._resume(_seconds(event.time))
            case ev.Progress():
                self._progress(fields.stage, fields.text or "", _seconds(event.time))
            case ev.Waiting():
                self.wait = Notice(fields.reason or "", _seconds(event.time) + fields.seconds)
            case ev.PhaseStarted():
                self.phase, self.stage = fields.title, None
            case ev.PlanReady():
                self._plan(fields.contracts)
        if isinstance(fields, ev.TenantCancelled) and fields.planned:
            self.rows.pop(fields.role, None)
            self.result.tenants.pop(fields.role, None)
        elif event.role:
            self._tenant_event(self._row(event.role), event, fields)
        return fields

    def tally(self) -> Counter[TenantStatus]:
        return Counter(row.status for row in self.rows.values())

    def _row(self, role: str) -> Row:
        if role not in self.rows:
            self.rows[role] = Row(role)
        return self.rows[role]

    def _resume(self, time: float) -> None:
        """The time for which a tenant was stopped does not count as its running time."""
        self.stage, self.wait, self.began = None, None, time
        for row in self.rows.values():
            if row.began and row.ended:
                row.began, row.ended = time - (row.ended - row.began), time

    def _progress(self, stage: str, text: str, time: float) -> None:
        since = self.stage.time if self.stage and stage == self._stage_name else time
        self.stage, self._stage_name = Notice(f"{stage}: {text}", since), stage

    def _plan(self, contracts: list[ev.ContractOutline]) -> None:
        """An edited plan takes the place of the first."""
        self.stage = None
        planned = {contract["role"]: self._row(contract["role"]) for contract in contracts}
        self.rows = planned | {role: row for role, row in self.rows.items() if role in self.result.tenants}
        for contract in contracts:
            row = planned[contract["role"]]
            row.objective, row.depends_on = contract["objective"], contract["depends_on"]
            row.checkpoints = contract["checkpoints"]

    def _tenant_event(self, row: Row, event: Event, fields: ev.TypedEvent | None) -> None:
        match fields:
            case ev.ToolCalled():
                row.last_action = fields
                _move(row, TenantStatus.RUNNING, event.seq)
            case ev.TenantStarted():
                self.stage = None
                row.attempt, row.last_action = max(row.attempt, fields.attempt), None
                row.began, row.ended = row.began or _seconds(event.time), None
                _move(row, TenantStatus.RUNNING, event.seq)
            case ev.CheckpointPassed():
                row.passed.add(fields.checkpoint)
                row.last_action = fields
            case ev.CheckpointFailed():
                row.last_action = fields
            case ev.TenantComplete() | ev.TenantEscalated() | ev.TenantCancelled():
                row.reason, row.ended = first_line(event.reason or ""), _seconds(event.time)
                row.gave_up = isinstance(fields, ev.TenantEscalated) and bool(fields.gave_up)
                _move(row, _ENDINGS[type(fields)], event.seq)


def _move(row: Row, status: TenantStatus, seq: int) -> None:
    """Events and results arrive over separate connections, and either can be the older."""
    if seq >= row.seq:
        row.status, row.seq = status, seq


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
