"""Turns events into spans of time, and finds the critical path among them. No I/O."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from landlordd.spec.events import EventType
from landlordd.spec.text import one_line
from landlordd.spec.views import Span

_OUTCOMES = {
    EventType.TENANT_COMPLETE: "complete",
    EventType.TENANT_EVICTED: "evicted",
    EventType.TENANT_ESCALATED: "escalated",
    EventType.TENANT_CANCELLED: "cancelled",
}
_SAME_MOMENT = timedelta(seconds=2)
_STAGE_ENDS = (EventType.PLAN_READY, EventType.PLAN_APPROVED, EventType.TENANT_STARTED, EventType.PHASE_STARTED)

KINDS = frozenset({*_OUTCOMES, *_STAGE_ENDS, EventType.PROGRESS, EventType.APPROVAL_NEEDED, EventType.JOB_COMPLETE})
"""The events that `spans_of` reads."""


def spans_of(events: Iterable[Mapping[str, Any]]) -> list[Span]:
    """Return the spans in the order in which they began."""
    timeline = _Timeline()
    for event in events:
        timeline.add(event)
    return timeline.spans


class _Timeline:
    """A timeline takes a job's events in order, and opens and closes spans."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._latest: dict[str, Span] = {}
        self._stage: Span | None = None

    def add(self, event: Mapping[str, Any]) -> None:
        kind, time = event["type"], event["time"]
        if kind == EventType.PROGRESS:
            self._enter(event["stage"], time)
        elif kind == EventType.APPROVAL_NEEDED:
            self._enter("approval", time)
        elif kind == EventType.JOB_COMPLETE:
            self._enter(None, time)
            for span in self._latest.values():
                if span.end is None:
                    span.end, span.outcome = time, "cancelled"
        elif kind in _STAGE_ENDS:
            self._enter(None, time)
        if kind == EventType.TENANT_STARTED:
            self._start(event["role"], event["attempt"], time)
        elif event.get("planned") and (first := self._latest.pop(event["role"], None)):
            first.role, first.attempt, first.stage, first.end, first.outcome = None, 0, "plan", time, "complete"
        elif kind in _OUTCOMES:
            self._finish(event["role"], _OUTCOMES[kind], event.get("reason"), time)

    def _enter(self, stage: str | None, time: str) -> None:
        if self._stage and self._stage.stage != stage:
            self._stage.end, self._stage.outcome = time, "complete"
            self._stage = None
        if stage and not self._stage:
            self._stage = Span(stage=stage, start=time)
            self.spans.append(self._stage)

    def _start(self, role: str, attempt: int, time: str) -> None:
        if role not in self._latest or self._latest[role].end:
            self._latest[role] = Span(role=role, attempt=attempt, start=time)
            self.spans.append(self._latest[role])

    def _finish(self, role: str, outcome: Any, reason: str | None, time: str) -> None:
        span = self._latest.get(role)
        # An escalation comes just after the eviction that ended the attempt.
        if span and (span.end is None or outcome == "escalated"):
            span.end, span.outcome, span.reason = span.end or time, outcome, reason and one_line(reason)


def mark_critical_path(spans: Sequence[Span], depends_on: Mapping[str, Sequence[str]], now: str) -> None:
    """Walk back from the span that ends last, each time to the one that it waited for.

    That is what ended last before it began: a dependency, a step of its workflow, or the holder of its slot.
    Where several ended at about that moment, its own earlier attempt or a dependency is the likeliest.
    """
    by_end = sorted(spans, key=lambda span: span.end or now)
    ends = [datetime.fromisoformat(span.end or now) for span in by_end]
    place = len(by_end) - 1
    while place >= 0:
        span = by_end[place]
        span.critical = True
        last = min(place, bisect_right(ends, datetime.fromisoformat(span.start))) - 1
        awaited = {span.role, *depends_on.get(span.role, ())} if span.role else set()
        rivals = range(bisect_left(ends, ends[last] - _SAME_MOMENT), last + 1)
        place = next((each for each in reversed(rivals) if by_end[each].role in awaited), last)
