"""All that the first screen of a job needs, in a size that grows with its tenants and not with its events."""

from collections.abc import Sequence

from landlordd.agent.tools.tool import CHECKPOINT_PREFIX
from landlordd.engine.views import timeline
from landlordd.spec.events import Event, EventType
from landlordd.spec.network import permits
from landlordd.spec.result import JobResult
from landlordd.spec.states import TenantStatus
from landlordd.spec.verdict import verdict_of
from landlordd.spec.views import CheckRun, Claim, Overview, Sketch
from landlordd.store.journal import queries
from landlordd.store.journal.database import now
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.queries import Fields

_CLAIMS = (EventType.CHECKPOINT_PASSED, EventType.CHECKPOINT_FAILED)
_CHATTER = (EventType.TOOL_CALLED, EventType.EGRESS_ALLOWED)
_RECENT = 500
_MAX_LISTED = 1000


def overview_of(journal: Journal, result: JobResult) -> Overview:
    events = queries.events_of_kind(journal, {*timeline.KINDS, *_CLAIMS})
    recent = [] if result.status.has_ended else queries.latest_events(journal, _RECENT)
    tenants = _sketches(result, events, recent)
    moment = now()
    spans = timeline.spans_of(events)
    timeline.mark_critical_path(spans, {tenant.role: tenant.depends_on for tenant in tenants}, moment)
    destinations = queries.destinations(journal)
    for each in destinations:
        if each.allow and permits(result.network, each.host, each.port):
            each.allow = None
    return Overview(
        result=result,
        verdict=verdict_of(result),
        now=moment,
        notice="waiting for a free slot" if result.queued else _notice(recent[-1]) if recent else None,
        tenants=tenants,
        staff=[role for role in dict.fromkeys(journal.roles().values()) if role not in result.tenants],
        logs=list(journal.logs()),
        spans=spans,
        claims=[
            Claim(**event, passed=event["type"] == EventType.CHECKPOINT_PASSED)
            for event in events
            if event["type"] in _CLAIMS
        ],
        destinations=destinations,
    )


def checks_of(journal: Journal) -> list[CheckRun]:
    events = queries.events_of_kind(journal, [EventType.CHECK_FINISHED], last=_MAX_LISTED)
    return [CheckRun(**event) for event in events]


def activity_of(journal: Journal) -> list[Event]:
    """Return the latest events, but for those that other views sum up."""
    events = queries.events_of_kind(journal, set(EventType).difference(_CHATTER), last=_MAX_LISTED)
    return [Event.model_validate(_without(event, "contracts", "output")) for event in events]


def _without(event: Fields, *names: str) -> Fields:
    return {name: value for name, value in event.items() if name not in names}


def _sketches(result: JobResult, events: Sequence[Fields], recent: Sequence[Fields]) -> list[Sketch]:
    plans = [event["contracts"] for event in events if event["type"] == EventType.PLAN_READY]
    sketches = {contract["role"]: Sketch(**contract) for contract in (plans[-1] if plans else [])}
    calls = {event["role"]: event for event in recent if event["type"] == EventType.TOOL_CALLED}
    for role, tenant in result.tenants.items():
        if role not in sketches:
            sketches[role] = Sketch(role=role, depends_on=tenant.depends_on, checkpoints=tenant.checkpoints)
        if tenant.status is TenantStatus.RUNNING and role in calls:
            sketches[role].doing = _doing(calls[role]["tool"], calls[role]["text"])
    return list(sketches.values())


def _doing(tool: str, subject: str) -> str:
    _, is_claim, checkpoint = tool.partition(CHECKPOINT_PREFIX)
    return f"claims {checkpoint}" if is_claim else f"{'$' if tool == 'bash' else tool} {subject}".strip()


def _notice(latest: Fields) -> str | None:
    if latest["type"] == EventType.WAITING:
        return f"waiting: {latest['reason']}"
    return f"{latest['stage']}: {latest['text']}" if latest["type"] == EventType.PROGRESS else None
