"""Events as plain lines."""

import shlex
from collections import defaultdict
from datetime import datetime
from typing import Any

from landlordd.spec.events import WHOLE_WORK, Event, EventType
from landlordd.spec.format import count, quoted_tail
from landlordd.spec.text import one_line, some_of

_MAX_CONTRACTS = 30
_CLAIM = "emit_checkpoint__"
_ENDINGS = (EventType.TENANT_EVICTED, EventType.TENANT_ESCALATED, EventType.TENANT_CANCELLED)

_SENTENCES: dict[str, str] = {
    EventType.JOB_RESUMED: "resumed: {reason}",
    EventType.PROGRESS: "{stage}: {text}",
    EventType.WARNING: "warning: {text}",
    EventType.APPROVAL_NEEDED: "the plan waits for approval",
    EventType.PLAN_APPROVED: "the plan was approved",
    EventType.CHECKPOINT_PASSED: "checkpoint {checkpoint} passed",
    EventType.CHECKPOINT_FAILED: "checkpoint {checkpoint} was rejected: {reason}",
    EventType.TENANT_EVICTED: "evicted: {reason}",
    EventType.TENANT_ESCALATED: "escalated: {reason}",
    EventType.TENANT_CANCELLED: "cancelled: {reason}",
    EventType.TENANT_TOLD: "was told: {text}",
    EventType.EGRESS_ALLOWED: "connected to {host}:{port}",
    EventType.EGRESS_DENIED: "was refused {host}:{port}: {reason}",
    EventType.HOST_ALLOWED: "{host} is now allowed",
    EventType.PHASE_STARTED: "== {title} ==",
    EventType.LOG: "{text}",
}


class PlainProgress:
    """A line for each event, with details beneath. Connections and long reasons are not told over again."""

    def __init__(self) -> None:
        self._connections: set[tuple[object, ...]] = set()
        self._last_reason: str | None = None
        self._failed_checks: set[str | None] = set()
        """Roles whose last check failed, and has been shown."""

    def lines(self, event: Event) -> list[str]:
        fields = event.model_dump(exclude_none=True)
        if event.type in (EventType.EGRESS_ALLOWED, EventType.EGRESS_DENIED):
            connection = (event.type, event.host, fields.get("port"))
            if connection in self._connections:
                return []
            self._connections.add(connection)
        reason = event.reason if event.type in _ENDINGS else None
        if reason and reason == self._last_reason:
            fields["reason"] = "for the same reason"
        self._last_reason = reason
        explanation = self._split_reason(event, fields)
        sentence = _sentence(event.type, fields)
        if not sentence:
            return []
        who = f"[{one_line(event.role, 40)}] " if event.role else ""
        return [f"{clock(event.time)} {who}{sentence}", *explanation, *_details(event, fields)]

    def _split_reason(self, event: Event, fields: dict[str, Any]) -> list[str]:
        """Leaves a rejection's first line in `fields`, and returns the rest unless its check has told that."""
        if event.type == EventType.CHECK_FINISHED and not fields["passed"]:
            self._failed_checks.add(event.role)
        if event.type != EventType.CHECKPOINT_FAILED:
            return []
        if event.role in self._failed_checks:
            self._failed_checks.remove(event.role)
            fields["reason"] = "its check failed"
            return []
        fields["reason"], _, rest = (event.reason or "").strip().partition("\n")
        return quoted_tail(rest, 8)


def clock(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%T")


def first_line(text: str) -> str:
    return one_line(text.strip().partition("\n")[0], 400).removesuffix(":")


def describe_call(tool: str, subject: str) -> str:
    if tool.startswith(_CLAIM):
        return f"claims {one_line(tool.removeprefix(_CLAIM))}"
    return f"{one_line(tool)} {one_line(subject)}".rstrip()


def plan_lines(contracts: list[dict[str, Any]]) -> list[str]:
    hidden = len(contracts) - _MAX_CONTRACTS
    more = [f"    and {hidden:,} more"] if hidden > 0 else []
    return [_contract(contract) for contract in contracts[:_MAX_CONTRACTS]] + more


def approval_hints(job: str) -> list[str]:
    return [
        f"    to run it:  landlordctl approve {job}",
        f"    to edit it: landlordctl plan --of {job} > plan.yaml, then: landlordctl approve {job} -f plan.yaml",
    ]


def _sentence(kind: str, fields: dict[str, Any]) -> str:
    match kind:
        case EventType.PLAN_READY:
            return f"plan: {count(len(fields['contracts']), 'tenant')}"
        case EventType.TENANT_STARTED:
            return "started" + (f" (attempt {fields['attempt']})" if fields["attempt"] > 1 else "")
        case EventType.TENANT_COMPLETE:
            return "complete" + (" (reused)" if fields.get("reused") else "")
        case EventType.CHECKPOINT_FAILED if fields["checkpoint"] == WHOLE_WORK:
            return f"its work was rejected: {one_line(fields['reason'], 400)}"
        case EventType.TOOL_CALLED:
            return describe_call(fields["tool"], one_line(fields.get("text", ""), 120))
        case EventType.CHECK_FINISHED:
            verdict = "passed" if fields["passed"] else "failed"
            return f"check {verdict} in {fields['seconds']:.1f} s: {one_line(fields['command'])}"
        case EventType.WAITING:
            return f"waiting {fields['seconds']:.0f} s: {one_line(fields['reason'])}"
    texts = defaultdict(str, {name: one_line(str(value), 400) for name, value in fields.items()})
    return _SENTENCES.get(kind, "").format_map(texts).rstrip(": ")


def _details(event: Event, fields: dict[str, Any]) -> list[str]:
    match event.type:
        case EventType.PLAN_READY:
            return plan_lines(fields["contracts"])
        case EventType.APPROVAL_NEEDED:
            return approval_hints(event.job)
        case EventType.CHECK_FINISHED if not fields["passed"]:
            return quoted_tail(fields.get("output", ""), 8)
        case EventType.EGRESS_DENIED if "allow" in fields:
            return [f"    to allow it: landlordctl allow {event.job} {positional(fields['allow'])}"]
    return []


def _contract(contract: dict[str, Any]) -> str:
    after = f" (after {some_of(contract['depends_on'], 5)})" if contract["depends_on"] else ""
    owes = f" [{some_of(contract['checkpoints'], 5)}]" if contract["checkpoints"] else ""
    return "    " + one_line(f"{contract['role']}{after}: {one_line(contract['objective'], 120)}{owes}", 600)


def positional(text: str) -> str:
    """Text from a model as the last argument of a command to paste: neither shell code nor an option."""
    return ("-- " if text.startswith("-") else "") + shlex.quote(text)
