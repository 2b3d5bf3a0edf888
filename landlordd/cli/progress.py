"""Turns a job's events into plain lines."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from landlordd.spec import event_types as ev
from landlordd.spec.events import WHOLE_WORK, Event
from landlordd.spec.format import count, quoted_tail
from landlordd.spec.text import one_line, some_of

_MAX_CONTRACTS = 30
_MAX_QUOTED_LINES = 8
_CLAIM = "emit_checkpoint__"
_ENDINGS = {ev.TenantEvicted: "evicted", ev.TenantEscalated: "escalated", ev.TenantCancelled: "cancelled"}


@dataclass(frozen=True)
class ProgressEntry:
    """An entry is what the user reads about one event: a headline, and perhaps some lines beneath it."""

    clock: str
    headline: str
    quoted: Sequence[str]
    """These lines quote output, each behind a bar."""
    details: Sequence[str]


class PlainProgress:
    """This formatter gives each event an entry. It repeats neither a connection nor a long reason."""

    def __init__(self) -> None:
        self._connections: set[tuple[str, str, int]] = set()
        self._last_reason: str | None = None
        self._failed_checks: set[str | None] = set()
        """The last check of each of these roles failed, and has been shown."""

    def lines(self, event: Event) -> list[str]:
        entry = self.entry(event, typed_fields(event))
        return [f"{entry.clock} {entry.headline}", *entry.quoted, *entry.details] if entry else []

    def entry(self, event: Event, fields: ev.TypedEvent | None) -> ProgressEntry | None:
        """Returns None if there is nothing new to say. `fields` is what `typed_fields` gives for the event."""
        if self._is_known_connection(fields):
            return None
        previous_reason, self._last_reason = self._last_reason, None
        quoted: list[str] = []
        match fields:
            case ev.ToolCalled():
                sentence = describe_call(fields.tool, one_line(fields.text or "", 120))
            case ev.TenantEscalated(gave_up=True):
                sentence = _labelled("gave up", fields.reason)
            case ev.BaselineFinished():
                sentence = _baseline_sentence(fields)
                quoted = [] if fields.passed else quoted_tail(fields.output, _MAX_QUOTED_LINES)
            case ev.TenantEvicted() | ev.TenantEscalated() | ev.TenantCancelled(planned=None):
                self._last_reason = reason = fields.reason
                is_repeat = reason and reason == previous_reason
                sentence = _labelled(_ENDINGS[type(fields)], "for the same reason" if is_repeat else reason)
            case ev.CheckFinished():
                verdict = "passed" if fields.passed else "failed"
                sentence = f"check {verdict} in {fields.seconds:.1f} s: {one_line(fields.command)}"
                if not fields.passed:
                    self._failed_checks.add(fields.role)
                    quoted = quoted_tail(fields.output or "", _MAX_QUOTED_LINES)
            case ev.CheckpointFailed():
                sentence, quoted = self._rejection(fields)
            case _:
                sentence = _tenant_sentence(fields) or _job_sentence(fields) or _notice_sentence(fields)
        if not sentence:
            return None
        who = f"[{one_line(event.role, 40)}] " if event.role else ""
        return ProgressEntry(clock(event.time), who + sentence, quoted, _details(event.job, fields))

    def _is_known_connection(self, fields: ev.TypedEvent | None) -> bool:
        if not isinstance(fields, ev.EgressAllowed | ev.EgressDenied):
            return False
        connection = (fields.type, fields.host, fields.port)
        is_known = connection in self._connections
        self._connections.add(connection)
        return is_known

    def _rejection(self, failed: ev.CheckpointFailed) -> tuple[str, list[str]]:
        """Return the sentence and the rest of the reason. A failed check has already shown its own output."""
        if failed.role in self._failed_checks:
            self._failed_checks.remove(failed.role)
            reason, rest = "its check failed", ""
        else:
            reason, _, rest = (failed.reason or "").strip().partition("\n")
        subject = "its work" if failed.checkpoint == WHOLE_WORK else f"checkpoint {_short(failed.checkpoint)}"
        return _labelled(f"{subject} was rejected", reason), quoted_tail(rest, _MAX_QUOTED_LINES)


def typed_fields(event: Event) -> ev.TypedEvent | None:
    """Returns None for a type of event that only a later release knows."""
    return ev.typed(vars(event) | (event.model_extra or {}))


def clock(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%T")


def first_line(text: str) -> str:
    return one_line(text.strip().partition("\n")[0], 400).removesuffix(":")


def describe_call(tool: str, subject: str) -> str:
    if tool.startswith(_CLAIM):
        return f"claims {one_line(tool.removeprefix(_CLAIM))}"
    return f"{one_line(tool)} {one_line(subject)}".rstrip()


def plan_lines(contracts: Sequence[ev.ContractOutline]) -> list[str]:
    hidden = len(contracts) - _MAX_CONTRACTS
    more = [f"    and {hidden:,} more"] if hidden > 0 else []
    return [_contract(contract) for contract in contracts[:_MAX_CONTRACTS]] + more


def approval_hints(job: str) -> list[str]:
    return [
        f"    to run it:  landlordctl approve {job}",
        f"    to edit it: landlordctl plan --of {job} > plan.yaml, then: landlordctl approve {job} -f plan.yaml",
    ]


def positional(text: str) -> str:
    """Quote a model's text as the last argument of a command to paste, so it is neither shell code nor an option."""
    return ("-- " if text.startswith("-") else "") + shlex.quote(text)


def _baseline_sentence(baseline: ev.BaselineFinished) -> str:
    outcome = "passes" if baseline.passed else "already fails"
    took = "as an earlier job found" if baseline.cached else f"{baseline.seconds:.1f} s"
    return f"baseline: `{one_line(baseline.command)}` {outcome} on the starting files ({took})"


def _tenant_sentence(fields: ev.TypedEvent | None) -> str:
    match fields:
        case ev.TenantStarted():
            return "started" + (f" (attempt {fields.attempt})" if fields.attempt > 1 else "")
        case ev.TenantComplete():
            return "complete" + (" (reused)" if fields.reused else "")
        case ev.CheckpointPassed():
            return f"checkpoint {_short(fields.checkpoint)} passed"
        case ev.TenantTold():
            return _labelled("was told", fields.text)
        case ev.EgressAllowed():
            return f"connected to {_short(fields.host)}:{fields.port}"
        case ev.EgressDenied():
            return _labelled(f"was refused {_short(fields.host)}:{fields.port}", fields.reason)
    return ""


def _job_sentence(fields: ev.TypedEvent | None) -> str:
    match fields:
        case ev.JobResumed():
            return _labelled("resumed", fields.reason)
        case ev.PlanReady():
            return f"plan: {count(len(fields.contracts), 'tenant')}"
        case ev.ApprovalNeeded():
            return "the plan waits for approval"
        case ev.PlanApproved():
            return "the plan was approved"
        case ev.HostAllowed():
            return f"{_short(fields.host)} is now allowed"
        case ev.PhaseStarted():
            return f"== {_short(fields.title)} =="
    return ""


def _notice_sentence(fields: ev.TypedEvent | None) -> str:
    match fields:
        case ev.Progress():
            return _labelled(_short(fields.stage), fields.text)
        case ev.JobWarning():
            return _labelled("warning", fields.text)
        case ev.Waiting():
            return f"waiting {fields.seconds:.0f} s: {one_line(fields.reason)}"
        case ev.Log():
            return _short(fields.text).rstrip(": ")
    return ""


def _details(job: str, fields: ev.TypedEvent | None) -> list[str]:
    match fields:
        case ev.PlanReady():
            return plan_lines(fields.contracts)
        case ev.ApprovalNeeded():
            return approval_hints(job)
        case ev.EgressDenied(allow=str(rule)):
            return [f"    to allow it: landlordctl allow {job} {positional(rule)}"]
    return []


def _contract(contract: ev.ContractOutline) -> str:
    after = f" (after {some_of(contract['depends_on'], 5)})" if contract["depends_on"] else ""
    checkpoints = f" [checkpoints: {some_of(contract['checkpoints'], 5)}]" if contract["checkpoints"] else ""
    return "    " + one_line(f"{contract['role']}{after}: {one_line(contract['objective'], 120)}{checkpoints}", 600)


def _labelled(label: str, text: str | None) -> str:
    return f"{label}: {_short(text)}".rstrip(": ")


def _short(text: str | None) -> str:
    return one_line(text or "", 400)
